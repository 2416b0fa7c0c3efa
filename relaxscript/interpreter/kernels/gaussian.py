"""The error function and GELU, which NumPy lacks.

In float32, both follow from the log-odds of the normal distribution, an odd function that a short polynomial
fits. In float64, they are a value from a table plus the integral from its point to the argument.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from relaxscript.interpreter.kernels.conversion import in_blocks
from relaxscript.interpreter.kernels.registry import Array

# log(cdf(x) / cdf(-x)) / x in powers of x squared: a minimax fit on [0, 6] that leaves erf with a relative
# error below 1e-7. Further out it keeps growing, so the results saturate without a clip.
_LOG_ODDS = (
    *(1.595769273, 0.0726686962, -6.782238434e-05, -0.000109563502),
    *(7.746121684e-06, -2.505138303e-07, 3.134527063e-09),
)
# Rank-0 arrays are the operands that a ufunc takes fastest.
_GELU = [np.array(-c, np.float32) for c in _LOG_ODDS]
_ERF = [np.array(c * 2**power / math.sqrt(2), np.float32) for power, c in enumerate(_LOG_ODDS)]
_ONE = np.array(1, np.float32)
_STEPS_A_UNIT = 4096
# In float64, erf is 1 from 6 on, and erfc is 0 from 27.3 on.
_ERF_END, _ERFC_END = 6, 28
# Up to this many elements, a call of `math` for each is faster than the ufuncs.
_FEW = 128


def _odd_polynomial(x: Array, coefficients: list[Array]) -> Array:
    square = x * x
    total: Array = square * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= square
    total += coefficients[0]
    total *= x
    return total


def _erf(x: Array, out: Array | None) -> Array:
    return np.tanh(_odd_polynomial(x, _ERF), out)


def _gelu(x: Array, out: Array | None) -> Array:
    odds = _odd_polynomial(x, _GELU)
    np.exp(odds, odds)
    odds += _ONE
    return np.divide(x, odds, out)


def _one_plus_erf(x: float) -> float:
    """Unlike the sum, this keeps its digits where erf is near -1."""
    return math.erfc(-x)


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


@cache
def _table(function: Callable[[float], float], start: int) -> Array:
    return _each(function, np.arange(start * _STEPS_A_UNIT, _ERF_END * _STEPS_A_UNIT + 1) / _STEPS_A_UNIT)


def _interpolated(function: Callable[[float], float], start: int, x: Array) -> Array:
    """A function that has the slope of erf, and is flat below `start`.

    Over a distance d with the midpoint m, exp(-t**2) integrates to d exp(-m**2) (1 + (2 m**2 - 1) d**2 / 12).
    The next term is below the rounding error.
    """
    if x.size <= _FEW:
        return _each(function, x)
    x = x.clip(start, _ERF_END)
    point = np.rint(x * _STEPS_A_UNIT)
    total: Array = _table(function, start).take((point - start * _STEPS_A_UNIT).astype(np.intp), mode="clip")
    point *= 1 / _STEPS_A_UNIT
    distance = x - point
    exponent = np.add(x, point, x)
    exponent *= exponent
    exponent *= -0.25
    slope = 2 / math.sqrt(math.pi)
    step = np.multiply(exponent, -slope / 6, point)
    step -= slope / 12
    step *= distance
    step *= distance
    step += slope
    step *= distance
    step *= np.exp(exponent, exponent)
    total += step
    return total


def _wide_erf(x: Array, out: Array | None) -> Array:
    return np.copysign(_interpolated(math.erf, -_ERF_END, x), x, out)


def _wide_gelu(x: Array, out: Array | None) -> Array:
    probability = _interpolated(_one_plus_erf, -_ERFC_END, x * math.sqrt(0.5))
    probability *= 0.5
    return np.multiply(x, probability, out)


def erf(x: Array, out: Array | None = None) -> Array:
    """For float32 or float64, of rank 1 or more."""
    return in_blocks(_erf if x.dtype == np.float32 else _wide_erf, x, out)


def gelu(x: Array, out: Array | None = None) -> Array:
    """For float32 or float64, of rank 1 or more."""
    return in_blocks(_gelu if x.dtype == np.float32 else _wide_gelu, x, out)
