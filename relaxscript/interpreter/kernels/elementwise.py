"""What elementwise kernels share: the dtype to compute in, and the shortest way to call a function."""

import math
from collections.abc import Callable, Container
from functools import cache, partial
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.ir import TensorType, dtypes
from relaxscript.ir.constants import numpy_dtype

# Takes arrays of one rank or more, and `out=`, as a ufunc does.
Function = Callable[..., Array]
# Elements up to which copying them costs less than setting up a broadcast.
_TINY = 256
# An axis from this length on can be cut into nearly even parts.
_EVENLY_CUT = 8
# Nanoseconds for each element: of simple arithmetic, of a function such as exp, and of widening and rounding.
PASS, TRANSCENDENTAL, _CONVERSIONS = 0.125, 0.5, 2


def working_dtype(dtype: str) -> np.dtype[Any]:
    """The NumPy dtype in which arithmetic on this one is done."""
    kind, bits, _, _ = dtypes.info(dtype)
    if kind == "float" and bits < 32:
        return np.dtype(np.float32)
    return np.dtype(np.int8) if bits < 8 else numpy_dtype(dtype)


def elementwise(
    name: str,
    function: Function | None,
    *,
    integer: Function | None = None,
    boolean: Function | None = None,
    cost: float = PASS,
) -> None:
    """Declare a kernel by its function for floats, which also serves integers unless they have their own.

    Bools count as the integers 0 and 1 unless they have their own. None means that floats are refused.
    `cost` is in nanoseconds for each element.
    """

    def plan(*operands: Any, result: Any) -> Function:
        kinds = [_kind(operand) for operand in operands]
        kind = next((kind for kind in ("float", "int", "uint") if kind in kinds), "bool")
        chosen = function if kind == "float" else (kind == "bool" and boolean) or integer or function
        if chosen is None:
            raise fault("dtype-mismatch", f"R.{name}: expected integers or bools, found {result.dtype}")
        adapted = _adapted(chosen, operands, result, keeps_bool=chosen is boolean)
        narrow = working_dtype(result.dtype) != numpy_dtype(result.dtype)
        return in_parts(adapted, result, cost + _CONVERSIONS * narrow)

    planner(name, writes_out=True, widens_itself=True, rowwise=True)(plan)


def in_parts(function: Function, result: Any, cost: float, whole: Container[int] = ()) -> Function:
    """If the result is large, wrap a function so that threads share it. The axes in `whole` are not cut."""
    shape = getattr(result, "shape", ())
    cost *= math.prod(shape)
    axes = [axis for axis, size in enumerate(shape) if size > 1 and axis not in whole]
    if cost < parallel.WORTH_SHARING or not axes:
        return function
    dtype = numpy_dtype(result.dtype)
    split = cache(lambda axis, threads: parallel.slices(shape[axis], threads, 1, cost))

    def shared(*operands: Any, out: Array | None = None) -> Array:
        if out is None:
            like = next((x for x in operands if np.shape(x) == shape and 0 not in x.strides), None)
            out = np.empty(shape, dtype) if like is None else np.empty_like(like, dtype)
        target = out
        # Cutting the axis that is outermost in memory leaves the inner loops long.
        axis = max(axes, key=lambda axis: (shape[axis] >= _EVENLY_CUT, abs(target.strides[axis])))
        back = axis - len(shape)

        def compute(part: slice) -> None:
            index: Any = (..., part, *[slice(None)] * (-1 - back))
            parts = [x[index] if np.ndim(x) >= -back and x.shape[back] > 1 else x for x in operands]
            function(*parts, out=target[index])

        parallel.for_each(compute, partial(split, axis), cost)
        return out

    return shared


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
        return computed.item() if shape is None else stored(computed if shape else computed.reshape(()), out)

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
