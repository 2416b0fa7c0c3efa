"""Kernels of the activation functions."""

import math
from functools import cache
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.elementwise import (
    TRANSCENDENTAL,
    Function,
    elementwise,
    in_parts,
    working_dtype,
)
from relaxscript.interpreter.kernels.gaussian import gelu
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.interpreter.kernels.statistical import total
from relaxscript.interpreter.kernels.unary import one_plus_exp_negative

# Sizes, in elements, at which another way to compute is faster.
_TINY, _TINY_ROW, _LARGE = 512, 32, 8192
# Exponentials up to this magnitude, and their sums, are normal float32 numbers.
_SAFE_EXPONENT = 60
_LARGEST = float(np.finfo(np.float32).max)
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


@cache
def _zero(dtype: np.dtype[Any]) -> Array:
    """Zero, in the form that NumPy handles fastest as an operand."""
    return np.zeros((), dtype)


def _relu(x: Array, out: Array | None = None) -> Array:
    if x.size >= _LARGE and x.dtype.kind == "f":
        # NumPy vectorises `clip` against a number, but not `maximum`.
        return x.clip(0, np.inf, out)
    return np.maximum(x, _zero(x.dtype), out=out)


def _silu(x: Array, out: Array | None = None) -> Array:
    return np.divide(x, one_plus_exp_negative(x), out)


def _gelu_tanh(x: Array, out: Array | None = None) -> Array:
    # (1 + tanh(t)) / 2 is the sigmoid of 2 * t, and exp is faster than tanh.
    scale = 2 * math.sqrt(2 / math.pi)
    inner = x * x
    inner *= 0.044715 * scale
    inner += scale
    inner *= x
    return np.divide(x, one_plus_exp_negative(inner), out)


def _selu(x: Array, out: Array | None = None) -> Array:
    total = np.expm1(np.minimum(x, 0))
    total *= _SELU_ALPHA
    total += _relu(x)
    return np.multiply(total, _SELU_SCALE, out)


elementwise("nn.gelu", gelu, cost=2 * TRANSCENDENTAL)
elementwise("nn.gelu_tanh", _gelu_tanh, cost=2 * TRANSCENDENTAL)
elementwise("nn.relu", _relu)
elementwise("nn.selu", _selu, cost=2 * TRANSCENDENTAL)
elementwise("nn.silu", _silu, cost=TRANSCENDENTAL)


@kernel("nn.leakyrelu", widen=True)
def leakyrelu(data: Array, *, alpha: Any) -> Array:
    # Zero times a slope that is not a finite number of the dtype would be NaN.
    if not (abs(alpha) < _LARGEST if type(alpha) is float else np.isfinite(alpha).all()):
        return np.where(data > 0, data, data * alpha)
    # `np.where` branches on each element, which is several times slower on mixed signs.
    result = np.asarray(np.minimum(data, 0))
    result *= alpha
    result += _relu(data)
    return result


@kernel("nn.prelu", widen=True)
def prelu(data: Array, alpha: Array, *, axis: int) -> Array:
    size = data.shape[axis]
    if alpha.shape not in ((), (1,), (size,)):
        message = f"R.nn.prelu: expected shape ({size},) or (1,) for `alpha`, found {alpha.shape}"
        raise fault("shape-mismatch", message, blame=["alpha", "data"])
    return leakyrelu(data, alpha=alpha.reshape(alpha.size, *[1] * (data.ndim - 1 - axis % data.ndim)))


@kernel("nn.softplus", widen=True)
def softplus(data: Array, *, beta: float, threshold: float) -> Array:
    scaled = data * beta
    smooth = (_relu(scaled) + np.log1p(np.exp(-np.abs(scaled)))) / beta
    return np.where(scaled > threshold, data, smooth)


def _minus_max(x: Array, axis: int, out: Array | None) -> Array:
    """`x` minus its maximum, so that no exponential overflows."""
    shifted: Array = np.subtract(x, np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf), out)
    return shifted


@planner("nn.softmax", writes_out=True, widen=True, rowwise=True)
def softmax(data: Any, *, axis: int) -> Function:
    shape, size = data.shape, math.prod(data.shape)
    axis %= data.ndim
    length = shape[axis]

    def general(x: Array, out: Array | None = None) -> Array:
        # The extremes of the whole are much faster to find than those of each row.
        if size < _LARGE or not -_SAFE_EXPONENT < x.min() <= x.max() < _SAFE_EXPONENT:
            x = out = _minus_max(x, axis, out)
        weights = np.exp(x, out)
        weights /= total(weights, (axis,))
        return weights

    if not (0 < size <= _TINY and length <= _TINY_ROW and axis == data.ndim - 1):
        return in_parts(general, data, TRANSCENDENTAL, whole=[axis])
    ones = np.ones((length, length), working_dtype(data.dtype))

    def tiny(x: Array, out: Array | None = None) -> Array:
        # A call costs more than its arithmetic here, and a product is a cheaper call than a reduction.
        if not np.vdot(x, x) < _SAFE_EXPONENT**2:
            return general(x, out)
        weights = np.exp(x, out)
        weights /= weights.reshape(-1, length).dot(ones).reshape(shape)
        return weights

    return tiny


@kernel("nn.log_softmax", writes_out=True, widen=True)
def log_softmax(data: Array, out: Array | None = None, *, axis: int) -> Array:
    shifted = _minus_max(data, axis, out)
    shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
    return shifted


@kernel("nn.dropout")
def dropout(data: Array) -> tuple[Array, Array]:
    return data, np.ones_like(data)
