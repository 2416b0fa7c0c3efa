"""Layout rules: how an op runs on a transposed tensor, for the pass `convert-layout`.

A rule is given a call and the order in which its operand is now held. It says which arguments change and
how the result is then held, or gives None if this call cannot run that way.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from relaxscript.ir import Call, IntImm, Tuple, TupleType

# The tensor that is held is the original with its axes in this order, as `permute_dims` takes it.
Order = tuple[int, ...]
# How a value is held: None for as it was, an order, or a list with an entry for each field of a tuple.
Held = Order | list[Any] | None


class Recipe(NamedTuple):
    # The arguments that change, by name.
    changes: dict[str, Any]
    result: Held


class LayoutRule(NamedTuple):
    recipe: Callable[[Call, Order], Recipe | None]
    # Whether all operands are transposed, since they broadcast together, or only the first.
    all_operands: bool = False


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def _moved(axes: Any, order: Order) -> Any:
    """Where an axis, or each of several, is found in the held tensor, counted from the same end."""
    if isinstance(axes, int):
        return order.index(axes % len(order)) - (len(order) if axes < 0 else 0)
    return tuple(_moved(axis, order) for axis in axes)


def _each_result(call: Call, order: Held) -> Held:
    return [order] * len(call.ty.fields) if isinstance(call.ty, TupleType) else order


def _without(axes: Sequence[int], order: Order) -> Order:
    gone = {axis % len(order) for axis in axes}
    kept = [axis for axis in order if axis not in gone]
    return tuple(map(sorted(kept).index, kept))


def _along_axes(call: Call, order: Order) -> Recipe | None:
    """The result has the operand's axes, and attributes name some of them; None means flattening."""
    axes = {k: v for k, v in call.attributes.items() if k in ("axis", "axes", "channel_axis")}
    if None in axes.values():
        return None
    changes = {name: _moved(value, order) for name, value in axes.items()}
    return Recipe(changes, _each_result(call, order))


def _with_statistics(call: Call, order: Order) -> Recipe | None:
    """The result is the normalised tensor, and two vectors that have no layout."""
    recipe = _along_axes(call, order)
    return recipe and recipe._replace(result=[order, None, None])


def _reduction(call: Call, order: Order) -> Recipe | None:
    axis = call.attributes["axis"]
    if axis is None:
        return Recipe({}, None)
    axes = (axis,) if isinstance(axis, int) else axis
    result = order if call.attributes["keepdims"] else _without(axes, order)
    return Recipe({"axis": _moved(axis, order)}, _each_result(call, result))


def _index_reduction(call: Call, order: Order) -> Recipe | None:
    """An index into the flattened tensor depends on the order of its elements."""
    return None if call.attributes["axis"] is None else _reduction(call, order)


def _squeeze(call: Call, order: Order) -> Recipe | None:
    axes, sizes = call.attributes["axis"], getattr(call.args[0] and call.args[0].ty, "dims", None)
    if not axes or sizes is None or any(sizes[axis] != 1 for axis in axes):
        return None
    return Recipe({"axis": _moved(axes, order)}, _without(axes, order))


def _pad(call: Call, order: Order) -> Recipe:
    widths = call.attributes["pad_width"]
    return Recipe({"pad_width": tuple(widths[2 * axis + side] for axis in order for side in (0, 1))}, order)


def _tile(call: Call, order: Order) -> Recipe | None:
    repeats = call.attributes["repeats"]
    if len(repeats) > len(order):
        return None
    repeats = (1,) * (len(order) - len(repeats)) + repeats
    return Recipe({"repeats": tuple(repeats[axis] for axis in order)}, order)


def _slice(call: Call, order: Order) -> Recipe | None:
    axes = call.args[1]
    if not isinstance(axes, Tuple):
        return None
    numbers = [axis.value for axis in axes.fields if isinstance(axis, IntImm)]
    moved = Tuple(tuple(IntImm(axis, "int64") for axis in _moved(numbers, order)))
    return Recipe({"axes": moved}, order) if len(numbers) == len(axes.fields) else None


def _take(call: Call, order: Order) -> Recipe | None:
    return _along_axes(call, order) if getattr(call.args[1] and call.args[1].ty, "ndim", -1) == 1 else None


BROADCASTING = LayoutRule(_along_axes, all_operands=True)
SAME_AXES = LayoutRule(_along_axes)
WITH_STATISTICS = LayoutRule(_with_statistics)
REDUCTION = LayoutRule(_reduction)
INDEX_REDUCTION = LayoutRule(_index_reduction)
PAD = LayoutRule(_pad)
SLICE = LayoutRule(_slice)
SQUEEZE = LayoutRule(_squeeze)
TAKE = LayoutRule(_take)
TILE = LayoutRule(_tile)
