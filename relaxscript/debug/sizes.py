"""The sizes at which to try a function with symbolic dimensions.

A landmark is a size at which a program starts to behave differently: a tile that it divides a dimension
by, or a bound that it compares one with. Landmarks are read from the scalar expressions of both programs.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple

from relaxscript.debug.program import Program
from relaxscript.diagnostics import Error
from relaxscript.ir import Binding, Function, IntImm, PrimExpr, PrimOp, SymVar, Type, scalar, tir
from relaxscript.ir.sizes import stated_bounds
from relaxscript.ir.traversal import variables_in, walk

# A value for each free dimension of the function, in order.
Sizes = tuple[int, ...]

_FIRST_SIZES = (7, 5, 3, 11, 13, 17, 19, 23)
# Always tried, since a kernel that wrongly drops its remainder may have no division that reveals its tile.
_USUAL_TILE = 16
# Larger numbers stand for "no limit", as in the end of a slice.
_LARGEST_LANDMARK = 2**22
_BOUNDS_TRIED = 6
# The first index that each of these dtypes cannot hold.
_NARROW_LIMITS = {"int8": 2**7, "uint8": 2**8, "int16": 2**15, "uint16": 2**16}
ORDERINGS = (*scalar.COMPARISONS, "min", "max")


class _Growing(NamedTuple):
    """A value that grows with the sizes, by about `slope` for each unit."""

    slope: float


class Landmarks:
    def __init__(self, programs: Iterable[Program]) -> None:
        self.tiles: set[int] = set()
        self.bounds: set[int] = set()
        # What the sizes, or multiples of them, are divided by.
        self.divisors: set[int] = set()
        # The largest value of each expression that has been seen.
        self._values: dict[Any, int | _Growing] = {}
        for function in (function for program in programs for function in program.functions):
            if isinstance(function, Function):
                self._scan_relax(function)
            elif any(isinstance(node, SymVar) for node in (*function.params, *variables_in(function.ty))):
                self._scan_kernel(function)

    def _scan_relax(self, function: Function) -> None:
        nodes = list(walk(function))
        types = {node.var.ty for node in nodes if isinstance(node, Binding)} | {function.ty}
        for node in chain(nodes, *map(_dimensions, types)):
            if isinstance(node, PrimExpr):
                self._largest(node)

    def _scan_kernel(self, kernel: tir.PrimFunc) -> None:
        for node in walk(kernel.body):
            if isinstance(node, tir.For | tir.Launch):
                trips = self._largest(node.extent)
                self._values[node.var] = trips - 1 if isinstance(trips, int) else trips
            elif isinstance(node, tir.Let | tir.Axis | tir.LetIn):
                self._values[node.var] = self._largest(node.value)
            elif isinstance(node, tir.Load | tir.Store):
                for index, extent in zip(node.indices, node.buffer.shape, strict=False):
                    self._compared(self._largest(index), self._largest(extent))
            elif isinstance(node, PrimOp):
                self._largest(node)

    def _largest(self, expr: Any) -> int | _Growing:
        if isinstance(expr, IntImm):
            return expr.value
        if isinstance(expr, SymVar):
            return self._values.get(expr, _Growing(1))
        if not isinstance(expr, PrimOp):
            return 0
        if expr not in self._values:
            args = [self._largest(arg) for arg in expr.args]
            if expr.op == "Cast" and expr.dtype in _NARROW_LIMITS:
                self._compared(args[-1], _NARROW_LIMITS[expr.dtype])
            self._values[expr] = self._apply(expr.op, args)
        return self._values[expr]

    def _apply(self, op: str, args: list[int | _Growing]) -> int | _Growing:
        slopes = [arg.slope for arg in args if isinstance(arg, _Growing)]
        numbers = [arg for arg in args if isinstance(arg, int)]
        if not slopes:
            if op in scalar.DIVISIONS:
                return numbers[0] // (numbers[1] or 1) if op in ("/", "//") else numbers[1] - 1
            return int(scalar.BINARY[op](*numbers)) if op in scalar.BINARY else max(numbers, default=0)
        if op in (*ORDERINGS, "bitwise_and"):
            self._compared(*args)
        elif op == "*":
            factor = abs(numbers[0]) if numbers else slopes[1]
            return _Growing(min(slopes[0] * factor, _LARGEST_LANDMARK)) if factor else 0
        elif op in (*scalar.DIVISIONS, "shift_right") and isinstance(args[1], int):
            divisor = 2 ** min(abs(args[1]), 62) if op == "shift_right" else abs(args[1]) or 1
            self.divisors.add(divisor)
            _add(self.tiles, divisor / slopes[0])
            return divisor - 1 if op in ("%", "truncmod") else _Growing(max(slopes[0] / divisor, 1e-9))
        return _Growing(max(slopes))

    def _compared(self, a: int | _Growing, b: int | _Growing) -> None:
        for growing, fixed in (a, b), (b, a):
            if isinstance(growing, _Growing) and isinstance(fixed, int):
                _add(self.bounds, abs(fixed) / growing.slope)


def _add(landmarks: set[int], size: float) -> None:
    if 1 < size <= _LARGEST_LANDMARK:
        landmarks.add(math.ceil(size))


def dims_of(ty: Any) -> Sequence[Any]:
    """The dimensions that a tensor's or a shape's type states."""
    return getattr(ty, "dims", None) or getattr(ty, "values", None) or ()


def _dimensions(ty: Type) -> Iterator[Any]:
    yield from dims_of(ty)
    for field in (*getattr(ty, "fields", ()), *(getattr(ty, "params", None) or ())):
        yield from _dimensions(field)


def allowed_range(dimension: Any, reference: Program, programs: Iterable[Program]) -> range:
    """The sizes that the attributes of all the programs allow for a dimension of the reference."""
    low, high = 0, 2**31 - 1
    own = variables_in(reference.function.ty)
    for function in (program.function for program in programs):
        theirs = variables_in(function.ty)
        same = theirs[own.index(dimension)] if dimension in own and len(own) == len(theirs) else dimension
        low, high = stated_bounds(function.attrs, getattr(same, "name", None), (low, high))
    return range(low, max(high, low) + 1)


class SizePlan:
    """ranges: the sizes that each free dimension may have.
    affordable: whether a run at some sizes is worth its time and memory.
    """

    def __init__(
        self, ranges: Sequence[range], landmarks: Landmarks, affordable: Callable[[Sizes], bool]
    ) -> None:
        self._ranges, self._landmarks, self._affordable = ranges, landmarks, affordable
        # The landmarks that are too large to test within the budget.
        self.out_of_reach: list[int] = []
        self.first = self._within(chain(_FIRST_SIZES, count(25, 2)))
        if not affordable(self.first):
            self.first = self._within(count(2))

    def _within(self, wanted: Iterable[int]) -> Sizes:
        """Clamp sizes to their allowed ranges, keeping them distinct where possible."""
        sizes: list[int] = []
        for allowed, size in zip(self._ranges, wanted, strict=False):
            if size not in allowed:
                inwards = allowed if size < allowed.start else reversed(allowed)
                nearest = list(islice(inwards, len(self._ranges)))
                size = next((near for near in nearest if near and near not in sizes), nearest[0])
            sizes.append(size)
        return tuple(sizes)

    def each_at(self, size: int) -> list[Sizes]:
        """Each dimension in turn at a size, with the others small."""
        changed = ((*self.first[:i], size, *self.first[i + 1 :]) for i in range(len(self.first)))
        return list(filter(self._affordable, map(self._within, changed)))

    def _all_from(self, size: int, step: int) -> list[Sizes]:
        """Distinct sizes from this one up, or if that costs too much, each dimension in turn."""
        together = self._within(count(size, step))
        return [together] if self._affordable(together) else self.each_at(size)

    def planned(self) -> list[Sizes]:
        """Distinct odd sizes, ones, whole tiles, and sizes at and past each landmark."""
        sets = [self.first, self._within([1] * len(self.first))]
        if not self.first:
            return sets[:1]
        if len(self.first) <= 3:
            sets += self.each_at(1)
        tiles = sorted(self._landmarks.tiles | {_USUAL_TILE}, reverse=True)
        sets += next(filter(None, (self._all_from(tile, tile) for tile in (*tiles, 4))), [])
        for tile in tiles:
            # Two whole tiles and a remainder show more than one does.
            if past := self._all_from(2 * tile + 3, 2) or self._all_from(tile + 1 | 1, 2):
                sets += past
                break
            self.out_of_reach += self._landmarks.tiles & {tile}
        stated = {allowed[-1] for allowed in self._ranges if allowed[-1] <= _LARGEST_LANDMARK}
        for bound in sorted(self._landmarks.bounds | stated, reverse=True)[:_BOUNDS_TRIED]:
            past = self._all_from(bound + 1 | 1, 2)
            sets += self.each_at(bound) + past
            self.out_of_reach += [] if past else [bound]
        return list(dict.fromkeys(sets))

    def repairs(self, sizes: Sizes) -> list[Sizes]:
        """What to try when the reference refuses these: multiples of its divisors, then equal sizes."""
        divisors = sorted(self._landmarks.divisors | {2, 8})
        multiples = [*divisors[:6], math.lcm(*divisors)]
        repaired = []
        for base in sizes, (max(sizes, default=0),) * len(sizes):
            for multiple in 1, *multiples:
                rounded: dict[int, int] = {}
                for size in sorted(set(base)):
                    rounded[size] = max(
                        -(-size // multiple) * multiple, max(rounded.values(), default=0) + multiple
                    )
                repaired.append(self._within(rounded[size] for size in base))
        return [found for found in dict.fromkeys(repaired) if found != sizes and self._affordable(found)]

    def last_resorts(self) -> list[Sizes]:
        """Sizes for a reference that has refused all others, as one with a fixed reshape does."""
        equal = (self._within([size] * len(self.first)) for size in range(2, 65))
        return list(filter(self._affordable, dict.fromkeys(equal)))


def element_count(types: Iterable[Type], size: Callable[[Any], int]) -> int:
    """How many elements the tensors of these types hold, as a measure of what a run costs."""
    total = 0
    for ty in types:
        try:
            total += math.prod(max(size(dim), 0) for dim in getattr(ty, "dims", None) or ())
        except Error:
            continue
        total += element_count(getattr(ty, "fields", ()), size)
    return total
