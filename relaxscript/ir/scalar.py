"""Scalar expressions: the one language of dimensions, scalar operands and TIR.

`apply` and the Python operators build what TVM builds from the same text: operands are brought to
one dtype, and constants and identities fold. Simplification and proofs are in `arith`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

from relaxscript import limits
from relaxscript.diagnostics import Span, fault
from relaxscript.ir import dtypes
from relaxscript.ir.node import Expr, Trivia, Var, node
from relaxscript.ir.types import Dim, PrimType, Type

Operand: TypeAlias = "PrimExpr | int | float"
_prim_type = cache(PrimType)


def _forward(op: str) -> Callable[[PrimExpr, Operand], PrimExpr]:
    return lambda a, b: apply(op, a, b) if isinstance(b, PrimExpr | Real) else NotImplemented


def _reflected(op: str) -> Callable[[PrimExpr, Operand], PrimExpr]:
    return lambda a, b: apply(op, b, a)


class PrimExpr(Expr):
    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> str: ...

    @property
    def ty(self) -> Type:
        return _prim_type(self.dtype)

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _reflected("//")
    __mod__, __rmod__ = _forward("%"), _reflected("%")

    def __neg__(self) -> PrimExpr:
        return apply("*", self, literal(-1, self.dtype))

    def __repr__(self) -> str:
        from relaxscript.ir.text import Names

        return Names().scalar(self)


class SymVar(Var, PrimExpr):
    """A scalar variable: a symbolic dimension, a loop index, or a scalar parameter or binding."""

    __slots__ = ("dtype",)
    dtype: str

    def __init__(
        self,
        name: str,
        dtype: str | PrimType = "int64",
        span: Span | None = None,
        *,
        ty: PrimType | None = None,
    ) -> None:
        ty = ty or (dtype if isinstance(dtype, PrimType) else _prim_type(dtype))
        Var.__init__(self, name, ty, span)
        object.__setattr__(self, "dtype", ty.dtype)


PrimType.variable_class = SymVar


@node
class IntImm(PrimExpr):
    """An integer literal, or a bool."""

    value: int
    dtype: str


@node
class FloatImm(PrimExpr):
    """A float literal. The value is a double whatever the dtype."""

    value: float
    dtype: str


@node
class PrimOp(PrimExpr):
    """An operator ("+", "<", "and", "not") or a function by its name after `T.` ("min", "Cast", "exp").

    Make one with `apply`, `cast` or `make`. A `Cast` has one argument, and converts to `dtype`.
    """

    op: str
    args: tuple[Any, ...]
    dtype: str
    size: Trivia[int]
    depth: Trivia[int]


def make(op: str, args: tuple[Any, ...], dtype: str) -> PrimOp:
    """The node exactly as given, with nothing converted or folded."""
    return PrimOp(op, args, dtype, *measure(args))


def measure(args: tuple[Any, ...]) -> tuple[int, int]:
    """The size and the depth of a node with these operands. Past a limit, it raises an error."""
    size, depth = 1, 0
    for arg in args:
        size += getattr(arg, "size", 1)
        depth = max(depth, getattr(arg, "depth", 0))
    if size > limits.EXPRESSION_NODES:
        raise limits.exceeded("the size of this expression", limits.EXPRESSION_NODES)
    if depth >= limits.EXPRESSION_DEPTH:
        raise limits.exceeded("the depth of this expression", limits.EXPRESSION_DEPTH)
    return size, depth + 1


def literal(value: float, dtype: str) -> IntImm | FloatImm:
    if dtypes.is_float(dtype):
        if isinstance(value, int) and value.bit_length() > 1023:
            raise fault("bad-literal", f"this integer does not fit in {dtype}")
        return FloatImm(float(value), dtype)
    if (isinstance(value, float) and not math.isfinite(value)) or int(value) not in dtypes.integer_range(
        dtype
    ):
        raise fault("bad-literal", f"{value} does not fit in {dtype}")
    return IntImm(int(value), dtype)


def convert(value: Any, integer: str = "int32", real: str = "float32") -> PrimExpr:
    """A scalar expression from one or from a Python number, which takes the given dtype if it fits."""
    if isinstance(value, PrimExpr):
        return value
    if isinstance(value, bool):
        return IntImm(int(value), "bool")
    if isinstance(value, int | Integral):
        return literal(int(value), integer if int(value) in dtypes.integer_range(integer) else "int64")
    if isinstance(value, Real):
        return FloatImm(float(value), real)
    from relaxscript.ir.text import describe

    raise fault("type-mismatch", f"expected a scalar, found {describe(value)}")


def as_dim(value: Any) -> Dim:
    expr = convert(value, "int64")
    if not dtypes.is_integer(expr.dtype):
        raise fault("bad-type", f"expected an integer dimension, found {expr} of dtype {expr.dtype}")
    expr = cast(expr, "int64")
    return expr.value if isinstance(expr, IntImm) else expr


def cast(value: Operand, dtype: str) -> PrimExpr:
    """The value as `dtype`. A literal is folded, and a scalar is broadcast to a vector dtype."""
    expr = convert(value)
    if expr.dtype == dtype:
        return expr
    target = dtypes.info(dtype)
    if target.lanes != 1 and dtypes.info(expr.dtype).lanes == 1:
        return make("Broadcast", (cast(expr, target.element), IntImm(target.lanes, "int32")), dtype)
    if type(expr) is PrimOp and expr.op == "Broadcast" and dtypes.info(expr.dtype).lanes == target.lanes:
        return make("Broadcast", (cast(expr.args[0], target.element), expr.args[1]), dtype)
    if isinstance(expr, IntImm | FloatImm):
        return literal(bool(expr.value) if dtype == "bool" else expr.value, dtype)
    return make("Cast", (expr,), dtype)


def unify(a: Operand, b: Operand) -> tuple[PrimExpr, PrimExpr]:
    """Both operands in their common dtype. A Python number is at least int32 or float32."""
    if (type(a) is PrimOp and a.dtype == "void") or (type(b) is PrimOp and b.dtype == "void"):
        raise fault("type-mismatch", "expected a value as an operand, found a call that gives none")
    x, y = _as_operand(a, b), _as_operand(b, a)
    if x.dtype == y.dtype:
        return x, y
    p, q = dtypes.info(x.dtype), dtypes.info(y.dtype)
    if "handle" in (p.kind, q.kind) or (p.lanes != q.lanes and 1 not in (p.lanes, q.lanes)):
        raise fault("dtype-mismatch", f"cannot combine {x.dtype} with {y.dtype}")
    wider = max(p, q, key=lambda d: (d.kind == "float", d.kind != "bool", d.bits, d.kind == "uint"))
    dtype = dtypes.with_lanes(wider.element, q.lanes if p.lanes == 1 else p.lanes)
    return cast(x, dtype), cast(y, dtype)


def _as_operand(value: Operand, other: Operand) -> PrimExpr:
    """A Python int takes the other operand's dtype if that has 32 bits or more."""
    if isinstance(value, PrimExpr):
        return value
    if isinstance(other, PrimExpr) and type(value) is int and dtypes.is_integer(other.dtype):
        like = dtypes.info(other.dtype)
        return convert(value, like.element if like.bits >= 32 else "int32")
    return convert(value)


