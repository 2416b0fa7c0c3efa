"""Kernels that resample images and volumes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.index import merged
from relaxscript.interpreter.kernels.layouts import from_plain, to_plain
from relaxscript.interpreter.kernels.products import matmul
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops.families.image import plain_order
from relaxscript.ops.kinds import choice
from relaxscript.ops.layouts import layout_of
from relaxscript.ops.rules import shape_text

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round": np.rint,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    # The margins keep a whole number that was computed a little off.
    "floor": lambda at: np.floor(at + 1e-5),
    "ceil": lambda at: np.ceil(at - 1e-5),
}
_COORDINATE_MODES = (
    *("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)


class Tap(NamedTuple):
    """One of the neighbours that each sample is blended from: where it is, and how much it counts."""

    at: Array
    weight: Array


def working_dtype(dtype: Any) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def linear_taps(at: Array) -> list[Tap]:
    below = np.floor(at)
    return [Tap(below, 1 - (at - below)), Tap(below + 1, at - below)]


def _cubic_taps(at: Array, alpha: float) -> list[Tap]:
    below = np.floor(at)
    taps = []
    for offset in (-1, 0, 1, 2):
        gap = np.abs(at - below - offset)
        if offset in (0, 1):
            weight = ((alpha + 2) * gap - (alpha + 3)) * gap * gap + 1
        else:
            weight = alpha * (gap - 1) * (gap - 2) ** 2
        taps.append(Tap(below + offset, weight))
    return taps


def clamped(at: Array, size: int) -> Array:
    """Whole positions as indices within an axis; NaN becomes 0."""
    indices: Array = np.minimum(np.fmax(at, 0), size - 1).astype(np.intp)
    return indices


def blend(data: Array, axis: int, taps: Iterable[Tap]) -> Array:
    """The weighted sum of the slices at each tap's indices."""
    total: Any = None
    for at, weight in taps:
        term = data.take(at, axis)
        term *= weight.reshape(weight.shape + (1,) * (data.ndim - axis - 1))
        total = term if total is None else np.add(total, term, out=total)
    return np.asarray(total)


