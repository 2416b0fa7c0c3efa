"""Finds Relax calls that can never run: an index out of range, a killed operand, an output with no dtype."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from relaxscript.analysis.call_graph import leaves, without_cast
from relaxscript.diagnostics import Diagnostic, Label, Span
from relaxscript.ir import Body, Call, Constant, Function, GetItem, If, IntImm, PrimOp, TensorType, Tuple, Var
from relaxscript.ops.calling import call_site
from relaxscript.ops.indexing import Positions
from relaxscript.ops.record import op_of

if TYPE_CHECKING:
    from relaxscript.analysis.effects import Effects


def check_calls(function: Function) -> Iterator[Diagnostic]:
    return _check_body(function.body, {}, {})


def overwritten_inputs(function: Function, effects: Effects) -> Iterator[Diagnostic]:
    """A warning for each tensor that is read after a kernel may have written to it in a pure call.

    Relax says that the tensor stays as it was, as does the interpreter. Compiled code sees the write.
    """
    lent: dict[Any, tuple[Any, Any]] = {}
    values = [without_cast(binding.value) for binding in function.body.bindings]
    for value in (*values, function.body.result):
        site = call_site(value)
        kernel = effects.calls.target(site.callee) if site and site.outputs else None
        written = {}
        if site and kernel and isinstance(site.args, Tuple):
            positions = effects.summary(kernel).writes.keys() - site.in_place
            written = {arg: (value, kernel) for at, arg in enumerate(site.args.fields) if at in positions}
        # A workspace is written by every kernel that gets it.
        for var in [var for var in operands(value) if var not in written] if lent else ():
            if isinstance(var, Var) and var in lent:
                call, writer = lent.pop(var)
                message = f"the kernel `{writer.name}` writes to its input `{var.name}`, which is used again"
                hint = "compiled code sees the write: use a buffer of the kernel's own, or R.call_tir_inplace"
                labels = (Label(value.span, "it is used here"),) if type(value) is Call and value.span else ()
                yield Diagnostic("overwritten-input", message, call.span, labels, hint, "warning")
        lent |= written


def operands(value: Any) -> list[Any]:
    """The leaves that a binding's value uses, without those of the bindings inside it."""
    if isinstance(value, If):
        parts = [value.condition, value.then.result, value.otherwise.result]
    elif isinstance(value, Function | GetItem):
        parts = [value.source if isinstance(value, GetItem) else value.body.result]
    else:
        parts = [value] if isinstance(value, PrimOp) else getattr(value, "args", [value])
    return leaves(*parts)


def _check_body(body: Body, constants: dict[Any, Any], killed: dict[Any, Call]) -> Iterator[Diagnostic]:
    """`killed` gains the variables that the body kills on every path."""
    for binding in body.bindings:
        value = without_cast(binding.value)
        if type(value) is Call and op_of(value).lifetime == "ends":
            if isinstance(value.args[0], Var):
                killed.setdefault(value.args[0], value)
            continue
        if killed:
            used = [value.condition] if type(value) is If else operands(value)
            yield from _uses_after_kill(used, killed, getattr(value, "span", None) or binding.var.span)
        if type(value) is Call:
            yield from _outputs_without_dtype(value)
            if rule := op_of(value).indexing:
                for positions in rule(value):
                    yield from _out_of_range(
                        value, positions, constants.get(positions.values, positions.values)
                    )
        elif type(value) is If:
            first, second = dict(killed), dict(killed)
            yield from _check_body(value.then, constants, first)
            yield from _check_body(value.otherwise, constants, second)
            killed.update({var: kill for var, kill in first.items() if var in second})
        elif type(value) is Function:
            yield from _check_body(value.body, constants, {})
        elif type(value) in (Constant, IntImm) or value in constants:
            constants[binding.var] = constants.get(value, value)
    yield from _uses_after_kill(leaves(body.result), killed, body.span)


def _uses_after_kill(used: list[Any], killed: dict[Any, Call], span: Span | None) -> Iterator[Diagnostic]:
    for var in used:
        if kill := killed.pop(var, None):
            labels = (Label(kill.span, "it is killed here"),) if kill.span else ()
            message = f"`{var.name}` is used after `{kill.op}` has released it"
            yield Diagnostic("use-after-kill", message, span or kill.span, labels)


def _outputs_without_dtype(call: Call) -> Iterator[Diagnostic]:
    convention = op_of(call).calls
    if not (convention and convention.outputs and convention.callee == "kernel"):
        return
    reused = dict(enumerate(call.attributes["inplace_indices"])) if convention.in_place else {}
    for position, ty in enumerate(call.attributes["out_ty"]):
        if not ty.dtype and reused.get(position, -1) == -1:
            message = f"{call.op} can never run: its output {ty} has no dtype"
            hint = "an output is allocated before the kernel runs, so its type needs a dtype"
            yield Diagnostic("bad-type", message, call.span, help=hint)


def _out_of_range(call: Call, positions: Positions, values: Any) -> Iterator[Diagnostic]:
    data = call.args[0] and call.args[0].ty
    dims = (data.dims or ()) if isinstance(data, TensorType) else ()
    size = dims[positions.axis] if -len(dims) <= positions.axis < len(dims) else None
    if not isinstance(size, int):
        return
    if isinstance(values, IntImm):
        extremes = [values.value]
    elif isinstance(values, Constant) and values.data:
        array = values.numpy() if positions.column is None else values.numpy()[..., positions.column]
        extremes = [int(array.max()), int(array.min())]
    else:
        return
    for index in [index for index in extremes if not -size <= index < size][:1]:
        message = f"{call.op} can never run: index {index} is outside axis {positions.axis}, of size {size}"
        yield Diagnostic("out-of-bounds", message, call.span)
