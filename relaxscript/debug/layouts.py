"""The ways in which two tensors can hold the same elements: reshaped, transposed, tiled or padded."""

import math
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from relaxscript.interpreter.kernels.registry import Array

Shape = tuple[int, ...]
# Six axes have 720 orders.
_MOST_AXES = 6
_SAMPLES = 96


class Layout(NamedTuple):
    """A mapping between two tensors' elements: B's `tensor[window]` is A's
    `tensor.reshape(shape).transpose(axes)`.
    """

    shape: Shape = ()
    axes: tuple[int, ...] = ()
    window: tuple[slice, ...] = ()

    def align(self, ours: Array, theirs: Array) -> tuple[Array, Array]:
        """A's tensor (`ours`) and a view of B's (`theirs`), rearranged so that their elements correspond."""
        theirs = theirs[self.window] if self.window else theirs
        ours = ours.reshape(self.shape).transpose(self.axes) if self.axes else ours
        return ours.reshape(theirs.shape), theirs

    def elements(self, position: int, ours: Shape, theirs: Shape) -> tuple[Shape, Shape]:
        """Convert a flat position in the aligned tensors to an index into A's tensor and one into B's."""
        index = np.unravel_index(position, ours if self.window else theirs)
        starts = [part.start for part in self.window] or [0] * len(theirs)
        origin = np.unravel_index(self.origins(np.array(position)), ours)
        return tuple(map(int, origin)), tuple(int(i) + start for i, start in zip(index, starts, strict=True))

    def origins(self, positions: Array) -> Any:
        """Convert flat positions in the aligned tensors to flat positions in A's tensor."""
        if not self.axes:
            return positions
        index = np.unravel_index(positions, [self.shape[axis] for axis in self.axes])
        return np.ravel_multi_index([index[i] for i in np.argsort(self.axes)], self.shape)


SAME_ORDER = Layout()


@lru_cache(maxsize=256)
def sample_positions(size: int) -> Array:
    """The flat positions to sample. They are random, since evenly spaced ones could all lie in one column."""
    return np.arange(size) if size <= _SAMPLES else np.random.default_rng(0).integers(size, size=_SAMPLES)


def sample(array: Array) -> Array:
    return np.asarray(array.flat[sample_positions(array.size)], np.float64)


@lru_cache(maxsize=1024)
def reorderings(ours: Shape, theirs: Shape) -> tuple[list[Layout], Array]:
    """Every transpose that could turn A's shape into B's, and where each puts B's sampled elements in A."""
    a, b = (tuple(size for size in shape if size != 1) for shape in (ours, theirs))
    found = [SAME_ORDER]
    for order in list(permutations(range(len(a))))[1:] if len(a) <= _MOST_AXES else ():
        if _splits(tuple(a[axis] for axis in order), b):
            found.append(Layout(a, order))
    # B may have split an axis before it moved the parts, as NCHW4c does.
    for order in list(permutations(range(len(b))))[1:] if len(a) < len(b) <= _MOST_AXES else ():
        if _splits(shape := tuple(b[axis] for axis in order), a):
            found.append(Layout(shape, tuple(map(int, np.argsort(order)))))
    positions = sample_positions(math.prod(a))
    return found, np.stack([layout.origins(positions) for layout in found])


def _splits(fine: Shape, coarse: Shape) -> bool:
    """Whether merging neighbouring axes of `fine` gives `coarse`."""
    return set(np.cumprod(coarse).tolist()) <= set(np.cumprod(fine).tolist())


@lru_cache(maxsize=1024)
def paddings(ours: Shape, theirs: Shape) -> list[Layout]:
    """The usual places of a tensor in a larger one: at the start of each axis, or in the middle."""
    if len(ours) != len(theirs) or ours == theirs:
        return []
    sizes = list(zip(ours, theirs, strict=True))
    if not all(a <= b for a, b in sizes) or math.prod(theirs) > 16 * math.prod(ours):
        return []
    start, middle = [slice(0, a) for a, _ in sizes], [slice((b - a) // 2, (b + a) // 2) for a, b in sizes]
    return [Layout(window=tuple(start)), Layout(window=tuple(middle))]
