"""How each op runs on a transposed tensor: what becomes of its attributes, its operands and its result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from relaxscript.ir import Call, IntImm, Tuple, TupleType
from relaxscript.ops import Op

# The tensor that is held is the original with its axes in this order, as `permute_dims` takes it.
Order = tuple[int, ...]
# How a value is held: None for as it was, an order, or a list with an entry for each field of a tuple.
Held = Order | list[Any] | None


class Recipe(NamedTuple):
    # The arguments that change, by name.
    changes: dict[str, Any]
    result: Held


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
    return Recipe(
        changes, [order, None, None] if call.op.name == "nn.batch_norm" else _each_result(call, order)
    )


def _reduction(call: Call, order: Order) -> Recipe | None:
    axis = call.attributes["axis"]
    if axis is None:
        # The index of an extreme among all elements depends on their order.
        return None if call.op.name.startswith("arg") else Recipe({}, None)
    axes = (axis,) if isinstance(axis, int) else axis
    result = order if call.attributes["keepdims"] else _without(axes, order)
    return Recipe({"axis": _moved(axis, order)}, _each_result(call, result))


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


# Every operand is lined up with the result, by broadcasting.
_BROADCASTING = frozenset(
    """add atan2 bitwise_and bitwise_or bitwise_xor divide equal ewise_fma floor_divide floor_mod greater
    greater_equal left_shift less less_equal log_add_exp logical_and logical_or logical_xor maximum minimum
    mod multiply not_equal power right_shift subtract where""".split()  # noqa: SIM905
)
_KEEPING_AXES = """abs acos acosh asin asinh astype atan atanh bitwise_not ceil clip cos cosh erf exp floor
    isfinite isinf isnan log logical_not negative round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc
    full_like ones_like zeros_like nn.dropout nn.gelu nn.gelu_tanh nn.leakyrelu nn.relu nn.selu nn.silu
    nn.softplus nn.prelu nn.softmax nn.log_softmax nn.batch_norm nn.group_norm nn.instance_norm nn.layer_norm
    nn.rms_norm argsort sort topk concat split cumprod cumsum flip repeat quantize dequantize"""
_REDUCING = "argmax argmin max mean median min prod std sum variance"

RULES: dict[str, Callable[[Call, Order], Recipe | None]] = {
    **dict.fromkeys((*_BROADCASTING, *_KEEPING_AXES.split()), _along_axes),
    **dict.fromkeys(_REDUCING.split(), _reduction),
    "nn.pad": _pad,
    "squeeze": _squeeze,
    "strided_slice": _slice,
    "take": _take,
    "tile": _tile,
}


def following_operands(op: Op) -> tuple[str, ...]:
    """The operands that are transposed together."""
    return op.operand_names if op.name in _BROADCASTING else op.operand_names[:1]


def layout_attribute(op: Op) -> str | None:
    """The attribute that gives the layout of the first operand, if the op works in any."""
    if op.name.startswith("nn.conv"):
        return "data_layout"
    return (
        "layout" if op.name.startswith(("nn.", "image.resize")) and "layout" in op.attribute_names else None
    )
