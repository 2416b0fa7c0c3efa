"""Follows one undefined value through a kernel, to find a use that makes it an error.

It assumes one valid order of execution: every loop counts upwards, and threads run in lockstep. Each step is
a concrete instance of an access, so a use that is found really happens.
"""

from __future__ import annotations

from typing import NamedTuple

from relaxscript.analysis.proofs import forms
from relaxscript.analysis.proofs.forms import all_of, any_of
from relaxscript.analysis.proofs.model import Access, common_loops, variables_of
from relaxscript.analysis.proofs.proof import Proof, element
from relaxscript.analysis.proofs.solver import Point
from relaxscript.diagnostics import Span

# How many reads are tried for one value, and through how many writes it is followed.
_MOST_READS = 60
_MOST_WRITES = 40


class Use(NamedTuple):
    # Such as "an index" or "the output `C[0, 1]`".
    description: str
    span: Span | None

    def labels(self, origin: Access) -> list[tuple[Span | None, str]]:
        return [] if self.span is origin.span else [(self.span, f"it reaches {self.description} here")]


def follow(proof: Proof, access: Access, point: Point) -> Use | None:
    """Where the undefined value that this instance reads or writes matters, if that can be found."""
    search = _Search(proof, point)
    return (
        search.from_read(access, point, 0) if access.kind == "read" else search.from_write(access, point, 0)
    )


class _Search:
    def __init__(self, proof: Proof, point: Point) -> None:
        self.proof = proof
        self.sizes = {name: value for name, value in point.items() if name[0] == "p"}
        self.reads_left = _MOST_READS

    def from_read(self, read: Access, point: Point, depth: int) -> Use | None:
        if read.sink:
            return Use(read.sink, read.span)
        write = read.target
        if write is None or depth > _MOST_WRITES:
            return None
        at = {name: point.get(name, 0) for name in variables_of(write)}
        if read.lanes != write.lanes:
            at["l0"] = 0
        if read.shuffle:
            launch, (distance, width) = read.scope.launch, read.shuffle
            lane = launch and launch.names.get("threadIdx.x")
            if not lane or width < 1 or at[lane] % width < distance:
                return None
            at[lane] -= distance
        located = self.instance(write, *(f"{name} = {value}" for name, value in at.items()))
        return None if located is None else self.from_write(write, located, depth + 1)

    def from_write(self, write: Access, point: Point, depth: int) -> Use | None:
        memory = write.memory
        if memory.shape is None:
            return None
        cell = [index.value_at(point) for index in write.cell]
        copy = [f"{name} = {point.get(name, 0)}" for name in sorted(memory.private)]

        def later(access: Access) -> list[str]:
            same = (f"{index.text} = {value}" for index, value in zip(access.cell, cell, strict=True))
            return [*same, *copy, _ordered(access, write, point, ">")]

        self.proof.spend(len(memory.accesses))
        nearby = [
            access
            for access in memory.accesses
            if all(i.bounds[0] <= value <= i.bounds[1] for i, value in zip(access.cell, cell, strict=True))
        ]
        overwrites = [
            other
            for other in nearby
            if other.kind == "write" and not _updates(other) and self.may_run(other, *later(other))
        ]
        workspace = self.proof.usage.fresh - self.proof.usage.outputs
        if memory.parameter is not None and memory.parameter not in workspace and not overwrites:
            return Use(f"the output {element(write, point)}", write.span)
        for read in nearby:
            if read.kind != "read" or not (read.sink or read.target) or is_own_update(read):
                continue
            self.reads_left -= 1
            if self.reads_left < 0:
                return None
            at = self.instance(read, *later(read))
            if at is None or any(self.may_run(w, *later(w), _ordered(w, read, at, "<")) for w in overwrites):
                continue
            if use := self.from_read(read, at, depth):
                return use
        return None

    def formula(self, access: Access, conditions: tuple[str, ...]) -> str:
        sizes = (f"{name} = {value}" for name, value in self.sizes.items())
        return self.proof.model.domain(access, *conditions, access.at_cell, *sizes)

    def may_run(self, access: Access, *conditions: str) -> bool:
        return self.proof.solver.solutions(self.formula(access, conditions)) is not None

    def instance(self, access: Access, *conditions: str) -> Point | None:
        """The first instance that is certain to meet the conditions."""
        formula, solver = self.formula(access, conditions), self.proof.solver
        found = solver.solutions(formula) if forms.is_exact(formula) else None
        return None if found is None else solver.least(found, variables_of(access))


def is_own_update(read: Access) -> bool:
    """Whether the value goes back where it came from, as in `C[i] = C[i] + x`."""
    write = read.target
    return (
        write is not None
        and write.memory is read.memory
        and write.cell == read.cell
        and write.scope.guards == read.scope.guards
        and not read.shuffle
    )


def _updates(write: Access) -> bool:
    """Whether an undefined cell is still undefined after this write."""
    return any(map(is_own_update, write.sources))


def _ordered(access: Access, other: Access, point: Point, op: str) -> str:
    """The instances of `access` that run before ("<") or after (">") one instance of `other`."""
    cases = []
    equal: list[str] = []
    for loop in common_loops(access, other):
        cases.append(all_of([*equal, f"{loop.name} {op} {point.get(loop.name, 0)}"]))
        equal.append(f"{loop.name} = {point.get(loop.name, 0)}")
    if access.order < other.order if op == "<" else access.order > other.order:
        cases.append(all_of(equal))
    return any_of(cases)
