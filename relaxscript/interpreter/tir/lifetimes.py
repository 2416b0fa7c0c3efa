"""Scratch buffers that a kernel fills afresh: each filling starts a *lifetime*, which gets its own memory.

A kernel often declares its scratch at the top, and refills it in every iteration of a loop. That looks like a
dependence between the iterations, until the allocation moves into the loop.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.private_memory import renamed
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Call,
    Statement,
    Store,
    common_loops,
    flatten,
    is_inside,
)
from relaxscript.interpreter.tir.stores import volume
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, Term, never_overlap


class _Fill(NamedTuple):
    """A store to every element, once in each iteration of the `home` loops in which the guards hold."""

    target: Load
    home: tuple[Loop, ...]
    guards: tuple[Term, ...]


def split_thread_lifetimes(statements: list[Statement]) -> list[Statement]:
    """For the local memory of threads, before it is laid out. No allocation moves, so no race is hidden.

    Threads can then share one copy in a lifetime in which they all compute the same.
    """
    if not any(loop.role is Role.THREAD for statement in statements for loop in statement.loops):
        return statements
    return _Lifetimes(statements, in_lockstep=False).split()


def split_lifetimes(statements: list[Statement]) -> list[Statement]:
    """Statements that give the same results. They are for running only, since they may hide a race."""
    return _Lifetimes(statements, in_lockstep=True).split()


def matching_loops(written: Load, read: Load) -> dict[Loop, Linear] | None:
    """If two accesses differ only in the names of their loops, the second's name for each that differs."""
    steps = {loop: (k, loop.extent) for loop, k in written.offset.factors.items() if isinstance(loop, Loop)}
    theirs = {(k, loop.extent): loop for loop, k in read.offset.factors.items() if isinstance(loop, Loop)}
    pairs = ((loop, theirs.get(step, loop)) for loop, step in steps.items())
    names = {loop: algebra.variable(other) for loop, other in pairs if other is not loop}
    return names if algebra.substitute(written, names) == read else None


