"""Rounding to a narrow float without leaving float32: an op that only plans use, and no script can name."""

from functools import partial

import numpy as np

from relaxscript.interpreter.kernels.conversion import in_blocks
from relaxscript.interpreter.kernels.elementwise import PASS, Function, in_parts, stored
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.ir import TensorType, Type
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops import Op
from relaxscript.ops.kinds import DType, Tensor

# Elements from which rounding by arithmetic is faster than converting there and back.
_WORTH_ARITHMETIC = 2048
# The bits of a float32: its exponent, and float16's least and greatest normal powers of two.
_EXPONENT, _LOWEST_POWER, _HIGHEST_POWER = (
    np.array(value, np.float32).view(np.int32) for value in (np.inf, 2.0**-14, 2.0**15)
)
_EPSILON = np.array(2.0**-10, np.float32)


def _type_rule(x: Tensor, dtype: DType) -> Type:
    """Each element of a float32 tensor as the nearest value of `dtype`."""
    return x


ROUND_TO = Op("round_to", _type_rule)


@planner(ROUND_TO.name, writes_out=True, rowwise=True)
def round_to(x: TensorType, *, dtype: str) -> Function:
    return in_parts(partial(_round, numpy_dtype(dtype)), x, 4 * PASS)


def _round(dtype: np.dtype[np.generic], x: Array, out: Array | None = None) -> Array:
    if dtype == np.float16 and x.size >= _WORTH_ARITHMETIC:
        return in_blocks(_round_to_half, x, out)
    return stored(x.astype(dtype).astype(np.float32), out)


def _round_to_half(x: Array, out: Array | None) -> Array:
    """Divide by the spacing of float16 around each element, round to a whole number, and multiply back."""
    powers = np.bitwise_and(x.view(np.int32), _EXPONENT)
    may_overflow = powers.max() >= _HIGHEST_POWER
    spacing = powers.clip(_LOWEST_POWER, _HIGHEST_POWER, powers).view(np.float32)
    spacing *= _EPSILON
    rounded: Array = np.divide(x, spacing, out)
    np.rint(rounded, rounded)
    rounded *= spacing
    if may_overflow:
        # This takes float16's largest number to float32's, so that any larger one becomes infinite.
        rounded *= 2.0**112
        rounded *= 2.0**-112
    return rounded
