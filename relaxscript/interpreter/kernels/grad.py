"""Gradients. Their type rules check nothing, so the forward op's rule runs here on the actual operands."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from relaxscript import ops
from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.index import checked
from relaxscript.interpreter.kernels.layouts import from_plain, to_plain
from relaxscript.interpreter.kernels.loss import choose
from relaxscript.interpreter.kernels.pooling import divisors, lowest, window_counts
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.interpreter.kernels.windows import add_windows, plain_shape, shape_of, window_viewer
from relaxscript.ir import TensorType, Var
from relaxscript.ops.families.pooling import pool_layouts
from relaxscript.ops.families.windows import windows
from relaxscript.ops.rules import normal_axis, require_integer, shape_text


@kernel("grad.no_grad", "grad.start_checkpoint", "grad.end_checkpoint")
def unchanged(input: Any) -> Any:
    return input


def _check_gradient(gradient: TensorType, shape: Any) -> None:
    if gradient.dims != shape:
        message = (
            f"expected the forward result's shape {shape_text(shape)} for `output_grad`, found {gradient}"
        )
        raise fault("shape-mismatch", message, blame=["output_grad"])


def _forward(name: str, gradient: TensorType, *operands: TensorType | None, **attrs: Any) -> dict[str, Any]:
    """Check the forward call and the gradient of its result. Gives the attributes as that op stores them."""
    op = ops.get(name)
    call = op(*(ty and Var("operand", ty) for ty in operands), **attrs)
    result: Any = op.infer(call.args, call.attrs)
    _check_gradient(gradient, result.dims)
    return call.attributes


@planner("grad.nll_loss_backward", widen=True)
def nll_loss_backward(
    output_grad: TensorType,
    predictions: TensorType,
    targets: TensorType,
    weights: TensorType | None,
    *,
    reduction: str,
    ignore_index: int,
) -> Callable[..., Array]:
    # A gradient for each target may stand for that of a reduced loss, as in TVM.
    _forward(
        "nn.nll_loss",
        output_grad,
        predictions,
        targets,
        weights,
        reduction="none" if output_grad.ndim else reduction,
    )

    def run(gradient: Array, predictions: Array, targets: Array, weights: Array | None) -> Array:
        chosen = choose(predictions, targets, weights, ignore_index)
        if reduction == "mean":
            gradient = gradient / chosen.weights.sum()
        slopes = np.where(chosen.counted, 0 - chosen.weights * gradient, 0)
        result = np.zeros_like(predictions)
        np.put_along_axis(result, chosen.places, np.expand_dims(slopes, chosen.axis), chosen.axis)
        return result

    return run


def _pool_backward(name: str, averages: bool) -> Callable[..., Callable[..., Array]]:
    def plan(
        output_grad: TensorType,
        data: TensorType,
        *,
        pool_size: tuple[int, ...],
        strides: tuple[int, ...],
        padding: tuple[int, ...],
        dilation: tuple[int, ...],
        ceil_mode: bool,
        count_include_pad: bool,
        layout: str,
        out_layout: str,
    ) -> Callable[..., Array]:
        geometry = {"pool_size": pool_size, "strides": strides, "padding": padding, "dilation": dilation}
        stored = _forward(
            f"nn.{name}",
            output_grad,
            data,
            ceil_mode=ceil_mode,
            layout=layout,
            out_layout=out_layout,
            **geometry,
        )
        source, target = pool_layouts(2, layout, out_layout)
        shape, taps = plain_shape(data, source), stored["pool_size"]
        moves = windows(stored["strides"], stored["dilation"], stored["padding"])
        counts = window_counts(moves, shape[2:], taps, ceil_mode)
        windowed = (*shape[:2], *taps, *counts)

        def to_mean(gradient: Array, x: Array) -> Array:
            shares = gradient / divisors(moves, shape[2:], taps, counts, count_include_pad).astype(x.dtype)
            return np.broadcast_to(shares[:, :, None, None], windowed)

        def to_first_maximum(gradient: Array, x: Array) -> Array:
            flat = (*shape[:2], math.prod(taps), *counts)
            best = (
                window_viewer(shape, 2, moves, taps, counts, lowest(x.dtype))(x)
                .reshape(flat)
                .argmax(2, keepdims=True)
            )
            shares = np.zeros(flat, x.dtype)
            np.put_along_axis(shares, best, gradient[:, :, None], 2)
            return shares.reshape(windowed)

        share = to_mean if averages else to_first_maximum

        def run(gradient: Array, x: Array) -> Array:
            result = np.zeros(shape, x.dtype)
            # A packed result may end in a block that is not full.
            gradient = to_plain(gradient, target)[tuple(map(slice, (*shape[:2], *counts)))]
            if gradient.size and x.size:
                add_windows(result, share(gradient, to_plain(x, source)).astype(x.dtype, copy=False), moves)
            return from_plain(result, source)

        return run

    return plan


planner("grad.max_pool2d_backward", widen=True)(_pool_backward("max_pool2d", averages=False))
planner("grad.avg_pool2d_backward", widen=True)(_pool_backward("avg_pool2d", averages=True))


@planner("grad.take_backward", widen=True)
def take_backward(
    output_grad: TensorType, x: TensorType, indices: TensorType, *, axis: int | None
) -> Callable[..., Array]:
    require_integer(indices=indices)
    original = shape_of(x)
    shape = (math.prod(original),) if axis is None else original
    along = normal_axis(axis or 0, len(shape))
    size = shape[along]
    _check_gradient(output_grad, (*shape[:along], *shape_of(indices), *shape[along + 1 :]))

    def run(gradient: Array, x: Array, indices: Array) -> Array:
        places: Any = (*[slice(None)] * along, checked(indices, size, along))
        result = np.zeros(shape, x.dtype)
        np.add.at(result, places, gradient.astype(x.dtype, copy=False))
        return result.reshape(original)

    return run
