"""Arithmetic on the dimensions of types. Compare them with `equal` or `differ`, never with `==`.

A dimension is a Python int or an int64 expression that never overflows. A *size* is a variable that takes
its value from a shape, and so is never negative. Which variables are sizes depends on the function, so
whoever works on one says so with `assuming`; the type rules that it calls need not pass that along.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any

from relaxscript.ir import arith, scalar
from relaxscript.ir.arith.assumptions import NO_OVERFLOW, Assumptions
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.arith.normal_form import NormalForm
from relaxscript.ir.arith.polynomials import constant
from relaxscript.ir.scalar import PrimExpr
from relaxscript.ir.types import Dim

# The range of a size. It stays clear of the int64 extremes, which exporters write for "to the end".
SIZE: Interval = 0, 2**56
_assumed: ContextVar[Assumptions] = ContextVar("assumed", default=NO_OVERFLOW)


@contextmanager
def assuming(ranges: Mapping[Any, Interval]) -> Iterator[None]:
    """Inside the block, and in this thread only, these ranges hold and no others."""
    token = _assumed.set(Assumptions(ranges, no_overflow=True))
    try:
        yield
    finally:
        _assumed.reset(token)


def equal(a: Dim, b: Dim) -> bool:
    """Whether the two are provably equal."""
    return difference(a, b) == 0


def differ(a: Dim, b: Dim) -> bool:
    """Whether the two are provably different."""
    return bool(difference(a, b))


def difference(a: Dim, b: Dim) -> int | None:
    """`a - b`, when that is the same for all values of the variables."""
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return arith.difference(a, b, _assumed.get())


def non_negative(dim: Dim) -> bool:
    """Whether it is provably zero or more."""
    return arith.non_negative(dim, _assumed.get())


def simplify(dim: Dim) -> Dim:
    return dim if isinstance(dim, int) else scalar.as_dim(arith.simplify(dim, _assumed.get()))


def product(dims: Iterable[Dim]) -> Dim:
    return simplify(reduce(operator.mul, dims, 1))


def total(dims: Iterable[Dim]) -> Dim:
    # Adding the expressions first would nest them past the limit on depth.
    form = NormalForm(_assumed.get())
    result = constant(0)
    for dim in dims:
        result = result.plus(form.value(dim))
    return scalar.as_dim(form.expression(result, "int64"))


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
    """As `substitute`, for a Relax scalar of any dtype."""
    return arith.substitute(expr, values, NO_OVERFLOW)


def evaluate(expr: Dim, values: Mapping[Any, Any]) -> Any:
    """The Python number that a dimension or a Relax scalar has, given one for each of its variables."""
    return arith.evaluate(expr, values, NO_OVERFLOW)
