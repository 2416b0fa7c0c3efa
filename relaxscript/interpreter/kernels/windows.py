"""Sliding windows over arrays: views of them, and the way back from windows to the array."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import TensorType
from relaxscript.ops.families.windows import Window
from relaxscript.ops.layouts import TensorLayout

Step = Callable[[Array], Array]


def shape_of(ty: TensorType) -> tuple[int, ...]:
    """The shape of an actual operand or result."""
    return cast(tuple[int, ...], ty.dims)


def plain_shape(ty: TensorType, layout: TensorLayout) -> tuple[int, ...]:
    return cast(tuple[int, ...], layout.plain_dims(ty))


def placer(sizes: Sequence[int], shape: Sequence[int], offsets: Sequence[int], fill: Any = None) -> Step:
    """A function that pads an array of `sizes` to `shape`, from `offsets` on, with `fill` or zero."""
    starts = [max(offset, 0) for offset in offsets]
    stops = [max(min(at + size, room), at, 0) for at, size, room in zip(offsets, sizes, shape, strict=True)]
    target = tuple(map(slice, starts, stops))
    source = tuple(slice(part.start - at, part.stop - at) for part, at in zip(target, offsets, strict=True))

    def place(array: Array) -> Array:
        result = np.zeros(shape, array.dtype) if fill is None else np.full(shape, fill, array.dtype)
        result[target] = array[source]
        return result

    return place


def window_viewer(
    sizes: Sequence[int],
    first: int,
    moves: Sequence[Window],
    taps: Sequence[int],
    counts: Sequence[int],
    fill: Any = None,
) -> Step:
    """A function that views the spatial axes, from `first` on, as (*window shape, *window counts)."""
    spatial = slice(first, first + len(moves))
    padded, offsets = list(sizes), [0] * len(sizes)
    for axis, (move, length, count) in enumerate(zip(moves, taps, counts, strict=True), first):
        padded[axis] = max((count - 1) * move.stride + move.span(length), sizes[axis] + move.before, 0)
        offsets[axis] = move.before
    pads = any(offsets) or padded != list(sizes)
    prepare: Step = placer(sizes, padded, offsets, fill) if pads else np.ascontiguousarray
    shape, steps = list(padded), [math.prod(padded[axis + 1 :]) for axis in range(len(padded))]
    shape[spatial] = [*taps, *counts]
    # An axis of one element takes no step, however large its stride.
    steps[spatial] = [
        *(s * move.dilation * (n > 1) for s, move, n in zip(steps[spatial], moves, taps, strict=True)),
        *(s * move.stride * (n > 1) for s, move, n in zip(steps[spatial], moves, counts, strict=True)),
    ]

    def view(array: Array) -> Array:
        width = array.itemsize
        return np.ndarray(shape, array.dtype, prepare(array), 0, [step * width for step in steps])

    return view


def band(move: Window, taps: int, size: int, rows: slice) -> tuple[slice, Window]:
    """The part of an axis that some of its windows cover, and how they move over that part."""
    start = rows.start * move.stride - move.before
    stop = (rows.stop - 1) * move.stride - move.before + move.span(taps)
    low, high = (min(max(end, 0), size) for end in (start, stop))
    return slice(low, high), move._replace(before=low - start if high > low else 0, after=stop - high)


def band_viewer(
    sizes: Sequence[int],
    first: int,
    moves: Sequence[Window],
    taps: Sequence[int],
    counts: Sequence[int],
    rows: slice,
) -> Step:
    """As `window_viewer`, for some rows of windows. It pads only the part of the array that they cover."""
    part, move = band(moves[0], taps[0], sizes[first], rows)
    index = (*[slice(None)] * first, part)
    view = window_viewer(
        (*sizes[:first], part.stop - part.start, *sizes[first + 1 :]),
        first,
        [move, *moves[1:]],
        taps,
        [rows.stop - rows.start, *counts[1:]],
    )
    return lambda array: view(array[index])


def tap_slices(move: Window, tap: int, size: int, count: int) -> tuple[slice, slice]:
    """The windows whose element number `tap` is not padding, and those elements."""
    offset = tap * move.dilation - move.before
    first = max(0, -(offset // move.stride))
    stop = max(first, min(count, -((offset - size) // move.stride)))
    return slice(first, stop), slice(offset + first * move.stride, offset + stop * move.stride, move.stride)


def add_windows(target: Array, values: Array, moves: Sequence[Window]) -> None:
    """Add values of shape (..., *taps, *counts) to the elements of `target` that the windows cover."""
    rank = len(moves)
    axes = zip(
        moves, values.shape[-2 * rank : -rank], target.shape[-rank:], values.shape[-rank:], strict=True
    )
    choices = [[(tap, *tap_slices(move, tap, *sizes)) for tap in range(taps)] for move, taps, *sizes in axes]
    for choice in product(*choices):
        tap, positions, elements = zip(*choice, strict=True)
        target[(..., *elements)] += values[(..., *tap, *positions)]


def tiles(sizes: Sequence[int], room: int, threads: int = 1) -> Iterator[tuple[slice, ...]]:
    """Split a grid into even tiles of at most `room` cells, and at least one. Early axes are split first.

    Where the grid allows, the threads get the same number of tiles.
    """
    if threads > 1 and (cells := math.prod(sizes)):
        rounds = -(-cells // (max(room, 1) * threads))
        room = -(-cells // (rounds * threads))
    cuts = []
    for size in reversed(sizes):
        pieces = -(-size // max(room, 1))
        step = -(-size // pieces) if size else 1
        cuts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
        room //= max(size, 1)
    return product(*reversed(cuts))
