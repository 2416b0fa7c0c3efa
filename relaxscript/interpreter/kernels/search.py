"""Kernels that choose or look for elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.elementwise import working_dtype
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir.constants import numpy_dtype


@kernel("where")
def where(condition: Array, x1: Array, x2: Array) -> Array:
    return np.where(condition, x1, convert(x2, x1.dtype))


def _position(name: str, function: Callable[..., Any]) -> None:
    def position(x: Array, *, axis: int | None, keepdims: bool) -> Array:
        if not (x.size if axis is None else x.shape[axis]):
            raise fault(
                "shape-mismatch", f"R.{name}: expected elements to choose from, found shape {x.shape}"
            )
        return np.asarray(function(x, axis, keepdims=keepdims), np.int64)

    kernel(name, widen=True)(position)


_position("argmax", np.ndarray.argmax)
_position("argmin", np.ndarray.argmin)


@kernel("bucketize", widen=True)
def bucketize(values: Array, boundaries: Array, *, right: bool, out_int32: bool) -> Array:
    return np.asarray(
        boundaries.searchsorted(values, "right" if right else "left"), np.int32 if out_int32 else np.int64
    )


@kernel("unique")
def unique(
    x: Array, sorted: bool, return_index: bool, return_inverse: bool, return_counts: bool, axis: int | None
) -> Array | tuple[Array, ...]:
    comparable = x.astype(working_dtype(x.dtype.name), copy=False)
    wanted = (return_index, return_inverse, return_counts)
    if sorted and not any(wanted):
        # Asking for counts makes NumPy sort, which is several times faster than its hash table.
        return np.unique(comparable, return_counts=True, axis=axis)[0].astype(x.dtype, copy=False)
    values, first, inverse, counts = np.unique(comparable, True, True, True, axis)
    if not sorted:
        order = first.argsort()
        values, first, counts = values.take(order, axis), first[order], counts[order]
        inverse = order.argsort()[inverse]
    extras = [array.ravel() for array, flag in zip((first, inverse, counts), wanted, strict=True) if flag]
    values = values.astype(x.dtype, copy=False)
    return (values, *extras) if extras else values


@kernel("nonzero")
def nonzero(x: Array) -> Array:
    return np.array(np.atleast_1d(x.astype(bool, copy=False)).nonzero(), np.int64)


@kernel("multinomial_from_uniform", widen=True)
def multinomial_from_uniform(prob: Array, samples: Array, sample_indices: Array, *, dtype: str) -> Array:
    rows, (batch, classes) = sample_indices[:, 0], prob.shape
    if (outside := rows[(rows < 0) | (rows >= batch)]).size:
        message = f"R.multinomial_from_uniform: index {outside[0]} is out of range for {batch} rows"
        raise fault("index-out-of-range", message, blame=["sample_indices"])
    if rows.size and not classes:
        raise fault("shape-mismatch", "R.multinomial_from_uniform: expected classes in `prob`, found none")
    # A binary search of every sample's row at once. The last class takes what rounding leaves over.
    totals, found = prob.cumsum(1), np.zeros(rows.size, np.int64)
    for bit in reversed(range(classes.bit_length())):
        ahead = np.minimum(found + (1 << bit), classes - 1)
        found = np.where(totals[rows, ahead - 1] <= samples[:, 0], ahead, found)
    return found.astype(numpy_dtype(dtype)).reshape(-1, 1)
