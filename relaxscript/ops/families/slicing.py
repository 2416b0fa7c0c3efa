"""Slices, and the arithmetic of their lengths."""

from typing import Annotated

from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, Expr, PrimExpr, PrimType, TensorType, Tuple, TupleType, Type, dtypes, scalar
from relaxscript.ir.arith import dims
from relaxscript.ops import domains, layout_rules
from relaxscript.ops.kinds import Bool, Int, Kind, Scalar, Tensor, Unexpected, instance, to_expr
from relaxscript.ops.record import op
from relaxscript.ops.rules import (
    common_dtype,
    known_dims,
    normal_axes,
    normal_axis,
    require_at_least,
    require_dtype,
    require_rank,
    require_same,
)
from relaxscript.ops.traits import Sharing

# Exporters write the int64 extremes for "to the end", and sums with them would overflow.
_FAR = 2**62


def _indices(value: Expr) -> tuple[int | PrimExpr | None, ...]:
    """The integers of a tuple. If the tuple is a variable they are unknown, and each is None."""
    fields = instance(TupleType)(value.ty).fields
    if not all(dtypes.is_integer(instance(PrimType)(field).dtype) for field in fields):
        raise Unexpected
    items = value.fields if isinstance(value, Tuple) else (None,) * len(fields)
    return tuple(scalar.as_dim(item) if isinstance(item, PrimExpr) else None for item in items)


Indices = Annotated[tuple[int | PrimExpr | None, ...], Kind("a tuple of integers", to_expr, True, _indices)]


def _within(index: Dim, extent: Dim) -> Dim:
    return extent if isinstance(index, int) and index > _FAR else dims.minimum(index, extent)


def clamped_length(start: Dim, stop: Dim, extent: Dim) -> Dim:
    """The length of `start:stop` along an axis of this extent, for indices that are not negative."""
    stop = _within(stop, extent) if stop != 0 else 0
    if start == 0:
        return stop
    if dims.equal(stop, extent):
        return dims.maximum(extent - start, 0)
    return dims.simplify(stop - _within(start, extent))


def _wrapped(index: PrimExpr, extent: Dim) -> Dim:
    return scalar.select(scalar.apply("<", index, 0), index + extent, index)


def _from_front(index: Dim, extent: Dim) -> Dim:
    """An index counted from the front. A negative one counts from the back, as in Python."""
    if dims.non_negative(index):
        return index
    if isinstance(index, int):
        return 0 if index < -_FAR else dims.maximum(index + extent, 0)
    return dims.maximum(_wrapped(index, extent), 0)


def _slice_length(begin: Dim, end: Dim, stride: Dim, extent: Dim) -> Dim:
    if isinstance(begin, int) and isinstance(end, int) and isinstance(stride, int):
        if isinstance(extent, int):
            return len(range(extent)[begin:end:stride])
        if (begin < 0) == (end < 0) and (end - begin) * stride <= 0:
            return 0

    def forwards() -> Dim:
        start, stop = (_from_front(index, extent) for index in (begin, end))
        return dims.ceil_divide(clamped_length(start, stop, extent), stride)

    def past(index: Dim) -> Dim:
        """The place after an index of a backward slice, from 0 to the extent."""
        if isinstance(index, int) and index < 0:
            return extent if index == -1 else _from_front(index + 1, extent)
        if isinstance(index, int) and index > _FAR:
            return extent
        if isinstance(index, int) or dims.non_negative(index):
            return _within(index + 1, extent)
        return dims.minimum(dims.maximum(_wrapped(index, extent) + 1, 0), extent)

    def backwards() -> Dim:
        return dims.ceil_divide(past(begin) - past(end), -stride)

    if dims.non_negative(stride):
        return forwards()
    if isinstance(stride, int):
        return backwards()
    return scalar.as_dim(scalar.select(scalar.apply("<", stride, 0), backwards(), forwards()))


