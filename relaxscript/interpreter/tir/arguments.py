"""Checking the arguments of a kernel against its parameters, and binding what they define."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.tir import buffers
from relaxscript.interpreter.tir.algebra import ZERO, number
from relaxscript.interpreter.tir.buffers import Pointer
from relaxscript.interpreter.tir.expressions import element_of
from relaxscript.interpreter.tir.lowering import Lowering
from relaxscript.interpreter.tir.terms import Linear, Load, Memory, itemsize
from relaxscript.interpreter.values import abstract_value, describe
from relaxscript.ir import SymVar, TensorType, dtypes, tir


class Place(NamedTuple):
    """Where an argument lies in the memory that it shares with others, in elements."""

    # The position of the first argument in that memory.
    owner: int
    offset: int
    strides: tuple[int, ...]
    # The size of the whole memory, in bytes.
    size: int


def accepts(param: SymVar, value: Any) -> bool:
    if dtypes.is_float(param.dtype):
        return isinstance(value, int | float) and not isinstance(value, bool)
    whole = isinstance(value, int) and (param.dtype == "bool" or not isinstance(value, bool))
    return whole and value in dtypes.integer_range(param.dtype)


def mismatch(kernel: tir.PrimFunc, param: Any, code: str, expected: str, value: Any) -> Error:
    message = (
        f"expected {expected} for `{param.name}` of `{kernel.name}`, found {describe(abstract_value(value))}"
    )
    return fault(code, message, param.span or kernel.span)


def bind(
    lowering: Lowering, kernel: tir.PrimFunc, args: Sequence[Any], planned: set[int], places: dict[int, Place]
) -> list[Memory | None]:
    """Bind the parameters, and give each argument's memory. The `planned` scalars become constants."""
    pairs = list(zip(kernel.params, args, strict=True))
    memories: list[Memory | None] = [None] * len(pairs)
    for position, (param, arg) in enumerate(pairs):
        if isinstance(param, SymVar) and position in planned:
            lowering.bound[param] = number(arg, param.dtype)
        elif isinstance(param, SymVar):
            memories[position] = memory = Memory(param.dtype)
            lowering.bound[param] = Load(memory, (), param.dtype, None)
    for position, (param, arg) in enumerate(pairs):
        if isinstance(param, SymVar) or (isinstance(param, tir.Pointer) and not isinstance(arg, np.ndarray)):
            continue
        if not isinstance(abstract_value(arg), TensorType):
            raise mismatch(kernel, param, "type-mismatch", "a tensor", arg)
        place = places.get(position)
        shared = place and memories[place.owner]
        memory = memories[position] = shared or Memory(arg.dtype.name, shape=None if place else arg.shape)
        data = Pointer(memory, place.size if place else arg.nbytes)
        data = data.moved(number(place.offset), arg.dtype.name) if place else data
        strides = place.strides if place else buffers.compact_strides(arg.shape)
        if isinstance(param, tir.Pointer):
            lowering.bound[param] = data
            continue
        lowering.define(param.shape, arg.shape)
        lowering.define_storage(param, strides, ZERO)
        lowering.bound[param] = buffers.declare(param.name, arg.dtype.name, arg.shape, strides, data, ZERO)
    for param, arg in pairs:
        if isinstance(param, tir.Buffer):
            _check(lowering, kernel, param, arg)
    return memories


def _check(lowering: Lowering, kernel: tir.PrimFunc, param: tir.Buffer, arg: Any) -> None:
    dtype = element_of(param.dtype)
    if arg.dtype.name != dtype:
        raise mismatch(kernel, param, "dtype-mismatch", f"a tensor of dtype {dtype}", arg)
    rank = len(param.shape) + (dtype != param.dtype)
    if arg.ndim != rank:
        raise mismatch(kernel, param, "shape-mismatch", f"a tensor of rank {rank}", arg)
    try:
        shape = lowering.shape(param)
    except Error as error:
        raise error.at(param.span or kernel.span) from None
    if arg.shape != shape:
        raise mismatch(kernel, param, "shape-mismatch", f"the shape {shape}", arg)
    if param.storage and param.storage.elem_offset is not None:
        # The array starts at the buffer's first element, which is that far past its data pointer.
        view, offset = lowering.bound[param], lowering.term(param.storage.elem_offset)
        if isinstance(offset, Linear) and offset.constant:
            data = view.data.moved(offset.times(-1), dtype)
            lowering.bound[param] = view._replace(data=data, offset=offset)


def overlaps(args: Sequence[Any], pairs: Sequence[tuple[int, int]]) -> dict[int, Place]:
    """Where the arguments that overlap lie in the memory that they share. Only these pairs are tested."""
    groups: dict[int, frozenset[int]] = {}
    for a, b in pairs:
        if np.may_share_memory(args[a], args[b]):
            group = groups.get(a, frozenset((a,))) | groups.get(b, {b})
            groups.update(dict.fromkeys(group, group))
    places = {}
    for position, group in groups.items():
        bounds = [np.lib.array_utils.byte_bounds(args[member]) for member in group]
        low, high = min(bounds)[0], max(end for _, end in bounds)
        array = args[position]
        size = itemsize(array.dtype.name)
        offset, *strides = steps = array.ctypes.data - low, *array.strides
        if any(step % size for step in steps):
            raise fault("bad-argument", "two arguments overlap by part of an element")
        whole = -(-(high - low) // 8) * 8
        places[position] = Place(min(group), offset // size, tuple(k // size for k in strides), whole)
    return places
