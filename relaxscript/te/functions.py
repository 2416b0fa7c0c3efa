"""Mathematical functions, on scalars and on each element of a tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript.builder.tir import intrinsic
from relaxscript.diagnostics import fault
from relaxscript.ir import PrimExpr, dtypes, scalar
from relaxscript.te.expressions import Scalar, lift


def _of_floats(name: str) -> Callable[[Any], Any]:
    def operation(x: Any) -> PrimExpr:
        if not dtypes.is_float(dtype := scalar.convert(x).dtype):
            raise fault("dtype-mismatch", f"te.{name}: expected a float, found {dtype}", help="use .astype")
        return intrinsic(name, x)

    return partial(lift, operation, name)


exp, log, sqrt, erf = map(_of_floats, ("exp", "log", "sqrt", "erf"))
sin, cos, tanh, sigmoid = map(_of_floats, ("sin", "cos", "tanh", "sigmoid"))


def const(value: float, dtype: str = "int32") -> Scalar:
    return Scalar(scalar.literal(value, dtype))


def if_then_else(condition: Any, then: Any, otherwise: Any) -> Any:
    """Only the chosen branch is computed, so the other may index out of range."""
    return lift(scalar.select, "where", condition, then, otherwise)
