"""Linear forms and conditions over named integers, as text in the solver's syntax.

The first letter of a name gives its kind:

    p  a size or a scalar parameter
    i  a loop's iteration, counted from zero        t  a thread or block index
    l  a vector lane                                c  a coordinate of a memory cell
    d  defined exactly, such as a minimum           u  unknown, such as a loaded index

In a formula about two accesses, an `x` in front marks the variables of the other one.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.arith.linear import LinearForm, Quotient

# Stands for infinity in bounds. It is still past `_FAR` after division by any 64-bit constant.
UNBOUNDED = 2**256
_FAR = 2**128
# Always true, but it mentions an unknown, so a formula that includes it counts as inexact.
UNCERTAIN = "xu0 = xu0"
_NAME = re.compile(r"\bx?[pitlcdu]\d+")


class Symbol(NamedTuple):
    name: str
    bounds: Interval
    # A greatest value that depends on other symbols, as `n - 1` does.
    last: Form | None = None


class Form(LinearForm):
    @cached_property
    def _key(self) -> Any:
        return frozenset(self.factors.items()), self.constant

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self.constant == other.constant and self.factors == other.factors

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def text(self) -> str:
        terms = sorted((_atom_text(atom), k) for atom, k in self.factors.items())
        parts = [f"{'-' if k < 0 else '+'} {abs(k)}*{text}" for text, k in terms]
        return " ".join([str(self.constant), *parts])

    def minus(self, other: Form | int) -> Form:
        return self.plus(other, -1)

    def value_at(self, point: dict[str, int]) -> int:
        return self.constant + sum(
            k * (a.numerator.value_at(point) // a.divisor if type(a) is Quotient else point.get(a.name, 0))
            for a, k in self.factors.items()
        )


# A form as a condition says that it is at most zero. Text is any other formula.
Condition: TypeAlias = Form | str


def constant(value: int) -> Form:
    return Form({}, value)


def symbol(name: str, bounds: Interval, last: Form | None = None) -> Form:
    return Form({Symbol(name, bounds, last): 1})


def is_bounded(value: int) -> bool:
    return abs(value) < _FAR


def within(name: str, bounds: Interval) -> str:
    low, high = bounds
    return all_of([f"{name} >= {low}"] * is_bounded(low) + [f"{name} <= {high}"] * is_bounded(high))


def never_positive(form: Form, given: Sequence[Condition] = ()) -> bool:
    """Whether bounds alone show that the form is at most zero. False means that the solver must decide."""
    if form.bounds[1] <= 0:
        return True
    for atom, k in form.factors.items():
        if k > 0 and type(atom) is Symbol and atom.last is not None:
            if never_positive(form.plus(atom.last.minus(Form({atom: 1})), k)):
                return True
            break
    return any(isinstance(fact, Form) and form.minus(fact).bounds[1] <= 0 for fact in given)


def all_of(conditions: Iterable[Condition]) -> str:
    return " and ".join(f"{c.text} <= 0" if isinstance(c, Form) else c for c in conditions) or "0 = 0"


def any_of(formulas: Iterable[str]) -> str:
    return "(" + (" or ".join(f"({formula})" for formula in formulas) or "0 = 1") + ")"


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(text))


def is_exact(text: str) -> bool:
    """Whether a formula is free of unknown values. No keyword of the solver has a `u` in it."""
    return "u" not in text


def of_other(text: str, shared: Container[str] = ()) -> str:
    """Prefix a formula's variables with `x`, for the second access of a pair.

    Sizes, cells and `shared` names stay.
    """
    return _NAME.sub(lambda m: m[0] if m[0][0] in "pc" or m[0] in shared else "x" + m[0], text)


def _atom_text(atom: Symbol | Quotient) -> str:
    return atom.name if isinstance(atom, Symbol) else f"floor(({atom.numerator.text})/{atom.divisor})"
