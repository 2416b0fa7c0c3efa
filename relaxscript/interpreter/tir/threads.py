"""The threads of a GPU kernel, which take each statement together.

Lowering moves the loops over a launch's blocks and threads to the outside of every statement in it, so the
scheduler can run them as array axes. `in_lockstep` then rewrites the few statements whose result would
depend on the order of the threads.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.algebra import ZERO, apply, number, variable
from relaxscript.interpreter.tir.private_memory import compact, sink_allocations, split_by_launch
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Barrier,
    Call,
    Statement,
    Store,
    flatten,
    is_injective,
)
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, Term, linear_index

# The threads that run as one on NVIDIA's and Apple's GPUs.
WARP = 32
# For each memory of which threads have their own copies, the thread loops along which the copies differ.
Copies = dict[Memory, frozenset[Loop]]


def role_of(tag: str | None) -> Role | None:
    """The role of a loop that is bound to this thread axis. Virtual threads are plain loops."""
    return {"blockIdx": Role.BLOCK, "threadIdx": Role.THREAD}.get((tag or "").partition(".")[0])


class Launch:
    """A GPU kernel launch that is being lowered: the outermost thread-bound loop, and all inside it."""

    def __init__(self, start: int, loops: tuple[Loop, ...], guards: tuple[Term, ...]) -> None:
        # The position of its first statement, and the host's loops and guards around it.
        self.start, self.host_loops, self.host_guards = start, loops, guards
        self.loops: list[Loop] = []

    def bind(self, tag: str, extent: int, count: Memory | None = None) -> Loop:
        """The loop over a thread axis. All loops that bind one axis with one extent are the same loop."""
        loop = next((loop for loop in self.loops if (loop.name, loop.extent) == (tag, extent)), None)
        if loop is None:
            self.loops.append(loop := Loop(extent, count=count, role=role_of(tag), name=tag))
        return loop

    def hoist(self, statements: list[Statement]) -> Iterator[Statement]:
        """The launch's statements, each inside the loops over all of its blocks and then its threads."""
        widest = {loop.name: loop for loop in sorted(self.loops, key=lambda loop: loop.extent)}
        grid = [loop for loop in self.loops if widest[loop.name] is loop and loop.extent > 1]
        outer = (*self.host_loops, *sorted(grid, key=lambda loop: loop.role is Role.THREAD))
        for statement in statements:
            inner = statement.loops[len(self.host_loops) :]
            for loop in inner:
                if loop in self.loops and loop not in grid:
                    # Only the first threads run a loop that is shorter than its axis.
                    index = variable(widest[loop.name])
                    guards = flatten((apply("<", index, number(loop.extent)), *statement.guards))
                    statement = replace(statement, guards=guards).with_loops({}, {loop: index})
            yield replace(statement, loops=(*outer, *(loop for loop in inner if loop not in self.loops)))


def threads_of(loops: Iterable[Loop]) -> list[Loop]:
    return [loop for loop in loops if loop.role is Role.THREAD]


def threads_x_last(loops: Iterable[Loop]) -> list[Loop]:
    """The thread loops, in the order that numbers the threads of a block. As in CUDA, x counts fastest."""
    return sorted(dict.fromkeys(threads_of(loops)), key=lambda loop: loop.name, reverse=True)


def in_lockstep(statements: list[Statement], explicit_barriers: bool) -> list[Statement]:
    """Give blocks and threads their own memory, and make threads read before any of them writes."""
    if not any(loop.role for statement in statements for loop in statement.loops):
        return statements
    statements = sink_allocations(split_by_launch(statements))
    copies = _find_copies(statements)
    statements = compact(statements, _private_loops(statements, copies))
    statements = [
        part for s in statements for part in _reading_first(_visiting(s), copies, explicit_barriers)
    ]
    sizes = {s.action.memory: s.action.size for s in statements if isinstance(s.action, Allocate)}
    return [_with_own_memory(statement, copies, sizes) for statement in statements]


def _reduced_threads(statement: Statement) -> dict[Loop, Loop]:
    """In a cross-thread reduction: for each thread loop, the loop that visits those threads in turn."""
    visitors = {loop.name: loop for loop in statement.loops if loop.role is Role.ACROSS_THREADS}
    return {loop: visitors[loop.name] for loop in threads_of(statement.loops) if loop.name in visitors}


def _visiting(statement: Statement) -> Statement:
    """In a cross-thread reduction, the thread's variable means the thread that is being visited."""
    visited = {thread: variable(loop) for thread, loop in _reduced_threads(statement).items()}
    return statement.with_loops({}, visited) if visited else statement