class _Lifetimes:
    def __init__(self, statements: list[Statement], in_lockstep: bool) -> None:
        self._statements, self._in_lockstep = statements, in_lockstep
        # Positions of statements: those that use or write each memory, and the first and last in each loop.
        self._users: dict[Memory, list[int]] = {}
        self._writers: dict[Memory, list[int]] = {}
        self._ends: dict[Loop, list[int]] = {}
        for position, statement in enumerate(statements):
            for memory in () if isinstance(statement.action, Allocate) else statement.memories:
                self._users.setdefault(memory, []).append(position)
            for memory in statement.written:
                self._writers.setdefault(memory, []).append(position)
            for loop in statement.loops:
                self._ends.setdefault(loop, [position, position])[1] = position

    def split(self) -> list[Statement]:
        names: dict[int, dict[Memory, Memory]] = {}
        added: dict[int, list[Statement]] = {}
        for position, allocation in enumerate(self._statements):
            if not isinstance(action := allocation.action, Allocate) or not self._may_split(allocation):
                continue
            for fill, users in self._lifetimes(action.memory, len(allocation.loops)):
                new = replace(action.memory)
                for user in users:
                    names.setdefault(user, {})[action.memory] = new
                own, place = replace(allocation, action=Allocate(new, action.size)), position
                if self._in_lockstep:
                    own = replace(own, loops=fill.home, guards=fill.guards)
                    place = self._nest(users[0], fill.home)[0]
                added.setdefault(place, []).append(own)
        if not added:
            return self._statements
        result = []
        for position, statement in enumerate(self._statements):
            result += sorted(added.get(position, ()), key=lambda allocation: len(allocation.loops))
            result.append(renamed(statement, names.get(position, {})))
        used = {m for s in result if not isinstance(s.action, Allocate) for m in s.memories}
        emptied = {memory for own in names.values() for memory in own} - used
        return [statement for statement in result if emptied.isdisjoint(statement.written)]

    def _may_split(self, allocation: Statement) -> bool:
        (memory,) = allocation.written
        users = [self._statements[position] for position in self._users.get(memory, ())]
        in_thread = memory.scope == "local" and any(loop.role is Role.THREAD for loop in allocation.loops)
        if memory.name is None or not (self._in_lockstep or in_thread):
            return False
        layouts = {
            (load.dtype, *((index.extent, index.stride) for index in load.indices if index.stride))
            for user in users
            for load in user.accesses
            if load.memory is memory
        }
        return len(layouts) == 1 and not any(isinstance(user.action, Call) for user in users)

    def _lifetimes(self, memory: Memory, depth: int) -> Iterator[tuple[_Fill, list[int]]]:
        """The fill and the users of each lifetime that needs a new memory, which is allocated at `depth`."""
        users = self._users[memory]
        # Each is a fill and the range of its users. The earliest so far comes last.
        found: list[tuple[_Fill, int, int]] = []

        def keeps(level: int) -> int:
            """How many of those found stay apart from one before them, whose home is `level` loops deep.

            In a deeper loop that the two share, the earlier would see what the later wrote last time.
            """
            count = len(found)
            while count and len(self._shared_loops(*users[found[count - 1][1] - 1 :][:2])) > level:
                count -= 1
            return count

        for start in reversed(range(len(users))):
            fill = self._fill(memory, users[start : start + 2])
            if fill and (self._in_lockstep or all(loop.role is not Role.PARALLEL for loop in fill.home)):
                count = keeps(len(fill.home))
                end = found[count - 1][1] if count else len(users)
                if self._reaches(fill, users[start:end]):
                    found[count:] = [(fill, start, end)]
        if found and found[-1][1]:
            # The users before the first fill keep the old memory.
            del found[keeps(depth) :]
        elif len(found) == 1 and (len(found[0][0].home) == depth or not self._in_lockstep):
            return
        yield from ((fill, users[start:end]) for fill, start, end in found)

    def _shared_loops(self, a: int, b: int) -> tuple[Loop, ...]:
        return common_loops(self._statements[a].loops, self._statements[b].loops)

    def _nest(self, position: int, home: tuple[Loop, ...]) -> list[int]:
        """The first and last statement of the nest within `home` that has this statement."""
        inner = self._statements[position].loops[len(home) :]
        return self._ends[inner[0]] if inner else [position, position]

    def _fill(self, memory: Memory, users: list[int]) -> _Fill | None:
        """The fill that the first statement makes, alone or with the second as its `else`."""
        then, otherwise = self._statements[users[0]], self._statements[users[-1]]
        if not (covered := self._covered(memory, then)):
            return None
        target, home = covered
        guards = then.guards
        negation = flatten([algebra.apply("not", guards[-1])]) if guards else ()
        if guards and otherwise.guards == (*guards[:-1], *negation):
            other = self._covered(memory, otherwise)
            names = other and other[1] == home and matching_loops(target, other[0])
            if (
                isinstance(names, dict)
                and guards[-1].loops.issubset(home)
                and guards[-1].loops.isdisjoint(names)
            ):
                guards = guards[:-1] if self._is_stable(guards[-1], home, users) else guards
        whole = all(guard.loops <= set(home) - target.offset.loops for guard in guards)
        return _Fill(target, home, guards) if whole else None

    def _covered(self, memory: Memory, statement: Statement) -> tuple[Load, tuple[Loop, ...]] | None:
        """If a store's target takes every index, that target and the loops outside those that move it."""
        if not isinstance(statement.action, Store) or statement.reads_what_it_writes:
            return None
        target = statement.action.target
        moving = [index for index in target.indices if index.stride]
        if target.memory is not memory or not all(map(is_inside, moving)) or not target.offset.is_affine:
            return None
        steps = [(k, loop.extent) for loop, k in target.offset.factors.items()]  # type: ignore[union-attr]
        elements = volume(Loop(index.extent) for index in moving)
        if volume(target.offset.loops) != elements or not never_overlap(steps):
            return None
        # Threads in lockstep finish a store together.
        own = {loop for loop in target.offset.loops if not (self._in_lockstep and loop.role is Role.THREAD)}
        depth = next((i for i, loop in enumerate(statement.loops) if loop in own), len(statement.loops))
        plain = all(loop.is_plain for loop in statement.loops[depth:])
        return (target, statement.loops[:depth]) if plain else None

    def _reaches(self, fill: _Fill, users: list[int]) -> bool:
        """Whether the fill, which the first user starts, is complete whenever one of the others runs."""
        for user in users[1:]:
            statement, depth = self._statements[user], len(self._shared_loops(users[0], user))
            # Within the fill's own loops, only the element that it has just stored is certain.
            own = {load for load in statement.accesses if load.memory is fill.target.memory}
            if depth != len(fill.home) and not (depth > len(fill.home) and own == {fill.target}):
                return False
            if not all(guard in statement.guards for guard in fill.guards):
                return False
        return all(self._is_stable(guard, fill.home, users) for guard in fill.guards)

    def _is_stable(self, guard: Term, home: tuple[Loop, ...], users: list[int]) -> bool:
        start, end = self._nest(users[0], home)[0], self._nest(users[-1], home)[1] + 1
        writers = (self._writers.get(memory, []) for memory in guard.memories)
        return all(bisect_left(positions, start) == bisect_left(positions, end) for positions in writers)
