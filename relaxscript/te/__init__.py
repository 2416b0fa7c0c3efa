"""Tensor expressions: kernels written as a formula for one element, for `nn.tensor_expr_op`."""

from relaxscript.te.expressions import Scalar, Tensor, compute, max, min, power, reduce_axis, sum
from relaxscript.te.functions import const, cos, erf, exp, if_then_else, log, sigmoid, sin, sqrt, tanh

__all__ = [
    "Scalar", "Tensor", "compute", "const", "cos", "erf", "exp", "if_then_else", "log", "max", "min",
    "power", "reduce_axis", "sigmoid", "sin", "sqrt", "sum", "tanh",
]  # fmt: skip
