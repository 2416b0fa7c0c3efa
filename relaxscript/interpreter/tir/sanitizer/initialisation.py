"""Whether a kernel writes each element before it reads it: a quick proof, and a pass for what that leaves."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import NamedTuple, NoReturn

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.algebra import TRUE, ZERO
from relaxscript.interpreter.tir.sanitizer.shadows import Shadows, evaluated, observing
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Return,
    Statement,
    Store,
    common_loops,
    flatten,
    is_injective,
)
from relaxscript.interpreter.tir.stores import volume
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, Term, itemsize

# How many of the latest stores to try for each read.
_RECENT = 8


class _Write(NamedTuple):
    # The position of its statement, or of the first of the branches that it stands for.
    start: int
    target: Load
    loops: tuple[Loop, ...]
    guards: tuple[Term, ...]


class Proof:
    """Finds the reads that follow a store to the same element, or a nest that fills the whole memory.

    That settles the kernels into which TVM lowers its ops, in far less time than planning them takes.
    """

    def __init__(self, statements: list[Statement], sizes: dict[Memory, int]) -> None:
        """`sizes` has the bytes in each argument's memory."""
        self._sizes = dict(sizes)
        # How many loops are around each allocation.
        self.depths: dict[Memory, int] = dict.fromkeys(sizes, 0)
        self._stores: dict[Load, list[_Write]] = {}
        self._fills: dict[Memory, list[_Write]] = {}
        self.unproved: dict[Memory, set[tuple[Statement, Load]]] = {}
        # The positions of the stores to each memory, and of the first and last statement in each loop.
        self._writers: dict[Memory, list[int]] = {}
        self._extents: dict[Loop, list[int]] = {}
        for position, statement in enumerate(statements):
            for memory in statement.written:
                self._writers.setdefault(memory, []).append(position)
            for loop in statement.loops:
                self._extents.setdefault(loop, [position, position])[1] = position
        for position, statement in enumerate(statements):
            self._visit(position, statement)
        stops_early = any(isinstance(statement.action, Return) for statement in statements)
        fills = () if stops_early else (write for writes in self._fills.values() for write in writes)
        # The arguments that the kernel writes in full.
        self.filled = {write.target.memory for write in fills if self._holds(write, ())}

    def _visit(self, position: int, statement: Statement) -> None:
        action = statement.action
        if isinstance(action, Allocate) and action.memory.name is not None:
            self._sizes[action.memory] = action.size * itemsize(action.memory.dtype)
            self.depths[action.memory] = len(statement.loops)
        for load in statement.reads:
            if load.memory in self._sizes and not self._is_written(position, statement, load):
                self.unproved.setdefault(load.memory, set()).add((statement, load))
        if isinstance(action, Store) and action.target.memory in self._sizes and action.target.is_linear:
            self._add(_Write(position, action.target, statement.loops, statement.guards))

    def _add(self, write: _Write) -> None:
        target, earlier = write.target, self._stores.setdefault(write.target, [])
        if earlier and (merged := _both_branches(earlier[-1], write)):
            earlier.pop()
            self._add(merged)
            return
        # An unrolled loop may store to one element hundreds of times, and only the first store matters.
        if not earlier or earlier[-1][1:] != write[1:] or not all(guard.safe for guard in write.guards):
            earlier.append(write)
            whole = volume(target.loops) * itemsize(target.dtype) == self._sizes[target.memory]
            if whole and is_injective(target, target.loops):
                self._fills.setdefault(target.memory, []).append(write)

    def _is_written(self, position: int, reader: Statement, load: Load) -> bool:
        for write in (*self._fills.get(load.memory, ())[-_RECENT:], *self._stores.get(load, ())[-_RECENT:]):
            common = common_loops(write.loops, reader.loops)
            if write.target == load or write.target.loops.isdisjoint(common):
                own, theirs = write.loops[len(common) :], reader.loops[len(common) :]
                start = self._extents[own[0]][0] if own else write.start
                end = self._extents[theirs[0]][1] + 1 if theirs else position
                if self._holds(
                    write, [guard for guard in reader.guards if self._is_stable(guard, start, end)]
                ):
                    return True
        return False

    def _is_stable(self, guard: Term, start: int, end: int) -> bool:
        """Whether no statement at these positions changes what the guard reads."""
        writers = (self._writers.get(memory, []) for memory in guard.memories)
        return all(bisect_left(positions, start) == bisect_left(positions, end) for positions in writers)

    def _holds(self, write: _Write, known: Sequence[Term]) -> bool:
        """Whether a store's guards hold where the `known` ones do, or held in an earlier iteration."""
        if all(guard in known for guard in write.guards):
            return True
        # `T.init()` runs in the first iteration of the loops that do not move the element.
        inner = write.loops[self.depths[write.target.memory] :]
        first = {loop: ZERO for loop in inner if loop not in write.target.loops}
        return all(
            algebra.substitute(guard, first) == TRUE
            or (guard in known and guard.safe and guard.loops.isdisjoint(first))
            for guard in write.guards
        )


def _both_branches(then: _Write, otherwise: _Write) -> _Write | None:
    """One write for two, if they are the branches of an `if` and its `else`."""
    shared = sum(1 for _ in takewhile(bool, map(eq, then.guards, otherwise.guards)))
    condition, rest = then.guards[shared:], otherwise.guards[shared:]
    if then.loops != otherwise.loops or not condition:
        return None
    negation = flatten([algebra.apply("not", algebra.conjunction(condition))])
    return otherwise._replace(start=then.start, guards=then.guards[:shared]) if negation == rest else None


class ReadBeforeWrite(Exception):
    """The kernel reads an unwritten element. Whether that matters is for `tracing` to find."""


def _found() -> NoReturn:
    raise ReadBeforeWrite


def with_written_flags(statements: list[Statement], proof: Proof, flags: Shadows) -> Iterator[Statement]:
    """The kernel, with a flag for each element that stores set and unproved reads test."""
    # In an unrolled loop, one test of an element, or one store to it, stands for the later ones.
    done: set[object] = set()
    for statement in statements:
        action = statement.action
        if isinstance(action, Allocate) and action.memory in flags.of:
            yield replace(statement, action=flags.allocation(action))
        unproved = {
            load
            for load in statement.reads
            if load.memory in flags.of
            if (statement, load) in proof.unproved.get(load.memory, ())
        }
        for load, conditions in evaluated(statement) if unproved else ():
            if isinstance(load, Load) and load in unproved and _is_first(done, statement, load, conditions):
                for flag in flags.items(load):
                    yield observing(statement, (*conditions, algebra.apply("not", flag)), _found)
        target = action.target if isinstance(action, Store) else None
        if target and target.memory in flags.of and _is_first(done, statement, target, statement.guards):
            yield from (replace(statement, action=Store(flag, TRUE)) for flag in flags.items(target))
        yield statement


def _is_first(done: set[object], statement: Statement, load: Load, guards: tuple[Term, ...]) -> bool:
    if not load.is_linear or not all(guard.safe for guard in guards):
        return True
    key = load, statement.loops, guards
    is_new = key not in done
    done.add(key)
    return is_new
