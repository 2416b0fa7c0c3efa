"""Allocations, views and releases.

New tensors are undefined, and a write destroys the other tensors on the same bytes of a storage. So no
program can see that tensors share bytes, and each simply has memory of its own.
"""

import math
from typing import Any

import numpy as np

from relaxscript.diagnostics import Span, fault
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir.constants import numpy_dtype


class Storage:
    def __init__(self, size: int) -> None:
        values.require_room(values.byte_size((size,), "uint8"))
        self.size = size
        self.tensors: undefined.Neighbours = {}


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


def _require_inside(available: int, offset: Any, shape: tuple[int, ...], dtype: str) -> int:
    """The size of a tensor in bytes, if it fits at this offset."""
    size = values.byte_size(shape, dtype)
    if type(offset) is not int or not 0 <= offset <= available - size:
        message = f"expected a tensor within {available} bytes, found one of {size} from byte {offset}"
        raise fault("out-of-bounds", message)
    return size


kernel("null_value")(lambda: None)
kernel("builtin.stop_lift_params", "memory.ensure_zero_offset")(lambda data: data)
# The machine drops each value after its last use anyway.
kernel("memory.kill_storage", "memory.kill_tensor", "vm.kill_object")(lambda value: ())


@kernel("builtin.alloc_tensor", tracks_holes=True)
def builtin_alloc_tensor(shape: tuple[int, ...], dtype: Any, device: int, scope: Any) -> Array:
    return undefined.allocated(values.allocate(shape, _dtype(dtype)))


@kernel("memory.alloc_storage")
def alloc_storage(size: Any, device: int, scope: Any, dtype: Any) -> Storage:
    return Storage(math.prod(_shape(size)))


@kernel("vm.alloc_storage")
def vm_alloc_storage(shape: Any, device: int, dtype: Any, scope: Any) -> Storage:
    return Storage(values.byte_size(_shape(shape), _dtype(dtype)))


@kernel("memory.alloc_tensor", "vm.alloc_tensor", tracks_holes=True)
def alloc_tensor(storage: Any, offset: int, shape: Any, dtype: Any, device: int) -> Array:
    require_place(storage, offset, shape, dtype)
    return undefined.allocated(values.allocate(_shape(shape), dtype), storage.tensors, offset)


def alone(ty: Any, span: Span | None) -> Array:
    """A new tensor that is known to share its storage with no other that is live."""
    undefined.running.set(span)
    return undefined.allocated(values.allocate(ty.dims, ty.dtype))


def require_place(storage: Any, offset: int, shape: Any, dtype: Any) -> None:
    if not isinstance(storage, Storage):
        raise fault(
            "type-mismatch", f"expected storage, found {values.describe(values.abstract_value(storage))}"
        )
    _require_inside(storage.size, offset, _shape(shape), _dtype(dtype))


@kernel("memory.view")
def view(data: Array, shape: Any, dtype: Any, offset: Any, *, result: Any) -> Array:
    raw = (data if data.flags.c_contiguous else values.copied(data)).reshape(-1).view(np.uint8)
    start = offset or 0
    size = _require_inside(raw.size, start, result.dims, _dtype(result.dtype))
    return raw[start : start + size].view(numpy_dtype(result.dtype)).reshape(result.dims)
