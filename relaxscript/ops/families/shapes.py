"""What a program can ask about a tensor: its shape, dtype and layout in memory."""

from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, PrimType, ShapeType, TensorType, Type
from relaxscript.ops import domains
from relaxscript.ops.kinds import Scalar, Shape, Tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.traits import Folding


@op("shape_of", folding=Folding.TYPE, reads_only_type=True)
def shape_of(expr: Tensor) -> Type:
    """The shape of a tensor, as a value."""
    return ShapeType(expr.dims, expr.ndim)


@op("size", places=False, reads_only_type=True)
def size(expr: Tensor) -> Type:
    """The number of elements, as an int64 tensor of rank 0."""
    return TensorType((), "int64")


@op("shape_to_tensor")
def shape_to_tensor(expr: Shape) -> Type:
    """The dimensions of a shape, as an int64 vector."""
    rank = getattr(expr.ty, "ndim", -1)
    return TensorType(None if rank < 0 else (rank,), "int64", ndim=1)


@op("tensor_to_shape", domains=[domains.needs(domains.POSITIVE)])
def tensor_to_shape(expr: Tensor) -> Type:
    """The shape whose dimensions are the elements of a vector."""
    if expr.ndim != 1:
        raise fault("rank-mismatch", f"expected rank 1 for `expr`, found {expr}", blame=["expr"])
    length = expr.dims[0] if expr.dims else None
    return ShapeType(ndim=length if isinstance(length, int) else -1)


# TVM 0.27 prints `R.inspect.*`, but cannot read it.
_INSPECTION: dict[str, Any] = {"spelled": False, "folding": Folding.NEVER}


def _field(name: str, dtype: str, summary: str) -> None:
    def rule(tensor: Tensor) -> Type:
        return PrimType(dtype)

    define(f"inspect.tensor_{name}", rule, summary, **_INSPECTION)


_field("dtype_code", "uint8", "DLPack's code for the kind of a tensor's elements.")
_field("dtype_bits", "uint8", "The number of bits in each of a tensor's elements.")
_field("dtype_lanes", "uint16", "The number of lanes in each of a tensor's elements.")
_field("ndim", "int32", "The rank of a tensor.")
_field("byte_offset", "uint64", "The bytes between a tensor's data pointer and its first element.")
_field("elem_offset", "uint64", "The elements between a tensor's data pointer and its first element.")


def _along_axis(tensor: Tensor, axis: Scalar) -> Type:
    if isinstance(axis, IntImm) and (axis.value < 0 or 0 <= tensor.ndim <= axis.value):
        raise fault(
            "bad-axis", f"expected an axis of {tensor}, from 0 up, found {axis.value}", blame=["axis"]
        )
    return PrimType("int64")


define("inspect.tensor_shape_i", _along_axis, "The size of a tensor along an axis.", **_INSPECTION)
define(
    "inspect.tensor_stride_i",
    _along_axis,
    "The elements between neighbours along an axis of a tensor.",
    **_INSPECTION,
)
