"""Copies of transposed arrays. NumPy makes them an element at a time, which misses the cache."""

import math
from collections.abc import Sequence

import numpy as np

from relaxscript.interpreter.kernels.registry import Array

_CACHE_LINE = 64
# Elements that are worth a call of their own.
_BLOCK = 4096
# Bytes that stay in the cache in whatever order they are copied.
_CACHED = 2**16


def transposition_blocks(
    shape: Sequence[int], source: Sequence[int], target: Sequence[int], itemsize: int
) -> list[tuple[slice, ...]] | None:
    """Slices in which to copy a transposed array, if one copy would miss the cache."""
    axes = range(len(shape))
    inner = min(axes, key=lambda axis: abs(target[axis]))
    stride = abs(source[inner]) * itemsize
    if stride < _CACHE_LINE or not any(0 < abs(source[axis]) * itemsize < _CACHE_LINE for axis in axes):
        return None
    # Rows that are a large power of two apart compete for the same few places in the cache.
    rows = 64 if stride % 1024 else 16
    if shape[inner] <= rows * 2 or math.prod(shape) // shape[inner] * rows < _BLOCK:
        return None
    return [(*[slice(None)] * inner, slice(i, i + rows)) for i in range(0, shape[inner], rows)]


def copy(array: Array) -> Array:
    """A copy in C order."""
    if array.nbytes <= _CACHED or array.flags.c_contiguous:
        return array.copy()
    whole = np.empty(array.shape, array.dtype)
    source, target = array.squeeze(), whole.squeeze()
    from_steps, to_steps = ([stride // x.itemsize for stride in x.strides] for x in (source, target))
    for block in transposition_blocks(source.shape, from_steps, to_steps, array.itemsize) or [()]:
        target[block] = source[block]
    return whole


def contiguous(array: Array) -> Array:
    return array if array.flags.c_contiguous else copy(array)
