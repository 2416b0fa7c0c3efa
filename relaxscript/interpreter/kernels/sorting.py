"""Kernels that order elements."""

import numpy as np

from relaxscript.interpreter.kernels.elementwise import working_dtype
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir import TensorType
from relaxscript.ir.constants import numpy_dtype

# Elements from which sorting packed keys beats a stable argsort, which NumPy does not vectorise.
_PACKED_SIZE = 512
_INDEX_BITS = 31


def _comparable(x: Array) -> Array:
    return x.astype(working_dtype(x.dtype.name), copy=False) if x.dtype.char not in "fdlq" else x


def _integer_keys(x: Array) -> Array:
    """int64 values in the order of `x`, whose dtype has at most 32 bits."""
    if x.dtype.kind != "f":
        return x.astype(np.int64)
    # Adding zero makes -0.0 equal to 0.0. Negative floats order in reverse of their bits.
    bits = (x + 0).view(np.int32)
    bits ^= (bits >> 31) & 0x7FFFFFFF
    bits[np.isnan(x)] = 0x7FFFFFFF
    return bits.astype(np.int64)


def order(x: Array, descending: bool, start: int = 0, stop: int | None = None) -> Array:
    """Part of the int64 indices that sort the last axis, with equal elements in their order."""
    x, length = _comparable(x), x.shape[-1]
    if x.size < _PACKED_SIZE or x.itemsize > 4 or length >> _INDEX_BITS:
        if descending:
            from_end = x[..., ::-1].argsort(kind="stable")[..., ::-1]
            return np.asarray(length - 1 - from_end[..., start:stop])
        return x.argsort(kind="stable")[..., start:stop]
    keys = _integer_keys(x)
    keys *= -(2**_INDEX_BITS) if descending else 2**_INDEX_BITS
    keys += np.arange(length)
    if stop is not None and stop * 4 < length:
        keys.partition(stop)
        keys = keys[..., :stop]
    keys.sort()
    return np.asarray(keys[..., start:stop] & (2**_INDEX_BITS - 1))


@kernel("sort")
def sort(x: Array, *, axis: int, descending: bool) -> Array:
    ascending = np.sort(_comparable(x), axis).astype(x.dtype, copy=False)
    return np.flip(ascending, axis) if descending else ascending


@kernel("argsort")
def argsort(data: Array, *, axis: int, descending: bool, result: TensorType) -> Array:
    indices = order(data.swapaxes(axis, -1), descending).swapaxes(axis, -1)
    return indices.astype(numpy_dtype(result.dtype), order="C", copy=False)


@kernel("topk")
def topk(
    data: Array, *, k: int, axis: int, ret_type: str, largest: bool, dtype: str | None
) -> Array | tuple[Array, Array]:
    positions = order(data.swapaxes(axis, -1), largest, stop=k if k > 0 else None).swapaxes(axis, -1)
    values = np.take_along_axis(data, positions, axis)
    indices = positions.astype(numpy_dtype(dtype) if dtype else data.dtype)
    return values if ret_type == "values" else indices if ret_type == "indices" else (values, indices)
