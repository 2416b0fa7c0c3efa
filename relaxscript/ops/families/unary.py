"""Ops that map each element of one tensor, and conversions of its dtype."""

from relaxscript.ir import Type
from relaxscript.ops.kinds import DType, Scalar, Tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import require_float


def _any_dtype(x: Tensor) -> Type:
    return x


def _floats(x: Tensor) -> Type:
    require_float(x=x)
    return x


def _predicate(x: Tensor) -> Type:
    return x.with_dtype("bool")


define("abs", _any_dtype, "The magnitude of each element.")
define("acos", _floats, "The inverse cosine of each element, in radians.")
define("acosh", _floats, "The inverse hyperbolic cosine of each element.")
define("asin", _floats, "The inverse sine of each element, in radians.")
define("asinh", _floats, "The inverse hyperbolic sine of each element.")
define("atan", _floats, "The inverse tangent of each element, in radians.")
define("atanh", _floats, "The inverse hyperbolic tangent of each element.")
define("bitwise_not", _any_dtype, "Each element with its bits flipped.")
define("ceil", _any_dtype, "Each element rounded up to a whole number.")
define("cos", _floats, "The cosine of each element, which is in radians.")
define("cosh", _floats, "The hyperbolic cosine of each element.")
define("erf", _floats, "The Gauss error function of each element.")
define("exp", _floats, "e to the power of each element.")
define("floor", _any_dtype, "Each element rounded down to a whole number.")
define("isfinite", _predicate, "Whether each element is neither infinite nor NaN.")
define("isinf", _predicate, "Whether each element is an infinity.")
define("isnan", _predicate, "Whether each element is NaN.")
define("log", _floats, "The natural logarithm of each element.")
define("logical_not", _any_dtype, "Whether each element is zero, in the operand's dtype.")
define("negative", _any_dtype, "Each element with its sign changed.")
define("round", _any_dtype, "Each element rounded to the nearest whole number, halves to the even one.")
define("rsqrt", _floats, "One over the square root of each element.")
define("sigmoid", _floats, "The logistic function `1 / (1 + exp(-x))` of each element.")
define("sign", _any_dtype, "-1, 0 or 1, by the sign of each element.")
define("sin", _floats, "The sine of each element, which is in radians.")
define("sinh", _floats, "The hyperbolic sine of each element.")
define("sqrt", _floats, "The square root of each element.")
define("square", _any_dtype, "Each element times itself.")
define("tan", _floats, "The tangent of each element, which is in radians.")
define("tanh", _floats, "The hyperbolic tangent of each element.")
define("trunc", _any_dtype, "Each element rounded towards zero to a whole number.")


@op("clip")
def clip(x: Tensor, min: Scalar, max: Scalar) -> Type:
    """Each element brought into the range from `min` to `max`."""
    return x


@op("astype")
def astype(x: Tensor, dtype: DType) -> Type:
    """The elements converted to another dtype; floats become integers by dropping their fraction."""
    return x.with_dtype(dtype)


@op("wrap_param")
def wrap_param(data: Tensor, dtype: DType = "float32") -> Type:
    """A model's parameter, converted to `dtype` if it has another."""
    return data.with_dtype(dtype)
