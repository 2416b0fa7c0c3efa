"""Ops that choose or look for elements."""

from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, PrimExpr, TensorType, TupleType, Type
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.families.binary import broadcast_type, promoted_dtype
from relaxscript.ops.families.create import Flag, integer
from relaxscript.ops.families.statistical import reduced
from relaxscript.ops.kinds import Bool, DType, Int, Scalar, Tensor
from relaxscript.ops.record import define, op
from relaxscript.ops.rules import normal_axis, require_float, require_integer, require_rank, require_same
from relaxscript.ops.traits import Folding


@op("where", layout=layout_rules.BROADCASTING, domains=[domains.picks_from(1, 2)])
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> Type:
    """The element of `x1` where the condition holds and that of `x2` elsewhere, with broadcasting."""
    if condition.dtype not in (None, "bool"):
        message = f"expected dtype bool for `condition`, found {condition.dtype}"
        raise fault("dtype-mismatch", message, blame=["condition"])
    return broadcast_type(promoted_dtype(x1, x2), x1=x1, x2=x2, condition=condition)


def _position(x: Tensor, axis: Int | None = None, keepdims: Bool = False) -> Type:
    return reduced(x, None if axis is None else (axis,), keepdims).with_dtype("int64")


define(
    "argmax",
    _position,
    "The index of the first largest element along an axis, or in the flattened tensor.",
    layout=layout_rules.INDEX_REDUCTION,
)
define(
    "argmin",
    _position,
    "The index of the first smallest element along an axis, or in the flattened tensor.",
    layout=layout_rules.INDEX_REDUCTION,
)


@op("bucketize")
def bucketize(input_tensor: Tensor, boundaries: Tensor, out_int32: Bool = False, right: Bool = False) -> Type:
    """How many of the sorted `boundaries` lie below each element, or at or below it if `right`."""
    require_rank(1, boundaries=boundaries)
    return TensorType(input_tensor.dims, "int32" if out_int32 else "int64", ndim=input_tensor.ndim)


def _flag(name: str, value: PrimExpr) -> bool:
    if not isinstance(value, IntImm):
        raise fault("bad-argument", f"expected True or False for `{name}`, found {value}", blame=[name])
    return bool(value.value)


@op("unique")
def unique(
    x: Tensor,
    sorted: Flag = True,  # type: ignore[assignment]
    return_index: Flag = False,  # type: ignore[assignment]
    return_inverse: Flag = False,  # type: ignore[assignment]
    return_counts: Flag = False,  # type: ignore[assignment]
    axis: Scalar | None = None,
) -> Type:
    """The distinct elements or slices, and on request their first indices, the inverse and their counts."""
    if axis and isinstance(position := integer("axis", axis), int) and x.ndim != -1:
        normal_axis(position, x.ndim)
    flags = {"return_index": return_index, "return_inverse": return_inverse, "return_counts": return_counts}
    extras = sum(_flag(name, value) for name, value in flags.items())
    shape = (1,) if x.ndim == 0 else None
    values = TensorType(shape, x.dtype, ndim=x.ndim if axis and x.ndim else 1)
    return TupleType([values, *[TensorType(shape, "int64", ndim=1)] * extras]) if extras else values


@op("nonzero")
def nonzero(x: Tensor) -> Type:
    """The indices of the non-zero elements: a row for each axis, and a column for each element."""
    return TensorType(None, "int64", ndim=2)


@op("multinomial_from_uniform", folding=Folding.NEVER)
def multinomial_from_uniform(
    prob: Tensor, uniform_sample: Tensor, sample_indices: Tensor, dtype: DType = "int64"
) -> Type:
    """For each uniform sample, the class it falls in, by the row of `prob` that `sample_indices` names."""
    require_float(prob=prob, uniform_sample=uniform_sample)
    require_integer(sample_indices=sample_indices)
    require_rank(2, prob=prob, uniform_sample=uniform_sample, sample_indices=sample_indices)
    if not (prob.dims and uniform_sample.dims and sample_indices.dims):
        known = -1 not in (prob.ndim, uniform_sample.ndim, sample_indices.ndim)
        return TensorType(None, dtype, ndim=2 if known else -1)
    require_same("batch sizes", uniform_sample=uniform_sample.dims[0], sample_indices=sample_indices.dims[0])
    for name, ty in (("uniform_sample", uniform_sample), ("sample_indices", sample_indices)):
        if ty.dims and ty.dims[1] != 1:
            raise fault("shape-mismatch", f"expected one column in `{name}`, found {ty}", blame=[name])
    return TensorType((uniform_sample.dims[0], 1), dtype)
