"""Kernels that write at indices. Updates of one place apply in order, so the last plain one stays."""

import math
from collections.abc import Callable

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.index import element_offsets, merged, offsets, row_offsets
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType
from relaxscript.ops.kinds import choice
from relaxscript.ops.rules import broadcast, shape_text

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
_SLICE_REDUCTIONS = choice("update", *_COMBINE)
_ELEMENT_REDUCTIONS = choice("update", "mean", *_COMBINE)


def _scatter(data: Array, axes: int, places: Array, updates: Array, reduction: str) -> Array:
    """A copy of `data`, updated at `places` along its first `axes` axes taken as one."""
    accumulates = reduction in ("add", "mul") and data.dtype.kind in "fV" and data.itemsize < 4
    out = data.astype(np.float32 if accumulates else data.dtype, order="C")
    rows, places = merged(out, axes), places.ravel()
    updates = updates.astype(out.dtype, copy=False).reshape((len(places), *rows.shape[1:]))
    if reduction == "update":
        rows[places] = updates
    elif reduction == "mean":
        _average(rows, places, updates)
    else:
        # `ufunc.at` has a fast path only for one axis.
        width = math.prod(rows.shape[1:])
        flat = places if width == 1 else (places[:, None] * width + np.arange(width)).ravel()
        _COMBINE[reduction].at(out.reshape(-1), flat, updates.ravel())
    return out.astype(data.dtype, copy=False)


def _average(out: Array, places: Array, updates: Array) -> None:
    """Average each update with the current value. Round n applies the n-th update of every element."""
    order = np.argsort(places, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    for chosen in np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1]):
        out[places[chosen]] = (out[places[chosen]] + updates[chosen]) / 2


@planner("scatter_elements")
def scatter_elements(
    data: TensorType, indices: TensorType, _: TensorType, *, axis: int, reduction: str
) -> Callable[[Array, Array, Array], Array]:
    _ELEMENT_REDUCTIONS.convert(reduction)
    find = element_offsets(data, indices, axis)
    return lambda array, chosen, updates: _scatter(array, array.ndim, find(chosen), updates, reduction)


@kernel("scatter_nd")
def scatter_nd(data: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    _SLICE_REDUCTIONS.convert(reduction)
    return _scatter(data, indices.shape[-1], row_offsets(data.shape, indices), updates, reduction)


@kernel("index_put")
def index_put(data: Array, indices: Array | tuple[Array, ...], values: Array, *, accumulate: bool) -> Array:
    indices = indices if isinstance(indices, tuple) else (indices,)
    if len({index.shape for index in indices}) > 1:
        broadcast(**{f"indices[{at}]": index.shape for at, index in enumerate(indices)})
    places = offsets(data.shape, indices)
    if values.size != places.size:
        try:
            values = np.broadcast_to(values, places.shape)
        except ValueError:
            message = (
                f"expected values for indices of shape {shape_text(places.shape)},"
                f" found shape {shape_text(values.shape)}"
            )
            raise fault("shape-mismatch", message) from None
    return _scatter(data, data.ndim, places, values, "add" if accumulate else "update")
