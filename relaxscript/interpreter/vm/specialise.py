"""Specialises an op for abstract operands: applies its type rule, then binds its kernel."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import kernels, values
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Kernel
from relaxscript.ir import (
    ANY,
    Call,
    DataTypeImm,
    Expr,
    Node,
    PrimExpr,
    PrimType,
    ShapeExpr,
    ShapeType,
    StringImm,
    StringType,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    dtypes,
    scalar,
    subtyping,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.traversal import rewrite
from relaxscript.ops import Op, op_of
from relaxscript.ops.traits import Sharing

_CACHE_LIMIT = 20_000


class Specialised(NamedTuple):
    # Takes the operands alone.
    function: Callable[..., Any]
    # ANY when only running it tells.
    abstract: Any
    kernel: Kernel


def specialise_call(
    cache: dict[Any, Specialised], call: Call, variables: tuple[Var, ...], abstracts: tuple[Any, ...]
) -> Specialised:
    """`abstracts` has the operands, and then the values of the `variables` in the call's attributes."""
    op, count = op_of(call), len(call.args)
    key = op, values.exact(call.attrs), variables, values.exact(abstracts)
    found = cache.get(key)
    if found is None:
        known = dict(zip(variables, abstracts[count:], strict=True))
        found = specialise(op, call.args, with_values(call.attrs, known), abstracts[:count])
        if len(cache) >= _CACHE_LIMIT:
            cache.clear()
        cache[key] = found
    return found


def with_values(attrs: tuple[Any, ...], known: dict[Var, Any]) -> tuple[Any, ...]:
    """Attributes with the dimension variables in them replaced by their values."""

    def change(node: Node) -> Node | None:
        if isinstance(node, Type):
            return subtyping.substitute(node, known)
        return dims.substitute_scalar(node, known) if isinstance(node, PrimExpr) else None

    changed: tuple[Any, ...] = rewrite(attrs, change)
    return changed


def specialise(
    op: Op, args: tuple[Expr | None, ...], attrs: tuple[Any, ...], abstracts: tuple[Any, ...]
) -> Specialised:
    kernel = kernels.find(op)
    if kernel is None:
        raise fault("cannot-run", f"{op} has no meaning on one CPU, so it cannot be run")
    operands = tuple(arg and _operand(arg, arg.ty, found) for arg, found in zip(args, abstracts, strict=True))
    result = op.infer(operands, attrs)
    size = values.total_bytes(result)
    if op.sharing is Sharing.NONE:
        values.require_room(size, f"the result of {op}")
    narrow = kernel.widen and (widened(abstracts) != abstracts or widened(result) is not result)
    offered = dict(zip(op.attribute_names, attrs, strict=True), result=widened(result) if narrow else result)
    wanted = _keywords(kernel.function)
    keywords = {name: value for name, value in offered.items() if name in wanted}
    if "**" in wanted:
        keywords |= zip(op.attribute_names, attrs, strict=True)
    if kernel.planned:
        function = kernel.function(*(widened(abstracts) if narrow else abstracts), **keywords)
    else:
        function = partial(kernel.function, **keywords) if keywords else kernel.function
    if narrow:
        function, kernel = partial(_run_widened, function, result), kernel._replace(writes_out=False)
    elif isinstance(result, TensorType) and result.ndim == 0 and not op.calls_host:
        function, kernel = partial(_run_to_array, function), kernel._replace(writes_out=False)
    return Specialised(function, ANY if op.calls_host else values.abstract_of_type(result), kernel)


def _operand(written: Expr | None, ty: Type, found: Any) -> Expr:
    """An operand as a type rule should see it, now that its abstract value is known."""
    if isinstance(found, TensorType):
        return Var(getattr(written, "name", "operand"), found)
    if isinstance(ty, ShapeType):
        return ShapeExpr(found)
    if isinstance(ty, TupleType):
        items = written.fields if isinstance(written, Tuple) else [None] * len(found)
        return Tuple(tuple(map(_operand, items, ty.fields, found)))
    if isinstance(ty, PrimType) and isinstance(found, int | float):
        return scalar.literal(found, ty.dtype)
    if isinstance(found, str):
        return StringImm(found) if isinstance(ty, StringType) else DataTypeImm(found)
    if found is None:
        return Tuple(())
    return written or Var("operand", ty)


@cache
def _keywords(function: Callable[..., Any]) -> frozenset[str]:
    if isinstance(function, np.ufunc):
        return frozenset()
    parameters = inspect.signature(function).parameters.values()
    return frozenset("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)


@cache
@cache
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, which takes longer than a small op."""
    return dtype.name


def widened(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(widened, item))
    if isinstance(item, TupleType):
        return TupleType(widened(item.fields))
    if isinstance(item, TensorType):
        return item.with_dtype("float32") if dtypes.is_narrow_float(item.dtype) else item
    if isinstance(item, np.ndarray) and item.itemsize < 4 and dtypes.is_narrow_float(_name(item.dtype)):
        return convert(item, np.dtype(np.float32))
    return item


def _rounded(value: Any, ty: Type) -> Any:
    if isinstance(ty, TupleType):
        return tuple(map(_rounded, value, ty.fields))
    if isinstance(ty, TensorType) and ty.dtype:
        return convert(np.asarray(value), numpy_dtype(ty.dtype))
    return value


def _run_widened(function: Callable[..., Any], result: Type, *operands: Any) -> Any:
    return _rounded(function(*widened(operands)), result)


def _run_to_array(function: Callable[..., Any], *operands: Any) -> Any:
    """NumPy gives a scalar where a tensor of rank 0 is meant."""
    return np.asarray(function(*operands))
