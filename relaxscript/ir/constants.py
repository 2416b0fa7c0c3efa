"""Converts constants to and from arrays. NumPy is imported only when that is needed."""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes
from relaxscript.ir.relax import Constant
from relaxscript.ir.types import TensorType

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


# Most dumps hold only lone numbers, and `struct` packs those in far less time than NumPy takes to import.
_FORMATS = {
    "bool": "=?", "float16": "=e", "float32": "=f", "float64": "=d",
    "int8": "=b", "int16": "=h", "int32": "=i", "int64": "=q",
    "uint8": "=B", "uint16": "=H", "uint32": "=I", "uint64": "=Q",
}  # fmt: skip
# TVM 0.27 corrupts its memory when it loads a float4 tensor from a metadata block, but reads one from a list.
INLINE_FLOAT4_ELEMENTS = 2**16


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    import numpy as np

    if name in dtypes.COMMON and name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    if not hasattr(ml_dtypes, name):
        raise fault("unsupported-dtype", f"values of dtype {name} cannot be held in an array")
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def const(value: Any, dtype: str | None = None) -> Constant:
    """A constant tensor from a number, nested lists or an array.

    Without a dtype, an array keeps its own, and Python numbers become bool, int32 or float32.
    """
    dtype = dtypes.canonical(dtype)
    if type(value) in (bool, int, float) and dtype in _FORMATS:
        with suppress(struct.error, OverflowError):
            return Constant(struct.pack(_FORMATS[dtype], value), TensorType((), dtype))
    import numpy as np

    try:
        array = np.asarray(value)
        if array.dtype.kind in "OSUc" and not all(isinstance(item, int | float) for item in array.flat):
            raise ValueError
        if dtype is None:
            plain = not isinstance(value, np.ndarray | np.generic)
            narrowed = {"i": "int32", "u": "int32", "O": "int32", "f": "float32"} if plain else {}
            dtype = narrowed.get(array.dtype.kind, array.dtype.name)
        if dtypes.is_integer(dtype) and array.size:
            # Python ints of mixed size would pass through float64 and lose digits.
            array = array if isinstance(value, np.ndarray) else np.asarray(value, object)
            with np.errstate(all="ignore"):
                ends = array.min(), array.max()
            if any(int(end) not in dtypes.integer_range(dtype) for end in ends):
                raise OverflowError
            if dtype not in dtypes.COMMON:
                array = array.astype(np.int64)
        with np.errstate(all="ignore"):
            array = array.astype(numpy_dtype(dtype), copy=False)
    except OverflowError:
        raise fault("bad-literal", f"a value of this constant does not fit in {dtype}") from None
    except (ValueError, TypeError):
        raise fault("bad-literal", "expected a number, or lists of numbers that form a tensor") from None
    return Constant(array.tobytes(), TensorType(array.shape, dtype))


def to_lists(constant: Constant) -> Any:
    """The elements as Python numbers, in nested lists."""
    if not constant.ty.ndim and constant.ty.dtype in _FORMATS:
        return struct.unpack(_FORMATS[constant.ty.dtype], constant.data)[0]
    return to_array(constant).tolist()


def to_array(constant: Constant) -> NDArray[Any]:
    import numpy as np

    shape: Any = constant.ty.shape
    return np.frombuffer(constant.data, numpy_dtype(str(constant.ty.dtype))).reshape(shape)
