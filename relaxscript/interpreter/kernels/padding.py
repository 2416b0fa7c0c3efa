"""Padding, pixel shuffle and flattening."""

import math

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.interpreter.kernels.windows import placer, shape_of
from relaxscript.ir import TensorType, dtypes


def _sources(positions: Array, size: int, mode: str) -> Array:
    """The element that each position outside an axis repeats."""
    if mode == "circular":
        return positions % size
    if mode == "reflect" and size > 1:
        return size - 1 - abs(size - 1 - positions % (2 * size - 2))  # type: ignore[no-any-return]
    return positions.clip(0, size - 1)


@kernel("nn.pad")
def pad(
    data: Array, *, pad_width: tuple[int, ...], pad_mode: str, pad_value: float, result: TensorType
) -> Array:
    shape = shape_of(result)
    offsets = pad_width[::2]
    if pad_mode == "constant" or 0 in shape:
        return placer(data.shape, shape, offsets, _fill(pad_value, str(result.dtype)))(data)
    if not data.size:
        message = f"expected elements to repeat in mode {pad_mode}, found an empty tensor"
        raise fault("shape-mismatch", message, blame=["data"])
    padded = data
    for axis in reversed(range(data.ndim)):
        if any(pad_width[2 * axis : 2 * axis + 2]):
            padded = padded.take(
                _sources(np.arange(shape[axis]) - offsets[axis], data.shape[axis], pad_mode), axis
            )
    return data.copy() if padded is data else padded


def _fill(value: float, dtype: str) -> float:
    if not dtypes.is_integer(dtype):
        return value
    span = dtypes.integer_range(dtype)
    # The attribute is a double, to which the largest 64-bit integers round up.
    if not span.start <= value <= float(span[-1]):
        raise fault(
            "bad-argument", f"expected a value that fits in {dtype}, found {value}", blame=["pad_value"]
        )
    return min(int(value), span[-1])


@kernel("nn.pixel_shuffle")
def pixel_shuffle(data: Array, *, upscale_factor: int, result: TensorType) -> Array:
    shape = shape_of(result)
    shuffled = np.empty(shape, data.dtype)
    if data.size:
        height, width = data.shape[-2:]
        source = data.reshape(-1, upscale_factor, upscale_factor, height, width).transpose(0, 3, 1, 4, 2)
        target = shuffled.reshape(source.shape)
        # One copy for each phase keeps NumPy's inner loop a row long.
        for phase in range(upscale_factor):
            target[..., phase] = source[..., phase]
    return shuffled


@kernel("nn.batch_flatten")
def batch_flatten(data: Array) -> Array:
    return data.reshape(len(data), math.prod(data.shape[1:]))
