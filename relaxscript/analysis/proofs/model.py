"""The model of a kernel: its memory accesses, each with the loops and conditions around it.

An instance of an access is one execution of it, given by the values of its loop and thread variables.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from relaxscript.analysis.proofs.forms import Condition, Form, all_of, is_exact, names_in
from relaxscript.analysis.proofs.integers import Overflow
from relaxscript.diagnostics import Span
from relaxscript.ir import PrimExpr, tir


@dataclass(eq=False)
class Loop:
    """A loop that is not bound to a thread or block index. Its variable `name` counts from zero."""

    name: str
    extent: Form
    statement: tir.For | tir.Launch | tir.While
    # The value of the variable as the script has it.
    value: Form
    unordered: bool
    # The number of barriers in the text before the loop's body starts, and before it ends.
    first_phase: int
    last_phase: int = 0


@dataclass(eq=False)
class Launch:
    """One grid of GPU threads. Every thread runs every statement in it, in a loop over its axis or not."""

    # How many loops are around it.
    depth: int
    # For each axis, such as "threadIdx.x": its variable, and the extents that it is bound with.
    names: dict[str, str] = field(default_factory=dict)
    extents: dict[str, list[Form]] = field(default_factory=dict)

    def axes(self, prefix: str = "") -> list[str]:
        return [name for tag, name in self.names.items() if tag.startswith(prefix)]


class Promise(NamedTuple):
    """A block's `T.reads` and `T.writes`: for each buffer, boxes with a start and an extent in each
    dimension.
    """

    block: tir.Block
    reads: Mapping[tir.Buffer, list[list[tuple[Form, Form]]]]
    writes: Mapping[tir.Buffer, list[list[tuple[Form, Form]]]]
    # Buffers that were defined outside the block have a lower number than this.
    first_buffer: int


class Scope(NamedTuple):
    """What surrounds a statement."""

    loops: tuple[Loop, ...] = ()
    launch: Launch | None = None
    # The range of each loop variable and bound thread axis.
    ranges: Mapping[str, str] = {}
    guards: tuple[Condition, ...] = ()
    promises: tuple[Promise, ...] = ()
    # The thread axes over which a block reduces.
    reduced: frozenset[str] = frozenset()

    def where(self, conditions: Iterable[Condition]) -> Scope:
        return self._replace(guards=(*self.guards, *conditions))


@dataclass(eq=False)
class Memory:
    """An allocation or a parameter, through whichever buffers it is seen."""

    name: str
    buffer: tir.Buffer | None
    # The position of the parameter, if it is one.
    parameter: int | None = None
    # Where the kernel allocates it, if it does.
    allocation: Scope | None = None
    # TVM moves a block's allocation inwards, to the innermost loop that holds all its uses.
    movable: bool = False
    # Whether it may be part of another memory, or hold one.
    overlaps: bool = False
    accesses: list[Access] = field(default_factory=list)
    # The shape that the cells of its accesses index. None if they cannot be compared.
    shape: tuple[Form, ...] | None = None
    # The loops and thread axes along which each iteration has a copy of its own.
    private: frozenset[str] = frozenset()

    @cached_property
    def writes(self) -> list[Access]:
        return [access for access in self.accesses if access.kind == "write"]

    @cached_property
    def reads(self) -> list[Access]:
        return [access for access in self.accesses if access.kind == "read"]


class View(NamedTuple):
    """An element, as one buffer names it."""

    buffer: tir.Buffer
    indices: tuple[Form, ...]


@dataclass(eq=False)
class Access:
    kind: Literal["read", "write"]
    memory: Memory
    # The buffer in the text, then those that `T.match_buffer` maps it to.
    # There are none for a variable, or for a pointer that is handed to a call.
    views: tuple[View, ...]
    scope: Scope
    span: Span | None
    # Its position in the text. The reads of a statement come before its write.
    order: int
    # The number of barriers before it in the text.
    phase: int
    lanes: int = 1
    # The element of `memory`, in coordinates that all its accesses share.
    cell: tuple[Form, ...] = ()
    overflows: tuple[Overflow, ...] = ()
    # Where a read's value goes: into the write `target`, or to a `sink`, which is a use that needs it
    # defined.
    target: Access | None = None
    sink: str | None = None
    # For a read that a warp shuffles: how many lanes down the value goes, and the width of the shuffle.
    shuffle: tuple[int, int] | None = None
    # For a write: the reads of its statement, its value, and that as a form if it is an integer.
    sources: list[Access] = field(default_factory=list)
    value: PrimExpr | None = None
    integer: Form | None = None
    # The same number for all accesses of one statement.
    statement: int = 0

    @property
    def name(self) -> str:
        return self.views[0].buffer.name if self.views else self.memory.name

    @property
    def through_pointer(self) -> bool:
        return not self.views and (self.memory.buffer is not None or self.memory.parameter is not None)

    @property
    def unseen(self) -> str:
        """The reason to give when an access through a pointer leaves a proof open."""
        return f"a pointer to `{self.name}` is handed on"

    @cached_property
    def guard(self) -> str:
        return all_of(self.scope.guards)

    @cached_property
    def at_cell(self) -> str:
        return all_of(f"c{axis} = {index.text}" for axis, index in enumerate(self.cell))

    @cached_property
    def exact(self) -> bool:
        """Whether its guards and its cell are free of unknown values."""
        return is_exact(self.guard) and all(is_exact(index.text) for index in self.cell)


class Barrier(NamedTuple):
    scope: Scope
    # False for a call that may synchronise only some threads of the block, or none.
    certain: bool


@dataclass(eq=False)
class Model:
    function: tir.PrimFunc
    memories: list[Memory] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    barriers: list[Barrier] = field(default_factory=list)
    # Every buffer's shape, and its number in the order of definition.
    shapes: dict[tir.Buffer, tuple[Form, ...]] = field(default_factory=dict)
    numbers: dict[tir.Buffer, int] = field(default_factory=dict)
    # The memory of each buffer, each pointer, and each variable that holds a loaded value.
    owners: dict[object, Memory] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    # What the parameters' shapes and the kernel's assertions require of the sizes.
    assumptions: list[Condition] = field(default_factory=list)
    nonlinear_in_sizes: bool = False

    def domain(self, access: Access, *conditions: str, naming: Iterable[str] = ()) -> str:
        """The instances of an access that meet the conditions, with the range of each variable in them.

        A loop that none of them mentions is left out, unless it is in `naming`. One that may be empty
        has put a guard in the scope.
        """
        return self.closed(access.scope, [access.guard, *conditions], naming, access.lanes)

    def closed(self, scope: Scope, parts: list[str], naming: Iterable[str] = (), lanes: int = 1) -> str:
        """The conjunction of the formulas and of the facts about every variable that they depend on."""
        seen = set(naming).union(*map(names_in, parts))
        pending = sorted(seen)
        while pending:
            name = pending.pop()
            fact = scope.ranges.get(name) or self.facts.get(name)
            if name[0] == "l":
                fact = f"0 <= {name} < {lanes}"
            elif not fact and name[0] == "t" and scope.launch and name in scope.launch.extents:
                fact = f"0 <= {name} < max({', '.join(['1', *(e.text for e in scope.launch.extents[name])])})"
            if fact:
                parts.append(fact)
                pending += sorted(names_in(fact) - seen)
                seen.update(pending)
        return all_of(parts)


def variables_of(access: Access) -> list[str]:
    """The variables that identify an instance of the access: its loops, thread axes and vector lane."""
    launch = access.scope.launch
    return [*(loop.name for loop in access.scope.loops), *(launch.axes() if launch else ()), "l0"]


def common_loops(a: Access, b: Access) -> list[Loop]:
    return [x for x, y in zip(a.scope.loops, b.scope.loops, strict=False) if x is y]


def may_overlap(a: Access, b: Access) -> bool:
    bounds = ((x.bounds, y.bounds) for x, y in zip(a.cell, b.cell, strict=True))
    return all(x[0] <= y[1] and y[0] <= x[1] for x, y in bounds)
