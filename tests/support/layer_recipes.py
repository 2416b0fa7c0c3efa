"""The recipes of the ops of neural networks, their gradients, images and object detection."""

import numpy as np
from support.choices import REALS, Text, arguments, written
from support.recipes import INDICES, narrowed, recipe, resized

SINGLE = ("float32",)


@recipe("nn.softmax nn.log_softmax")
def _softmax(g, name):
    x = g.any(1, dtypes=REALS)
    return arguments(x, axis=g.pick(None, g.axis(x.rank)))


@recipe("nn.leakyrelu nn.dropout")
def _with_rate(g, name):
    return arguments(g.any(dtypes=REALS), g.real(0.1, 0.5, 0.01))


@recipe("nn.softplus")
def _softplus(g, name):
    return arguments(g.any(dtypes=REALS), beta=g.real(None, 2.0), threshold=g.real(None, 1.0))


@recipe("nn.prelu")
def _prelu(g, name):
    x = g.any(1, dtypes=REALS)
    axis = g.axis(x.rank)
    return arguments(x, g.tensor((x.shape[axis],), x.dtype), axis)


@recipe("nn.batch_flatten")
def _batch_flatten(g, name):
    return arguments(g.any(2))


@recipe("nn.pixel_shuffle")
def _pixel_shuffle(g, name):
    factor = g.between(1, 3)
    shape = (*g.sizes(0, 2), factor**2 * g.between(1, 2), *g.sizes(2, 2))
    return arguments(g.tensor(shape, g.pick(*REALS)), factor)


@recipe("nn.pad")
def _pad(g, name):
    x = g.any(1, dtypes=REALS, least=2)
    widths = [g.between(0, size - 1) for size in x.shape for _ in "lr"]
    mode = g.pick(None, "reflect", "replicate", "circular")
    return arguments(x, widths, pad_mode=mode, pad_value=g.real(None, 1.5))


def _window(g, count):
    """The spatial sizes, the taps that fit in them, and the attributes that move the window."""
    taps, dilation = g.several(count, 1, 3), [g.pick(1, 1, 2) for _ in range(count)]
    sizes = [gap * (n - 1) + g.between(1, 5 - count) for n, gap in zip(taps, dilation, strict=True)]
    padding = [g.between(0, n - 1) for n in taps * 2]
    strides = g.pick(g.several(count, 1, 3), g.between(1, 2))
    padding = g.pick(padding, padding[:count], min(padding))
    return sizes, taps, {"strides": strides, "padding": padding, "dilation": dilation}


def _images(g, channels, sizes, dtypes=REALS):
    """A batch with its channels first or last, and the name of that layout."""
    spatial, batch, dtype = "DHW"[-len(sizes) :], g.between(1, 2), g.pick(*dtypes)
    if g.chance(0.3):
        return g.tensor((batch, *sizes, channels), dtype), f"N{spatial}C"
    return g.tensor((batch, channels, *sizes), dtype), f"NC{spatial}"


@recipe("nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose")
def _convolution(g, name):
    sizes, taps, attributes = _window(g, int(name[7]))
    groups, inputs, outputs = g.pick(1, 1, 2), g.between(1, 3), g.between(1, 3)
    x, layout = _images(g, groups * inputs, sizes)
    channels = (groups * outputs, inputs)
    if name.endswith("transpose"):
        channels = (groups * inputs, outputs)
        attributes["output_padding"] = g.between(0, int(np.min(attributes["strides"])) - 1)
    weight, wide = g.tensor((*channels, *taps), x.dtype), g.pick(None, None, "float32")
    return arguments(x, weight, **attributes, groups=groups, data_layout=layout, out_dtype=wide)


@recipe("nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d")
def _pool(g, name):
    sizes, taps, attributes = _window(g, int(name[-2]))
    x, layout = _images(g, g.between(1, 3), sizes)
    counted = g.flag() if "avg" in name else None
    return arguments(x, taps, **attributes, ceil_mode=g.flag(), count_include_pad=counted, layout=layout)


@recipe("nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d")
def _adaptive_pool(g, name):
    count = int(name[-2])
    x, layout = _images(g, g.between(1, 3), g.sizes(count, count, 1))
    return arguments(x, output_size=g.pick(g.several(count, 1, 4), 1, None), layout=layout)


