"""Chains of reshapes and transposes, collapsed into at most one of each."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from relaxscript.interpreter.kernels.registry import Array

Shape = tuple[int, ...]


class View(NamedTuple):
    """The value of `source.reshape(shape).transpose(axes)`. No axes mean that the order is kept."""

    source: int
    shape: Shape
    axes: tuple[int, ...] = ()

    def permuted(self, axes: tuple[int, ...]) -> "View":
        order = tuple([self.axes[axis] if self.axes else axis % len(axes) for axis in axes])
        moved = [axis for axis in order if self.shape[axis] != 1]
        if moved == sorted(moved):
            return View(self.source, tuple([self.shape[axis] for axis in order]))
        return View(self.source, self.shape, order)

    def reshaped(self, shape: Shape) -> "View | None":
        """None if this needs a second reshape. After a transpose, only axes of size 1 can be changed."""
        if not self.axes:
            return View(self.source, shape)
        moved = [axis for axis in self.axes if self.shape[axis] != 1]
        if [self.shape[axis] for axis in moved] != [size for size in shape if size != 1]:
            return None
        kept, units = sorted(moved), len(shape) - len(moved)
        places, ones = (units + kept.index(axis) for axis in moved), iter(range(units))
        axes = tuple([next(ones if size == 1 else places) for size in shape])
        return View(self.source, (1,) * units + tuple([self.shape[axis] for axis in kept]), axes)

    def function(self, source_shape: Shape) -> Callable[[Array], Array]:
        _, shape, axes = self
        if not axes:
            return lambda x: x.reshape(shape)
        if shape != source_shape:
            return lambda x: x.reshape(shape).transpose(axes)
        return attrgetter("T") if axes == (1, 0) else lambda x: x.transpose(axes)
