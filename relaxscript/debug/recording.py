"""Runs that keep every value, for comparing two programs from the inside."""

import tempfile
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from relaxscript.analysis.effects import Effects, Writer
from relaxscript.debug.pairing import Arguments
from relaxscript.debug.program import Arrange, Program, input_arrays
from relaxscript.debug.steps import NOT_KEPT, Follower, Step, Value
from relaxscript.diagnostics import fault
from relaxscript.interpreter import events, values
from relaxscript.interpreter.kernels.registry import Array

# Copies past this many bytes go to a temporary file, which the system pages in when they are compared.
_IN_MEMORY = 2**28
_MOST_BYTES = 2**33
_SMALL = 2**18

# Gets each new value and its live array. It may change that array, or return True to end the run.
Watch = Callable[[Value, Array], bool]


class Recording(NamedTuple):
    values: list[Value]
    # What a caller can see, by name: what was printed, the results, and the inputs afterwards.
    ends: dict[str, Value]


class _Ended(BaseException):
    """Stops a replay early.

    It is not an `Exception`, which a host function would catch and report as its own.
    """


class Recorder:
    def __init__(self, program: Program, arrange: Arrange | None = None) -> None:
        self._program, self._follower = program, Follower(program.interpreter)
        # Whether no tensor changes once it is made.
        self._stable = not Effects(program.module).overwritten(Writer.ANY)
        # The function that prepares the weights is part of the run.
        self._arrange = (
            arrange.run_by(self._follower.interpreter) if isinstance(arrange, Arguments) else arrange
        )

    def record(self, inputs: Mapping[str, Any]) -> Recording:
        """Raises `Error` if the values are too large to keep."""
        stable = self._stable
        try:
            with _Store(stable, values.owners(inputs.values())) as store:
                return self._run(inputs, lambda value, array: False, store.keep, copy_inputs=not stable)
        except OSError as error:
            raise fault(
                "system-error", f"the values do not fit in a temporary file: {error.strerror}"
            ) from None

    def replay(self, inputs: Mapping[str, Any], watch: Watch, read_only: bool = False) -> None:
        """Run it without keeping anything. Values get the same numbers, until `watch` changes one."""
        try:
            self._run(inputs, watch, lambda array: NOT_KEPT, copy_inputs=not (read_only and self._stable))
        except _Ended:
            return

    def _run(
        self, inputs: Mapping[str, Any], watch: Watch, copy: Callable[[Array], Array], copy_inputs: bool
    ) -> Recording:
        follower, effects = self._follower, 0
        ends: dict[str, Value] = {}

        def on_step(step: Step, result: Any, arrays: list[Array], seconds: float) -> None:
            nonlocal effects
            if len(seen.effects) > effects:
                effects = len(seen.effects)
                ends.update({f"value {i} of effect {effects}": v for i, v in enumerate(step.inputs, 1)})
            if any(map(watch, step.outputs, arrays)):
                raise _Ended

        def keep(value: Value) -> None:
            # The first time, an input is as the caller gave it, so weights need no second copy.
            key = id(value.array)
            value.array = originals.pop(key) if key in originals else copy(value.array)

        copies = {name: values.copied(value) if copy_inputs else value for name, value in inputs.items()}
        given = input_arrays(copies)
        originals = {id(given[name]): array for name, array in input_arrays(inputs).items()}
        follower.start(on_step, keep)
        with events.recording() as seen:
            follower.interpreter[self._program.name](*(self._arrange or dict.values)(copies))
        ends |= {f"result {i}": value for i, value in enumerate(follower.results, 1)}
        ends |= {f"input {name}": held[-1] for name, a in given.items() if (held := follower.held_by(a))}
        return Recording(follower.values, ends)


class _Store:
    """Holds recorded arrays, which stay valid after the `with` block.

    A `stable` program's arrays need no copy.
    """

    def __init__(self, stable: bool, owners: set[int]) -> None:
        self._stable, self._owners = stable, owners
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "_Store":
        return self

    def __exit__(self, *failure: object) -> None:
        if self._file:
            self._file.close()

    def keep(self, array: Array) -> Array:
        owner = id(values.owner(array))
        if self._stable and owner in self._owners:
            return array
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise fault("limit", f"the values of a run are past the limit of {_MOST_BYTES:,} bytes")
        if self._bytes <= _IN_MEMORY or array.nbytes < _SMALL:
            self._owners.update([owner] * self._stable)
            return array if self._stable else array.copy()
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start = self._file.tell()
        self._file.write(np.ascontiguousarray(array).view(np.uint8).data)
        self._file.flush()
        return np.asarray(np.memmap(self._file, array.dtype, "r", start, array.shape))
