"""Placing tensors on devices, and exchanging them between workers."""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import Opaque, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains
from relaxscript.ops.kinds import Bool, Int, Kind, Str, Tensor, VirtualDevice, choice, instance
from relaxscript.ops.record import op
from relaxscript.ops.rules import known_dims, normal_axis, with_plain_shape
from relaxscript.ops.traits import Folding, Sharing

Device = Annotated[Opaque, Kind("a device, such as R.device(1, 0)", instance(Opaque))]
Reduction = Annotated[str, choice("sum", "prod", "min", "max", "avg")]


@op("to_vdevice", places=False, sharing=Sharing.IDENTITY, folding=Folding.NEVER, domains=[domains.rearranges])
def to_vdevice(data: Tensor, dst_vdevice: VirtualDevice) -> Type:
    """The tensor on another virtual device."""
    return data.with_vdevice(dst_vdevice)


@op("hint_on_device", sharing=Sharing.IDENTITY, folding=Folding.NEVER, domains=[domains.rearranges])
def hint_on_device(data: Tensor, dst_vdevice: Device, memory_scope: Str = "global") -> Type:
    """The same tensor, with a hint to the compiler about the device that should hold it."""
    return data


def _require_workers(count: int) -> None:
    if count < 1:
        raise fault("bad-argument", f"expected at least one worker, found {count}", blame=["num_workers"])


@op("ccl.allreduce", sharing=Sharing.IDENTITY, folding=Folding.NEVER)
def allreduce(x: Tensor, op_type: Reduction = "sum", in_group: Bool = True) -> Type:
    """Combines the workers' tensors element by element, and gives each the result."""
    return x


@op("ccl.allgather", sharing=Sharing.STRIDED, folding=Folding.NEVER)
def allgather(x: Tensor, num_workers: Int, in_group: Bool = True) -> Type:
    """Joins the workers' tensors along the first axis, and gives each the result."""
    _require_workers(num_workers)
    shape = known_dims(x)
    if shape is None:
        return with_plain_shape(x)
    if not shape:
        raise fault("rank-mismatch", f"expected rank 1 or more for `x`, found {x}", blame=["x"])
    return TensorType((dims.simplify(shape[0] * num_workers), *shape[1:]), x.dtype)


@op("ccl.broadcast_from_worker0", sharing=Sharing.IDENTITY, folding=Folding.NEVER)
def broadcast_from_worker0(x: Tensor) -> Type:
    """Gives every worker the first worker's tensor."""
    return x


@op("ccl.scatter_from_worker0", sharing=Sharing.STRIDED, folding=Folding.NEVER)
def scatter_from_worker0(x: Tensor, num_workers: Int, axis: Int = 0) -> Type:
    """Splits the first worker's tensor evenly along an axis, and gives each worker a part."""
    _require_workers(num_workers)
    known = known_dims(x)
    if known is None:
        raise fault("type-mismatch", f"expected a tensor of known shape for `x`, found {x}", blame=["x"])
    shape, axis = list(known), normal_axis(axis, x.ndim)
    if dims.differ(shape[axis] % num_workers, 0):
        message = f"expected a multiple of {num_workers} at axis {axis}, found {shape[axis]}"
        raise fault("shape-mismatch", message, blame=["x", "num_workers"])
    shape[axis] = dims.simplify(shape[axis] // num_workers)
    return TensorType(shape, x.dtype)
