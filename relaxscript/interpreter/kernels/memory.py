"""Storage is real: tensors that a program places on the same bytes share them."""

import math
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir.constants import numpy_dtype


class Storage:
    def __init__(self, size: int) -> None:
        self.data = values.allocate((size,), "uint8")


def _shape(value: Any) -> tuple[int, ...]:
    shape = value if isinstance(value, tuple) else (value,)
    if not all(type(size) is int for size in shape):
        raise fault(
            "type-mismatch", f"expected a shape, found {values.describe(values.abstract_value(value))}"
        )
    return shape


def _dtype(value: Any) -> str:
    if not isinstance(value, str):
        raise fault(
            "type-mismatch", f"expected a dtype, found {values.describe(values.abstract_value(value))}"
        )
    return value


def _place(data: Array, offset: Any, shape: tuple[int, ...], dtype: str) -> Array:
    size = values.byte_size(shape, dtype)
    if type(offset) is not int or not 0 <= offset <= data.size - size:
        message = f"expected a tensor within {data.size} bytes, found one of {size} from byte {offset}"
        raise fault("out-of-bounds", message)
    return data[offset : offset + size].view(numpy_dtype(dtype)).reshape(shape)


kernel("null_value")(lambda: None)
kernel("builtin.stop_lift_params", "memory.ensure_zero_offset")(lambda data: data)
# The machine drops each value after its last use anyway.
kernel("memory.kill_storage", "memory.kill_tensor", "vm.kill_object")(lambda value: ())


@kernel("builtin.alloc_tensor")
def builtin_alloc_tensor(shape: tuple[int, ...], dtype: Any, device: int, scope: Any) -> Array:
    return values.allocate(shape, _dtype(dtype))


@kernel("memory.alloc_storage")
def alloc_storage(size: Any, device: int, scope: Any, dtype: Any) -> Storage:
    return Storage(math.prod(_shape(size)))


@kernel("vm.alloc_storage")
def vm_alloc_storage(shape: Any, device: int, dtype: Any, scope: Any) -> Storage:
    return Storage(values.byte_size(_shape(shape), _dtype(dtype)))


@kernel("memory.alloc_tensor", "vm.alloc_tensor")
def alloc_tensor(storage: Any, offset: int, shape: Any, dtype: Any, device: int) -> Array:
    if not isinstance(storage, Storage):
        raise fault(
            "type-mismatch", f"expected storage, found {values.describe(values.abstract_value(storage))}"
        )
    return _place(storage.data, offset, _shape(shape), _dtype(dtype))


@kernel("memory.view")
def view(data: Array, shape: Any, dtype: Any, offset: Any, *, result: Any) -> Array:
    raw = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    return _place(raw, offset or 0, result.dims, _dtype(result.dtype))
