"""Arithmetic on indices of any integer dtype, by way of the algebra of dimensions."""

from __future__ import annotations

from typing import Any

from relaxscript.ir import Dim, FloatImm, IntImm, PrimExpr, PrimOp, SymVar, dtypes, scalar
from relaxscript.ir.arith import dims
from relaxscript.ir.tir import Load

_ARITHMETIC = ("+", "-", "*", "//", "%", "min", "max")


def key(expr: Any) -> Any:
    """A hashable value that two expressions share if they are spelled alike."""
    if isinstance(expr, IntImm | FloatImm):
        return expr.value, expr.dtype
    if isinstance(expr, PrimOp):
        return expr.op, expr.dtype, *map(key, expr.args)
    if isinstance(expr, Load):
        return expr.buffer, *map(key, expr.indices)
    return id(expr) if isinstance(expr, dict | tuple) else expr


def same(a: PrimExpr, b: PrimExpr) -> bool:
    return a is b or (type(a) is type(b) and key(a) == key(b))


def is_constant(expr: Any, value: int) -> bool:
    return type(expr) is IntImm and expr.value == value


class _Widener:
    """Turns indices into int64 dimensions, with a variable standing in for whatever is not arithmetic."""

    def __init__(self) -> None:
        self.stand_ins: dict[Any, SymVar] = {}
        self.originals: dict[PrimExpr, PrimExpr] = {}

    def widen(self, expr: PrimExpr) -> PrimExpr:
        if isinstance(expr, IntImm):
            return IntImm(expr.value, "int64")
        if isinstance(expr, PrimOp) and expr.op in _ARITHMETIC:
            return scalar.make(expr.op, tuple(map(self.widen, expr.args)), "int64")
        if (
            isinstance(expr, PrimOp)
            and (expr.op, expr.dtype) == ("Cast", "int64")
            and expr.args[0].dtype == "int32"
        ):
            return self.widen(expr.args[0])
        stand_in = self.stand_ins.setdefault(key(expr), SymVar(""))
        self.originals[stand_in] = expr
        return stand_in

    def narrow(self, dim: Dim, dtype: str) -> PrimExpr:
        if isinstance(dim, PrimOp):
            return scalar.apply(dim.op, *(self.narrow(arg, dtype) for arg in dim.args))
        return scalar.cast(dim if isinstance(dim, int) else self.originals.get(dim, dim), dtype)


def simplify(expr: PrimExpr) -> PrimExpr:
    if not isinstance(expr, PrimOp):
        return expr
    widener = _Widener()
    return widener.narrow(dims.simplify(widener.widen(expr)), expr.dtype)


def gap(a: PrimExpr, b: PrimExpr) -> int | None:
    """`a - b`, when that is the same for all values of the variables."""
    if isinstance(a, IntImm) and isinstance(b, IntImm):
        return a.value - b.value
    widener = _Widener()
    return dims.difference(widener.widen(a), widener.widen(b))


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
