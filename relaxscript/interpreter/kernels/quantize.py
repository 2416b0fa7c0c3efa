"""Kernels of quantisation. Both saturate at the ends of the result's dtype."""

import numpy as np

from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir.constants import numpy_dtype

_LARGEST = {"float8_e4m3fn": 448.0, "float8_e5m2": 57344.0, "float16": 65504.0}


def _along(parameter: Array, axis: int, rank: int) -> Array:
    """A scale or zero point, shaped to broadcast along the axis."""
    return parameter.reshape(() if parameter.size == 1 else (parameter.size, *[1] * (rank - 1 - axis % rank)))


def _saturated(values: Array, name: str) -> Array:
    dtype = numpy_dtype(name)
    if name in _LARGEST:
        values = values.clip(-_LARGEST[name], _LARGEST[name])
    elif dtype.kind in "iu":
        values = values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(values).astype(dtype, copy=False)


@kernel("quantize")
def quantize(data: Array, scale: Array, zero_point: Array, *, axis: int, out_dtype: str) -> Array:
    steps = (data / _along(scale, axis, data.ndim)).astype(np.float32, copy=False)
    if out_dtype not in _LARGEST:
        steps = np.rint(steps)
    steps += _along(zero_point, axis, data.ndim).astype(np.float32)
    return _saturated(steps, out_dtype)


@kernel("dequantize")
def dequantize(data: Array, scale: Array, zero_point: Array, *, axis: int, out_dtype: str) -> Array:
    # A float32 holds the difference of two 16-bit integers exactly, but not that of wider ones.
    exact = np.float64 if data.dtype == np.int32 else np.float32
    steps: Array = data.astype(exact)
    steps -= _along(zero_point, axis, data.ndim).astype(exact)
    steps *= _along(scale, axis, data.ndim)
    return _saturated(steps, out_dtype)
