"""Loops that carry a running maximum or a rescaled sum, as an online softmax does, run at once.

Each statement of the body becomes a nest of its own, and the body's scratch gets a copy for each iteration.
What the loop carries from one iteration to the next must be one of these:

- a reduction, or the last value of a store, that nothing else reads;
- a running minimum or maximum, whose *history* a scan gives to the statements that read it;
- a sum that is scaled once in each iteration, `x = x * a + b`. That is the sum of the `b`s, each weighted by
  the product of the later `a`s. Those products could overflow, so this holds only while no `a` exceeds 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from relaxscript.interpreter.tir import algebra, dependence, operations
from relaxscript.interpreter.tir.algebra import apply, variable
from relaxscript.interpreter.tir.lifetimes import matching_loops
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Barrier,
    Frame,
    Statement,
    Step,
    Store,
    is_inside,
)
from relaxscript.interpreter.tir.stores import volume
from relaxscript.interpreter.tir.substitution import forwarded, is_in_place, target_of
from relaxscript.interpreter.tir.terms import Index, Load, Loop, Memory, Term, linear_index
from relaxscript.ir.constants import numpy_dtype

# A shorter loop saves too little to pay for the planning.
_SHORTEST = 2
# Without a scan or a scaled sum, an iteration of a larger nest than this is already worth its calls.
_SMALL = 2**13


class Unfolded(NamedTuple):
    # Statements, each to be planned alone, and steps.
    work: list[Statement | Step]
    # The elements of scratch that each iteration needs.
    scratch: int
    # How many elements of each memory the loop may carry.
    carried: dict[Memory, int]
    # For each scaled sum, whether the work has given the result of running in order.
    checks: list[Callable[[Frame], Any]]


class _InOrder(Exception):
    """The loop is of no kind that can be unfolded."""


def _require(condition: Any) -> None:
    if not condition:
        raise _InOrder


def unfold(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Unfolded | None:
    """The work that stands for the statements' loop at this depth, if it is of the kind."""
    try:
        _require(group[0].loops[depth].extent >= _SHORTEST)
        _require(all(isinstance(s.action, Store | Allocate | Barrier) for s in group))
        _require(all(loop.is_plain for statement in group for loop in statement.loops[depth:]))
        group = [statement for statement in group if not isinstance(statement.action, Barrier)]
        return _Unfolding(forwarded(_nests(group, depth), depth, fixed), depth, fixed).result()
    except (_InOrder, CycleError):
        return None


def with_fallback(unfolded: Unfolded, at_once: Step, in_order: Callable[[], Step]) -> Step:
    """The step that tries the work, and runs the loop in order where a check fails."""

    def run(frame: Frame) -> None:
        before = [_start(frame, memory, size).copy() for memory, size in unfolded.carried.items()]
        at_once(frame)
        if not all(check(frame) for check in unfolded.checks):
            for memory, values in zip(unfolded.carried, before, strict=True):
                _start(frame, memory, values.size)[...] = values
            in_order()(frame)

    return run if unfolded.checks else at_once


def _start(frame: Frame, memory: Memory, size: int) -> Any:
    return frame[memory].reshape(-1)[:size]


def _nests(group: list[Statement], depth: int) -> list[Statement]:
    """The body of the loop at this depth, such that each statement may finish before the next starts."""
    body = []
    for inner, members in groupby(group, lambda statement: statement.loops[depth + 1 : depth + 2]):
        part = list(members)
        if inner and len(part) > 1:
            part = _with_copies(_nests(part, depth + 1), *inner)
            stores = [statement for statement in part if isinstance(statement.action, Store)]
            _require(not stores or len(list(dependence.distribute(stores, depth + 1))) == len(stores))
        body += part
    return body


def _with_copies(body: list[Statement], loop: Loop) -> list[Statement]:
    private = dependence.private_memories(body)
    return [statement.with_copies(private, variable(loop), loop.extent) for statement in body]


