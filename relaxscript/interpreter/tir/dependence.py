"""Which iterations of a loop must keep their order. Only the accesses decide, and doubt means they must."""

from collections.abc import Iterator, Sequence
from math import gcd
from typing import Any

from relaxscript.interpreter.tir.statements import Allocate, Call, Return, Statement, Store
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, never_overlap
from relaxscript.ir.arith.linear import variables_of

# A body with more pairs of statements to compare than this is taken to have a dependence.
_PAIRS = 4096


def private_memories(group: Sequence[Statement]) -> dict[Memory, int]:
    return {s.action.memory: s.action.size for s in group if isinstance(s.action, Allocate)}


def _is_opaque(group: Sequence[Statement]) -> bool:
    return any(isinstance(statement.action, Call | Return) for statement in group)


def _related_pairs(group: Sequence[Statement], private: Any) -> set[tuple[int, int]] | None:
    """The positions, in order, of each two statements of which one writes what the other uses."""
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
    pairs = None if _is_opaque(group) else _related_pairs(group, private)
    return pairs is not None and not any(
        _precedes(group[a], group[b], depth, private) for pair in pairs for a, b in {pair, pair[::-1]}
    )


def distribute(group: list[Statement], depth: int) -> Iterator[list[Statement]]:
    """A loop's body in parts, each of which can run through all iterations before the next starts."""
    private = private_memories(group)
    pairs = None if len(group) == 1 or _is_opaque(group) else _related_pairs(group, private)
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
        common = sum(x is y for x, y in zip(a.loops, b.loops, strict=False))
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
    if a.box is None or b.box is None:
        return False
    loop = a.loops[depth]
    (first_a, last_a), (first_b, last_b) = (box.get(loop) or loop.bounds for box in (a.box, b.box))
    distance = max(1, first_b - last_a), last_b - first_a
    if distance[0] > distance[1]:
        return False
    outer = frozenset(a.loops[:depth])

    def may_equal(x: Linear, y: Linear) -> bool:
        terms = [(y.factors.get(loop, 0), *distance)]
        for atom in x.factors.keys() | y.factors.keys():
            k, m = x.factors.get(atom, 0), y.factors.get(atom, 0)
            if atom is loop or variables_of(atom) <= outer:
                terms.append((m - k, *_ends(atom, a)))
            else:
                terms += [(-k, *_ends(atom, a)), (m, *_ends(atom, b))]
        return _may_vanish(terms, y.constant - x.constant)

    return any(
        x.memory is y.memory
        and x.memory not in private
        and all(may_equal(*pair) for pair in _addresses(x, y))
        for x, y in _conflicts(a, b)
    )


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
    """Whether `constant` plus each (factor, first, last)'s factor times a value in its range may be zero.

    It cannot if the small terms never add up to a multiple of what divides all the large ones.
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
