"""Whether two sets of outputs agree, and if not, where they differ most."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import dtypes

# Default relative tolerances: several units in the last place, since sums may be added in another order.
_RELATIVE = {"float64": 1e-7, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
# For floats of eight bits or fewer.
_RELATIVE_FOR_SMALL_FLOATS = 0.15
_FLOAT16_STEP = 2.0**-23


class Tolerance(NamedTuple):
    """An element agrees if `|found - expected| <= atol + rtol * |expected|`.

    By default `rtol` suits the dtype, and `atol` is `rtol` times the median magnitude of what is expected,
    so that small outputs do not all agree. Integers get no `rtol`.
    """

    rtol: float | None = None
    atol: float | None = None


class Comparison(NamedTuple):
    output: str
    # None if the two agree.
    problem: str | None
    largest_error: float = 0
    # How many elements differ.
    wrong: int = 0
    # Whether they agree only because the rounding allowance is as large as the values, which proves nothing.
    drowned: bool = False


def compare(
    found: Mapping[str, Array],
    expected: Mapping[str, Array],
    tolerance: Tolerance,
    sides: tuple[str, str] = ("found", "expected"),
    rounding: Mapping[str, Array] | None = None,
) -> list[Comparison]:
    """A comparison for each output. `sides` is what the messages call the two.

    rounding: for each output, how much further off each element may be.
    """
    if found.keys() != expected.keys():
        counts = [
            f"{side} {', '.join(list(arrays)[:8]) or 'none'}"
            for side, arrays in zip(sides, (found, expected), strict=True)
        ]
        return [Comparison("output", f"the outputs are not the same ones: {counts[1]}; {counts[0]}")]
    with np.errstate(all="ignore"):
        return [
            Comparison(name, *_judge(found[name], array, tolerance, sides, rounding[name] if rounding else 0))
            for name, array in expected.items()
        ]


def _judge(
    found: Array, expected: Array, tolerance: Tolerance, sides: tuple[str, str], rounding: Array | float
) -> tuple[str | None, float, int]:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{sides[1]} {expected.dtype} {expected.shape}, {sides[0]} {found.dtype} {found.shape}", 0, 0
    shape, dtype = found.shape, found.dtype.name
    found, expected = found.ravel(), expected.ravel()
    if dtypes.is_float(dtype):
        got, wanted = found.astype(np.float64), expected.astype(np.float64)
        finite = np.isfinite(wanted)
        errors = np.abs(got - wanted)
        errors[np.isnan(errors)] = np.inf
        errors[(got == wanted) | (np.isnan(got) & np.isnan(wanted))] = 0
        allowed = _allowed(np.where(finite, np.abs(wanted), 0), dtype, tolerance)
    else:
        # Unsigned arithmetic wraps to the exact distance, where float64 would round large integers.
        high, low = np.maximum(found, expected), np.minimum(found, expected)
        errors = (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)
        allowed = np.full(errors.shape, tolerance.atol or 0.0)
    allowed = allowed + np.ravel(rounding)
    wrong, largest = errors > allowed, float(errors.max(initial=0))
    if not wrong.any():
        return None, largest, 0
    worst = int(np.argmax(np.where(wrong, errors - allowed, -1)))
    index = [int(i) for i in np.unravel_index(worst, shape)]
    return (
        (
            f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements differ; the worst is at {index}: "
            f"{sides[1]} {expected[worst]!s}, {sides[0]} {found[worst]!s} "
            f"(off by {errors[worst]:.3g}, allowed {allowed[worst]:.3g})"
        ),
        largest,
        int(np.count_nonzero(wrong)),
    )


def varies(finite: Array) -> bool:
    """Whether these elements are not all equal, within the default tolerance."""
    if not dtypes.is_float(finite.dtype.name):
        return bool(finite.min() != finite.max())
    ends = np.array([finite.min(), finite.max()], np.float64)
    return bool(ends[1] - ends[0] > _allowed(np.abs(ends), finite.dtype.name, Tolerance()).max())


def typical_size(magnitudes: Array) -> float:
    """The median of those that are neither zero nor infinite."""
    usual = magnitudes[(magnitudes > 0) & np.isfinite(magnitudes)]
    return float(np.median(usual)) if usual.size else 0.0


def in_effect(tolerance: Tolerance, expected: Array) -> tuple[float, float]:
    """`rtol` and `atol` for an output, with the defaults worked out."""
    if not dtypes.is_float(expected.dtype.name):
        return 0.0, tolerance.atol or 0.0
    return _with_defaults(np.abs(expected.astype(np.float64)), expected.dtype.name, tolerance)


def _allowed(magnitudes: Array, dtype: str, tolerance: Tolerance) -> Array:
    rtol, atol = _with_defaults(magnitudes, dtype, tolerance)
    return atol + rtol * magnitudes


def _with_defaults(magnitudes: Array, dtype: str, tolerance: Tolerance) -> tuple[float, float]:
    rtol, atol = tolerance
    if rtol is None:
        rtol = _RELATIVE.get(dtype, _RELATIVE_FOR_SMALL_FLOATS)
    if atol is None:
        # Capped, as the median of a masked tensor is the mask's huge value.
        atol = rtol * min(typical_size(magnitudes), 10)
        # Near zero, float16 has steps that are coarser than any relative tolerance.
        atol += _FLOAT16_STEP * (dtype == "float16")
    return rtol, atol