def _combined(name: str, terms: list[Term]) -> Term:
    return reduce(lambda a, b: apply(name, a, b), terms)


class _Unfolding:
    def __init__(self, body: list[Statement], depth: int, fixed: frozenset[Loop]) -> None:
        self._loop = loop = body[0].loops[depth]
        self._fixed, self._outer = fixed, body[0].loops[:depth]
        self._private = dependence.private_memories(body)
        self._scratch = sum(self._private.values())
        body = _with_copies(body, loop)
        self._allocations = [replace(s, loops=()) for s in body if isinstance(s.action, Allocate)]
        self._stores = [statement for statement in body if isinstance(statement.action, Store)]
        # By the position of each store: the stores that it must follow, and the work before and after it.
        self._follows: list[set[int]] = [set() for _ in self._stores]
        self._before: dict[int, Step] = {}
        self._after: dict[int, list[Statement | Step]] = {}
        self._carried: dict[Memory, int] = {}
        self._checks: list[Callable[[Frame], Any]] = []

    def result(self) -> Unfolded:
        stores = self._stores
        written = list(dict.fromkeys(target_of(statement).memory for statement in stores))
        uses = {memory: [i for i, s in enumerate(stores) if memory in s.memories] for memory in written}
        scaled = []
        for memory, users in uses.items():
            writers = [i for i in users if memory in stores[i].written]
            loads = [load for i in users for load in stores[i].accesses if load.memory is memory]
            if memory in self._private:
                for i in users:
                    self._follows[i].update(j for j in (users if i in writers else writers) if j < i)
            elif any(self._loop in load.loops for load in loads):
                _require(len(users) == 1)
            else:
                _require(all(x.dtype == memory.dtype and all(map(is_inside, x.indices)) for x in loads))
                self._carried[memory] = max(load.offset.bounds[1] for load in loads) + 1
                if users != writers:
                    self._scan(memory, writers, users)
                elif not _is_plain_result([stores[i] for i in writers]):
                    scaled.append((memory, writers))
        # This comes last, since the terms that it moves may read a history.
        for memory, writers in scaled:
            self._scaled_sum(memory, writers)
        # To start again in order, all that the loop writes must be put back.
        _require(not scaled or all(memory in self._private or memory in self._carried for memory in written))
        _require(all(_needs_no_order(statement, self._fixed) for statement in stores))
        inner = (volume(s.loops) // volume(self._fixed.intersection(s.loops)) for s in stores)
        _require(self._before or max(inner, default=0) <= _SMALL * self._loop.extent)
        work: list[Statement | Step] = [*self._allocations]
        for i in TopologicalSorter(dict(enumerate(self._follows))).static_order():
            work += [*([self._before[i]] if i in self._before else []), stores[i], *self._after.get(i, ())]
        return Unfolded(work, self._scratch, self._carried, self._checks)

    def _row(self, later: bool, size: int) -> Index:
        """The index of the state before this iteration, or after it, in a table with a row for each."""
        return Index(variable(self._loop).plus(int(later)), self._loop.extent + 1, size)

    def _scan(self, memory: Memory, writers: list[int], users: list[int]) -> None:
        writer, size, rows = writers[0], self._carried[memory], self._loop.extent + 1
        reduction = self._stores[writer].reduction
        _require(len(writers) == 1 and reduction and reduction.name in ("min", "max"))
        assert reduction
        history, function = Memory(memory.dtype), operations.ufunc(reduction.name)
        for i in users:
            self._stores[i] = _in_table(self._stores[i], memory, history, self._row(i >= writer, size))
            self._follows[i] |= {writer} - {i}

        def begin(frame: Frame) -> None:
            frame[history] = table = np.empty((rows, size), frame[memory].dtype)
            table[...] = _start(frame, memory, size)

        def scan(frame: Frame) -> None:
            table = frame[history]
            _start(frame, memory, size)[...] = function.accumulate(table, out=table)[-1]

        self._before[writer], self._after[writer] = begin, [scan]
        self._scratch += size

    def _scaled_sum(self, memory: Memory, writers: list[int]) -> None:
        stores, loop, dtype = self._stores, self._loop, memory.dtype
        scalings = [i for i in writers if not ((found := stores[i].reduction) and found.name == "+")]
        _require(len(scalings) == 1 and dtype in ("float32", "float64"))
        scaling = stores[position := scalings[0]]
        target, (factor, *added) = target_of(scaling), _scale_and_terms(scaling)
        used = factor.loops.union(*(guard.loops for guard in scaling.guards))
        _require(used <= {*self._outer, loop} and is_in_place(scaling, self._fixed | {loop}))
        # The factor may differ along these axes.
        axes = [axis for axis in self._outer if axis in used & target.loops and axis not in self._fixed]
        weights, size, rows = Memory(dtype), volume(axes), loop.extent + 1
        column = Index(linear_index(axes), size, 1)
        earlier, later = (Load(weights, (self._row(x, size), column), dtype, None) for x in (False, True))

        def weighted(statement: Statement, term: Term, weight: Load) -> Statement:
            total = target_of(statement)
            names = matching_loops(target, total)
            _require(names is not None and names.keys().isdisjoint(self._outer))
            return replace(statement, action=Store(total, apply("+", total, apply("*", term, weight))))

        for i in writers:
            if i != position and (reduction := stores[i].reduction):
                stores[i] = weighted(stores[i], reduction.term, later if i > position else earlier)
                self._follows[i].add(position)
        stores[position] = replace(scaling, action=Store(earlier, factor), loops=(*self._outer, loop))
        whole = Load(weights, (column,), dtype, None)
        rescale = Statement(
            Store(target, apply("*", target, whole)),
            tuple(axis for axis in scaling.loops if axis in target.loops),
            (),
            scaling.span,
        )
        shrinks, count = object(), self._carried[memory]

        def begin(frame: Frame) -> None:
            frame[weights] = table = np.empty((rows, size), numpy_dtype(dtype))
            table.fill(1)

        def multiply(frame: Frame) -> None:
            table = frame[weights][::-1]
            frame[shrinks] = np.abs(table).max() <= 1
            np.multiply.accumulate(table, out=table)

        self._before[position] = begin
        self._after[position] = [multiply, rescale, *(weighted(scaling, term, later) for term in added)]
        self._checks.append(lambda frame: frame[shrinks] and np.isfinite(_start(frame, memory, count)).all())
        self._scratch += size


def _is_plain_result(writers: list[Statement]) -> bool:
    """Whether these are reductions by one operator, or one plain store, of which the last value stays."""
    if len(writers) == 1 and not writers[0].reads_what_it_writes:
        return True
    names = {statement.reduction and statement.reduction.name for statement in writers}
    return len(names) == 1 and None not in names and not any(s.rounds_each_step for s in writers)


def _needs_no_order(statement: Statement, fixed: frozenset[Loop]) -> bool:
    return bool(not statement.reads_what_it_writes or statement.reduction or is_in_place(statement, fixed))


def _scale_and_terms(statement: Statement) -> Iterator[Term]:
    """Of `x = x * a + b + c`: `a`, and then `b` and `c`."""
    assert isinstance(statement.action, Store)
    target, value = statement.action
    scaled, *added = sorted(algebra.operands_of("+", value), key=lambda x: target.memory not in x.memories)
    factors = algebra.operands_of("*", scaled)
    _require(target in factors and len(factors) > 1)
    factors.remove(target)
    _require(not any(target.memory in term.memories for term in (*factors, *added, *statement.guards)))
    yield _combined("*", factors)
    yield from added


def _in_table(statement: Statement, memory: Memory, table: Memory, row: Index) -> Statement:
    def moved(term: Term) -> Term:
        if not isinstance(term, Load) or term.memory is not memory:
            return term
        return Load(table, (*term.indices, row), term.dtype, term.span)

    return statement.rewritten(lambda term: algebra.rewrite(term, moved, lambda t: memory in t.memories))
