"""Ops of object detection: decoding boxes, choosing among them, and pooling what they cover."""

from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, TensorType, TupleType, Type
from relaxscript.ir.arith import dims
from relaxscript.ops.kinds import Bool, Float, Int, Kind, Tensor, choice, sequence, to_float, to_int
from relaxscript.ops.layouts import layout_of
from relaxscript.ops.record import op
from relaxscript.ops.rules import common_dtype, require_at_least, require_dtype, require_rank, require_same


def _to_pair(value: Any) -> tuple[int, ...]:
    return sequence(to_int, 2)(value[0] if isinstance(value, tuple | list) and len(value) == 1 else value)


Pair = Annotated[tuple[int, ...], Kind("one or two integers", _to_pair)]
Variances = Annotated[tuple[float, ...], Kind("4 numbers", sequence(to_float, 4))]


def _require_size(size: Dim, axis: int, **tensors: TensorType) -> None:
    for name, tensor in tensors.items():
        if tensor.dims and dims.differ(tensor.dims[axis], size):
            message = f"expected {size} at axis {axis} of `{name}`, found {tensor.dims[axis]}"
            raise fault("shape-mismatch", message, blame=[name])


def _require_alike(what: str, axis: int, **tensors: TensorType) -> None:
    sizes = {name: tensor.dims[axis] for name, tensor in tensors.items() if tensor.dims}
    if sizes:
        require_same(what, **sizes)


def _require_columns(data: TensorType, lowest: int, width: int, **starts: int) -> None:
    """Each attribute names the first of `width` columns in a box's row."""
    if data.dims and isinstance(columns := data.dims[2], int):
        for name, start in starts.items():
            if not lowest <= start <= columns - width:
                message = (
                    f"expected `{name}` from {lowest} to {columns - width} for rows of {columns},"
                    f" found {start}"
                )
                raise fault("bad-argument", message, blame=[name, "data"])


def _per_box(data: TensorType, rank: int, dtype: str | None) -> TensorType:
    return TensorType(data.dims and data.dims[:rank], dtype, ndim=rank)


@op("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_boxes_per_class: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    output_format: Annotated[str, choice("onnx", "tensorflow")] = "onnx",
) -> Type:
    """For each class, the best boxes that do not overlap a better one, and how many there are.

    In the "onnx" format, the result has only the rows that were chosen: its type gives the most there can be.
    """
    require_rank(3, boxes=boxes, scores=scores)
    _require_size(4, 2, boxes=boxes)
    _require_alike("batch sizes", 0, boxes=boxes, scores=scores)
    rows = None
    if boxes.dims and scores.dims:
        require_same("numbers of boxes", boxes=boxes.dims[1], scores=scores.dims[2])
        rows = boxes.dims[0], dims.product([scores.dims[1], boxes.dims[1]])
    if output_format == "onnx":
        selected = TensorType(rows and (dims.product(rows), 3), "int64", ndim=2)
        return TupleType([selected, TensorType([1], "int64")])
    selected = TensorType(rows and (*rows, 2), "int64", ndim=3)
    return TupleType([selected, _per_box(selected, 2, "float32"), _per_box(selected, 1, "int64")])


@op("vision.get_valid_counts")
def get_valid_counts(
    data: Tensor, score_threshold: Float = 0, id_index: Int = 0, score_index: Int = 1
) -> Type:
    """How many boxes score above a threshold, those boxes moved to the front, and where they were."""
    require_rank(3, data=data)
    _require_columns(data, 0, 1, score_index=score_index)
    _require_columns(data, -1, 1, id_index=id_index)
    return TupleType([_per_box(data, 1, "int32"), _per_box(data, 3, data.dtype), _per_box(data, 2, "int32")])


