"""Translates integer expressions into linear forms, and boolean ones into conditions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import UNBOUNDED, Condition, Form, all_of, any_of, constant
from relaxscript.ir import IntImm, PrimExpr, PrimOp, dtypes, scalar, tir
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.intervals import Interval

_ANYTHING = (-UNBOUNDED, UNBOUNDED)
Cases = tuple[list[Condition], list[Condition]]
_LOGICAL = ("and", "or", "not", "bitwise_and", "bitwise_or", "bitwise_not")
_ALWAYS = all_of([])
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_TRANSPARENT = ("likely", "tvm_thread_invariant", "Broadcast")
# Definitions that build on each other can double in length at every step.
_LONGEST_TEXT = 2_000
_LARGEST_FACTOR = 2**64


class Overflow(NamedTuple):
    """An int32 expression whose bounds do not fit in int32."""

    expr: PrimExpr
    form: Form


class Integers:
    """The translator for one kernel.

    A non-linear expression becomes an unknown symbol with interval bounds.
    """

    def __init__(self) -> None:
        # The buffers that give the same value whenever the same element is loaded.
        self.unchanging: set[tir.Buffer] = set()
        self._values: dict[Any, tuple[Form, list[Overflow]]] = {}
        self._conditions: dict[Any, Cases] = {}
        self._symbols: dict[Any, Form] = {}
        # What is known of each size, defined symbol and unknown, by name.
        self.facts: dict[str, str] = {}
        # The lane at which a vector is evaluated.
        self.lane: Form | None = None
        # The possible overflows found since the caller last reset this list.
        self.overflows: list[Overflow] = []
        # Whether some product or quotient became an unknown, but would be linear at fixed sizes.
        self.nonlinear_in_sizes = False

    def define(self, var: Any, value: Form) -> None:
        self._values[var] = value, []

    def bind(self, var: PrimExpr, value: PrimExpr) -> None:
        """Let a variable stand for an expression."""
        self.overflows = []
        if var.dtype == "bool":
            self._conditions[var] = self.cases(value)
        elif _is_integer(var.dtype) and (lanes := dtypes.info(var.dtype).lanes) > 1:
            outer, self.lane = self.lane, forms.symbol("l0", (0, lanes - 1))
            self._values[var, self.lane] = self.form(value), self.overflows[:1]
            self.lane = outer
        elif _is_integer(var.dtype) and lanes == 1:
            self._values[var] = self.form(value), self.overflows[:1]

    def new_symbol(self, kind: str, bounds: Interval, fact: Callable[[str], str] | None = None) -> Form:
        name = f"{kind}{len(self.facts)}"
        self.facts[name] = fact(name) if fact else forms.within(name, bounds)
        return forms.symbol(name, bounds)

    def unknown(self, dtype: str, key: Any = None, bounds: Interval | None = None) -> Form:
        """Unknowns with the same key are one value."""
        if key is None or key not in self._symbols:
            unsigned = dtype == "bool" or dtype.startswith("uint")
            whole = intervals.of_dtype(dtypes.info(dtype).element) if unsigned else _ANYTHING
            self._symbols[key] = self.new_symbol("u", bounds or whole)
        return self._symbols[key]

    def form(self, expr: Any) -> Form:
        if type(expr) is IntImm:
            return constant(expr.value)
        if known := self._values.get(expr) or self._values.get((expr, self.lane)):
            self.overflows += known[1]
            return known[0]
        if type(expr) is PrimOp and _is_integer(expr.dtype):
            result = self._operation(expr)
            if not result.is_affine and len(result.text) > _LONGEST_TEXT:
                return self.unknown(expr.dtype, None, result.bounds)
            if any(abs(k) > _LARGEST_FACTOR for k in (result.constant, *result.factors.values())):
                return self.unknown(expr.dtype)
            return self._in_dtype(result, expr)
        if type(expr) is tir.LetIn:
            self.bind(expr.var, expr.value)
            return self.form(expr.body)
        if type(expr) is tir.Load:
            if expr.buffer not in self.unchanging:
                return self.unknown(expr.dtype)
            return self.unknown(expr.dtype, (expr.buffer, self.lane, *map(self.form, expr.indices)))
        return self.unknown(expr.dtype)

    def _in_dtype(self, result: Form, expr: PrimOp) -> Form:
        """Signed arithmetic of 32 bits or more is taken not to overflow. Anything else may wrap around."""
        dtype = dtypes.info(expr.dtype).element
        if dtype == "int64" or intervals.fits(result.bounds, dtype):
            return result
        if dtype != "int32":
            return self.unknown(dtype, (dtype, result), intervals.of_dtype(dtype))
        if all(map(forms.is_bounded, result.bounds)):
            self.overflows.append(Overflow(expr, result))
        return result

    def _operation(self, expr: PrimOp) -> Form:
        op, args = expr.op, expr.args
        if op in _TRANSPARENT or (op == "Cast" and _is_integer(args[0].dtype)):
            return self.form(args[0])
        if (
            op == "Ramp"
            and self.lane is not None
            and self.lane.bounds[1] + 1 == dtypes.info(expr.dtype).lanes
        ):
            if dtypes.info(args[0].dtype).lanes != 1:
                return self.unknown(expr.dtype)
            return self.form(args[0]).plus(self._binary("*", self.form(args[1]), self.lane, expr.dtype))
        if op in ("if_then_else", "Select"):
            yes, no = map(all_of, self.cases(args[0]))
            before = len(self.overflows)
            a, b = self.form(args[1]), self.form(args[2])
            del self.overflows[before:]  # A branch may overflow only where it is not taken.
            hull = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
            return self._choice(yes, a, no, b, hull)
        if op in scalar.BINARY or (len(args) == 2 and op.startswith(("shift_", "bitwise_"))):
            return self._binary(op, self.form(args[0]), self.form(args[1]), expr.dtype)
        if op == "Cast" and args[0].dtype == "bool":
            yes, no = map(all_of, self.cases(args[0]))
            return self._choice(yes, constant(1), no, constant(0), (0, 1))
        return self.unknown(expr.dtype)

    def _binary(self, op: str, a: Form, b: Form, dtype: str) -> Form:
        if op in ("+", "-"):
            return a.plus(b, 1 if op == "+" else -1)
        if op == "*" and not (a.factors and b.factors):
            return a.times(b.constant) if a.factors else b.times(a.constant)
        if not b.factors and (linear := _by_constant(op, a, b.constant)) is not None:
            return linear
        bounds = (
            intervals.product(a.bounds, b.bounds) if op == "*" else intervals.apply(op, a.bounds, b.bounds)
        )
        if op in ("min", "max") and bounds:
            return self._extreme(op, a, b, bounds)
        self.nonlinear_in_sizes |= any(_only_sizes(operand) for operand in (a, b))
        if bounds and not all(map(forms.is_bounded, (*a.bounds, *b.bounds))):
            # A quotient of two infinite bounds would pass for a finite one.
            bounds = (bounds[0] if 0 <= bounds[0] <= 1 else 0 if bounds[0] > 1 else -UNBOUNDED), UNBOUNDED
        key = (op, frozenset((a, b))) if op == "*" else (op, a, b)
        if op == "%" and b.bounds[0] > 0 and key not in self._symbols:
            self._symbols[key] = self.new_symbol("u", (0, b.bounds[1] - 1), lambda u: f"0 <= {u} < {b.text}")
        return self.unknown(dtype, key, bounds)

    def _extreme(self, op: str, a: Form, b: Form, bounds: Interval) -> Form:
        excess = a.minus(b) if op == "min" else b.minus(a)
        if forms.never_positive(excess):
            return a
        if forms.never_positive(excess.times(-1)):
            return b
        if forms.is_exact(a.text + b.text):
            return self._choice(f"{excess.text} <= 0", a, f"{excess.text} > 0", b, bounds)
        # Case splits are slow to solve, and useless in a formula that cannot give a witness.
        if (op, a, b) not in self._symbols:
            limit = f"{'<=' if op == 'min' else '>='} {a.text}, {b.text}"
            self._symbols[op, a, b] = self.new_symbol(
                "u", bounds, lambda u: f"{forms.within(u, bounds)} and {u} {limit}"
            )
        return self._symbols[op, a, b]

    def _choice(self, yes: str, a: Form, no: str, b: Form, bounds: Interval) -> Form:
        if _ALWAYS in (yes, no):
            return a if yes == _ALWAYS else b
        key = (yes, a, b)
        if not forms.is_exact(yes + a.text + b.text):
            return self.unknown("int64", key, bounds)
        if key not in self._symbols:
            self._symbols[key] = self.new_symbol(
                "d",
                bounds,
                lambda name: any_of([f"{yes} and {name} = {a.text}", f"{no} and {name} = {b.text}"]),
            )
        return self._symbols[key]

    def condition(self, expr: Any) -> list[Condition]:
        """The conjunction of conditions that hold when the expression is true."""
        return self.cases(expr)[0]

    def cases(self, expr: Any) -> Cases:
        """Two conjunctions of conditions: for when the expression is true, and for when it is false."""
        if type(expr) is IntImm:
            return ([], [constant(1)]) if expr.value else ([constant(1)], [])
        if expr in self._conditions:
            return self._conditions[expr]
        op, args = (expr.op, expr.args) if type(expr) is PrimOp else ("", ())
        if op in _TRANSPARENT:
            return self.cases(args[0])
        if op in _LOGICAL and expr.dtype.startswith("bool"):
            yes, no = self.cases(args[0])
            if op.endswith("not"):
                return no, yes
            also, nor = self.cases(args[1])
            yes, no = (
                (_both(yes, also), _either(no, nor))
                if op.endswith("and")
                else (_either(yes, also), _both(no, nor))
            )
            if sum(len(part) for part in yes + no if isinstance(part, str)) <= _LONGEST_TEXT:
                return yes, no
        elif op in _OPPOSITE and _is_integer(args[0].dtype):
            difference = self.form(args[0]).minus(self.form(args[1]))
            return _comparison(op, difference), _comparison(_OPPOSITE[op], difference)
        unknown = self.unknown("bool")
        return [unknown], [constant(1).minus(unknown)]


def _both(a: list[Condition], b: list[Condition]) -> list[Condition]:
    return list(dict.fromkeys(a + b))


def _either(a: list[Condition], b: list[Condition]) -> list[Condition]:
    return [any_of([all_of(a), all_of(b)])] if a and b else []


def _comparison(op: str, difference: Form) -> list[Condition]:
    if (outcome := intervals.decide(op, difference.bounds)) is not None:
        return [] if outcome else [constant(1)]
    if op == "!=":
        return [any_of([f"{difference.text} < 0", f"{difference.text} > 0"])]
    strict = int(op in ("<", ">"))
    sides = [difference.plus(strict)] * (op[0] != ">") + [difference.times(-1).plus(strict)] * (op[0] != "<")
    return [side for side in sides if side.bounds[1] > 0]


def _by_constant(op: str, a: Form, b: int) -> Form | None:
    if op in ("shift_left", "shift_right") and 0 <= b < 64:
        return a.times(1 << b) if op == "shift_left" else a.floor_divide(1 << b)
    if op == "bitwise_and" and b >= 0 and not b & (b + 1):
        op, b = "%", b + 1
    if b > 0 and (op in ("//", "%") or (op in ("/", "truncmod") and a.bounds[0] >= 0)):
        quotient = a.floor_divide(b)
        return quotient if op in ("//", "/") else a.plus(quotient, -b)
    return None


def _only_sizes(form: Form) -> bool:
    return bool(form.factors) and all(atom.name[0] in "pd" for atom in form.variables)


def _is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))
