"""What each operator and intrinsic does to arrays and to NumPy scalars, as C does it."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.binary import floored_quotient, floored_remainder, truncated_quotient
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.elementwise import stored, working_dtype
from relaxscript.interpreter.kernels.gaussian import erf
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.kernels.unary import rsqrt, sigmoid
from relaxscript.ir import dtypes, scalar
from relaxscript.ir.constants import numpy_dtype

Function = Callable[..., Any]


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _leading_zeros(x: Array) -> Array:
    bits = _unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return np.asarray(np.bitwise_count(~bits))


def _fixed_point_product(x: Array, y: Array, fraction_bits: Array, shift: Array) -> Array:
    """`x * y * 2**(shift - fraction_bits)`, with halves rounded up."""
    x, y, fraction_bits, shift = (operand.astype(np.int64) for operand in (x, y, fraction_bits, shift))
    right = fraction_bits + np.maximum(-shift, 0)
    product = (x << np.maximum(shift, 0)) * y
    return np.asarray((product + (1 << (right - 1))) >> right)


_SAME_NAME = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "copysign", "cos", "cosh", "exp"),
    *("exp2", "floor", "fmod", "hypot", "isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2"),
    *("nextafter", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
)
# These take `out=`, and give their result's dtype.
_EVERY_KIND: dict[str, Function] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "truncmod": np.fmod,
    "fabs": np.abs,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}
_FLOAT: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_NAME},
    "/": np.divide,
    "//": floored_quotient,
    "%": floored_remainder,
    "pow": np.power,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "reciprocal": np.reciprocal,
    "round": np.rint,
    "nearbyint": np.rint,
    "erf": erf,
    "rsqrt": rsqrt,
    "sigmoid": sigmoid,
}
_INTEGER: dict[str, Function] = {
    "/": truncated_quotient,
    "//": np.floor_divide,
    "fmax": np.maximum,
    "fmin": np.minimum,
    "%": np.mod,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
}
# These take only their operands.
_FLOAT_FORMULAS: dict[str, Function] = {
    "round_away": lambda x: (
        np.trunc(x) + np.trunc((x - np.trunc(x)) * 2, where=np.isfinite(x), out=np.zeros_like(x))
    ),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "exp10": lambda x: np.power(10, x),
    "fma": lambda a, b, c: a.astype(np.float64) * b + c,
    "ldexp": lambda x, power: np.ldexp(x, power.astype(np.int32)),
}
_INTEGER_FORMULAS: dict[str, Function] = {
    **dict.fromkeys(("popcount", "ctpop"), lambda x: np.bitwise_count(_unsigned(x))),
    "clz": _leading_zeros,
    "q_multiply_shift": _fixed_point_product,
}
_ARITY = {"fma": 3, "q_multiply_shift": 4, "ldexp": 2, "//": 2, "%": 2, "/": 2}
# On NumPy scalars, an operator is ten times as fast as its ufunc.
_OPERATORS: dict[Function, Function] = {
    **{_EVERY_KIND[name]: scalar.BINARY[name] for name in ("+", "-", "*", *scalar.COMPARISONS)},
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.mod: operator.mod,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.logical_not: operator.invert,
    np.maximum: lambda a, b: b if a < b or b != b else a,
    np.minimum: lambda a, b: b if a > b or b != b else a,
}
SHIFTS = ("shift_left", "shift_right")


@cache
def on_arrays(name: str, operands: tuple[str, ...], dtype: str) -> Function | None:
    """The function for these dtypes when at least one operand is an array, or None. It takes `out=`."""
    target = numpy_dtype(dtype)
    if name == "Cast":
        return lambda x, out=None: stored(convert(x, target), out)
    if name == "reinterpret":
        fits = [numpy_dtype(operand).itemsize for operand in operands] == [target.itemsize]
        return (lambda x, out=None: stored(x.view(target), out)) if fits else None
    if not operands:
        return None
    real = dtypes.is_float(operands[0]) or not (name in _EVERY_KIND or name in _INTEGER | _INTEGER_FORMULAS)
    direct = _EVERY_KIND.get(name) or (_FLOAT if real else _INTEGER).get(name)
    function = direct or (_FLOAT_FORMULAS if real else _INTEGER_FORMULAS).get(name)
    if function is None or len(operands) != getattr(function, "nin", _ARITY.get(name, 1)):
        return None
    logical = name in ("and", "or", "not") or name.startswith("bitwise")
    if real:
        working = [working_dtype(x if dtypes.is_float(x) else "float64") for x in operands]
    else:
        working = [working_dtype("uint8" if x == "bool" and not logical else x) for x in operands]
    native = all(w == numpy_dtype(x) == working[0] for w, x in zip(working, operands, strict=True))
    if direct and native and direct(*(np.ones(1, w) for w in working)).dtype == target:
        return direct
    if not real and len(operands) == 2:
        working[1] = working[0]

    def widened(*values: Any, out: Array | None = None) -> Array:
        result = function(*map(convert, map(np.asarray, values), working))
        return stored(convert(result, target), out)

    return widened


@cache
def on_scalars(name: str, operands: tuple[str, ...], dtype: str) -> Function | None:
    function = on_arrays(name, operands, dtype)
    if function is None or isinstance(function, np.ufunc):
        return function and _OPERATORS.get(function, function)
    if name == "Cast" and dtype in dtypes.COMMON and not dtypes.is_float(operands[0]):
        return numpy_dtype(dtype).type if operands[0] in dtypes.COMMON else lambda x: function(x)[()]
    return lambda *values: function(*(np.array(value, ndmin=1) for value in values))[0]


def valid_right_operands(name: str, dtype: str) -> Callable[[Any], Any] | None:
    """For a division or a shift, the test that a right operand is one for which C defines it."""
    if dtypes.is_float(dtype):
        return None
    if name in SHIFTS:
        bits = dtypes.info(dtype).bits
        return lambda count: (count >= 0) & (count < bits)
    return (lambda divisor: divisor != 0) if name in scalar.DIVISIONS else None


def ufunc(name: str) -> np.ufunc:
    """The ufunc of an operator that can reduce."""
    found = _EVERY_KIND.get(name) or _INTEGER[name]
    assert isinstance(found, np.ufunc)
    return found


def is_known(name: str) -> bool:
    tables = _EVERY_KIND, _FLOAT, _INTEGER, _FLOAT_FORMULAS, _INTEGER_FORMULAS, ("Cast", "reinterpret")
    return any(name in table for table in tables)
