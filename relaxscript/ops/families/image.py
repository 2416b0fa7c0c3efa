"""Ops that resample images and volumes."""

from collections.abc import Callable
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, PrimExpr, ShapeExpr, ShapeType, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops.kinds import (
    Bool,
    DType,
    Float,
    Int,
    Kind,
    Str,
    Tensor,
    instance,
    sequence,
    to_float,
    to_shape,
)
from relaxscript.ops.layouts import layout_of
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import require_rank, require_sizes, shaped


def plain_order(rank: int) -> str:
    """NCHW or NCDHW, for 2 or 3 spatial axes."""
    return "NC" + "DHW"[-rank:]


def _size(rank: int) -> Kind:
    """A shape, for which one size may stand."""

    def convert(value: Any) -> Expr:
        value = (value,) if isinstance(value, int | PrimExpr) else value
        return to_shape(value * rank if isinstance(value, tuple | list) and len(value) == 1 else value)

    return Kind("a shape", convert, True, lambda size: size if instance(ShapeType)(size.ty) else None)


def _spatial_dims(size: Expr, *ranks: int) -> tuple[Dim, ...] | None:
    if shaped(size, None).ndim not in ranks:
        message = f"expected {' or '.join(map(str, ranks))} sizes, one for each spatial axis, found {size.ty}"
        raise fault("rank-mismatch", message, blame=["size"])
    require_sizes(size, "size")
    return size.values if isinstance(size, ShapeExpr) else None


def _resize(rank: int, rounding: str) -> Callable[..., Type]:
    plain, whole = plain_order(rank), (0.0,) * 2 * rank
    region = Kind(f"a number or {2 * rank} numbers", sequence(to_float, 2 * rank))

    def rule(
        data: Tensor,
        size: Annotated[Expr, _size(rank)],
        roi: Annotated[tuple[float, ...], region] | None = whole,
        layout: Str = plain,
        method: Str = "linear",
        coordinate_transformation_mode: Str = "half_pixel",
        rounding_method: Str = rounding,
        cubic_alpha: Float = -0.75,
        cubic_exclude: Int = 0,
        extrapolation_value: Float = 0.0,
        out_dtype: DType | None = None,
    ) -> Type:
        spatial, order = _spatial_dims(size, rank), layout_of(layout, plain)
        source = order.plain_dims(data)
        shape = order.arrange((*source[:2], *spatial)) if source and spatial else None
        return TensorType(shape, out_dtype or data.dtype, ndim=order.rank)

    return rule


def _default_region(rank: int) -> Callable[[dict[str, Any]], None]:
    return lambda stored: stored.update(roi=stored["roi"] or (0.0,) * 2 * rank)


for _rank, _what, _rounding in ((2, "Images", "round"), (3, "Volumes", "")):
    define(
        f"image.resize{_rank}d",
        _resize(_rank, _rounding),
        f'{_what} scaled to a size, by the method "nearest_neighbor", "linear" or "cubic".',
        complete=_default_region(_rank),
        layout_attribute="layout",
    )


@op("image.grid_sample")
def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: Str = "bilinear",
    layout: Str = "NCHW",
    padding_mode: Str = "zeros",
    align_corners: Bool = False,
) -> Type:
    """Images read at the points of a grid of shape (N, 2, H, W), which holds x and y from -1 to 1."""
    rank = 3 if "D" in layout else 2
    order = layout_of(layout, plain_order(rank))
    source = order.plain_dims(data)
    require_rank(rank + 2, grid=grid)
    shape = order.arrange((*source[:2], *grid.dims[2:])) if source and grid.dims else None
    return TensorType(shape, data.dtype, ndim=order.rank)


@op("image.affine_grid")
def affine_grid(data: Tensor, size: Annotated[Expr, _size(2)], align_corners: Bool = True) -> Type:
    """The grids for `image.grid_sample` that a batch of affine matrices gives."""
    spatial, rank = _spatial_dims(size, 2, 3), shaped(size, None).ndim
    require_rank(3, data=data)
    if data.dims and any(map(dims.differ, data.dims[1:], (rank, rank + 1))):
        message = f"expected matrices of {rank} by {rank + 1} for {rank} spatial axes, found {data}"
        raise fault("shape-mismatch", message, blame=["data", "size"])
    shape = (data.dims[0], rank, *spatial) if data.dims and spatial else None
    return TensorType(shape, data.dtype, ndim=rank + 2)
