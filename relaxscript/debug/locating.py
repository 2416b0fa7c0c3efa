"""The search for the first value that goes wrong.

Both programs run with all their values kept. From a wrong result, the search walks back through B until it
meets values that A has too. What it passes is *in doubt*: wrong, or merely something that A never computes.
Elements cannot tell those two apart, but an experiment can. B runs again, with one value in doubt replaced by
its likely counterpart in A. If later values then come out right, the two are meant to be the same.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug import rounding
from relaxscript.debug.causes import Cause
from relaxscript.debug.closeness import Tolerance
from relaxscript.debug.layouts import SAME_ORDER, Layout
from relaxscript.debug.matching import ROUNDING, Catalogue, content, errors, is_float, is_plain
from relaxscript.debug.program import Arrange, Program, input_arrays
from relaxscript.debug.recording import Recorder
from relaxscript.debug.steps import Value
from relaxscript.diagnostics import Error
from relaxscript.interpreter.kernels.registry import Array

# A step whose error is this many times that of an input has not merely passed it on.
_JUMP = 30
_EXPERIMENTS = 24
_GUESSES_FOR_A_VALUE = 2
# An experiment fails when this many values have been computed from the replaced one, and none is right.
_PATIENCE = 48


class _Guess(NamedTuple):
    """That a value of B is meant to be one of A."""

    found: Value
    expected: Value
    layout: Layout = SAME_ORDER
    # Above 1, more than the size speaks for it.
    score: float = 0


def find_cause(
    reference: Program, candidate: Program, inputs: Mapping[str, Any], arrange: Arrange, tolerance: Tolerance
) -> Cause | None:
    """None if no binding can be blamed, or if the values cannot be kept."""
    if not (reference.is_relax and candidate.is_relax):
        return None
    largest = max((size for array in input_arrays(inputs).values() for size in array.shape), default=1)
    level = max(rounding.noise_level(reference, candidate, largest), min(tolerance.rtol or 0, 0.1) / 10)
    try:
        with np.errstate(all="ignore"):
            return _Search(
                Catalogue(Recorder(reference), inputs, level), Recorder(candidate, arrange), inputs
            ).run()
    except (Error, MemoryError, OSError):
        return None


def _behind(roots: Iterable[Value], passes: Any) -> set[Value]:
    """The roots, and what they are computed from, as far as values pass a test."""
    found = set(roots)
    pending = list(found)
    while pending:
        new = {value for value in pending.pop().inputs if value not in found and passes(value)}
        found |= new
        pending += new
    return found


def _in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.number)


class _Search:
    def __init__(self, catalogue: Catalogue, recorder: Recorder, inputs: Mapping[str, Any]) -> None:
        self._a, self._recorder, self._inputs = catalogue, recorder, inputs
        self._b = recorder.record(inputs)
        self._matches = {value: catalogue.find(value.array) for value in self._b.values}
        self._experiments = _EXPERIMENTS
        # For each wrong result of B, that of A.
        self._ends: dict[Value, Value] = {}
        # The values in doubt, each with the error that it has or passes on.
        self._doubt: dict[Value, float] = {}
        self._walk_back()
        # The originals in A of what B has right.
        self._shared = {
            catalogue.original[match.value]
            for value, match in self._matches.items()
            if match and value not in self._doubt and match.error <= max(self._limits.get(value, 0), ROUNDING)
        }
        self._bases = self._find_bases()

    def _walk_back(self) -> None:
        ends = self._a.recording.ends
        pairs = {value: ends[name] for name, value in self._b.ends.items() if name in ends and value.step}
        wrong = {value: self._error(expected, value.array) for value, expected in pairs.items()}
        least = max(min(max(wrong.values(), default=0) / _JUMP, _JUMP), 1e-3)
        self._ends = {value: pairs[value] for value, error in wrong.items() if error > least}
        # For each value that one in doubt uses, the error that it may have and still count as right.
        self._limits: dict[Value, float] = {}
        for value in reversed(self._b.values):
            match, limit = self._matches[value], self._limits.get(value)
            if value in self._ends:
                error = wrong[value]
            elif limit is None or (match and match.error <= limit):
                continue
            else:
                error = match.error if match else limit * _JUMP
            self._doubt[value] = error
            # A comparison or an argmax turns a small error into a large one.
            passed = max(error / _JUMP, ROUNDING) if is_float(value.array) and error < math.inf else ROUNDING
            for source in value.inputs:
                self._limits[source] = min(passed, self._limits.get(source, math.inf))

    def _error(self, expected: Value, array: Array) -> float:
        if expected.array.shape != array.shape or expected.array.dtype != array.dtype:
            return math.inf
        return self._a.compare(expected, array).error if array.size else 0

    def _find_bases(self) -> dict[Value, int]:
        """For the values of both sides, the nearest shared ones that they come from, as a set of bits."""
        bases: dict[Value, int] = {}
        for value in (*self._a.values, *self._b.values):
            match = None if value in self._doubt else self._matches.get(value)
            original = self._a.original.get(match.value if match else value)
            if original in self._shared and (value.step or value.name or value.array.size > 1):
                bases[value] = 1 << original.number
            else:
                bases[value] = 0
                for source in value.inputs:
                    bases[value] |= bases.get(source, 0)
        return bases

    def run(self) -> Cause | None:
        fallback: _Guess | None = None
        for value in _in_order(self._doubt):
            if not value.step or value not in self._doubt:
                continue
            if value in self._ends:
                guess = _Guess(value, self._ends[value])
                if fallback and fallback.found in self._region(value):
                    return self._cause(fallback, confirmed=fallback.score >= 2)
                return self._refine(guess)
            guesses = self._guesses(value, self._a.values) if self._experiments or not fallback else []
            if any(self._is_right(guess) for guess in guesses[:1]):
                del self._doubt[value]
                continue
            for guess in guesses:
                if self._repairs(guess):
                    if fallback and fallback.score >= 2 and fallback.found in self._region(value):
                        return self._cause(fallback, confirmed=True)
                    return self._refine(guess)
            if guesses and guesses[0].score > 1 and not fallback:
                fallback = guesses[0]
        return None

    def _region(self, value: Value) -> set[Value]:
        return _behind([value], self._doubt.__contains__)

    def _is_right(self, guess: _Guess) -> bool:
        return self._a.compare(guess.expected, guess.found.array, guess.layout).error <= self._limits.get(
            guess.found, ROUNDING
        )

    def _guesses(self, value: Value, among: Sequence[Value]) -> list[_Guess]:
        """The values of A that this one may be meant to be, the likeliest first."""
        base, array, guesses = self._bases[value], value.array, []
        match = self._matches[value]
        for other in among if array.size else ():
            ours = self._bases[other]
            near = match is not None and self._a.original[match.value] is self._a.original[other]
            if not near and (ours != base or not (other.step or base)):
                continue
            if is_float(other.array) != is_float(array):
                continue
            layout, distance = self._a.likeliest_layout(other, array)
            if distance < math.inf:
                guesses.append(_Guess(value, other, layout, _likeness(value, other, distance)))
        guesses.sort(key=lambda guess: -guess.score)
        # A value and its reshapes are one guess.
        distinct: dict[Any, _Guess] = {}
        for guess in guesses:
            first = guess.layout.align(guess.expected.array, array)[0].flat[:64].tobytes()
            distinct.setdefault((self._a.original[guess.expected], first), guess)
            if len(distinct) == _GUESSES_FOR_A_VALUE:
                break
        return list(distinct.values())

    def _twins(self, guess: _Guess) -> list[_Guess]:
        """Other calls of the same kernel on right inputs, which would spoil an experiment if left wrong."""
        operation = guess.found.step and guess.found.step.operation
        return [
            twin
            for value in self._doubt
            if value is not guess.found and value.step and value.step.operation == operation
            if not any(source in self._doubt and source.step for source in value.inputs)
            for twin in self._guesses(value, self._a.values)[:1]
        ]

    def _repairs(self, guess: _Guess, goal: _Guess | None = None) -> bool:
        """Whether a later value of B, or the one of `goal`, comes out right when it gets A's value here."""
        if not self._experiments:
            return False
        self._experiments -= 1
        replaced = {each.found.number: each for each in (*(() if goal else self._twins(guess)), guess)}
        given = {self._a.original[each.expected] for each in replaced.values()}
        limit = max(self._doubt.get(guess.found, 0) / _JUMP, ROUNDING)
        ends = {value.number: _Guess(value, expected) for value, expected in self._ends.items()}
        ends = {goal.found.number: goal} if goal else ends
        after: set[Value] = set()
        repaired = False

        def watch(value: Value, array: Array) -> bool:
            nonlocal repaired
            if (each := replaced.get(value.number)) and array.shape == each.found.array.shape:
                if not array.flags.writeable:
                    return each is guess
                elements, place = each.layout.align(each.expected.array, array)
                place[...] = elements
                after.update([value] * (each is guess))
            elif not after.isdisjoint(value.inputs):
                after.add(value)
                if (end := ends.get(value.number)) and array.shape == end.found.array.shape:
                    repaired = self._fits(end) and self._a.compare(
                        end.expected, array, end.layout
                    ).error <= min(limit, max(self._doubt[end.found] / _JUMP, ROUNDING))
                elif not goal and (match := self._a.find(array)) and match.error <= min(limit, _JUMP):
                    original = self._a.original[match.value]
                    repaired = original not in self._shared and original not in given
            return repaired or len(after) > _PATIENCE

        try:
            self._recorder.replay(self._inputs, watch)
        except Error:
            return False
        return repaired

    @staticmethod
    def _fits(guess: _Guess) -> bool:
        return bool(guess.layout.window) or guess.found.array.size == guess.expected.array.size

    def _refine(self, guess: _Guess) -> Cause:
        """An input that A also has may still be the wrong one, as after a wrong transpose."""
        region = self._region(guess.found)
        ours = _behind([guess.expected], lambda value: self._a.original.get(value) not in self._shared)
        wanted = _in_order({source for value in ours for source in value.inputs if source.array.size})
        used = _in_order({source for value in region for source in value.inputs if source.array.size})
        unused = [a for a in wanted if not any(_is_same(self._a, a, b, self._limits) for b in used)]
        for value in used:
            if value in region or any(_is_same(self._a, a, value, self._limits) for a in wanted):
                continue
            for other in [a for a in unused if a.array.shape == value.array.shape][-_GUESSES_FOR_A_VALUE:]:
                if not self._repairs(earlier := _Guess(value, other), guess):
                    continue
                if value.step and other.step and self._is_meant_as(value, other):
                    self._doubt[value] = self._a.compare(other, value.array).error
                    return self._refine(earlier)
                return self._cause(guess)._replace(other_inputs=((value, other),))
        return self._cause(guess)

    def _is_meant_as(self, value: Value, other: Value) -> bool:
        """Whether a value that A has elsewhere is the faulty making of `other`, and not a wrong operand."""
        only_moves = any(content(source.array) == content(value.array) for source in value.inputs)
        same_base = self._bases[other] == self._bases[value] or any(
            self._bases[source] == self._bases[value] for source in other.inputs
        )
        return same_base and (only_moves or _likeness(value, other, 1) > 1)

    def _cause(self, guess: _Guess, confirmed: bool = True) -> Cause:
        found, expected, layout, _ = guess
        suspects = tuple(
            _in_order(v for v in self._region(found) - {found} if v.step or not is_plain(v.array))
        )
        a, b = expected.array, found.array
        if (
            not a.size
            or not self._fits(guess)
            or (found in self._ends and self._error(expected, b) == math.inf)
        ):
            return Cause(found, expected, None, None, 0, suspects, confirmed)
        off = errors(*layout.align(a, b), self._a.typical[expected])
        wrong = np.count_nonzero(off > min(ROUNDING * self._a.noise(expected), off.max() / 2))
        ours, theirs = layout.elements(int(off.argmax()), a.shape, b.shape)
        return Cause(found, expected, theirs, ours, int(wrong), suspects, confirmed)


def _is_same(catalogue: Catalogue, expected: Value, found: Value, limits: Mapping[Value, float]) -> bool:
    same_size = expected.array.size == found.array.size
    return same_size and catalogue.compare(expected, found.array).error <= limits.get(found, ROUNDING)


def _likeness(found: Value, expected: Value, distance: float) -> float:
    """What speaks for two values being counterparts. Names only decide which experiment comes first."""
    score = 1 - distance + (distance < 0.1)
    if found.array.shape != expected.array.shape:
        return score - 0.5
    if found.step and expected.step:
        ours, theirs = expected.step.operation.rpartition(".")[2], found.step.operation.rstrip("0123456789")
        score += theirs.endswith(ours.rstrip("0123456789")) + 0.5 * (found.name == expected.name != "")
    return score