@recipe("grad.max_pool2d_backward grad.avg_pool2d_backward")
def _pool_backward(g, name):
    taps, strides, counts = (g.several(2, 1, 3) for _ in range(3))
    sizes = [(count - 1) * stride + n for count, stride, n in zip(counts, strides, taps, strict=True)]
    return arguments(g.tensor((1, 2, *counts), "float32"), g.tensor((1, 2, *sizes), "float32"), taps, strides)


def _affine(g):
    return {"epsilon": g.real(None, 0.01), "center": g.flag(), "scale": g.flag()}


@recipe("nn.layer_norm nn.rms_norm")
def _layer_norm(g, name):
    x = g.any(1, dtypes=REALS, least=1)
    axes = sorted(g.axes(x.rank), key=lambda axis: axis % x.rank)
    weights = [g.tensor([x.shape[axis] for axis in axes], x.dtype) for _ in range(1 + ("layer" in name))]
    return arguments(x, *weights, axes, **(_affine(g) if "layer" in name else {"epsilon": g.real(0.01)}))


@recipe("nn.batch_norm")
def _batch_norm(g, name):
    x = g.any(2, dtypes=REALS, least=1)
    axis = g.axis(x.rank)
    weights = [g.tensor((x.shape[axis],), x.dtype, within) for within in (None, None, None, (1, 3))]
    return arguments(x, *weights, axis, **_affine(g), momentum=g.real(None, 0.3), training=g.flag())


@recipe("nn.group_norm nn.instance_norm")
def _group_norm(g, name):
    x = g.any(3, dtypes=REALS, least=1)
    weights = [g.tensor((x.shape[1],), x.dtype) for _ in "gb"]
    groups = [g.pick(*(n for n in (1, 2, 3) if x.shape[1] % n == 0))] * ("group" in name)
    return arguments(x, *weights, *groups, 1, list(range(2, x.rank)), **_affine(g))


@recipe("nn.attention nn.attention_bias")
def _attention(g, name):
    batch, heads, features, queries, extra = g.several(5, 1, 3)
    keys, dtype = queries + extra - 1, g.pick(*REALS)
    shapes = (queries, heads, features), (keys, heads, features), (keys, heads, g.between(1, 3))
    operands = [g.tensor((batch, *shape), dtype) for shape in shapes]
    if "bias" in name:
        operands.append(g.tensor((g.pick(batch, 1), g.pick(heads, 1), queries, keys), dtype))
    scale = g.pick(None, Text(f"T.float32({written(g.real(0.5, 0.1))})"))
    return arguments(*operands, scale=scale, causal_mask=g.pick(None, "TopLeft", "BottomRight"))


@recipe("nn.attention_var_len")
def _attention_var_len(g, name):
    first, second, heads, features = g.several(4, 1, 3)
    operands = [g.tensor((1, first + second, heads, features), "float32") for _ in "qkv"]
    starts = g.parameter(np.array([0, first, first + second], "int32"))
    return arguments(*operands, starts, g.parameter(np.array(max(first, second), "int32")))


@recipe("nn.cross_entropy_with_logits")
def _cross_entropy(g, name):
    x = g.any(1, 2, REALS)
    return arguments(x, g.tensor(x.shape, x.dtype))


@recipe("nn.nll_loss grad.nll_loss_backward")
def _nll_loss(g, name):
    x = g.any(1, dtypes=REALS, least=1)
    shape, reduction = list(x.shape), g.pick("mean", "sum", "none")
    classes = shape.pop(min(x.rank - 1, 1))
    gradient = [g.tensor(shape if reduction == "none" else (), x.dtype)] if "grad" in name else []
    targets = g.tensor(shape, g.pick(*INDICES), (0, classes))
    weights = g.tensor((classes,), x.dtype, (1, 2)) if g.chance(0.5) else None
    return arguments(
        *gradient, x, targets, weights=weights, reduction=reduction, ignore_index=g.pick(None, 1)
    )


@recipe("grad.take_backward")
def _take_backward(g, name):
    x, count = g.any(1, dtypes=REALS, least=1), g.between(1, 4)
    axis = g.axis(x.rank)
    gradient = g.tensor(resized(x.shape, axis, count), x.dtype)
    return arguments(gradient, x, g.tensor((count,), g.pick(*INDICES), (0, x.shape[axis])), axis)


