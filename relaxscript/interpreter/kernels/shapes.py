"""A tensor's shape, dtype and layout, as values. Every tensor counts as compact, as it is in TVM."""

import math
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir import dtypes

_DLPACK_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat16": 4, "bool": 6}
_DLPACK_CODES |= {name: code for code, name in enumerate(dtypes.SMALL_FLOATS, 7)}

kernel("shape_of")(lambda tensor: tensor.shape)
kernel("size")(lambda tensor: np.array(tensor.size, np.int64))
kernel("inspect.tensor_ndim")(lambda tensor: tensor.ndim)
kernel("inspect.tensor_dtype_bits")(lambda tensor: dtypes.info(tensor.dtype.name).bits)
kernel("inspect.tensor_dtype_lanes")(lambda tensor: 1)
kernel("inspect.tensor_byte_offset", "inspect.tensor_elem_offset")(lambda tensor: 0)
kernel("inspect.tensor_shape_i")(lambda tensor, axis: tensor.shape[axis])
kernel("inspect.tensor_stride_i")(lambda tensor, axis: math.prod(tensor.shape[axis + 1 :]))


@kernel("inspect.tensor_dtype_code")
def dtype_code(tensor: Array) -> int:
    name = tensor.dtype.name
    return _DLPACK_CODES[name if name in _DLPACK_CODES else dtypes.info(name).kind]


@kernel("shape_to_tensor")
def shape_to_tensor(shape: tuple[int, ...]) -> Array:
    return np.array(shape, np.int64)


@kernel("tensor_to_shape")
def tensor_to_shape(tensor: Array) -> tuple[Any, ...]:
    if tensor.dtype.kind not in "iu":
        raise fault("dtype-mismatch", f"expected integers to make a shape of, found {tensor.dtype}")
    return tuple(tensor.tolist())
