"""Gives the accesses to one memory common coordinates, so that they can be compared.

A cell is an element in those coordinates. This module also finds the loops and threads in which each
iteration has a private copy of the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

from relaxscript.analysis import threads
from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import Form, constant
from relaxscript.analysis.proofs.model import Access, Memory, Model, Scope, View, common_loops
from relaxscript.ir import dtypes, tir

# A buffer's strides, which are empty if it is compact, and its offset.
Layout: TypeAlias = tuple[tuple[Form, ...], Form]
_COMPACT: Layout = (), constant(0)


def locate(
    memory: Memory, model: Model, layouts: Mapping[tir.Buffer, Layout], unknown: Callable[[], Form]
) -> None:
    """Fill in the memory's shape and its accesses' cells, unless they cannot be compared."""
    seen = list(dict.fromkeys(access.views[-1].buffer for access in memory.accesses if access.views))
    own = memory.buffer
    private = _private(memory)
    if private is None or memory.overlaps:
        return
    memory.private = private
    if not seen or seen == [own] or (own is None and len(seen) == 1):
        buffer = seen[0] if seen else own
        lanes = dtypes.info(buffer.dtype).lanes if buffer else 1
        shape = (model.shapes[buffer] if buffer else ()) + (constant(lanes),) * (lanes > 1)
        for access in memory.accesses:
            if access.views:
                access.cell = access.views[-1].indices + (_lane(access, lanes),) * (lanes > 1)
    else:
        whole = own or seen[0]
        if len({dtypes.info(buffer.dtype).bits for buffer in (whole, *seen)}) > 1:
            return
        size = _product([*model.shapes[whole], constant(dtypes.info(whole.dtype).lanes)])
        if own is None or size is None or layouts.get(whole, _COMPACT) != _COMPACT:
            size = unknown()
        shape = (size,)
        for access in memory.accesses:
            if access.views:
                buffer = access.views[-1].buffer
                address = _address(access, model.shapes[buffer], layouts.get(buffer, _COMPACT))
                access.cell = (address or unknown(),)
    memory.shape = shape
    for access in memory.accesses:
        access.cell = access.cell or tuple(unknown() for _ in shape)


def stretch(view: tir.Buffer, memory: Memory, model: Model, layouts: Mapping[tir.Buffer, Layout]) -> None:
    """Let a flat view reach to the end of its memory.

    The passes that pool allocations keep a view's shape, and add its place in the pool to each index.
    """
    whole, (strides, offset) = memory.buffer, layouts.get(view, _COMPACT)
    if whole in (None, view) or len(view.shape) != 1 or strides or layouts.get(whole, _COMPACT) != _COMPACT:
        return
    if whole and (bits := _product([*model.shapes[whole], constant(_bits(whole))])):
        model.shapes[view] = (bits.floor_divide(_bits(view)).minus(offset),)


def across_rows(view: View, shape: Sequence[Form], lanes: int) -> View:
    """Carry the lanes of a vector that is longer than a row into the next rows, as TVM's tensor intrinsics
    do.
    """
    indices = list(view.indices)
    if not shape[-1].factors and lanes > shape[-1].constant:
        for axis in range(len(shape) - 1, 0, -1):
            if shape[axis].factors or shape[axis].constant < 1:
                break
            carry = indices[axis].floor_divide(shape[axis].constant)
            indices[axis] = indices[axis].plus(carry, -shape[axis].constant)
            indices[axis - 1] = indices[axis - 1].plus(carry)
    return View(view.buffer, tuple(indices))


def _bits(buffer: tir.Buffer) -> int:
    element = dtypes.info(buffer.dtype)
    return element.bits * abs(element.lanes)


def _lane(access: Access, lanes: int) -> Form:
    """The position within an element that is itself a vector."""
    lane = forms.symbol("l0", (0, access.lanes - 1))
    return lane.plus(lane.floor_divide(lanes), -lanes) if lanes > 1 else constant(0)


def _address(access: Access, shape: Sequence[Form], layout: Layout) -> Form | None:
    """The distance from the start of the memory, in scalars."""
    buffer, indices = access.views[-1]
    strides, address = layout
    for axis, index in enumerate(indices):
        term = _product([index, *(strides[axis : axis + 1] if strides else shape[axis + 1 :])])
        if term is None:
            return None
        address = address.plus(term)
    lanes = abs(dtypes.info(buffer.dtype).lanes)
    return address.times(lanes).plus(_lane(access, lanes))


def _product(factors: Sequence[Form]) -> Form | None:
    varying = [factor for factor in factors if factor.factors]
    if len(varying) > 1:
        return None
    numbers = (factor.constant for factor in factors if not factor.factors)
    return reduce(Form.times, numbers, varying[0] if varying else constant(1))


def _private(memory: Memory) -> frozenset[str] | None:
    """The loops and thread axes that have private copies.

    None if local or shared memory spans several launches.
    """
    if memory.allocation is None or not memory.accesses:
        return frozenset()
    first, last = memory.accesses[0], memory.accesses[-1]
    names = {loop.name for loop in memory.allocation.loops}
    if memory.movable:
        names.update(loop.name for loop in common_loops(first, last) if loop.unordered)
    scope = memory.buffer.scope if memory.buffer else "local"
    launch = first.scope.launch
    if launch is not last.scope.launch:
        return frozenset(names) if scope == "global" else None
    if launch:
        reduced = {axis for write in memory.writes for axis in write.scope.reduced}
        if threads.is_shared(scope):
            names.update(launch.axes("blockIdx"))
        elif scope != "global":
            if scope != "local":  # The threads of a warp hold a fragment between them.
                return None
            # Every thread gets the result of a cross-thread reduction, so that memory counts as shared.
            names.update(set(launch.axes()) - reduced)
        else:
            around = (first.scope, last.scope) if memory.movable else (memory.allocation,)
            names.update(axis for axis in launch.axes() if _encloses(axis, around))
    return frozenset(names)


def _encloses(axis: str, scopes: Sequence[Scope]) -> bool:
    """Whether one loop over a thread axis encloses all the scopes. If so, they hold the same range object."""
    limit = scopes[0].ranges.get(axis)
    return limit is not None and all(scope.ranges.get(axis) is limit for scope in scopes)
