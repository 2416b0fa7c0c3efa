"""Undefined elements through Relax ops.

No op has a rule for this. The op runs again with other values in the undefined elements, and whatever
changes in its result is undefined too. So a slice or a mask that drops the padding gives a defined tensor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error, Span
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.undefined import Holes, Origin
from relaxscript.ir import dtypes

_TRIALS = 3


def _filled(array: Array, mask: Array | None, trial: int) -> Array:
    """NaN spreads through arithmetic, and the two extremes decide comparisons."""
    dtype = array.dtype.name
    if dtypes.is_float(dtype):
        others: Any = np.array((np.nan, np.inf, -np.inf)[trial], np.float32)
    else:
        ends = dtypes.integer_range(dtype)
        others = (array == 0, np.array(ends[-1]), np.array(ends[0]))[trial]
    return np.where(True if mask is None else mask, others.astype(array.dtype), array)


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def propagate(function: Callable[..., Any], span: Span | None, *operands: Any, **out: Array) -> Any:
    arrays = list(undefined.arrays_in(operands))
    found = {id(array): holes for array in arrays if (holes := undefined.holes_in(array))}
    if not found:
        return function(*operands, **out)
    result = function(*operands)
    outputs = list(undefined.arrays_in(result))
    if outputs and values.owners(outputs) <= values.owners(arrays):
        # A view shares the state of its operand.
        return result
    holes = next(iter(found.values()))
    ndim = next(array.ndim for array in arrays if id(array) in found)
    origin: Origin = holes.origin((0,) * ndim if holes.mask is None else undefined.first(holes.mask))

    def varied(value: Any, trial: int) -> Any:
        if type(value) is tuple:
            return tuple(varied(item, trial) for item in value)
        return _filled(value, found[id(value)].mask, trial) if id(value) in found else value

    masks = [np.zeros(output.shape, bool) for output in outputs]
    for trial in range(_TRIALS):
        try:
            other = function(*varied(operands, trial))
        except Error:
            raise origin.reaching("an index or a size", span) from None
        if values.signature([other]) != values.signature([result]):
            raise origin.reaching("a shape", span)
        for mask, output, changed in zip(masks, outputs, undefined.arrays_in(other), strict=True):
            mask |= _bits(output) != _bits(changed)
    for mask, output in zip(masks, outputs, strict=True):
        if mask.any():
            undefined.mark(output, Holes(mask, lambda _: origin))
    return result