def truncated_divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
# The comparison that says the same when its operands change places.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
# What each binary operator does to Python numbers. On integers, "/" truncates instead.
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "min": min, "max": max,
    "truncmod": lambda a, b: a - b * truncated_divide(a, b),
    "and": lambda a, b: a and b, "or": lambda a, b: a or b,
    **COMPARISONS,
}  # fmt: skip
DIVISIONS = ("/", "//", "%", "truncmod")


def apply(op: str, left: Operand, right: Operand) -> PrimExpr:
    """A binary operator of `BINARY`, folded where TVM folds it."""
    a, b = unify(left, right)
    if op in ("and", "or") and dtypes.info(a.dtype).kind != "bool":
        raise fault("dtype-mismatch", f"`{op}` expects bool operands, found {a.dtype}")
    return fold(op, a, b) or make(op, (a, b), result_dtype(op, a.dtype))


def result_dtype(op: str, operands: str) -> str:
    return dtypes.with_lanes("bool", dtypes.info(operands).lanes) if op in COMPARISONS else operands


def fold(op: str, a: PrimExpr, b: PrimExpr) -> PrimExpr | None:
    """What constants or an identity reduce the operator to, if anything."""
    x = a.value if isinstance(a, IntImm | FloatImm) else None
    y = b.value if isinstance(b, IntImm | FloatImm) else None
    if x is None and y is None:
        return a if a is b and type(a) is SymVar and op in ("min", "max") else None
    integral = isinstance(a if y is None else b, IntImm)
    if op in DIVISIONS and y == 0:
        if integral:
            raise fault("division-by-zero", "integer division by zero")
        return None
    if x is not None and y is not None:
        return _fold_constants(op, x, y, a.dtype) if integral or op not in DIVISIONS[1:] else None
    if op in ("and", "or"):
        constant, other = (a, b) if y is None else (b, a)
        return other if bool(x or y) == (op == "and") else constant
    if (op in ("+", "-") and y == 0) or (op in ("*", "/", "//") and y == 1):
        return a
    if (op == "+" and x == 0) or (op == "*" and x == 1):
        return b
    if op == "*" and 0 in (x, y):
        return a if x == 0 else b
    if (op in DIVISIONS and x == 0 and (integral or op == "/")) or (
        op in DIVISIONS[2:] and integral and y == 1
    ):
        return literal(0, a.dtype)
    return None


def _fold_constants(op: str, x: Any, y: Any, dtype: str) -> PrimExpr:
    if op in COMPARISONS:
        return IntImm(int(COMPARISONS[op](x, y)), "bool")
    if dtypes.is_float(dtype):
        value = BINARY[op](x, y)
        if dtype == "float32" and op not in ("min", "max"):
            from ctypes import c_float

            value = c_float(BINARY[op](c_float(x).value, c_float(y).value or y)).value
        return FloatImm(value, dtype)
    return literal(truncated_divide(x, y) if op == "/" else BINARY[op](x, y), dtype)


def logical_not(value: Operand) -> PrimExpr:
    expr = convert(value)
    if dtypes.info(expr.dtype).kind != "bool":
        raise fault("dtype-mismatch", f"`not` expects a bool, found {expr.dtype}")
    return IntImm(1 - expr.value, "bool") if isinstance(expr, IntImm) else make("not", (expr,), expr.dtype)


def select(condition: Operand, then: Operand, otherwise: Operand, op: str = "if_then_else") -> PrimExpr:
    """`if_then_else`, which evaluates one branch, or `Select`, which may evaluate both."""
    test = convert(condition)
    if dtypes.info(test.dtype).kind != "bool":
        raise fault("dtype-mismatch", f"the condition of T.{op} must be bool, found {test.dtype}")
    a, b = unify(then, otherwise)
    if op == "if_then_else" and isinstance(test, IntImm):
        return a if test.value else b
    return make(op, (test, a, b), a.dtype)
