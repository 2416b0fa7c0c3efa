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
# Elements from which rounding by arithmetic is faster than converting there and back.
_WORTH_ARITHMETIC = 2048
# The bits of a float32: its exponent, and float16's least and greatest normal powers of two.
_EXPONENT, _LOWEST_POWER, _HIGHEST_POWER = (
    np.array(value, np.float32).view(np.int32) for value in (np.inf, 2.0**-14, 2.0**15)
)
_EPSILON = np.array(2.0**-10, np.float32)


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


def round_to(dtype: np.dtype[Any], x: Array, out: Array | None = None) -> Array:
    """Round float32 elements to the values of a narrower dtype, and leave them in float32."""
    if dtype == _HALF and x.size >= _WORTH_ARITHMETIC:
        return in_blocks(_round_to_half, x, out)
    return x.astype(dtype).astype(_SINGLE)


def _round_to_half(x: Array, out: Array | None) -> Array:
    """Divide by the spacing of float16 around each element, round to a whole number, and multiply back."""
    powers = np.bitwise_and(x.view(np.int32), _EXPONENT)
    may_overflow = powers.max() >= _HIGHEST_POWER
    spacing = powers.clip(_LOWEST_POWER, _HIGHEST_POWER, powers).view(_SINGLE)
    spacing *= _EPSILON
    rounded: Array = np.divide(x, spacing, out)
    np.rint(rounded, rounded)
    rounded *= spacing
    if may_overflow:
        # This takes float16's largest number to float32's, so that any larger one becomes infinite.
        rounded *= 2.0**112
        rounded *= 2.0**-112
    return rounded


@cache
def _every_half() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _from_half(x: Array, out: Array) -> None:
    _every_half().take(x.view(np.uint16), out=out, mode="wrap")
