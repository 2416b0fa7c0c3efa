"""Gathers that move whole blocks: only the start of each block is irregular."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir.terms import Linear, Load, Loop

# NumPy moves a shorter block no faster than its elements.
_SHORTEST = 8
# Past this a longer block gains nothing, and the result had better keep the order of the axes.
_LONG = 512


class Blocks:
    """An access over `axes`, as blocks over the `inner` ones."""

    def __init__(self, load: Load, axes: tuple[Loop, ...], inner: list[Loop]) -> None:
        self.start = load.offset.plus(Linear(dict(zip(inner, load.strides(inner), strict=True))), -1)
        order = [axis for axis in axes if axis not in inner] + inner
        self._length = math.prod(axis.extent for axis in inner)
        self._shape = tuple(axis.extent if axis in load.loops else 1 for axis in order)
        self._to_axes = tuple(map(order.index, axes))

    def read(self, elements: Array, starts: Any, inside: bool) -> Array:
        """`starts` has a dimension for each axis. Unless all are `inside`, inactive ones may be anything."""
        size, count = elements.itemsize, elements.size - self._length + 1
        if count <= 0:
            return np.zeros(self._shape, elements.dtype).transpose(self._to_axes)
        blocks = np.ndarray((count, self._length), elements.dtype, elements, 0, (size, size))
        chosen: Array = blocks[starts if inside else starts % count]
        return chosen.reshape(self._shape).transpose(self._to_axes)


def blocks_of(load: Load, axes: tuple[Loop, ...], regular: Iterable[Loop]) -> Blocks | None:
    """If some of the regular axes take an access through enough adjacent elements, those blocks."""
    by_stride = {load.offset.factors.get(axis): axis for axis in regular}
    inner, length = list[Loop](), 1
    while length < _LONG and length in by_stride:
        inner.insert(0, by_stride.pop(length))
        length *= inner[0].extent
    return Blocks(load, axes, inner) if length >= _SHORTEST else None
