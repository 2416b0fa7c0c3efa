"""A kernel as a flat list of statements, each with the loops around it and the conditions for it to run.

Neighbouring statements with the same `Loop` are in the body of that loop. An `if` becomes a guard on each
statement in it. Each iteration of the loops around an `Allocate` gets its own memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from relaxscript.diagnostics import Diagnostic, Span
from relaxscript.interpreter.tir import algebra
from relaxscript.interpreter.tir.terms import (
    Index,
    Linear,
    Load,
    Loop,
    Memory,
    Op,
    Role,
    Term,
    itemsize,
    never_overlap,
)
from relaxscript.ir import dtypes

# While a kernel runs: the array of each `Memory`, the value of each serial `Loop`, and shared results.
Frame: TypeAlias = dict[Any, Any]
Step: TypeAlias = Callable[[Frame], Any]
Box: TypeAlias = dict[Loop, tuple[int, int]]

# The largest term that is copied to its uses. A chain of them could otherwise double with each link.
INLINE_SIZE = 100
# The operators whose operands may be taken in any order.
REDUCERS = ("+", "*", "min", "max", "and", "or", "bitwise_and", "bitwise_or", "bitwise_xor")


class Store(NamedTuple):
    target: Load
    value: Term


class Allocate(NamedTuple):
    """New memory, which physically holds zeros. It is made even where the guards do not hold."""

    memory: Memory
    size: int


class Fail(NamedTuple):
    diagnostics: tuple[Diagnostic, ...]


class Barrier(NamedTuple):
    """The threads of a "block" or of a "warp" wait for each other. Only the search for races needs it."""

    scope: str


class Observe(NamedTuple):
    """Calls a function with an array for each term: its values in some of the iterations, in no order."""

    function: Callable[..., Any]
    args: tuple[Term, ...]


class Return(NamedTuple):
    value: Term


class Call(NamedTuple):
    """A call of another kernel. A buffer or pointer is passed as its first element."""

    function: Callable[..., Any]
    args: tuple[Term, ...]
    # For each argument that is an element, what makes the array to pass from a memory and an offset.
    views: tuple[Callable[[Any, int], Any] | None, ...]
    result: Load | None


Action: TypeAlias = Store | Allocate | Fail | Barrier | Observe | Return | Call


class Reduction(NamedTuple):
    """`target = name(target, term)`, where the term does not read what is written."""

    name: str
    term: Term


class Origins(NamedTuple):
    """The statements of the text that a rerolled one stands for, and which of them each iteration is."""

    number: Linear
    spans: tuple[Span | None, ...]


@dataclass(frozen=True, eq=False)
class Statement:
    action: Action
    loops: tuple[Loop, ...]
    # Each is evaluated only where those before it hold.
    guards: tuple[Term, ...]
    span: Span | None
    rerolled: Origins | None = None

    @property
    def origins(self) -> Origins:
        return self.rerolled or Origins(algebra.ZERO, (self.span,))

    @cached_property
    def operands(self) -> tuple[Term, ...]:
        """The terms that it evaluates: its guards, its values, and the indices of its target."""
        action = self.action
        if isinstance(action, Store):
            return (*self.guards, action.value, *action.target.parts)
        if isinstance(action, Call | Observe):
            return (*self.guards, *action.args)
        return (*self.guards, action.value) if isinstance(action, Return) else self.guards

    @cached_property
    def reads(self) -> frozenset[Load]:
        parts = (part for term in self.operands if term.memories for part in term.walk())
        return frozenset(part for part in parts if isinstance(part, Load))

    @property
    def accesses(self) -> frozenset[Load]:
        return self.reads | {self.action.target} if isinstance(self.action, Store) else self.reads

    @cached_property
    def written(self) -> frozenset[Memory]:
        action = self.action
        if isinstance(action, Call):
            return frozenset(m for term in (*action.args, action.result) if term for m in term.memories)
        if isinstance(action, Store):
            return frozenset((action.target.memory,))
        return frozenset((action.memory,) if isinstance(action, Allocate) else ())

    @cached_property
    def memories(self) -> frozenset[Memory]:
        return self.written | {load.memory for load in self.reads}

    @property
    def reads_what_it_writes(self) -> bool:
        return any(load.memory in self.written for load in self.reads)

    @cached_property
    def reduction(self) -> Reduction | None:
        if not isinstance(self.action, Store) or not isinstance(value := self.action.value, Op):
            return None
        target = self.action.target
        if value.name == "-" and value.args[0] == target and value.dtype != "bool":
            minus_one = algebra.cast(algebra.number(-1), value.dtype)
            name, operands = "+", [target, algebra.apply("*", value.args[1], minus_one)]
        elif dtypes.is_narrow_float(value.dtype):
            name, operands = value.name, list(value.args)
        else:
            name, operands = value.name, algebra.operands_of(value.name, value)
        if name not in REDUCERS or target not in operands:
            return None
        operands.remove(target)
        if any(target.memory in term.memories for term in (*operands, *self.guards, *target.parts)):
            return None
        # `and` and `or` skip their right operand for some values of the target, and a reduction cannot.
        if name in ("and", "or") and not all(map(cannot_fail, operands)):
            return None
        term = operands[0]
        for operand in operands[1:]:
            term = algebra.apply(name, term, operand)
        return Reduction(name, term)

    @property
    def rounds_each_step(self) -> bool:
        """Whether it is a reduction whose order shows. The text gives a cross-thread reduction no order."""
        reduction = self.reduction
        if not (reduction and reduction.name in ("+", "*") and dtypes.is_narrow_float(reduction.term.dtype)):
            return False
        return not any(loop.role is Role.ACROSS_THREADS for loop in self.loops)

    @cached_property
    def box(self) -> Box | None:
        """The range to which the guards narrow each loop, where they do. None if they never hold."""
        box: Box = {}
        margins = [gap for gap in map(algebra.margin, self.guards) if gap is not None]
        for gap in margins * 2:
            ends = {atom: box.get(atom) or atom.bounds for atom in gap.factors}  # type: ignore[arg-type]
            best = gap.constant + sum(k * ends[atom][k > 0] for atom, k in gap.factors.items())
            if best < 0:
                return None
            for atom, k in gap.factors.items():
                first, last = ends[atom]
                slack = best // abs(k)
                if isinstance(atom, Loop) and slack < last - first:
                    box[atom] = (last - slack, last) if k > 0 else (first, first + slack)
        return None if algebra.FALSE in self.guards else box

    def rewritten(self, change: Callable[[Term], Any]) -> Statement:
        action = self.action
        if isinstance(action, Store):
            action = Store(change(action.target), change(action.value))
        elif isinstance(action, Return):
            action = Return(change(action.value))
        elif isinstance(action, Observe):
            action = action._replace(args=tuple(map(change, action.args)))
        elif isinstance(action, Call):
            result = action.result and change(action.result)
            action = action._replace(args=tuple(map(change, action.args)), result=result)
        rerolled = self.rerolled and self.rerolled._replace(number=change(self.rerolled.number))
        return Statement(action, self.loops, flatten(map(change, self.guards)), self.span, rerolled)

    def with_loop(self, loop: Loop, loops: tuple[Loop, ...], value: Linear) -> Statement:
        """Replace one loop by a nest of `loops`. `value` gives the old variable in terms of the new ones."""
        return self.with_loops({loop: loops}, {loop: value})

    def with_loops(self, loops: Mapping[Loop, tuple[Loop, ...]], values: Mapping[Loop, Linear]) -> Statement:
        nest = tuple(new for old in self.loops for new in loops.get(old, (old,)) if new.extent != 1)
        return replace(self.rewritten(lambda term: algebra.substitute(term, values)), loops=nest)

    def in_new_loops(self, loops: Iterable[Loop]) -> Statement:
        """Replace these loops by copies, which the statement does not share with its neighbours."""
        own = {loop: (loop.part(loop.extent),) for loop in loops}
        return self.with_loops(own, {old: algebra.variable(new) for old, (new,) in own.items()})

    def with_copies(self, sizes: Mapping[Memory, int], copy: Linear, count: int) -> Statement:
        """With `count` copies of each of these memories, of which it uses the one numbered `copy`."""
        # A multiple of eight bytes leaves each copy aligned for a view in any dtype.
        padded = {m: size + (size > 1) * (-size % (8 // itemsize(m.dtype))) for m, size in sizes.items()}

        def own(part: Term) -> Term:
            if not isinstance(part, Load) or part.memory not in sizes:
                return part
            stride = padded[part.memory] * itemsize(part.memory.dtype) // itemsize(part.dtype)
            return Load(part.memory, (*part.indices, Index(copy, count, stride)), part.dtype, part.span)

        if self.memories.isdisjoint(sizes):
            return self
        changed = self.rewritten(lambda term: algebra.rewrite(term, own, lambda t: t.memories & sizes.keys()))
        if isinstance(action := self.action, Allocate) and action.memory in sizes:
            return replace(changed, action=action._replace(size=padded[action.memory] * count))
        return changed

    def within(self, box: Box) -> Statement:
        """Only the iterations in the box."""
        loops = {loop: (loop.part(last - first + 1),) for loop, (first, last) in box.items()}
        values = {loop: algebra.variable(new).plus(box[loop][0]) for loop, (new,) in loops.items()}
        return self.with_loops(loops, values)


def is_injective(target: Load, axes: Iterable[Loop]) -> bool:
    """Whether the iterations of these axes go to different elements, where they are in bounds."""
    axes = frozenset(axes)

    def decided_by(term: Term) -> frozenset[Loop]:
        if isinstance(term, Linear):
            steps = [(term.factors.get(axis, 0), axis.extent) for axis in term.loops & axes]
            regular = all(isinstance(a, Loop) or a.numerator.loops.isdisjoint(axes) for a in term.factors)
            if regular and never_overlap(steps):
                return term.loops & axes
        return frozenset()

    irregular = (part.loops for part in target.parts if not isinstance(part, Linear))
    if decided_by(target.offset) == axes and all(map(axes.isdisjoint, irregular)):
        return True
    indices = [index for index in target.indices if index.stride]
    decided = frozenset().union(*(decided_by(index.value) for index in indices))
    return decided == axes and never_overlap([(index.stride, index.extent) for index in indices])


def cannot_fail(term: Term) -> bool:
    for part in term.walk():
        if isinstance(part, Load) and not all(map(is_inside, part.indices)):
            return False
        if isinstance(part, Op) and part.may_fail:
            return False
    return True


def is_inside(index: Index) -> bool:
    """Whether an index is in bounds in every iteration, whatever the guards say."""
    value = index.value
    return isinstance(value, Linear) and value.bounds[0] >= 0 and value.bounds[1] < index.extent


def common_loops(a: tuple[Loop, ...], b: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """The loops that are around both of two statements."""
    return tuple(x for x, y in zip(a, b, strict=False) if x is y)


def flatten(guards: Iterable[Term]) -> tuple[Term, ...]:
    parts = (part for guard in guards for part in algebra.operands_of("and", guard))
    return tuple(dict.fromkeys(part for part in parts if part != algebra.TRUE))


def tiles(statements: list[Statement], loop: Loop, size: int) -> Iterator[list[Statement]]:
    """A loop's statements as a serial loop over tiles of a size, and then what is left over."""
    whole = loop.extent // size
    outer, inner = Loop(whole, serial=True), loop.part(size)
    value = algebra.variable(outer).times(size).plus(algebra.variable(inner))
    yield [statement.with_loop(loop, (outer, inner), value) for statement in statements]
    if loop.extent % size:
        rest = loop.part(loop.extent % size)
        value = algebra.variable(rest).plus(whole * size)
        yield [statement.with_loop(loop, (rest,), value) for statement in statements]


def sequence(steps: Iterable[Step]) -> Step:
    chosen = tuple(step for step in steps if step is not nothing)
    if len(chosen) <= 1:
        return chosen[0] if chosen else nothing

    def run(frame: Frame) -> None:
        for step in chosen:
            step(frame)

    return run


def nothing(frame: Frame) -> None:
    """The step of statements that never run."""


def serially(loop: Loop, body: Step) -> Step:
    if body is nothing or loop.extent == 1:
        return body
    iterations = range(loop.extent)

    def run(frame: Frame) -> None:
        for frame[loop] in iterations:
            body(frame)

    return run
