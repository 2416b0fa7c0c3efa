"""The builtins that Relax and TIR share, such as `T.int64`, `T.min` and `T.target`.

A builtin is a name that a script can call. It is a Python function that takes the evaluator, and then the
call's arguments under the names that TVM gives them. As in TVM, lower-case builtins such as `T.cast` fold
constants, and capitalised ones such as `T.Cast` build the node exactly as written.
"""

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

BUILTINS: dict[str, Builtin] = {}


def register(table: dict[str, Builtin], *names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that adds a function to a table of builtins, under each of these names."""

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        table.update({name: Builtin(name, function) for name in names})
        return function

    return declare


class DTypeBuiltin(Builtin):
    """A dtype's name. `T.int64(1)` is a literal, `T.int64(x)` a cast, and `T.int64()` a new variable."""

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


def dtype_builtin(name: str) -> DTypeBuiltin | None:
    dtype = spellings.dtype_name(name[2:])
    return DTypeBuiltin(dtype) if name.startswith("T.") and dtypes.lookup(dtype) else None


def as_dtype(value: Any) -> str:
    name = value.dtype if isinstance(value, DTypeBuiltin) else spellings.dtype_name(value)
    dtype = dtypes.canonical(name) if isinstance(name, str) else None
    if dtype is None:
        raise expected("a dtype", value)
    return dtype


@register(BUILTINS, "float")
def _float(reader: Evaluator, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise fault("bad-literal", f"expected a number, found {describe(value)}") from None


@register(BUILTINS, "int")
def _int(reader: Evaluator, value: Any) -> int:
    value = value.value if isinstance(value, IntImm) else value
    if not isinstance(value, int | float):
        raise expected("a number", value)
    return int(scalar.literal(value, "int64").value)


@register(BUILTINS, "len")
def _len(reader: Evaluator, value: Any) -> int:
    if not isinstance(value, tuple | list):
        raise expected("a list", value)
    return len(value)


@register(BUILTINS, "TypeVar", "typing.TypeVar")
def _type_variable(reader: Evaluator, name: Any) -> TypeVariable:
    return TypeVariable()


@register(BUILTINS, "I.meta_var")
def _meta_variable(reader: Evaluator, value: Any) -> MetaValue:
    return value if isinstance(value, MetaValue) else MetaValue(value)


@register(BUILTINS, "T.var")
def _variable(reader: Evaluator, dtype: Any, name: Any = "") -> SymVar:
    # The dtype comes first in `T.var("int64")`, and second in `tir.Var("n", "int64")`.
    return SymVar("", as_dtype(name if isinstance(name, str) and dtypes.lookup(name) else dtype))


@register(BUILTINS, "T.IntImm", "T.FloatImm")
def _immediate(reader: Evaluator, dtype: Any, value: Any) -> PrimExpr:
    return DTypeBuiltin(as_dtype(dtype)).function(reader, value)  # type: ignore[no-any-return]


@register(BUILTINS, "T.cast")
def _cast(reader: Evaluator, value: Any, dtype: Any) -> PrimExpr:
    return scalar.cast(value, as_dtype(dtype))


@register(BUILTINS, "T.Cast")
def _cast_node(reader: Evaluator, dtype: Any, value: Any) -> PrimExpr:
    return scalar.make("Cast", (scalar.convert(value),), as_dtype(dtype))


@register(BUILTINS, "T.if_then_else")
def _if_then_else(reader: Evaluator, cond: Any, t: Any, f: Any, dtype: Any = None) -> PrimExpr:
    return scalar.select(cond, t, f)


@register(BUILTINS, "T.Select")
def _select(reader: Evaluator, condition: Any, true_value: Any, false_value: Any) -> PrimExpr:
    _check_alike("Select", true_value, false_value)
    return scalar.select(condition, true_value, false_value, "Select")


@register(BUILTINS, "T.Not")
def _not(reader: Evaluator, a: Any) -> PrimExpr:
    return scalar.make("not", (scalar.convert(a),), scalar.logical_not(a).dtype)


@register(BUILTINS, "T.ceildiv")
def _ceildiv(reader: Evaluator, lhs: Any, rhs: Any) -> PrimExpr:
    return scalar.apply("//", scalar.apply("-", scalar.apply("+", lhs, rhs), 1), rhs)


@register(BUILTINS, "T.abs", "T.fabs")
def _abs(reader: Evaluator, x: Any, dtype: Any = None) -> PrimExpr:
    value = scalar.convert(x)
    if isinstance(value, IntImm | FloatImm):
        return scalar.literal(abs(value.value), value.dtype)
    if dtypes.is_float(value.dtype):
        return scalar.make("fabs", (value,), value.dtype)
    return scalar.select(scalar.apply(">=", value, 0), value, 0 - value, "Select")


@register(BUILTINS, "T.target", "tvm.target.Target")
def _target(reader: Evaluator, target: Any, host: Any = None) -> Opaque:
    return target_value(target, host)


def _check_alike(name: str, a: Any, b: Any) -> None:
    """Require equal dtypes, since a capitalised builtin such as `T.Add` inserts no casts."""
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
    register(BUILTINS, f"T.{_name}")(partial(_folded, _op))
for _op, _name in UNFOLDED.items():
    register(BUILTINS, f"T.{_name}")(partial(_unfolded, _op))
for _name in arithmetic.BITWISE.values():
    register(BUILTINS, f"T.{_name}")(partial(_bitwise, _name))
for _name in ("ceil", "floor", "trunc", "round", "nearbyint"):
    register(BUILTINS, f"T.{_name}")(partial(_rounding, _name))
