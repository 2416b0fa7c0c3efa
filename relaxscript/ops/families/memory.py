"""The explicit allocations, views and releases of lowered programs."""

from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import (
    ANY,
    VOID,
    Call,
    DataTypeImm,
    Dim,
    Expr,
    IntImm,
    PrimType,
    ShapeType,
    TensorType,
    Tuple,
    Type,
    dtypes,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe
from relaxscript.ops import domains
from relaxscript.ops.kinds import DTypeValue, Kind, Scalar, Shape, Tensor, Types, Value, to_shape
from relaxscript.ops.record import helper, op
from relaxscript.ops.rules import shaped
from relaxscript.ops.traits import Folding, Sharing

ViewShape = Annotated[Expr, Kind("a shape", to_shape, True)]


def _dtype(value: Expr) -> str | None:
    return value.value if isinstance(value, DataTypeImm) else None


def _tensor_of(shape: Type, dtype: str | None) -> TensorType:
    if isinstance(shape, ShapeType):
        return TensorType(shape.values, dtype, ndim=shape.ndim)
    return TensorType(None, dtype)


@op("null_value", folding=Folding.NEVER)
def null_value() -> Type:
    """The absence of a value."""
    return ANY


@op("builtin.stop_lift_params", sharing=Sharing.IDENTITY, folding=Folding.NEVER, domains=[domains.rearranges])
def stop_lift_params(x: Tensor) -> Type:
    """The same tensor, marked so that what uses it is not computed ahead of time with the weights."""
    return x


@helper("stop_lift_params")
def _stop_lift_params(x: Expr) -> Expr:
    """Short for `R.builtin.stop_lift_params`."""
    return stop_lift_params(x)


def _drop_types(stored: dict[str, Any]) -> None:
    """Dumps may repeat the result's type in `ty_args`, which TVM does not read."""
    stored["ty_args"] = ()


@op("builtin.alloc_tensor", lifetime="begins", complete=_drop_types, folding=Folding.NEVER)
def builtin_alloc_tensor(
    shape: Shape,
    dtype: DTypeValue,
    runtime_device_index: Scalar,
    storage_scope: Value = "global",  # type: ignore[assignment]
    *,
    ty_args: Types = (),
) -> Type:
    """A new tensor, for a kernel to fill."""
    return shaped(shape, _dtype(dtype))


@op("memory.alloc_storage", places=False, folding=Folding.NEVER)
def alloc_storage(size: Value, virtual_device_index: Scalar, storage_scope: Value, dtype: DTypeValue) -> Type:
    """A block of `size` bytes, to place tensors in."""
    return ANY


@op("vm.alloc_storage", places=False, folding=Folding.NEVER)
def vm_alloc_storage(
    shape: Value,
    runtime_device_index: Scalar,
    dtype: DTypeValue,
    storage_scope: Value = "global",  # type: ignore[assignment]
) -> Type:
    """A block with room for a tensor of this shape and dtype, to place tensors in."""
    return ANY


@op("memory.alloc_tensor", lifetime="begins", places=False, sharing=Sharing.ALIAS, folding=Folding.NEVER)
def alloc_tensor(
    storage: Value,
    offset: Scalar,
    shape: Shape,
    dtype: DTypeValue,
    runtime_device_ind: Scalar = 0,  # type: ignore[assignment]
) -> Type:
    """A tensor that lies `offset` bytes into a block of storage."""
    return shaped(shape, _dtype(dtype))


@op("vm.alloc_tensor", lifetime="begins", places=False, sharing=Sharing.ALIAS, folding=Folding.NEVER)
def vm_alloc_tensor(
    storage: Value,
    offset: Scalar,
    shape: Value,
    dtype: DTypeValue,
    runtime_device_ind: Scalar = 0,  # type: ignore[assignment]
) -> Type:
    """A tensor that lies `offset` bytes into a block of the virtual machine's storage."""
    return _tensor_of(shape.ty, _dtype(dtype))


@op("memory.kill_storage", lifetime="ends", pure=False)
def kill_storage(storage: Value) -> Type:
    """Marks the end of the use of a block of storage."""
    return VOID


@op("memory.kill_tensor", lifetime="ends", pure=False)
def kill_tensor(tensor: Value) -> Type:
    """Marks the end of the use of a tensor."""
    return VOID


@op("vm.kill_object", lifetime="ends", pure=False)
def kill_object(obj: Value) -> Type:
    """Marks the end of the use of any value."""
    return VOID


def _settle_omitted(stored: dict[str, Any]) -> None:
    """TVM prints an operand that was left out as an empty tuple, or, for the dtype since 0.27, as a null."""
    for name in ("shape", "dtype", "relative_byte_offset"):
        if isinstance(stored[name], Tuple) and not stored[name].fields:
            stored[name] = None
    if stored["dtype"] is None:
        stored["dtype"] = null_value()


def _bytes(ty: TensorType) -> "Dim | None":
    if ty.dims is None or ty.dtype is None:
        return None
    element = dtypes.info(ty.dtype)
    return dims.product([*ty.dims, (element.bits * abs(element.lanes) + 7) // 8])


@op(
    "memory.view",
    complete=_settle_omitted,
    looks_through=True,
    sharing=Sharing.ALIAS,
    folding=Folding.NEVER,
)
def view(
    data: Tensor,
    shape: ViewShape | None = None,
    dtype: DTypeValue | None = None,
    relative_byte_offset: Value | None = None,
) -> Type:
    """A tensor's bytes, from an offset on, seen with another shape or dtype."""
    if isinstance(dtype, Call) and dtype.op is null_value:
        dtype = None
    element = data.dtype if dtype is None or dtype.ty is VOID else _dtype(dtype)
    if dtype is not None and (
        dtype.ty not in (ANY, VOID) or (isinstance(dtype, DataTypeImm) and not element)
    ):
        raise fault("type-mismatch", f"expected a dtype, found {describe(dtype)}", blame=["dtype"])
    if shape is None or shape.ty is VOID:
        result = data.with_dtype(element)
    elif isinstance(shape.ty, ShapeType):
        result = _tensor_of(shape.ty, element)
    else:
        raise fault("type-mismatch", f"expected a shape, found {describe(shape)}", blame=["shape"])
    offset = relative_byte_offset
    if offset is not None and offset.ty not in (VOID, PrimType("int64")):
        message = f"expected an int64 offset, found {describe(offset)}"
        raise fault("type-mismatch", message, blame=["relative_byte_offset"])
    start = offset.value if isinstance(offset, IntImm) else 0
    available, needed = _bytes(data), _bytes(result)
    if available is not None and needed is not None and (dims.difference(needed + start, available) or 0) > 0:
        message = f"expected a view within the {available} bytes of `data`, found {needed} from byte {start}"
        raise fault("shape-mismatch", message, blame=["data"])
    return result


@op("memory.ensure_zero_offset", sharing=Sharing.ALIAS, folding=Folding.NEVER)
def ensure_zero_offset(data: Value) -> Type:
    """The same tensor, with its data pointer at its first element."""
    return data.ty
