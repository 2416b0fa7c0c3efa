"""Checks what `R.call_tir` and its variants pass against the parameters of the kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from relaxscript.diagnostics import Error, fault
from relaxscript.ir import ANY, Dim, GlobalVar, PrimOp, PrimType, SymVar, TensorType, Type, dtypes
from relaxscript.ir.arith import dims
from relaxscript.ir.traversal import variables_in


class Passed(NamedTuple):
    ty: Type
    # Such as "argument 2", and the operand of the call that holds it.
    what: str
    operand: str


def check_call(kernel: GlobalVar, passed: Sequence[Passed]) -> None:
    """Only what is certain to fail is an error: the rest is checked when the kernel runs."""
    params = kernel.ty.params
    if params is None:
        return
    if len(passed) != len(params):
        outputs = sum(each.operand == "out_ty" for each in passed)
        message = (
            f"`{kernel.name}` has {_count(len(params), 'parameter')}, but the call passes "
            f"{_count(len(passed) - outputs, 'argument')} and {_count(outputs, 'output')}"
        )
        raise fault("bad-argument", message, labels=[(kernel.span, "the kernel is defined here")])
    sizes: dict[Any, Dim] = {}
    for position, (param, each) in enumerate(zip(params, passed, strict=True)):
        if code := _mismatch(param, each.ty):
            raise _refusal(code, kernel, position, param, each)
        for wanted, found in _dimension_pairs(param, each.ty):
            if isinstance(var := _without_cast(wanted), SymVar):
                sizes.setdefault(var, found)
    for position, (param, each) in enumerate(zip(params, passed, strict=True)):
        for wanted, found in _dimension_pairs(param, each.ty):
            used = () if isinstance(wanted, int) else variables_in(wanted)
            if all(var in sizes for var in used) and dims.differ(_value(wanted, sizes), found):
                known = ", ".join(f"{var.name} = {sizes[var]}" for var in used)
                raise _refusal("shape-mismatch", kernel, position, param, each, known and f"here {known}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _without_cast(dim: Dim) -> Any:
    """A kernel's sizes may be int32, which its type casts."""
    return dim.args[0] if isinstance(dim, PrimOp) and dim.op == "Cast" else dim


def _value(dim: Dim, sizes: dict[Any, Dim]) -> Dim:
    return sizes[var] if (var := _without_cast(dim)) in sizes else dims.substitute(dim, sizes)


def _mismatch(param: Type, found: Type) -> str | None:
    if param is ANY or found is ANY:
        return None
    if isinstance(param, PrimType) and isinstance(found, PrimType):
        # Scalars are passed at full width, and narrowed by the kernel.
        return "dtype-mismatch" if dtypes.is_float(found.dtype) > dtypes.is_float(param.dtype) else None
    if not (isinstance(param, TensorType) and isinstance(found, TensorType)):
        return None if type(param) is type(found) else "type-mismatch"
    if found.dtype and param.dtype and found.dtype != param.dtype:
        return "dtype-mismatch"
    return "rank-mismatch" if min(found.ndim, param.ndim) >= 0 and found.ndim != param.ndim else None


def _dimension_pairs(param: Type, found: Type) -> list[tuple[Dim, Dim]]:
    if isinstance(param, TensorType) and isinstance(found, TensorType):
        return list(zip(param.dims or (), found.dims or (), strict=False))
    return []


def _refusal(
    code: str, kernel: GlobalVar, position: int, param: Type, passed: Passed, hint: str | None = None
) -> Error:
    variable = kernel.params[position] if kernel.params else None
    name = f"`{variable.name}`" if variable else f"parameter {position + 1}"
    return fault(
        code,
        f"{passed.what} is {passed.ty}, but {name} of `{kernel.name}` is {param}",
        labels=[(variable.span if variable else kernel.span, f"{name} is declared here")],
        help=hint or None,
        blame=[passed.operand],
    )
