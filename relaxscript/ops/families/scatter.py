"""Ops that give a copy of a tensor with other values at some indices."""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, TensorType, TupleType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, indexing
from relaxscript.ops.families.index import require_within
from relaxscript.ops.kinds import Bool, Int, Kind, Str, Tensor, instance, to_expr
from relaxscript.ops.record import op
from relaxscript.ops.rules import (
    common_dtype,
    normal_axis,
    require_integer,
    require_rank,
    require_same,
    shape_text,
    with_plain_shape,
)


def _index_types(value: Expr) -> tuple[TensorType, ...]:
    return tuple(
        map(instance(TensorType), value.ty.fields if isinstance(value.ty, TupleType) else [value.ty])
    )


IndexTensors = Annotated[
    tuple[TensorType, ...], Kind("a tensor or a tuple of tensors", to_expr, True, _index_types)
]


@op("scatter_elements", indexing=indexing.along_axis, domains=[domains.indexes])
def scatter_elements(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: Int = 0,
    reduction: Str = "update",
) -> Type:
    """Each update put at its own position, but with its index along an axis.

    The reductions "add", "mul", "mean", "min" and "max" combine it with what is there.
    """
    if data.ndim == -1:
        return TensorType(None, data.dtype)
    require_rank(data.ndim, indices=indices, updates=updates)
    common_dtype(data=data, updates=updates)
    require_integer(indices=indices)
    for at, (count, given) in enumerate(zip(indices.dims or (), updates.dims or (), strict=False)):
        require_same(f"sizes at axis {at}", indices=count, updates=given)
    require_within(data, indices, normal_axis(axis, data.ndim))
    return with_plain_shape(data)


@op("scatter_nd", indexing=indexing.coordinates, domains=[domains.indexes])
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, reduction: Str = "update") -> Type:
    """Slices put at the coordinates that lie along the last axis of `indices`.

    The reductions "add", "mul", "min" and "max" combine them with what is there.
    """
    common_dtype(data=data, updates=updates)
    require_integer(indices=indices)
    if indices.ndim == 0:
        raise fault("rank-mismatch", "expected rank 1 or more for `indices`, found rank 0", blame=["indices"])
    if data.dims is not None and indices.dims and isinstance(depth := indices.dims[-1], int):
        if depth > data.ndim:
            message = f"expected coordinates of length {data.ndim} or less, the rank of `data`, found {depth}"
            raise fault("rank-mismatch", message, blame=["indices", "data"])
        wanted = (*indices.dims[:-1], *data.dims[depth:])
        if updates.ndim not in (-1, len(wanted)) or any(map(dims.differ, wanted, updates.dims or ())):
            message = f"expected shape {shape_text(wanted)} for `updates`, found {updates}"
            raise fault("shape-mismatch", message, blame=["updates", "indices"])
    return with_plain_shape(data)


@op("index_put", indexing=indexing.one_for_each_axis, domains=[domains.indexes])
def index_put(data: Tensor, indices: IndexTensors, values: Tensor, accumulate: Bool = False) -> Type:
    """The tensor after NumPy's `data[i, j, ...] = values`, or with the values added there."""
    common_dtype(data=data, values=values)
    for index in indices:
        require_integer(indices=index)
    if data.ndim not in (-1, len(indices)):
        message = f"expected {data.ndim} tensors of indices, one for each axis, found {len(indices)}"
        raise fault("rank-mismatch", message, blame=["indices", "data"])
    return with_plain_shape(data)
