"""Algebra on dimensions. Compare them with `compare`, `equal` or `differ`, never with `==`.

The normal form is a sum of products of atoms: variables, and whatever is not polynomial (`//`, `%`,
`min`, `max`, ...) with its operands in normal form. Two dimensions that it does not tell apart are then
compared case by case, over the small values and the remainders of their variables.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import reduce
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import dtypes, scalar
from relaxscript.ir.scalar import FloatImm, IntImm, PrimExpr, PrimOp, SymVar
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ir.types import Dim

# Sorted atom numbers, repeated for powers, to a non-zero coefficient; () is the constant term.
_Polynomial = dict[tuple[int, ...], int]
# The least and the greatest value, either of which may be infinite.
_Range = tuple[float, float]
_ANYTHING: _Range = -math.inf, math.inf
# No size is near the int64 extremes, which exporters write for "to the end".
_SIZES: _Range = 0, 2**56
# How hard a proof tries: the nodes in all its cases, and the `min` and `max` that it opens in turn.
_CASE_NODES, _OPENINGS = 10_000, 4


class Answer(Enum):
    EQUAL = "equal"
    DIFFERENT = "different"
    UNKNOWN = "unknown"


def compare(a: Dim, b: Dim) -> Answer:
    gap = difference(a, b)
    return Answer.UNKNOWN if gap is None else Answer.DIFFERENT if gap else Answer.EQUAL


def equal(a: Dim, b: Dim) -> bool:
    """Whether the two are provably equal."""
    return difference(a, b) == 0


def differ(a: Dim, b: Dim) -> bool:
    """Whether the two are provably different."""
    return bool(difference(a, b))


def difference(a: Dim, b: Dim) -> int | None:
    """`a - b`, when that is the same for all values of the variables."""
    if a is b:
        return 0
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    form = _NormalForm()
    gap = _add(form.of(a), form.of(b), -1)
    atoms = [form.atoms[number] for term in gap for number in term]
    if not any(type(atom) is PrimOp for atom in atoms):
        return _constant(gap)
    shifted = _ShiftedForm()
    found = _constant(_add(shifted.of(a), shifted.of(b), -1))
    return _constant_by_cases(form, gap, atoms) if found is None else found


def non_negative(dim: Dim) -> bool:
    """Whether it is provably zero or more."""
    form = _NormalForm()
    return form.non_negative(form.of(dim))


def simplify(dim: Dim) -> Dim:
    if isinstance(dim, int | SymVar):
        return dim
    form = _NormalForm()
    return form.spell(form.of(dim))


def product(dims: Iterable[Dim]) -> Dim:
    return simplify(reduce(operator.mul, dims, 1))


def total(dims: Iterable[Dim]) -> Dim:
    form = _NormalForm()
    return form.spell(reduce(_add, map(form.of, dims), {}))


def minimum(a: Dim, b: Dim) -> Dim:
    return simplify(scalar.as_dim(scalar.apply("min", scalar.convert(a, "int64"), b)))


def maximum(a: Dim, b: Dim) -> Dim:
    return simplify(scalar.as_dim(scalar.apply("max", scalar.convert(a, "int64"), b)))


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return simplify((a + b - 1) // b)


def substitute(dim: Dim, values: Mapping[Any, Any]) -> Dim:
    """The dimension with some variables replaced by dimensions, and constants folded."""
    return dim if isinstance(dim, int) else scalar.as_dim(substitute_scalar(dim, values))


def substitute_scalar(expr: PrimExpr, values: Mapping[Any, Any]) -> PrimExpr:
    if not isinstance(expr, PrimOp):
        value = values.get(expr, expr)
        return value if isinstance(value, PrimExpr) else scalar.literal(value, expr.dtype)
    args = tuple(substitute_scalar(arg, values) if isinstance(arg, PrimExpr) else arg for arg in expr.args)
    return expr if args == expr.args else _rebuild(expr, args)


def evaluate(expr: Dim, values: Mapping[Any, Any]) -> Any:
    """The Python number that a scalar expression has, given one for each of its variables."""
    if isinstance(expr, int):
        return expr
    if expr in values:
        return values[expr]
    result = substitute_scalar(expr, values)
    if not isinstance(result, IntImm | FloatImm):
        raise fault("unbound-dimension", f"cannot compute {result}")
    return bool(result.value) if result.dtype == "bool" else result.value


# What a dimension or a Relax scalar may use beside the operators, under its name in `math`.
MATH = (
    "ceil",
    "floor",
    "trunc",
    "fabs",
    "exp",
    "exp2",
    "log",
    "log2",
    "log10",
    "sqrt",
    "pow",
    "sin",
    "cos",
    "tanh",
)


def _rebuild(expr: PrimOp, args: tuple[Any, ...]) -> PrimExpr:
    if expr.op in scalar.BINARY:
        return scalar.apply(expr.op, *args)
    if expr.op == "Cast":
        return scalar.cast(args[0], expr.dtype)
    if expr.op == "not":
        return scalar.logical_not(args[0])
    if expr.op in ("Select", "if_then_else") and isinstance(args[0], IntImm):
        return scalar.select(*args)
    if expr.op in MATH and all(isinstance(arg, FloatImm) for arg in args):
        with suppress(ValueError, OverflowError):
            return scalar.literal(getattr(math, expr.op)(*(arg.value for arg in args)), expr.dtype)
    return scalar.make(expr.op, args, expr.dtype)


def _constant(p: _Polynomial) -> int | None:
    return p.get((), 0) if len(p) == (() in p) else None


def _cases(var: Any, small: int, period: int) -> list[Dim]:
    """Forms that together give each value of a variable."""
    start = small if var.is_size else 0
    return [*(var * period + (start + rest) for rest in range(period)), *range(start)]


def _splits(atoms: list[PrimExpr]) -> Iterator[dict[Any, Dim]]:
    """Substitutions that cover all values. Each fixes every remainder, and every test against a number."""
    nodes = list(walk(atoms))
    operators = [node for node in nodes if isinstance(node, PrimOp)]
    divisors = (node.args[1] for node in operators if node.op in ("//", "%"))
    period = math.lcm(*(divisor.value for divisor in divisors if isinstance(divisor, IntImm)))
    numbers = sorted(abs(node.value) for node in nodes if isinstance(node, IntImm))
    chooses = any(node.op in ("min", "max", "<", "<=", ">", ">=") for node in operators)
    small = 1 + sum([number for number in numbers if number < _SIZES[1]][-2:]) if chooses else 0
    variables = variables_in(atoms)
    plain = all(type(var) is SymVar and var.dtype == "int64" for var in variables)
    if plain and period and (small + period) ** len(variables) * len(nodes) <= _CASE_NODES:
        for values in itertools.product(*(_cases(var, small, period) for var in variables)):
            yield dict(zip(variables, values, strict=True))


def _constant_by_cases(form: _NormalForm, gap: _Polynomial, atoms: list[PrimExpr]) -> int | None:
    found = None
    try:
        spelled = form.spell(gap)
        for values in _splits(atoms):
            value = _constant(_NormalForm().of(substitute(spelled, values)))
            if value is None or found not in (None, value):
                return None
            found = value
    except Error:  # A case divides by zero, or grows past a limit.
        return None
    return found


def _number(value: int) -> _Polynomial:
    return {(): value} if value else {}


def _add(p: _Polynomial, q: _Polynomial, scale: int = 1) -> _Polynomial:
    result = dict(p)
    for term, factor in q.items():
        result[term] = result.get(term, 0) + factor * scale
    return {term: factor for term, factor in result.items() if factor}


def _multiply(p: _Polynomial, q: _Polynomial) -> _Polynomial:
    if len(p) * len(q) > limits.POLYNOMIAL_TERMS:
        raise limits.exceeded("the number of terms in this dimension", limits.POLYNOMIAL_TERMS)
    result: _Polynomial = {}
    for left, a in p.items():
        for right, b in q.items():
            term = tuple(sorted(left + right))
            result[term] = result.get(term, 0) + a * b
    return {term: factor for term, factor in result.items() if factor}


def _exact_quotient(p: _Polynomial, q: _Polynomial) -> _Polynomial | None:
    """`p / q` by long division, if nothing remains."""
    lead = max(q, key=lambda term: (len(term), term))
    quotient: _Polynomial = {}
    while p:
        top = max(p, key=lambda term: (len(term), term))
        rest = list(top)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if p[top] % q[lead] or len(quotient) > limits.POLYNOMIAL_TERMS:
            return None
        step = {tuple(rest): p[top] // q[lead]}
        quotient |= step
        p = _add(p, _multiply(step, q), -1)
    return quotient


def _cancelled(p: _Polynomial, q: _Polynomial) -> tuple[_Polynomial, _Polynomial]:
    """A fraction without the factors that all its terms have."""
    shared = reduce(operator.and_, map(Counter, (*p, *q)))
    common = math.gcd(*p.values(), *q.values())
    above, below = (
        {tuple((Counter(term) - shared).elements()): k // common for term, k in side.items()}
        for side in (p, q)
    )
    return above, below


def _times(a: _Range, b: _Range) -> _Range:
    ends = [x * y if x and y else 0 for x in a for y in b]
    return _loosened(min(ends), max(ends))


def _loosened(low: float, high: float) -> _Range:
    """The range, in numbers that stay small enough to meet an infinity."""
    far = 2**256
    return -math.inf if low < -far else min(low, far), math.inf if high > far else max(high, -far)


class _NormalForm:
    """Numbers the atoms as they first appear, so that spelling a result is deterministic."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self.atoms: list[PrimExpr] = []
        # The operator and the operands of each atom that `binary` made.
        self.parts: dict[int, tuple[str, _Polynomial, _Polynomial]] = {}
        self.ranges: dict[int, _Range] = {}

    def of(self, dim: Dim) -> _Polynomial:
        if isinstance(dim, int):
            return _number(dim)
        if isinstance(dim, IntImm):
            return _number(dim.value)
        if not isinstance(dim, PrimOp):
            return self.atom(repr(dim) if isinstance(dim, FloatImm) else dim, dim)
        if dim.dtype != "int64" or dim.op not in ("+", "-", "*", "//", "%", "min", "max"):
            return self.opaque(dim)
        p, q = self.of(dim.args[0]), self.of(dim.args[1])
        if dim.op in ("+", "-"):
            return _add(p, q, 1 if dim.op == "+" else -1)
        if dim.op == "*":
            return _multiply(p, q)
        if dim.op in ("//", "%"):
            return self.divide(dim.op, p, q)
        for larger, smaller in (p, q), (q, p):
            if self.non_negative(_add(larger, smaller, -1)):
                return smaller if dim.op == "min" else larger
        return self.extreme(dim.op, p, q)

    def extreme(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        return self.binary(op, p, q)

    def _parts_of(self, term: tuple[int, ...]) -> tuple[str, _Polynomial, _Polynomial]:
        return self.parts[term[0]] if len(term) == 1 and term[0] in self.parts else ("", {}, {})

    def range(self, p: _Polynomial) -> _Range:
        terms = [reduce(_times, map(self._atom_range, term), _loosened(k, k)) for term, k in p.items()]
        return sum(low for low, _ in terms), sum(high for _, high in terms)

    def _atom_range(self, number: int) -> _Range:
        if number not in self.ranges:
            plain = _SIZES if getattr(self.atoms[number], "is_size", False) else _ANYTHING
            self.ranges[number] = self._binary_range(*self.parts[number]) if number in self.parts else plain
        return self.ranges[number]

    def _binary_range(self, op: str, p: _Polynomial, q: _Polynomial) -> _Range:
        (low, high), (least, most) = self.range(p), self.range(q)
        if op in ("min", "max"):
            return scalar.BINARY[op](low, least), scalar.BINARY[op](high, most)
        if least < 0:
            return _ANYTHING
        if op == "%":
            return 0, most - 1
        by = least if least == most else 1
        low, high = (end // by if math.isfinite(end) else end for end in (low, high))
        return (low, high) if least == most else (min(low, 0), max(high, 0))

    def non_negative(self, p: _Polynomial, openings: int = _OPENINGS) -> bool:
        if self.range(p)[0] >= 0:
            return True
        for term, k in p.items() if openings else ():
            op, *sides = self._parts_of(term)
            if op in ("min", "max"):
                rest = _add(p, {term: k}, -1)
                proofs = (self.non_negative(_add(rest, side, k), openings - 1) for side in sides)
                return any(proofs) if (k > 0) == (op == "max") else all(proofs)
        return False

    def _decided(self, op: str, gap: _Polynomial) -> bool | None:
        """Whether `gap op 0`, if that is always the same."""
        low, high = self.range(gap)
        signs = [-1] * (low < 0) + [0] * (low <= 0 <= high) + [1] * (high > 0)
        answers = {scalar.COMPARISONS[op](sign, 0) for sign in signs}
        return answers.pop() if len(answers) == 1 else None

    def opaque(self, dim: PrimOp) -> _Polynomial:
        forms: list[_Polynomial] = [
            self.of(arg) if isinstance(arg, PrimExpr) else {(-1, hash(arg)): 1} for arg in dim.args
        ]
        if dim.op in scalar.COMPARISONS and dtypes.is_integer(dim.args[0].dtype):
            forms = [_add(forms[0], forms[1], -1)]
            exact = dim.args[0].dtype == "int64" or _constant(forms[0]) is not None
            if exact and (answer := self._decided(dim.op, forms[0])) is not None:
                return _number(int(answer))
        if dim.op in ("Select", "if_then_else") and dim.dtype == "int64":
            test = _constant(forms[0])
            if test is not None or forms[1] == forms[2]:
                return forms[1 if test else 2]
        return self.atom((dim.op, dim.dtype, *(frozenset(form.items()) for form in forms)), dim)

    def divide(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        divisor = _constant(q)
        if divisor == 0:
            raise fault("division-by-zero", "a dimension is divided by zero")
        if divisor is not None and divisor < 0:
            turned = self.divide(op, _add({}, p, -1), _number(-divisor))
            return turned if op == "//" else _add({}, turned, -1)
        if divisor is None:
            exact = _exact_quotient(p, q)
            if exact is not None:
                return exact if op == "//" else {}
            if op == "//" and (reduced := _cancelled(p, q)) != (p, q):
                return self.divide(op, *reduced)
            return self.binary(op, p, q)
        whole = {term: k // divisor for term, k in p.items() if k // divisor and not (term and k % divisor)}
        rest = _add(p, whole, -divisor)
        low, high = self.range(rest)
        if low >= 0 and high < divisor:
            return whole if op == "//" else rest
        if op == "%":
            return self.binary(op, rest, q)
        common = math.gcd(divisor, *(k for term, k in rest.items() if term))
        rest, divisor = {term: k // common for term, k in rest.items() if k // common}, divisor // common
        for term, k in rest.items():
            kind, inner, under = self._parts_of(term)
            if k == 1 and kind == "//" and (by := _constant(under) or 0) > 0:  # (x // a + y) // b
                merged = _add(inner, _add(rest, {term: 1}, -1), by)
                return _add(self.divide("//", merged, _number(by * divisor)), whole)
        return _add(self.binary("//", rest, _number(divisor)), whole)

    def binary(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        operands = frozenset(p.items()), frozenset(q.items())
        spelled = tuple(scalar.convert(self.spell(side), "int64") for side in (p, q))
        key = op, frozenset(operands) if op in ("min", "max") else operands
        result = self.atom(key, scalar.make(op, spelled, "int64"))
        self.parts[self.numbers[key]] = op, p, q
        return result

    def atom(self, key: Any, expr: PrimExpr) -> _Polynomial:
        if key not in self.numbers:
            self.numbers[key] = len(self.atoms)
            self.atoms.append(expr)
        return {(self.numbers[key],): 1}

    def spell(self, p: _Polynomial) -> Dim:
        result: Dim = 0
        # Additions before subtractions, and the constant last among each.
        for term in sorted(p, key=lambda term: (p[term] < 0, not term, term)):
            factors: list[Dim] = [self.atoms[number] for number in term]
            value = reduce(operator.mul, [*factors, abs(p[term])])
            result = result + value if p[term] > 0 else result - value
        return scalar.as_dim(result)


class _ShiftedForm(_NormalForm):
    """Has only `max(x, 0)`, so that `min(a + 1, b)` meets `min(a, b - 1) + 1`. Nobody would spell it so."""

    def extreme(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        gap = _add(p, q, -1)
        if gap[max(gap)] < 0:
            p, q, gap = q, p, _add({}, gap, -1)
        excess = self.binary("max", gap, {})
        return _add(q, excess) if op == "max" else _add(p, excess, -1)
