"""Kernels of the activation functions."""

import math
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.elementwise import elementwise
from relaxscript.interpreter.kernels.gaussian import gelu
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.interpreter.kernels.unary import one_plus_exp_negative

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _relu(x: Array, out: Array | None = None) -> Array:
    return np.maximum(x, 0, out=out)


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


elementwise("nn.gelu", gelu)
elementwise("nn.gelu_tanh", _gelu_tanh)
elementwise("nn.relu", _relu)
elementwise("nn.selu", _selu)
elementwise("nn.silu", _silu)


@kernel("nn.leakyrelu", widen=True)
def leakyrelu(data: Array, *, alpha: Any) -> Array:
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


def _below_peak(x: Array, axis: int, out: Array | None) -> Array:
    """`x` less its maximum, so that no exponential overflows."""
    return np.subtract(x, np.maximum.reduce(x, axis, None, None, True, -np.inf), out)


@kernel("nn.softmax", writes_out=True, widen=True)
def softmax(data: Array, out: Array | None = None, *, axis: int) -> Array:
    weights = _below_peak(data, axis, out)
    np.exp(weights, weights)
    weights /= np.add.reduce(weights, axis, None, None, True)
    return weights


@kernel("nn.log_softmax", writes_out=True, widen=True)
def log_softmax(data: Array, out: Array | None = None, *, axis: int) -> Array:
    shifted = _below_peak(data, axis, out)
    shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
    return shifted


@kernel("nn.dropout", view=True)
def dropout(data: Array) -> tuple[Array, Array]:
    return data, np.ones_like(data)
