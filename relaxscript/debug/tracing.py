"""The range of every value of a run, and where NaN and infinity first appear."""

from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.steps import NOT_KEPT, Follower, Step, Value
from relaxscript.diagnostics import Diagnostic, Label
from relaxscript.interpreter import Interpreter, undefined
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import VOID, Binding, dtypes

_KINDS = {"nan": "a NaN", "infinity": "an infinity"}
_OPERANDS_SHOWN = 6


class Range(NamedTuple):
    """The minimum and maximum of the finite elements, and the counts of NaN and infinity."""

    low: Any = None
    high: Any = None
    nan: int = 0
    infinity: int = 0
    # The elements that nothing has written, which have no value.
    undefined: int = 0

    def __str__(self) -> str:
        span = f"{number(self.low)} to {number(self.high)}" if self.low is not None else ""
        return ", ".join(
            filter(None, [span, self.trouble, f"{self.undefined:,} undefined" * bool(self.undefined)])
        )

    @property
    def trouble(self) -> str:
        return ", ".join(f"{n:,} {kind}" for n, kind in ((self.nan, "NaN"), (self.infinity, "inf")) if n)


def number(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def finite_elements(array: Array) -> Array:
    """The finite elements, converted to a built-in NumPy dtype, since only those have every reduction."""
    if array.dtype.type.__module__ != "numpy" or array.dtype == np.float16:
        array = array.astype(np.float32 if dtypes.is_float(array.dtype.name) else np.int8)
    finite = np.isfinite(array)
    return array if finite.all() else array[finite]


def range_of(*arrays: Array) -> Range:
    ends, nan, infinity, unwritten = [], 0, 0, 0
    for array in arrays:
        if undefined.records and (holes := undefined.holes_in(array)):
            written = array[~holes.mask] if holes.mask is not None else array.flat[:0]
            array, unwritten = written, unwritten + array.size - written.size
        finite = finite_elements(array)
        if finite.size:
            ends += [finite.min().item(), finite.max().item()]
        if finite.size < array.size:
            found = int(np.count_nonzero(np.isnan(array)))
            nan, infinity = nan + found, infinity + array.size - finite.size - found
    return Range(min(ends, default=None), max(ends, default=None), nan, infinity, unwritten)


class Row(NamedTuple):
    """One execution of a binding.

    For a direct call of a kernel, the row describes the tensors that it wrote.
    """

    binding: Binding
    name: str
    shape: str
    range: Range
    seconds: float
    # Whether it has the first NaN or the first infinity.
    first: bool


class Trace:
    """A traced run. `rows` and `origins` are filled in even if the run fails."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        # Under "nan" and "infinity", where the first one is.
        self.origins: dict[str, Diagnostic] = {}
        self._ranges: dict[Value, Range] = {}

    def run(self, interpreter: Interpreter, name: str, /, *args: Any, **keywords: Any) -> Any:
        """Call a function, and give its result."""
        self.rows, self.origins, self._ranges = [], {}, {}
        follower = Follower(interpreter)
        follower.start(self._add_row, self._measure)
        return follower.interpreter[name](*args, **keywords)

    def _measure(self, value: Value) -> None:
        self._ranges[value], value.array = range_of(value.array), NOT_KEPT
        if not value.step:
            lead = f"the input `{value.name}` already has"
            self._note_origins(self._ranges[value], lead, value, [])

    def _add_row(self, step: Step, result: Any, written: list[Array], seconds: float) -> None:
        name, ranges = step.binding.var.name, [self._ranges[value] for value in step.outputs]
        if step.outputs and step.binding.var.ty is VOID:
            name = ", ".join(value.name for value in step.outputs)
            result = written[0] if len(written) == 1 else tuple(written)
        is_whole = len(written) == 1 and written[0] is result
        found = ranges[0] if is_whole else range_of(*flatten(result).values())
        first = self._note_origins(
            found, f"{f'`{name}`' if name else 'this'} is the first value with", step, step.inputs
        )
        self.rows.append(Row(step.binding, name, _shape(result), found, seconds, first))

    def _note_origins(self, found: Range, lead: str, place: Step | Value, operands: list[Value]) -> bool:
        kinds = [kind for kind in _KINDS if getattr(found, kind) and kind not in self.origins]
        for kind in kinds:
            labels = tuple(
                Label(value.span, f"`{value.name or 'this'}` holds {self._ranges[value]}")
                for value in list(dict.fromkeys(operands))[:_OPERANDS_SHOWN]
                if value.span and str(self._ranges.get(value, ""))
            )
            message = f"{lead} {_KINDS[kind]}: it holds {found}"
            self.origins[kind] = Diagnostic(f"first-{kind}", message, place.span, labels, severity="warning")
        return bool(kinds)


def _shape(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_shape, value[:4]))}{', ...' * (len(value) > 4)})"
    return number(value) if isinstance(value, int | float) else type(value).__name__.lower()
