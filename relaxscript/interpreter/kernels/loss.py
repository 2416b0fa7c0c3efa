"""Loss functions."""

from typing import NamedTuple

import numpy as np

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.pooling import mean
from relaxscript.interpreter.kernels.registry import Array, kernel


@kernel("nn.cross_entropy_with_logits", widen=True)
def cross_entropy_with_logits(predictions: Array, labels: Array) -> Array:
    batch = len(predictions) if predictions.ndim > 1 else 1
    return _quotient(-(predictions * labels).sum(), batch, predictions)


def _quotient(total: Array, count: Array | int, like: Array) -> Array:
    if not count and like.dtype.kind != "f":
        raise fault("division-by-zero", "an integer loss is averaged over nothing")
    return mean(total, count).astype(like.dtype)


class Chosen(NamedTuple):
    """The predictions that the targets pick. An ignored target picks class 0, with the weight 0."""

    # The axis of the classes, and indices along it for `take_along_axis`.
    axis: int
    places: Array
    counted: Array
    weights: Array


def choose(predictions: Array, targets: Array, weights: Array | None, ignore_index: int) -> Chosen:
    axis = min(predictions.ndim - 1, 1)
    classes = predictions.shape[axis]
    counted = np.asarray(targets != ignore_index)
    outside = counted & ((targets < 0) | (targets >= classes))
    if outside.any() or (targets.size and not classes):
        found = targets[outside][0] if outside.any() else ignore_index
        message = f"expected targets from 0 to {classes - 1}, or the ignored {ignore_index}, found {found}"
        raise fault("index-out-of-range", message, blame=["targets"])
    places = np.where(counted, targets, 0).astype(np.intp, copy=False)
    shares = counted if weights is None else np.where(counted, weights[places], 0)
    return Chosen(axis, np.expand_dims(places, axis), counted, shares.astype(predictions.dtype, copy=False))


@kernel("nn.nll_loss", widen=True)
def nll_loss(
    predictions: Array, targets: Array, weights: Array | None, *, reduction: str, ignore_index: int
) -> Array:
    chosen = choose(predictions, targets, weights, ignore_index)
    picked = np.take_along_axis(predictions, chosen.places, chosen.axis).squeeze(chosen.axis)
    losses = np.where(chosen.counted, (0 - picked) * chosen.weights, 0).astype(predictions.dtype, copy=False)
    if reduction == "none":
        return losses
    return _quotient(losses.sum(), chosen.weights.sum() if reduction == "mean" else 1, predictions)
