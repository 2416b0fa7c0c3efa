"""Ops that gather elements by a tensor of indices."""

from collections.abc import Sequence
from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, PrimType, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, indexing, layout_rules
from relaxscript.ops.kinds import Int, Kind, Scalar, Tensor, Tensors, choice, instance, to_expr
from relaxscript.ops.record import op
from relaxscript.ops.rules import (
    broadcast,
    normal_axis,
    require_at_least,
    require_dtype,
    require_integer,
    require_rank,
    require_same,
)


def _as_tensor(value: Expr) -> TensorType:
    ty = instance(TensorType | PrimType)(value.ty)
    return ty if isinstance(ty, TensorType) else TensorType((), ty.dtype)


TensorOrScalar = Annotated[TensorType, Kind("a tensor or a scalar", to_expr, True, _as_tensor)]


def _index_shape(indices: Sequence[TensorType]) -> tuple[Dim, ...] | None:
    """The shape that several tensors of indices broadcast to, if known."""
    if not indices:
        raise fault("bad-argument", "expected at least one tensor, found an empty tuple", blame=["indices"])
    for index in indices:
        require_integer(indices=index)
    shapes = {f"indices[{at}]": index.dims for at, index in enumerate(indices) if index.dims is not None}
    shape = broadcast(**shapes) if shapes else None
    return shape if len(shapes) == len(indices) else None


def require_within(data: TensorType, indices: TensorType, axis: int) -> None:
    """Require `indices` to be no larger than `data` along every axis but the one that is indexed."""
    for at, (size, used) in enumerate(zip(data.dims or (), indices.dims or (), strict=False)):
        if at != axis and (dims.difference(used, size) or 0) > 0:
            message = f"expected at most {size} at axis {at} of `indices`, like `data`, found {used}"
            raise fault("shape-mismatch", message, blame=["indices", "data"])


@op(
    "take",
    indexing=indexing.along_axis,
    layout=layout_rules.TAKE,
    domains=[domains.rearranges, domains.indexes],
)
def take(
    x: Tensor,
    indices: TensorOrScalar,
    axis: Int | None = None,
    mode: Annotated[str, choice("fast", "wrap", "clip", "nan")] = "fast",
) -> Type:
    """The slices at these indices along an axis; `mode` says what an index out of range gives."""
    require_integer(indices=indices)
    if axis is None and x.ndim != 1:
        message = f"expected rank 1 for `x` when there is no axis, found {x}"
        raise fault("rank-mismatch", message, blame=["x"], help="give `axis`, or flatten it first")
    if -1 in (x.ndim, indices.ndim):
        return TensorType(None, x.dtype)
    along = normal_axis(axis or 0, x.ndim)
    if x.dims is None or indices.dims is None:
        return TensorType(None, x.dtype, ndim=x.ndim + indices.ndim - 1)
    return TensorType((*x.dims[:along], *indices.dims, *x.dims[along + 1 :]), x.dtype)


@op("gather_elements", indexing=indexing.along_axis, domains=[domains.rearranges, domains.indexes])
def gather_elements(data: Tensor, indices: Tensor, axis: Int = 0) -> Type:
    """For each index, the element at its own position but with that index along an axis."""
    require_integer(indices=indices)
    if -1 in (data.ndim, indices.ndim):
        return TensorType(None, data.dtype)
    require_rank(data.ndim, indices=indices)
    require_within(data, indices, normal_axis(axis, data.ndim))
    return TensorType(indices.shape, data.dtype, ndim=indices.ndim)


@op("gather_nd", indexing=indexing.coordinates, domains=[domains.rearranges, domains.indexes])
def gather_nd(data: Tensor, indices: Tensor, batch_dims: Int = 0) -> Type:
    """The slices at the coordinates that lie along the last axis of `indices`, after shared batch axes."""
    require_at_least(0, batch_dims=batch_dims)
    require_dtype("int64", indices=indices)
    if -1 in (data.ndim, indices.ndim):
        return TensorType(None, data.dtype)
    if batch_dims >= indices.ndim:
        message = f"expected rank {batch_dims + 1} or more for `indices`, found {indices}"
        raise fault("rank-mismatch", message, blame=["indices", "batch_dims"])
    if indices.dims is None or not isinstance(depth := indices.dims[-1], int):
        return TensorType(None, data.dtype)
    used = batch_dims + depth
    if used > data.ndim:
        message = f"expected rank {used} or more for `data`, for coordinates of length {depth}, found {data}"
        raise fault("rank-mismatch", message, blame=["data", "indices"])
    if data.dims is None:
        return TensorType(None, data.dtype, ndim=indices.ndim - 1 + data.ndim - used)
    for axis in range(batch_dims):
        require_same("batch sizes", data=data.dims[axis], indices=indices.dims[axis])
    return TensorType((*indices.dims[:-1], *data.dims[used:]), data.dtype)


@op("index_tensor", indexing=indexing.one_for_each_axis, domains=[domains.indexes])
def index_tensor(data: Tensor, indices: Tensors) -> Type:
    """NumPy's `data[i, j, ...]`, with a tensor of indices for each of the first axes."""
    shape = _index_shape(indices)
    if -1 < data.ndim < len(indices):
        message = f"expected at most {data.ndim} tensors of indices, one for an axis, found {len(indices)}"
        raise fault("rank-mismatch", message, blame=["indices", "data"])
    if shape is None or data.ndim == -1:
        return TensorType(None, data.dtype)
    whole = data.dims and (*shape, *data.dims[len(indices) :])
    return TensorType(whole, data.dtype, ndim=len(shape) + data.ndim - len(indices))


@op("one_hot", domains=[domains.below_depth])
def one_hot(indices: Tensor, on_value: Scalar, off_value: Scalar, depth: Int, axis: Int = -1) -> Type:
    """A new axis of size `depth` that holds `on_value` at each index and `off_value` elsewhere."""
    require_integer(indices=indices)
    require_at_least(1, depth=depth)
    if on_value.dtype != off_value.dtype:
        message = (
            f"expected one dtype, found {on_value.dtype} for `on_value` and {off_value.dtype} for `off_value`"
        )
        raise fault("dtype-mismatch", message, blame=["off_value", "on_value"])
    if indices.ndim == -1:
        return TensorType(None, on_value.dtype)
    along = normal_axis(axis, indices.ndim + 1)
    if indices.dims is None:
        return TensorType(None, on_value.dtype, ndim=indices.ndim + 1)
    return TensorType((*indices.dims[:along], depth, *indices.dims[along:]), on_value.dtype)
