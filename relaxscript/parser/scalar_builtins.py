"""The builtins that make scalars and attribute values, in Relax and in TIR alike."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import FloatImm, IntImm, Opaque, PrimExpr, SymVar, dtypes, scalar
from relaxscript.ir.attributes import target_value
from relaxscript.ir.text import UNFOLDED, describe
from relaxscript.ops.kinds import expected
from relaxscript.parser import arithmetic
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Builtin, Evaluator
from relaxscript.parser.scope import MetaValue, TypeVariable

WORDS: dict[str, Builtin] = {}


def word(table: dict[str, Builtin], *names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        table.update({name: Builtin(name, function) for name in names})
        return function

    return declare


class DTypeWord(Builtin):
    """`T.int64` and its kin: a type, a literal or a cast with an argument, a new variable without."""

    def __init__(self, dtype: str) -> None:
        super().__init__(f"T.{dtype}", self._make)
        self.dtype = dtype

    def _make(self, reader: Evaluator, expr: Any = None) -> PrimExpr:
        if expr is None:
            return SymVar("", self.dtype)
        if isinstance(expr, str) and dtypes.is_float(self.dtype):
            expr = _float(reader, expr)
        if isinstance(expr, int | float):
            return scalar.cast(scalar.literal(expr, dtypes.info(self.dtype).element), self.dtype)
        return scalar.cast(expr, self.dtype)


def dtype_word(name: str) -> DTypeWord | None:
    dtype = spellings.dtype_name(name[2:])
    return DTypeWord(dtype) if name.startswith("T.") and dtypes.lookup(dtype) else None


def as_dtype(value: Any) -> str:
    name = value.dtype if isinstance(value, DTypeWord) else spellings.dtype_name(value)
    dtype = dtypes.canonical(name) if isinstance(name, str) else None
    if dtype is None:
        raise expected("a dtype", value)
    return dtype


@word(WORDS, "float")
def _float(reader: Evaluator, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise fault("bad-literal", f"expected a number, found {describe(value)}") from None


@word(WORDS, "int")
def _int(reader: Evaluator, value: Any) -> int:
    value = value.value if isinstance(value, IntImm) else value
    if not isinstance(value, int | float):
        raise expected("a number", value)
    return int(scalar.literal(value, "int64").value)


@word(WORDS, "len")
def _len(reader: Evaluator, value: Any) -> int:
    if not isinstance(value, tuple | list):
        raise expected("a list", value)
    return len(value)


@word(WORDS, "TypeVar", "typing.TypeVar")
def _type_variable(reader: Evaluator, name: Any) -> TypeVariable:
    return TypeVariable()


@word(WORDS, "I.meta_var")
def _meta_variable(reader: Evaluator, value: Any) -> MetaValue:
    return value if isinstance(value, MetaValue) else MetaValue(value)


@word(WORDS, "T.var")
def _variable(reader: Evaluator, dtype: Any, name: Any = "") -> SymVar:
    # `T.var("int64")` and `tir.Var("n", "int64")` differ in their order.
    return SymVar("", as_dtype(name if isinstance(name, str) and dtypes.lookup(name) else dtype))


@word(WORDS, "T.IntImm", "T.FloatImm")
def _immediate(reader: Evaluator, dtype: Any, value: Any) -> PrimExpr:
    return DTypeWord(as_dtype(dtype)).function(reader, value)  # type: ignore[no-any-return]


@word(WORDS, "T.cast")
def _cast(reader: Evaluator, value: Any, dtype: Any) -> PrimExpr:
    return scalar.cast(value, as_dtype(dtype))


@word(WORDS, "T.Cast")
def _cast_node(reader: Evaluator, dtype: Any, value: Any) -> PrimExpr:
    return scalar.make("Cast", (scalar.convert(value),), as_dtype(dtype))


@word(WORDS, "T.if_then_else")
def _if_then_else(reader: Evaluator, cond: Any, t: Any, f: Any, dtype: Any = None) -> PrimExpr:
    return scalar.select(cond, t, f)


@word(WORDS, "T.Select")
def _select(reader: Evaluator, condition: Any, true_value: Any, false_value: Any) -> PrimExpr:
    _check_alike("Select", true_value, false_value)
    return scalar.select(condition, true_value, false_value, "Select")


@word(WORDS, "T.Not")
def _not(reader: Evaluator, a: Any) -> PrimExpr:
    return scalar.make("not", (scalar.convert(a),), scalar.logical_not(a).dtype)


@word(WORDS, "T.ceildiv")
def _ceildiv(reader: Evaluator, lhs: Any, rhs: Any) -> PrimExpr:
    return scalar.apply("//", scalar.apply("-", scalar.apply("+", lhs, rhs), 1), rhs)


@word(WORDS, "T.abs", "T.fabs")
def _abs(reader: Evaluator, x: Any, dtype: Any = None) -> PrimExpr:
    value = scalar.convert(x)
    if isinstance(value, IntImm | FloatImm):
        return scalar.literal(abs(value.value), value.dtype)
    if dtypes.is_float(value.dtype):
        return scalar.make("fabs", (value,), value.dtype)
    return scalar.select(scalar.apply(">=", value, 0), value, 0 - value, "Select")


@word(WORDS, "T.target", "tvm.target.Target")
def _target(reader: Evaluator, target: Any, host: Any = None) -> Opaque:
    return target_value(target, host)


def _check_alike(name: str, a: Any, b: Any) -> None:
    """A node's constructor converts Python numbers only."""
    if isinstance(a, PrimExpr) and isinstance(b, PrimExpr) and a.dtype != b.dtype:
        raise fault("dtype-mismatch", f"T.{name} expects values of one dtype, found {a.dtype} and {b.dtype}")


def _folded(op: str, reader: Evaluator, a: Any, b: Any) -> PrimExpr:
    return scalar.apply(op, a, b)


def _unfolded(op: str, reader: Evaluator, a: Any, b: Any) -> PrimExpr:
    _check_alike(UNFOLDED[op], a, b)
    x, y = scalar.unify(a, b)
    if op in ("and", "or") and dtypes.info(x.dtype).kind != "bool":
        raise fault("dtype-mismatch", f"T.{UNFOLDED[op]} expects bool operands, found {x.dtype}")
    return scalar.make(op, (x, y), scalar.result_dtype(op, x.dtype))


def _bitwise(name: str, reader: Evaluator, x: Any, y: Any) -> PrimExpr:
    return arithmetic.bitwise(name, x, y)


def _rounding(name: str, reader: Evaluator, x: Any, dtype: Any = None) -> PrimExpr:
    value = scalar.convert(x)
    if isinstance(value, FloatImm) and math.isfinite(value.value):
        rounded = getattr(math, name, round)(value.value)
        return FloatImm(math.copysign(rounded, value.value), value.dtype)
    return scalar.make(name, (value,), value.dtype) if dtypes.is_float(value.dtype) else value


_FOLDED = {"min": "min", "max": "max", "floordiv": "//", "floormod": "%", "truncdiv": "/", "div": "/"}
for _name, _op in (_FOLDED | {"truncmod": "truncmod", "indexdiv": "//", "indexmod": "%"}).items():
    word(WORDS, f"T.{_name}")(partial(_folded, _op))
for _op, _name in UNFOLDED.items():
    word(WORDS, f"T.{_name}")(partial(_unfolded, _op))
for _name in arithmetic.BITWISE.values():
    word(WORDS, f"T.{_name}")(partial(_bitwise, _name))
for _name in ("ceil", "floor", "trunc", "round", "nearbyint"):
    word(WORDS, f"T.{_name}")(partial(_rounding, _name))
