"""What automatic differentiation leaves in a program: its marks, and the gradients of some ops.

As in TVM, a gradient has the type of the operand that it belongs to, and the rest is checked when it runs.
"""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import Type, Var
from relaxscript.ir.text import describe
from relaxscript.ops.families.loss import Reduction
from relaxscript.ops.families.pooling import FOLLOWS
from relaxscript.ops.kinds import Bool, Int, Ints, Str, Tensor, Value, choice
from relaxscript.ops.record import define, op
from relaxscript.ops.traits import Folding, Sharing


@op("grad.no_grad", places=False, sharing=Sharing.IDENTITY, folding=Folding.NEVER)
def no_grad(input: Value) -> Type:
    """Its operand, through which no gradient flows."""
    return input.ty


def _checkpoint(input: Value) -> Type:
    if not isinstance(input, Var):
        raise fault("bad-argument", f"expected a variable, found {describe(input)}", blame=["input"])
    return input.ty


for _end, _meaning in ("start", "an input"), ("end", "a result"):
    define(
        f"grad.{_end}_checkpoint",
        _checkpoint,
        f"Its operand, marked as {_meaning} of a stretch that the backward pass computes again.",
        places=False,
        sharing=Sharing.IDENTITY,
        folding=Folding.NEVER,
    )


@op("grad.nll_loss_backward")
def nll_loss_backward(
    output_grad: Tensor,
    predictions: Tensor,
    targets: Tensor,
    weights: Tensor | None = None,
    reduction: Reduction = "mean",
    ignore_index: Int = -100,
) -> Type:
    """The gradient of `R.nn.nll_loss` with respect to the predictions."""
    return predictions


def _pool_backward(
    output_grad: Tensor,
    data: Tensor,
    # Unlike the forward ops, TVM stores these as they were written.
    pool_size: Ints = (1, 1),
    strides: Ints = (1, 1),
    padding: Ints = (0, 0, 0, 0),
    dilation: Ints = (1, 1),
    ceil_mode: Bool = False,
    count_include_pad: Bool = False,
    layout: Str = "NCHW",
    out_layout: Str | None = None,
) -> Type:
    return data


for _pool in "max_pool2d", "avg_pool2d":
    _meaning = f"The gradient of `R.nn.{_pool}` with respect to the data."
    define(f"grad.{_pool}_backward", _pool_backward, _meaning, follows=FOLLOWS)


@op("grad.take_backward")
def take_backward(
    output_grad: Tensor,
    x: Tensor,
    indices: Tensor,
    axis: Int | None = None,
    *,
    # TVM prints this, always empty, but does not read it.
    mode: Annotated[str, choice("")] = "",
) -> Type:
    """The gradient of `R.take` with respect to `x`."""
    return x
