"""The scheduler. From the outermost loop inwards, it makes each loop an array axis or a Python loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import count, groupby
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter.tir import algebra, argmax, dependence, guarded_loops, recurrences, stores
from relaxscript.interpreter.tir.addresses import Address, is_strided
from relaxscript.interpreter.tir.evaluation import Evaluator
from relaxscript.interpreter.tir.lifetimes import split_lifetimes
from relaxscript.interpreter.tir.scans import plan_scan
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Barrier,
    Call,
    Fail,
    Frame,
    Observe,
    Statement,
    Step,
    Store,
    is_injective,
    is_inside,
    nothing,
    sequence,
    serially,
    tiles,
)
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, Role, Term
from relaxscript.interpreter.tir.tiling import Tiler
from relaxscript.interpreter.values import require_room
from relaxscript.ir.constants import numpy_dtype

# Elements that the iterations which run at once may allocate between them.
PRIVATE = 2**20
# With room for fewer iterations than this, each is large enough to run alone.
_SHORTEST_TILE = 8


class _Returned(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


def run(step: Step, frame: Frame) -> Any:
    """Run a whole kernel's step, and give what the kernel returns."""
    try:
        step(frame)
    except _Returned as returned:
        return returned.value
    return None


def plan(statements: list[Statement]) -> Step:
    """The step that runs a whole kernel."""
    return plan_as_written(split_lifetimes(statements))


def plan_as_written(statements: list[Statement]) -> Step:
    """Without moving its scratch. Threads that repeat each other's sums then round them alike."""
    return _plan(statements, 0, frozenset())


def _plan(statements: list[Statement], depth: int, fixed: frozenset[Loop]) -> Step:
    """The step that runs these statements, which share their first `depth` loops.

    Those loops are planned already: the ones in `fixed` run in order, and the others are array axes.
    """
    steps: list[Step] = []
    for loops, members in groupby(statements, lambda statement: statement.loops[depth : depth + 1]):
        if loops:
            steps += _plan_parts(list(members), depth, fixed)
        else:
            steps += [_plan_statement(statement, fixed) for statement in members]
    return sequence(steps)