@op("vision.non_max_suppression")
def non_max_suppression(
    data: Tensor,
    valid_count: Tensor,
    indices: Tensor,
    max_output_size: Int = -1,
    iou_threshold: Float = 0.5,
    force_suppress: Bool = False,
    top_k: Int = -1,
    coord_start: Int = 2,
    score_index: Int = 1,
    id_index: Int = 0,
    return_indices: Bool = True,
    invalid_to_bottom: Bool = False,
    soft_nms_sigma: Float = 0.0,
    score_threshold: Float = 0.0,
) -> Type:
    """The boxes that do not overlap a better one, by falling score, or their indices and count."""
    require_rank(3, data=data)
    require_rank(1, valid_count=valid_count)
    require_rank(2, indices=indices)
    require_dtype("int32", valid_count=valid_count, indices=indices)
    _require_alike("batch sizes", 0, data=data, valid_count=valid_count, indices=indices)
    _require_alike("numbers of boxes", 1, data=data, indices=indices)
    _require_columns(data, 0, 1, score_index=score_index)
    _require_columns(data, -1, 1, id_index=id_index)
    _require_columns(data, 0, 4, coord_start=coord_start)
    boxes = _per_box(data, 3, data.dtype)
    if not return_indices:
        return boxes
    chosen = [_per_box(data, 2, "int32"), TensorType(data.dims and (data.dims[0], 1), "int32", ndim=2)]
    return TupleType([boxes, *chosen] if soft_nms_sigma > 0 else chosen)


@op("vision.multibox_transform_loc")
def multibox_transform_loc(
    cls_pred: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    clip: Bool = False,
    threshold: Float = 0.0,
    variances: Variances = (1.0, 1.0, 1.0, 1.0),
    keep_background: Bool = True,
    apply_softmax: Bool = True,
) -> Type:
    """The boxes that predicted offsets from anchors describe, and the scores that reach a threshold."""
    require_rank(3, cls_pred=cls_pred, anchor=anchor)
    require_rank(2, loc_pred=loc_pred)
    common_dtype(cls_pred=cls_pred, loc_pred=loc_pred, anchor=anchor)
    _require_alike("batch sizes", 0, cls_pred=cls_pred, loc_pred=loc_pred)
    _require_size(1, 0, anchor=anchor)
    _require_size(4, 2, anchor=anchor)
    if loc_pred.dims and dims.differ(loc_pred.dims[1] % 4, 0):
        message = f"expected 4 offsets for each anchor in `loc_pred`, found {loc_pred.dims[1]} in all"
        raise fault("shape-mismatch", message, blame=["loc_pred"])
    boxes = None
    if cls_pred.dims:
        batch, _, count = cls_pred.dims
        _require_size(count, 1, anchor=anchor)
        _require_size(dims.product([count, 4]), 1, loc_pred=loc_pred)
        boxes = batch, count, 4
    return TupleType([TensorType(boxes, cls_pred.dtype, ndim=3), _per_box(cls_pred, 3, cls_pred.dtype)])


def _pooled(data: TensorType, rois: TensorType, pooled_size: tuple[int, ...], layout: str) -> Type:
    require_at_least(1, pooled_size=min(pooled_size))
    order = layout_of(layout, "NCHW")
    source = order.plain_dims(data)
    require_rank(2, rois=rois)
    _require_size(5, 1, rois=rois)
    shape = order.arrange((rois.dims[0], source[1], *pooled_size)) if source and rois.dims else None
    return TensorType(shape, data.dtype, ndim=4)


@op("vision.roi_align")
def roi_align(
    data: Tensor,
    rois: Tensor,
    pooled_size: Pair,
    spatial_scale: Float,
    sample_ratio: Int = -1,
    aligned: Bool = False,
    layout: Annotated[str, choice("NCHW", "NHWC")] = "NCHW",
    mode: Annotated[str, choice("avg", "max")] = "avg",
) -> Type:
    """Each region (image, x1, y1, x2, y2) pooled to a fixed size from bilinear samples."""
    return _pooled(data, rois, pooled_size, layout)


@op("vision.roi_pool")
def roi_pool(
    data: Tensor,
    rois: Tensor,
    pooled_size: Pair,
    spatial_scale: Float,
    layout: Annotated[str, choice("NCHW")] = "NCHW",
) -> Type:
    """Each region (image, x1, y1, x2, y2) pooled to a fixed size by the maxima of whole pixels."""
    return _pooled(data, rois, pooled_size, layout)
