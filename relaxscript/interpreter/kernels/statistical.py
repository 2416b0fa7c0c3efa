"""Kernels of reductions and running totals."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.binary import truncated_quotient
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.elementwise import working_dtype
from relaxscript.interpreter.kernels.products import matmul
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.interpreter.kernels.sorting import order
from relaxscript.ir.constants import numpy_dtype

Axes = tuple[int, ...]
# Takes an array in its working dtype and its axes, counted from the front, and keeps them with size 1.
Reduction = Callable[[Array, Axes], Array]
# Elements from which BLAS sums faster than NumPy, and terms up to which it is as accurate.
_BLAS_SIZE = 4096
_BLAS_TERMS = 4096
# Up to this length, going column by column beats starting a loop for each row.
_SHORT_ROW = 16


def _axes(axis: Axes | None, rank: int) -> Axes:
    return tuple(range(rank)) if axis is None else tuple(sorted(i % rank for i in axis))


def _count(x: Array, axes: Axes) -> int:
    return math.prod([x.shape[i] for i in axes])


def total(x: Array, axes: Axes) -> Array:
    """The sum over some axes, which are in order and counted from the front, and stay with size 1."""
    if x.size >= _BLAS_SIZE and x.dtype.char in "fd" and x.flags.c_contiguous:
        outer = x.ndim - len(axes)
        if axes and axes[0] == outer and (terms := _count(x, axes)) <= _BLAS_TERMS:
            sums = matmul(x.reshape(-1, terms), np.ones(terms, x.dtype))
            return sums.reshape(x.shape[:outer] + (1,) * len(axes))
    return np.asarray(np.add.reduce(x, axes, keepdims=True))


def _extreme(function: np.ufunc, largest: bool) -> Reduction:
    def reduce(x: Array, axes: Axes) -> Array:
        if x.size >= _BLAS_SIZE and axes == (x.ndim - 1,) and 1 < x.shape[-1] <= _SHORT_ROW:
            return np.asarray(functools.reduce(function, np.split(x, x.shape[-1], -1)))
        if x.dtype.kind in "iu":
            initial: Any = np.iinfo(x.dtype).min if largest else np.iinfo(x.dtype).max
        else:
            initial = not largest if x.dtype.kind == "b" else -np.inf if largest else np.inf
        return np.asarray(function.reduce(x, axes, keepdims=True, initial=initial))

    return reduce


def _mean(x: Array, axes: Axes) -> Array:
    sums, count = total(x, axes), _count(x, axes)
    if x.dtype.kind == "f":
        sums /= count
        return sums
    if sums.size and not count:
        raise fault("division-by-zero", "the average of no integers divides by zero", blame=["x"])
    return truncated_quotient(sums, np.array(count, sums.dtype))


def _variance(x: Array, axes: Axes) -> Array:
    distance = np.asarray(x - _mean(x, axes))
    distance *= distance
    return _mean(distance, axes)


def _reduction(name: str, function: Reduction) -> None:
    def plan(x: Any, *, axis: Axes | None, result: Any) -> Callable[[Array], Array]:
        axes, shape = _axes(axis, x.ndim), result.shape
        working, dtype = working_dtype(x.dtype), numpy_dtype(x.dtype)

        def reduce(values: Array) -> Array:
            reduced = function(values.astype(working, copy=False), axes)
            return np.asarray(reduced, dtype).reshape(shape)

        return reduce

    planner(name)(plan)


_reduction("max", _extreme(np.maximum, largest=True))
_reduction("mean", _mean)
_reduction("min", _extreme(np.minimum, largest=False))
_reduction("prod", lambda x, axes: np.multiply.reduce(x, axes, keepdims=True))
_reduction("std", lambda x, axes: np.sqrt(_variance(x, axes)))
_reduction("sum", total)
_reduction("variance", _variance)


@kernel("median")
def median(x: Array, *, axis: Axes | None, keepdims: bool) -> Array | tuple[Array, Array]:
    axes = _axes(axis, x.ndim)
    count = _count(x, axes)
    if not count:
        raise fault("shape-mismatch", f"R.median: expected elements to choose from, found shape {x.shape}")
    shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes]
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(shape), count)
    middle = order(rows, descending=False, start=(count - 1) // 2, stop=(count + 1) // 2)
    if rows.dtype.kind not in "iub":
        missing = np.isnan(rows)
        middle = np.where(missing.any(1, keepdims=True), missing.argmax(1, keepdims=True), middle)
    values = np.take_along_axis(rows, middle, 1).reshape(shape)
    return values if axis is None or len(axis) > 1 else (values, middle.reshape(shape))


def _scan(name: str, function: np.ufunc) -> None:
    def scan(data: Array, *, axis: int | None, exclusive: bool, result: Any) -> Array:
        dtype, working = numpy_dtype(result.dtype), working_dtype(result.dtype)
        values = convert(data, dtype).astype(working, copy=False).reshape(result.shape)
        totals = np.empty(result.shape, working)
        source, target = (array.swapaxes(axis or 0, 0) for array in (values, totals))
        if exclusive:
            target[:1] = function.identity
            source, target = source[:-1], target[1:]
        function.accumulate(source, 0, working, target)
        return totals.astype(dtype, copy=False)

    kernel(name)(scan)


_scan("cumprod", np.multiply)
_scan("cumsum", np.add)
