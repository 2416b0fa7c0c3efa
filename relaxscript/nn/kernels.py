"""Ops that call a kernel, or a function of the host."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from relaxscript import ops
from relaxscript.ir.tir import PrimFunc
from relaxscript.nn import tracing
from relaxscript.nn.tensor import Tensor, call_any, unwrap, wrap
from relaxscript.te.lowering import lower


def tensor_expr_op(
    tensor_expr_func: Callable[..., Any],
    name_hint: str,
    args: Sequence[Any],
    *,
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """Make a kernel of a function on `te` tensors, and call it. Arguments may also be sizes and numbers."""
    sizes = tracing.current().sizes.values()
    kernel, inputs, outputs = lower(tensor_expr_func, unwrap(args), attrs or {}, sizes)
    return _call_kernel(kernel, name_hint, inputs, outputs)


def tensor_ir_op(func: PrimFunc, name_hint: str, args: Any, out: Tensor | Sequence[Tensor]) -> Any:
    """Call a kernel, such as one that was parsed. `out` holds placeholders for its results."""
    return _call_kernel(func, name_hint, args, _types(out))


def extern(name: str, args: Sequence[Any], out: Tensor | Sequence[Tensor]) -> Any:
    """Call a function of the host that writes its results into arrays like the placeholders `out`."""
    return call_any("call_dps_packed", name, args, _types(out), name=name)


def _types(out: Tensor | Sequence[Tensor]) -> list[Any]:
    return [out.ty] if isinstance(out, Tensor) else [part.ty for part in out]


def _call_kernel(kernel: PrimFunc, name: str, args: Any, outputs: Sequence[Any]) -> Any:
    trace = tracing.current()
    return wrap(trace.emit(ops.get("call_tir")(trace.kernel(kernel, name), unwrap(args), outputs)), name)
