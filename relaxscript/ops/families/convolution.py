"""Convolutions and their transposes, in one to three dimensions and any layout."""

from collections.abc import Callable
from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains
from relaxscript.ops.families.windows import SPATIAL, Window, per_axis, per_side, windows
from relaxscript.ops.kinds import DType, Int, Str, Tensor
from relaxscript.ops.layouts import TensorLayout, layout_of
from relaxscript.ops.record import define
from relaxscript.ops.rules import common_dtype

_Dims = tuple[Dim, ...]


def convolution_layouts(
    count: int, data_layout: str, kernel_layout: str, out_layout: str | None
) -> tuple[TensorLayout, TensorLayout, TensorLayout]:
    """Those of the data, the weight and the result. A plain weight is O, I, then the spatial axes."""
    axes = SPATIAL[count]
    return (
        layout_of(data_layout, f"NC{axes}", "data_layout"),
        layout_of(kernel_layout, f"OI{axes}", "kernel_layout"),
        layout_of(out_layout or data_layout, f"NC{axes}", "out_layout"),
    )


def _result(
    data: TensorType,
    weight: TensorType,
    groups: int,
    layouts: tuple[TensorLayout, TensorLayout, TensorLayout],
    out_dtype: str | None,
    plain_shape: Callable[[_Dims, _Dims], list[Dim]],
) -> Type:
    if groups < 1:
        raise fault("bad-argument", f"expected at least one group, found {groups}", blame=["groups"])
    image, filters = layouts[0].plain_dims(data), layouts[1].plain_dims(weight, "weight")
    dtype = out_dtype or common_dtype(data=data, weight=weight)
    if image is None or filters is None:
        return TensorType(None, dtype, ndim=layouts[2].rank)
    if any(isinstance(taps, int) and taps < 1 for taps in filters[2:]):
        raise fault(
            "shape-mismatch", f"expected a window that is not empty, found {weight}", blame=["weight"]
        )
    return TensorType(layouts[2].arrange(plain_shape(image, filters)), dtype)


def _check_channels(found: Dim, taken: Dim, divided: Dim, side: str, groups: int) -> None:
    if dims.differ(found, taken):
        grouped = f" in {groups} groups" if groups > 1 else ""
        message = f"expected {taken} channels in `data`, which `weight` takes{grouped}, found {found}"
        raise fault("shape-mismatch", message, blame=["data", "weight"])
    if dims.differ(divided % groups, 0):
        message = f"expected {side} channels that divide into {groups} groups, found {divided}"
        raise fault("shape-mismatch", message, blame=["weight", "groups"])


def _declare(count: int) -> None:
    axes = SPATIAL[count]

    def convolution(
        data: Tensor,
        weight: Tensor,
        strides: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        padding: Annotated[tuple[int, ...], per_side(count)] = (0,),
        dilation: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        groups: Int = 1,
        data_layout: Str = f"NC{axes}",
        kernel_layout: Str = f"OI{axes}",
        out_layout: Str | None = None,
        out_dtype: DType | None = None,
    ) -> Type:
        def plain_shape(image: _Dims, filters: _Dims) -> list[Dim]:
            _check_channels(image[1], filters[1] * groups, filters[0], "output", groups)
            sizes = map(Window.positions, windows(strides, dilation, padding), image[2:], filters[2:])
            return [image[0], filters[0], *sizes]

        layouts = convolution_layouts(count, data_layout, kernel_layout, out_layout)
        return _result(data, weight, groups, layouts, out_dtype, plain_shape)

    def transposed(
        data: Tensor,
        weight: Tensor,
        strides: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        padding: Annotated[tuple[int, ...], per_side(count)] = (0,),
        output_padding: Annotated[tuple[int, ...], per_axis(count, least=None)] = (0,),
        dilation: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        groups: Int = 1,
        data_layout: Str = f"NC{axes}",
        kernel_layout: Str = f"IO{axes}",
        out_layout: Str | None = None,
        out_dtype: DType | None = None,
    ) -> Type:
        def plain_shape(image: _Dims, filters: _Dims) -> list[Dim]:
            _check_channels(image[1], filters[1], filters[1], "input", groups)
            if any(extra >= stride for extra, stride in zip(output_padding, strides, strict=True)):
                message = f"expected output padding below the strides {list(strides)}"
                raise fault(
                    "bad-argument", f"{message}, found {list(output_padding)}", blame=["output_padding"]
                )
            sizes = map(
                Window.covered, windows(strides, dilation, padding), image[2:], filters[2:], output_padding
            )
            return [image[0], filters[0] * groups, *sizes]

        layouts = convolution_layouts(count, data_layout, kernel_layout, out_layout)
        return _result(data, weight, groups, layouts, out_dtype, plain_shape)

    options: dict[str, Any] = {
        "follows": {"out_layout": "data_layout"},
        "layout_attribute": "data_layout",
        "domains": [domains.filters],
    }
    meaning = f"Slides {count}-D filters over the data, and sums the products at each position."
    define(f"nn.conv{count}d", convolution, meaning, **options)
    meaning = (
        f"Adds up a copy of the {count}-D filters for each element, scaled by it: convolution's gradient."
    )
    define(f"nn.conv{count}d_transpose", transposed, meaning, **options)


for _count in SPATIAL:
    _declare(_count)
