"""Reductions and running totals."""

from typing import Any

from relaxscript.ir import TensorType, TupleType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Bool, DType, Int, Ints, Tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import normal_axes, normal_axis


def reduced(x: Tensor, axis: Ints | None = None, keepdims: Bool = False) -> TensorType:
    """What is left of `x` without these axes, or without any if they are None."""
    if axis is None and not keepdims:
        return TensorType((), x.dtype)
    if x.ndim == -1:
        return TensorType(None, x.dtype)
    if axis is None:
        return TensorType((1,) * x.ndim, x.dtype)
    axes = normal_axes(axis, x.ndim)
    if x.dims is None:
        rank = x.ndim if keepdims else x.ndim - len(axes)
        return TensorType(None if rank else (), x.dtype, ndim=rank)
    kept = [1 if i in axes else size for i, size in enumerate(x.dims) if keepdims or i not in axes]
    return TensorType(kept, x.dtype)


def _define(name: str, summary: str, **options: Any) -> None:
    define(name, reduced, summary, layout=layout_rules.REDUCTION, **options)


_define("max", "The largest element along some axes, or of all.", domains=[domains.keeps_sign])
_define("mean", "The average along some axes, or of all elements.", domains=[domains.keeps_sign])
_define("min", "The smallest element along some axes, or of all.", domains=[domains.keeps_sign])
_define("prod", "The product along some axes, or of all elements.")
_define("std", "The population standard deviation along some axes, or of all elements.")
_define("sum", "The sum along some axes, or of all elements.", domains=[domains.keeps_sign])
_define("variance", "The mean squared distance from the average along some axes, or of all elements.")


@op("median", layout=layout_rules.REDUCTION)
def median(x: Tensor, axis: Ints | None = None, keepdims: Bool = False) -> Type:
    """The middle element in sorted order, the lower of two; along a single axis, also its index."""
    values = reduced(x, axis, keepdims)
    return values if axis is None or len(axis) > 1 else TupleType([values, values.with_dtype("int64")])


def _scan(
    data: Tensor, axis: Int | None = None, dtype: DType | None = None, exclusive: Bool | None = False
) -> Type:
    dtype = dtype or data.dtype
    if axis is None:
        length = None if data.dims is None else (dims.product(data.dims),)
        return TensorType(length, dtype, ndim=-1 if data.ndim == -1 else 1)
    if data.ndim != -1:
        normal_axis(axis, data.ndim)
    return data.with_dtype(dtype)


def _inclusive_by_default(call: dict[str, Any]) -> None:
    call["exclusive"] = bool(call["exclusive"])


for _name, _totals in (("cumsum", "sums"), ("cumprod", "products")):
    _summary = (
        f"Running {_totals} along an axis, or of the flattened tensor; `exclusive` ones start a place later."
    )
    define(_name, _scan, _summary, complete=_inclusive_by_default, layout=layout_rules.SAME_AXES)
