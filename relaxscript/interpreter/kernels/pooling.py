"""Pooling. A window is a box, so its maximum or sum is taken along one axis after another."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.elementwise import working_dtype
from relaxscript.interpreter.kernels.layouts import from_plain, to_plain
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.interpreter.kernels.windows import Step, plain_shape, tap_slices
from relaxscript.ir import TensorType, dtypes
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops.families.pooling import pool_layouts
from relaxscript.ops.families.windows import SPATIAL, Window, windows


def window_counts(
    moves: Sequence[Window], sizes: Sequence[int], taps: Sequence[int], ceil: bool
) -> list[Any]:
    return list(map(Window.positions_rounded_up if ceil else Window.positions, moves, sizes, taps))


def lowest(dtype: np.dtype[Any]) -> Any:
    return -np.inf if dtypes.is_float(dtype.name) else dtypes.integer_range(dtype.name).start


def _taps_within(move: Window, taps: int, count: int, start: int, stop: int) -> tuple[Array, Array]:
    """For each window, the first of its elements that lies in `start:stop`, and how many do."""
    origin = np.arange(count) * move.stride - move.before
    first = np.maximum(-((origin - start) // move.dilation), 0)
    end = np.minimum(-((origin - stop) // move.dilation), taps)
    return origin + first * move.dilation, np.maximum(end - first, 0)


def _members(
    moves: Sequence[Window], sizes: Sequence[int], taps: Sequence[int], counts: Sequence[int], padded: bool
) -> list[Array]:
    """Along each axis, how many elements each window has. What overhangs the padding never counts."""
    return [
        _taps_within(move, length, count, -move.before * padded, size + move.after * padded)[1]
        for move, size, length, count in zip(moves, sizes, taps, counts, strict=True)
    ]


def divisors(
    moves: Sequence[Window], sizes: Sequence[int], taps: Sequence[int], counts: Sequence[int], padded: bool
) -> Array:
    """How many elements each window averages."""
    return np.maximum(reduce(np.multiply.outer, _members(moves, sizes, taps, counts, padded)), 1)


def _mark_empty(dtype: str, members: list[Array]) -> list[Step]:
    """As in TVM, the maximum of a window that holds only padding is the lowest finite value."""
    if all(map(np.all, members)):
        return []
    from ml_dtypes import finfo

    filled = reduce(np.multiply.outer, members) > 0
    least = float(finfo(numpy_dtype(dtype)).min)  # type: ignore[no-untyped-call]
    return [lambda maxima: np.where(filled, maxima, least)]


def _along(axis: int, combine: np.ufunc, empty: Any, move: Window, size: int, taps: int, count: int) -> Step:
    """Reduce each window along one axis. A window that holds only padding gives `empty`."""
    lead: tuple[Any, ...] = (slice(None),) * axis

    def blank(x: Array) -> Array:
        return np.full_like(x, empty, shape=(*x.shape[:axis], count, *x.shape[axis + 1 :]))

    if taps > max(count, 8):
        firsts, lengths = (values.tolist() for values in _taps_within(move, taps, count, 0, size))

        def by_window(x: Array) -> Array:
            result = blank(x)
            for position, (first, length) in enumerate(zip(firsts, lengths, strict=True)):
                if length:
                    elements = slice(first, first + length * move.dilation, move.dilation)
                    combine.reduce(x[(*lead, elements)], axis, out=result[(*lead, position)])
            return result

        return by_window

    pairs = [tap_slices(move, tap, size, count) for tap in range(taps)]
    whole = [(*lead, elements) for positions, elements in pairs if positions == slice(0, count)][:2]
    rest = [((*lead, p), (*lead, e)) for p, e in pairs if p.stop > p.start and (*lead, e) not in whole]

    def by_tap(x: Array) -> Array:
        result: Array
        if len(whole) == 2:
            result = combine(x[whole[0]], x[whole[1]])
        else:
            result = x[whole[0]].copy("K") if whole else blank(x)
        for positions, elements in rest:
            part = result[positions]
            combine(part, x[elements], out=part)
        return result

    if move.stride > 1 or count != size or len(whole) != 1:
        return by_tap

    def by_shift(x: Array) -> Array:
        """Each tap is one shift of the flat array, which is much faster than many short rows."""
        result = x.copy()
        source, flat, step = x.reshape(-1), result.reshape(-1), math.prod(x.shape[axis + 1 :])
        for (*_, positions), (*_, elements) in rest:
            shift = (elements.start - positions.start) * step
            # There the shift brings in the next row, not padding.
            edge = (*lead, slice(positions.stop, None) if shift > 0 else slice(positions.start))
            kept = result[edge].copy()
            part = flat[:-shift] if shift > 0 else flat[-shift:]
            combine(part, source[shift:] if shift > 0 else source[:shift], out=part)
            result[edge] = kept
        return result

    return lambda x: by_shift(x) if x.flags.c_contiguous and x.size else by_tap(x)


def _summing_dtype(data: TensorType) -> np.dtype[Any]:
    if dtypes.is_float(data.dtype) or data.dtype == "uint64":
        return working_dtype(str(data.dtype))
    return np.dtype(np.int64)


def mean(sums: Array, counts: Any) -> Array:
    """The quotient, which for integers is rounded towards zero."""
    return np.asarray(sums / counts if sums.dtype.kind == "f" else (sums - np.fmod(sums, counts)) // counts)


def _sliding(averages: bool) -> Callable[..., Step]:
    def plan(
        data: TensorType,
        *,
        pool_size: tuple[int, ...],
        strides: tuple[int, ...],
        padding: tuple[int, ...],
        dilation: tuple[int, ...],
        ceil_mode: bool,
        count_include_pad: bool,
        layout: str,
        out_layout: str,
    ) -> Step:
        source, target = pool_layouts(len(strides), layout, out_layout)
        sizes, moves = plain_shape(data, source)[2:], windows(strides, dilation, padding)
        counts = window_counts(moves, sizes, pool_size, ceil_mode)
        working = _summing_dtype(data) if averages else working_dtype(str(data.dtype))
        combine, empty = (np.add, 0) if averages else (np.maximum, lowest(working))
        axes = zip(moves, sizes, pool_size, counts, strict=True)
        steps = [_along(axis, combine, empty, *geometry) for axis, geometry in enumerate(axes, 2)]
        if averages:
            shares = divisors(moves, sizes, pool_size, counts, count_include_pad).astype(working)
            steps.append(lambda sums: mean(sums, shares))
        elif working.kind == "f":
            steps += _mark_empty(str(data.dtype), _members(moves, sizes, pool_size, counts, padded=False))

        def run(x: Array) -> Array:
            result = to_plain(x.astype(working, copy=False), source)
            for step in steps:
                result = step(result)
            return from_plain(result.astype(x.dtype, copy=False), target)

        return run

    return plan


planner(*(f"nn.max_pool{count}d" for count in SPATIAL))(_sliding(averages=False))
planner(*(f"nn.avg_pool{count}d" for count in SPATIAL))(_sliding(averages=True))


def _adaptive_sums(axis: int, size: int, count: int) -> tuple[Step, Array]:
    """The sums and the lengths of `count` windows that together cover an axis."""
    edges = np.arange(count + 1) * size
    starts, stops = edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))
    if count and size % count == 0:
        length = size // count
        return _along(axis, np.add, 0, Window(length, 1, 0, 0), size, length, count), stops - starts
    bounds = np.stack([starts, stops], axis=1).ravel()

    def sums(x: Array) -> Array:
        # `reduceat` cannot be given the end of the axis as a bound.
        longer = np.concatenate([x, x.take([0], axis)], axis)
        return np.add.reduceat(longer, bounds, axis).take(np.arange(0, 2 * count, 2), axis)

    return sums, stops - starts


@planner(*(f"nn.adaptive_avg_pool{count}d" for count in SPATIAL))
def adaptive_avg_pool(
    data: TensorType, *, output_size: tuple[int, ...] | None, layout: str, out_layout: str
) -> Step:
    source, target = pool_layouts(sum(map(str.isupper, layout)) - 2, layout, out_layout)
    batch, channels, *sizes = plain_shape(data, source)
    counts, working = output_size or sizes, _summing_dtype(data)
    if 0 in counts:
        return lambda x: from_plain(np.zeros((batch, channels, *counts), x.dtype), target)
    if 0 in sizes:
        raise fault("shape-mismatch", f"expected elements to average, found {data}", blame=["data"])
    steps, lengths = zip(*map(_adaptive_sums, range(2, 5), sizes, counts), strict=True)
    shares = reduce(np.multiply.outer, lengths).astype(working)
    if set(counts) == {1}:
        taps = "ijk"[: len(sizes)]
        # On short rows this is several times as fast as `sum`.
        steps = (lambda x: np.einsum(f"nc{taps}->nc", x).reshape(batch, channels, *counts),)

    def run(x: Array) -> Array:
        sums = to_plain(x.astype(working, copy=False), source)
        for step in steps:
            sums = step(sums)
        return from_plain(mean(sums, shares).astype(x.dtype, copy=False), target)

    return run
