"""What elementwise kernels share: the dtype to compute in, and the shortest way to call a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.ir import TensorType, dtypes
from relaxscript.ir.constants import numpy_dtype

# Takes arrays of one rank or more, and `out=`, as a ufunc does.
Function = Callable[..., Array]


def working_dtype(dtype: str) -> np.dtype[Any]:
    """The NumPy dtype in which arithmetic on this one is done."""
    kind, bits, _, _ = dtypes.info(dtype)
    if kind == "float" and bits < 32:
        return np.dtype(np.float32)
    return np.dtype(np.int8) if bits < 8 else numpy_dtype(dtype)


def convert(x: Array, dtype: np.dtype[Any]) -> Array:
    """`x` in a dtype, and `x` itself if it has it."""
    # NumPy's own dtypes are the only ones that every extension dtype converts to.
    if x.dtype != dtype and x.dtype.isbuiltin == dtype.isbuiltin == 2:
        x = x.astype(np.float32)
    return x.astype(dtype, copy=False)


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

    planner(name, writes_out=True)(plan)


def _kind(operand: Any) -> str:
    if isinstance(operand, TensorType):
        return dtypes.info(str(operand.dtype)).kind
    return type(operand).__name__


def _adapted(function: Function, operands: tuple[Any, ...], result: Any, keeps_bool: bool) -> Function:
    """The function itself where it gives just the result, or else one that converts around it."""
    target = numpy_dtype(result.dtype)
    names = [operand.dtype if isinstance(operand, TensorType) else None for operand in operands]
    # A scalar has the dtype of the arithmetic. Compared with integers, it stays as it is.
    among = result.dtype if result.dtype != "bool" else next(filter(dtypes.is_float, names), None)
    scalar = working_dtype(among) if among else None
    working = [
        working_dtype("uint8" if name == "bool" and not keeps_bool else name) if name else scalar
        for name in names
    ]
    native = all(name and dtype == numpy_dtype(name) for name, dtype in zip(names, working, strict=True))
    if native and result.ndim and function(*(np.ones(1, dtype) for dtype in working)).dtype == target:
        return function

    shape = getattr(result, "shape", None)

    def converting(*values: Any, out: Array | None = None) -> Any:
        arrays = (np.array(x, dtype, copy=None, ndmin=1) for x, dtype in zip(values, working, strict=True))
        computed = function(*arrays).astype(target, copy=False)
        return computed.item() if shape is None else stored(computed.reshape(shape), out)

    return converting


def stored(values: Array, out: Array | None) -> Array:
    """For a function that cannot compute straight into `out`."""
    if out is None:
        return values
    out[...] = values
    return out
