"""Maximum, average and adaptive pooling, in one to three dimensions and any layout."""

from collections.abc import Callable
from typing import Annotated

from relaxscript.ir import TensorType, Type
from relaxscript.ops.families.windows import SPATIAL, Window, per_axis, per_side, windows
from relaxscript.ops.kinds import Bool, Str, Tensor
from relaxscript.ops.layouts import TensorLayout, layout_of
from relaxscript.ops.record import define

FOLLOWS = {"out_layout": "layout"}


def pool_layouts(count: int, layout: str, out_layout: str | None) -> tuple[TensorLayout, TensorLayout]:
    plain = f"NC{SPATIAL[count]}"
    return layout_of(layout, plain), layout_of(out_layout or layout, plain, "out_layout")


def _sliding(count: int, includes_padding: bool) -> Callable[..., Type]:
    def rule(
        data: Tensor,
        pool_size: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        strides: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        padding: Annotated[tuple[int, ...], per_side(count)] = (0,),
        dilation: Annotated[tuple[int, ...], per_axis(count)] = (1,),
        ceil_mode: Bool = False,
        count_include_pad: Bool = includes_padding,
        layout: Str = f"NC{SPATIAL[count]}",
        out_layout: Str | None = None,
    ) -> Type:
        source, target = pool_layouts(count, layout, out_layout)
        shape = source.plain_dims(data)
        if shape is None:
            return TensorType(None, data.dtype, ndim=target.rank)
        positions = Window.positions_rounded_up if ceil_mode else Window.positions
        sizes = map(positions, windows(strides, dilation, padding), shape[2:], pool_size)
        return TensorType(target.arrange([*shape[:2], *sizes]), data.dtype)

    return rule


def _adaptive(count: int) -> Callable[..., Type]:
    def rule(
        data: Tensor,
        output_size: Annotated[tuple[int, ...], per_axis(count, least=0)] | None = None,
        layout: Str = f"NC{SPATIAL[count]}",
        out_layout: Str | None = None,
    ) -> Type:
        source, target = pool_layouts(count, layout, out_layout)
        shape = source.plain_dims(data)
        if shape is not None:
            return TensorType(target.arrange([*shape[:2], *(output_size or shape[2:])]), data.dtype)
        if data.shape is not None and source == target and output_size is None:
            return data
        return TensorType(None, data.dtype, ndim=target.rank)

    return rule


for _count in SPATIAL:
    for _name, _rule, _meaning in (
        ("max", _sliding(_count, False), "The largest element of each {}-D window."),
        # TVM counts the padding by default in one and three dimensions, and not in two.
        ("avg", _sliding(_count, _count != 2), "The mean of each {}-D window."),
        (
            "adaptive_avg",
            _adaptive(_count),
            "The means of {}-D windows that are sized to give `output_size`.",
        ),
    ):
        define(
            f"nn.{_name}_pool{_count}d",
            _rule,
            _meaning.format(_count),
            follows=FOLLOWS,
            layout_attribute="layout",
        )
