"""The pass `fold-constants`."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from relaxscript.analysis.call_graph import without_cast
from relaxscript.analysis.effects import Effects
from relaxscript.builder.block_builder import BlockBuilder
from relaxscript.diagnostics import Error
from relaxscript.interpreter import run
from relaxscript.ir import (
    Binding,
    Call,
    Constant,
    DataTypeImm,
    Expr,
    ExternFunc,
    FloatImm,
    Function,
    GetItem,
    GlobalVar,
    If,
    IntImm,
    MatchCast,
    Module,
    OmittedConstant,
    ShapeExpr,
    ShapeType,
    StringImm,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    const,
    subtyping,
)
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops import op_of
from relaxscript.ops.traits import Folding
from relaxscript.transform.graph.editing import Graph
from relaxscript.transform.graph.substitution import substitute
from relaxscript.transform.passes.program import Program, as_module, each_function

# A result of up to this many elements is folded even if it is larger than its operands.
_SMALL = 1024
_LITERALS = (Constant, IntImm, FloatImm, StringImm, DataTypeImm)


def fold_constants(program: Program) -> Program:
    """Compute what depends only on constants, with the interpreter, and bind the results as constants.

    Left alone are effects, extern and random ops, omitted constants, what faults when it runs, and results
    of over 1,024 elements that take more bytes than their operands.
    """
    return each_function(program, partial(_fold, as_module(program)))


def _fold(module: Module, graph: Graph, function: Function, effects: Effects) -> None:
    overwritten = effects.overwritten()
    # Without this bound, a chain of folds could double a constant at each step.
    limit = _bytes_held(function)
    # Let a branch end in the constant itself, and not in an alias of it.
    ends = {
        body.result for node in walk(function) if isinstance(node, If) for body in (node.then, node.otherwise)
    }
    known: dict[Var, Expr] = {}
    maybe_dead: set[Var] = set()
    for binding in graph.bindings():
        var, value = binding.var, binding.value
        result = None if var in overwritten else _evaluate(module, binding, known, limit)
        # Do not fold if that would hide a failing annotation or match_cast, or drop the value's device.
        if result is None or subtyping.fit(var.ty, result.ty) is not Fit.ALWAYS:
            continue
        known[var] = result
        if isinstance(value, Call | GetItem | MatchCast):
            graph.rebind(var, result, var.ty)
            maybe_dead.update(variables_in(value))
            if var in ends and var.ty is result.ty:
                graph.replace(var, result)
                maybe_dead.add(var)
    for var in reversed(known):
        if var in maybe_dead and not graph.is_used(var):
            producer = graph.producer(var)
            maybe_dead.update(variables_in(producer and producer.value))
            graph.remove(var)


def _evaluate(module: Module, binding: Binding, known: dict[Var, Expr], limit: int) -> Expr | None:
    value = without_cast(binding.value)
    if isinstance(value, Call) and op_of(value).folding is Folding.TYPE and isinstance(value.ty, ShapeType):
        sizes = value.ty.values
        if sizes is not None and not value.ty.variables:
            return ShapeExpr(sizes)
    if not isinstance(value, (Call, GetItem, Tuple, Var, ShapeExpr, *_LITERALS)):
        return None
    operands = variables_in(value)
    if not all(var in known for var in operands):
        return None
    try:
        value = substitute(value, {var: known[var] for var in operands})
        if isinstance(value, Call):
            return _computed(module, value, limit)
    except Error:
        return None
    if isinstance(value, GetItem):
        return value.source.fields[value.index] if isinstance(value.source, Tuple) else None
    return None if _is_opaque(value) else value


def _computed(module: Module, call: Call, limit: int) -> Expr | None:
    if op_of(call).folding is Folding.NEVER or _is_opaque(call):
        return None
    kernels = {n.name: module.functions.get(n.name) for n in walk(call) if isinstance(n, GlobalVar)}
    if any(kernel is None or isinstance(kernel, Function | ExternFunc) for kernel in kernels.values()):
        return None
    builder = BlockBuilder(Module({name: module[name] for name in kernels}))
    typed = builder.normalize(call)
    budget = min(limit, _bytes_held(call))
    if _is_too_large(typed.ty, budget):
        return None
    name = "_".join(("fold", *kernels))
    with builder.function(name):
        builder.emit_func_output(typed)
    result = _literal(run(builder.get(), name), typed.ty)
    return result if result and not _is_too_large(result.ty, budget) else None


def _is_opaque(value: Expr) -> bool:
    return any(isinstance(node, OmittedConstant | ExternFunc) for node in walk(value))


def _bytes_held(root: Expr) -> int:
    return sum(len(node.data) for node in set(walk(root)) if isinstance(node, Constant))


def _is_too_large(ty: Type, budget: int) -> bool:
    """Whether the type is known to be. The budget is in bytes."""
    sizes = list(_sizes(ty))
    return sum(count for count, _ in sizes) > _SMALL and sum(map(math.prod, sizes)) > budget


def _sizes(ty: Type) -> Iterator[tuple[int, int]]:
    """For each tensor, how many elements it has and the bytes of one."""
    if isinstance(ty, TupleType):
        for field in ty.fields:
            yield from _sizes(field)
    elif isinstance(ty, TensorType) and ty.dims is not None:
        count = math.prod(size for size in ty.dims if isinstance(size, int))
        yield count, numpy_dtype(ty.dtype).itemsize if ty.dtype else 1


def _literal(result: Any, ty: Type) -> Expr | None:
    if isinstance(ty, TupleType):
        fields = [field for field in map(_literal, result, ty.fields) if field]
        return Tuple(tuple(fields)) if len(fields) == len(ty.fields) else None
    if isinstance(ty, ShapeType):
        return ShapeExpr(tuple(map(int, result)))
    return const(np.asarray(result)) if isinstance(ty, TensorType) else None
