"""Ops that order elements along an axis. Equal elements keep their order, and NaN counts as largest."""

from typing import Annotated, Any

from relaxscript.ir import Constant, TensorType, TupleType, Type
from relaxscript.ops import layout_rules
from relaxscript.ops.kinds import Bool, DType, Int, Kind, Tensor, choice, to_int
from relaxscript.ops.record import op
from relaxscript.ops.rules import normal_axis


def _to_count(value: Any) -> int:
    held = isinstance(value, Constant) and value.numpy().size == 1
    return to_int(value.numpy().item() if held else value)


@op("sort", layout=layout_rules.SAME_AXES)
def sort(x: Tensor, axis: Int = -1, descending: Bool = False) -> Type:
    """The elements in order along an axis."""
    if x.ndim != -1:
        normal_axis(axis, x.ndim)
    return x


@op("argsort", layout=layout_rules.SAME_AXES)
def argsort(data: Tensor, axis: Int = -1, descending: Bool = False, dtype: DType | None = "int32") -> Type:
    """The indices that put the elements in order along an axis."""
    return sort.rule(data.with_dtype(dtype or data.dtype), axis)


@op("topk", layout=layout_rules.SAME_AXES)
def topk(
    data: Tensor,
    k: Annotated[int, Kind("an integer", _to_count)] = 1,
    axis: Int = -1,
    ret_type: Annotated[str, choice("both", "values", "indices")] = "both",
    largest: Bool = True,
    dtype: DType | None = "int32",
) -> Type:
    """The `k` largest or smallest elements along an axis, in order, and their indices; all if `k < 1`."""
    if data.ndim != -1:
        axis = normal_axis(axis, data.ndim)
    shape = data.dims
    if shape and k > 0:
        size = shape[axis]
        shape = (*shape[:axis], min(k, size) if isinstance(size, int) else k, *shape[axis + 1 :])
    values = TensorType(shape, data.dtype, ndim=data.ndim)
    indices = values.with_dtype(dtype or data.dtype)
    return {"values": values, "indices": indices}.get(ret_type) or TupleType([values, indices])
