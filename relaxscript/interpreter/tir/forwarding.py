"""Store-to-load forwarding through the shared and local tiles of a schedule.

A tiled product copies a slice of each operand into a tile, multiplies the tiles, and goes on to the next
slice. Once it reads the operands themselves, all the slices together are one product for BLAS.

Only the kernel's own run is rewritten. The search for races and undefined values sees the tiles.
"""

from functools import partial

from relaxscript.diagnostics import Error
from relaxscript.interpreter.tir import algebra, schedule
from relaxscript.interpreter.tir.dependence import has_call_or_return
from relaxscript.interpreter.tir.sanitizer.shadows import evaluated
from relaxscript.interpreter.tir.simplify import split_fused_loops
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Barrier,
    Frame,
    Statement,
    Step,
    Store,
    cannot_fail,
    common_loops,
    is_injective,
    is_inside,
)
from relaxscript.interpreter.tir.stores import volume
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, Term


def plan_without_tiles(statements: list[Statement]) -> Step:
    kept, dropped = _forward(statements)
    if not dropped:
        return schedule.plan(statements)
    step = schedule.plan(split_fused_loops(kept))

    def run(frame: Frame) -> None:
        try:
            step(frame)
        except Error:
            # If the fault is in filling a tile, only those statements can tell where in the text it is.
            schedule.plan(dropped)(frame)
            raise

    return run


def _forward(statements: list[Statement]) -> tuple[list[Statement], list[Statement]]:
    """The statements that are left, and those that allocated and filled the tiles that are gone."""
    kept = dict(enumerate(s for s in statements if not isinstance(s.action, Barrier)))
    dropped: dict[int, Statement] = {}
    written = frozenset().union(*(statement.written for statement in statements))
    for memory, (allocation, first, *later) in [] if has_call_or_return(statements) else _tiles(kept):
        fill = kept[first]
        if memory not in fill.written or any(load.memory in written for load in fill.reads):
            continue
        readers = {i: found for i in later if (found := _forwarded(fill, kept[i], len(later) == 1))}
        if len(readers) == len(later):
            dropped |= {allocation: kept.pop(allocation), first: kept.pop(first)}
            kept |= readers
    return list(kept.values()), [dropped[position] for position in sorted(dropped)]


def _tiles(statements: dict[int, Statement]) -> list[tuple[Memory, list[int]]]:
    """Each tile, and the positions of the statements that use it. One that fills another comes first."""
    users: dict[Memory, list[int]] = {}
    for position, statement in statements.items():
        action = statement.action
        if isinstance(action, Allocate) and action.memory.name and action.memory.scope != "global":
            users[action.memory] = []
        for memory in statement.memories & users.keys():
            users[memory].append(position)
    return sorted((tile for tile in users.items() if len(tile[1]) > 2), key=lambda tile: tile[1][1])


def _forwarded(fill: Statement, reader: Statement, is_only_reader: bool) -> Statement | None:
    """The reader with the values that `fill` stores in place of its loads, if that changes nothing."""
    assert isinstance(fill.action, Store)
    target, value = fill.action
    if target.memory in reader.written:
        return None
    # Threads take each statement together, so one may read what another has stored.
    outer = frozenset(loop for loop in common_loops(fill.loops, reader.loops) if loop.role is not Role.THREAD)
    stored: dict[Term, Term] = {}
    for load in (load for load in reader.reads if load.memory is target.memory):
        if (iteration := _iteration(fill, load, reader, outer)) is None:
            return None
        stored[load] = algebra.substitute(value, iteration)
    # What is more than a copy must not be computed more often, and what may fail must not be skipped.
    once = is_only_reader and len(stored) == 1 and is_injective(load, load.loops - outer)
    if cannot_fail(value):
        suitable = once or isinstance(value, Load)
    else:
        suitable = (
            once
            and volume(load.loops - outer) == volume(target.loops - outer)
            and (load, reader.guards) in evaluated(reader)
            and all(guard in fill.guards and guard.loops <= outer for guard in reader.guards)
        )
    replaced = partial(
        algebra.rewrite, change=lambda t: stored.get(t, t), concerns=lambda t: target.memory in t.memories
    )
    return reader.rewritten(replaced) if suitable else None


def _iteration(
    fill: Statement, load: Load, reader: Statement, outer: frozenset[Loop]
) -> dict[Loop, Linear] | None:
    """The iteration of `fill` that stores the loaded element, if the same round of `outer` always has one."""
    assert isinstance(fill.action, Store)
    target, value = fill.action
    own = [loop for loop in fill.loops if loop not in outer]
    strides = {loop: k for loop in own if (k := target.offset.factors.get(loop, 0)) > 0}
    start = target.offset.plus(Linear(strides), -1)
    regular = (
        load.dtype == target.dtype
        and all(map(is_inside, (*target.indices, *load.indices)))
        and all(loop.is_plain for loop in own)
        and start.loops <= outer
        and value.loops <= outer.union(strides)
        and is_injective(target, strides)
    )
    if not regular:
        return None
    # The loop variables are the digits of the address.
    found, rest = dict.fromkeys(own, algebra.ZERO), load.offset.plus(start, -1)
    for loop, stride in sorted(strides.items(), key=lambda item: -item[1]):
        found[loop] = digit = rest.floor_divide(stride)
        rest = rest.plus(digit, -stride)
        if digit.bounds[0] < 0 or digit.bounds[1] >= loop.extent:
            return None
    is_reached = all(
        (guard.loops <= outer and guard in reader.guards) or algebra.substitute(guard, found) == algebra.TRUE
        for guard in fill.guards
    )
    return found if is_reached and rest.bounds == (0, 0) else None
