"""The normal form of an integer expression: a polynomial in atoms.

An atom is a variable or whatever is not polynomial (`//`, `%`, `min`, a load, ...), with its operands in
normal form. Polynomials are over the unbounded integers. Addition and multiplication commute with wrapping
around, so they need no care. Every other operation first takes its operands' true values: a polynomial
that may leave its dtype becomes an atom that stands for the wrapped value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes, scalar
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.assumptions import Assumptions
from relaxscript.ir.arith.evaluation import SELECTIONS, fold_integers
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.arith.linear import Quotient
from relaxscript.ir.arith.polynomials import Polynomial, Ring, constant
from relaxscript.ir.node import Node, Variable, roles
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp

# A proof splits on at most this many `min` and `max`, since each doubles its work.
_MAX_SPLITS = 4
_FLOORING = {"/": "//", "truncmod": "%"}
_LOGICAL = {"and": "min", "or": "max"}


@dataclass(frozen=True, eq=False, slots=True)
class Atom:
    """An expression that is kept as written, or else `op` on `operands`. Each is made once."""

    bounds: Interval
    written: PrimExpr | None = None
    # "//", "%", "min" or "max"; or "wrap", which has one operand.
    op: str = ""
    operands: tuple[Polynomial, ...] = ()


class _MayOverflow(Exception):
    """A rewritten operation could not be computed in the dtype of the original."""


class NormalForm:
    """Converts expressions to polynomials and back. Only polynomials of one instance can be combined."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.ring = Ring()
        self._known: dict[Any, Atom] = {}
        # For each atom, a dtype in which it and its operands can be computed.
        self._dtypes: dict[Atom | Quotient, str] = {}

    def value(self, expr: PrimExpr | int) -> Polynomial:
        """The polynomial that equals an integer or bool expression."""
        if isinstance(expr, int):
            return constant(expr)
        p = self.unwrapped(expr)
        return self._wrapped(p, expr.dtype) if self.assumptions.wraps(expr.dtype) else p

    def unwrapped(self, expr: PrimExpr) -> Polynomial:
        """A polynomial that equals the expression once it is wrapped to the expression's dtype."""
        if isinstance(expr, IntImm):
            return constant(expr.value)
        if not isinstance(expr, PrimOp):
            return self._opaque(expr, self._key(expr), self.assumptions.ranges.get(expr))
        if expr.op in ("+", "-", "*") and expr.dtype != "bool":
            p, q = map(self.unwrapped, expr.args)
            return self.ring.multiply(p, q) if expr.op == "*" else p.plus(q, 1 if expr.op == "+" else -1)
        if not all(isinstance(arg, PrimExpr) and intervals.is_integral(arg.dtype) for arg in expr.args):
            return self._opaque(expr, self._key(expr), None)
        operands = [self.value(arg) for arg in expr.args]
        try:
            found = self._operation(expr, operands)
        except _MayOverflow:
            found = None
        key = expr.op, expr.dtype, *(arg.dtype for arg in expr.args), *operands
        return found or self._opaque(expr, key, _operation_bounds(expr.op, operands))

    def _operation(self, expr: PrimOp, operands: list[Polynomial]) -> Polynomial | None:
        """The result, or None if the operation stays as written."""
        op, dtype = expr.op, expr.dtype
        if not any(p.factors for p in operands):
            value = fold_integers(expr, [p.constant for p in operands], self.assumptions)
            if value is not None:
                return constant(value)
        if op == "Cast" and dtype != "bool":
            return self._wrapped(operands[0], dtype, expr)
        if op in SELECTIONS:
            test, then, otherwise = operands
            return None if test.factors and then != otherwise else then if test.constant else otherwise
        if op in scalar.COMPARISONS:
            outcome = intervals.decide(op, operands[0].plus(operands[1], -1).bounds)
            return None if outcome is None else constant(int(outcome))
        if op in _FLOORING and all(map(self.non_negative, operands)):
            op = _FLOORING[op]
        if op in ("//", "%"):
            return self._divide(op, operands[0], operands[1], dtype)
        if op in ("min", "max"):
            for larger, smaller in operands, operands[::-1]:
                if self.non_negative(larger.plus(smaller, -1)):
                    return smaller if op == "min" else larger
            return self.extreme(op, operands[0], operands[1], dtype)
        return None

    def extreme(self, op: str, p: Polynomial, q: Polynomial, dtype: str) -> Polynomial:
        """The `min` or `max` of two polynomials whose order is unknown."""
        return self._binary(op, p, q, dtype)

    def non_negative(self, p: Polynomial, splits: int = _MAX_SPLITS) -> bool:
        if p.bounds[0] >= 0:
            return True
        for atom, k in p.factors.items() if splits else ():
            if type(atom) is Atom and atom.op in ("min", "max"):
                rest = p.plus(Polynomial({atom: k}), -1)
                proofs = (self.non_negative(rest.plus(side, k), splits - 1) for side in atom.operands)
                return any(proofs) if (k > 0) == (atom.op == "max") else all(proofs)
        return False

    def _divide(self, op: str, p: Polynomial, q: Polynomial, dtype: str) -> Polynomial:
        """Floor division, or its remainder."""
        if q.factors:
            if exact := self.ring.exact_quotient(p, q):
                return exact if op == "//" else constant(0)
            if op == "//" and (reduced := self.ring.cancel(p, q)) != (p, q):
                return self._divide(op, *reduced, dtype)
            return self._binary(op, p, q, dtype)
        divisor = q.constant
        if divisor == 0:
            raise fault("division-by-zero", "integer division by zero")
        if divisor < 0:
            mirrored = self._divide(op, p.times(-1), q.times(-1), dtype)
            return mirrored if op == "//" else mirrored.times(-1)
        if op == "//":
            return self._with_quotients(p.floor_divide(divisor), dtype)
        rest = p.split(divisor)[1]
        low, high = rest.bounds
        if low // divisor == high // divisor:
            return rest.plus(low // divisor, -divisor)
        return self._binary(op, rest, q, dtype)

    def _with_quotients(self, p: Polynomial, dtype: str) -> Polynomial:
        """The polynomial, once its new quotients are known as atoms."""
        for atom in p.factors:
            if type(atom) is Quotient and atom not in self._dtypes:
                self._require_fit(dtype, atom.numerator, constant(atom.divisor))
                self._with_quotients(atom.numerator, dtype)
                self._add_atom(atom, dtype)
        return p

    def _binary(self, op: str, p: Polynomial, q: Polynomial, dtype: str) -> Polynomial:
        bounds = intervals.apply(op, p.bounds, q.bounds) or intervals.of_dtype(dtype)
        self._require_fit(dtype, p, q, *map(constant, bounds if self.assumptions.wraps(dtype) else ()))
        key = op, frozenset((p, q)) if op in ("min", "max") else (p, q)
        return self._atom(key, Atom(bounds, None, op, (p, q)), dtype)

    def _require_fit(self, dtype: str, *parts: Polynomial) -> None:
        wraps = self.assumptions.wraps(dtype)
        if not all(intervals.fits(p.bounds, dtype) for p in parts if wraps or not p.factors):
            raise _MayOverflow

    def _wrapped(self, p: Polynomial, dtype: str, cast: PrimOp | None = None) -> Polynomial:
        """The value of the dtype that has the same low bits as the polynomial."""
        if cast and intervals.fits(intervals.of_dtype(cast.args[0].dtype), dtype):
            return p
        if shifted := _shifted_into(p, dtype) or _shifted_into(p := _reduced(p, dtype), dtype):
            return shifted
        return self._atom(("wrap", dtype, p), Atom(intervals.of_dtype(dtype), cast, "wrap", (p,)), dtype)

    def _opaque(self, expr: PrimExpr, key: Any, bounds: Interval | None) -> Polynomial:
        if bounds is None or not intervals.fits(bounds, expr.dtype):
            bounds = intervals.of_dtype(expr.dtype)
        return self._atom(key, Atom(bounds, expr), expr.dtype)

    def _key(self, part: Any) -> Any:
        """A hashable value that is the same only for equal parts of expressions."""
        if isinstance(part, Variable):
            return part
        if isinstance(part, Node):
            return type(part), *(self._operand_key(getattr(part, name)) for name, _ in roles(type(part)))
        return tuple(map(self._operand_key, part)) if isinstance(part, tuple) else spelling_key(part)

    def _operand_key(self, part: Any) -> Any:
        if isinstance(part, PrimExpr) and intervals.is_integral(part.dtype):
            return part.dtype, self.value(part)
        return self._key(part)

    def _atom(self, key: Any, atom: Atom, dtype: str) -> Polynomial:
        if atom.bounds[0] == atom.bounds[1]:
            return constant(atom.bounds[0])
        if key not in self._known:
            self._known[key] = atom
            self._add_atom(atom, dtype)
        return Polynomial({self._known[key]: 1})

    def _add_atom(self, atom: Atom | Quotient, dtype: str) -> None:
        self.ring.add_atom(atom)
        self._dtypes[atom] = dtype

    def expression(self, p: Polynomial, dtype: str) -> PrimExpr:
        """An expression for the polynomial wrapped to the dtype."""
        wraps = self.assumptions.wraps(dtype)
        p = _reduced(p, dtype) if wraps else p
        if not p.factors:
            return scalar.literal(intervals.wrap(p.constant, dtype) if wraps else p.constant, dtype)
        terms = self.ring.terms(p)
        result: PrimExpr = IntImm(0, dtype)
        # Additions come before subtractions, and the constant is last among each.
        for monomial in sorted(terms, key=lambda monomial: (terms[monomial] < 0, not monomial, monomial)):
            k = terms[monomial]
            subtracted = 0 < -k <= intervals.of_dtype(dtype)[1]
            factors = [self._atom_expression(self.ring.atoms[number], dtype) for number in monomial]
            term = reduce(PrimExpr.__mul__, factors + [scalar.literal(-k if subtracted else k, dtype)])
            result = result - term if subtracted else result + term
        return result

    def _atom_expression(self, atom: Atom | Quotient, dtype: str) -> PrimExpr:
        own = self._dtypes[atom]
        if isinstance(atom, Quotient):
            atom = Atom(atom.bounds, None, "//", (atom.numerator, constant(atom.divisor)))
        if atom.written or atom.op == "wrap":
            return scalar.cast(atom.written or self.expression(atom.operands[0], own), dtype)
        if dtype == "int64" and not self.assumptions.wraps(own):
            own = dtype  # Casts then stand at the variables.
        operands = tuple(self.expression(p, own) for p in atom.operands)
        return scalar.cast(scalar.make(atom.op, operands, own), dtype)


def spelling_key(part: Any) -> Any:
    """A hashable value that two expressions share if they are written alike."""
    if isinstance(part, Node) and not isinstance(part, Variable):
        return type(part), *(spelling_key(getattr(part, name)) for name, _ in roles(type(part)))
    if isinstance(part, tuple):
        return tuple(map(spelling_key, part))
    return part.hex() if isinstance(part, float) else id(part) if isinstance(part, dict | list) else part


def _operation_bounds(op: str, operands: Sequence[Polynomial]) -> Interval | None:
    bounds = [p.bounds for p in operands]
    if op in SELECTIONS:
        return min(bounds[1][0], bounds[2][0]), max(bounds[1][1], bounds[2][1])
    return intervals.apply(_LOGICAL.get(op, op), *bounds) if len(bounds) == 2 else None


def _shifted_into(p: Polynomial, dtype: str) -> Polynomial | None:
    """The wrapped polynomial, if all its values wrap around equally often."""
    low, high = p.bounds
    shift = intervals.wrap(low, dtype) - low
    return p.plus(shift) if intervals.fits((low + shift, high + shift), dtype) else None


def _reduced(p: Polynomial, dtype: str) -> Polynomial:
    """The polynomial with the smallest coefficients that wraps to the same values."""
    signed = f"int{dtypes.info(dtype).bits}"

    def smallest(k: int) -> int:
        # Half the modulus has two forms, of which an unsigned dtype holds the positive one.
        least = intervals.wrap(k, signed)
        return intervals.wrap(k, dtype) if least == intervals.of_dtype(signed)[0] else least

    return Polynomial({atom: smallest(k) for atom, k in p.factors.items()}, smallest(p.constant))
