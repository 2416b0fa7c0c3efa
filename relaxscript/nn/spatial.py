"""Ops on images, in any order of N, C and the spatial axes. A result has the order of its input."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe
from relaxscript.nn import axes
from relaxscript.nn.tensor import Tensor, call
from relaxscript.ops.families.windows import Window, per_axis, per_side, windows
from relaxscript.ops.kinds import Kind, Unexpected

# One for all spatial axes, or one for each, as (H, W) whatever the order.
Steps: TypeAlias = int | Sequence[int]


def _layout(op: str, x: Tensor, plain: str, stated: str | None = None) -> str:
    """The order of an image, which is `stated` or else `plain` if its axes have no names."""
    layout = x.order or stated or plain
    if stated not in (None, layout):
        raise fault(
            "bad-layout", f"{op}: the layout is given as {stated}, but the tensor's order is {layout}"
        )
    axes.require_same_axes(layout, plain, op)
    if x.ndim != len(layout):
        raise fault("rank-mismatch", f"{op}: expected the {len(layout)} axes {layout}, found {x}")
    return layout


def _upright(order: str) -> str:
    """The order with H before W. TVM compiles a convolution in any other to wrong values."""
    spatial = iter(sorted(axes.without(order, "NCOI")))
    return "".join(axis if axis in "NCOI" else next(spatial) for axis in order)


def _convolve(
    op: str, x: Tensor, weight: Tensor, bias: Tensor | None, layout: str, name: str, **attrs: Any
) -> Tensor:
    if x.order is not None and x.order != _upright(x.order):
        upright = x.transpose(_upright(x.order))
        return _convolve(op, upright, weight, bias, _upright(layout), name, **attrs).transpose(x.order)
    if weight.order is not None:
        # WebDNN calls a filter's output and input channels N and C.
        kernel = weight.order.replace("N", "O").replace("C", "I")
        axes.require_same_axes(kernel, "OI" + axes.without(layout, "NC"), f"{op}'s weight")
        attrs["kernel_layout"] = _upright(kernel)
        weight = weight.named(kernel).transpose(_upright(kernel))
    result = call(op, x, weight, data_layout=layout, name="lv" if bias else name, order=x.order, **attrs)
    if bias is None:
        return result
    column = bias.reshape([-1 if axis == "C" else 1 for axis in layout], name="lv")
    return call("add", result, column, name=name, order=x.order)


def _convolution(op: str, plain: str) -> Callable[..., Tensor]:
    def convolve(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Steps = 1,
        padding: Steps = 0,
        dilation: Steps = 1,
        groups: int = 1,
        data_layout: str | None = None,
        name: str = op,
    ) -> Tensor:
        """A weight without names is in the order O, I and the spatial axes."""
        attrs = {"strides": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return _convolve(f"nn.{op}", x, weight, bias, _layout(op, x, plain, data_layout), name, **attrs)

    convolve.__name__ = convolve.__qualname__ = op
    return convolve


conv1d = _convolution("conv1d", "NCW")
conv2d = _convolution("conv2d", "NCHW")
conv3d = _convolution("conv3d", "NCDHW")


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Steps = 1,
    padding: Steps = 0,
    output_padding: Steps = 0,
    dilation: Steps = 1,
    groups: int = 1,
    name: str = "conv1d_transpose",
) -> Tensor:
    """A weight without names is in the order IOW."""
    return _convolve(
        "nn.conv1d_transpose", x, weight, bias, _layout("conv1d_transpose", x, "NCW"), name,
        strides=stride, padding=padding, output_padding=output_padding, dilation=dilation, groups=groups,
    )  # fmt: skip


def _pool(op: str, x: Tensor, *args: Any, name: str) -> Tensor:
    return call(f"nn.{op}", x, *args, layout=_layout(op, x, "NCHW"), name=name, order=x.order)


def max_pool2d(
    x: Tensor,
    kernel_size: Steps,
    stride: Steps | None = None,
    padding: Steps = 0,
    dilation: Steps = 1,
    ceil_mode: bool = False,
    name: str = "max_pool2d",
) -> Tensor:
    """The largest element of each window. By default the windows lie side by side."""
    stride = kernel_size if stride is None else stride
    return _pool("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode, name=name)


def avg_pool2d(
    x: Tensor,
    kernel_size: Steps,
    stride: Steps | None = None,
    padding: Steps = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    name: str = "avg_pool2d",
) -> Tensor:
    """The mean of each window. By default the windows lie side by side."""
    stride = kernel_size if stride is None else stride
    return _pool("avg_pool2d", x, kernel_size, stride, padding, 1, ceil_mode, count_include_pad, name=name)


def adaptive_avg_pool2d(x: Tensor, output_size: Steps, name: str = "adaptive_avg_pool2d") -> Tensor:
    """The means of windows that are sized to give `output_size`."""
    return _pool("adaptive_avg_pool2d", x, output_size, name=name)


def _read(op: str, what: str, kind: Kind, value: Any) -> tuple[int, ...]:
    try:
        return kind.convert(value)  # type: ignore[no-any-return]
    except Unexpected:
        message = f"{op}: expected {kind.description} for `{what}`, found {describe(value)}"
        raise fault("bad-argument", message) from None


def _pair(op: str, what: str, value: Any) -> Sequence[Any]:
    """For H and for W, from one value or two. Unlike steps, these need not be integers."""
    if isinstance(value, Sequence) and len(value) != 2:
        raise fault("bad-argument", f"{op}: expected H and W as `{what}`, found {value!r}")
    return value if isinstance(value, Sequence) else [value] * 2


def _windows(
    op: str, size: Steps, stride: Steps, padding: Steps, dilation: Steps
) -> list[tuple[str, int, Window]]:
    """For H and for W: the axis, the number of taps, and how the window moves."""
    sides = _read(op, "padding", per_side(2), padding)
    if min(sides) < 0:
        raise fault("bad-argument", f"{op}: expected no negative padding, found {padding}")
    steps = {"kernel_size": size, "stride": stride, "dilation": dilation}
    taps, strides, gaps = (_read(op, what, per_axis(2), value) for what, value in steps.items())
    return list(zip("HW", taps, windows(strides, gaps, sides), strict=True))


def _padded(x: Tensor, axis: str, before: int, after: int) -> Tensor:
    widths = [width if name == axis else 0 for name in x.shape_dict for width in (before, after)]
    return call("nn.pad", x, widths, order=x.order) if before or after else x


def _sliced(x: Tensor, axis: str, start: Dim, count: Dim, step: int = 1) -> Tensor:
    stop = dims.simplify(start + (count - 1) * step + 1)
    place = axes.position(x.order, axis)
    return call("strided_slice", x, [place], [start], [stop], [step], assume_inbound=True, order=x.order)


def im2col(
    x: Tensor, kernel_size: Steps, stride: Steps = 1, padding: Steps = 0, dilation: Steps = 1
) -> Tensor:
    """Each window as one pixel, whose channels run over the window's row, its column and then C."""
    image = x.named(layout := _layout("im2col", x, "NCHW"))
    for axis, taps, window in reversed(_windows("im2col", kernel_size, stride, padding, dilation)):
        padded = image.shape_dict[axis] + window.before + window.after
        if isinstance(padded, int) and padded < window.span(taps):
            message = f"im2col: a window of {window.span(taps)} does not fit along {axis}, of size {padded}"
            raise fault("shape-mismatch", message)
        count = window.positions(image.shape_dict[axis], taps)
        image = _padded(image, axis, window.before, window.after)
        parts = [_sliced(image, axis, tap * window.dilation, count, window.stride) for tap in range(taps)]
        image = call("concat", parts, layout.index("C"), order=layout)
    return image.named(x.order)


