"""`run --trace`: each binding's shape, range and time, and where NaN and infinity first appear."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from relaxscript.cli.render import terminal
from relaxscript.cli.render.summaries import duration, operation
from relaxscript.diagnostics import Diagnostic, Label, Span
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Apply, Binding, Call, Var, dtypes
from relaxscript.ir.traversal import walk

_KINDS = {"nan": "a NaN", "infinity": "an infinity"}


class Range(NamedTuple):
    """The minimum and maximum of the finite elements, and the counts of NaN and infinity."""

    low: Any = None
    high: Any = None
    nan: int = 0
    infinity: int = 0

    def __str__(self) -> str:
        span = f"{number(self.low)} to {number(self.high)}" if self.low is not None else ""
        return ", ".join(filter(None, [span, self.trouble]))

    @property
    def trouble(self) -> str:
        return ", ".join(f"{n:,} {kind}" for n, kind in ((self.nan, "NaN"), (self.infinity, "inf")) if n)


def number(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def finite_elements(array: Array) -> Array:
    """The finite elements, converted to a built-in NumPy dtype, since only those have every reduction."""
    if array.dtype.type.__module__ != "numpy" or array.dtype == np.float16:
        array = array.astype(np.float32 if dtypes.is_float(array.dtype.name) else np.int8)
    finite = np.isfinite(array)
    return array if finite.all() else array[finite]


def range_of(*arrays: Array) -> Range:
    ends, nan, infinity = [], 0, 0
    for array in arrays:
        finite = finite_elements(array)
        if finite.size:
            ends += [finite.min().item(), finite.max().item()]
        if finite.size < array.size:
            found = int(np.count_nonzero(np.isnan(array)))
            nan, infinity = nan + found, infinity + array.size - finite.size - found
    return Range(min(ends, default=None), max(ends, default=None), nan, infinity)


class Trace:
    """The interpreter's callback."""

    def __init__(self, params: tuple[Any, ...], inputs: Mapping[str, Any]) -> None:
        self.rows: list[terminal.Line] = []
        self.ranges: dict[Var, Range] = {}
        self.origins: dict[str, Diagnostic] = {}
        for param, value in zip(params, inputs.values(), strict=True):
            self._observe(param, value, f"the input `{param.name}` already has", param.span, ())

    def __call__(self, binding: Binding, value: Any, seconds: float) -> None:
        var, expr = binding.var, binding.value
        span = var.span or getattr(expr, "span", None)
        subject = f"`{var.name}`" if var.name else "this"
        operands = expr.args if isinstance(expr, Call | Apply) else ()
        place = span if isinstance(expr, Var) else getattr(expr, "span", None) or span
        origins = len(self.origins)
        found = self._observe(var, value, f"{subject} is the first value with", place, operands)
        self.rows.append(
            [
                str(span.source.position(span.start)[0]) if span else "",
                (var.name, "cyan"),
                operation(expr),
                _shape(value),
                (str(found), "bold red" if found.trouble else ""),
                duration(seconds),
                ("<- first" if len(self.origins) > origins else "", "bold red"),
            ]
        )

    def _observe(self, var: Var, value: Any, lead: str, span: Span | None, operands: Any) -> Range:
        self.ranges[var] = found = range_of(*flatten(value).values())
        for kind, words in _KINDS.items():
            if getattr(found, kind) and kind not in self.origins:
                used = dict.fromkeys(part for part in walk(operands) if isinstance(part, Var))
                labels = tuple(
                    Label(part.span, f"`{part.name or 'this'}` holds {self.ranges[part]}")
                    for part in list(used)[:6]
                    if part.span and str(self.ranges.get(part, ""))
                )
                message = f"{lead} {words}: it holds {found}"
                self.origins[kind] = Diagnostic(f"first-{kind}", message, span, labels, severity="warning")
        return found

    def table(self) -> list[terminal.Line]:
        heading = ["line", "binding", "op", "shape", "range", "time", ""]
        return terminal.table(heading, self.rows, numeric=["line", "time"])


def _shape(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_shape, value[:4]))}{', ...' * (len(value) > 4)})"
    return number(value) if isinstance(value, int | float) else type(value).__name__.lower()
