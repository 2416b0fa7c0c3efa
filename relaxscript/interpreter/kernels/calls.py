"""Calls of kernels and of the host's functions. The machine itself calls closures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import values
from relaxscript.interpreter.kernels.registry import kernel, planner
from relaxscript.interpreter.vm.functions import LoopNest, Partial
from relaxscript.ir import TensorType, Type
from relaxscript.ir.constants import numpy_dtype

Function = Callable[..., Any]


def _layouts(out_ty: tuple[TensorType, ...]) -> list[tuple[Any, Any]]:
    for ty in out_ty:
        if ty.dtype is None or ty.variables:
            raise fault(
                "cannot-run", f"cannot allocate an output of type {ty}", help="state its dtype and shape"
            )
    return [(ty.dims, numpy_dtype(str(ty.dtype))) for ty in out_ty]


def _writable(value: Any) -> Any:
    """The array to overwrite: a copy, if the value is a constant or a read-only input."""
    return values.copied(value) if isinstance(value, np.ndarray) and not value.flags.writeable else value


@planner("call_tir", "call_tir_with_grad", "call_dps_packed", tracks_holes=True)
def call_tir(*operands: Any, out_ty: tuple[TensorType, ...]) -> Function:
    layouts = _layouts(out_ty)

    def run(function: Function, args: tuple[Any, ...]) -> Any:
        outputs = [np.zeros(shape, dtype) for shape, dtype in layouts]
        if isinstance(function, LoopNest):
            # The call is pure, even if the kernel uses an input as scratch.
            if (written := function.written) and written[0] < len(args):
                args = values.copied_at(written, args)
            function.call((*args, *outputs), len(outputs))
        else:
            function(*args, *outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return run


@planner("call_tir_inplace", tracks_holes=True)
def call_tir_inplace(
    *operands: Any, inplace_indices: tuple[int, ...], out_ty: tuple[TensorType, ...]
) -> Function:
    pairs = list(zip(inplace_indices, _layouts(out_ty), strict=True))

    def run(function: Function, args: tuple[Any, ...]) -> Any:
        if isinstance(function, LoopNest):
            args = values.copied_at([i for i in function.written if i not in inplace_indices], args)
        inputs = [_writable(arg) if index in inplace_indices else arg for index, arg in enumerate(args)]
        outputs = [np.zeros(*layout) if index < 0 else inputs[index] for index, layout in pairs]
        new = [output for output, index in zip(outputs, inplace_indices, strict=True) if index < 0]
        if isinstance(function, LoopNest):
            function.call((*inputs, *new), len(new))
        else:
            function(*inputs, *new)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    return run


@kernel("vm.call_tir_dyn", tracks_holes=True)
def call_tir_dyn(function: Function, args: tuple[Any, ...]) -> tuple[()]:
    if not args or not isinstance(args[-1], tuple):
        raise fault("type-mismatch", "R.vm.call_tir_dyn: expected a shape as the last argument")
    function(*args[:-1], *args[-1])
    return ()


@kernel("call_packed", "call_pure_packed", "call_py_func", "call_builtin_with_ctx", tracks_holes=True)
def call_packed(function: Function, args: tuple[Any, ...], *, result: Type) -> Any:
    return values.accept(function(*args), result)


@kernel("call_inplace_packed", tracks_holes=True)
def call_inplace_packed(
    function: Function, args: tuple[Any, ...], *, inplace_indices: tuple[int, ...], result: Type
) -> Any:
    inputs = [_writable(arg) if index in inplace_indices else arg for index, arg in enumerate(args)]
    return values.accept(function(*inputs), result)


kernel("make_closure", tracks_holes=True)(Partial)
