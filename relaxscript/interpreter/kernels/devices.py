"""Every device is this CPU, and it is the only worker."""

from collections.abc import Callable
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, kernel, planner


@kernel("to_vdevice", "hint_on_device")
def unchanged(data: Array) -> Array:
    return data


@planner("ccl.allreduce", "ccl.allgather", "ccl.broadcast_from_worker0", "ccl.scatter_from_worker0")
def collective(x: Any, *, num_workers: int | None = None) -> Callable[[Array], Array]:
    if num_workers != 1:
        raise fault("cannot-run", "this op exchanges tensors between workers, so one process cannot run it")
    return unchanged
