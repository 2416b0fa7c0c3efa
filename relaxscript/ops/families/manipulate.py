"""Ops that give one tensor another shape or order."""

from collections.abc import Callable
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, ShapeExpr, TensorType, Type, Var
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Int, Ints, Shape, Tensor
from relaxscript.ops.record import op
from relaxscript.ops.rules import (
    known_dims,
    normal_axes,
    normal_axis,
    require_at_least,
    require_dtype,
    require_known_rank,
    require_rank,
    require_same,
    require_sizes,
    shape_text,
    shaped,
    with_plain_shape,
)
from relaxscript.ops.traits import Sharing


def _resolve_shape(stored: dict[str, Any]) -> None:
    """Put in the sizes that 0 and -1 stand for."""
    if not isinstance(stored["shape"], ShapeExpr):
        return
    target = list(stored["shape"].values)
    if 0 not in target and -1 not in target:
        return
    if target.count(-1) > 1:
        raise fault("bad-argument", f"expected at most one -1, found {shape_text(target)}", blame=["shape"])
    source = known_dims(stored["x"].ty)
    if source is None:
        message = f"a size of 0 or -1 needs the dimensions of `x`, found {stored['x'].ty}"
        raise fault("shape-mismatch", message, blame=["shape", "x"], help="name them with R.match_cast")
    copied = [source[axis] if dim == 0 and axis < len(source) else dim for axis, dim in enumerate(target)]
    # For an empty tensor a 0 may be a real size, such as one that -1 stood for.
    if 0 in source and 0 not in copied and -1 not in copied:
        return
    if -1 in copied:
        rest = dims.product(dim for dim in copied if dim != -1)
        if rest == 0:
            message = f"-1 could be any size beside a 0, in {shape_text(copied)}"
            raise fault("shape-mismatch", message, blame=["shape"])
        total = dims.product(source)
        if isinstance(total, int) and isinstance(rest, int) and total % rest:
            message = f"expected a multiple of {rest} elements for {shape_text(target)}, found {total} in `x`"
            raise fault("shape-mismatch", message, blame=["shape", "x"])
        copied[copied.index(-1)] = dims.simplify(total // rest)
    stored["shape"] = ShapeExpr(tuple(copied))


@op("reshape", complete=_resolve_shape, sharing=Sharing.RESHAPE, domains=[domains.rearranges])
def reshape(x: Tensor, shape: Shape) -> Type:
    """The same elements in another shape, where -1 stands for what is left and 0 keeps that axis's size."""
    source, target = known_dims(x), require_sizes(shape)
    if target is None:
        return shaped(shape, x.dtype)
    if source is not None and dims.differ(have := dims.product(source), want := dims.product(target)):
        message = (
            f"expected a shape of {have} elements, like {shape_text(source)},"
            f" found {shape_text(target)} with {want}"
        )
        raise fault("shape-mismatch", message, blame=["shape", "x"])
    return TensorType(target, x.dtype)


@op("flatten", sharing=Sharing.RESHAPE, domains=[domains.rearranges])
def flatten(x: Tensor) -> Type:
    """All elements along one axis."""
    if x.ndim == 1:
        return x
    source = x.dims if x.ndim else ()
    return TensorType(None if source is None else [dims.product(source)], x.dtype, ndim=1)


@op("permute_dims", sharing=Sharing.TRANSPOSE, domains=[domains.rearranges])
def permute_dims(x: Tensor, axes: Ints | None = None) -> Type:
    """The axes in the given order, or reversed."""
    if axes is not None:
        require_known_rank(x=x)
    if axes is not None and x.ndim not in (-1, len(axes)):
        message = f"expected {x.ndim} axes, one for each of `x`, found {list(axes)}"
        raise fault("rank-mismatch", message, blame=["axes", "x"])
    order = tuple(reversed(range(x.ndim))) if axes is None else normal_axes(axes, len(axes), "axes")
    if x.ndim != -1 and order == tuple(range(x.ndim)):
        return x
    return TensorType(x.dims and [x.dims[axis] for axis in order], x.dtype, ndim=x.ndim)


@op("expand_dims", sharing=Sharing.RESHAPE, domains=[domains.rearranges])
def expand_dims(x: Tensor, axis: Ints) -> Type:
    """New axes of size 1, at these places in the result."""
    if not axis or x.ndim == -1:
        return x if not axis else with_plain_shape(x)
    rank = x.ndim + len(axis)
    added = normal_axes(axis, rank)
    if x.dims is None:
        return TensorType(None, x.dtype, ndim=rank)
    kept = iter(x.dims)
    return TensorType([1 if place in added else next(kept) for place in range(rank)], x.dtype)


@op("squeeze", sharing=Sharing.RESHAPE, layout=layout_rules.SQUEEZE, domains=[domains.rearranges])
def squeeze(x: Tensor, axis: Ints | None = None) -> Type:
    """Without those of the given axes, or of all axes, whose size is 1."""
    if axis == ():
        return x
    source = known_dims(x)
    if x.ndim == -1:
        return TensorType(None, x.dtype)
    if axis is None:
        if source is None or not all(isinstance(dim, int) for dim in source):
            return TensorType(None, x.dtype)
        kept = [dim for dim in source if dim != 1]
    else:
        chosen = normal_axes(axis, x.ndim)
        if source is None:
            return TensorType(None, x.dtype, ndim=x.ndim - len(chosen))
        # A symbolic size is taken to be 1.
        kept = [dim for at, dim in enumerate(source) if at not in chosen or dims.differ(dim, 1)]
    if len(kept) == x.ndim:
        return x
    if isinstance(x.shape, Var):
        return TensorType(None, x.dtype, ndim=-1 if axis is None else len(kept))
    return TensorType(kept, x.dtype)


@op("broadcast_to", sharing=Sharing.STRIDED, converts=True, domains=[domains.rearranges])
def broadcast_to(x: Tensor, shape: Shape) -> Type:
    """The tensor repeated along new leading axes and along its axes of size 1."""
    source, target = known_dims(x), require_sizes(shape)
    result = shaped(shape, x.dtype)
    if -1 < result.ndim < x.ndim:
        message = f"expected a shape of rank {x.ndim} or more, like `x`, found rank {result.ndim}"
        raise fault("rank-mismatch", message, blame=["shape", "x"])
    if source and target and (clash := _clash(source, target, dims.differ)):
        message = f"cannot broadcast {shape_text(source)} to {shape_text(target)}: {clash}"
        raise fault("shape-mismatch", message, blame=["shape", "x"])
    return result


def _clash(small: tuple[Dim, ...], large: tuple[Dim, ...], differ: Callable[[Dim, Dim], bool]) -> str | None:
    """Why one shape cannot be broadcast to another, if there is a reason."""
    for back, (have, want) in enumerate(zip(reversed(small), reversed(large), strict=False), 1):
        if have != 1 and differ(have, want):
            return f"expected {want} or 1 at axis {-back}, found {have}"
    return None


def _require_collapsible(data: TensorType, target: tuple[Dim, ...] | None, name: str) -> None:
    source = known_dims(data)
    # Sizes must be provably equal, or whether to sum would depend on the variables.
    if source and target and (clash := _clash(target, source, lambda a, b: not dims.equal(a, b))):
        message = f"cannot collapse {shape_text(source)} to {shape_text(target)}: {clash}"
        raise fault("shape-mismatch", message, blame=[name, "data"])


@op("collapse_sum_like")
def collapse_sum_like(data: Tensor, collapse_target: Tensor) -> Type:
    """Sums that undo a broadcast from another tensor's shape."""
    _require_collapsible(data, known_dims(collapse_target), "collapse_target")
    return TensorType(collapse_target.shape, data.dtype, ndim=collapse_target.ndim)


@op("collapse_sum_to")
def collapse_sum_to(data: Tensor, shape: Shape) -> Type:
    """Sums that undo a broadcast from a shape."""
    _require_collapsible(data, require_sizes(shape), "shape")
    return shaped(shape, data.dtype)


@op("repeat", layout=layout_rules.SAME_AXES, domains=[domains.rearranges])
def repeat(data: Tensor, repeats: Int, axis: Int | None = None) -> Type:
    """Each element several times in a row, along an axis or in the flattened tensor."""
    require_at_least(0, repeats=repeats)
    if axis is None:
        size = None if data.dims is None else [dims.product([*data.dims, repeats])]
        return TensorType(size, data.dtype, ndim=1)
    if data.ndim != -1:
        axis = normal_axis(axis, data.ndim)
    if data.dims is None:
        return data if repeats == 1 else with_plain_shape(data)
    return TensorType(
        [dims.simplify(dim * repeats) if at == axis else dim for at, dim in enumerate(data.dims)], data.dtype
    )


@op("tile", layout=layout_rules.TILE, domains=[domains.rearranges])
def tile(data: Tensor, repeats: Ints) -> Type:
    """The whole tensor several times over, with a count for each of the last axes."""
    require_at_least(0, repeats=min(repeats, default=0))
    if data.ndim == -1:
        return TensorType(None, data.dtype)
    rank = max(data.ndim, len(repeats))
    if data.dims is None:
        return data if rank == data.ndim and set(repeats) <= {1} else TensorType(None, data.dtype, ndim=rank)
    pairs = zip((1,) * (rank - data.ndim) + data.dims, (1,) * (rank - len(repeats)) + repeats, strict=True)
    return TensorType(map(dims.product, pairs), data.dtype)


@op("flip", sharing=Sharing.STRIDED, layout=layout_rules.SAME_AXES, domains=[domains.rearranges])
def flip(data: Tensor, axis: Int) -> Type:
    """The elements in reverse order along an axis."""
    if data.ndim != -1:
        normal_axis(axis, data.ndim)
    return data


@op("reverse_sequence", domains=[domains.needs(domains.POSITIVE, 1)])
def reverse_sequence(data: Tensor, seq_lengths: Tensor, seq_axis: Int = 1, batch_axis: Int = 0) -> Type:
    """Each sequence of a batch with its first `seq_lengths` elements reversed."""
    require_rank(1, seq_lengths=seq_lengths)
    require_dtype("int32", "int64", seq_lengths=seq_lengths)
    if data.ndim != -1:
        batch = normal_axis(batch_axis, data.ndim, "batch_axis")
        if normal_axis(seq_axis, data.ndim, "seq_axis") == batch:
            message = f"expected two different axes, found axis {batch} twice"
            raise fault("bad-axis", message, blame=["seq_axis", "batch_axis"])
        if data.dims and seq_lengths.dims:
            require_same("batch sizes", data=data.dims[batch], seq_lengths=seq_lengths.dims[0])
    return data
