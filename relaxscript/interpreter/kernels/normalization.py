"""Normalisation. Variances are taken around the mean, which a large offset does not spoil."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from relaxscript.interpreter.kernels.cuts import Cut, Shape
from relaxscript.interpreter.kernels.elementwise import PASS, repeats
from relaxscript.interpreter.kernels.registry import Array, planner
from relaxscript.interpreter.kernels.windows import Step, shape_of
from relaxscript.ir import TensorType

# Up to this many multiplications, a product that repeats each mean along its row beats broadcasting it.
_TINY = 2**15

_Triple = tuple[Array, Array, Array]


def _float_dtype(ty: TensorType) -> type[np.floating[Any]]:
    return np.float32 if "float" in str(ty.dtype) and ty.dtype != "float64" else np.float64


def _standardiser(
    shape: Sequence[int], axes: Sequence[int], epsilon: float, dtype: Any, centres: bool
) -> Step:
    """A function that scales to a mean square of one over `axes`, after centring if `centres`."""
    axes = tuple(sorted(axis % len(shape) for axis in axes))
    length, size = math.prod(shape[axis] for axis in axes), math.prod(shape)
    floor = np.array(epsilon, dtype)
    if not size or not shape:
        return lambda x: np.array(x * (not centres) / np.sqrt(x * x * (not centres) + floor))
    share = np.array(1 / length, dtype)

    if axes != tuple(range(len(shape) - len(axes), len(shape))):

        def strided(x: Array) -> Array:
            if centres:
                x = x - np.add.reduce(x, axes, keepdims=True) * share
            root = np.sqrt(np.add.reduce(x * x, axes, keepdims=True) * share + floor)
            return np.divide(x, root, out=x if centres else None)  # type: ignore[no-any-return]

        return strided

    rows = (size // length, length)
    if size * length <= _TINY:
        means = np.full((length, length), share)

        def tiny(x: Array) -> Array:
            if centres:
                x = x - x.dot(means)
            root: Array = (x * x).dot(means)
            root += floor
            return np.divide(x, np.sqrt(root, root), root)

        return tiny if tuple(shape) == rows else lambda x: tiny(x.reshape(rows)).reshape(shape)

    ones = np.ones(length, dtype)

    def by_rows(x: Array) -> Array:
        x = x.reshape(rows)
        if centres:
            x = x - (np.vecdot(x, ones) * share)[:, None]
        factor = np.reciprocal(np.sqrt(np.vecdot(x, x) * share + floor))
        return np.multiply(x, factor[:, None], out=x if centres else None).reshape(shape)  # type: ignore[no-any-return]

    return by_rows


def _broadcaster(shape: Sequence[int], axes: Sequence[int]) -> Step | None:
    """A function that reshapes a parameter along `axes` to broadcast against the data."""
    normal = [axis % len(shape) for axis in axes]
    if normal == list(range(len(shape) - len(axes), len(shape))):
        indices = repeats(tuple(shape[axis] for axis in normal), tuple(shape))
        return None if indices is None else itemgetter(indices)
    order = sorted(range(len(normal)), key=normal.__getitem__)
    spread = [size if axis in normal else 1 for axis, size in enumerate(shape)]
    return lambda parameter: parameter.transpose(order).reshape(spread)


def _affine(standardise: Step, spread: Step | None, center: bool, scale: bool) -> Callable[..., Array]:
    def run(data: Array, gamma: Array, beta: Array | None = None) -> Array:
        result = standardise(data)
        if scale:
            result *= spread(gamma) if spread else gamma
        if center and beta is not None:
            result += spread(beta) if spread else beta
        return result

    return run


@planner("nn.layer_norm", widen=True, rowwise=True)
def layer_norm(
    data: TensorType,
    gamma: TensorType,
    beta: TensorType,
    *,
    axes: tuple[int, ...],
    epsilon: float,
    center: bool,
    scale: bool,
) -> Callable[..., Array]:
    standardise = _standardiser(shape_of(data), axes, epsilon, _float_dtype(data), centres=True)
    return _affine(standardise, _broadcaster(shape_of(data), axes), center, scale)


@planner("nn.rms_norm", widen=True, rowwise=True)
def rms_norm(
    data: TensorType, weight: TensorType, *, axes: tuple[int, ...], epsilon: float
) -> Callable[..., Array]:
    standardise = _standardiser(shape_of(data), axes, epsilon, _float_dtype(data), centres=False)
    return _affine(standardise, _broadcaster(shape_of(data), axes), center=False, scale=True)


@planner("nn.group_norm", "nn.instance_norm", widen=True)
def group_norm(
    data: TensorType,
    gamma: TensorType,
    beta: TensorType,
    *,
    channel_axis: int,
    axes: tuple[int, ...],
    epsilon: float,
    center: bool,
    scale: bool,
    num_groups: int | None = None,
) -> Callable[..., Array]:
    """Instance normalisation has a group for each channel."""
    shape, dtype = shape_of(data), _float_dtype(data)
    channel = channel_axis % len(shape)
    groups = num_groups or shape[channel] or 1
    split = (*shape[:channel], groups, shape[channel] // groups, *shape[channel + 1 :])
    reduced = [channel + 1, *(axis % len(shape) + (axis % len(shape) > channel) for axis in axes)]
    in_groups = _standardiser(split, reduced, epsilon, dtype, centres=True)

    def standardise(x: Array) -> Array:
        return in_groups(x.astype(dtype, copy=False).reshape(split)).reshape(shape)

    run = _affine(standardise, _broadcaster(shape, [channel]), center, scale)
    return lambda data, gamma, beta: run(data, gamma, beta).astype(data.dtype, copy=False)


def _cut_batch_norm(
    attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice
) -> Cut | None:
    if attributes["training"] or attributes["axis"] % len(result) == axis:
        return None
    return Cut([(axis, rows), *[None] * 4], {}, 2 * PASS * math.prod(result))


@planner("nn.batch_norm", widen=True, writes_out=True, cut=_cut_batch_norm)
def batch_norm(
    data: TensorType,
    gamma: TensorType,
    beta: TensorType,
    moving_mean: TensorType,
    moving_var: TensorType,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    momentum: float,
    training: bool,
) -> Callable[..., _Triple]:
    shape = shape_of(data)
    axis %= len(shape)
    others = tuple(other for other in range(len(shape)) if other != axis)
    count = math.prod(shape[other] for other in others)
    spread = (shape[axis], *[1] * (len(shape) - axis - 1))
    floor = np.array(epsilon, _float_dtype(moving_var))

    def train(x: Array, gamma: Array, beta: Array, mean: Array, var: Array, out: Any = None) -> _Triple:
        batch_mean = np.add.reduce(x, others) / count
        result = x - batch_mean.reshape(spread)
        batch_var = np.add.reduce(result * result, others) / count
        result *= ((gamma if scale else 1) / np.sqrt(batch_var + epsilon)).reshape(spread)
        if center:
            result += beta.reshape(spread)
        kept = 1 - momentum
        return result, kept * mean + momentum * batch_mean, kept * var + momentum * batch_var

    def infer(x: Array, gamma: Array, beta: Array, mean: Array, var: Array, out: Any = None) -> _Triple:
        # Folded into one product and one sum, which are two passes over the data.
        factor = (gamma if scale else 1) / np.sqrt(var + floor)
        shift, statistics = (beta if center else 0) - mean * factor, (mean.copy(), var.copy())
        result = np.multiply(x, factor.reshape(spread), out)
        result += shift.reshape(spread)
        return result, *statistics

    return train if training else infer
