"""Arrays to and from the plain order of a layout. Both give a view unless the layout is packed."""

import math

import numpy as np

from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ops.layouts import TensorLayout


def to_plain(array: Array, layout: TensorLayout) -> Array:
    if layout.text == layout.plain:
        return array
    sizes = [
        part.block or size for size, parts in zip(array.shape, layout.axes, strict=True) for part in parts
    ]
    plain = [1] * len(layout.plain)
    for size, part in zip(sizes, layout.parts, strict=True):
        plain[part.axis] *= size
    return array.reshape(sizes).transpose(_plain_order(layout)).reshape(plain)


def from_plain(array: Array, layout: TensorLayout) -> Array:
    """Put an array into a layout. The last block of a split axis is padded with zeros."""
    if layout.text == layout.plain:
        return array
    missing = [-size % layout.block(axis) for axis, size in enumerate(array.shape)]
    if any(missing):
        array = np.pad(array, [(0, count) for count in missing])
    sizes = [
        [part.block or array.shape[part.axis] // layout.block(part.axis) for part in parts]
        for parts in layout.axes
    ]
    flat = [size for fused in sizes for size in fused]
    order = _plain_order(layout)
    split = array.reshape([flat[place] for place in order])
    return split.transpose(np.argsort(order)).reshape([math.prod(fused) for fused in sizes])


def _plain_order(layout: TensorLayout) -> list[int]:
    """The permutation that puts the axes in plain order, each followed by its inner blocks."""
    parts = layout.parts
    return sorted(range(len(parts)), key=lambda place: (parts[place].axis, parts[place].block > 0))
