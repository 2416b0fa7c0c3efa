"""Fault localisation: finds the first value of the candidate, B, that differs from the reference, A.

Both programs run with all their values recorded. A suspect is a value of B that leads to a wrong result and
equals no value of A. It may be wrong, or just an intermediate that A never computes. An experiment decides: B
is replayed with the suspect replaced by its likely counterpart in A. If later values then come out right, the
two correspond, and the suspect is wrong.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from relaxscript.debug import rounding
from relaxscript.debug.causes import Cause
from relaxscript.debug.matching import ROUNDING, Catalogue, errors, is_plain
from relaxscript.debug.program import Arrange, Program, input_arrays
from relaxscript.debug.recording import Recorder
from relaxscript.debug.steps import Value
from relaxscript.debug.suspects import JUMP, Guess, Suspects, behind, in_order, only_moves, same_operation
from relaxscript.debug.tolerance import Tolerance
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.kernels.registry import Array

# The experiments together may cost as much as this many whole runs, and small programs get more.
# Costs are counted in elements, so that the answer is the same on every machine.
_RUNS, _LEAST_BUDGET = 12, 2**27
_STEP_COST, _SEARCH_COST = 2**15, 2**8
# An experiment fails when this many values have been computed from the replaced one, and none is right.
_PATIENCE = 32


def find_cause(
    reference: Program, candidate: Program, inputs: Mapping[str, Any], arrange: Arrange, tolerance: Tolerance
) -> Cause | None:
    """None if no binding can be blamed. Raises `Error` if the values cannot be kept."""
    if not (reference.is_relax and candidate.is_relax):
        return None
    largest = max((size for array in input_arrays(inputs).values() for size in array.shape), default=1)
    level = max(rounding.noise_level(reference, candidate, largest), min(tolerance.rtol or 0, 0.1) / 10)
    try:
        with np.errstate(all="ignore"):
            catalogue = Catalogue(Recorder(reference), inputs, level)
            return _Search(catalogue, Recorder(candidate, arrange), inputs).run()
    except MemoryError:
        raise fault("out-of-memory", "there is not enough memory to compare the values") from None


class _Search:
    def __init__(self, catalogue: Catalogue, recorder: Recorder, inputs: Mapping[str, Any]) -> None:
        self._a, self._recorder, self._inputs = catalogue, recorder, inputs
        self._b = recorder.record(inputs)
        self._suspects = Suspects(catalogue, self._b)
        self._budget = max(_LEAST_BUDGET, _RUNS * sum(v.array.size + _STEP_COST for v in self._b.values))
        self._claimed: set[Value] = set()

    def run(self) -> Cause | None:
        suspects = self._suspects
        # Plausible guesses whose experiments failed, as happens when there is a second fault downstream.
        likely: list[Guess] = []
        for value in in_order(value for value in suspects.errors if value.step):
            if value in suspects.ends:
                proved: Guess | None = Guess(value, suspects.ends[value])
            else:
                guesses = suspects.guesses(value) if self._budget > 0 else []
                self._budget -= _STEP_COST + _SEARCH_COST * len(self._a.values)
                if self._clears(guesses):
                    del suspects.errors[value]
                    continue
                twin = suspects.in_same_place.get(value)
                if twin and twin.array.size and not (only_moves(value) or suspects.agree(twin, value)):
                    return self._in_place_of(twin, value, guesses)
                proved = next(filter(self._repairs, guesses), None)
                proved = proved or next(filter(self._is_same_call, guesses), None)
                if not proved and not only_moves(value):
                    likely += [guess for guess in guesses if guess.same_operation or guess.related][:1]
            if proved:
                return self._choose(proved, likely)
        return None

    def _in_place_of(self, twin: Value, value: Value, guesses: list[Guess]) -> Cause:
        """The graphs give the counterpart even if no experiment succeeds, as when every add is wrong."""
        guess = next((guess for guess in guesses if guess.expected is twin), Guess(value, twin))
        if self._is_same_call(guess) or self._repairs(guess):
            return self._refine(guess)
        return self._cause(guess)._replace(confirmed=False)

    def _choose(self, proved: Guess, likely: list[Guess]) -> Cause:
        region, original = self._suspects.region(proved.found), self._a.original.get
        for guess in likely:
            if guess.found in region and original(guess.expected) is not original(proved.expected):
                earlier = [value for value in in_order(region - {guess.found}) if value.step]
                return self._cause(guess)._replace(suspects=tuple(earlier), confirmed=False)
        return self._refine(proved)

    def _clears(self, guesses: list[Guess]) -> bool:
        """Whether the suspect equals a guessed counterpart after all.

        The catalogue misses flags and padded tensors.
        """
        for guess in guesses:
            found, expected = guess.found, guess.expected
            if self._suspects.have_same_origins(found, expected) and self._suspects.agree(
                expected, found, guess.layout
            ):
                # Each value of A clears one suspect, or a single tensor of zeros would clear every such
                # tensor in B.
                reshaped = found.array.shape != expected.array.shape
                if expected not in self._claimed or reshaped or same_operation(found, expected):
                    self._claimed.add(expected)
                    return True
            elif guess.same_operation:
                break
        return False

    def _is_same_call(self, guess: Guess) -> bool:
        """Whether both values come from the same op on equal operands.

        They then correspond without an experiment, which would fail if the faulty kernel is called again
        later.
        """
        ours, theirs = guess.found.inputs, guess.expected.inputs
        if not (ours and guess.same_operation and same_operation(guess.found, guess.expected, fused=False)):
            return False
        return len(ours) == len(theirs) and all(map(self._suspects.agree, theirs, ours))

    def _twins(self, guess: Guess) -> list[Guess]:
        """Guesses for the other calls of the same kernel, which an experiment must replace too."""
        kernel, suspects = guess.found.step and guess.found.step.kernel, self._suspects
        return [
            twin
            for value in suspects.errors
            if kernel and value is not guess.found and value.step and value.step.kernel == kernel
            if not any(source in suspects.errors and source.step for source in value.inputs)
            for twin in suspects.guesses(value)[:1]
            if twin.same_operation or twin.related or value.step is guess.found.step
        ]

    def _repairs(self, guess: Guess, goal: Guess | None = None) -> bool:
        """Whether a replay of B with the guess applied makes a later value, or that of `goal`, right."""
        if self._budget <= 0:
            return False
        suspects, recorded = self._suspects, self._b.values
        replaced = {each.found.number: each for each in (*(() if goal else self._twins(guess)), guess)}
        given = {self._a.original[each.expected] for each in replaced.values()}
        goals = [goal] if goal else [Guess(value, expected) for value, expected in suspects.ends.items()]
        known = {each.found.number: each for each in goals}
        after: set[Value] = set()
        repaired: bool | None = None

        def judge(value: Value, array: Array) -> bool | None:
            if (each := known.get(value.number)) and array.shape == each.found.array.shape and _fits(each):
                error = self._a.compare(each.expected, array, each.layout).error
                if error > max(min(suspects.errors[each.found] / JUMP, JUMP), ROUNDING):
                    return None
                match = each.expected
            elif not goal and (near := self._a.find(array)) and near.error <= limit:
                match = near.value
            else:
                return None
            if self._a.original[match] in given:
                # If a later step recomputes A's value, as a second relu would, that step is the real
                # counterpart.
                before = recorded[min(value.number, len(recorded) - 1)]
                return False if not only_moves(before) else True if each else None
            return True if each or not suspects.is_shared(match) else None

        def watch(value: Value, array: Array) -> bool:
            nonlocal repaired
            self._budget -= array.size + _STEP_COST
            if (each := replaced.get(value.number)) and array.shape == each.found.array.shape:
                if not array.flags.writeable:
                    return each is guess
                elements, place = each.layout.align(each.expected.array, array)
                place[...] = elements
                after.update([value] * (each is guess))
            elif not after.isdisjoint(value.inputs):
                after.add(value)
                repaired = judge(value, array)
            return repaired is not None or len(after) > _PATIENCE

        limit = min(suspects.limit(guess.found), JUMP)
        # A replay starts by copying the inputs.
        self._budget -= sum(array.size for array in input_arrays(self._inputs).values())
        try:
            self._recorder.replay(self._inputs, watch)
        except Error:
            return False
        return bool(repaired)

    def _refine(self, guess: Guess) -> Cause:
        """Build the cause, and check whether the step was given another shared value than A uses, such as a
        transpose.
        """
        suspects, cause = self._suspects, self._cause(guess)
        region = suspects.region(guess.found)
        theirs = behind(guess.expected, lambda value: not suspects.is_shared(value))
        wanted = in_order({source for value in theirs for source in value.inputs if source.array.size})
        used = in_order({source for value in region for source in value.inputs if source.array.size})
        unused = [a for a in reversed(wanted) if not any(suspects.agree(a, b) for b in used)]
        earlier, pairs = set(cause.suspects), []
        for value in used:
            same = [a for a in wanted if suspects.agree(a, value)]
            others = [] if same else [a for a in unused if a.array.shape == value.array.shape]
            if not value.step:
                other = self._operand_instead(value, others, guess, wanted)
                pairs += [(value, other)] if other else []
                earlier -= {value} if same or other else set()
            elif value in region:
                continue
            elif other := next((a for a in others[:3] if self._repairs(Guess(value, a), guess)), None):
                if self._is_meant_as(value, other):
                    suspects.errors[value] = self._a.compare(other, value.array).error
                    return self._refine(Guess(value, other))
                pairs.append((value, other))
                # A kernel that leaves out its last op gives a value that A has too, one step earlier.
                earlier |= set() if suspects.has_exactly(other) else _makers(value)
            elif self._agrees_by_chance(value, wanted):
                earlier |= _makers(value)
        return cause._replace(suspects=tuple(in_order(earlier)), other_inputs=tuple(pairs))

    def _operand_instead(
        self, value: Value, others: list[Value], guess: Guess, wanted: list[Value]
    ) -> Value | None:
        """What A uses in place of an input or a constant. No experiment can replace those."""
        original = self._suspects.original_of(value)
        if value in guess.found.inputs and same_operation(guess.found, guess.expected, fused=False):
            others = [a for a in others if a in guess.expected.inputs]
        elif value.name and original and all(self._a.original[a] is not original for a in wanted):
            others = [a for a in others if a.name and not a.step]
        else:
            return None
        return others[0] if len(others) == 1 else None

    def _agrees_by_chance(self, value: Value, wanted: list[Value]) -> bool:
        """Whether a match is a coincidence: A does not use the value here, or B's step left its input
        unchanged.
        """
        original = self._suspects.original_of(value)
        uses = [a for a in wanted if self._a.original[a] is original]
        is_idle = any(np.array_equal(value.array, source.array) for source in value.inputs)
        is_idle &= not (value.step and value.step.is_view)
        is_idle |= original is not None and not original.step and not only_moves(value)
        return original is not None and (not uses or (is_idle and not any(map(only_moves, uses))))

    def _is_meant_as(self, value: Value, other: Value) -> bool:
        """Whether `value` is a faulty computation of `other`, as opposed to a correct value used in the wrong
        place.
        """
        if not (value.step and other.step):
            return False
        leads_to_it = behind(other, lambda source: not self._suspects.is_shared(source))
        sources = {other, *(source for each in leads_to_it for source in each.inputs)}
        is_close = any(self._suspects.have_same_origins(value, source) for source in sources)
        return is_close and (only_moves(value) or same_operation(value, other))

    def _cause(self, guess: Guess) -> Cause:
        found, expected, layout = guess[:3]
        a, b, suspects = expected.array, found.array, self._suspects
        region = suspects.region(found) - {found}
        earlier = tuple(in_order(value for value in region if value.step or not is_plain(value.array)))
        if not a.size or (found in suspects.ends and suspects.error_of_result(expected, found) == math.inf):
            return Cause(found, expected, None, None, 0, earlier)
        off = errors(*layout.align(a, b), self._a.typical[expected])
        wrong = np.count_nonzero(off > min(ROUNDING * self._a.noise(expected), off.max() / 2))
        ours, theirs = layout.elements(int(off.argmax()), a.shape, b.shape)
        return Cause(found, expected, theirs, ours, int(wrong), earlier)


def _makers(value: Value) -> set[Value]:
    """A value, and those that it only rearranges, back to the step that computed the elements."""
    found = {value}
    while only_moves(value) and len(value.inputs) == 1 and value.inputs[0].step:
        found.add(value := value.inputs[0])
    return found


def _fits(guess: Guess) -> bool:
    return bool(guess.layout.window) or 0 < guess.found.array.size == guess.expected.array.size
