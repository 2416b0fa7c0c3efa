"""Kernels that combine tensors element by element."""

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.elementwise import TRANSCENDENTAL, Function, elementwise, stored
from relaxscript.interpreter.kernels.registry import Array


def _dividing(function: Function) -> Function:
    def divide(a: Array, b: Array, out: Array | None = None) -> Array:
        if a.size and not b.all():
            raise fault("division-by-zero", "integer division by zero", blame=["x2"])
        return function(a, b, out=out)

    return divide


def truncated_quotient(a: Array, b: Array, out: Array | None = None) -> Array:
    return np.asarray(np.floor_divide(a - np.fmod(a, b), b, out))


def floored_quotient(a: Array, b: Array, out: Array | None = None) -> Array:
    """As TVM, from the rounded quotient: 1.0 over 0.1 is 10, where NumPy's `//` gives 9."""
    return np.floor(a / b, out)


def floored_remainder(a: Array, b: Array, out: Array | None = None) -> Array:
    return np.asarray(np.subtract(a, floored_quotient(a, b) * b, out))


def _power(a: Array, b: Array, out: Array | None = None) -> Array:
    """Exported models spell squares and cubes as powers, which are ten times as slow as products."""
    if b.size == 1 and b.ndim <= a.ndim and b.dtype == a.dtype and (exponent := b.item()) in (2, 3):
        return np.asarray(np.multiply(a if exponent == 2 else a * a, a, out))
    return np.power(a, b, out)


def _integer_power(a: Array, b: Array, out: Array | None = None) -> Array:
    """A negative power is a fraction, which rounds to zero unless the base is 1 or -1."""
    negative = b < 0
    if not negative.any():
        return np.power(a, b, out)
    if (negative & (a == 0)).any():
        raise fault("division-by-zero", "integer zero to a negative power", blame=["x1", "x2"])
    powers = np.power(a, np.where(negative, b & 1, b))
    return stored(np.where(negative & (a != 1) & (a != -1), 0, powers), out)


def _fused_multiply_add(a: Array, b: Array, c: Array, out: Array | None = None) -> Array:
    return np.asarray(np.add(a * b, c, out))


for _name in ("add", "atan2", "multiply", "subtract"):
    elementwise(_name, getattr(np, _name))
for _name in ("equal", "greater", "greater_equal", "less", "less_equal", "not_equal", "maximum", "minimum"):
    elementwise(_name, getattr(np, _name), boolean=getattr(np, _name))
for _name in ("logical_and", "logical_or", "logical_xor"):
    elementwise(_name, getattr(np, _name), boolean=getattr(np, _name))
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    elementwise(_name, None, integer=getattr(np, _name), boolean=getattr(np, _name))

elementwise("divide", np.divide, integer=_dividing(truncated_quotient))
elementwise("ewise_fma", _fused_multiply_add)
elementwise("floor_divide", floored_quotient, integer=_dividing(np.floor_divide))
elementwise("floor_mod", floored_remainder, integer=_dividing(np.mod))
elementwise("left_shift", None, integer=np.left_shift)
elementwise("log_add_exp", np.logaddexp)
elementwise("mod", np.fmod, integer=_dividing(np.fmod))
elementwise("power", _power, integer=_integer_power, cost=TRANSCENDENTAL)
elementwise("right_shift", None, integer=np.right_shift)
