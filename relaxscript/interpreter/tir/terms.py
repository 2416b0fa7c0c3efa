"""The expressions of a kernel once its sizes are known. `algebra` makes them.

A term is a scalar, since a vector becomes a loop over its lanes. Terms compare by structure. Every loop
counts from zero, so narrowing a loop is a substitution.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from relaxscript.diagnostics import Span
from relaxscript.ir.arith.linear import LinearForm, Quotient, variables_of
from relaxscript.ir.constants import numpy_dtype

_NONE: frozenset[Any] = frozenset()


@dataclass(frozen=True, eq=False, slots=True)
class Memory:
    """An argument's elements, or an allocation's."""

    dtype: str
    # Written by one statement, before any read: the value of a `let` or of a condition.
    temporary: bool = False
    # The shape of the array that holds it, if that array is an argument.
    shape: tuple[int, ...] | None = None
    # Who shares it: "global" for everyone, "shared" for a block, "warp", or "local" for one thread.
    scope: str = "global"
    # The buffer that the text allocates. The interpreter's own variables have none, and start as zero.
    name: str | None = None
    span: Span | None = None
    # A block's allocation, which TVM moves into the loops that use it.
    movable: bool = False


class Role(Enum):
    """Why the iterations of a loop do not simply run in order."""

    # A parallel or vectorised loop.
    PARALLEL = auto()
    BLOCK = auto()
    THREAD = auto()
    # The loop in which a cross-thread reduction visits the threads along one axis.
    ACROSS_THREADS = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """A loop, and its variable, which stays below `extent`."""

    extent: int
    # Holds the real extent of each instance, if that is known only when running.
    count: Memory | None = None
    # For a `while`: holds whether each instance goes on.
    repeat: Memory | None = None
    # Whether the scheduler has chosen to run it in order.
    serial: bool = False
    role: Role | None = None
    # For a loop with a role: its thread axis or its variable.
    name: str = ""

    def part(self, extent: int) -> Loop:
        """A new loop that stands for part of this one, which is being split or narrowed."""
        return Loop(extent, role=self.role, name=self.name)

    @property
    def is_unordered(self) -> bool:
        return self.role in (Role.PARALLEL, Role.BLOCK)

    @property
    def is_plain(self) -> bool:
        return not (self.count or self.repeat or self.serial)

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.extent - 1


class Term:
    __slots__ = ("_hash", "_key", "dtype", "loops", "memories", "parts", "safe", "size")

    def __init__(self, key: Any, dtype: str, parts: tuple[Term, ...] = ()) -> None:
        self._key, self._hash, self.dtype, self.parts = key, hash(key), dtype, parts
        self.loops: frozenset[Loop] = _NONE
        self.memories: frozenset[Memory] = _NONE
        # Whether it can be computed anywhere: it reads nothing, and cannot fail.
        self.safe = True
        self.size = 1
        for part in parts:
            if not part.loops <= self.loops:
                self.loops = self.loops | part.loops if self.loops else part.loops
            if part.memories:
                self.memories = self.memories | part.memories if self.memories else part.memories
            self.safe &= part.safe
            self.size += part.size

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._hash == other._hash and self._key == other._key

    def walk(self) -> Iterator[Term]:
        stack = [self]
        while stack:
            term = stack.pop()
            yield term
            stack.extend(reversed(term.parts))


class Linear(Term, LinearForm):
    """An integer: a constant, plus multiples of loop variables and quotients. It never wraps around.

    A remainder is written with a quotient, so that `x // 4 * 4 + x % 4` is `x`.
    """

    factors: dict[Loop | Quotient, int]

    def __init__(self, factors: Mapping[Any, int], constant: int = 0, dtype: str = "int64") -> None:
        # Planning spends more time here than anywhere else, so this sets every field of `Term` itself.
        LinearForm.__init__(self, factors, constant)
        factors = self.factors
        self._key, self._hash = (
            (factors, constant, dtype),
            hash((frozenset(factors.items()), constant, dtype)),
        )
        self.dtype, self.parts, self.memories, self.safe, self.size = dtype, (), _NONE, True, 1
        self.loops = frozenset(factors)  # type: ignore[arg-type]
        if Quotient in map(type, factors):
            self.loops = _NONE.union(*map(variables_of, factors))
            self.size += sum(atom.numerator.size for atom in factors if type(atom) is Quotient)

    def in_dtype(self, dtype: str) -> Linear:
        if dtype == self.dtype:
            return self
        same = Linear(self.factors, self.constant, dtype)
        same._bounds = self._bounds
        return same

    @property
    def variables(self) -> frozenset[Loop]:
        return self.loops


class Const(Term):
    """A float or a bool, as a NumPy scalar. Integers are `Linear`."""

    __slots__ = ("value",)

    def __init__(self, value: Any, dtype: str) -> None:
        super().__init__((value.tobytes(), dtype), dtype)
        self.value = value


class Op(Term):
    """A function of `operations`; or "Select", "and" or "or", which guard their later arguments.

    "nonnegative" takes a `Linear`, and stands for every comparison of two.
    """

    __slots__ = ("args", "may_fail", "name", "span")

    def __init__(
        self, name: str, args: tuple[Term, ...], dtype: str, span: Span | None, may_fail: bool
    ) -> None:
        super().__init__((name, args, dtype), dtype, args)
        self.name, self.args, self.span, self.may_fail = name, args, span, may_fail
        self.safe &= not may_fail


class Lookup(Term):
    """An int64 that a Python function computes from integers, element by element."""

    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., Any], args: tuple[Term, ...]) -> None:
        super().__init__((function, args), "int64", args)
        self.function, self.args, self.safe = function, args, False


class Index(NamedTuple):
    """An index that must be below `extent`, and moves the address by `stride` elements for each step."""

    value: Term
    extent: int
    stride: int
    # For errors: the buffer that the text indexes, and which axis. With no axis it indexes the memory.
    buffer: str = ""
    axis: int | None = None

    @property
    def subject(self) -> str:
        return f"{'the memory' if self.axis is None else f'axis {self.axis}'} of `{self.buffer}`"


class Load(Term):
    """An element of a memory, as `dtype`. It is also what a store writes to."""

    __slots__ = ("_offset", "indices", "memory", "span")

    def __init__(self, memory: Memory, indices: tuple[Index, ...], dtype: str, span: Span | None) -> None:
        self.memory, self.indices, self.span = memory, indices, span
        parts = tuple([index.value for index in indices])
        super().__init__((memory, tuple([index[:3] for index in indices]), dtype), dtype, parts)
        self.memories |= {memory}
        self.safe = False
        self._offset: Linear | None = None

    @property
    def offset(self) -> Linear:
        """What the linear indices add up to, in elements."""
        if self._offset is None:
            factors: dict[Any, int] = {}
            constant = 0
            for value, _, stride, _, _ in self.indices:
                if isinstance(value, Linear):
                    constant += value.constant * stride
                    for atom, k in value.factors.items():
                        factors[atom] = factors.get(atom, 0) + k * stride
            self._offset = Linear(factors, constant)
        return self._offset

    def strides(self, axes: Iterable[Loop]) -> list[int]:
        """In elements."""
        return [self.offset.factors.get(axis, 0) for axis in axes]

    @property
    def is_linear(self) -> bool:
        return all(isinstance(index.value, Linear) for index in self.indices)


def linear_index(loops: Sequence[Loop]) -> Linear:
    """The number of an iteration of these loops, of which the last is the innermost."""
    factors, count = {}, 1
    for loop in reversed(loops):
        factors[loop] = count
        count *= loop.extent
    return Linear(factors)


def itemsize(dtype: str) -> int:
    return numpy_dtype(dtype).itemsize


def never_overlap(steps: list[tuple[int, int]]) -> bool:
    """Whether indices with these (stride, extent) pairs reach each address in one way only."""
    reach = 0
    for stride, extent in sorted((abs(stride), extent) for stride, extent in steps if extent > 1):
        if stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True
