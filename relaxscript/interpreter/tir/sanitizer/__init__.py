"""Finds the undefined values that a kernel makes, before the kernel itself runs.

Each step is taken only if the one before leaves a doubt:

1. `initialisation.Proof` and `suspects` look at the statements. That settles most kernels.
2. `races` logs the suspect accesses, and `initialisation` tests a flag at each unproved read.
3. `tracing` follows the undefined values to their uses, and to the arrays that the kernel writes.

Steps 2 and 3 are kernels themselves, which the same scheduler plans as whole-array operations.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import Error
from relaxscript.interpreter import undefined
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir.sanitizer import races, tracing
from relaxscript.interpreter.tir.sanitizer.initialisation import Proof, ReadBeforeWrite, with_written_flags
from relaxscript.interpreter.tir.sanitizer.shadows import Pass, Shadows, units_of
from relaxscript.interpreter.tir.sanitizer.suspects import find_suspects
from relaxscript.interpreter.tir.sanitizer.tracing import DEFINED, Argument, Explainer, Site, Tracer
from relaxscript.interpreter.tir.statements import Call, Frame, Statement
from relaxscript.interpreter.tir.terms import Memory
from relaxscript.interpreter.undefined import Element, Holes, Origin
from relaxscript.ir import tir


class Outcome(NamedTuple):
    """What a call leaves undefined."""

    # By the position of each written argument that has undefined elements, the code of each element.
    codes: dict[int, Array]
    sites: list[Site]


CLEAN = Outcome({}, [])
_TABLE_BYTES = 2**16


class Invocation(NamedTuple):
    """One call of a kernel. The dicts are by the position of each argument that is an array."""

    frame: Frame
    # Each is the argument's memory in the frame, or a view of that.
    arrays: dict[int, Array]
    holes: dict[int, Holes]
    # How many of the last arguments are the new outputs of a call in destination-passing style.
    outputs: int


class _Last(NamedTuple):
    """The last outcome that depended on a few small arguments. All layers of a model share a page table."""

    blank: frozenset[int]
    reads: tuple[Memory, ...]
    contents: list[bytes]
    outcome: Outcome


def _contents(memories: Iterable[Memory], call: Invocation) -> list[bytes]:
    return [call.frame[memory].tobytes() for memory in memories]


class Sanitizer:
    """Checks the calls of one plan of a kernel."""

    def __init__(
        self,
        function: tir.PrimFunc,
        statements: list[Statement],
        memories: list[Memory | None],
        sizes: dict[Memory, int],
        explicit_barriers: bool,
    ) -> None:
        """`memories` has each argument's memory, and `sizes` the bytes in those that are arrays."""
        self._function, self._statements, self._memories = function, statements, memories
        self._arguments, self._arrays = set(filter(None, memories)), set(sizes)
        self._written = self._arrays.intersection(m for statement in statements for m in statement.written)
        self._proof = Proof(statements, sizes)
        self._suspects = list(find_suspects(statements, explicit_barriers))
        self._probes = races.Probes(statements, self._suspects, units_of(statements, self._arrays))
        # A callee needs real arrays, so then the traced run is the only one.
        self.runs_kernel = any(isinstance(s.action, Call) and any(s.action.views) for s in statements)
        # The outcomes that depend on no data, by the positions of the arguments that are wholly undefined.
        self.outcomes: dict[frozenset[int], Outcome] = {}
        self._last: _Last | None = None
        self._flagged: dict[frozenset[Memory], tuple[Pass, Shadows]] = {}
        self._traced: dict[frozenset[Memory], tuple[Pass, Tracer]] = {}
        self._logged: dict[bool, Pass] = {}
        self._static_races: races.Races | None = None

    def _pass(self, statements: Iterable[Statement]) -> Pass:
        return Pass(list(statements), set(self._probes.statements), self._arguments)

    def check(self, call: Invocation) -> tuple[Outcome, Any]:
        """The outcome, and what the kernel returns if `runs_kernel`. A use of an undefined value raises."""
        blank = frozenset(call.holes) if all(holes.mask is None for holes in call.holes.values()) else None
        if blank in self.outcomes:
            return self.outcomes[blank], None
        if (last := self._last) and last.blank == blank and last.contents == _contents(last.reads, call):
            return last.outcome, None
        incoming = {self._memories[position] for position in call.holes}
        unproved = {m for m in self._proof.unproved if m in incoming or m not in self._arrays}
        doubtful = frozenset(unproved | (self._written & incoming) - self._proof.filled)
        found = self._find_races(call.frame) if self._suspects else races.Races((), False)
        reads = set[Memory]().union(*(logged.reads for logged in self._logged.values()))
        reads = set() if self._static_races else reads
        outcome, result, clean = CLEAN, None, not (found.of or self.runs_kernel)
        if clean and doubtful:
            checked, flags = self._flagged.get(doubtful) or self._flag(doubtful)
            clean, reads = self._is_initialised(checked, flags, call), reads | checked.reads
        if not clean:
            checked, tracer = self._trace(doubtful, found)
            outcome, result = self._run_traced(checked, tracer, call)
            reads |= checked.reads
        if blank is not None and not self.runs_kernel:
            if not reads:
                self.outcomes[blank] = outcome if outcome.codes else CLEAN
            elif sum(call.frame[memory].nbytes for memory in reads) <= _TABLE_BYTES:
                self._last = _Last(blank, tuple(reads), _contents(reads, call), outcome)
        return outcome, result

    def _find_races(self, frame: Frame) -> races.Races:
        if self._static_races:
            return self._static_races
        # Values matter only where two agents write, and they cost the kernel's arithmetic.
        for with_values in (False, True):
            if with_values not in self._logged:
                self._logged[with_values] = self._pass(self._probes.logging(with_values))
            token = races.log.set([])
            try:
                # A fault may come from a race. If not, the next pass meets it again.
                with suppress(Error):
                    self._logged[with_values].run(frame)
                found = races.Races(races.log.get(), with_values)
            finally:
                races.log.reset(token)
            if not found.needs_values:
                break
        found = found if found.of else races.Races((), False)
        if not self._logged[with_values].reads:
            self._static_races = found
        return found

    def _flag(self, doubtful: frozenset[Memory]) -> tuple[Pass, Shadows]:
        flags = Shadows(doubtful, self._probes.units, "bool")
        checked = self._pass(with_written_flags(self._statements, self._proof, flags))
        return self._flagged.setdefault(doubtful, (checked, flags))

    def _is_initialised(self, checked: Pass, flags: Shadows, call: Invocation) -> bool:
        frame, views = self._with_shadows(flags, call, True)
        try:
            checked.run(frame)
        except (ReadBeforeWrite, Error):
            return False
        return all(view.all() for view in views.values())

    def _trace(self, doubtful: frozenset[Memory], found: races.Races) -> tuple[Pass, Tracer]:
        reusable = not found.of or found is self._static_races
        if reusable and doubtful in self._traced:
            return self._traced[doubtful]
        tracer = Tracer(self._probes, found, self._proof, set(doubtful), self._arrays)
        statements = list(tracer.statements())
        traced = (Pass(statements, set(), set()) if self.runs_kernel else self._pass(statements)), tracer
        if reusable:
            self._traced[doubtful] = traced
        return traced

    def _run_traced(self, checked: Pass, tracer: Tracer, call: Invocation) -> tuple[Outcome, Any]:
        frame, views = self._with_shadows(tracer.shadows, call, DEFINED)
        explainer = self._explainer(tracer.sites, call)
        token = tracing.explainer.set(explainer)
        try:
            result = checked.run(frame)
        finally:
            tracing.explainer.reset(token)
        codes = {position: np.asarray(view.min(-1)) for position, view in views.items()}
        return Outcome(
            {i: code for i, code in codes.items() if (code != DEFINED).any()}, explainer.sites
        ), result

    def _with_shadows(
        self, shadows: Shadows, call: Invocation, defined: Any
    ) -> tuple[Frame, dict[int, Array]]:
        """The frame with the arguments' shadows in it, and the shadows of the written arguments."""
        frame, views = dict(call.frame), {}
        for position, array in call.arrays.items():
            memory = self._memories[position]
            if memory is None or (shadow := shadows.of.get(memory)) is None:
                continue
            whole, unit = frame[memory], shadows.units[memory]
            if shadow not in frame:
                frame[shadow] = np.full(whole.nbytes // unit, defined, shadow.dtype)
            view = undefined.overlay(frame[shadow], unit, whole, array)
            if holes := call.holes.get(position):
                view[... if holes.mask is None else holes.mask] = 0
            if memory in self._written:
                views[position] = view
        return frame, views

    def _explainer(self, sites: list[Site], call: Invocation) -> Explainer:
        arguments: dict[Memory, list[Argument]] = {}
        for position, array in call.arrays.items():
            if memory := self._memories[position]:
                param, place = self._function.params[position], undefined.placement(array, call.frame[memory])
                span, holes = param.span or self._function.span, call.holes.get(position)
                argument = Argument(position, param.name, span, holes, memory in self._written, place.element)
                arguments.setdefault(memory, []).append(argument)
        return Explainer(self._function.name, sites, arguments)

    def holes_after(self, outcome: Outcome, call: Invocation) -> dict[int, Holes]:
        """The holes that a call leaves in the arguments that it writes, and in outputs that it ignores."""
        codes = outcome.codes | {
            position: np.zeros(call.arrays[position].shape, np.int64)
            for position in range(len(self._memories) - call.outputs, len(self._memories))
            if self._memories[position] not in self._written
        }
        if not codes:
            return {}
        explainer = self._explainer(outcome.sites, call)

        def origin(argument: Argument, element: Element) -> Origin:
            code = int(codes[argument.position][element])
            return explainer.origin(code) if code else explainer.left_unwritten(argument, element)

        return {
            argument.position: Holes(codes[argument.position] != DEFINED, partial(origin, argument))
            for arguments in explainer.arguments.values()
            for argument in arguments
            if argument.position in codes
        }
