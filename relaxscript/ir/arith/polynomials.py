"""Polynomials with integer coefficients: linear forms whose atoms may be products."""

from __future__ import annotations

import math
import operator
from collections import Counter
from functools import cached_property, reduce
from typing import Any, NamedTuple

from relaxscript import limits
from relaxscript.ir.arith import intervals
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.arith.linear import LinearForm

# The numbers of a product's atoms, sorted, and repeated for a power. The constant term is ().
Monomial = tuple[int, ...]
_Terms = dict[Monomial, int]


class Polynomial(LinearForm):
    @cached_property
    def _key(self) -> Any:
        return frozenset(self.factors.items()), self.constant

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self._key == other._key

    @property
    def as_constant(self) -> int | None:
        return None if self.factors else self.constant


def constant(value: int) -> Polynomial:
    return Polynomial({}, value)


class Product(NamedTuple):
    """Two or more atoms multiplied together."""

    atoms: tuple[Any, ...]

    @property
    def bounds(self) -> Interval:
        factors: list[Interval] = [atom.bounds for atom in self.atoms]
        return reduce(intervals.product, factors)


class Ring:
    """Multiplies and divides polynomials. It numbers their atoms, which gives terms a repeatable order."""

    def __init__(self) -> None:
        self.atoms: list[Any] = []
        self.numbers: dict[Any, int] = {}

    def add_atom(self, atom: Any) -> None:
        self.numbers[atom] = len(self.atoms)
        self.atoms.append(atom)

    def terms(self, p: Polynomial) -> _Terms:
        found = {
            tuple(map(self.numbers.__getitem__, atom.atoms if type(atom) is Product else (atom,))): k
            for atom, k in p.factors.items()
        }
        return found | {(): p.constant} if p.constant else found

    def _polynomial(self, terms: _Terms) -> Polynomial:
        factors = {}
        for monomial, k in terms.items():
            if atoms := tuple(map(self.atoms.__getitem__, monomial)):
                factors[Product(atoms) if len(atoms) > 1 else atoms[0]] = k
        return Polynomial(factors, terms.get((), 0))

    def multiply(self, p: Polynomial, q: Polynomial) -> Polynomial:
        if not (p.factors and q.factors):
            return p.times(q.constant) if p.factors else q.times(p.constant)
        left, right = self.terms(p), self.terms(q)
        if len(left) * len(right) > limits.POLYNOMIAL_TERMS:
            raise limits.exceeded("the number of terms in this dimension", limits.POLYNOMIAL_TERMS)
        result: _Terms = {}
        for x, a in left.items():
            _accumulate(result, x, a, right)
        return self._polynomial(result)

    def exact_quotient(self, p: Polynomial, q: Polynomial) -> Polynomial | None:
        """`p / q` by long division, if nothing remains."""
        remainder, divisor = self.terms(p), self.terms(q)
        lead = max(divisor, key=_by_degree)
        quotient: _Terms = {}
        while remainder:
            top = max(remainder, key=_by_degree)
            monomial = tuple((Counter(top) - Counter(lead)).elements())
            k, excess = divmod(remainder[top], divisor[lead])
            if excess or len(monomial) + len(lead) != len(top) or len(quotient) > limits.POLYNOMIAL_TERMS:
                return None
            quotient[monomial] = k
            _accumulate(remainder, monomial, -k, divisor)
        return self._polynomial(quotient)

    def cancel(self, p: Polynomial, q: Polynomial) -> tuple[Polynomial, Polynomial]:
        """The fraction `p / q` without the factors that all its terms share."""
        above, below = self.terms(p), self.terms(q)
        atoms = reduce(operator.and_, map(Counter, (*above, *below)))
        number = math.gcd(*above.values(), *below.values())

        def reduced(terms: _Terms) -> Polynomial:
            return self._polynomial(
                {tuple((Counter(x) - atoms).elements()): k // number for x, k in terms.items()}
            )

        return reduced(above), reduced(below)


def _by_degree(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


def _accumulate(total: _Terms, monomial: Monomial, k: int, terms: _Terms) -> None:
    """Add `k * monomial * terms` to `total`."""
    for other, factor in terms.items():
        product = tuple(sorted(monomial + other))
        total[product] = total.get(product, 0) + k * factor
        if not total[product]:
            del total[product]
