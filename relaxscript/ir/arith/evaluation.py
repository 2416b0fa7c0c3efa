"""Puts values in the place of variables, and folds the constants that result."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes, scalar
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.assumptions import NOTHING, Assumptions
from relaxscript.ir.scalar import FloatImm, IntImm, PrimExpr, PrimOp

# The functions that a dimension or a Relax scalar may use, under their names in `math`.
MATH = (
    *("ceil", "floor", "trunc", "fabs", "exp", "exp2", "log", "log2", "log10"),
    *("sqrt", "pow", "sin", "cos", "tanh"),
)
SELECTIONS = ("Select", "if_then_else")
_SHIFTS = {"shift_left": operator.lshift, "shift_right": operator.rshift}
_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    **scalar.BINARY, **_SHIFTS, "/": scalar.truncated_divide,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip


def substitute(expr: PrimExpr, values: Mapping[Any, Any], assumptions: Assumptions = NOTHING) -> PrimExpr:
    """The expression with variables replaced by numbers or expressions.

    An overflow that the assumptions rule out is an error; any other wraps around.
    """
    if not isinstance(expr, PrimOp):
        value = values.get(expr, expr)
        return value if isinstance(value, PrimExpr) else scalar.literal(value, expr.dtype)
    args: list[Any] = []
    for arg in expr.args:
        args.append(substitute(arg, values, assumptions) if isinstance(arg, PrimExpr) else arg)
        # The branch that is not taken may divide by zero.
        if expr.op in SELECTIONS and isinstance(args[0], IntImm):
            return substitute(expr.args[1 if args[0].value else 2], values, assumptions)
    if all(type(arg) is IntImm for arg in args):
        value = fold_integers(expr, [arg.value for arg in args], assumptions)
        if value is not None:
            return scalar.literal(value, expr.dtype)
    return expr if tuple(args) == expr.args else _rebuild(expr, tuple(args))


def evaluate(expr: PrimExpr | int, values: Mapping[Any, Any], assumptions: Assumptions = NOTHING) -> Any:
    """The Python number that an expression has, given one for each of its variables."""
    if isinstance(expr, int):
        return expr
    if expr in values:
        return values[expr]
    result = substitute(expr, values, assumptions)
    if not isinstance(result, IntImm | FloatImm):
        raise fault("unbound-dimension", f"cannot compute {result}")
    return bool(result.value) if result.dtype == "bool" else result.value


def fold_integers(expr: PrimOp, operands: Sequence[int], assumptions: Assumptions) -> int | None:
    """The integer or bool that an operation gives on integer operands, or None if that is not defined."""
    op, dtype = expr.op, expr.dtype
    if not intervals.is_integral(dtype):
        return None
    if op == "Cast":
        return _convert(operands[0], dtype)
    if op in ("not", "bitwise_not") and len(operands) == 1:
        return intervals.wrap(~operands[0], dtype)
    if op not in _ON_INTEGERS or len(operands) != 2:
        return None
    if op in scalar.DIVISIONS and operands[1] == 0:
        raise fault("division-by-zero", "integer division by zero")
    if op in _SHIFTS and not 0 <= operands[1] < dtypes.info(dtype).bits:
        return None
    value = int(_ON_INTEGERS[op](*operands))
    return _convert(value, dtype) if op in _SHIFTS or assumptions.wraps(dtype) else value


def _convert(value: int, dtype: str) -> int:
    return int(value != 0) if dtype == "bool" else intervals.wrap(value, dtype)


def _rebuild(expr: PrimOp, args: tuple[Any, ...]) -> PrimExpr:
    if expr.op in scalar.BINARY:
        return scalar.apply(expr.op, *args)
    if expr.op == "Cast":
        return scalar.cast(args[0], expr.dtype)
    if expr.op in MATH and all(isinstance(arg, FloatImm) for arg in args):
        with suppress(ValueError, OverflowError):
            return scalar.literal(getattr(math, expr.op)(*(arg.value for arg in args)), expr.dtype)
    return scalar.make(expr.op, args, expr.dtype)
