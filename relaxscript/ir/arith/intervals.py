"""Interval arithmetic on integers, and what the integer dtypes can hold."""

from __future__ import annotations

from functools import lru_cache

from relaxscript.ir import dtypes, scalar

# The least and the greatest value, both included.
Interval = tuple[int, int]


@lru_cache(maxsize=1024)
def is_integral(dtype: str) -> bool:
    """Whether it is an integer or a bool of one lane."""
    found = dtypes.lookup(dtype)
    return found is not None and found.kind in ("int", "uint", "bool") and found.lanes == 1


@lru_cache(maxsize=1024)
def of_dtype(dtype: str) -> Interval:
    """The values of an integer or bool dtype."""
    values = dtypes.integer_range(dtype)
    return values.start, values.stop - 1


def fits(interval: Interval, dtype: str) -> bool:
    least, greatest = of_dtype(dtype)
    return least <= interval[0] and interval[1] <= greatest


def wrap(value: int, dtype: str) -> int:
    """The value of the dtype that has the same low bits."""
    least, greatest = of_dtype(dtype)
    return (value - least) % (greatest - least + 1) + least


def product(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def decide(op: str, difference: Interval) -> bool | None:
    """The outcome of comparing two integers whose difference lies in the interval, if it never varies."""
    low, high = difference
    signs = [-1] * (low < 0) + [0] * (low <= 0 <= high) + [1] * (high > 0)
    outcomes = {scalar.COMPARISONS[op](sign, 0) for sign in signs}
    return outcomes.pop() if len(outcomes) == 1 else None


def apply(op: str, a: Interval, b: Interval) -> Interval | None:
    """Bounds on a binary operator's result before it wraps around, or None if none are known.

    Division by zero has no result, so zero is left out of a divisor's interval.
    """
    if op in ("min", "max"):
        return scalar.BINARY[op](a[0], b[0]), scalar.BINARY[op](a[1], b[1])
    if op in ("//", "/"):
        divide = scalar.truncated_divide if op == "/" else scalar.BINARY[op]
        divisors = [y for y in (*b, -1, 1) if y and b[0] <= y <= b[1]]
        corners = [divide(x, y) for x in a for y in divisors]
        return (min(corners), max(corners)) if corners else None
    if op == "%":  # It has the sign of the divisor.
        high = max(b[1] - 1, 0)
        return min(b[0] + 1, 0), min(high, a[1]) if a[0] >= 0 else high
    if op == "truncmod":  # It has the sign of the dividend.
        reach = max(abs(b[0]), abs(b[1]), 1) - 1
        return max(min(a[0], 0), -reach), min(max(a[1], 0), reach)
    if op == "bitwise_and" and (masks := [high for low, high in (a, b) if low >= 0]):
        return 0, min(masks)
    if op in ("bitwise_or", "bitwise_xor") and min(a[0], b[0]) >= 0:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    if op in ("shift_left", "shift_right") and 0 <= b[0] <= b[1] < 64:
        powers = 1 << b[0], 1 << b[1]
        return product(a, powers) if op == "shift_left" else apply("//", a, powers)
    return None
