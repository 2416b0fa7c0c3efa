"""Turns a function on `te` tensors into a kernel: a nest of loops with one block for each stage."""

from collections.abc import Callable, Collection, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from relaxscript.builder.tir import KernelBuilder, load
from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, PrimExpr, SymVar, TensorType, Var, scalar
from relaxscript.ir.attributes import attributes
from relaxscript.ir.tir import AxisKind, Buffer, Load, PrimFunc
from relaxscript.ir.traversal import rewrite, variables_in, walk
from relaxscript.te.expressions import STAGES, Axis, Reduction, Stage, Tensor


def lower(
    function: Callable[..., Any], args: Sequence[Any], attrs: Mapping[str, Any], sizes: Collection[Var]
) -> tuple[PrimFunc, list[Expr], list[TensorType]]:
    """The kernel, with the arguments and the result types for its `R.call_tir`.

    `sizes` are the caller's symbolic dimensions, which the function may use.
    """
    inputs: dict[Buffer, Expr] = {}
    stages: dict[Buffer, Stage] = {}
    token = STAGES.set(stages)
    try:
        result = function(*_placeholders(args, inputs))
        outputs = _outputs(result, stages)
    finally:
        STAGES.reset(token)
    needed = _in_sequence(outputs, stages, inputs)
    used = [var for buffer, stage in needed.items() for var in _sizes_in(buffer, stage, sizes)]
    scalars = _unbound([*inputs, *outputs], [*_scalars(args), *used])
    builder = KernelBuilder()
    builder.attrs = dict(attributes({"tirx.noalias": True, **attrs}))
    builder.params += [*inputs, *scalars, *outputs]
    for buffer in needed:
        if buffer not in outputs:
            builder.allocate_in_block(buffer)
    for buffer, stage in needed.items():
        with builder.nest():
            _emit(builder, buffer, stage)
    return builder.finish("kernel", private=True), [*inputs.values(), *scalars], [out.ty for out in outputs]


def _placeholders(arg: Any, inputs: dict[Buffer, Expr]) -> Any:
    if isinstance(arg, list | tuple):
        return [_placeholders(item, inputs) for item in arg]
    if not (isinstance(arg, Expr) and isinstance(arg.ty, TensorType)):
        return arg
    name = arg.name if isinstance(arg, Var) else ascii_uppercase[len(inputs) % 26]
    tensor = Tensor(name, arg.ty.dims or (), str(arg.ty.dtype))
    inputs[tensor.buffer] = arg
    return tensor


def _outputs(result: Any, stages: Mapping[Buffer, Stage]) -> list[Buffer]:
    tensors = result if isinstance(result, list | tuple) else [result]
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise fault("type-mismatch", f"expected a kernel's function to return te tensors, found {result!r}")
    outputs: list[Buffer] = []
    for tensor in tensors:
        # Each result needs memory of its own, so an input or a repeated result is copied.
        is_new = tensor.buffer in stages and tensor.buffer not in outputs
        outputs.append((tensor if is_new else tensor.astype(tensor.dtype)).buffer)
    return outputs


def _value(stage: Stage) -> PrimExpr:
    return stage.body.value if isinstance(stage.body, Reduction) else stage.body


def _axes(stage: Stage) -> tuple[Axis, ...]:
    return stage.axes + (stage.body.axes if isinstance(stage.body, Reduction) else ())


def _in_sequence(
    outputs: Sequence[Buffer], stages: Mapping[Buffer, Stage], inputs: Mapping[Buffer, Expr]
) -> dict[Buffer, Stage]:
    """The stages that the outputs need, each after those that it reads."""
    done: dict[Buffer, Stage] = {}
    pending = [(buffer, False) for buffer in reversed(outputs)]
    while pending:
        buffer, is_ready = pending.pop()
        if is_ready:
            done[buffer] = stages[buffer]
        elif buffer not in done and buffer not in inputs:
            if buffer not in stages:
                raise fault("undefined-variable", f"the tensor `{buffer.name}` belongs to another kernel")
            read = [item.buffer for item in walk(_value(stages[buffer])) if isinstance(item, Load)]
            pending += [(buffer, True), *((source, False) for source in reversed(read))]
    return done


def _sizes_in(buffer: Buffer, stage: Stage, sizes: Collection[Var]) -> list[Var]:
    own = {axis.expr for axis in _axes(stage)}
    used = variables_in([_value(stage), [(axis.start, axis.stop) for axis in _axes(stage)]])
    for var in used:
        if var not in own and var not in sizes:
            raise fault("undefined-variable", f"`{buffer.name}` uses `{var.name}`, but does not run over it")
    return [var for var in used if var not in own]


def _unbound(params: Sequence[Buffer], used: Sequence[Var]) -> list[SymVar]:
    """The variables that no parameter's shape gives a value, and so are passed as scalars."""
    bound = {size for buffer in params for size in buffer.shape}
    needed = dict.fromkeys([*variables_in([buffer.shape for buffer in params]), *used])
    return [var for var in needed if isinstance(var, SymVar) and var not in bound]


def _scalars(args: Any) -> list[Var]:
    if isinstance(args, list | tuple):
        return [var for arg in args for var in _scalars(arg)]
    return list(variables_in(args)) if isinstance(args, PrimExpr) else []


def _emit(builder: KernelBuilder, buffer: Buffer, stage: Stage) -> None:
    axes = _axes(stage)
    loops = [
        builder.loop(axis.expr.name, scalar.convert(axis.start, "int64"), scalar.convert(axis.stop, "int64"))
        for axis in axes
    ]
    builder.block(buffer.name)
    indices: dict[Any, SymVar] = {}
    for number, (axis, loop) in enumerate(zip(axes, loops, strict=True)):
        kind: AxisKind = "spatial" if number < len(stage.axes) else "reduce"
        indices[axis.expr] = builder.remap(f"v_{loop.name}", kind, loop)
    if not axes:  # TVM gives every block an axis.
        builder.axis("vi", "spatial", None, scalar.literal(1, "int64"), scalar.literal(0, "int64"))
    at = [indices[axis.expr] for axis in stage.axes]
    value = rewrite(_value(stage), indices.get)
    if isinstance(stage.body, Reduction):
        with builder.nest():
            builder.init()
            builder.store(buffer, at, stage.body.identity)
        value = scalar.apply(stage.body.operator, load(buffer, at), value)
    builder.store(buffer, at, value)
