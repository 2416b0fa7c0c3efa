"""Kernels of object detection. They loop over the chosen boxes or the regions, never over elements."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.image import Tap, blend, clamped, corners, linear_taps, working_dtype
from relaxscript.interpreter.kernels.index import checked, merged
from relaxscript.interpreter.kernels.registry import Array, kernel
from relaxscript.ops.rules import shape_text

_SAMPLES_IN_A_REGION = 2**24
_BOXES_AT_ONCE = 64
_BITS = 1 << np.arange(_BOXES_AT_ONCE, dtype=np.uint64)


def _edges(boxes: Array) -> Array:
    """Rows of two opposite corners as five arrays: the low corner, the high corner and the area."""
    ends = boxes.T.astype(working_dtype(boxes.dtype))
    low, high = np.minimum(ends[:2], ends[2:]), np.maximum(ends[:2], ends[2:])
    return np.vstack([low, high, (high - low).prod(0)])


def _overlaps(some: Array, others: Array) -> Array:
    """Intersection over union of `_edges`, with a row for each of `some`."""
    a, b = some[:, :, None], others[:, None]
    sides = np.minimum(a[2:4], b[2:4])
    sides -= np.maximum(a[:2], b[:2])
    shared, union = sides.clip(0, np.inf, sides)
    shared *= union
    np.add(a[4], b[4], union)
    union -= shared
    shared /= union
    shared[~(union > 0)] = 0
    return np.asarray(shared)


def _ranked(scores: Array, threshold: Any) -> Array:
    """The indices of the scores above a threshold, best first."""
    above = np.flatnonzero(scores > threshold)
    return above[np.argsort(-scores[above].astype(np.float64), kind="stable")]


def _suppress(edges: Array, most: int, too_close: Any, classes: Array | None = None) -> list[int]:
    """Greedy suppression: keep up to `most` boxes, skipping each that is `too_close` to a kept one."""

    def rivals(some: Any, others: Array) -> Array:
        close: Array = too_close(_overlaps(edges.take(some, 1), edges.take(others, 1)))
        return close if classes is None else close & (classes[some, None] == classes[others])

    chosen: list[int] = []
    for start in range(0, edges.shape[1], _BOXES_AT_ONCE):
        if len(chosen) >= most:
            break
        left = np.arange(start, min(start + _BOXES_AT_ONCE, edges.shape[1]))
        left = left[~rivals(chosen, left).any(0)] if chosen else left
        # Each box's rivals are the bits of one integer, so this loop makes no call of NumPy.
        beaten, masks = 0, rivals(left, left) @ _BITS[: len(left)]
        for at, (box, beats) in enumerate(zip(left.tolist(), masks.tolist(), strict=True)):
            if not beaten >> at & 1:
                chosen.append(box)
                beaten |= beats
    return chosen[:most]


def _single(name: str, value: Array) -> Any:
    if value.size != 1:
        raise fault("shape-mismatch", f"expected one value for `{name}`, found {shape_text(value.shape)}")
    return value.ravel()[0]


# The type only bounds the number of "onnx" rows, so what follows must be planned from the result itself.
@kernel("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    output_format: str,
) -> tuple[Array, ...]:
    most = int(_single("max_output_boxes_per_class", max_output_boxes_per_class).astype(np.int64))
    overlap, lowest = _single("iou_threshold", iou_threshold), _single("score_threshold", score_threshold)
    batch, classes, count = scores.shape
    found: list[tuple[int, int, int]] = []
    for image in range(batch):
        edges = _edges(boxes[image])
        for label in range(classes):
            ranked = _ranked(scores[image, label], lowest)
            chosen = _suppress(edges[:, ranked], most, lambda iou: (iou >= overlap) & (iou > 0))
            found += [(image, label, box) for box in ranked[chosen].tolist()]
    rows = np.array(found, np.int64).reshape(-1, 3)
    if output_format == "onnx":
        return rows, np.array([len(rows)], np.int64)
    totals = np.bincount(rows[:, 0], minlength=batch).astype(np.int64)
    used = np.arange(classes * count) < totals[:, None]
    selected, their_scores = np.zeros((*used.shape, 2), np.int64), np.zeros(used.shape, np.float32)
    selected[used], their_scores[used] = rows[:, 1:], scores[tuple(rows.T)]
    return selected, their_scores, totals


def _blank(data: Array) -> Array:
    return np.full(data.shape, -1).astype(data.dtype)


@kernel("vision.get_valid_counts")
def get_valid_counts(
    data: Array, *, score_threshold: float, id_index: int, score_index: int
) -> tuple[Array, ...]:
    valid = data[..., score_index] > score_threshold
    if id_index >= 0:
        valid &= data[..., id_index] >= 0
    counts = valid.sum(1, np.int32)
    used = np.arange(data.shape[1]) < counts[:, None]
    boxes, origins = _blank(data), np.full(valid.shape, -1, np.int32)
    boxes[used], origins[used] = data[valid], valid.nonzero()[1]
    return counts, boxes, origins


def _suppress_softly(
    edges: Array, scores: Array, most: int, overlap: float, classes: Array | None, sigma: float, lowest: float
) -> list[int]:
    """Like `_suppress`, but each choice also lowers the `scores` of the boxes that it overlaps."""
    left, chosen = np.arange(len(scores)), list[int]()
    while len(left) and len(chosen) < most:
        best = int(left[scores[left].argmax()])
        chosen.append(best)
        left = left[left != best]
        iou = _overlaps(edges[:, [best]], edges[:, left])[0]
        rivals = np.ones(len(left), bool) if classes is None else classes[left] == classes[best]
        scores[left[rivals]] = scores[left[rivals]] * np.exp(-0.5 / sigma * iou[rivals] ** 2)
        left = left[~(rivals & (iou >= overlap)) & (scores[left] > lowest)]
    return chosen


@kernel("vision.non_max_suppression")
def non_max_suppression(
    data: Array,
    valid_count: Array,
    indices: Array,
    *,
    max_output_size: int,
    iou_threshold: float,
    force_suppress: bool,
    top_k: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    return_indices: bool,
    invalid_to_bottom: bool,
    soft_nms_sigma: float,
    score_threshold: float,
) -> Array | tuple[Array, ...]:
    soft, total = soft_nms_sigma > 0, data.shape[1]
    most = max_output_size if max_output_size > 0 else total
    boxes, origins = _blank(data), np.full(indices.shape, -1, np.int32)
    counts = np.zeros((len(data), 1), np.int32)
    for image, valid in enumerate(valid_count.tolist()):
        if not 0 <= valid <= total:
            raise fault("index-out-of-range", f"expected a `valid_count` from 0 to {total}, found {valid}")
        ranked = _ranked(data[image, :valid, score_index], score_threshold if soft else 0)
        rows = data[image, ranked[:top_k] if top_k > 0 else ranked]
        edges, scores = _edges(rows[:, coord_start : coord_start + 4]), rows[:, score_index]
        classes = None if force_suppress or id_index < 0 else rows[:, id_index]
        if soft:
            chosen = _suppress_softly(
                edges, scores, most, iou_threshold, classes, soft_nms_sigma, score_threshold
            )
        else:
            chosen = _suppress(edges, most, lambda iou: iou >= iou_threshold, classes)
        boxes[image, slice(len(chosen)) if soft or invalid_to_bottom else chosen] = rows[chosen]
        origins[image, : len(chosen)], counts[image] = indices[image, ranked[chosen]], len(chosen)
    if not return_indices:
        return boxes
    return (boxes, origins, counts) if soft else (origins, counts)


@kernel("vision.multibox_transform_loc", widen=True)
def multibox_transform_loc(
    cls_pred: Array,
    loc_pred: Array,
    anchor: Array,
    *,
    clip: bool,
    threshold: float,
    variances: tuple[float, ...],
    keep_background: bool,
    apply_softmax: bool,
) -> tuple[Array, ...]:
    offsets = loc_pred.reshape(len(loc_pred), anchor.shape[1], 4) * np.array(variances, loc_pred.dtype)
    sides = anchor[..., 2:] - anchor[..., :2]
    centres = offsets[..., :2] * sides + (anchor[..., :2] + anchor[..., 2:]) / 2
    halves = np.exp(offsets[..., 2:]) * sides / 2
    # Anchors and offsets have x first, and the boxes y.
    boxes = np.concatenate([(centres - halves)[..., ::-1], (centres + halves)[..., ::-1]], -1)
    scores = cls_pred
    if apply_softmax and scores.size:
        scores = np.exp(scores - scores.max(1, keepdims=True))
        scores /= scores.sum(1, keepdims=True)
    scores = scores * (scores >= threshold)
    if not keep_background:
        scores[:, :1] = 0
    return tuple(x.astype(cls_pred.dtype, copy=False) for x in (boxes.clip(0, 1) if clip else boxes, scores))


def _regions(images: Array, rois: Array, spatial_scale: float) -> Iterator[tuple[int, Array, Array]]:
    """The image of each region, and its first and last corner as (y, x)."""
    rois = rois.astype(working_dtype(rois.dtype), copy=False)
    ends = rois[:, 1:] * spatial_scale
    if not (np.isfinite(rois).all() and np.isfinite(ends).all()):
        raise fault("index-out-of-range", "expected finite values in `rois`, found NaN or an infinity")
    numbers = checked(rois[:, 0], len(images), 0).tolist()
    return zip(numbers, ends[:, 1::-1], ends[:, :1:-1], strict=True)


def _bin_taps(start: Any, step: Any, bins: int, samples: int, size: int) -> list[Tap]:
    """Interpolation taps for the samples of each bin. A sample over a pixel outside counts as zero."""
    within = (np.arange(samples, dtype=step.dtype) + 0.5) * step / samples
    at = ((start + np.arange(bins, dtype=step.dtype) * step)[:, None] + within).ravel()
    inside = (at >= -1) & (at <= size)
    return [Tap(clamped(near, size), weight * inside) for near, weight in linear_taps(at.clip(0, size - 1))]


@kernel("vision.roi_align", widen=True)
def roi_align(
    data: Array,
    rois: Array,
    *,
    pooled_size: tuple[int, int],
    spatial_scale: float,
    sample_ratio: int,
    aligned: bool,
    layout: str,
    mode: str,
) -> Array:
    images = data if layout == "NHWC" else data.transpose(0, 2, 3, 1)
    pixels = merged(np.ascontiguousarray(images, working_dtype(data.dtype)), 3)
    _, height, width, channels = images.shape
    out = np.zeros((len(rois), *pooled_size, channels), data.dtype)
    for pooled, (image, first, last) in zip(out, _regions(images, rois, spatial_scale), strict=True):
        steps = (last - first if aligned else np.maximum(last - first, 1)) / np.array(pooled_size, last.dtype)
        down, across = (sample_ratio,) * 2 if sample_ratio > 0 else np.ceil(steps).tolist()
        if min(down, across, pixels.size) <= 0:
            continue
        if down * across * pooled_size[0] * pooled_size[1] > _SAMPLES_IN_A_REGION:
            raise limits.exceeded("the number of samples in a region", _SAMPLES_IN_A_REGION)
        rows = _bin_taps(first[0], steps[0], pooled_size[0], int(down), height)
        columns = _bin_taps(first[1], steps[1], pooled_size[1], int(across), width)
        rows = [Tap(at[:, None], weight[:, None]) for at, weight in rows]
        samples = blend(pixels, 0, corners(image, (height, width), (rows, columns)))
        bins = samples.reshape(pooled_size[0], int(down), pooled_size[1], int(across), channels)
        pooled[...] = bins.sum(1).sum(2) / (down * across) if mode == "avg" else bins.max(1).max(2)
    return out if layout == "NHWC" else out.transpose(0, 3, 1, 2)


def _bin_slices(first: Any, last: Any, bins: int, size: int) -> list[tuple[int, slice]]:
    """The bins that cover any pixel, each with its pixels."""
    start = np.floor(first + 0.5)
    bounds = np.arange(bins + 1, dtype=first.dtype) * (max(np.floor(last + 0.5) - start + 1, 1) / bins)
    lows = clamped(np.floor(bounds[:-1]) + start, size + 1).tolist()
    highs = clamped(np.ceil(bounds[1:]) + start, size + 1).tolist()
    return [(at, slice(lows[at], highs[at])) for at in range(bins) if lows[at] < highs[at]]


@kernel("vision.roi_pool", widen=True)
def roi_pool(data: Array, rois: Array, *, pooled_size: tuple[int, int], spatial_scale: float) -> Array:
    images = np.ascontiguousarray(data.transpose(0, 2, 3, 1))
    out = np.zeros((len(rois), *pooled_size, data.shape[1]), data.dtype)
    for pooled, (image, first, last) in zip(out, _regions(images, rois, spatial_scale), strict=True):
        rows, columns = map(_bin_slices, first, last, pooled_size, data.shape[2:])
        if rows and columns:
            left, right = columns[0][1].start, columns[-1][1].stop
            bands = np.array([images[image, band, left:right].max(0) for _, band in rows])
            covered = slice(rows[0][0], rows[-1][0] + 1)
            for at, band in columns:
                pooled[covered, at] = bands[:, band.start - left : band.stop - left].max(1)
    return out.transpose(0, 3, 1, 2)
