"""Forward substitution in the body of a loop that `recurrences` unfolds.

A scratch value moves into its one reader, so that copies vanish and products become matrix products. It also
moves into a store to the memory that it came from, so that `t = max(x, y); x = t` shows as a reduction.
"""

from dataclasses import replace

from relaxscript.interpreter.tir import algebra, dependence
from relaxscript.interpreter.tir.lifetimes import matching_loops
from relaxscript.interpreter.tir.statements import INLINE_SIZE, Statement, Store, flatten, is_injective
from relaxscript.interpreter.tir.terms import Load, Loop, Memory, itemsize


def target_of(statement: Statement) -> Load:
    assert isinstance(statement.action, Store)
    return statement.action.target


def is_in_place(statement: Statement, outside: frozenset[Loop]) -> bool:
    """Whether a store updates each element from itself alone, once in an iteration of the `outside` loops."""
    single = {loop for loop, (first, last) in (statement.box or {}).items() if first == last}
    target = target_of(statement)
    alone = all(load == target for load in statement.reads if load.memory is target.memory)
    return alone and is_injective(target, set(statement.loops) - outside - (single - target.loops))


def forwarded(body: list[Statement], depth: int, fixed: frozenset[Loop]) -> list[Statement]:
    """Each statement of `body` finishes before the next starts. Their loop is at this depth."""
    outside = fixed | {body[0].loops[depth]}
    for memory in dependence.private_memories(body):
        users = [i for i, s in enumerate(body) if memory in s.memories and isinstance(s.action, Store)]
        writers = [i for i in users if memory in body[i].written]
        readers = users[len(writers) :]
        if (
            not readers
            or users[: len(writers)] != writers
            or not _defines([body[i] for i in writers], outside)
        ):
            continue
        source = body[writers[-1]]
        for i in readers:
            between = frozenset().union(*(statement.written for statement in body[writers[0] + 1 : i]))
            is_wanted = len(readers) == 1 or not body[i].written.isdisjoint(source.memories)
            if is_wanted and between.isdisjoint(source.memories - {memory}):
                body[i] = _joined(source, body[i], memory, outside) or body[i]
        if not any(memory in body[i].memories for i in readers):
            body = [statement for statement in body if memory not in statement.written]
    return body


def _defines(writers: list[Statement], outside: frozenset[Loop]) -> bool:
    """Whether these are one plain store, or a store of zero and then a sum."""
    if not writers or writers[0].reads_what_it_writes:
        return False
    first, last = writers[0], writers[-1]
    assert isinstance(first.action, Store)
    target, value = first.action
    decided = all(term.loops <= target.loops | outside for term in first.operands)
    # Narrow floats round at each store, which a product that is moved into a sum would skip.
    exact = itemsize(target.dtype) >= 4 or isinstance(value, Load)
    if not (decided and exact and target.is_linear and is_injective(target, target.loops - outside)):
        return False
    return len(writers) == 1 or (
        len(writers) == 2
        and algebra.value_of(value) == 0
        and (target_of(last), last.guards) == (target, first.guards)
        and bool(last.reduction and last.reduction.name == "+")
    )


def _joined(
    source: Statement, reader: Statement, memory: Memory, outside: frozenset[Loop]
) -> Statement | None:
    assert isinstance(source.action, Store) and isinstance(reader.action, Store)
    (target, value), loads = source.action, [load for load in reader.reads if load.memory is memory]
    names = matching_loops(target, loads[0]) if len(loads) == 1 else None
    if names is None or not outside.isdisjoint(names) or any(x.loops & outside for x in names.values()):
        return None
    if value.size + reader.action.value.size > INLINE_SIZE or any(
        memory in g.memories for g in reader.guards
    ):
        return None
    if not all(algebra.substitute(guard, names) in reader.guards for guard in source.guards):
        return None
    if reduction := source.reduction:
        # A sum of sums is one sum.
        if reader.reduction != ("+", loads[0]):
            return None
        summed = {loop: Loop(loop.extent) for loop in source.loops if loop not in target.loops | outside}
        names |= {loop: algebra.variable(new) for loop, new in summed.items()}
        value, reader = reduction.term, replace(reader, loops=(*reader.loops, *summed.values()))
    value = algebra.substitute(value, names)
    joined = reader.rewritten(
        lambda term: algebra.rewrite(
            term, lambda t: value if t == loads[0] else t, lambda t: memory in t.memories
        )
    )
    if reader.written.isdisjoint(source.memories):
        return joined
    # The store now reads its own target, so it must no longer repeat itself.
    repeats = set(reader.loops).difference(outside, *(term.loops for term in reader.operands))
    once = (
        algebra.apply("<=", algebra.variable(loop), algebra.ZERO) for loop in reader.loops if loop in repeats
    )
    joined = replace(joined, guards=flatten((*once, *joined.guards)))
    return joined if not reader.reads_what_it_writes and is_in_place(joined, outside) else None
