"""Which part of its operands an op needs for some rows of its result, so that threads can share a chain.

A kernel's `cut` takes the attributes, the shapes of the operands and of the result, an axis of the result and
a range of it. Whether it gives a `Cut` or None must not depend on the range.
"""

import math
from typing import Any, NamedTuple

from relaxscript.interpreter.kernels.elementwise import PASS

Shape = tuple[int, ...]
# An axis and a range of it, or None for the whole operand.
Need = tuple[int, slice] | None


class Cut(NamedTuple):
    """Run on the parts of its operands in `needs`, with these `attributes`, the op gives just those rows."""

    needs: list[Need]
    attributes: dict[str, Any]
    # In nanoseconds: of the whole op, and of the pass over its weight, which every part repeats.
    cost: float
    repeated: float = 0


def broadcast(shape: Shape, result: Shape, axis: int, rows: slice) -> Need:
    axis += len(shape) - len(result)
    return (axis, rows) if axis >= 0 and shape[axis] > 1 else None


def rowwise(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    reduced = [attributes["axis"]] if "axis" in attributes else attributes.get("axes", ())
    if any(other % len(result) <= axis for other in reduced):
        return None
    return Cut([broadcast(shape, result, axis, rows) for shape in shapes], {}, 2 * PASS * math.prod(result))
