"""Interval arithmetic in which the bounds are expressions: the values that an index takes as loops run.

These are the rules by which TVM works out regions and the shapes of index maps. They assume that nothing
wraps around, and that a symbolic factor or divisor is a size and so not negative. To prove something,
use `arith.bounds`, which assumes neither.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from relaxscript.ir import scalar
from relaxscript.ir.arith.indices import gap, same, simplify
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp

# A `min` or `max` of more candidates than this counts as unbounded, which keeps the work linear.
_MAX_CANDIDATES = 8


class Interval(NamedTuple):
    """Both ends are included. None in place of an interval means that nothing is known."""

    low: PrimExpr
    high: PrimExpr

    @property
    def is_point(self) -> bool:
        return self.low is self.high


def combine(expr: PrimOp, operands: Sequence[Interval | None]) -> Interval | None:
    """The interval of a cast or a binary operator, from those of its operands."""
    op, a, b = expr.op, operands[0], operands[-1]
    constant = b.low.value if b and b.is_point and isinstance(b.low, IntImm) else None
    if op in ("%", "truncmod") and b and b.is_point and (constant is None or constant > 0):
        if a and constant and gap(a.low // b.low, a.high // b.low) == 0:
            return Interval(a.low % b.low, a.high % b.low)
        return Interval(IntImm(0, expr.dtype), b.low - 1)
    if a is None or b is None:
        return None
    if op == "Cast":
        return Interval(scalar.cast(a.low, expr.dtype), scalar.cast(a.high, expr.dtype))
    if op == "*" and a.is_point and not b.is_point:
        return combine(expr, [b, a])
    scaled = op in ("*", "//", "/") and b.is_point
    if op == "-" or (scaled and (constant or 0) < 0):
        low, high = (a.low, a.high) if op == "-" else (a.high, a.low)
        return Interval(scalar.apply(op, low, b.high), scalar.apply(op, high, b.low))
    if scaled or op in ("+", "min", "max"):
        return Interval(scalar.apply(op, a.low, b.low), scalar.apply(op, a.high, b.high))
    return None


def extreme(op: str, candidates: Iterable[PrimExpr]) -> PrimExpr | None:
    """The "min" or the "max". Of candidates that differ by a constant only one is kept; constants go last."""
    kept: list[PrimExpr] = []
    for candidate in candidates:
        for position, other in enumerate(kept):
            if (lead := gap(candidate, other)) is not None:
                kept[position] = scalar.unify(candidate, other)[lead == 0 or (lead < 0) != (op == "min")]
                break
        else:
            kept.append(candidate)
            if len(kept) > _MAX_CANDIDATES:
                return None
    kept.sort(key=lambda expr: isinstance(expr, IntImm))
    return reduce(lambda a, b: scalar.apply(op, a, b), map(simplify, kept))


def union(intervals: Sequence[Interval | None]) -> Interval | None:
    """An interval that holds them all."""
    first = intervals[0]
    known = [each for each in intervals if each]
    if first is None or len(known) < len(intervals):
        return None
    if all(same(each.low, first.low) and same(each.high, first.high) for each in known):
        return first
    low, high = extreme("min", (each.low for each in known)), extreme("max", (each.high for each in known))
    return Interval(low, high) if low and high else None
