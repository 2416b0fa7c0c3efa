"""What elementwise kernels share: the dtype to compute in, and the shortest way to call a function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.ir import TensorType, dtypes
from relaxscript.ir.constants import numpy_dtype

# Takes arrays of one rank or more, and `out=`, as a ufunc does.
Function = Callable[..., Array]
# Elements up to which copying them costs less than setting up a broadcast.
_TINY = 256


def working_dtype(dtype: str) -> np.dtype[Any]:
    """The NumPy dtype in which arithmetic on this one is done."""
    kind, bits, _, _ = dtypes.info(dtype)
    if kind == "float" and bits < 32:
        return np.dtype(np.float32)
    return np.dtype(np.int8) if bits < 8 else numpy_dtype(dtype)


def elementwise(
    name: str, function: Function | None, *, integer: Function | None = None, boolean: Function | None = None
) -> None:
    """Declare a kernel by its function for floats, which also serves integers unless they have their own.

    Bools count as the integers 0 and 1 unless they have their own. None means that floats are refused.
    """

    def plan(*operands: Any, result: Any) -> Function:
        kinds = [_kind(operand) for operand in operands]
        kind = next((kind for kind in ("float", "int", "uint") if kind in kinds), "bool")
        chosen = function if kind == "float" else (kind == "bool" and boolean) or integer or function
        if chosen is None:
            raise fault("dtype-mismatch", f"R.{name}: expected integers or bools, found {result.dtype}")
        return _adapted(chosen, operands, result, keeps_bool=chosen is boolean)

    planner(name, writes_out=True, rowwise=True)(plan)


def _kind(operand: Any) -> str:
    if isinstance(operand, TensorType):
        return dtypes.info(str(operand.dtype)).kind
    return type(operand).__name__


def _adapted(function: Function, operands: tuple[Any, ...], result: Any, keeps_bool: bool) -> Function:
    """Wrap a function in the dtype conversions that it needs to give the result's type, if any."""
    target = numpy_dtype(result.dtype)
    names = [operand.dtype if isinstance(operand, TensorType) else None for operand in operands]
    # A scalar has the dtype of the arithmetic. Compared with integers, it stays as it is.
    among = result.dtype if result.dtype != "bool" else next(filter(dtypes.is_float, names), None)
    scalar = working_dtype(among) if among else None
    working = [
        working_dtype("uint8" if name == "bool" and not keeps_bool else name) if name else scalar
        for name in names
    ]
    native = all(not name or dtype == numpy_dtype(name) for name, dtype in zip(names, working, strict=True))
    ones = (np.ones(1, dtype) for dtype in working)
    if native and any(names) and result.ndim and function(*ones).dtype == target:
        if all(names):
            return _tiled(function, operands, result)
        return lambda *values, out=None: function(*map(np.asarray, values, working), out=out)

    shape = getattr(result, "shape", None)

    def converting(*values: Any, out: Array | None = None) -> Any:
        arrays = map(_as_array, values, working)
        computed = convert(function(*arrays), target)
        return computed.item() if shape is None else stored(computed.reshape(shape), out)

    return converting


def _as_array(x: Any, dtype: Any) -> Array:
    if type(x) is np.ndarray and x.ndim:
        return convert(x, dtype)
    return np.array(x, dtype, copy=None, ndmin=1)


def _tiled(function: Function, operands: tuple[Any, ...], result: Any) -> Function:
    """For a tiny result, wrap a function to repeat an operand, which is faster than broadcasting it."""
    if len(operands) != 2 or result.shape not in [operand.shape for operand in operands]:
        return function
    left, right = (repeats(operand.shape, result.shape) for operand in operands)
    if left is not None:
        return lambda a, b, out=None: function(a[left], b, out=out)
    if right is not None:
        return lambda a, b, out=None: function(a, b[right], out=out)
    return function


def repeats(vector: tuple[int, ...], shape: tuple[int, ...]) -> Array | None:
    """Indices that repeat a vector along the rows of a shape, where that is faster than broadcasting."""
    if len(shape) < 2 or vector != shape[-1:] or not 0 < math.prod(shape) <= _TINY:
        return None
    return np.arange(math.prod(shape)).reshape(shape) % shape[-1]


def stored(values: Array, out: Array | None) -> Array:
    """For a function that cannot compute straight into `out`."""
    if out is None:
        return values
    out[...] = values
    return out
