"""Orders: a letter for each axis of a tensor, such as "NHWC"."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from relaxscript.diagnostics import fault
from relaxscript.ir.text import describe
from relaxscript.ops.kinds import Unexpected, to_int
from relaxscript.ops.rules import normal_axis

# By position or by name. Several names may be one string: "HW".
Axis: TypeAlias = int | str
Axes: TypeAlias = Axis | Sequence[Axis]


def letters(order: Any) -> str:
    """An order of any length."""
    if not isinstance(order, str) or not all(map(str.isalpha, order)):
        raise fault("bad-layout", f'expected a letter for each axis, such as "NHWC", found {describe(order)}')
    if repeated := [axis for axis in order if order.count(axis) > 1]:
        raise fault("bad-layout", f"the order {order} names the axis {repeated[0]} twice")
    return order


def checked(order: str | None, rank: int) -> str | None:
    if order is not None and len(letters(order)) != rank:
        raise fault("rank-mismatch", f"the order {order} names {len(order)} axes, but the tensor has {rank}")
    return order


def required(order: str | None, wanted: str) -> str:
    """The order of a tensor that is asked for `wanted`."""
    if order is None:
        hint = 'give its spec order="...", or call .named("...")'
        raise fault("bad-axis", f"expected a tensor with named axes for {wanted}, found none", help=hint)
    return order


def position(order: str | None, axis: Any) -> Any:
    """Where a named axis stands. Anything else is left for the op to check."""
    if not isinstance(axis, str):
        return axis
    names = list(required(order, f"the axis {axis}"))
    if axis not in names:
        raise fault("bad-axis", f"there is no axis {axis} in the order {order}")
    return names.index(axis)


def positions(order: str | None, axes: Any) -> Any:
    return [position(order, axis) for axis in axes] if isinstance(axes, str | list | tuple) else axes


def names(order: str, axes: Any) -> str:
    """The names of one axis or several, each given once."""
    found = positions(order, axes)
    try:
        places = [to_int(place) for place in (found if isinstance(found, list) else [found])]
    except Unexpected:
        raise fault("bad-axis", f"expected axes of {order}, found {describe(axes)}") from None
    return letters("".join(order[normal_axis(place, len(order))] for place in places))


def without(order: str, dropped: str) -> str:
    return "".join(axis for axis in order if axis not in dropped)


def require_same_axes(order: str, wanted: str, what: str) -> None:
    if sorted(order) != sorted(wanted):
        raise fault("bad-layout", f"{what}: expected an order of the axes {wanted}, found {order}")