def _source_positions(size: int, count: int, mode: str, start: float, end: float, dtype: Any) -> Array:
    """Where each of `count` samples lies along an axis. In float32, ties round as in compiled models."""
    steps, last = np.arange(count, dtype=dtype), dtype(size - 1)
    scale = dtype(size) / dtype(count)
    if mode == "asymmetric":
        at = steps * scale if count % size else steps / dtype(count // size)
    elif mode == "tf_half_pixel_for_nn":
        at = (steps + 0.5) * scale
    elif mode == "half_pixel" or (mode == "pytorch_half_pixel" and count > 1):
        at = (steps + 0.5) * scale - 0.5
    elif count == 1:
        at = steps + ((start + end) / 2 * last if mode == "tf_crop_and_resize" else 0)
    elif mode == "align_corners":
        at = last / dtype(count - 1) * steps
    else:
        at = start * last + steps * (end - start) * last / dtype(count - 1)
    return np.asarray(at)


@planner("image.resize2d", "image.resize3d")
def resize(
    data: TensorType,
    size: tuple[int, ...],
    *,
    roi: tuple[float, ...],
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
    rounding_method: str,
    cubic_alpha: float,
    cubic_exclude: int,
    extrapolation_value: float,
    result: TensorType,
) -> Callable[[Array, Any], Array]:
    rank, order = len(size), layout_of(layout, plain_order(len(size)))
    source: Any = order.plain_dims(data)
    target: Any = result.dims
    dtype, working = numpy_dtype(str(result.dtype)), working_dtype(data.dtype)
    method = choice("nearest_neighbor", "linear", "cubic").convert(method.lower())
    mode = choice(*_COORDINATE_MODES).convert(coordinate_transformation_mode)
    if 0 in target:
        return lambda *_: np.empty(target, dtype)
    if 0 in source:
        raise fault("shape-mismatch", f"cannot resize the empty shape {shape_text(source)}")
    # A volume's region is given as (w, h, d), and an image's as (h, w).
    region = list(zip(roi[:rank], roi[rank:], strict=True))[:: -1 if rank == 3 else 1]
    # Unless a spatial axis is packed, the work is done in the tensor's own order.
    in_place = all(order.block(axis) == 1 for axis in range(2, rank + 2))
    places = {parts[0].axis: place for place, parts in enumerate(order.axes) if not parts[0].block}
    passes, outside = [], []
    for axis, (extent, count, (start, end)) in enumerate(zip(source[2:], size, region, strict=True), 2):
        at = _source_positions(extent, count, mode, start, end, working)
        if method == "nearest_neighbor":
            rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
            taps = [Tap(_ROUNDINGS[choice(*_ROUNDINGS).convert(rounding)](at), at)]
        else:
            taps = linear_taps(at) if method == "linear" else _cubic_taps(at, cubic_alpha)
        if method == "cubic" and cubic_exclude:
            taps = [Tap(near, weight * ((near >= 0) & (near < extent))) for near, weight in taps]
            taps = [Tap(near, weight / sum(tap.weight for tap in taps)) for near, weight in taps]
        place = places[axis] if in_place else axis
        passes.append((count / extent, place, [Tap(clamped(near, extent), weight) for near, weight in taps]))
        if mode == "tf_crop_and_resize":
            outside.append((slice(None),) * place + ((at < 0) | (at > extent - 1),))
    # Gathering is slowest along the innermost axis, so that pass runs while the tensor is smallest.
    passes.sort(key=lambda step: (step[0] >= 1, -step[1] if step[0] >= 1 else step[1]))

    def run(array: Array, _: Any) -> Array:
        array = array if in_place else to_plain(array, order)
        for _, place, taps in passes:
            if method == "nearest_neighbor":
                array = array.take(taps[0].at, place)
            else:
                array = blend(array.astype(working, copy=False), place, taps)
        array = array.astype(dtype, copy=False)
        for index in outside:
            array[index] = np.array(extrapolation_value).astype(dtype)
        return array if in_place else from_plain(array, order)

    return run


def _padded(at: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    """Clamp or reflect positions into an axis, by the padding mode. Zero padding leaves them."""
    if padding_mode == "reflection":
        start, span = (0, max(size - 1, 1)) if align_corners else (-0.5, size)
        folded = np.abs(at - start) % (2 * span)
        at = np.minimum(folded, 2 * span - folded) + start
    return at if padding_mode == "zeros" else at.clip(0, size - 1)


def _grid_taps(grid: Array, size: int, method: str, padding_mode: str, align_corners: bool) -> list[Tap]:
    at = (grid + 1) * (size - 1) / 2 if align_corners else (grid + 1) * size / 2 - 0.5
    if method == "bicubic":
        taps = _cubic_taps(at, -0.75)
        taps = [Tap(_padded(near, size, padding_mode, align_corners), weight) for near, weight in taps]
    else:
        at = _padded(at, size, padding_mode, align_corners)
        taps = linear_taps(at) if method == "bilinear" else [Tap(np.rint(at), np.ones_like(at))]
    # Into the image with a border of zeros.
    return [Tap(clamped(near + 1, size + 2), weight) for near, weight in taps]


def corners(first: Any, sizes: Sequence[int], axes: Sequence[Sequence[Tap]]) -> Iterable[Tap]:
    """Combine the taps of each axis into taps on the flat pixels, counting from image `first`."""
    for combination in product(*axes):
        at, weight = first, None
        for size, tap in zip(sizes, combination, strict=True):
            at, weight = at * size + tap.at, tap.weight if weight is None else weight * tap.weight
        yield Tap(at, np.asarray(weight))


@kernel("image.grid_sample", widen=True)
def grid_sample(
    data: Array, grid: Array, *, method: str, layout: str, padding_mode: str, align_corners: bool
) -> Array:
    choice("bilinear", "nearest", "bicubic").convert(method)
    choice("zeros", "border", "reflection").convert(padding_mode)
    rank, order = grid.ndim - 2, layout_of(layout, plain_order(grid.ndim - 2))
    images = np.moveaxis(to_plain(data, order), 1, -1)
    batch, *sizes, channels = images.shape
    if grid.shape[:2] != (batch, rank):
        message = f"expected a grid whose shape starts with ({batch}, {rank}), found {shape_text(grid.shape)}"
        raise fault("shape-mismatch", message)
    working = working_dtype(data.dtype)
    bordered = np.zeros((batch, *(size + 2 for size in sizes), channels), working)
    bordered[(slice(None), *[slice(1, -1)] * rank)] = images
    points = grid.astype(working, copy=False)[:, ::-1]
    axes = [_grid_taps(points[:, at], sizes[at], method, padding_mode, align_corners) for at in range(rank)]
    taps = corners(np.arange(batch).reshape(batch, *[1] * rank), bordered.shape[1:-1], axes)
    sampled = blend(merged(bordered, rank + 1), 0, taps)
    return from_plain(np.moveaxis(sampled, -1, 1).astype(data.dtype, copy=False), order)


@planner("image.affine_grid", widen=True)
def affine_grid(
    data: TensorType, size: tuple[int, ...], *, align_corners: bool
) -> Callable[[Array, Any], Array]:
    working = working_dtype(data.dtype)
    lines = [
        np.linspace(-1, 1, count) if align_corners else (2 * np.arange(count) + 1) / count - 1
        for count in size
    ]
    coordinates = [*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)]
    points = np.array([plane.ravel() for plane in coordinates], working)
    return lambda theta, _: (
        matmul(theta, points).reshape(theta.shape[:2] + size).astype(theta.dtype, copy=False)
    )