def _varying_threads(statement: Statement, copies: Copies) -> frozenset[Loop]:
    """The thread loops along which the statement may do something different."""
    threads = frozenset(threads_of(statement.loops))
    if isinstance(statement.action, Call):
        return threads
    used = frozenset().union(
        *(term.loops for term in statement.operands),
        *(copies.get(load.memory, ()) for load in statement.reads),
    )
    own = (copies.get(memory, ()) for memory in statement.written)
    return (used & threads).difference(_reduced_threads(statement)).union(*own)


def _find_copies(statements: list[Statement]) -> Copies:
    """Local memory is a thread's own, but threads that all store the same values can share one copy."""
    possible: Copies = {}
    for statement in statements:
        if isinstance(statement.action, Allocate) and (threads := threads_of(statement.loops)):
            memory = statement.action.memory
            if memory.scope in ("local", "warp"):
                lanes = "threadIdx.x" if memory.scope == "warp" else None
                possible[memory] = frozenset(loop for loop in threads if loop.name != lanes)
    copies: Copies = dict.fromkeys(possible, frozenset())
    writers = [s for s in statements if not isinstance(s.action, Allocate) and s.written & possible.keys()]
    changed = True
    while changed:
        changed = False
        for statement in writers:
            varying = _varying_threads(statement, copies)
            for memory in statement.written & possible.keys():
                if added := (varying & possible[memory]) - copies[memory]:
                    copies[memory] |= added
                    changed = True
    return copies


def _private_loops(statements: list[Statement], copies: Copies) -> Copies:
    """For each buffer inside unordered loops, the loops whose every iteration has its own."""
    private: Copies = {}
    for statement in statements:
        action, loops = statement.action, statement.loops
        if isinstance(action, Allocate):
            if action.memory.name is not None and any(loop.role for loop in loops):
                private[action.memory] = copies.get(action.memory, frozenset()).union(
                    loop for loop in loops if loop.role is not Role.THREAD
                )
        else:
            for memory in statement.written & private.keys():
                private[memory] -= _reduced_threads(statement).keys()
    return private


def _reading_first(statement: Statement, copies: Copies, explicit_barriers: bool) -> Iterator[Statement]:
    """Statements in which no thread reads what another thread writes."""
    threads = threads_of(statement.loops)
    if not (threads and isinstance(statement.action, Store) and statement.reads_what_it_writes):
        yield statement
        return
    target, value = statement.action
    if value == target:
        # TVM's reductions end with such a store, in which every thread would seem to race.
        return
    memory, varying = target.memory, _varying_threads(statement, copies)
    single = {loop for loop, (first, last) in (statement.box or {}).items() if first == last}
    sharing = varying - copies.get(memory, frozenset()) - single
    repeating = [loop for loop in threads if loop not in varying and loop not in single]
    in_place = all(load == target for load in statement.reads if load.memory is memory)
    # The search for races has to see each thread's access.
    may_race = explicit_barriers and repeating and memory not in copies and not _reduced_threads(statement)
    if not may_race and (not sharing or (in_place and is_injective(target, sharing))):
        first_only = (apply("<=", variable(loop), ZERO) for loop in repeating)
        yield replace(statement, guards=flatten((*first_only, *statement.guards)))
        return
    before: list[Statement] = []

    def read_early(term: Term, guards: tuple[Term, ...]) -> Term:
        if memory not in term.memories:
            return term
        cell = Load(Memory(term.dtype, scope="local"), (), term.dtype, statement.span)
        copies[cell.memory] = varying
        before.append(replace(statement, action=Allocate(cell.memory, 1), guards=()))
        before.append(replace(statement, action=Store(cell, term), guards=guards))
        return cell

    guards = statement.guards
    if any(memory in guard.memories for guard in guards):
        guards = (read_early(algebra.conjunction(guards), ()),)
    indices = tuple(index._replace(value=read_early(index.value, guards)) for index in target.indices)
    store = Store(Load(memory, indices, target.dtype, target.span), read_early(value, guards))
    yield from before
    if explicit_barriers and not in_place:
        # A warp runs one load and then one store, on which TVM's scans rely.
        yield replace(statement, action=Barrier("warp"), guards=guards)
    yield replace(statement, action=store, guards=guards)


def _with_own_memory(statement: Statement, copies: Copies, sizes: dict[Memory, int]) -> Statement:
    visitors = _reduced_threads(statement)
    for memory in statement.memories & copies.keys():
        threads = threads_x_last(loop for loop in statement.loops if loop in copies[memory])
        if threads:
            copy = linear_index(threads)
            count = copy.bounds[1] + 1
            # A cross-thread reduction reads the memory of each thread that it visits, and writes its own.
            if memory not in statement.written:
                copy = Linear({visitors.get(loop, loop): k for loop, k in copy.factors.items()})  # type: ignore[arg-type]
            statement = statement.with_copies({memory: sizes[memory]}, copy, count)
    return statement
