"""Kernels that read the elements at indices. As in NumPy, a negative index counts from the back."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType, dtypes
from relaxscript.ir.constants import numpy_dtype

_FEW = 1000


def _out_of_range(indices: Array, size: int, axis: int) -> Error:
    low, high = int(indices.min()), int(indices.max())
    wanted = f"an index from {-size} to {size - 1}" if size else "no index"
    message = f"expected {wanted} for axis {axis} of size {size}, found {low if low < -size else high}"
    return fault("index-out-of-range", message)


def checked(indices: Array, size: int, axis: int) -> Array:
    """Check indices against the size of an axis, and count the negative ones from the front."""
    if not indices.size:
        return indices.astype(np.intp)
    low = int(indices.min())
    if low < -size or int(indices.max()) >= size:
        raise _out_of_range(indices, size, axis)
    indices = indices.astype(np.intp, copy=False)
    return indices if low >= 0 else np.where(indices < 0, indices + size, indices)


def offsets(shape: Sequence[int], coordinates: Sequence[Array]) -> Array:
    """Flat offsets for coordinates into the leading axes, as `np.ravel_multi_index` gives."""
    if coordinates and coordinates[0].size < _FEW:
        # One call does it for a few indices, unless one is negative, out of range or a uint64.
        with suppress(ValueError, TypeError):
            return np.asarray(np.ravel_multi_index(tuple(coordinates), shape[: len(coordinates)]))
    total: Any = np.intp(0)
    for axis, indices in enumerate(coordinates):
        along = checked(indices, shape[axis], axis)
        total = total * shape[axis] + along if axis else along
    return np.asarray(total)


def merged(data: Array, count: int) -> Array:
    """The array with its first `count` axes as one."""
    return data.reshape((math.prod(data.shape[:count]), *data.shape[count:]))


def element_offsets(data: TensorType, indices: TensorType, axis: int) -> Callable[[Array], Array]:
    """A function that gives the flat offsets of the elements that `np.take_along_axis` would read."""
    shape: Any = data.dims
    counts: Any = indices.dims
    axis %= len(shape)
    steps = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    base = sum(grid * steps[at] for at, grid in enumerate(np.indices(counts, sparse=True)) if at != axis)

    def find(array: Array) -> Array:
        places: Array = checked(array, shape[axis], axis) * steps[axis]
        places += base
        return places

    return find


def row_offsets(shape: Sequence[int], indices: Array, batch_dims: int = 0) -> Array:
    """`offsets` of the coordinates that lie along the last axis of `indices`, after shared batch axes."""
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims] if batch_dims else ()
    columns = [indices[..., column] for column in range(indices.shape[-1])]
    places = offsets(shape, [*batch, *columns])
    return places if columns else np.broadcast_to(places, indices.shape[:-1])


@planner("take")
def take(x: TensorType, _: Any, *, axis: int | None, mode: str) -> Callable[[Array, Any], Array]:
    along = (axis or 0) % x.ndim
    shape: Any = x.dims
    size = shape[along]
    if mode == "nan" and not dtypes.is_float(x.dtype):
        raise fault("dtype-mismatch", f'expected a float dtype for mode "nan", found {x.dtype}')

    def strict(data: Array, indices: Any) -> Array:
        indices = np.asarray(indices)
        # NumPy checks the rest itself, but would wrap a huge uint64 around, and skips an empty result.
        if indices.dtype == np.uint64 or not data.size:
            indices = checked(indices, size, along)
        try:
            return np.asarray(data.take(indices, along))
        except IndexError:
            raise _out_of_range(indices, size, along) from None

    def lenient(data: Array, indices: Any) -> Array:
        wide = np.asarray(indices)
        wide = wide if wide.dtype == np.uint64 else wide.astype(np.int64, copy=False)
        # NumPy's own "wrap" subtracts in a loop, which takes for ever on a large index.
        inside = np.asarray(wide % size if mode == "wrap" else wide.clip(0, size - 1))
        out = np.asarray(data.take(inside.astype(np.intp, copy=False), along))
        if mode == "nan":
            out[(slice(None),) * along + (inside != wide,)] = np.nan
        return out

    return strict if mode == "fast" or not size else lenient


@planner("gather_elements")
def gather_elements(data: TensorType, indices: TensorType, *, axis: int) -> Callable[[Array, Array], Array]:
    find = element_offsets(data, indices, axis)
    return lambda array, chosen: array.take(find(chosen))


@kernel("gather_nd")
def gather_nd(data: Array, indices: Array, *, batch_dims: int) -> Array:
    rows = merged(data, batch_dims + indices.shape[-1])
    return np.asarray(rows.take(row_offsets(data.shape, indices, batch_dims), 0))


@kernel("index_tensor")
def index_tensor(data: Array, indices: tuple[Array, ...]) -> Array:
    return np.asarray(merged(data, len(indices)).take(offsets(data.shape, indices), 0))


@planner("one_hot")
def one_hot(
    indices: TensorType, on_value: float, off_value: float, *, depth: int, axis: int, result: TensorType
) -> Callable[..., Any]:
    along = axis % (indices.ndim + 1)
    classes = np.arange(depth).reshape((depth,) + (1,) * (indices.ndim - along))
    on, off = np.array([on_value, off_value], numpy_dtype(str(result.dtype)))
    widened = (slice(None),) * along + (None,)
    return lambda array, *_: np.where(array[widened] == classes, on, off)
