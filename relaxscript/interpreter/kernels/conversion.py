"""Conversion between dtypes, and elementwise work in blocks that fit the cache."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.registry import Array

# Elements at a time, so that the many passes over them stay in the cache.
_BLOCK = 32768
# Elements from which a table of every float16 is faster than NumPy's conversion.
_LARGE = 16384
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def in_blocks(function: Callable[[Array, Any], Any], x: Array, out: Array | None, dtype: Any = None) -> Array:
    """Apply `function(source, out)`, which works element by element and gives `dtype` or that of `x`."""
    if x.size <= _BLOCK and dtype is None:
        return function(x, out)  # type: ignore[no-any-return]
    flags: Any = ["external_loop", "buffered"]
    access: Any = [["readonly"], ["writeonly", "allocate"]]
    with np.nditer([x, out], flags, access, [x.dtype, dtype or x.dtype], buffersize=_BLOCK) as blocks:
        for source, target in blocks:
            function(source, target)
        return blocks.operands[1]


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """Convert `x` to a dtype. If it already has that dtype, it is not copied."""
    if x.dtype == dtype:
        return x
    if x.size >= _LARGE and x.dtype == _HALF and dtype == _SINGLE:
        return in_blocks(_from_half, x, None, dtype)
    # NumPy's own dtypes are the only ones that every extension dtype converts to.
    if x.dtype.isbuiltin == dtype.isbuiltin == 2:
        x = x.astype(np.float32)
    return x.astype(dtype)


@cache
def _every_half() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _from_half(x: Array, out: Array) -> None:
    _every_half().take(x.view(np.uint16), out=out, mode="wrap")
