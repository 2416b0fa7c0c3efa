"""Kernels that map each element of one tensor."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.elementwise import PASS, TRANSCENDENTAL, Function, elementwise, in_parts
from relaxscript.interpreter.kernels.gaussian import erf
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import dtypes
from relaxscript.ir.constants import numpy_dtype


def rsqrt(x: Array, out: Array | None = None) -> Array:
    root = np.sqrt(x, out)
    return np.reciprocal(root, root)


def one_plus_exp_negative(x: Array) -> Array:
    """The denominator of the sigmoid, as a new array."""
    total = np.negative(x)
    np.exp(total, total)
    total += 1
    return total


def sigmoid(x: Array, out: Array | None = None) -> Array:
    return np.reciprocal(one_plus_exp_negative(x), out)


for _name in ("abs", "isfinite", "isinf", "isnan", "negative", "sign", "sqrt", "square"):
    elementwise(_name, getattr(np, _name))
for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "exp", "log", "sin", "sinh"):
    elementwise(_name, getattr(np, _name), cost=TRANSCENDENTAL)

elementwise("bitwise_not", None, integer=np.invert, boolean=np.invert)
elementwise("ceil", np.ceil, integer=np.positive)
elementwise("erf", erf, cost=2 * TRANSCENDENTAL)
elementwise("floor", np.floor, integer=np.positive)
elementwise("logical_not", np.logical_not, boolean=np.logical_not)
elementwise("round", np.rint, integer=np.positive)
elementwise("rsqrt", rsqrt)
elementwise("sigmoid", sigmoid, cost=TRANSCENDENTAL)
elementwise("tan", np.tan, cost=TRANSCENDENTAL)
elementwise("tanh", np.tanh, cost=TRANSCENDENTAL)
elementwise("trunc", np.trunc, integer=np.positive)


@lru_cache(maxsize=256, typed=True)
def _bound(value: float, dtype: np.dtype[Any]) -> Array:
    """The nearest to a bound that the dtype has: an infinite one leaves integers as they are."""
    if dtypes.is_integer(dtype.name) and not math.isnan(value):
        values = dtypes.integer_range(dtype.name)
        value = min(max(value, values[0]), values[-1])
    return np.array(value).astype(dtype)


def _clip(x: Array, low: float, high: float, out: Array | None = None) -> Array:
    # In TVM the lower bound wins where the two cross, and in NumPy the upper.
    clipped = x.clip(_bound(low, x.dtype), _bound(max(high, low), x.dtype), out)
    return np.asarray(clipped, x.dtype)


@planner("clip", writes_out=True, widen=True, rowwise=True)
def clip(x: Any, low: float, high: float) -> Function:
    return in_parts(_clip, x, PASS)


@kernel("astype")
def astype(x: Array, *, dtype: str) -> Array:
    converted = wrap_param(x, dtype=dtype)
    return x.copy() if converted is x else converted


@kernel("wrap_param")
def wrap_param(data: Array, *, dtype: str) -> Array:
    return convert(data, numpy_dtype(dtype))
