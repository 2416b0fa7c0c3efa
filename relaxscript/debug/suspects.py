"""Finds the suspects among the values of the candidate, B, and guesses their counterparts in the reference,
A.

A value is shared if both programs compute it. A suspect is a value of B that leads to a wrong result and is
not shared. The origins of a value are the nearest shared values that it is computed from.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from string import digits
from typing import Any, NamedTuple

import numpy as np

from relaxscript.analysis.call_graph import closure
from relaxscript.debug.layouts import SAME_ORDER, Layout, paddings, sample
from relaxscript.debug.matching import ROUNDING, Catalogue, content, is_float
from relaxscript.debug.recording import Recording
from relaxscript.debug.steps import Value

# If a step's error is this many times that of its input, the step added an error of its own.
JUMP = 30
# Counterparts may differ in this many origins: a wrong operand removes one and adds another.
_OTHER_ORIGINS = 2
_CANDIDATES, _GUESSES = 24, 6
# Samples that are closer than this, on average, are related.
_RELATED = 0.1


class Guess(NamedTuple):
    """A hypothesis that the value `found` of B corresponds to `expected` of A."""

    found: Value
    expected: Value
    layout: Layout = SAME_ORDER
    # Whether both come from the same values, and by an operation of the same name.
    same_operation: bool = False
    # Whether both come from the same values, and most of their elements are close.
    related: bool = False


def behind(root: Value, passes: Callable[[Value], bool]) -> set[Value]:
    """A value and its transitive inputs, stopping at those for which `passes` is false."""
    return closure([root], lambda value: filter(passes, value.inputs))


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.number)


def only_moves(value: Value) -> bool:
    """Whether a value only rearranges, pads or crops one of its inputs."""
    for source in value.inputs:
        small, large = sorted((source.array, value.array), key=lambda array: array.size)
        if small.size == large.size and content(small) == content(large):
            return True
        if small.size and paddings(small.shape, large.shape) and np.isin(sample(small), large).all():
            return True
    return False


def same_operation(found: Value, expected: Value, fused: bool = True) -> bool:
    """Whether the steps have matching names, as `nn.relu` and `relu1` do.

    With `fused`, so does `fused_add_relu`.
    """
    if not (found.step and expected.step):
        return False
    ours, theirs = (step.operation.rpartition(".")[2].rstrip(digits) for step in (expected.step, found.step))
    return theirs == ours or (fused and theirs.endswith(f"_{ours}"))


def _wiring(values: Iterable[Value]) -> dict[Value, Any]:
    """The type of each computed value, and where its operands come from. A kernel may hold its constants."""
    places = {value: place for place, value in enumerate(value for value in values if value.step)}
    return {
        value: (value.array.shape, value.array.dtype, {places.get(s, s.name) for s in value.inputs} - {""})
        for value in places
    }


def _right_up_to(error: float) -> float:
    """The largest error that an input can have without being the source of this error in the output."""
    return max(error / JUMP, min(error / 4, ROUNDING), ROUNDING / 4)


class Suspects:
    """The backward slice of B's wrong results, cut off at shared values."""

    def __init__(self, catalogue: Catalogue, recording: Recording) -> None:
        self._a, self._b = catalogue, recording
        self._matches = {value: catalogue.find(value.array) for value in recording.values}
        # For each wrong result of B, that of A.
        self.ends: dict[Value, Value] = {}
        # Each suspect, with the error that it has or passes on.
        self.errors: dict[Value, float] = {}
        # For each input of a suspect, the largest error at which it still counts as right.
        self._limits: dict[Value, float] = {}
        self._walk_back()
        # The shared values, each as its first occurrence in A.
        self._shared = {
            catalogue.original[match.value]
            for value, match in self._matches.items()
            if match and value not in self.errors and match.error <= self.limit(value)
        }
        # For each value of either program: its origins, as a bit set, and its distance from them in steps.
        self._origins: dict[Value, int] = {}
        self._depths: dict[Value, int] = {}
        self._find_origins()

    def _walk_back(self) -> None:
        ends = self._a.recording.ends
        pairs = {value: ends[name] for name, value in self._b.ends.items() if name in ends and value.step}
        wrong = {value: self.error_of_result(expected, value) for value, expected in pairs.items()}
        least = min(max(wrong.values(), default=0) / JUMP, JUMP)
        self.ends = {value: pairs[value] for value, error in wrong.items() if error > least}
        for value in reversed(self._b.values):
            match, limit = self._matches[value], self._limits.get(value)
            if value in self.ends:
                error = wrong[value]
            elif limit is None or (match and match.error <= limit):
                continue
            else:
                error = match.error if match else limit * JUMP
            self.errors[value] = error
            # A comparison or an argmax turns a small error into a large one.
            passed = _right_up_to(error) if is_float(value.array) and error < math.inf else ROUNDING
            for source in value.inputs:
                self._limits[source] = min(passed, self._limits.get(source, math.inf))

    def error_of_result(self, expected: Value, found: Value) -> float:
        if (expected.array.shape, expected.array.dtype) != (found.array.shape, found.array.dtype):
            return math.inf
        return self._a.compare(expected, found.array).error if found.array.size else 0

    def _find_origins(self) -> None:
        for value in (*self._a.values, *self._b.values):
            match = None if value in self.errors else self._matches.get(value)
            original = self._a.original.get(match.value if match else value)
            origins = depth = 0
            if original in self._shared and (value.step or value.name):
                origins = 1 << original.number
            else:
                for source in value.inputs:
                    origins |= self._origins.get(source, 0)
                    depth = max(depth, self._depths.get(source, 0) + 1)
            self._origins[value], self._depths[value] = origins, depth

    def limit(self, value: Value) -> float:
        return self._limits.get(value, ROUNDING)

    def is_shared(self, expected: Value) -> bool:
        """Whether B has the elements of this value of A, in some order."""
        return self._a.original.get(expected) in self._shared

    def original_of(self, found: Value) -> Value | None:
        match = self._matches[found]
        return match and self._a.original[match.value]

    def has_exactly(self, expected: Value) -> bool:
        """Whether B has this value of A, with its elements in the same order."""
        original = self._a.original[expected]
        return any(self.agree(expected, b) for b in self._b.values if self.original_of(b) is original)

    def have_same_origins(self, found: Value, expected: Value) -> bool:
        return self._origins[found] == self._origins.get(expected)

    def region(self, value: Value) -> set[Value]:
        """A value, and the suspects that it is computed from."""
        return behind(value, self.errors.__contains__)

    def agree(self, expected: Value, found: Value, layout: Layout = SAME_ORDER) -> bool:
        if not found.array.size or (expected.array.size != found.array.size and not layout.window):
            return False
        return self._a.compare(expected, found.array, layout).error <= self.limit(found)

    @cached_property
    def in_same_place(self) -> dict[Value, Value]:
        """If both programs have the same dataflow graph, apart from its ops: A's value for each of B's."""
        ours, theirs = (_wiring(side.values) for side in (self._b, self._a.recording))
        return dict(zip(ours, theirs, strict=True)) if [*ours.values()] == [*theirs.values()] else {}

    def guesses(self, value: Value) -> list[Guess]:
        """The values of A that this one may be meant to be, the likeliest first."""
        array, scored = value.array, []
        for rank, other in self._candidates(value):
            layout, distance = self._a.likeliest_layout(other, array)
            # A shared value can be the counterpart only of a copy or a rearrangement.
            if self.is_shared(other) and distance >= _RELATED and not self._may_rearrange(value, other):
                continue
            alike = self.have_same_origins(value, other) and not self.is_shared(other)
            named = alike and array.shape == other.array.shape and same_operation(value, other)
            guess = Guess(value, other, layout, named, alike and distance < _RELATED)
            scored.append((rank - 1 + distance - (distance < _RELATED), guess))
            # If the elements are too different to reveal the layout, try the layouts of the inputs.
            for inherited in self._input_layouts(value) if distance >= _RELATED else ():
                if inherited != layout and self._a.has_layout(other, array, inherited):
                    scored.append((scored[-1][0] - 0.01, guess._replace(layout=inherited)))
        # A value and its reshapes are one guess.
        distinct: dict[Any, Guess] = {}
        for _, guess in sorted(scored, key=lambda pair: pair[0]):
            start = guess.layout.align(guess.expected.array, array)[0].flat[:64].tobytes()
            distinct.setdefault(
                (self._a.original[guess.expected], start, guess.layout.window[:1] == ()), guess
            )
            if len(distinct) == _GUESSES:
                break
        return list(distinct.values())

    def _candidates(self, value: Value) -> list[tuple[float, Value]]:
        """Values of A with about the same origins, and ranks that are lower for the likelier.

        Names and shapes only decide which experiment comes first.
        """
        array, match, found = value.array, self._matches[value], []
        for other in self._a.values if array.size else ():
            apart = (self._origins[other] ^ self._origins[value]).bit_count()
            if match and self._a.original[match.value] is self._a.original[other]:
                apart = 0
            if apart > _OTHER_ORIGINS or not self._a.could_be(other, array):
                continue
            if apart and self.is_shared(other):
                continue
            rank = 0.75 * apart + 0.05 * min(abs(self._depths[other] - self._depths[value]), 8)
            rank += 0.5 * (other.array.shape != array.shape) + 0.25 * self.is_shared(other)
            rank -= same_operation(value, other) + 0.5 * (value.name == other.name != "")
            found.append((rank, other))
        return sorted(found, key=lambda pair: pair[0])[:_CANDIDATES]

    def _may_rearrange(self, found: Value, expected: Value) -> bool:
        return only_moves(found) or (found.array.shape == expected.array.shape and only_moves(expected))

    def _input_layouts(self, value: Value) -> list[Layout]:
        sources = (source for step in self.region(value) for source in step.inputs)
        matches = (self._matches[source] for source in in_order(sources))
        return list({m.layout.axes: m.layout for m in matches if m and m.layout.axes}.values())[-2:]