def col2im(
    x: Tensor,
    kernel_size: Steps,
    stride: Steps = 1,
    padding: Steps = 0,
    dilation: Steps = 1,
    output_size: Dim | Sequence[Dim] | None = None,
) -> Tensor:
    """Adds the windows of `im2col` back into an image of `output_size`, or the smallest that has them."""
    image = x.named(_layout("col2im", x, "NCHW"))
    sliding = _windows("col2im", kernel_size, stride, padding, dilation)
    channels, area = image.shape_dict["C"], sliding[0][1] * sliding[1][1]
    if dims.differ(channels % area, 0):
        raise fault("shape-mismatch", f"col2im: expected a multiple of {area} along C, found {channels}")
    sizes = None if output_size is None else _pair("col2im", "output_size", output_size)
    for index, (axis, taps, window) in enumerate(sliding):
        count = image.shape_dict[axis]
        size = window.covered(count, taps, 0) if sizes is None else sizes[index]
        if dims.differ(fitting := window.positions(size, taps), count):
            message = f"col2im: a size of {size} has {fitting} windows along {axis}, but there are {count}"
            raise fault("shape-mismatch", message)
        image = _spread(image, axis, window.stride)
        channels, reach = dims.simplify(channels // taps), window.span(taps) - 1
        shifted = (
            _padded(_sliced(image, "C", tap * channels, channels), axis, shift, reach - shift)
            for tap, shift in enumerate(range(0, reach + 1, window.dilation))
        )
        image = _sliced(reduce(Tensor.__add__, shifted), axis, window.before, size)
    return image.named(x.order)


def _spread(x: Tensor, axis: str, step: int) -> Tensor:
    """With `step - 1` zeros after each element along the axis."""
    if step == 1:
        return x
    column = x.expand_dims("Z", axes.position(x.order, axis) + 1)
    return _padded(column, "Z", 0, step - 1).combine_axes(axis + "Z", axis)


def local_response_normalization(
    x: Tensor, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75
) -> Tensor:
    """`x / (k + alpha * s) ** beta`, where `s` sums the squares within `n // 2` channels on either side."""
    op = "local_response_normalization"
    reach = _read(op, "n", per_axis(1), n)[0] // 2
    image = x if x.order else x.named(_layout(op, x, "NCHW"))
    channels = image.shape[axes.position(image.order, "C")]
    squares = _padded(call("square", image, order=image.order), "C", reach, reach)
    total = reduce(Tensor.__add__, (_sliced(squares, "C", at, channels) for at in range(2 * reach + 1)))
    return (image / (total * alpha + k) ** beta).named(x.order)


def interpolate(
    x: Tensor,
    size: Dim | Sequence[Dim] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    data_layout: str | None = None,
    name: str = "interpolate",
) -> Tensor:
    """Resize an image as PyTorch does, in the mode "nearest", "bilinear" or "bicubic"."""
    layout = _layout("interpolate", x, "NCHW", data_layout)
    if (size is None) == (scale_factor is None):
        raise fault("bad-argument", "interpolate: expected either `size` or `scale_factor`")
    if scale_factor is not None:
        factors = _pair("interpolate", "scale_factor", scale_factor)
        size = [_scaled(x.shape[layout.index(axis)], by) for axis, by in zip("HW", factors, strict=True)]
    if mode == "nearest":
        # The op's default rounding, which TVM's front end keeps, would repeat pixels unevenly.
        method, grid, rounding = "nearest_neighbor", "asymmetric", "floor"
    elif mode in ("bilinear", "bicubic"):
        method, grid, rounding = mode[2:], "align_corners" if align_corners else "half_pixel", "round"
    else:
        raise fault("bad-argument", f"interpolate: expected nearest, bilinear or bicubic, found {mode!r}")
    attrs = {"method": method, "coordinate_transformation_mode": grid, "rounding_method": rounding}
    return call("image.resize2d", x, size, layout=layout, name=name, order=x.order, **attrs)


def _scaled(size: Dim, factor: float) -> Dim:
    if not (isinstance(factor, int | float | np.number) and 0 < factor < math.inf):
        raise fault("bad-argument", f"interpolate: expected a positive factor, found {describe(factor)}")
    if isinstance(size, int):
        return int(size * factor)
    if factor % 1:
        raise fault(
            "bad-argument", f"interpolate: expected a whole factor for the size {size}, found {factor}"
        )
    return size * int(factor)
