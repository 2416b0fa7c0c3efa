"""What GPU threads mean in a kernel: their axes, the memory that they share, and their barriers."""

from typing import Any, Literal

from relaxscript.ir import PrimOp, tir

# TVM's `CallingConv::kDeviceKernelLaunch`.
_DEVICE_KERNEL_LAUNCH = 2


def is_hardware_axis(tag: str) -> bool:
    """Whether a loop bound to this axis runs over threads or blocks. A virtual thread is only a loop."""
    return tag.startswith(("threadIdx", "blockIdx"))


def is_unordered(loop: tir.For | tir.Launch) -> bool:
    """Whether its iterations may run in any order, or at once."""
    return isinstance(loop, tir.Launch) or loop.kind in ("parallel", "vectorized", "thread_binding")


def is_shared(scope: str) -> bool:
    """Whether the threads of a block share memory of this scope, while each block has its own."""
    return scope.startswith("shared")


def barrier_reach(call: Any) -> Literal["warp", "block"] | None:
    """The threads that wait for each other at this call, if it is a barrier."""
    op = call.op if isinstance(call, PrimOp) else None
    if op == "cuda.warp_sync" or (op == "tvm_storage_sync" and call.args[:1] == ("warp",)):
        return "warp"
    return (
        "block"
        if op in ("tvm_storage_sync", "cuda.cta_sync", "cuda.cluster_sync", "cuda.grid_sync")
        else None
    )


def is_device_kernel(function: tir.PrimFunc) -> bool:
    """Whether `SplitHostDevice` made it. That pass follows `ThreadSync`, so all its barriers are written."""
    convention = function.attrs.get("calling_conv")
    launched = getattr(convention, "value", convention) == _DEVICE_KERNEL_LAUNCH
    return launched or "tirx.is_global_func" in function.attrs or "tir.is_global_func" in function.attrs
