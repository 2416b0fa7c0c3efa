"""Matches a tensor to a value of the reference by its elements, whatever its name or layout.

Errors are relative, and are counted in units of each value's noise: how far it moves when the reference's
inputs are perturbed by a few rounding errors. One threshold then suits every layer and dtype.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug import layouts, rounding
from relaxscript.debug.layouts import SAME_ORDER, Layout, sample
from relaxscript.debug.recording import Recorder
from relaxscript.debug.steps import Value
from relaxscript.debug.tolerance import typical_size
from relaxscript.diagnostics import Error
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import dtypes

# An error of up to this many times the noise is rounding.
ROUNDING = 2.0
# Tensors whose samples are further apart than this, on average, are not the same value.
_NEAR = 0.05
# Larger elements, such as the -inf of a mask, are left out of a tensor's typical magnitude.
_HUGE = 6e4
# Noise is capped, so that a relative error near 1 is wrong even if a near tie could cause it.
_MOST_NOISE = 0.4
_QUANTILES = 33
_SHORTLIST, _TRIED = 256, 4


class Match(NamedTuple):
    value: Value
    layout: Layout
    # The largest error of an element, in units of the noise.
    error: float


def is_float(array: Array) -> bool:
    return _is_float(array.dtype)


@cache
def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtypes.is_float(dtype.name)


def errors(expected: Array, found: Array, typical: Any) -> Array:
    """For each element, `|found - expected| / (|expected| + typical)`. A lone NaN or infinity gives 1."""
    wide: Any = (
        np.float32 if max(expected.itemsize, found.itemsize) <= 4 and is_float(expected) else np.float64
    )
    a, b = expected.astype(wide, copy=False), found.astype(wide, copy=False)
    result = np.asarray(np.abs(b - a) / (np.abs(a) + typical))
    if not np.isfinite(result.max(initial=0)):
        result = np.where(np.isfinite(result), result, ~((a == b) | (np.isnan(a) & np.isnan(b))))
    return result


def _scale(array: Array) -> float:
    sizes = np.abs(sample(array))
    return (
        typical_size(sizes[sizes < _HUGE]) or typical_size(sizes) or float(np.abs(array).max(initial=0)) or 1
    )


def content(array: Array) -> tuple[Any, ...]:
    """A key that tensors share if they have the same elements, in whatever order."""
    return array.size, array.dtype, int(array.view(f"u{array.itemsize}").sum(dtype=np.uint64))


def is_plain(array: Array) -> bool:
    """Whether a tensor is so simple, such as a flag or all zeros, that another may equal it by chance."""
    picked = sample(array)
    if array.size < 8:
        return not is_float(array) or not np.any(picked % 0.5 > 0)
    return bool(
        (picked == picked[0]).all()
        and (array == picked[0]).all()
        or np.isnan(array.flat[0])
        and np.isnan(array).all()
    )


def _quantiles(array: Array) -> Array:
    ordered = np.sort(array if array.itemsize >= 4 else array.astype(np.float32), axis=None)
    return np.asarray(ordered[np.linspace(0, array.size - 1, _QUANTILES).astype(int)], np.float64)


class Catalogue:
    """An index of the values of one run of the reference.

    `level` is the perturbation that measures their noise.
    """

    def __init__(self, recorder: Recorder, inputs: Mapping[str, Any], level: float) -> None:
        self.recording = recorder.record(inputs)
        self.values = [value for value in self.recording.values if value.array.size]
        self.typical = {value: _scale(value.array) for value in self.values}
        # `original` maps each value to the first one with the same elements, so copies and rearrangements
        # share a key.
        firsts: dict[Any, Value] = {}
        self.original = {value: firsts.setdefault(content(value.array), value) for value in self.values}
        self._by_size: dict[int, list[Value]] = defaultdict(list)
        for value in self.values:
            self._by_size[value.array.size].append(value)
        self._tables: dict[tuple[int, Any], tuple[list[Value], Array, Array]] = {}
        self._level, self._noise = level, self._probe(recorder, inputs, level)

    def _probe(self, recorder: Recorder, inputs: Mapping[str, Any], level: float) -> dict[Value, float]:
        noise, recorded = {}, self.recording.values

        def measure(moved: Value, array: Array) -> bool:
            value = recorded[min(moved.number, len(recorded) - 1)]
            if not (value.step and moved.step and value.step.binding is moved.step.binding):
                return True
            if array.size and array.shape == value.array.shape:
                noise[value] = float(errors(value.array, array, self.typical[value]).max())
            return False

        generator = np.random.default_rng(0)
        moved_inputs = {name: rounding.perturbed(value, level, generator) for name, value in inputs.items()}
        # If the perturbed run fails, the values that it did not reach get the minimum noise.
        with suppress(Error):
            recorder.replay(moved_inputs, measure, read_only=True)
        return noise

    def noise(self, value: Value) -> float:
        # Integers have no noise, unless a near tie decides them.
        return max(
            min(self._noise.get(value, 0), _MOST_NOISE), self._level if is_float(value.array) else 1e-18
        )

    def compare(self, value: Value, array: Array, layout: Layout = SAME_ORDER) -> Match:
        largest = float(errors(*layout.align(value.array, array), self.typical[value]).max())
        return Match(value, layout, min(largest, 1) / self.noise(value))

    def same_size(self, array: Array) -> Sequence[Value]:
        return self._by_size.get(array.size, ())

    def find(self, array: Array) -> Match | None:
        """The value that is nearest to a tensor, if any is near."""
        best: Match | None = None
        if not array.size or is_plain(array):
            return None
        for value, layout in self._candidates(array):
            match = self.compare(value, array, layout)
            if match.error <= ROUNDING:
                return match
            best = match if best is None or match.error < best.error else best
        return best

    def _candidates(self, array: Array) -> Iterator[tuple[Value, Layout]]:
        picked = sample(array)
        if self.same_size(array):
            for value in self._nearest(array.size, picked, sample):
                yield value, SAME_ORDER
            # Sorted elements are the same in every layout.
            for value in self._nearest(array.size, _quantiles(array), _quantiles):
                layout, distance = self.likeliest_layout(value, array)
                if layout.axes and distance < _NEAR:
                    yield value, layout

    def _nearest(self, size: int, summary: Array, summarise: Any) -> list[Value]:
        if (size, summarise) not in self._tables:
            group = self._by_size[size]
            group = group if summarise is sample else [v for v in group if self.original[v] is v]
            scales = np.array([[self.typical[value]] for value in group])
            self._tables[size, summarise] = group, np.stack([summarise(v.array) for v in group]), scales
        group, table, scales = self._tables[size, summarise]
        if len(group) > _SHORTLIST:
            # A few columns rule most values out, which keeps long programs quick.
            some = slice(1, None, max(1, summary.size // 4)) if summary.size > 1 else slice(None)
            rough = np.minimum(errors(table[:, some], summary[some], scales), 1).sum(1)
            rows = np.sort(np.argpartition(rough, _SHORTLIST)[:_SHORTLIST])
            group, table, scales = [group[row] for row in rows], table[rows], scales[rows]
        distances = np.minimum(errors(table, summary, scales), 1).mean(1)
        found: dict[Value, Value] = {}
        for i in np.argsort(distances, kind="stable")[: 4 * _TRIED]:
            # Ignore candidates that are much further away than the nearest.
            if distances[i] < min(_NEAR, 4 * distances.min() + self._level):
                found.setdefault(self.original[group[i]], group[i])
        return list(found.values())[:_TRIED]

    def likeliest_layout(self, value: Value, array: Array) -> tuple[Layout, float]:
        """The layout in which a tensor is most like a value, and how far apart their samples then are."""
        ours, typical = value.array, self.typical[value]
        if ours.size == array.size:
            options, positions = layouts.reorderings(ours.shape, array.shape)
            found = errors(np.asarray(ours.flat[positions], np.float64), sample(array), typical)
        elif options := layouts.paddings(ours.shape, array.shape):
            found = errors(sample(ours), np.stack([sample(array[o.window]) for o in options]), typical)
        else:
            return SAME_ORDER, math.inf
        distances = np.minimum(found, 1).mean(1)
        # Some permutation is always slightly nearer by chance, so one must clearly beat the identity.
        best = int(distances.argmin()) if distances.min() < 0.7 * distances[0] else 0
        return options[best], float(distances[best])

    def could_be(self, value: Value, array: Array) -> bool:
        ours = value.array
        fits = ours.size == array.size or bool(layouts.paddings(ours.shape, array.shape))
        return fits and is_float(ours) == is_float(array)

    def has_layout(self, value: Value, array: Array, layout: Layout) -> bool:
        ours = value.array
        return ours.size == array.size and layout in layouts.reorderings(ours.shape, array.shape)[0]
