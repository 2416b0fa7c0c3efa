"""Which part of its operands an op needs for some rows of its result, so that threads can share a chain."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from relaxscript.interpreter.kernels import products
from relaxscript.interpreter.kernels.elementwise import PASS
from relaxscript.interpreter.kernels.registry import KERNELS
from relaxscript.interpreter.kernels.windows import band
from relaxscript.ir import Call, TensorType
from relaxscript.ops.families.convolution import convolution_layouts
from relaxscript.ops.families.windows import SPATIAL, windows

Shape = tuple[int, ...]
# An axis and a range of it, or None for the whole operand.
Need = tuple[int, slice] | None


class Cut(NamedTuple):
    """On the parts in `needs`, and with `attributes` changed, the op gives just those rows."""

    needs: list[Need]
    attributes: dict[str, Any]
    # In nanoseconds: of the whole op, and of the pass over its weight, which every part repeats.
    cost: float
    repeated: float = 0


def is_product(call: Call) -> bool:
    return _RULES.get(call.op.name) in (_matmul, _convolution)


def cut(call: Call, operands: list[Any], result: Shape, axis: int, rows: slice) -> Cut | None:
    """Whether there is a cut does not depend on `rows`. Integer ops have none, since they may fail."""
    if any(isinstance(ty, TensorType) and ty.dtype not in ("float32", "float64") for ty in operands):
        return None
    rule = _RULES.get(call.op.name, _rowwise if KERNELS[call.op.name].rowwise else None)
    return rule and rule(call.attributes, [getattr(ty, "dims", ()) for ty in operands], result, axis, rows)


def _broadcast(shape: Shape, result: Shape, axis: int, rows: slice) -> Need:
    axis += len(shape) - len(result)
    return (axis, rows) if axis >= 0 and shape[axis] > 1 else None


def _rowwise(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    reduced = [attributes["axis"]] if "axis" in attributes else attributes.get("axes", ())
    if any(other % len(result) <= axis for other in reduced):
        return None
    return Cut([_broadcast(shape, result, axis, rows) for shape in shapes], {}, 2 * PASS * math.prod(result))


def _batch_norm(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    if attributes["training"] or attributes["axis"] % len(result) == axis:
        return None
    return Cut([(axis, rows), *[None] * 4], {}, 2 * PASS * math.prod(result))


def _matmul(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    a, b = shapes
    if min(len(a), len(b)) < 2 or axis == len(result) - 1:
        return None
    needs = [_broadcast(a, result, axis, rows), _broadcast(b, result, axis, rows)]
    if axis == len(result) - 2:
        needs[1] = None
    cost = products.cost(math.prod(result) * a[-1], sum(map(math.prod, (a, b, result))))
    repeated = sum(math.prod(shape) for shape, need in zip(shapes, needs, strict=True) if need is None)
    return Cut(needs, {}, cost, products.cost(0, repeated))


def _convolution(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    moves = windows(attributes["strides"], attributes["dilation"], attributes["padding"])
    names = (attributes[name] for name in ("data_layout", "kernel_layout", "out_layout"))
    source, kernel, target = layouts = convolution_layouts(len(moves), *names)
    if any(layout.packed for layout in layouts) or (letter := target.text[axis]) not in (
        "N",
        target.plain[2],
    ):
        return None
    (data, weight), place, changed = shapes, source.text.index(letter), {}
    if letter != "N":
        taps = weight[kernel.text.index(letter)]
        # Otherwise some rows would need no data at all.
        if not all(0 <= pad < moves[0].span(taps) for pad in (moves[0].before, moves[0].after)):
            return None
        rows, move = band(moves[0], taps, data[place], rows)
        moves[0] = move
        changed["padding"] = (*(move.before for move in moves), *(move.after for move in moves))
    filters, size = weight[kernel.text.index("O")], math.prod(result)
    terms = size * math.prod(weight) // max(filters, 1)
    cost = products.cost(terms, size + math.prod(weight) + terms * attributes["groups"] // max(filters, 1))
    return Cut([(place, rows), None], changed, cost, products.cost(0, math.prod(weight)))


_RULES: dict[str, Callable[[Any, list[Shape], Shape, int, slice], Cut | None]] = {
    "matmul": _matmul,
    "nn.batch_norm": _batch_norm,
    **{f"nn.conv{count}d": _convolution for count in SPATIAL},
}
