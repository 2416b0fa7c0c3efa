"""Copies, reductions and products of strided arrays, arranged so that NumPy is fast at them."""

import math
from collections.abc import Callable, Sequence
from itertools import product as combinations
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.elementwise import stored
from relaxscript.interpreter.kernels.linear_algebra import product
from relaxscript.interpreter.kernels.products import matmul
from relaxscript.interpreter.kernels.registry import Array

# A reduction over no more elements than this is quicker one slice at a time.
_WINDOW = 32
_SLICE = 64
# Elements that are worth a call of their own.
_BLOCK = 4096


def against_number(name: str, number: Any) -> Callable[..., Array]:
    """The "min" or "max" of floats and a number. NumPy vectorises `clip` for that, but not `maximum`."""
    low, high = (number, np.inf) if name == "max" else (-np.inf, number)
    return lambda x, out=None: x.clip(low, high, out)


def reducer(
    function: np.ufunc, dtype: str, shape: tuple[int, ...], axes: tuple[int, ...]
) -> Callable[[Array], Array]:
    """Reduce arrays of a shape along axes, which stay with size one."""
    window = math.prod(shape[axis] for axis in axes)
    if window == 1:
        return lambda x: x
    if window > _WINDOW or math.prod(shape) < window * window * _SLICE:
        # `einsum` starts a row sooner than `reduce`, but does not sum a long one in pairs.
        if function is np.add and dtype.startswith("float") and window <= _BLOCK <= math.prod(shape):
            every = list(range(len(shape)))
            kept = [axis for axis in every if axis not in axes]
            result = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
            return lambda x: np.einsum(x, every, kept).reshape(result)
        return lambda x: function.reduce(x, axes, x.dtype, keepdims=True)
    choices = (
        [slice(i, i + 1) for i in range(size)] if axis in axes else [slice(None)]
        for axis, size in enumerate(shape)
    )
    first, second, *rest = combinations(*choices)

    def by_slices(x: Array) -> Array:
        total: Array = function(x[first], x[second])
        for part in rest:
            function(total, x[part], out=total)
        return total

    return by_slices


def _outermost_first(x: Array, axes: Sequence[int]) -> list[int]:
    return sorted(axes, key=lambda axis: -abs(x.strides[axis]))


def _run(x: Array, axes: Sequence[int]) -> int:
    """How many elements are evenly spaced in memory, counting from the last of the axes outwards."""
    length = 1
    for axis in reversed(axes):
        if x.strides[axis] != x.strides[axes[-1]] * length:
            break
        length *= x.shape[axis]
    return length


def _count(x: Array, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _matrices(x: Array, batch: list[int], rows: list[int], columns: list[int]) -> Callable[[Array], Array]:
    """A function that turns arrays laid out like `x` into stacked matrices for BLAS, if possible a view."""

    def ease_of_copying(axes: list[int]) -> float:
        return min(_run(x, axes), 64) / max(abs(x.strides[axes[-1]]) / x.itemsize, 1) if axes else 0

    flipped = ease_of_copying(rows) > ease_of_copying(columns)
    outer, inner = (columns, rows) if flipped else (rows, columns)
    used = batch + outer + inner
    order = (*(axis for axis in range(x.ndim) if axis not in used), *used)
    shape = (*(x.shape[axis] for axis in batch), _count(x, outer), _count(x, inner))
    dense_rows = not inner or (_run(x, inner) == shape[-1] and x.strides[inner[-1]] == x.itemsize)
    apart = not outer or (_run(x, outer) == shape[-2] and x.strides[outer[-1]] >= shape[-1] * x.itemsize)

    def matrices(array: Array) -> Array:
        array = array.transpose(order)
        array = (array if dense_rows and apart else array.copy()).reshape(shape)
        return array.swapaxes(-1, -2) if flipped else array

    return matrices


def contraction(a: Array, b: Array, summed: tuple[int, ...], like: Sequence[int]) -> Callable[..., Array]:
    """A function that multiplies arrays laid out like these, and sums over axes, which keep size one.

    The result is best laid out with the strides `like`. The function takes `out=`.
    """
    kept = sorted((axis for axis in range(a.ndim) if axis not in summed), key=lambda axis: -abs(like[axis]))
    batch = [axis for axis in kept if a.shape[axis] > 1 and b.shape[axis] > 1]
    rows, columns = ([axis for axis in kept if x.shape[axis] > 1 and axis not in batch] for x in (a, b))
    if rows and (not columns or kept.index(rows[-1]) > kept.index(columns[-1])):
        swapped = contraction(b, a, summed, like)
        return lambda x, y, out=None: swapped(y, x, out)
    shape = tuple(1 if axis in summed else max(a.shape[axis], b.shape[axis]) for axis in range(a.ndim))
    if batch and not rows and _is_elementwise(b, batch, columns, summed):
        return _by_einsum(shape, kept)
    small, large = sorted((a, b), key=np.size)
    depth = _outermost_first(large, summed)
    if _run(large, depth) < _count(large, depth):
        depth = _outermost_first(small, summed)
    left, right = _matrices(a, batch, rows, depth), _matrices(b, batch, depth, columns)
    used = batch + rows + columns
    order = (*(axis for axis in range(a.ndim) if axis not in used), *used)
    unfolded, back = tuple(shape[axis] for axis in order), tuple(map(order.index, range(a.ndim)))
    folded = (*(shape[axis] for axis in batch), _count(a, rows), _count(b, columns))
    is_float = a.dtype.kind == "f"

    def contract(x: Array, y: Array, out: Array | None = None) -> Array:
        if out is not None and is_float and (direct := out.transpose(order)).flags.c_contiguous:
            matmul(left(x), right(y), direct.reshape(folded))
            return out
        total = (matmul if is_float else product)(left(x), right(y)).reshape(unfolded).transpose(back)
        return stored(total, out)

    return contract


def _is_elementwise(x: Array, batch: list[int], columns: list[int], summed: tuple[int, ...]) -> bool:
    """Whether the products are many and tiny, or neighbours in memory belong to different ones."""
    innermost = _outermost_first(x, [*batch, *columns, *summed])[-1]
    return innermost in batch or _count(x, [*columns, *summed]) < _SLICE or not columns


def _by_einsum(shape: tuple[int, ...], kept: list[int]) -> Callable[..., Array]:
    every, result = list(range(len(shape))), sorted(kept)
    return lambda x, y, out=None: stored(np.einsum(x, every, y, every, result).reshape(shape), out)
