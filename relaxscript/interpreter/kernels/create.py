"""Kernels that make a tensor from a pattern."""

from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ir.constants import numpy_dtype


@kernel("zeros", "zeros_like")
def zeros(_: Any, *, result: Any) -> Array:
    return np.zeros(result.shape, numpy_dtype(result.dtype))


@kernel("ones", "ones_like")
def ones(_: Any, *, result: Any) -> Array:
    return np.ones(result.shape, numpy_dtype(result.dtype))


@kernel("full", "full_like")
def full(_: Any, fill_value: Array, *, result: Any) -> Array:
    return np.full(result.shape, convert(fill_value, numpy_dtype(result.dtype)))


@kernel("eye")
def eye(n: int, m: int, k: int, *, result: Any) -> Array:
    return np.eye(n, m, k, numpy_dtype(result.dtype))


@kernel("eye_like")
def eye_like(x: Array, k: int, *, result: Any) -> Array:
    return eye(x.shape[0], x.shape[1], k, result=result)


@kernel("arange")
def arange(start: float, end: float, step: float, *, result: Any) -> Array:
    values = np.arange(result.shape[0]) * step + start
    return values.astype(numpy_dtype(result.dtype), copy=False)


@kernel("hamming_window")
def hamming_window(size: int, periodic: bool, alpha: float, beta: float, *, dtype: str) -> Array:
    angles = np.linspace(0, 2 * np.pi, size, endpoint=not periodic)
    return (alpha - beta * np.cos(angles) if size > 1 else np.ones(1)).astype(numpy_dtype(dtype))


def _keep_side(x: Array, k: int, lower: bool) -> Array:
    if not x.size:
        return x.copy()
    rows, columns = x.shape[-2:]
    below = np.tri(rows, columns, min(max(k, -rows), columns), dtype=bool)
    zero = np.zeros((), x.dtype)
    return np.where(below, x, zero) if lower else np.where(below, zero, x)


@kernel("tril")
def tril(x: Array, k: int) -> Array:
    return _keep_side(x, k, lower=True)


@kernel("triu")
def triu(x: Array, k: int) -> Array:
    return _keep_side(x, k - 1, lower=False)
