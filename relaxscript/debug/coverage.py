"""Tracks which outputs and branches the runs have exercised, and reports those that remain untested."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from relaxscript.debug.program import Branch, Observation, Program
from relaxscript.debug.tolerance import varies
from relaxscript.diagnostics import Diagnostic, Span
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import dtypes

# How informative an output has been, from least to most.
_EMPTY, _NOT_FINITE, _CONSTANT, _TELLING = range(4)
_REASONS = {
    _EMPTY: "has no elements",
    _NOT_FINITE: "is all NaN or infinite",
    _CONSTANT: "is constant, whatever the inputs",
}


def proves_nothing(message: str, span: Span | None, help: str | None = None) -> Diagnostic:
    return Diagnostic("proves-nothing", message, span, help=help, severity="warning")


class Coverage:
    """The best evidence so far for each output, and the branches taken.

    `programs` is the reference, and the candidate if there is one. With `must_vary`, which suits random
    inputs, a constant output counts as untested.
    """

    def __init__(self, programs: Sequence[Program], must_vary: bool) -> None:
        self._programs, self._must_vary = programs, must_vary
        self._levels: dict[str, int] = {}
        self._first_values: dict[tuple[str, Hashable, np.dtype[Any]], Array] = {}
        self._has_effects = False
        self._branches: list[set[Branch]] = [set() for _ in programs]

    def add(
        self, runs: Sequence[Observation], inputs: Mapping[str, object], sizes: Hashable, costly: bool
    ) -> None:
        """Record one trial, with a run for each program.

        If it is `costly`, one fractional scalar counts as varying.
        """
        run, outputs = runs[0], runs[0].outputs
        if not self._programs[0].is_relax:
            names = [name for name, value in inputs.items() if isinstance(value, np.ndarray)]
            unchanged = {f"output_{i}" for i, name in enumerate(names) if name not in (run.changed or ())}
            outputs = {name: array for name, array in outputs.items() if name not in unchanged}
        else:
            self._has_effects |= bool(run.changed or run.effects)
        levels = {name: self._level(name, array, sizes, costly) for name, array in outputs.items()}
        for name, level in levels.items():
            self._levels[name] = max(level, self._levels.get(name, _EMPTY))
        if max(levels.values(), default=_TELLING) > _NOT_FINITE:
            for taken, each in zip(self._branches, runs, strict=True):
                taken |= each.branches

    def _level(self, name: str, array: Array, sizes: Hashable, costly: bool) -> int:
        if not array.size:
            return _EMPTY
        is_float = dtypes.is_float(array.dtype.name)
        with np.errstate(all="ignore"):
            finite = array[np.isfinite(array)] if is_float else array.ravel()
        if self._is_fixed(name):
            return _TELLING if finite.size or not np.isnan(array).any() else _NOT_FINITE
        if not finite.size:
            return _NOT_FINITE
        # A mask of zeros and infinities varies too.
        if not self._must_vary or varies(finite) or (finite.size < array.size and np.isinf(array).any()):
            return _TELLING
        if costly and is_float and array.size == 1 and float(finite[0]) % 0.5:
            return _TELLING
        first = self._first_values.setdefault((name, sizes, finite.dtype), finite[:1])
        return _TELLING if varies(np.concatenate([first, finite[:1]])) else _CONSTANT

    def _is_fixed(self, output: str) -> bool:
        program = self._programs[0]
        if not program.is_relax:
            return not program.reads_inputs
        return any(f"{output}_".startswith(f"{name}_") for name in program.fixed_outputs)

    @property
    def progress(self) -> int:
        """A number that grows whenever a run shows something new."""
        return sum(self._levels.values()) + sum(map(len, self._branches))

    @property
    def is_useless(self) -> bool:
        """Whether the runs have shown nothing at all."""
        return not self._has_effects and _TELLING not in self._levels.values()

    @property
    def has_constant_flags(self) -> bool:
        """Whether an output of bools has never varied."""
        return any(
            self._levels[name] == _CONSTANT for name, _, dtype in self._first_values if dtype.kind == "b"
        )

    def gaps(self) -> list[Diagnostic]:
        return [*self.output_gaps(), *self._branch_gaps()]

    def output_gaps(self) -> Iterator[Diagnostic]:
        program = self._programs[0]
        name, span = program.name, program.function.span
        if self.is_useless and not self._levels:
            yield proves_nothing(f"`{name}` gives no array to compare, which proves nothing", span)
        # A kernel's other buffers may be scratch space.
        for output, level in self._levels.items() if program.is_relax or self.is_useless else ():
            if level != _TELLING and (self.is_useless or not program.is_always_empty(output)):
                message = f"{output} of `{name}` {_REASONS[level]}, which proves nothing"
                yield proves_nothing(message, span, "give inputs that suit it, with --inputs or --dim")

    def _branch_gaps(self) -> Iterator[Diagnostic]:
        for program, taken in zip(self._programs, self._branches, strict=True):
            for choice, side in sorted(
                taken, key=lambda branch: branch[0].span.start if branch[0].span else 0
            ):
                if (choice, not side) not in taken and program.inputs_decide(choice):
                    message = f"this condition was always {side}, so one branch never ran"
                    yield proves_nothing(message, choice.span or program.function.span)
