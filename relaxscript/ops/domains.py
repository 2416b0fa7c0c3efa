"""Domain rules: which values an op needs of its operands, so that random inputs can be drawn to suit.

A rule is given a `Site`, and yields the position and the `Domain` of each operand that it constrains.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from relaxscript.ir import Call, Constant, dtypes


class Domain(NamedTuple):
    # Where the elements must lie: above zero for a variance, say.
    interval: tuple[float, float] | None = None
    # For an index, the size of the axis that it picks from.
    bound: int | None = None
    # For a weight, how many products are summed for each element of the result.
    fan_in: int = 1
    # Whether it is the number of places to shift by.
    is_shift: bool = False

    @property
    def is_count(self) -> bool:
        """Whether integers must be small and positive, as a length or a divisor is."""
        return self.interval is not None and self.bound is None

    def merged(self, other: "Domain") -> "Domain":
        """The domain of a value that has both uses. If the intervals do not meet, the first one holds."""
        bounds = [bound for bound in (self.bound, other.bound) if bound is not None]
        interval = self.interval or other.interval
        if self.interval and other.interval:
            low, high = max(self.interval[0], other.interval[0]), min(self.interval[1], other.interval[1])
            interval = (low, high) if low < high else interval
        fan_in = max(self.fan_in, other.fan_in)
        return Domain(interval, min(bounds, default=None), fan_in, self.is_shift or other.is_shift)


class Site(NamedTuple):
    call: Call
    # What the users of the result need of it.
    result: Domain
    # The dimensions of the operand at a position, as numbers; empty if they are unknown.
    shape: Callable[[int], list[int]]


Needs = Iterator[tuple[int, Domain]]
DomainRule = Callable[[Site], Needs]

POSITIVE = Domain((0.5, 1.5))
WITHIN_ONE = Domain((-0.9, 0.9))
SHIFT = Domain(is_shift=True)
ABOVE_ONE = Domain((1.1, 3.0))


def needs(domain: Domain, operand: int = 0) -> DomainRule:
    return lambda site: iter([(operand, domain)])


def picks_from(*operands: int) -> DomainRule:
    """Each element of the result is an element of one of these operands."""
    return lambda site: ((operand, site.result) for operand in operands)


rearranges = picks_from(0)


def keeps_sign(site: Site) -> Needs:
    """Positive operands give a positive result. `x * x` needs nothing of `x`."""
    args = site.call.args
    if site.result.interval and args[1:2] != args[:1]:
        yield from ((operand, Domain(site.result.interval)) for operand in range(len(args)))


def offsets_index(site: Site) -> Needs:
    """A constant that is added to an index leaves it that much less room."""
    for operand, other in enumerate(reversed(site.call.args)):
        if site.result.bound is not None and isinstance(other, Constant) and other.data:
            room = site.result.bound - other.numpy().max()
            # Without any room, the sum is there to wrap negative indices, and none are drawn.
            if room >= 1 and math.isfinite(room):
                yield operand, Domain(bound=min(int(room), site.result.bound))


def indexes(site: Site) -> Needs:
    """The second operand indexes the first, along the attribute `axis` or else along any axis."""
    if shape := site.shape(0):
        axis = site.call.attributes.get("axis")
        yield 1, Domain(bound=min(shape) if axis is None else shape[axis])


def class_labels(site: Site) -> Needs:
    """The second operand picks a class of the predictions, and the third weighs the classes."""
    if shape := site.shape(0):
        yield 1, Domain(bound=shape[:2][-1])
        yield 2, POSITIVE


def below_depth(site: Site) -> Needs:
    yield 0, Domain(bound=site.call.attributes["depth"])


def matrix_product(site: Site) -> Needs:
    (depth,) = site.shape(0)[-1:] or site.shape(1)[-2:][:1] or [1]
    yield from ((operand, Domain(fan_in=depth)) for operand in (0, 1))


def filters(site: Site) -> Needs:
    """The second operand holds a convolution's filters, in the attribute `kernel_layout`."""
    if shape := site.shape(1):
        outputs = shape[site.call.attributes["kernel_layout"].find("O") % len(shape)]
        yield 1, Domain(fan_in=math.prod(shape) // max(outputs, 1))


def whole_exponent(site: Site) -> Needs:
    if dtypes.is_integer(getattr(site.call.ty, "dtype", None)):
        yield 1, POSITIVE


def power_base(site: Site) -> Needs:
    if not is_small_whole_power(site.call.args[1]):
        yield 0, POSITIVE


def is_small_whole_power(exponent: Any) -> bool:
    """Whether the exponent is a literal to which a negative base can be raised."""
    value = exponent.numpy() if isinstance(exponent, Constant) else getattr(exponent, "value", 0.5)
    return getattr(value, "size", 1) == 1 and getattr(value, "item", lambda: value)() in (1, 2, 3, 4)
