"""The accesses that may race, as far as dependence analysis can tell."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby, takewhile
from typing import NamedTuple

from relaxscript.interpreter.tir.dependence import may_meet, private_memories
from relaxscript.interpreter.tir.sanitizer.shadows import evaluated
from relaxscript.interpreter.tir.statements import Barrier, Call, Statement, Store, common_loops
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, Role, Term

# With more pairs of accesses to one memory than this, logging them is quicker than comparing them.
_PAIRS = 20_000


class Access(NamedTuple):
    statement: Statement
    load: Load
    guards: tuple[Term, ...]
    # None for a read.
    stored: Term | None


class Suspects(NamedTuple):
    # One parallel loop, or a launch's loops over blocks or over threads. `depth` loops are around them.
    loops: tuple[Loop, ...]
    depth: int
    accesses: list[Access]
    # Whether the loops are over threads that only barriers order.
    explicit_barriers: bool


def find_suspects(statements: list[Statement], explicit_barriers: bool, depth: int = 0) -> Iterator[Suspects]:
    for outer, members in groupby(statements, lambda statement: statement.loops[depth : depth + 1]):
        if not outer:
            continue
        group, (first,) = list(members), outer
        loops: tuple[Loop, ...] = (first,)
        if first.role in (Role.PARALLEL, Role.BLOCK, Role.THREAD):
            # The grid has a loop for each axis, and a loop may have been split into several.
            shared = common_loops(group[0].loops, group[-1].loops)[depth:]
            loops = tuple(takewhile(partial(_is_alike, first), shared))
            explicit = explicit_barriers and first.role is Role.THREAD
            if accesses := list(_Search(group, depth, loops, explicit).suspects()):
                yield Suspects(loops, depth, accesses, explicit)
        yield from find_suspects(group, explicit_barriers, depth + len(loops))


def _is_alike(first: Loop, loop: Loop) -> bool:
    return loop.role is first.role and (loop.role is not Role.PARALLEL or loop.name == first.name)


class _Search:
    def __init__(self, group: list[Statement], depth: int, loops: tuple[Loop, ...], explicit: bool) -> None:
        self._loops, self._explicit = loops, explicit
        self._outer, self._inner = frozenset(group[0].loops[:depth]), depth + len(loops)
        self._positions = {statement: position for position, statement in enumerate(group)}
        self._barriers = [s for s in group if isinstance(s.action, Barrier) and s.action.scope == "block"]
        self._written = frozenset().union(*(statement.written for statement in group))
        self._is_threads = loops[0].role is Role.THREAD
        if self._is_threads:
            # A cross-thread reduction orders its own accesses, and so does a shuffle's unnamed memory.
            group = [s for s in group if not any(loop.role is Role.ACROSS_THREADS for loop in s.loops)]
            self._shared = {
                m for m in self._written if m.scope == "global" or (m.scope == "shared" and m.name)
            }
        else:
            self._shared = set(self._written.difference(private_memories(group)))
        self._group = [statement for statement in group if not isinstance(statement.action, Call)]

    def suspects(self) -> Iterator[Access]:
        lockstep = self._is_threads and not self._explicit
        accesses: dict[Memory, list[Access]] = {}
        for statement in self._group:
            if not lockstep and any(load.memory in self._shared for load in statement.reads):
                for load, guards in dict.fromkeys(evaluated(statement)):
                    if isinstance(load, Load) and load.memory in self._shared:
                        accesses.setdefault(load.memory, []).append(Access(statement, load, guards, None))
            if isinstance(action := statement.action, Store) and action.target.memory in self._shared:
                store = Access(statement, action.target, statement.guards, action.value)
                accesses.setdefault(action.target.memory, []).append(store)
        for uses in accesses.values():
            stores = [access for access in uses if access.stored is not None]
            if lockstep:
                yield from (store for store in stores if self._may_race(store, store))
            elif len(stores) * len(uses) > _PAIRS:
                yield from uses
            else:
                yield from self._among(stores, uses)

    def _among(self, stores: list[Access], uses: list[Access]) -> Iterator[Access]:
        # Two threads that store the same value do not race, so every store of the memory is logged.
        reads = [use for use in uses if use.stored is None and any(self._may_race(s, use) for s in stores)]
        if reads or any(self._may_race(a, b) for i, a in enumerate(stores) for b in stores[i:]):
            yield from (*stores, *reads)

    def _may_race(self, store: Access, other: Access) -> bool:
        a, b = store.statement, other.statement
        equal = self._outer
        if self._explicit:
            separated = self._separating_loops(*sorted((a, b), key=self._positions.__getitem__))
            if separated is None:
                return False
            equal |= separated
        elif self._is_threads:
            equal |= frozenset(a.loops[self._inner :])
        for loop in self._loops:
            if not (store is other and self._stores_one_value(a, loop, equal)) and (
                may_meet(a, store.load, b, other.load, loop, equal)
                or (store is not other and may_meet(b, other.load, a, store.load, loop, equal))
            ):
                return True
            equal |= {loop}
        return False

    def _stores_one_value(self, statement: Statement, loop: Loop, equal: frozenset[Loop]) -> bool:
        """Whether the iterations of `loop` all store the same, so that their order cannot show."""
        assert isinstance(statement.action, Store)
        value = statement.action.value
        if self._is_threads and not self._explicit:
            return not any(loop in term.loops for term in statement.operands)
        return value.loops <= equal and value.memories.isdisjoint(self._written)

    def _separating_loops(self, early: Statement, late: Statement) -> frozenset[Loop] | None:
        """The loops whose iterations a barrier keeps apart. None if barriers order the two in every case."""
        start, end = self._positions[early], self._positions[late]
        barriers = [
            (self._positions[barrier], barrier.loops)
            for barrier in self._barriers
            if all(guard in early.guards and guard in late.guards for guard in barrier.guards)
        ]
        common = common_loops(early.loops, late.loops)[self._inner :]
        outside = {loop for position, loops in barriers if not start < position < end for loop in loops}
        separated = frozenset(common).intersection(outside)
        between = any(start < position < end for position, _ in barriers)
        return None if between and len(separated) == len(common) else separated
