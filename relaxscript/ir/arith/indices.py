"""Arithmetic on a kernel's indices and extents. As in TVM, those of int32 and int64 never overflow."""

from __future__ import annotations

from typing import Any

from relaxscript.ir import arith, dtypes, scalar
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.assumptions import NO_OVERFLOW
from relaxscript.ir.arith.normal_form import spelling_key
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp, SymVar

_SIGNS = {"+": 1, "-": -1}


def same(a: PrimExpr, b: PrimExpr) -> bool:
    """Whether the two are written alike."""
    if a is b or type(a) is not type(b) or type(a) is SymVar:
        return a is b
    if type(a) is IntImm:
        return is_constant(b, a.value) and a.dtype == b.dtype
    return bool(spelling_key(a) == spelling_key(b))


def is_constant(expr: Any, value: int) -> bool:
    return type(expr) is IntImm and expr.value == value


def simplify(expr: PrimExpr) -> PrimExpr:
    return arith.simplify(expr, NO_OVERFLOW)


def gap(a: PrimExpr, b: PrimExpr) -> int | None:
    """`a - b`, when that is the same for all values of the variables."""
    if isinstance(a, IntImm) and isinstance(b, IntImm):
        return a.value - b.value
    if not (intervals.is_integral(a.dtype) and intervals.is_integral(b.dtype)):
        return 0 if same(a, b) else None
    return arith.difference(a, b, NO_OVERFLOW)


def extent_between(start: PrimExpr, stop: PrimExpr) -> PrimExpr:
    """`stop - start`. It undoes `stop_of` exactly."""
    if is_constant(start, 0) and dtypes.info(start.dtype).bits <= dtypes.info(stop.dtype).bits:
        return stop
    start, stop = scalar.unify(start, stop)
    if isinstance(stop, PrimOp) and stop.op == "+" and same(stop.args[0], start):
        extent: PrimExpr = stop.args[1]
        return extent
    return simplify(scalar.apply("-", stop, start))


def stop_of(start: PrimExpr, extent: PrimExpr) -> PrimExpr:
    """`start + extent`, spelled as simply as `extent_between` can undo."""
    if isinstance(extent, PrimOp) and extent.op == "-" and same(extent.args[1], start):
        stop: PrimExpr = extent.args[0]
        if same(extent_between(start, stop), extent):
            return stop
    return scalar.apply("+", start, extent)


def folded_extent(expr: Any) -> Any:
    """A loop's extent as TVM reads it: constants move right and merge, so `n + 8 - 1` becomes `n + 7`.

    Any other value is returned as it is. The full simplifier would also reorder sums that TVM leaves alone.
    """
    if (
        type(expr) is not PrimOp
        or expr.op not in ("+", "-", "*", "//")
        or expr.dtype not in ("int32", "int64")
    ):
        return expr
    op, (left, right) = expr.op, map(folded_extent, expr.args)
    if op in ("+", "*") and type(left) is IntImm:
        left, right = right, left
    if op in _SIGNS and type(right) is IntImm and type(left) is PrimOp and left.op in _SIGNS:
        base, inner = left.args
        if type(inner) is IntImm:
            total = _SIGNS[left.op] * inner.value + _SIGNS[op] * right.value
            if abs(total) < 2**31:
                return scalar.apply("-" if total < 0 else "+", base, scalar.literal(abs(total), expr.dtype))
    return expr if left is expr.args[0] and right is expr.args[1] else scalar.apply(op, left, right)
