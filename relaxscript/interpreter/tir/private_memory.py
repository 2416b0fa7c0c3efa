"""Buffers of which each block, thread or parallel iteration has its own.

A schedule allocates them at the top of the kernel, at the size of the whole tensor. As TVM does when it
compiles, we move each allocation into the loop that uses it, and shrink it to what one iteration touches.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.buffers import compact_strides
from relaxscript.interpreter.tir.dependence import private_memories
from relaxscript.interpreter.tir.statements import Allocate, Call, Statement, Store, common_loops
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Loop, Memory, Role, Term, never_overlap
from relaxscript.ir.arith.linear import variables_of


def split_by_launch(statements: list[Statement]) -> list[Statement]:
    """Local and shared memory lasts for one launch, though the text may allocate it once for several."""
    allocations = {s.action.memory: s for s in statements if isinstance(s.action, Allocate)}
    grids: dict[Memory, set[tuple[Loop, ...]]] = {memory: set() for memory in allocations}
    for statement in statements:
        for memory in () if isinstance(statement.action, Allocate) else statement.memories & grids.keys():
            grids[memory].add(_grid(statement))
    reused = {m for m, used in grids.items() if len(used) > 1 and m.scope != "global" and m.name}
    result: list[Statement] = []
    for grid, members in groupby(statements, _grid):
        group = list(members)
        written = (m for s in group if grid and isinstance(s.action, Store) for m in s.written)
        own = {memory: replace(memory) for memory in written if memory in reused}
        for old, new in own.items():
            action: Any = allocations[old].action
            result.append(Statement(Allocate(new, action.size), grid[:-1], (), old.span))
        result += [renamed(statement, own) for statement in group]
    return result


def renamed(statement: Statement, memories: dict[Memory, Memory]) -> Statement:
    def concerns(item: Term | Statement) -> bool:
        return not item.memories.isdisjoint(memories)

    def moved(term: Term) -> Term:
        if not isinstance(term, Load) or term.memory not in memories:
            return term
        return Load(memories[term.memory], term.indices, term.dtype, term.span)

    if not (memories and concerns(statement)):
        return statement
    return statement.rewritten(lambda term: algebra.rewrite(term, moved, concerns))


def _grid(statement: Statement) -> tuple[Loop, ...]:
    """The loops down to the first of its launch, if it is in one."""
    on_gpu = (i for i, loop in enumerate(statement.loops) if loop.role in (Role.BLOCK, Role.THREAD))
    return statement.loops[: next(on_gpu, -1) + 1]


def sink_allocations(statements: list[Statement]) -> list[Statement]:
    users: dict[Memory, list[Statement]] = {}
    for statement in statements:
        if not isinstance(statement.action, Allocate):
            for memory in statement.memories:
                users.setdefault(memory, []).append(statement)
    waiting: dict[Loop, list[Statement]] = {}
    result: list[Statement] = []
    for statement in statements:
        for loop in statement.loops if waiting else ():
            result += waiting.pop(loop, ())
        if isinstance(statement.action, Allocate) and (memory := statement.action.memory) in users:
            loops = _home(memory, len(statement.loops), users[memory])
            if len(loops) > len(statement.loops):
                waiting.setdefault(loops[-1], []).append(replace(statement, loops=loops, guards=()))
                continue
        result.append(statement)
    return result


def _home(memory: Memory, depth: int, users: list[Statement]) -> tuple[Loop, ...]:
    """The loops inside which a buffer belongs, if the text allocates it inside `depth` of them."""
    if memory.name is None:
        return ()
    common = reduce(common_loops, (user.loops for user in users))
    used = {loop for user in users for load in user.accesses if load.memory is memory for loop in load.loops}
    for position, loop in list(enumerate(common))[depth:]:
        on_gpu = loop.role in (Role.BLOCK, Role.THREAD) and memory.scope != "global"
        # A serial loop in between may carry elements from one iteration to the next, unless they race.
        in_parallel = (
            loop.role is Role.PARALLEL and memory.movable and (position == depth or loop not in used)
        )
        if on_gpu or in_parallel:
            depth = position + 1
    return common[:depth]


def compact(statements: list[Statement], private: dict[Memory, frozenset[Loop]]) -> list[Statement]:
    """Shrink each of these memories to the part that one iteration of its loops can touch."""
    loads: dict[Memory, dict[Load, None]] = {}
    passed = {memory for s in statements if isinstance(s.action, Call) for memory in s.written}
    for statement in statements:
        for load in statement.accesses:
            if load.memory in private and load.memory not in passed:
                loads.setdefault(load.memory, {})[load] = None
    sizes = private_memories(statements)
    moved: dict[Load, Sequence[Index]] = {}
    shrunk: dict[Memory, int] = {}
    for memory, accesses in loads.items():
        layouts = _layouts(list(accesses), private[memory])
        size, indices = min(layouts, key=lambda layout: layout[0], default=(math.inf, []))
        if size < sizes[memory]:
            shrunk[memory] = int(size)
            moved.update(zip(accesses, indices, strict=True))

    def relocated(term: Term) -> Term:
        if not isinstance(term, Load) or term.memory not in shrunk:
            return term
        # The text's own indices stay, to be checked against the buffer's shape.
        checked = (index._replace(stride=0) for index in term.indices)
        return Load(term.memory, (*checked, *moved[term]), term.dtype, term.span)

    def changed(statement: Statement) -> Statement:
        if statement.memories.isdisjoint(shrunk):
            return statement
        if isinstance(action := statement.action, Allocate):
            return replace(statement, action=action._replace(size=shrunk[action.memory]))
        return statement.rewritten(
            lambda term: algebra.rewrite(term, relocated, lambda part: not part.memories.isdisjoint(shrunk))
        )

    return list(map(changed, statements))


def _layouts(loads: list[Load], private: frozenset[Loop]) -> Iterator[tuple[int, list[list[Index]]]]:
    """Smaller ways to lay a memory out: each is a size, and the new indices of every load."""
    # An index that is read from memory may itself be relocated, which would change the load around it.
    if any(load.dtype != load.memory.dtype or not load.is_linear for load in loads):
        return
    moving = [[index for index in load.indices if index.stride] for load in loads]
    shapes = {tuple((index.stride, index.extent) for index in indices) for indices in moving}
    choices: list[list[list[Any]]] = [[[load.offset for load in loads]]]
    if len(shapes) == 1 and never_overlap(list(*shapes)):
        choices.insert(0, [[index.value for index in axis] for axis in zip(*moving, strict=True)])
    for axes in choices:
        windows = [_window(values, private) for values in axes]
        extents = [extent for extent, _ in windows]
        layout = list(zip(windows, compact_strides(extents), strict=True))
        yield (
            math.prod(extents),
            [
                [Index(values[i], extent, stride) for (extent, values), stride in layout]
                for i in range(len(loads))
            ],
        )


def _window(values: list[Linear], private: frozenset[Loop]) -> tuple[int, list[Linear]]:
    """The extent of the range that these indices cover in one iteration, and the indices within it."""
    shared = {
        atom: k
        for atom, k in values[0].factors.items()
        if variables_of(atom) <= private and all(value.factors.get(atom) == k for value in values)
    }
    rests = [value.plus(Linear(shared), -1) for value in values]
    low, high = min(rest.bounds[0] for rest in rests), max(rest.bounds[1] for rest in rests)
    return high - low + 1, [rest.plus(-low) for rest in rests]
