"""The error function and GELU. In float32 they need no SciPy, which is slow to import and to run.

Both follow from the log-odds of the normal distribution, an odd function that a short polynomial fits.
"""

import math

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


def erf(x: Array, out: Array | None = None) -> Array:
    """For float32 or float64, of rank 1 or more."""
    if x.dtype == np.float32:
        return in_blocks(_erf, x, out)
    from scipy import special

    return np.asarray(special.erf(x, out=out))


def gelu(x: Array, out: Array | None = None) -> Array:
    """For float32 or float64, of rank 1 or more."""
    if x.dtype == np.float32:
        return in_blocks(_gelu, x, out)
    from scipy import special

    return np.asarray(np.multiply(x, special.ndtr(x), out))
