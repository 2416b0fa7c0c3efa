"""Loss functions."""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import TensorType, Type
from relaxscript.ops import domains
from relaxscript.ops.kinds import Int, Tensor, choice
from relaxscript.ops.record import op
from relaxscript.ops.rules import common_dtype, require_integer, require_rank, require_same

Reduction = Annotated[str, choice("none", "sum", "mean")]


@op("nn.cross_entropy_with_logits")
def cross_entropy_with_logits(predictions: Tensor, labels: Tensor) -> Type:
    """Minus the sum of log-probabilities times labels, averaged over the batch if there is one."""
    dtype = common_dtype(predictions=predictions, labels=labels)
    if predictions.ndim >= 0:
        require_rank(predictions.ndim, labels=labels)
    for axis, (size, other) in enumerate(zip(predictions.dims or (), labels.dims or (), strict=False)):
        require_same(f"sizes along axis {axis}", predictions=size, labels=other)
    return TensorType((), dtype)


@op("nn.nll_loss", domains=[domains.class_labels])
def nll_loss(
    predictions: Tensor,
    targets: Tensor,
    weights: Tensor | None = None,
    reduction: Reduction = "mean",
    ignore_index: Int = -100,
) -> Type:
    """Minus the log-probability of each target class, times that class's weight.

    Predictions are (classes,) or (batch, classes, ...), and targets have the same axes but for the classes.
    """
    dtype = common_dtype(predictions=predictions, weights=weights or predictions)
    if targets.dtype != "bool":
        require_integer(targets=targets)
    if predictions.ndim == 0:
        message = f"expected an axis of classes in `predictions`, found {predictions}"
        raise fault("rank-mismatch", message, blame=["predictions"])
    rank = max(predictions.ndim - 1, -1)
    if rank >= 0:
        require_rank(rank, targets=targets)
    if weights:
        require_rank(1, weights=weights)
    shape = None
    if predictions.dims:
        shape = list(predictions.dims)
        classes = shape.pop(min(rank, 1))
        for axis, (size, other) in enumerate(zip(shape, targets.dims or (), strict=False)):
            require_same(f"sizes along axis {axis} of the targets", predictions=size, targets=other)
        if weights and weights.dims:
            require_same("numbers of classes", predictions=classes, weights=weights.dims[0])
    return TensorType(shape, dtype, ndim=rank) if reduction == "none" else TensorType((), dtype)
