"""What `bind` does ahead of time with the fixed operands of an op whose data is not fixed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from relaxscript.interpreter.kernels.products import prefers_transposed
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Call, TensorType
from relaxscript.ops import get
from relaxscript.ops.families.convolution import convolution_layouts
from relaxscript.ops.families.windows import SPATIAL
from relaxscript.ops.layouts import TensorLayout

# The op that adds a bias.
ADD = get("add")
_CONVOLUTIONS = {get(f"nn.conv{count}d"): count for count in SPATIAL}
_MATMUL = get("matmul")
_BATCH_NORM = get("nn.batch_norm")


class Affine(NamedTuple):
    """An op whose result is the tuple `(data * factor + shift, *rest)`, with vectors along `axis`."""

    axis: int
    factor: Array
    shift: Array
    rest: tuple[Array, ...]


def _layouts(call: Call, weight: Any) -> tuple[TensorLayout, TensorLayout] | None:
    """Those of the weight and the result, if this is a convolution whose axes are not split into blocks."""
    if call.op not in _CONVOLUTIONS or not isinstance(weight, np.ndarray):
        return None
    names = (call.attributes[name] for name in ("data_layout", "kernel_layout", "out_layout"))
    _, kernel, result = convolution_layouts(_CONVOLUTIONS[call.op], *names)
    return None if kernel.packed or result.packed or kernel.rank != weight.ndim else (kernel, result)


def memory_order(call: Call, position: int, operand: Any) -> tuple[int, ...] | None:
    """The order of an operand's axes in memory that suits the kernel. Most, and BLAS, do best with C's."""
    if position == 1 and call.op is _MATMUL and np.ndim(operand) == 2 and operand.dtype == np.float32:
        *batch, _ = getattr(call.ty, "dims", None) or [None]
        rows = math.prod(batch) if all(type(size) is int for size in batch) else 1
        return (1, 0) if prefers_transposed(rows, *operand.shape) else None
    if position != 1 or not (layouts := _layouts(call, operand)):
        return None
    text, plain = layouts[0].text, layouts[0].plain
    return tuple(map(text.index, f"{plain[2:]}IO" if _puts_channels_last(call, text, operand) else plain))


def _puts_channels_last(call: Call, layout: str, weight: Array) -> bool:
    """That is the faster way to convolve, which exists for one group and for a group to each channel."""
    sizes, groups = dict(zip(layout, weight.shape, strict=True)), call.attributes["groups"]
    return bool(groups == 1 or (sizes["I"] == 1 and sizes["O"] == groups))


def bias_in_rows(call: Call, weight: Array, bias: Array) -> tuple[Array, tuple[int, ...] | None]:
    """A convolution's bias and its order in memory. NumPy adds it faster if it is repeated along a row."""
    layouts, shape = _layouts(call, weight), getattr(call.ty, "dims", None)
    if not layouts or not shape or not _puts_channels_last(call, layouts[0].text, weight):
        return bias, None
    text, plain = layouts[1].text, layouts[1].plain
    row = tuple(size if axis in ("C", plain[-1]) else 1 for axis, size in zip(text, shape, strict=True))
    if len(text) < 4 or bias.size != shape[text.index("C")] or not all(type(size) is int for size in row):
        return bias, None
    return np.broadcast_to(bias, row).copy(), tuple(map(text.index, f"N{plain[2:]}C"))


def as_affine(call: Call, parameters: Sequence[Any]) -> Affine | None:
    """`parameters` are the operands after the data. In narrow floats, each op has to round on its own."""
    if call.op is not _BATCH_NORM or call.attributes["training"]:
        return None
    kinds = {(getattr(each, "shape", ()), getattr(each, "dtype", None)) for each in parameters}
    shape, dtype = kinds.pop()
    if kinds or len(shape) != 1 or dtype not in (np.float32, np.float64):
        return None
    attributes, (gamma, beta, mean, variance) = call.attributes, parameters
    factor = (gamma if attributes["scale"] else 1) / np.sqrt(variance + attributes["epsilon"])
    shift = (beta if attributes["center"] else 0) - mean * factor
    return Affine(attributes["axis"], factor, shift, (mean, variance))


def folded(call: Call, weight: Any, bias: Any, affine: Affine) -> tuple[Array, Array] | None:
    """The weight and bias with which a convolution gives the affine op's result, if there are such."""
    layouts, ty, dtype = _layouts(call, weight), call.ty, affine.factor.dtype
    if not layouts or not isinstance(ty, TensorType) or not isinstance(bias, np.ndarray | None):
        return None
    bias = np.zeros((), dtype) if bias is None else bias
    (kernel, result), channels = layouts, len(affine.factor)
    filters, axis = kernel.text.index("O"), result.text.index("C")
    if affine.axis not in (axis, axis - result.rank) or weight.shape[filters] != channels:
        return None
    spread = (channels, *[1] * (result.rank - 1 - axis))
    if bias.ndim > result.rank or bias.shape[-len(spread) :] not in ((), spread):
        return None
    if not ty.dtype == weight.dtype.name == bias.dtype.name == dtype.name:
        return None
    weight = weight * affine.factor.reshape(channels, *[1] * (weight.ndim - 1 - filters))
    bias = bias * affine.factor.reshape(spread) + affine.shift.reshape(spread)
    # Infinities of both signs would meet in the sum, where the ops on their own give an infinity.
    return (weight, bias) if np.isfinite(weight).all() and np.isfinite(bias).all() else None