def _plan_parts(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Iterator[Step]:
    whole = _runs_at_once(group, depth)
    parts = [group] if whole else list(dependence.distribute(group, depth))[::-1]
    while parts:
        part = parts.pop()
        if parts and len(part) == len(parts[-1]) == 1 and (start := _start(part[0], parts[-1][0], depth)):
            yield Tiler().plan(parts.pop()[0], fixed, start)
        else:
            yield _plan_loop(part, depth, fixed)


def _runs_at_once(group: list[Statement], depth: int) -> bool:
    """Whether the text promises that the loop needs no order. `races` checks the promise."""
    loop = group[0].loops[depth]
    return loop.role is Role.THREAD or (loop.is_unordered and not dependence.has_call_or_return(group))


def _start(init: Statement, update: Statement, depth: int) -> Term | None:
    """If `init` only sets each element of the reduction `update` to a constant first, that constant."""
    if not (isinstance(init.action, Store) and isinstance(update.action, Store) and update.reduction):
        return None
    target, value = init.action
    inner = update.loops[depth:]
    first = {loop: (0, 0) for loop in inner if loop not in target.loops}
    simple = (
        algebra.value_of(value) is not None
        and (target, init.loops, init.box, update.guards) == (update.action.target, update.loops, first, ())
        and not init.within(first).guards
        and all(loop.is_plain for loop in inner)
        and all(map(is_inside, target.indices))
        and is_strided(target, update.loops)
        and is_injective(target, target.loops)
    )
    return value if simple else None


def _plan_loop(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Step:
    first = group[0]
    loop = first.loops[depth]
    if len(group) == 1 and all(inner.is_plain for inner in first.loops[depth:]):
        independent = isinstance(first.action, Store | Fail | Observe) and not first.reads_what_it_writes
        if independent or first.reduction:
            return Tiler().plan(first, fixed)
    axes = tuple(outer for outer in first.loops[:depth] if outer not in fixed)
    if common := guarded_loops.common_guards(group, set(first.loops[:depth]) & fixed):
        evaluator = Evaluator((), common)
        tests = [evaluator.value(guard) for guard in common]
        rest = [replace(statement, guards=statement.guards[len(common) :]) for statement in group]
        return stores.only_if(tests, _plan(rest, depth, fixed))
    if masked := guarded_loops.with_one_mask(group, depth, axes):
        return _plan(masked, depth, fixed)
    if loop.count:
        return _plan_counted(group, depth, fixed)
    if loop.repeat:
        return _repeated(loop, loop.repeat, _plan(group, depth + 1, fixed | {loop}))
    if loop.role is Role.THREAD:
        # Each thread has its own memory already.
        return _plan(group, depth + 1, fixed)
    if reductions := argmax.as_reductions(group, depth):
        return _plan(reductions, depth, fixed)
    if len(group) == 1 and loop is first.loops[-1] and (scan := plan_scan(first, fixed)):
        return scan
    private = dependence.varying_memories(group, loop)
    room = PRIVATE // (sum(private.values()) or 1) if private else loop.extent
    if loop.serial or room < 2:
        return _in_order(group, depth, fixed)
    if not (_runs_at_once(group, depth) or dependence.is_parallel(group, depth)):
        return _plan_recurrence(group, depth, fixed)
    if room < loop.extent:
        return _in_tiles(group, depth, fixed, room)
    copies = [statement.with_copies(private, algebra.variable(loop), loop.extent) for statement in group]
    return _plan(copies, depth + 1, fixed)


def _in_order(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Step:
    loop = group[0].loops[depth]
    return serially(loop, _plan(group, depth + 1, fixed | {loop}))


def _in_tiles(group: list[Statement], depth: int, fixed: frozenset[Loop], size: int) -> Step:
    return sequence([_plan(tile, depth, fixed) for tile in tiles(group, group[0].loops[depth], size)])


def _plan_recurrence(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Step:
    """A loop whose iterations depend on each other."""
    unfolded, extent = recurrences.unfold(group, depth, fixed), group[0].loops[depth].extent
    room = PRIVATE // (unfolded.scratch or 1) if unfolded else 0
    if not unfolded or room < min(extent, _SHORTEST_TILE):
        return _in_order(group, depth, fixed)
    if room < extent:
        return _in_tiles(group, depth, fixed, room)
    steps = (_plan_statement(part, fixed) if isinstance(part, Statement) else part for part in unfolded.work)
    return recurrences.with_fallback(unfolded, sequence(steps), cache(lambda: _in_order(group, depth, fixed)))


def _repeated(loop: Loop, flags: Memory, body: Step) -> Step:
    def run(frame: Frame) -> None:
        going = frame[flags]
        for frame[loop] in count():
            if not (going[0] or going.any()):
                return
            body(frame)

    return run


def _plan_counted(group: list[Statement], depth: int, fixed: frozenset[Loop]) -> Step:
    """A loop whose extent is data. It is planned for each extent that it has."""
    loop = group[0].loops[depth]
    counts = loop.count
    # Where there is one count, it is the extent, and no guard need compare with it.
    settled = {guard for guard in group[0].guards if counts in guard.memories and guard.loops <= {loop}}
    group = [replace(s, guards=tuple(guard for guard in s.guards if guard not in settled)) for s in group]

    @lru_cache(maxsize=256)
    def plan_for(extent: int) -> Step:
        known = loop.part(extent)
        return _plan([s.with_loop(loop, (known,), algebra.variable(known)) for s in group], depth, fixed)

    def run(frame: Frame) -> None:
        if (extent := int(frame[counts].max())) > 0:
            plan_for(extent)(frame)

    return run


def _plan_statement(statement: Statement, fixed: frozenset[Loop]) -> Step:
    action = statement.action
    if isinstance(action, Store | Fail | Observe):
        return Tiler().plan(statement, fixed)
    if isinstance(action, Allocate):
        return _allocation(action, statement.span)
    if isinstance(action, Barrier):
        return nothing

    def make(evaluator: Evaluator, mask: Step | None) -> Step:
        if isinstance(action, Call):
            return _call(action, evaluator)
        return _return(evaluator.value(action.value))

    step = _located(statement, stores.guarded(statement, (), make))
    for thread in statement.loops[::-1]:
        step = step if thread in fixed else serially(thread, step)
    return step


def _located(statement: Statement, step: Step) -> Step:
    def run(frame: Frame) -> None:
        try:
            step(frame)
        except Error as error:
            raise error.at(statement.span) from None

    return run


def _allocation(action: Allocate, span: Span | None) -> Step:
    memory, size = action
    dtype = numpy_dtype(memory.dtype)

    def run(frame: Frame) -> None:
        try:
            if size > PRIVATE:
                require_room(size * dtype.itemsize, "this buffer")
            frame[memory] = np.zeros(size, dtype)
        except Error as error:
            raise error.at(span) from None
        except MemoryError:
            message = f"this buffer needs {size * dtype.itemsize:,} bytes, which are not free"
            raise fault("out-of-memory", message, span) from None

    return run


def _return(value: Step) -> Step:
    def run(frame: Frame) -> None:
        raise _Returned(value(frame).item())

    return run


def _call(action: Call, evaluator: Evaluator) -> Step:
    def argument(term: Term, view: Any) -> Step:
        if isinstance(term, Load) and view:
            address = Address(evaluator, term)
            return lambda frame: view(address.elements(frame), address.offset(frame))
        value = evaluator.value(term)
        return lambda frame: value(frame).item()

    args = list(map(argument, action.args, action.views))
    write = action.result and Address(evaluator, action.result).scalar_writer()

    def run(frame: Frame) -> None:
        result = action.function(*[arg(frame) for arg in args])
        if write and result is not None:
            write(frame, result)

    return run
