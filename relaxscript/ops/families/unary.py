"""Ops that map each element of one tensor, and conversions of its dtype."""

from functools import partial

from relaxscript.ir import Type
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import DType, Scalar, Tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import require_float
from relaxscript.ops.traits import Sharing


def _any_dtype(x: Tensor) -> Type:
    return x


def _floats(x: Tensor) -> Type:
    require_float(x=x)
    return x


def _predicate(x: Tensor) -> Type:
    return x.with_dtype("bool")


_define = partial(define, layout=layout_rules.SAME_AXES)
_define("abs", _any_dtype, "The magnitude of each element.")
_define(
    "acos",
    _floats,
    "The inverse cosine of each element, in radians.",
    domains=[domains.needs(domains.WITHIN_ONE)],
)
_define(
    "acosh",
    _floats,
    "The inverse hyperbolic cosine of each element.",
    domains=[domains.needs(domains.ABOVE_ONE)],
)
_define(
    "asin",
    _floats,
    "The inverse sine of each element, in radians.",
    domains=[domains.needs(domains.WITHIN_ONE)],
)
_define("asinh", _floats, "The inverse hyperbolic sine of each element.")
_define("atan", _floats, "The inverse tangent of each element, in radians.")
_define(
    "atanh",
    _floats,
    "The inverse hyperbolic tangent of each element.",
    domains=[domains.needs(domains.WITHIN_ONE)],
)
_define("bitwise_not", _any_dtype, "Each element with its bits flipped.")
_define("ceil", _any_dtype, "Each element rounded up to a whole number.")
_define("cos", _floats, "The cosine of each element, which is in radians.")
_define("cosh", _floats, "The hyperbolic cosine of each element.")
_define("erf", _floats, "The Gauss error function of each element.")
_define("exp", _floats, "e to the power of each element.")
_define("floor", _any_dtype, "Each element rounded down to a whole number.")
_define("isfinite", _predicate, "Whether each element is neither infinite nor NaN.")
_define("isinf", _predicate, "Whether each element is an infinity.")
_define("isnan", _predicate, "Whether each element is NaN.")
_define("log", _floats, "The natural logarithm of each element.", domains=[domains.needs(domains.POSITIVE)])
_define("logical_not", _any_dtype, "Whether each element is zero, in the operand's dtype.")
_define("negative", _any_dtype, "Each element with its sign changed.")
_define("round", _any_dtype, "Each element rounded to the nearest whole number, halves to the even one.")
_define(
    "rsqrt", _floats, "One over the square root of each element.", domains=[domains.needs(domains.POSITIVE)]
)
_define("sigmoid", _floats, "The logistic function `1 / (1 + exp(-x))` of each element.")
_define("sign", _any_dtype, "-1, 0 or 1, by the sign of each element.")
_define("sin", _floats, "The sine of each element, which is in radians.")
_define("sinh", _floats, "The hyperbolic sine of each element.")
_define(
    "sqrt",
    _floats,
    "The square root of each element.",
    domains=[domains.keeps_sign, domains.needs(domains.POSITIVE)],
)
_define("square", _any_dtype, "Each element times itself.")
_define("tan", _floats, "The tangent of each element, which is in radians.")
_define("tanh", _floats, "The hyperbolic tangent of each element.")
_define("trunc", _any_dtype, "Each element rounded towards zero to a whole number.")


@op("clip", layout=layout_rules.SAME_AXES)
def clip(x: Tensor, min: Scalar, max: Scalar) -> Type:
    """Each element brought into the range from `min` to `max`."""
    return x


@op("astype", converts=True, layout=layout_rules.SAME_AXES, domains=[domains.rearranges])
def astype(x: Tensor, dtype: DType) -> Type:
    """The elements converted to another dtype; floats become integers by dropping their fraction."""
    return x.with_dtype(dtype)


@op("wrap_param", sharing=Sharing.IDENTITY, domains=[domains.rearranges])
def wrap_param(data: Tensor, dtype: DType = "float32") -> Type:
    """A model's parameter, converted to `dtype` if it has another."""
    return data.with_dtype(dtype)
