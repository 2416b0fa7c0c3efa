"""Algebra on dimensions. Compare them with `compare`, `equal` or `differ`, never with `==`.

The normal form is a sum of products of atoms: variables, and whatever is not polynomial (`//`, `%`,
`min`, `max`, ...) with its operands in normal form.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import reduce
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes, scalar
from relaxscript.ir.scalar import FloatImm, IntImm, PrimExpr, PrimOp, SymVar
from relaxscript.ir.types import Dim

# Sorted atom numbers, repeated for powers, to a non-zero coefficient; () is the constant term.
_Polynomial = dict[tuple[int, ...], int]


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
    return _constant(_add(form.of(a), form.of(b), -1))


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


_ROUNDINGS: dict[str, Any] = {"ceil": math.ceil, "floor": math.floor, "trunc": math.trunc, "fabs": abs}


def _rebuild(expr: PrimOp, args: tuple[Any, ...]) -> PrimExpr:
    if expr.op in scalar.BINARY:
        return scalar.apply(expr.op, *args)
    if expr.op == "Cast":
        return scalar.cast(args[0], expr.dtype)
    if expr.op == "not":
        return scalar.logical_not(args[0])
    if expr.op in ("Select", "if_then_else") and isinstance(args[0], IntImm):
        return scalar.select(*args)
    if expr.op in _ROUNDINGS and isinstance(args[0], FloatImm) and math.isfinite(args[0].value):
        return scalar.literal(_ROUNDINGS[expr.op](args[0].value), expr.dtype)
    return scalar.make(expr.op, args, expr.dtype)


def _constant(p: _Polynomial) -> int | None:
    return p.get((), 0) if len(p) == (() in p) else None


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


class _NormalForm:
    """Numbers the atoms as they first appear, so that spelling a result is deterministic."""

    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}
        self.atoms: list[PrimExpr] = []
        self.quotients: dict[int, tuple[_Polynomial, int]] = {}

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
        gap = _constant(_add(p, q, -1))
        if gap is not None:
            return p if (gap < 0) == (dim.op == "min") else q
        return self.binary(dim.op, p, q)

    def opaque(self, dim: PrimOp) -> _Polynomial:
        forms: list[_Polynomial] = [
            self.of(arg) if isinstance(arg, PrimExpr) else {(-1, hash(arg)): 1} for arg in dim.args
        ]
        if dim.op in scalar.COMPARISONS and dtypes.is_integer(dim.args[0].dtype):
            forms = [_add(forms[0], forms[1], -1)]
            if (gap := _constant(forms[0])) is not None:
                return _number(int(scalar.COMPARISONS[dim.op](gap, 0)))
        if dim.op in ("Select", "if_then_else") and dim.dtype == "int64":
            test = _constant(forms[0])
            if test is not None or forms[1] == forms[2]:
                return forms[1 if test else 2]
        return self.atom((dim.op, dim.dtype, *(frozenset(form.items()) for form in forms)), dim)

    def divide(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        divisor = _constant(q)
        if divisor == 0:
            raise fault("division-by-zero", "a dimension is divided by zero")
        if divisor is None or divisor < 0:
            exact = _exact_quotient(p, q)
            return self.binary(op, p, q) if exact is None else exact if op == "//" else {}
        whole = {term: k // divisor for term, k in p.items() if k // divisor and not (term and k % divisor)}
        rest = _add(p, whole, -divisor)
        if _constant(rest) is not None:
            return whole if op == "//" else rest
        if op == "%":
            return self.binary(op, rest, q)
        common = math.gcd(divisor, *(k for term, k in rest.items() if term))
        rest, divisor = {term: k // common for term, k in rest.items() if k // common}, divisor // common
        for term, k in rest.items():
            if k == 1 and len(term) == 1 and term[0] in self.quotients:  # (x // a + y) // b
                inner, by = self.quotients[term[0]]
                merged = _add(inner, _add(rest, {term: 1}, -1), by)
                return _add(self.divide("//", merged, _number(by * divisor)), whole)
        quotient = self.binary("//", rest, _number(divisor))
        self.quotients[next(iter(quotient))[0]] = rest, divisor
        return _add(quotient, whole)

    def binary(self, op: str, p: _Polynomial, q: _Polynomial) -> _Polynomial:
        operands = frozenset(p.items()), frozenset(q.items())
        spelled = tuple(scalar.convert(self.spell(side), "int64") for side in (p, q))
        key = op, frozenset(operands) if op in ("min", "max") else operands
        return self.atom(key, scalar.make(op, spelled, "int64"))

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
