"""Inlining a scratch buffer into the one statement that reads it.

A chain of elementwise nests then passes over memory once. It also matters for ops that TVM lowers to a
gather of every row and then a `Select` of the rows in range: once inlined, the `Select` guards the gather.
"""

from collections import Counter
from collections.abc import Iterator

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.statements import (
    INLINE_SIZE,
    Allocate,
    Statement,
    Store,
    cannot_fail,
    is_injective,
    is_inside,
)
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Op, Term


def fuse(statements: list[Statement]) -> list[Statement]:
    users = Counter(memory for statement in statements for memory in statement.memories)
    sharing = Counter(statement.loops[:1] for statement in statements)
    # A scratch buffer has three users: its allocation, one writer and one reader.
    scratch = {m for s in statements if isinstance(s.action, Allocate) for m in s.written if users[m] == 3}
    producers: dict[Memory, tuple[int, Statement]] = {}
    last_write: dict[Memory, int] = {}
    kept: dict[int, Statement] = {}
    fused: set[Memory] = set()
    for position, statement in enumerate(statements):
        alone = bool(statement.loops) and sharing[statement.loops[:1]] == 1
        if alone and isinstance(statement.action, Store) and not statement.reads_what_it_writes:
            for memory in sorted(statement.memories & producers.keys(), key=lambda m: producers[m][0]):
                place, producer = producers[memory]
                sources = producer.memories - {memory}
                unchanged = all(last_write.get(source, -1) < place for source in sources)
                if unchanged and sources.isdisjoint(statement.written):
                    joined = _joined(producer, statement)
                    if joined is not None:
                        statement = joined
                        fused.add(memory)
                        del kept[place]
            producers.update(dict.fromkeys(statement.written & scratch, (position, statement)))
        last_write.update(dict.fromkeys(statement.written, position))
        kept[position] = statement
    return [statement for statement in kept.values() if fused.isdisjoint(statement.written)]


def _joined(producer: Statement, user: Statement) -> Statement | None:
    assert isinstance(producer.action, Store) and isinstance(user.action, Store)
    target, value = producer.action
    loads = [load for load in user.reads if load.memory is target.memory]
    if (
        producer.guards
        or producer.rerolled
        or len(loads) != 1
        or value.size + user.action.value.size > INLINE_SIZE
    ):
        return None
    load, place = loads[0], _iteration(target, loads[0])
    if place.keys() != set(producer.loops):
        return None
    if cannot_fail(value):
        # Windows would compute an element many times, and a transposition is fastest as a plain copy.
        reorders = isinstance(value, Load) and value.offset != target.offset
        suitable = is_injective(load, load.loops) and (user.action.value == load or not reorders)
    else:
        is_gather = isinstance(value, Load) and not value.is_linear
        suitable = is_gather and not any(target.memory in _always_read(term) for term in user.operands)
    if not suitable:
        return None
    inlined = algebra.substitute(value, place)
    return user.rewritten(
        lambda term: algebra.rewrite(
            term, lambda t: inlined if t == load else t, lambda t: load.memory in t.memories
        )
    )


def _always_read(term: Term) -> Iterator[Memory]:
    if isinstance(term, Load):
        yield term.memory
    for part in term.parts[:1] if isinstance(term, Op) and term.name == "Select" else term.parts:
        yield from _always_read(part)


def _iteration(target: Load, load: Load) -> dict[Loop, Linear]:
    """The iteration of the producer that wrote the loaded element.

    Empty unless each axis has its own loop.
    """
    if load.dtype != target.dtype or [i[1:3] for i in load.indices] != [i[1:3] for i in target.indices]:
        return {}
    found: dict[Loop, Linear] = {}
    for written, read in zip(target.indices, load.indices, strict=True):
        loop = next(iter(written.value.loops), Loop(1))
        whole = written.value == algebra.variable(loop) and loop.extent == written.extent and loop.is_plain
        if not (whole and is_inside(read) and isinstance(read.value, Linear)) or loop in found:
            return {}
        if loop.extent > 1:
            found[loop] = read.value
    return found if is_injective(target, found) else {}
