"""Races between the iterations of a parallel loop, between blocks, and between the threads of a block.

Dependence analysis clears most accesses. The rest are suspects: a pass logs where each one goes, and a
sort of the log finds the elements that two agents use with nothing to order them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Span
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.algebra import apply, number, variable
from relaxscript.interpreter.tir.buffers import total
from relaxscript.interpreter.tir.sanitizer.shadows import address, element_name, element_number, observing
from relaxscript.interpreter.tir.sanitizer.suspects import Access, Suspects
from relaxscript.interpreter.tir.statements import Allocate, Barrier, Statement, Store
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, Term, itemsize, linear_index
from relaxscript.interpreter.tir.threads import WARP, threads_x_last
from relaxscript.interpreter.undefined import Origin

# In the log, an element's number also counts in these steps which copy of a rerolled statement used it.
_ELEMENTS = 2**40


@dataclass(frozen=True, eq=False)
class Probe:
    """What the log records of an access. Accesses race only if they have the same place."""

    access: Access
    # The address, and the counters that separate accesses which a barrier or a loop orders.
    place: tuple[Term, ...]
    # Outer loops that also tell places apart, but whose iterations all make the same accesses.
    uniform: tuple[Loop, ...]
    # The loops whose iterations may race, and the number of this access's iteration.
    loops: tuple[Loop, ...]
    iteration: Term
    # Iterations race unless they are in one group of this size. Between warps, it is the warp's.
    group: int
    help: str

    def place_in(self, with_values: bool) -> tuple[Term, ...]:
        """In a log without values, the first iteration of the uniform loops stands for all."""
        return (*self.place, *map(variable, self.uniform if with_values else ()))


def _hashed(*columns: Any) -> Any:
    """64 bits for each row of integers. Two rows of a log of millions collide once in ten million runs."""
    mixed: Any = np.zeros((), np.uint64)
    for column in columns:
        mixed = (mixed ^ np.asarray(column).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = mixed ^ (mixed >> np.uint64(29))
    return mixed


class Probes:
    """A kernel with counters of its barriers, and the probes of its suspects."""

    def __init__(
        self, statements: list[Statement], suspects: list[Suspects], units: dict[Memory, int]
    ) -> None:
        self.units = units
        self.of: dict[Statement, list[Probe]] = {}
        self.statements = statements
        for serial, group in enumerate(suspects):
            for probe in self._probes(serial, group):
                self.of.setdefault(probe.access.statement, []).append(probe)

    def _probes(self, serial: int, suspects: Suspects) -> Iterator[Probe]:
        loops = suspects.loops
        is_threads = loops[0].role is Role.THREAD
        ordered = tuple(threads_x_last(loops)) if is_threads else loops
        agent = linear_index(ordered)
        help = (
            "make the loop serial" if loops[0].role is Role.PARALLEL else "blocks never wait for each other"
        )
        counters = self._count_barriers(suspects) if suspects.explicit_barriers else {}
        if is_threads:
            help = (
                'put `T.tvm_storage_sync("shared")` between them' if counters else "give each its own element"
            )
        outer = suspects.accesses[0].statement.loops[: suspects.depth]
        uniform = self._uniform_loops(suspects, outer)
        for access in suspects.accesses:
            statement, load = access.statement, access.load
            time: list[Term] = [number(serial), *(variable(loop) for loop in outer if loop not in uniform)]
            if is_threads and not counters:
                # Threads take each statement together, so only those in one execution of it can race.
                time += [
                    number(id(statement)),
                    *map(variable, statement.loops[suspects.depth + len(loops) :]),
                ]
            count = itemsize(load.dtype) // self.units[load.memory]
            for iteration in _ends(agent, access):
                for unit in range(count):
                    place = (total([address(load), number(unit)], [count, 1]), number(id(load.memory)), *time)
                    probe = partial(
                        Probe, access, uniform=uniform, loops=ordered, iteration=iteration, help=help
                    )
                    if "warp" in counters:
                        warp = apply("//", iteration, number(WARP))
                        yield probe((*place, counters["block"]), group=WARP)
                        yield probe((*place, counters["warp"], warp), group=1)
                    else:
                        yield probe((*place, *counters.values()), group=1)

    def _uniform_loops(self, suspects: Suspects, outer: tuple[Loop, ...]) -> tuple[Loop, ...]:
        """The outer loops on which no suspect and no barrier depends, such as the blocks that fill a tile."""
        barriers = [
            s for s in self.statements if isinstance(s.action, Barrier) and suspects.loops[0] in s.loops
        ]
        terms = [guard for barrier in barriers for guard in barrier.guards]
        terms += [term for access in suspects.accesses for term in (*access.guards, *access.load.parts)]
        loops = {
            loop for s in (*barriers, *(access.statement for access in suspects.accesses)) for loop in s.loops
        }
        if not (all(term.safe for term in terms) and all(loop.is_plain for loop in loops)):
            return ()
        used = frozenset().union(*(term.loops for term in terms))
        return tuple(loop for loop in outer if loop not in used)

    def _count_barriers(self, suspects: Suspects) -> dict[str, Load]:
        """Add to a launch the counters of the barriers that its blocks, and its warps, have passed."""
        inside = [statement for statement in self.statements if suspects.loops[0] in statement.loops]
        scopes = {"block", *(s.action.scope for s in inside if isinstance(s.action, Barrier))}
        counters = {scope: Load(Memory("int64"), (), "int64", None) for scope in scopes}
        following = Load(Memory("int64"), (), "int64", None)
        grid = inside[0].loops[: suspects.depth + len(suspects.loops)]
        counting: list[Statement] = []
        for statement in self.statements:
            if statement is inside[0]:
                cells = (*counters.values(), following)
                counting += [Statement(Allocate(cell.memory, 1), grid, (), None) for cell in cells]
            if isinstance(statement.action, Barrier) and suspects.loops[0] in statement.loops:
                for scope, counter in counters.items():
                    if statement.action.scope in ("block", scope):
                        # A maximum counts the barrier once, however many threads reach it.
                        step = Store(following, apply("+", counter, number(1)))
                        counting.append(replace(statement, action=step, guards=()))
                        counting.append(
                            replace(statement, action=Store(counter, apply("max", counter, following)))
                        )
            counting.append(statement)
        self.statements = counting
        return counters

    def logging(self, with_values: bool) -> Iterator[Statement]:
        for statement in self.statements:
            for probe in self.of.get(statement, ()):
                _, load, guards, stored = probe.access
                value = algebra.cast(stored or load, "float64") if with_values else number(0, "float64")
                element = total([statement.origins.number, element_number(load)], [_ELEMENTS, 1])
                columns = value, probe.iteration, element, *probe.place_in(with_values)
                if not with_values:
                    guards = (*(apply("<=", variable(loop), algebra.ZERO) for loop in probe.uniform), *guards)
                yield observing(statement, guards, partial(_log, probe), *columns)
            yield statement


def _ends(agent: Linear, access: Access) -> list[Term]:
    """The number of the thread or iteration (the agent) that makes an access.

    If all iterations of a loop read one element, only the first and last are logged.
    """
    if access.stored:
        return [agent]
    terms = (*access.load.parts, *access.guards)
    alike = {loop for loop in agent.loops.difference(*(term.loops for term in terms)) if not loop.count}
    if any(memory.name or memory.scope != "global" for term in terms for memory in term.memories):
        # Each iteration may have its own copy of that memory. Only for threads does the term show it.
        alike = {loop for loop in alike if loop.role is Role.THREAD}
    ends = ({loop: Linear({}, loop.bounds[end]) for loop in alike} for end in (0, 1))
    return list(dict.fromkeys(algebra.substitute(agent, values) for values in ends))


class _Entries(NamedTuple):
    """What one probe logged at once."""

    probe: Probe
    places: Array
    iterations: Array
    elements: Array
    values: Array


log: ContextVar[list[_Entries]] = ContextVar("log")


def _log(probe: Probe, values: Array, iterations: Array, elements: Array, *place: Array) -> None:
    log.get().append(_Entries(probe, _hashed(*place), iterations, elements, values))


class Races:
    """The entries of a log that race."""

    def __init__(self, entries: Sequence[_Entries], with_values: bool) -> None:
        self._probes = [chunk.probe for chunk in entries]
        self.of: dict[Probe, Array] = {}
        self.with_values = with_values
        # Whether two agents write one element, which is harmless if they write the same.
        self.needs_values = False
        if not entries:
            return
        self._chunks = np.repeat(np.arange(len(entries)), [chunk.places.size for chunk in entries])
        columns = (np.concatenate(column) for column in zip(*(chunk[1:] for chunk in entries), strict=True))
        self._places, self._iterations, self._elements, values = columns
        self._writes = writes = np.array([p.access.stored is not None for p in self._probes])[self._chunks]
        self._agents = agents = self._iterations // np.array([p.group for p in self._probes])[self._chunks]
        _, groups = np.unique(self._places, return_inverse=True)

        def has_other(column: Array, among: Any) -> Array:
            """For each entry, whether one of the chosen entries at its place has another value."""
            low, high = np.full(groups.max() + 1, 2**63 - 1), np.full(groups.max() + 1, -(2**63))
            np.minimum.at(low, groups[among], column[among])
            np.maximum.at(high, groups[among], column[among])
            return (low[groups] < column) | (high[groups] > column)

        racing = has_other(agents, writes)
        self._bits = bits = (values + 0.0).view(np.int64)
        if not with_values:
            self.needs_values = bool((racing & writes).any())
        else:
            # Agents may all store one value, and then read it back.
            keys = _hashed(self._places, agents)
            racing &= has_other(bits, writes) | ~np.isin(keys, keys[writes])
        rows = np.flatnonzero(racing)
        found: dict[Probe, list[Array]] = {}
        for part in np.split(rows, np.flatnonzero(np.diff(self._chunks[rows])) + 1) if rows.size else ():
            found.setdefault(self._probes[self._chunks[part[0]]], []).append(part)
        self.of = {probe: np.concatenate(parts) for probe, parts in found.items()}

    def finder(self, probe: Probe) -> Callable[..., Any]:
        """A function from a probe's iteration and place to the row at which it races, or -1."""
        rows = self.of[probe]
        keys, first = np.unique(_hashed(self._places[rows], self._iterations[rows]), return_index=True)

        def find(iteration: Any, *place: Any) -> Any:
            wanted = _hashed(_hashed(*place), iteration)
            nearest = np.minimum(np.searchsorted(keys, wanted), keys.size - 1)
            return np.where(keys[nearest] == wanted, rows[first[nearest]], -1)[()]

        return find

    def origin(self, row: int) -> Origin:
        rivals = self._writes & (self._places == self._places[row]) & (self._agents != self._agents[row])
        different = rivals & (self._bits != self._bits[row])
        other = int((different if different.any() else rivals).argmax())
        if self._writes[row] and self._iterations[other] < self._iterations[row]:
            row, other = other, row
        probe, rival = (self._probes[self._chunks[i]] for i in (row, other))
        who, whom = _agent(probe, self._iterations[row]), _agent(rival, self._iterations[other])
        element = element_name(probe.access.load, self._elements[row] % _ELEMENTS)
        if self._writes[row]:
            message = f"{who} and {whom} write different values to {element} in no fixed order"
        else:
            message = f"{who} reads {element} while {whom} writes it"
        return Origin(
            message, self._span(row), ((self._span(other), f"{whom} writes here"),), "race", probe.help
        )

    def _span(self, row: int) -> Span | None:
        spans = self._probes[int(self._chunks[row])].access.statement.origins.spans
        return spans[int(self._elements[row]) // _ELEMENTS]


def _agent(probe: Probe, iteration: int) -> str:
    parts = []
    for name, loops in groupby(reversed(probe.loops), lambda loop: loop.name):
        iteration, value = divmod(iteration, linear_index(list(loops)).bounds[1] + 1)
        parts.append(f"{name} = {value}")
    kind = {Role.THREAD: "thread", Role.BLOCK: "block"}.get(probe.loops[0].role, "iteration")  # type: ignore[arg-type]
    return f"{kind} ({', '.join(parts)})"
