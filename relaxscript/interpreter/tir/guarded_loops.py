"""Guards that all the statements of a loop share. Each is tested once, and not for every statement."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.statements import Allocate, Statement, Store
from relaxscript.interpreter.tir.stores import volume
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Loop, Memory, Op, Term, linear_index

# With fewer statements than this, a mask costs more than it saves.
_STATEMENTS = 4
# A shorter loop is quicker to run in full than to plan for each of its lengths.
_LONG = 32


def common_guards(group: list[Statement], outer: set[Loop]) -> list[Term]:
    """The leading guards that all the statements share, and that only the `outer` loops change."""
    written = frozenset().union(*(statement.written for statement in group))

    def is_invariant(guards: tuple[Term, ...]) -> bool:
        guard = guards[0]
        return len(set(guards)) == 1 and guard.loops <= outer and written.isdisjoint(guard.memories)

    columns = zip(*(statement.guards for statement in group), strict=False)
    return [guards[0] for guards in takewhile(is_invariant, columns)]


def with_one_mask(group: list[Statement], depth: int, axes: tuple[Loop, ...]) -> list[Statement] | None:
    """Several guards on data that differ along the axes, as one mask that is computed before the loop."""
    outer, span = group[0].loops[:depth], group[0].span
    guards = common_guards(group, set(outer)) if len(group) >= _STATEMENTS else []
    if len(guards) < 2 or any(guard.safe for guard in guards):
        return None
    used = [axis for axis in axes if any(axis in guard.loops for guard in guards)]
    mask = Load(Memory("bool"), (Index(linear_index(used), volume(used), 1),), "bool", span)
    return [
        Statement(Allocate(mask.memory, volume(used)), outer, (), span),
        Statement(Store(mask, algebra.conjunction(guards)), outer, (), span),
        *(replace(statement, guards=(mask, *statement.guards[len(guards) :])) for statement in group),
    ]


def with_counts(statements: list[Statement], depth: int = 0) -> Iterator[Statement]:
    """A long loop whose whole body is under `if i < n`, where `n` is data, as a loop that stops at `n`."""
    for loops, members in groupby(statements, lambda statement: statement.loops[depth : depth + 1]):
        group = list(members)
        if not loops or loops[0].role or len(group) < _STATEMENTS:
            yield from group
            continue
        (loop,), first = loops, group[0]
        outer = common_guards(group, set(first.loops[:depth]))
        shared = common_guards(group, set(first.loops[: depth + 1]))[len(outer) :]
        if shared and loop.is_plain and loop.extent >= _LONG and (bound := _bound(shared[0], loop)):
            cell = Load(Memory("int64"), (), "int64", first.span)
            extent = algebra.apply("min", algebra.cast(bound, "int64"), algebra.number(loop.extent))
            for action in Allocate(cell.memory, 1), Store(cell, extent):
                yield Statement(action, first.loops[:depth], tuple(outer), first.span)
            counted = Loop(loop.extent, count=cell.memory)
            index = algebra.variable(counted)
            guards = (*outer, algebra.apply("<", index, cell))
            # The `else` of a second test of the bound never runs.
            never = algebra.apply("not", shared[0])
            group = [s for s in group if never not in s.guards or isinstance(s.action, Allocate)]
            group = [replace(s, guards=(*guards, *s.guards[len(guards) :])) for s in group]
            group = [statement.with_loop(loop, (counted,), index) for statement in group]
        yield from with_counts(group, depth + 1)


def _bound(guard: Term, loop: Loop) -> Term | None:
    if not isinstance(guard, Op) or guard.name != "<" or loop in guard.args[1].loops:
        return None
    index, bound = guard.args
    return bound if isinstance(index, Linear) and (index.factors, index.constant) == ({loop: 1}, 0) else None
