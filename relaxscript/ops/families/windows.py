"""What convolution and pooling share: a window that slides along one, two or three spatial axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim
from relaxscript.ir.arith import dims
from relaxscript.ops.kinds import Kind, Unexpected, sequence, to_int

# The spatial axes for each number of them.
SPATIAL = {1: "W", 2: "HW", 3: "DHW"}


def per_axis(count: int, least: int | None = 1) -> Kind:
    """An integer for each spatial axis, or one for all."""

    def convert(value: Any) -> tuple[int, ...]:
        values = sequence(to_int)(value)
        if len(values) not in (1, count):
            raise Unexpected
        if least is not None and min(values) < least:
            raise fault("bad-argument", f"expected values of at least {least}, found {list(values)}")
        return values * (count // len(values))

    return Kind("an integer" if count == 1 else f"1 or {count} integers", convert)


def per_side(count: int) -> Kind:
    """Padding before each spatial axis and then after each. Fewer values are repeated."""

    def convert(value: Any) -> tuple[int, ...]:
        values = sequence(to_int)(value)
        if len(values) not in (1, count, 2 * count):
            raise Unexpected
        return values * (2 * count // len(values))

    return Kind("1 or 2 integers" if count == 1 else f"1, {count} or {2 * count} integers", convert)


class Window(NamedTuple):
    """How a window moves along one axis."""

    stride: int
    dilation: int
    before: int
    after: int

    def span(self, taps: Any) -> Any:
        """The distance that a window of this many elements covers, with its gaps."""
        return self.dilation * (taps - 1) + 1

    def positions(self, size: Dim, taps: Dim) -> Dim:
        """How many windows fit in the padded axis."""
        padded = size + self.before + self.after
        count = dims.simplify((padded - self.span(taps)) // self.stride + 1)
        if isinstance(count, int) and count < 0:
            message = (
                f"expected a window that fits in the padded size {padded}, found one of {self.span(taps)}"
            )
            raise fault("shape-mismatch", message, blame=["data"])
        return count

    def positions_rounded_up(self, size: Dim, taps: int) -> Dim:
        """A last window may overhang the padding, but does not count if it starts past the data."""
        if self.after >= self.span(taps):
            extra = -1
        else:
            extra = min(self.stride - 1, self.span(taps) - self.after - 1)
        return self._replace(after=self.after + extra).positions(size, taps)

    def covered(self, count: Dim, taps: Dim, extra: int) -> Dim:
        """The output size of a transposed convolution, where `extra` is the output padding."""
        full, padding = (count - 1) * self.stride + self.span(taps) + extra, self.before + self.after
        if isinstance(full, int) and full < padding:
            message = f"expected padding of at most {full} in all, found {padding}"
            raise fault("shape-mismatch", message, blame=["padding"])
        return dims.simplify(full - padding)


def windows(strides: Sequence[int], dilation: Sequence[int], padding: Sequence[int]) -> list[Window]:
    return list(map(Window, strides, dilation, padding, padding[len(strides) :]))
