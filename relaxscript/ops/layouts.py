"""Layouts: the order of a tensor's axes, such as NHWC, and how they are packed, such as NCHW4c.

A capital is an axis. `4c` is a block of four along C, which then counts blocks, and brackets fuse
blocks into one axis: `OIHW[4i4o]`. Rules and kernels work in one plain order, and convert at the edges.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, TensorType
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe

_BLOCK = r"[1-9][0-9]{0,8}[a-z]"
_AXIS = rf"[A-Z]|{_BLOCK}|\[(?:{_BLOCK})+\]"


class Part(NamedTuple):
    # Its place in the plain order.
    axis: int
    # The size of a block, or 0 for a capital.
    block: int


class TensorLayout(NamedTuple):
    text: str
    plain: str
    # For each axis of a tensor in this layout, what it holds: several parts only in brackets.
    axes: tuple[tuple[Part, ...], ...]

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def parts(self) -> list[Part]:
        return [part for parts in self.axes for part in parts]

    @property
    def packed(self) -> bool:
        return self.rank > len(self.plain)

    def block(self, axis: int) -> int:
        """The factor by which an axis is split: 4 for C in NCHW4c, and 1 if it is not split."""
        return math.prod(part.block or 1 for part in self.parts if part.axis == axis)

    def plain_dims(self, tensor: TensorType, name: str = "data") -> tuple[Dim, ...] | None:
        """The operand's dimensions in the plain order, if known. It must fit the layout."""
        if tensor.ndim not in (-1, self.rank):
            message = f"expected rank {self.rank} for `{name}` in layout {self.text}, found {tensor}"
            raise fault("rank-mismatch", message, blame=[name])
        if tensor.dims is None:
            return None
        plain: list[Dim] = [0] * len(self.plain)
        for place, (dim, parts) in enumerate(zip(tensor.dims, self.axes, strict=True)):
            size = math.prod(part.block for part in parts)
            if not size:
                plain[parts[0].axis] = dims.simplify(dim * self.block(parts[0].axis))
            elif dims.differ(dim, size):
                message = f"expected {size} at axis {place} of `{name}` in layout {self.text}, found {dim}"
                raise fault("shape-mismatch", message, blame=[name])
        return tuple(plain)

    def arrange(self, plain: Sequence[Dim]) -> tuple[Dim, ...]:
        """Put plain dimensions into this layout. A split axis is rounded up to whole blocks."""
        return tuple(
            math.prod(part.block for part in parts)
            or dims.ceil_divide(plain[parts[0].axis], self.block(parts[0].axis))
            for parts in self.axes
        )


@lru_cache(maxsize=1024)
def layout_of(text: str, plain: str, name: str = "layout") -> TensorLayout:
    """The layout that the attribute `name` spells, which must have the axes of `plain`, such as "NCHW"."""
    spelled = re.findall(_AXIS, text)
    capitals = [axis for axis in spelled if axis.isupper()]
    if "".join(spelled) != text or sorted(capitals) != sorted(plain) or not _letters(text) <= set(plain):
        message = f"expected an order of the axes {plain} for `{name}`, found {describe(text)}"
        example = f"{plain}4{plain[1].lower()}"
        raise fault("bad-layout", message, blame=[name], help=f"blocks may be added, as in {example}")
    axes = tuple(
        tuple(
            Part(plain.index(letter.upper()), int(size or 0))
            for size, letter in re.findall(r"(\d*)([A-Za-z])", axis)
        )
        for axis in spelled
    )
    if sum(map(len, axes)) > limits.RANK:
        raise limits.exceeded("the number of axes in this layout", limits.RANK)
    return TensorLayout(text, plain, axes)


def _letters(text: str) -> set[str]:
    return {letter.upper() for letter in text if letter.isalpha()}
