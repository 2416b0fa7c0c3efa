"""Kernels that give one tensor another shape or order: views, where NumPy has one."""

import math
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType
from relaxscript.ops.rules import shape_text


@kernel("reshape")
def reshape(x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@planner("flatten", "expand_dims", "squeeze")
def reshape_as_inferred(x: TensorType, *, result: TensorType) -> Callable[[Array], Array]:
    return methodcaller("reshape", result.dims)


@planner("permute_dims")
def permute_dims(x: TensorType, *, axes: tuple[int, ...] | None) -> Callable[[Array], Array]:
    return methodcaller("transpose", axes)


@kernel("broadcast_to")
def broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


@kernel("collapse_sum_like", "collapse_sum_to", widen=True)
def collapse_sum(data: Array, target: Any, *, result: TensorType) -> Array:
    shape: Any = result.dims
    if math.prod(shape[: max(len(shape) - data.ndim, 0)]) != 1:
        raise fault("shape-mismatch", f"cannot collapse {shape_text(data.shape)} to {shape_text(shape)}")
    axes = tuple(-back for back in range(1, data.ndim + 1) if back > len(shape) or shape[-back] == 1)
    return np.asarray(data.sum(axes, data.dtype)).reshape(shape)


@kernel("repeat")
def repeat(data: Array, *, repeats: int, axis: int | None) -> Array:
    return data.repeat(repeats, axis)


@planner("tile")
def tile(data: TensorType, *, repeats: tuple[int, ...]) -> Callable[[Array], Array]:
    return lambda array: np.tile(array, repeats)


@planner("flip")
def flip(data: TensorType, *, axis: int) -> Callable[[Array], Array]:
    index = (slice(None),) * (axis % data.ndim) + (slice(None, None, -1),)
    return lambda array: array[index]


@kernel("reverse_sequence")
def reverse_sequence(data: Array, seq_lengths: Array, *, seq_axis: int, batch_axis: int) -> Array:
    sequences = np.moveaxis(data, (batch_axis, seq_axis), (0, 1))
    batch, extent = sequences.shape[:2]
    lengths = np.minimum(seq_lengths.astype(np.intp), extent)[:, None]
    steps = np.arange(extent)
    source = np.where(steps < lengths, lengths - 1 - steps, steps)
    return np.moveaxis(sequences[np.arange(batch)[:, None], source], (0, 1), (batch_axis, seq_axis))
