"""Index rules: which operands of an op hold positions in its first operand, and so must be in range."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from relaxscript.ir import Call, Expr, TensorType, Tuple


class Positions(NamedTuple):
    values: Expr | None
    # The axis of the first operand that they pick from. A negative position counts from its end.
    axis: int
    # Where the last axis of `values` lists coordinates, the one that is meant.
    column: int | None = None


IndexRule = Callable[[Call], Iterator[Positions]]


def along_axis(call: Call) -> Iterator[Positions]:
    """The second operand picks along the attribute `axis`, unless a `mode` allows any index."""
    if call.attributes.get("mode", "fast") == "fast":
        yield Positions(call.args[1], call.attributes["axis"] or 0)


def coordinates(call: Call) -> Iterator[Positions]:
    """The last axis of the second operand lists coordinates, for the axes after any `batch_dims`."""
    indices = call.args[1]
    if indices and isinstance(indices.ty, TensorType) and indices.ty.dims:
        count, first = indices.ty.dims[-1], call.attributes.get("batch_dims", 0)
        for column in range(count if isinstance(count, int) else 0):
            yield Positions(indices, first + column, column)


def one_for_each_axis(call: Call) -> Iterator[Positions]:
    """The second operand is a tuple with a tensor for each of the first axes."""
    indices = call.args[1]
    for axis, values in enumerate(indices.fields if isinstance(indices, Tuple) else (indices,)):
        yield Positions(values, axis)
