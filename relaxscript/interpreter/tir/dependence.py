"""Dependence analysis: which iterations of a loop must keep their order. If it cannot tell, all must."""

from collections.abc import Iterator, Sequence
from math import gcd
from typing import Any

from relaxscript.analysis.call_graph import reachable
from relaxscript.interpreter.tir.statements import Allocate, Call, Return, Statement, Store, common_loops
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, never_overlap
from relaxscript.ir.arith.linear import variables_of

# A body with more pairs of statements to compare than this is taken to have a dependence.
_PAIRS = 4096


def private_memories(group: Sequence[Statement]) -> dict[Memory, int]:
    return {s.action.memory: s.action.size for s in group if isinstance(s.action, Allocate)}


def varying_memories(group: Sequence[Statement], loop: Loop) -> dict[Memory, int]:
    """The private memories that need a copy for each iteration. The others hold the same in all."""
    private = private_memories(group)
    if not private:
        return private
    writers = [statement for statement in group if not isinstance(statement.action, Allocate)]
    varying = {memory for statement in writers for memory in statement.written} - private.keys()
    # For each memory, those whose contents depend on it.
    followers: dict[Memory, set[Memory]] = {}
    for statement in writers:
        controls = filter(None, (inner.count or inner.repeat for inner in statement.loops))
        for memory in statement.memories.union(controls):
            followers.setdefault(memory, set()).update(statement.written)
        once = isinstance(statement.action, Store) and not statement.reads_what_it_writes
        if not once or any(loop in term.loops for term in statement.operands):
            varying |= statement.written
    return {memory: private[memory] for memory in private.keys() & reachable(varying, followers)}


def has_call_or_return(group: Sequence[Statement]) -> bool:
    return any(isinstance(statement.action, Call | Return) for statement in group)


def _related_pairs(group: Sequence[Statement], private: Any) -> set[tuple[int, int]] | None:
    """The positions of each pair of statements where one writes a memory that the other uses."""
    users: dict[Memory, list[int]] = {}
    for position, statement in enumerate(group):
        for memory in statement.memories.difference(private):
            users.setdefault(memory, []).append(position)
    pairs: set[tuple[int, int]] = set()
    for position, statement in enumerate(group):
        for memory in statement.written.difference(private):
            pairs.update((min(position, other), max(position, other)) for other in users[memory])
        if len(pairs) > _PAIRS:
            return None
    return pairs


def is_parallel(group: Sequence[Statement], depth: int) -> bool:
    """Whether the iterations of the statements' common loop at this depth are independent."""
    private = private_memories(group)
    pairs = None if has_call_or_return(group) else _related_pairs(group, private)
    return pairs is not None and not any(
        _precedes(group[a], group[b], depth, private) for pair in pairs for a, b in {pair, pair[::-1]}
    )


def distribute(group: list[Statement], depth: int) -> Iterator[list[Statement]]:
    """Loop distribution: parts of the body, each of which may finish all iterations before the next."""
    private = private_memories(group)
    pairs = None if len(group) == 1 or has_call_or_return(group) else _related_pairs(group, private)
    if pairs is None:
        yield group
        return
    # For each statement, the last that must stay in one loop with it.
    partner = list(range(len(group)))
    first_use: dict[Any, int] = {}
    for position, statement in enumerate(group):
        repeats = [loop for loop in statement.loops[depth:] if loop.repeat]
        for shared in (*statement.memories.intersection(private), *repeats):
            partner[first_use.setdefault(shared, position)] = position
    for early, late in sorted(pairs, reverse=True):
        a, b = group[early], group[late]
        common = len(common_loops(a.loops, b.loops))
        if partner[early] < late and any(_precedes(b, a, level, private) for level in range(depth, common)):
            partner[early] = late
    start = end = 0
    for position in range(len(group)):
        end = max(end, partner[position])
        if end == position:
            yield group[start : end + 1]
            start = end + 1


def _precedes(a: Statement, b: Statement, depth: int, private: Any) -> bool:
    """Whether `a` may touch an element that `b` does in a later iteration, and one of them writes it."""
    # Threads run together, so an iteration may depend on an earlier one of any thread.
    equal = frozenset(loop for loop in a.loops[:depth] if loop.role is not Role.THREAD)
    return any(
        x.memory is y.memory and x.memory not in private and may_meet(a, x, b, y, a.loops[depth], equal)
        for x, y in _conflicts(a, b)
    )


def may_meet(a: Statement, x: Load, b: Statement, y: Load, loop: Loop, equal: frozenset[Loop]) -> bool:
    """Whether `x` of `a` may be the same element as `y` of `b` in a later iteration of `loop`.

    The loops in `equal` have the same value in both statements, and all others may have any.
    """
    if a.box is None or b.box is None:
        return False
    (first_a, last_a), (first_b, last_b) = (box.get(loop) or loop.bounds for box in (a.box, b.box))
    distance = max(1, first_b - last_a), last_b - first_a
    if distance[0] > distance[1]:
        return False

    def may_equal(x: Linear, y: Linear) -> bool:
        terms = [(y.factors.get(loop, 0), *distance)]
        for atom in x.factors.keys() | y.factors.keys():
            k, m = x.factors.get(atom, 0), y.factors.get(atom, 0)
            if atom is loop or variables_of(atom) <= equal:
                terms.append((m - k, *_ends(atom, a)))
            else:
                terms += [(-k, *_ends(atom, a)), (m, *_ends(atom, b))]
        return _may_vanish(terms, y.constant - x.constant)

    return all(may_equal(*pair) for pair in _addresses(x, y))


def _ends(atom: Any, statement: Statement) -> tuple[int, int]:
    return (isinstance(atom, Loop) and statement.box and statement.box.get(atom)) or atom.bounds


def _conflicts(a: Statement, b: Statement) -> Iterator[tuple[Load, Load]]:
    if isinstance(a.action, Store):
        yield from ((a.action.target, load) for load in b.reads)
    if isinstance(b.action, Store):
        yield from ((load, b.action.target) for load in a.reads)
    if isinstance(a.action, Store) and isinstance(b.action, Store):
        yield a.action.target, b.action.target


def _addresses(x: Load, y: Load) -> Iterator[tuple[Linear, Linear]]:
    """Pairs of terms that are all equal if the two are one element."""
    if x.dtype != y.dtype:
        return
    if x.is_linear and y.is_linear:
        yield x.offset, y.offset
    moving = [[index for index in load.indices if index.stride] for load in (x, y)]
    layout, other = ([(index.stride, index.extent) for index in indices] for indices in moving)
    if layout == other and never_overlap(layout):
        for i, j in zip(*moving, strict=True):
            if isinstance(i.value, Linear) and isinstance(j.value, Linear):
                yield i.value, j.value


def _may_vanish(terms: list[tuple[int, int, int]], constant: int) -> bool:
    """Whether `constant` plus the sum of the terms may be zero. A term is a factor and its variable's range.

    This is the GCD test with bounds: the small terms must reach a multiple of what divides the large ones.
    """
    low = high = constant + sum(k * first for k, first, last in terms if first == last)
    terms = sorted((term for term in terms if term[0] and term[1] != term[2]), key=lambda term: abs(term[0]))
    for position, (k, first, last) in enumerate(terms):
        step = gcd(*(term[0] for term in terms[position:]))
        if high // step * step < low:
            return False
        low += min(k * first, k * last)
        high += max(k * first, k * last)
    return low <= 0 <= high
