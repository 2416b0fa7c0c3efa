"""Run-time values, and abstract values, which are what a plan knows of them.

A tensor is an ndarray, a shape a tuple of ints, a scalar a Python number, a tuple a tuple, and a string or
dtype a str. An abstract value is the same with each array replaced by its `TensorType`, and each other
object (a function, storage, whatever a host function made) by `ANY`.
"""

import math
import os
from collections.abc import Container, Iterable, Sequence
from functools import cache, lru_cache
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import copying, undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import ANY, VOID, PrimType, ShapeType, TensorType, TupleType, Type, dtypes
from relaxscript.ir.constants import const, numpy_dtype

_shape, _dtype = attrgetter("shape"), attrgetter("dtype")
_ARRAY = frozenset([np.ndarray])


@lru_cache(maxsize=4096)
def _tensor_type(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Type:
    return TensorType(shape, dtype.name) if dtypes.lookup(dtype.name) else ANY


def abstract_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _tensor_type(value.shape, value.dtype)
    if isinstance(value, tuple):
        return tuple(map(abstract_value, value))
    return value if value is None or isinstance(value, int | float | str) else ANY


def abstract_of_type(ty: Type) -> Any:
    """The abstract value that all values of a type have, or `ANY` if they differ."""
    if isinstance(ty, TensorType) and ty.dims is not None and ty.dtype and not ty.variables:
        return ty.with_vdevice(None) if ty.vdevice else ty
    if isinstance(ty, ShapeType) and ty.values is not None and not ty.variables:
        return ty.values
    if isinstance(ty, TupleType):
        fields = tuple(map(abstract_of_type, ty.fields))
        return ANY if ANY in fields else fields
    return ANY


def stand_in(abstract: Any) -> Any:
    """A value with this abstract value, whose tensors take no memory."""
    if type(abstract) is tuple:
        return tuple(map(stand_in, abstract))
    if not isinstance(abstract, TensorType):
        return abstract
    shape: Any = abstract.dims
    return np.broadcast_to(np.zeros((), numpy_dtype(str(abstract.dtype))), shape)


def is_concrete(abstract: Any) -> bool:
    """Whether an abstract value is the value itself."""
    return all(map(is_concrete, abstract)) if type(abstract) is tuple else not isinstance(abstract, Type)


def exact(item: Any) -> Any:
    """A key for an abstract value or attribute that tells 1 from 1.0 and True, and 0.0 from -0.0."""
    kind = type(item)
    if kind is tuple:
        return tuple(map(exact, item))
    return (kind, repr(item)) if kind is float or kind is bool else item


def signature(values: Sequence[Any]) -> tuple[Any, ...]:
    """A key that values share when they have the same abstract values."""
    if _ARRAY.issuperset(map(type, values)):
        return (*map(_shape, values), *map(_dtype, values))
    return tuple([(v.shape, v.dtype) if type(v) is np.ndarray else _key(v) for v in values])


def _key(value: Any) -> Any:
    return (tuple, signature(value)) if isinstance(value, tuple) else exact(abstract_value(value))


def are_plain_arrays(values: Sequence[Any]) -> bool:
    """Whether `accept` would leave them all as they are, for tensor types."""
    return _ARRAY.issuperset(map(type, values)) and all(dtype.isnative for dtype in set(map(_dtype, values)))


def describe(abstract: Any) -> str:
    if isinstance(abstract, tuple):
        whole = is_concrete(abstract) and len(abstract) <= 8
        return repr(abstract) if whole else f"a tuple of length {len(abstract)}"
    return "an object of another kind" if abstract is ANY else repr(abstract)[:200]


def accept(value: Any, ty: Type) -> Any:
    """What the host gave for a type, in the form that run time uses. Whether it fits is checked later."""
    if isinstance(ty, PrimType):
        return _accept_scalar(value, ty.dtype)
    if isinstance(ty, ShapeType) and isinstance(value, tuple | list | np.ndarray) and _is_sequence(value):
        return tuple(_accept_scalar(size, "int64") for size in value)
    if isinstance(value, np.ndarray | np.generic) or (
        isinstance(ty, TensorType) and hasattr(value, "__array__")
    ):
        array = np.asarray(value)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if isinstance(ty, TensorType) and isinstance(value, Real | list):
        return _accept_numbers(value, ty.dtype)
    if isinstance(ty, TupleType) and isinstance(value, tuple | list) and len(value) == len(ty.fields):
        return tuple(map(accept, value, ty.fields))
    if isinstance(value, tuple):
        return tuple(accept(item, ANY) for item in value)
    return () if ty is VOID and value is None else value


def _is_sequence(value: Any) -> bool:
    return bool(getattr(value, "ndim", 1) == 1)


def _accept_scalar(value: Any, dtype: str) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    if dtypes.is_float(dtype) and isinstance(value, Real):
        return float(value)
    return bool(value) if dtype == "bool" and isinstance(value, Integral) and value in (0, 1) else value


def _accept_numbers(value: Any, dtype: str | None) -> Any:
    """Python numbers take the expected dtype, unless that would change what they are."""
    try:
        array = const(value, dtype).numpy()
    except Error:
        return value
    return array if dtypes.is_float(dtype) or not dtype or np.array_equal(array, value) else value


def release(value: Any, taken: set[int]) -> Any:
    """A result for the host to keep: each array has memory of its own, which is not among `taken`."""
    if type(value) is tuple:
        return tuple([release(item, taken) for item in value])
    if not isinstance(value, np.ndarray):
        return value
    memory = owner(value)
    alone = isinstance(memory, np.ndarray) and memory.nbytes == value.nbytes and id(memory) not in taken
    if alone and value.flags.c_contiguous and value.flags.writeable:
        taken.add(id(memory))
        return value
    require_room(value.nbytes)
    return copying.copy(value)


def owner(array: Any) -> Any:
    """The object whose memory an array uses."""
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return array


def owners(values: Iterable[Any]) -> set[int]:
    found = set()
    for value in values:
        if type(value) is np.ndarray:
            found.add(id(value if value.base is None else owner(value)))
        elif type(value) is tuple:
            found |= owners(value)
    return found


def same_bits(a: Any, b: Any) -> bool:
    """Whether two arrays of one dtype are identical, NaNs included. It needs no large temporary."""
    if a is b or a.shape != b.shape or a.__array_interface__ == b.__array_interface__:
        return bool(a.shape == b.shape)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    blocks = np.nditer([x.view(f"u{x.itemsize}") for x in (a, b)], flags, buffersize=2**18)
    return all(np.array_equal(left, right) for left, right in blocks)


def copied(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(copied, value))
    if not isinstance(value, np.ndarray):
        return value
    copy = copying.copy(value)
    if undefined.records:
        undefined.mark(copy, undefined.holes_in(value))
    return copy


def copied_at(positions: Container[int], values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([copied(value) if position in positions else value for position, value in enumerate(values)])


@cache
def _machine_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**47


def require_room(size: int, what: str = "this value") -> None:
    """Refuse what could never fit, which the system might promise anyway and then end the process for."""
    if size > _machine_memory():
        message = f"{what} needs {size:,} bytes, and this machine has {_machine_memory():,}"
        raise fault("out-of-memory", message)


@lru_cache(maxsize=4096)
def byte_size(shape: tuple[Any, ...], dtype: str) -> int:
    if any(size < 0 for size in shape):
        raise fault("shape-mismatch", f"expected dimensions of 0 or more, found the shape {shape}")
    itemsize = numpy_dtype(dtype).itemsize
    if math.prod(size or 1 for size in shape) * itemsize >= 2**63:
        raise fault("out-of-memory", f"a tensor of shape {shape} is too large for any array")
    return int(math.prod(shape)) * itemsize


def total_bytes(ty: Any) -> int:
    """The size of the tensors of known shape in a type or an abstract value."""
    if type(ty) is tuple or isinstance(ty, TupleType):
        return sum(map(total_bytes, ty.fields if isinstance(ty, TupleType) else ty))
    if isinstance(ty, TensorType) and ty.dims is not None and ty.dtype and not ty.variables:
        return byte_size(ty.dims, ty.dtype)
    return 0


def allocate(shape: tuple[int, ...], dtype: str) -> Array:
    """An array of zeros, if the machine has room for it."""
    require_room(byte_size(shape, dtype))
    return np.zeros(shape, numpy_dtype(dtype))
