"""Conditions that matter only where an inner one holds."""

from typing import Any

from relaxscript.ir import IntImm, PrimExpr, PrimOp, SymVar, scalar, tir
from relaxscript.ir.traversal import walk

_ARITHMETIC = {*scalar.BINARY, *scalar.COMPARISONS, "Cast", "and", "or", "not"}


def inner_guards(node: tir.If) -> list[PrimExpr]:
    """For an `if` on data: the guard of each statement in it, if all have one that is about indices alone."""
    guards = [_guard(statement) for statement in node.then]
    if node.otherwise or not all(map(_is_about_indices, guards)):
        return []
    parts = list(walk(node.condition))
    only_reads = all(part.op in _ARITHMETIC for part in parts if isinstance(part, PrimOp))
    return guards if only_reads and any(isinstance(part, tir.Load) for part in parts) else []


def _guard(statement: tir.Stmt) -> Any:
    if isinstance(statement, tir.If):
        return None if statement.otherwise else statement.condition
    return statement.where if isinstance(statement, tir.Block) else None


def _is_about_indices(expr: Any) -> bool:
    if isinstance(expr, PrimOp):
        return expr.op in _ARITHMETIC and all(map(_is_about_indices, expr.args))
    return isinstance(expr, IntImm | SymVar)
