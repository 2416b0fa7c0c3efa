"""Where the loads and stores of a statement go, and whether that is in bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir.buffers import compact_strides
from relaxscript.interpreter.tir.gathers import Blocks, blocks_of
from relaxscript.interpreter.tir.statements import Frame, Step, is_inside
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Loop, Term
from relaxscript.ir.arith.linear import variables_of
from relaxscript.ir.constants import numpy_dtype

if TYPE_CHECKING:
    from relaxscript.interpreter.tir.evaluation import Evaluator


def first_active(values: Any, wrong: Any, conditions: tuple[Step, ...], frame: Frame) -> Any:
    """The first wrong value in an active iteration, if there is one."""
    wrong = reduce(np.logical_and, (condition(frame) for condition in conditions), np.asarray(wrong))
    return np.broadcast_to(values, wrong.shape).flat[wrong.argmax()] if wrong.any() else None


def _irregular_loops(load: Load) -> frozenset[Loop]:
    irregular = [variables_of(atom) for atom in load.offset.factors if not isinstance(atom, Loop)]
    irregular += [part.loops for part in load.parts if not isinstance(part, Linear)]
    return frozenset().union(*irregular)


def is_strided(load: Load, axes: Iterable[Loop]) -> bool:
    """Whether a step along each axis moves the address by a fixed amount."""
    return _irregular_loops(load).isdisjoint(axes)


def is_view(term: Term, axes: tuple[Loop, ...]) -> bool:
    """Whether its value is a scalar or a view of a memory, and so needs no new array."""
    if term.loops.isdisjoint(axes):
        return True
    if not isinstance(term, Load) or not is_strided(term, axes):
        return False
    return all(is_inside(index) or index.value.loops.isdisjoint(axes) for index in term.indices)


class Address:
    """Where a load or store goes: a strided view where it can be, and otherwise an array of offsets."""

    def __init__(self, evaluator: Evaluator, load: Load) -> None:
        self._evaluator, self._load, self._conditions = evaluator, load, evaluator.conditions
        self._dtype, self._shape = numpy_dtype(load.dtype), evaluator.shape(load)
        self._checks: list[tuple[Step, Index, int]] = []
        inside = all(map(is_inside, load.indices))
        # Checks the indices. It gives the offset that the non-linear ones add, and whether all are in bounds.
        self.check = self._check if inside else evaluator.remembered(load.parts, self._checker)
        steps = load.strides(evaluator.axes)
        self._strides = tuple(step * self._dtype.itemsize for step in steps)
        self._is_strided = is_strided(load, evaluator.axes)
        if self._is_strided:
            along = Linear(dict(zip(evaluator.axes, steps, strict=True)))
            self._start = load.offset.plus(along, -1)
            self._first = evaluator.integer(self._start)

    def _checker(self) -> Step:
        evaluator = self._evaluator
        for index in self._load.indices:
            if is_inside(index):
                continue
            compute, stride = evaluator.integer(index.value), index.stride
            if isinstance(index.value, Linear):
                if evaluator.is_fixed(index.value) and _all_below(compute({}), index.extent):
                    continue
                stride = 0
            self._checks.append((compute, index, stride))
        return self._check

    @property
    def is_view(self) -> bool:
        """Whether it is always a view, with no index to check."""
        return self._is_strided and not self._checks

    def elements(self, frame: Frame) -> Array:
        """The whole memory, in one dimension."""
        array: Array = frame[self._load.memory].reshape(-1)
        if array.dtype == self._dtype:
            return array
        return np.ndarray(array.nbytes // self._dtype.itemsize, self._dtype, array)

    def viewer(self) -> Step:
        """The closure that gives the view. It requires `is_view`."""
        memory, shape, dtype, strides = self._load.memory, self._shape, self._dtype, self._strides
        first, size, view = self._first, dtype.itemsize, np.ndarray
        if self._start.factors:
            return lambda frame: view(shape, dtype, frame[memory], first(frame) * size, strides)
        offset = self._start.constant * size
        if memory.shape and memory.dtype == self._load.dtype and math.prod(memory.shape) == math.prod(shape):
            in_order = zip(shape, strides, compact_strides(shape), strict=True)
            if not offset and all(n == 1 or stride == k * size for n, stride, k in in_order):
                return itemgetter(memory) if shape == memory.shape else lambda f: f[memory].reshape(shape)
        return lambda frame: view(shape, dtype, frame[memory], offset, strides)

    def _check(self, frame: Frame) -> tuple[Any, bool]:
        """An index out of bounds is an error in an active iteration, and is ignored in the others."""
        moved, inside = 0, True
        for compute, index, stride in self._checks:
            value = compute(frame)
            if not (0 <= value < index.extent if type(value) is int else _all_below(value, index.extent)):
                outside = (value < 0) | (value >= index.extent)
                found = first_active(value, outside, self._conditions, frame)
                if found is not None:
                    message = f"index {found} is out of range for {index.subject}, of size {index.extent}"
                    span = self._evaluator.place(self._load.span, outside, self._conditions, frame)
                    raise fault("index-out-of-range", message, span)
                value, inside = np.where(outside, 0, value), False
            if stride:
                moved = moved + value * stride
        return moved, inside

    def view(self, frame: Frame, moved: int, inside: bool) -> Array | None:
        if not (inside and self._is_strided):
            return None
        offset = (self._first(frame) + moved) * self._dtype.itemsize
        return np.ndarray(self._shape, self._dtype, frame[self._load.memory], offset, self._strides)

    @cached_property
    def _offset(self) -> Step:
        return self._evaluator.integer(self._load.offset)

    def offsets(self, frame: Frame, moved: Any) -> Array:
        offsets = np.asarray(self._offset(frame) + moved)
        return offsets if offsets.shape == self._shape else np.broadcast_to(offsets, self._shape)

    @cached_property
    def blocks(self) -> Blocks | None:
        """The access as a gather of blocks, along which no index needs a check."""
        checked = (index.value.loops for _, index, _ in self._checks)
        irregular, axes = _irregular_loops(self._load).union(*checked), self._evaluator.axes
        return blocks_of(self._load, axes, [axis for axis in axes if axis not in irregular])

    @cached_property
    def _block_offset(self) -> Step:
        assert self.blocks
        return self._evaluator.integer(self.blocks.start)

    def reader(self) -> Step:
        if not self._evaluator.varies(self._load):
            return self._scalar_reader()
        if self.is_view:
            return self.viewer()
        blocks = self.blocks

        def read(frame: Frame) -> Array:
            moved, inside = self.check(frame)
            view = self.view(frame, moved, inside)
            if view is not None:
                return view
            elements = self.elements(frame)
            if not elements.size:
                return np.zeros(self._shape, self._dtype)
            if blocks:
                return blocks.read(elements, self._block_offset(frame) + moved, inside)
            return elements.take(self.offsets(frame, moved), mode="clip")

        return read

    def _flat(self) -> Step:
        memory = self._load.memory
        return (lambda frame: frame[memory].flat) if memory.dtype == self._load.dtype else self.elements

    def _scalar_reader(self) -> Step:
        first, check, flat, zero = self._first, self.check, self._flat(), np.zeros((), self._dtype)[()]
        if not self._checks:
            return lambda frame: flat(frame)[first(frame)]

        def read(frame: Frame) -> Any:
            moved, inside = check(frame)
            return flat(frame)[first(frame) + moved] if inside else zero

        return read

    def scalar_writer(self) -> Callable[[Frame, Any], None]:
        first, check, flat, checked = self._first, self.check, self._flat(), bool(self._checks)

        def write(frame: Frame, value: Any) -> None:
            flat(frame)[first(frame) + check(frame)[0] if checked else first(frame)] = value

        return write

    def offset(self, frame: Frame) -> int:
        """The offset of the one element that a statement without axes accesses."""
        return int(self._first(frame) + self.check(frame)[0])


def _all_below(values: Any, extent: int) -> bool:
    """Whether all are in `range(extent)`. Viewed as unsigned, a negative value is very large."""
    return bool(np.asarray(values, np.int64).view(np.uint64).max() < extent)
