"""Sliding windows over arrays: views of them, and the way back from windows to the array."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import TensorType
from relaxscript.ops.layouts import TensorLayout
from relaxscript.ops.windows import Window


def shape_of(ty: TensorType) -> tuple[int, ...]:
    """The shape of an actual operand or result."""
    return cast(tuple[int, ...], ty.dims)


def plain_shape(ty: TensorType, layout: TensorLayout) -> tuple[int, ...]:
    return cast(tuple[int, ...], layout.plain_dims(ty))


def placed(array: Array, shape: Sequence[int], offsets: Sequence[int], fill: Any = 0) -> Array:
    """A new array of `fill`, with as much of `array` as fits when it starts at `offsets`."""
    result = (
        np.zeros(shape, array.dtype) if type(fill) is int and not fill else np.full(shape, fill, array.dtype)
    )
    target, source = [], []
    for size, room, offset in zip(array.shape, shape, offsets, strict=True):
        start = max(offset, 0)
        stop = max(min(offset + size, room), start)
        target.append(slice(start, stop))
        source.append(slice(start - offset, stop - offset))
    result[tuple(target)] = array[tuple(source)]
    return result


def window_view(
    array: Array,
    first: int,
    moves: Sequence[Window],
    taps: Sequence[int],
    counts: Sequence[int],
    fill: Any = 0,
) -> Array:
    """The spatial axes, which start at `first`, as (*taps, *counts): each element of each window."""
    spatial = slice(first, first + len(moves))
    shape, offsets = list(array.shape), [0] * array.ndim
    for axis, (move, size, count) in enumerate(zip(moves, taps, counts, strict=True), first):
        shape[axis] = max((count - 1) * move.stride + move.span(size), shape[axis] + move.before, 0)
        offsets[axis] = move.before
    if any(offsets) or tuple(shape) != array.shape or not array.flags.c_contiguous:
        array = placed(array, shape, offsets, fill)
    steps = list(array.strides)
    # An axis of one element takes no step, however large its stride.
    steps[spatial] = [
        *(s * move.dilation * (n > 1) for s, move, n in zip(steps[spatial], moves, taps, strict=True)),
        *(s * move.stride * (n > 1) for s, move, n in zip(steps[spatial], moves, counts, strict=True)),
    ]
    shape[spatial] = [*taps, *counts]
    return np.ndarray(shape, array.dtype, array, 0, steps)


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


def tiles(sizes: Sequence[int], room: int) -> Iterator[tuple[slice, ...]]:
    """Even pieces of a grid, each of at most `room` cells, or else one. Later axes stay whole longest."""
    cuts = []
    for size in reversed(sizes):
        pieces = -(-size // max(room, 1))
        step = -(-size // pieces) if size else 1
        cuts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
        room //= max(size, 1)
    return product(*reversed(cuts))