def _inbound_length(begin: Dim, end: Dim, stride: Dim, extent: Dim) -> Dim:
    length = dims.ceil_divide(end - begin, stride)
    if isinstance(begin, int) and isinstance(end, int) and isinstance(stride, int):
        length = len(range(begin, end, stride)[: 2**63 - 1])
        ends = (begin, begin + (length - 1) * stride)
        if (length and min(ends) < 0) or end < min(begin, -1 if stride < 0 else 0):
            message = f"expected no negative index with `assume_inbound`, found {begin}:{end}"
            raise fault("index-out-of-range", message, blame=["begin" if begin < 0 else "end"])
        if length and isinstance(extent, int) and max(ends) >= extent:
            message = f"expected a slice within {extent} with `assume_inbound`, found {begin}:{end}"
            raise fault("index-out-of-range", message, blame=["end", "x"])
    return length


@op("strided_slice", sharing=Sharing.STRIDED, layout=layout_rules.SLICE, domains=[domains.rearranges])
def strided_slice(
    x: Tensor,
    axes: Indices,
    begin: Indices,
    end: Indices,
    strides: Indices | None = None,
    assume_inbound: Bool = False,
) -> Type:
    """Python's slice `begin:end:stride` along each of the given axes."""
    steps = (1,) * len(axes) if strides is None else strides
    for name, given in (("begin", begin), ("end", end), ("strides", steps)):
        if len(given) != len(axes):
            message = f"expected {len(axes)} in `{name}`, one for each of `axes`, found {len(given)}"
            raise fault("bad-argument", message, blame=[name, "axes"])
    if 0 in steps:
        raise fault("bad-argument", "expected strides other than 0, found 0", blame=["strides"])
    source = known_dims(x)
    if not axes and source is None:
        return x
    numbered = [axis for axis in axes if isinstance(axis, int)]
    if source is None or len(numbered) < len(axes):
        return TensorType(None, x.dtype, ndim=x.ndim)
    shape = list(source)
    for axis, start, stop, step in zip(normal_axes(numbered, x.ndim, "axes"), begin, end, steps, strict=True):
        if start is None or stop is None or step is None:
            return TensorType(None, x.dtype, ndim=x.ndim)
        if assume_inbound:
            shape[axis] = _inbound_length(start, stop, step, shape[axis])
        else:
            shape[axis] = _slice_length(start, stop, step, shape[axis])
    return TensorType(shape, x.dtype)


@op(
    "dynamic_strided_slice",
    sharing=Sharing.STRIDED,
    domains=[domains.rearranges, *(domains.needs(domains.POSITIVE, bounds) for bounds in (1, 2, 3))],
)
def dynamic_strided_slice(x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Type:
    """Python's slice along every axis, with the bounds and strides in int64 tensors."""
    for name, bounds in {"begin": begin, "end": end, "strides": strides}.items():
        if x.ndim == -1 or bounds is TensorType():
            continue
        if bounds.dims != (x.ndim,):
            message = f"expected shape ({x.ndim},) for `{name}`, a value for each axis, found {bounds}"
            raise fault("shape-mismatch", message, blame=[name, "x"])
        require_dtype("int64", **{name: bounds})
    return TensorType(None, x.dtype, ndim=x.ndim)


@op("slice_scatter")
def slice_scatter(
    input_tensor: Tensor, src: Tensor, start: Scalar, end: Scalar, step: Scalar, axis: Int = 0
) -> Type:
    """The tensor with `src` in place of its slice `start:end:step` along an axis."""
    common_dtype(input_tensor=input_tensor, src=src)
    for name, index in {"start": start, "end": end, "step": step}.items():
        if not dtypes.is_integer(index.dtype):
            raise fault("dtype-mismatch", f"expected an integer for `{name}`, found {index}", blame=[name])
    first, stop, stride = map(scalar.as_dim, (start, end, step))
    if isinstance(stride, int):
        require_at_least(1, step=stride)
    if isinstance(first, int) and isinstance(stop, int):
        require_at_least(first, end=stop)
    if input_tensor.ndim != -1:
        axis = normal_axis(axis, input_tensor.ndim)
        require_rank(input_tensor.ndim, src=src)
    if input_tensor.dims and src.dims:
        sliced = list(input_tensor.dims)
        sliced[axis] = _slice_length(first, stop, stride, sliced[axis])
        for at, (size, given) in enumerate(zip(sliced, src.dims, strict=True)):
            require_same(f"sizes at axis {at} of the slice", input_tensor=size, src=given)
    return input_tensor
