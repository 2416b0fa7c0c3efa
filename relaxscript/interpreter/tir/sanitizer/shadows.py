"""What the sanitizer's passes share: shadow memory, and running only the part of a kernel that they need."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from relaxscript.interpreter.tir import algebra, schedule
from relaxscript.interpreter.tir.buffers import compact_strides, total
from relaxscript.interpreter.tir.statements import Allocate, Frame, Observe, Return, Statement, flatten
from relaxscript.interpreter.tir.terms import Index, Load, Memory, Op, Term, itemsize
from relaxscript.interpreter.undefined import name_of


def units_of(statements: list[Statement], arguments: Iterable[Memory]) -> dict[Memory, int]:
    """For each memory, the bytes in the narrowest dtype that it is viewed in."""
    units = {memory: itemsize(memory.dtype) for memory in arguments}
    for load in (load for statement in statements for load in statement.accesses):
        size = itemsize(load.dtype)
        units[load.memory] = min(size, units.get(load.memory, size))
    return units


class Shadows:
    """For some memories, a second memory with one item of `dtype` for each unit of the first."""

    def __init__(self, memories: Iterable[Memory], units: dict[Memory, int], dtype: str) -> None:
        self.of = {memory: Memory(dtype) for memory in memories if memory in units}
        self.units = units

    def items(self, load: Load) -> list[Load]:
        """The shadow of an element. It is several items if the memory is also viewed in a narrower dtype."""
        shadow, count = self.of[load.memory], itemsize(load.dtype) // self.units[load.memory]
        indices = [index._replace(stride=index.stride * count) for index in load.indices]
        parts = ([Index(algebra.number(i), count, 1)] * (count > 1) for i in range(count))
        return [Load(shadow, (*indices, *part), shadow.dtype, load.span) for part in parts]

    def allocation(self, action: Allocate) -> Allocate:
        size = -(-action.size * itemsize(action.memory.dtype) // self.units[action.memory])
        return Allocate(self.of[action.memory], size)


def address(load: Load) -> Term:
    """Its offset in the memory, in elements."""
    return total(load.parts, [index.stride for index in load.indices])


def _text_indices(load: Load) -> list[Index]:
    """Those that the text writes, without the ones into the memory behind a view."""
    buffer = load.indices[0].buffer if load.indices else ""
    if buffer and load.indices[0].axis is None:
        # An intrinsic's access through a pointer has only an offset.
        return [load.indices[0]]
    return [index for axis, index in enumerate(load.indices) if (index.buffer, index.axis) == (buffer, axis)]


def element_number(load: Load) -> Term:
    """The element's position in the buffer that the text names, in C order."""
    indices = _text_indices(load)
    return total([index.value for index in indices], compact_strides([index.extent for index in indices]))


def element_name(load: Load, number: int) -> str:
    indices = _text_indices(load)
    element = np.unravel_index(number, [index.extent for index in indices]) if indices else ()
    return name_of(indices[0].buffer if indices else load.memory.name or "buffer", tuple(map(int, element)))


def evaluated(statement: Statement) -> Iterator[tuple[Term, tuple[Term, ...]]]:
    """Each load and operation in a statement, innermost first, with the conditions for evaluating it."""

    def visit(term: Term, conditions: tuple[Term, ...]) -> Iterator[tuple[Term, tuple[Term, ...]]]:
        if not term.memories:
            return
        for part, condition in zip(term.parts, conditions_of_parts(term), strict=True):
            yield from visit(part, flatten((*conditions, condition)) if condition else conditions)
        yield term, conditions

    for position, term in enumerate(statement.operands):
        yield from visit(term, statement.guards[:position])


def conditions_of_parts(term: Term) -> list[Term | None]:
    """For each part of a term, what must hold for it to be evaluated."""
    if not isinstance(term, Op) or term.name not in ("Select", "and", "or"):
        return [None] * len(term.parts)
    test, negated = term.args[0], algebra.apply("not", term.args[0])
    return {"Select": [None, test, negated], "and": [None, test], "or": [None, negated]}[term.name]


def observing(statement: Statement, guards: Iterable[Term], function: Any, *args: Term) -> Statement:
    return replace(statement, action=Observe(function, args), guards=flatten(guards))


class Pass:
    """A kernel with checks added, and without the statements whose values no check depends on.

    Most kernels compute no address or condition from their data. The pass then needs none of the
    arithmetic, and its outcome holds for every call with the same sizes.
    """

    def __init__(self, statements: list[Statement], original: set[Statement], arguments: set[Memory]) -> None:
        """Statements that are not in `original` are all kept."""
        writers: dict[Memory, list[Statement]] = {}
        for statement in original:
            for memory in statement.written:
                writers.setdefault(memory, []).append(statement)
        pending = [s for s in statements if s not in original or isinstance(s.action, Return)]
        kept, needed = set(pending), set[Memory]()
        while pending:
            statement = pending.pop()
            controls = (loop.count or loop.repeat for loop in statement.loops)
            for memory in statement.memories.union(filter(None, controls)) - needed:
                needed.add(memory)
                pending += [writer for writer in writers.get(memory, ()) if writer not in kept]
                kept.update(writers.get(memory, ()))
        # The arguments on which its outcome depends.
        self.reads = needed & arguments
        self._copied = self.reads & writers.keys()
        self._step = schedule.plan_as_written([statement for statement in statements if statement in kept])

    def run(self, frame: Frame) -> Any:
        """Run it, on copies of the arguments that it would change. It gives what the kernel returns."""
        return schedule.run(self._step, frame | {memory: frame[memory].copy() for memory in self._copied})
