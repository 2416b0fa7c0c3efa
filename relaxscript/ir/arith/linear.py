"""Linear forms over unbounded integers: their bounds, and the rules of division by a constant.

The simplifier's polynomials and the kernel interpreter's addresses are both linear forms. They differ in
their atoms, which can be anything hashable that has `bounds`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from relaxscript.ir.arith.intervals import Interval


class Quotient(NamedTuple):
    """The atom `numerator // divisor`, for a linear form and a constant above one."""

    numerator: Any
    divisor: int

    @property
    def bounds(self) -> Interval:
        low, high = self.numerator.bounds
        return low // self.divisor, high // self.divisor


class LinearForm:
    """A constant plus multiples of atoms. A subclass defines equality and hashing, which quotients need."""

    def __init__(self, factors: Mapping[Any, int], constant: int = 0) -> None:
        self.factors: dict[Any, int] = {atom: k for atom, k in factors.items() if k}
        self.constant = constant
        self._bounds: Interval | None = None

    def plus(self, other: Self | int, scale: int = 1) -> Self:
        if isinstance(other, int):
            return type(self)(self.factors, self.constant + other * scale)
        factors = dict(self.factors)
        for atom, k in other.factors.items():
            factors[atom] = factors.get(atom, 0) + k * scale
        return type(self)(factors, self.constant + other.constant * scale)

    def times(self, scale: int) -> Self:
        return type(self)({atom: k * scale for atom, k in self.factors.items()}, self.constant * scale)

    @property
    def is_affine(self) -> bool:
        return Quotient not in map(type, self.factors)

    @property
    def variables(self) -> frozenset[Any]:
        """The atoms that are not quotients, including those inside quotients."""
        return frozenset().union(*map(variables_of, self.factors))

    @property
    def bounds(self) -> Interval:
        """An interval that holds every value. It is exact for an affine form of independent atoms."""
        if self._bounds is None:
            low, high = _sum_bounds(self.factors, self.constant)
            if len(self.factors) > 1 and not self.is_affine:
                relaxed = self._relaxed_bounds()
                low, high = max(low, relaxed[0]), min(high, relaxed[1])
            self._bounds = low, high
        return self._bounds

    def _relaxed_bounds(self) -> Interval:
        """Bounds from writing `x // d` as `(x - r) / d` with `0 <= r < d`.

        The two uses of `x` in a remainder, `x - x // d * d`, then cancel. To stay in integers, the whole
        form is multiplied by a common multiple of the divisors.
        """
        scale = math.lcm(*(atom.divisor for atom in self.factors if type(atom) is Quotient))
        variables = [variables_of(atom) for atom in self.factors]
        factors: dict[Any, int] = {}
        constant, below, above = self.constant * scale, 0, 0
        for (atom, k), own in zip(self.factors.items(), variables, strict=True):
            if type(atom) is not Quotient or sum(not own.isdisjoint(other) for other in variables) == 1:
                factors[atom] = factors.get(atom, 0) + k * scale
                continue
            share = k * scale // atom.divisor
            constant += atom.numerator.constant * share
            for inner, factor in atom.numerator.factors.items():
                factors[inner] = factors.get(inner, 0) + factor * share
            rounding = -share * (atom.divisor - 1)
            below, above = below + min(rounding, 0), above + max(rounding, 0)
        low, high = _sum_bounds(factors, constant)
        return -(-(low + below) // scale), (high + above) // scale

    def split(self, divisor: int) -> tuple[Self, Self]:
        """`whole` and `rest`, where the form is `whole * divisor + rest` and `rest` has no such multiples."""
        multiples = {atom: k // divisor for atom, k in self.factors.items() if not k % divisor}
        whole = type(self)(multiples, self.constant // divisor)
        return whole, self.plus(whole, -divisor)

    def floor_divide(self, divisor: int) -> Self:
        """The quotient by a positive constant, with as little as possible left inside a `Quotient`."""
        whole, rest = self.split(divisor)
        low, high = rest.bounds
        if low // divisor == high // divisor:
            return whole.plus(low // divisor)
        # (4 * x + y) // 8 is x // 2 if y is below 4: divide in two steps if the first needs no quotient.
        steps = {math.gcd(k, divisor) for k in rest.factors.values()}
        for step in sorted({*steps, math.gcd(*steps)} - {1}, reverse=True):
            coarse = rest.floor_divide(step)
            if coarse.factors.keys() <= rest.factors.keys():
                return whole.plus(coarse.floor_divide(divisor // step))
        for atom, k in rest.factors.items():
            if k == 1 and type(atom) is Quotient:  # (x // a + y) // b is (x + a * y) // (a * b).
                merged = atom.numerator.plus(rest.plus(type(self)({atom: 1}), -1), atom.divisor)
                return whole.plus(merged.floor_divide(divisor * atom.divisor))
        return whole.plus(type(self)({Quotient(rest, divisor): 1}))


def variables_of(atom: Any) -> frozenset[Any]:
    """The atom itself, or the variables of a quotient."""
    found: frozenset[Any] = atom.numerator.variables if type(atom) is Quotient else frozenset((atom,))
    return found


def _sum_bounds(factors: Mapping[Any, int], constant: int) -> Interval:
    low = high = constant
    for atom, k in factors.items():
        first, last = atom.bounds
        low += k * (first if k > 0 else last)
        high += k * (last if k > 0 else first)
    return low, high