@recipe("grad.start_checkpoint grad.end_checkpoint")
def _checkpoint(g, name):
    return arguments(g.parameter(g.array(narrowed(g, (2, 3)), "float32")))


@recipe("image.resize2d image.resize3d")
def _resize(g, name):
    count = int(name[-2])
    x, layout = _images(g, g.between(1, 2), g.sizes(count, count, 2))
    method = g.pick("linear", "nearest_neighbor", *["cubic"] * (count == 2))
    return arguments(
        x,
        tuple(map(g.dim, g.sizes(count, count, 2))),
        layout=layout,
        method=method,
        coordinate_transformation_mode=g.pick(None, "align_corners", "asymmetric", "pytorch_half_pixel"),
        rounding_method=g.pick(None, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        cubic_alpha=g.real(None, -0.5),
        cubic_exclude=g.pick(None, 1),
    )


@recipe("image.grid_sample")
def _grid_sample(g, name):
    x = g.any(4, 4, SINGLE, 2)
    return arguments(
        x,
        g.tensor((x.shape[0], 2, *g.sizes(2, 2)), x.dtype, (-1.5, 1.5)),
        method=g.pick(None, "nearest", "bicubic"),
        padding_mode=g.pick(None, "border", "reflection"),
        align_corners=g.flag(),
    )


@recipe("image.affine_grid")
def _affine_grid(g, name):
    size = tuple(map(g.dim, g.sizes(2, 2, 2)))
    return arguments(g.tensor((g.between(1, 3), 2, 3), "float32"), size, align_corners=g.flag())


def _corners(g, *shape):
    """Boxes as (x1, y1, x2, y2)."""
    return np.sort(g.array((*shape, 2, 2), "float32", (0, 4)), axis=-2).reshape(*shape, 4)


def _detections(g):
    """Rows of a class, a score and a box."""
    shape = g.between(1, 2), g.between(1, 6)
    columns = g.array((*shape, 1), "int8", (0, 2)), g.array((*shape, 1), "float32", (0, 1))
    return g.parameter(np.concatenate([*columns, _corners(g, *shape)], axis=-1))


@recipe("vision.roi_align vision.roi_pool")
def _regions(g, name):
    x, count = g.any(4, 4, SINGLE, 1), g.between(1, 3)
    images = g.array((count, 1), "int8", (0, x.shape[0]))
    regions = g.parameter(np.concatenate([images, _corners(g, count)], axis=1))
    sampling = {"sample_ratio": g.pick(None, 2), "aligned": g.flag(), "mode": g.pick(None, "max")}
    return arguments(
        x, regions, g.several(2, 1, 3), g.pick(1.0, 0.5), **(sampling if "align" in name else {})
    )


@recipe("vision.get_valid_counts")
def _valid_counts(g, name):
    return arguments(_detections(g), score_threshold=g.real(None, 0.5), id_index=g.pick(None, -1))


@recipe("vision.non_max_suppression")
def _suppression(g, name):
    x = _detections(g)
    batch, count, _ = x.shape
    return arguments(
        x,
        g.tensor((batch,), "int32", (0, count + 1)),
        g.parameter(np.tile(np.arange(count, dtype="int32"), (batch, 1))),
        max_output_size=g.pick(None, 2),
        iou_threshold=g.real(None, 0.1),
        top_k=g.pick(None, 3),
        **{flag: g.flag() for flag in ("force_suppress", "return_indices", "invalid_to_bottom")},
    )


@recipe("vision.all_class_non_max_suppression")
def _class_suppression(g, name):
    batch, classes, count = g.sizes(3, 3, 1)
    boxes, scores = (
        g.parameter(_corners(g, batch, count)),
        g.tensor((batch, classes, count), "float32", (0, 1)),
    )
    limits = g.tensor((), "int64", (1, 4)), g.tensor((), "float32", (0, 1)), g.tensor((), "float32", (0, 0.5))
    return arguments(boxes, scores, *limits)


@recipe("vision.multibox_transform_loc")
def _multibox(g, name):
    batch, classes, count = g.sizes(3, 3, 1)
    predictions = g.tensor((batch, classes, count), "float32"), g.tensor((batch, count * 4), "float32")
    options = {flag: g.flag() for flag in ("clip", "keep_background")}
    return arguments(*predictions, g.parameter(_corners(g, 1, count)), threshold=g.real(None, 0.3), **options)
