"""The activation functions of `R.nn`."""

from relaxscript.ir import Expr, TupleType, Type
from relaxscript.ops import layout_rules
from relaxscript.ops.families.unary import clip
from relaxscript.ops.kinds import Float, Int, Tensor
from relaxscript.ops.record import define, helper, op
from relaxscript.ops.rules import normal_axis, require_float
from relaxscript.ops.traits import Folding, Sharing


def _floats(data: Tensor) -> Type:
    require_float(data=data)
    return data


def _along_axis(data: Tensor, axis: Int = -1) -> Type:
    if data.ndim != -1:
        require_float(data=data)
        normal_axis(axis, data.ndim)
    return data


define(
    "nn.gelu",
    _floats,
    "Each element times the standard normal probability of a value below it.",
    layout=layout_rules.SAME_AXES,
)
define("nn.gelu_tanh", _floats, "GELU in its approximation by `tanh`.", layout=layout_rules.SAME_AXES)
define(
    "nn.selu", _floats, "The scaled exponential linear unit of each element.", layout=layout_rules.SAME_AXES
)
define("nn.silu", _floats, "Each element times its sigmoid.", layout=layout_rules.SAME_AXES)
define(
    "nn.softmax",
    _along_axis,
    "Exponentials, scaled to sum to one along an axis.",
    layout=layout_rules.SAME_AXES,
)
define(
    "nn.log_softmax",
    _along_axis,
    "The logarithm of the softmax along an axis.",
    layout=layout_rules.SAME_AXES,
)


@op("nn.relu", layout=layout_rules.SAME_AXES)
def relu(data: Tensor) -> Type:
    """The tensor with zero for its negative elements."""
    return data


@helper("nn.relu6")
def relu6(data: Expr) -> Expr:
    """Each element brought into the range from 0 to 6: `R.clip(data, 0, 6)`."""
    return clip(data, 0, 6)


@op("nn.leakyrelu", layout=layout_rules.SAME_AXES)
def leakyrelu(data: Tensor, alpha: Float = 0.01) -> Type:
    """The tensor with its negative elements scaled by `alpha`."""
    return _floats(data)


@op("nn.prelu", layout=layout_rules.SAME_AXES)
def prelu(data: Tensor, alpha: Tensor, axis: Int = 1) -> Type:
    """The tensor with its negative elements scaled by `alpha`, which has a slope for each index of `axis`."""
    return _along_axis(data, axis)


@op("nn.softplus", layout=layout_rules.SAME_AXES)
def softplus(data: Tensor, beta: Float = 1.0, threshold: Float = 20.0) -> Type:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    return _floats(data)


@op("nn.dropout", sharing=Sharing.IDENTITY, folding=Folding.NEVER, layout=layout_rules.SAME_AXES)
def dropout(data: Tensor, rate: Float = 0.5) -> Type:
    """Dropout as it is at inference: the unchanged tensor, and a mask of ones."""
    return TupleType([data, data])
