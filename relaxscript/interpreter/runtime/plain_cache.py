"""TVM's older key-value cache, which is one growing tensor. `nn.KVCache` uses it."""

from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import checks
from relaxscript.interpreter.runtime.checks import misuse


class PlainCache:
    """The rows of keys or values that attention has seen."""

    kind = "a plain key-value cache"

    def __init__(self, initial: Array, reserved: tuple[int, ...], filled: int = -1) -> None:
        self.rows = checks.tensor(initial, "init_data")[: filled if filled >= 0 else None].copy()
        # The row that a window writes next.
        self._next = max(filled, 0)

    def _like_rows(self, rows: Array) -> Array:
        return checks.tensor(rows, "value", (-1, *self.rows.shape[1:]), self.rows.dtype)

    def append(self, rows: Array) -> "PlainCache":
        self.rows = np.concatenate([self.rows, self._like_rows(rows)])
        return self

    def update(self, rows: Array) -> "PlainCache":
        self.rows = rows.copy()
        return self

    def view(self, shape: tuple[int, ...] | None = None) -> Array:
        if shape not in (None, self.rows.shape):
            found = values.describe(values.abstract_value(self.rows))
            raise fault("type-mismatch", f"expected a cache of shape {shape}, found {found}")
        return self.rows.copy()

    def window_override(self, rows: Array, window: int, sinks: int = 0) -> "PlainCache":
        """Write rows as in a ring of `window`, which starts again after the first `sinks`."""
        count, old = len(self._like_rows(rows)), self.rows
        if count > checks.integer(window, "window", 1) - checks.integer(sinks, "sinks", 0):
            raise misuse(f"{count} rows do not fit a window of {window} with {sinks} sinks")
        start, length = min(self._next, window), min(len(old) + count, window)
        first = min(count, window - start, length - start)
        self.rows = np.concatenate([old, np.zeros_like(rows)])[:length]
        self.rows[start : start + first] = rows[:first]
        self.rows[sinks : sinks + count - first] = rows[first:]
        self._next = start + count if first == count else sinks + count - first
        return self

    def keep(self, count: int) -> None:
        self.rows, self._next = self.rows[:count], min(self._next, count)


def _caches(caches: Any) -> list[PlainCache]:
    return [checks.instance(cache, PlainCache, "caches") for cache in checks.items(caches, "caches")]


def array_popn(caches: Any, count: int) -> None:
    checks.integer(count, "count", 0, min((len(cache.rows) for cache in _caches(caches)), default=None))
    for cache in caches:
        cache.keep(len(cache.rows) - count)


def array_clear(caches: Any) -> None:
    for cache in _caches(caches):
        cache.keep(0)
