"""Layers that only move elements: padding, pixel shuffle and flattening."""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import TensorType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Float, Int, Ints, Tensor, choice
from relaxscript.ops.record import op
from relaxscript.ops.traits import Sharing

PadMode = Annotated[str, choice("constant", "reflect", "replicate", "edge", "circular")]


@op("nn.pad", layout=layout_rules.PAD)
def pad(data: Tensor, pad_width: Ints, pad_mode: PadMode = "constant", pad_value: Float = 0.0) -> Type:
    """Adds elements before and after each axis, or removes them where the width is negative.

    `pad_width` is before and after the first axis, then the second, and so on. "edge" means "replicate".
    """
    if data.ndim < 0:
        raise fault("rank-mismatch", f"expected a known rank for `data`, found {data}", blame=["data"])
    if len(pad_width) != 2 * data.ndim:
        message = f"expected {2 * data.ndim} widths, two for each axis, found {len(pad_width)}"
        raise fault("bad-argument", message, blame=["pad_width", "data"])
    if data.dims is None:
        return TensorType(None, data.dtype, ndim=data.ndim)
    shape = [dims.total([size, *pad_width[2 * axis : 2 * axis + 2]]) for axis, size in enumerate(data.dims)]
    for axis, size in enumerate(shape):
        if isinstance(size, int) and size < 0:
            message = f"expected widths that leave axis {axis} a size of 0 or more, found {size}"
            raise fault("shape-mismatch", message, blame=["pad_width", "data"])
    return TensorType(shape, data.dtype)


@op("nn.pixel_shuffle")
def pixel_shuffle(data: Tensor, upscale_factor: Int) -> Type:
    """Turns channels into finer pixels: (..., C * r * r, H, W) becomes (..., C, H * r, W * r)."""
    if not 0 < upscale_factor < 2**31:
        message = f"expected a factor from 1 to {2**31 - 1}, found {upscale_factor}"
        raise fault("bad-argument", message, blame=["upscale_factor"])
    if data.ndim < 3:
        raise fault("rank-mismatch", f"expected rank 3 or more for `data`, found {data}", blame=["data"])
    if data.dims is None:
        return TensorType(None, data.dtype, ndim=data.ndim)
    *batch, channels, height, width = data.dims
    area = upscale_factor**2
    if dims.differ(channels % area, 0):
        message = f"expected channels that are a multiple of {area}, found {channels}"
        raise fault("shape-mismatch", message, blame=["data", "upscale_factor"])
    image = channels // area, height * upscale_factor, width * upscale_factor
    return TensorType([*batch, *map(dims.simplify, image)], data.dtype)


@op("nn.batch_flatten", sharing=Sharing.RESHAPE, domains=[domains.rearranges])
def batch_flatten(data: Tensor) -> Type:
    """Merges all axes but the first into one."""
    if data.ndim in (0, 1):
        raise fault("rank-mismatch", f"expected rank 2 or more for `data`, found {data}", blame=["data"])
    if data.ndim == 2:
        return data
    return TensorType(data.dims and (data.dims[0], dims.product(data.dims[1:])), data.dtype, ndim=2)
