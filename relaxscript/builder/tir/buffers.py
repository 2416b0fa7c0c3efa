"""Buffers, and checked accesses to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.ir import IntImm, PrimExpr, PrimOp, SymVar, dtypes, scalar
from relaxscript.ir.arith.indices import extent_between, is_constant, simplify
from relaxscript.ir.buffers import index_dtype, kind_of, offset_of, region_part
from relaxscript.ir.text import describe
from relaxscript.ir.tir import Buffer, Load, Range, Region, Storage

INDEX_DTYPES = ("int64", "int32")
_DEFAULT_ALIGNMENT = 64


def integer(value: Any, what: str, *, vector: bool = False) -> PrimExpr:
    """The value as an integer scalar. `what` names it in the error, as in "an extent"."""
    expr = scalar.convert(value)
    if expr.dtype in INDEX_DTYPES:
        return expr
    if kind_of(expr) not in ("int", "uint") or (dtypes.info(expr.dtype).lanes != 1 and not vector):
        raise fault("dtype-mismatch", f"expected an integer as {what}, found {expr.dtype}")
    return expr


def new_buffer(
    name: str,
    shape: Sequence[Any],
    dtype: str = "float32",
    *,
    scope: str = "global",
    strides: Sequence[Any] = (),
    elem_offset: Any = None,
    align: int = 0,
    offset_factor: int = 0,
    layout: str = "",
    buffer_type: str = "",
    span: Span | None = None,
) -> Buffer:
    """A checked buffer. With an `offset_factor` and no `elem_offset`, the offset is a new variable.

    `layout` is "none" or "scalar" where it is not what the function's dialect gives by default.
    """
    if len(shape) > limits.RANK:
        raise limits.exceeded("the rank of this buffer", limits.RANK)
    sizes = tuple([integer(size, "a buffer's dimension") for size in shape])
    if any(type(size) is IntImm and size.value < 0 for size in sizes):
        raise fault("bad-type", f"a buffer's dimensions cannot be negative, found {sizes}")
    if strides and len(strides) != len(sizes):
        raise fault("rank-mismatch", f"expected {len(sizes)} strides, one a dimension, found {len(strides)}")
    offset = None if elem_offset is None else integer(elem_offset, "`elem_offset`")
    if offset is None and offset_factor:
        offset = SymVar("elem_offset", index_dtype(sizes), span)
    elif offset is not None and is_constant(offset, 0) and offset.dtype == index_dtype(sizes):
        offset = None
    hints: dict[str, Any] = {"layout": layout} if layout else {}
    if buffer_type:
        hints["buffer_type"] = buffer_type
    if align > 0 and align != _DEFAULT_ALIGNMENT:
        hints["align"] = align
    if offset_factor > 1:
        hints["offset_factor"] = offset_factor
    if not (hints or strides or offset or scope not in ("global", "")):
        return Buffer(name, sizes, dtype, None, span)
    steps = tuple(integer(stride, "a stride") for stride in strides)
    return Buffer(name, sizes, dtype, Storage(scope or "global", steps, offset, hints), span)


def reinterpreted(buffer: Buffer, dtype: str) -> tuple[tuple[PrimExpr, ...], PrimExpr]:
    """The shape and the offset of the buffer's memory as another dtype. The last dimension is scaled."""
    old, new = dtypes.info(buffer.dtype).bits, dtypes.info(dtype).bits
    if old == new:
        return buffer.shape, offset_of(buffer)
    if not buffer.shape or max(old, new) % min(old, new):
        raise fault("dtype-mismatch", f"`{buffer.name}` holds {buffer.dtype}, which has no view as {dtype}")
    op, ratio = ("//", new // old) if new > old else ("*", old // new)
    last, offset = (scalar.apply(op, size, ratio) for size in (buffer.shape[-1], offset_of(buffer)))
    return (*buffer.shape[:-1], last), offset


def _wrong_count(buffer: Buffer, count: int) -> Error:
    rank = len(buffer.shape)
    message = f"`{buffer.name}` takes {rank} {'index' if rank == 1 else 'indices'}, found {count}"
    return fault("index-count", message, labels=[(buffer.span, f"has shape {buffer.shape}")])


def checked_indices(buffer: Buffer, indices: Sequence[Any]) -> tuple[tuple[PrimExpr, ...], str]:
    """The indices as scalars, with slices as ramps, and the dtype of what they select."""
    if len(indices) != len(buffer.shape):
        raise _wrong_count(buffer, len(indices))
    for index in indices:
        if not isinstance(index, PrimExpr) or index.dtype not in INDEX_DTYPES:
            break
    else:
        return tuple(indices), buffer.dtype
    converted = tuple(
        _ramp_of(index, size) if type(index) is slice else integer(index, "an index", vector=True)
        for index, size in zip(indices, buffer.shape, strict=True)
    )
    *leading, lanes = (dtypes.info(index.dtype).lanes for index in converted)
    if any(count != 1 for count in leading):
        raise fault("bad-index", f"only the last index of `{buffer.name}` can be a vector or a slice")
    return converted, dtypes.with_lanes(buffer.dtype, lanes * dtypes.info(buffer.dtype).lanes)


def load(buffer: Buffer, indices: Sequence[Any], predicate: PrimExpr | None = None) -> Load:
    checked, dtype = checked_indices(buffer, indices)
    return Load(buffer, checked, dtype, predicate, *scalar.measure(checked))


def vector_dtype(element: PrimExpr, lanes: PrimExpr) -> str:
    """The dtype of a vector of such elements. `lanes` is a number, or a multiple of `T.vscale()`."""
    factors = lanes.args if isinstance(lanes, PrimOp) and lanes.op == "*" else (lanes,)
    counts = [factor.value for factor in factors if isinstance(factor, IntImm)]
    scalable = any(isinstance(factor, PrimOp) and factor.op == "vscale" for factor in factors)
    if len(counts) != 1 or len(factors) != 1 + scalable or not 1 - scalable < counts[0] < 2**15:
        raise fault("bad-argument", f"expected a constant number of lanes above 1, found {lanes}")
    if dtypes.info(element.dtype).lanes != 1:
        raise fault("dtype-mismatch", f"expected a scalar for each lane, found {element.dtype}")
    return dtypes.with_lanes(element.dtype, -counts[0] if scalable else counts[0])


def lane_count(lanes: Any) -> PrimExpr:
    """A vector's length. A scalable one is always spelled `T.vscale() * 4`, as TVM stores it."""
    count = scalar.cast(lanes, "int32")
    if isinstance(count, PrimOp) and count.op == "*" and isinstance(count.args[0], IntImm):
        return scalar.make("*", count.args[::-1], "int32")
    return count


def ramp(base: Any, stride: Any, lanes: Any) -> PrimOp:
    first, count = integer(base, "a ramp's base", vector=True), lane_count(lanes)
    step = scalar.cast(integer(stride, "a ramp's stride"), first.dtype)
    return scalar.make("Ramp", (first, step, count), vector_dtype(first, count))


def _bounds(index: slice, size: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
    """The start and the extent of a slice."""
    stop = size if index.stop is None else integer(index.stop, "a slice's end")
    start = IntImm(0, stop.dtype) if index.start is None else integer(index.start, "a slice's start")
    return start, extent_between(start, stop)


def _ramp_of(index: slice, size: PrimExpr) -> PrimExpr:
    start, extent = _bounds(index, size)
    step = integer(1 if index.step is None else index.step, "a slice's step")
    lanes = extent if is_constant(step, 1) else simplify((extent + step - 1) // step)
    return start if is_constant(lanes, 1) else ramp(start, step, lanes)


def region(buffer: Buffer, indices: Sequence[Any]) -> Region:
    """The part of a buffer that indices and slices select."""
    if len(indices) != len(buffer.shape):
        raise _wrong_count(buffer, len(indices))
    ranges: list[PrimExpr | Range] = []
    for index, size in zip(indices, buffer.shape, strict=True):
        if isinstance(index, PrimExpr) and index.dtype in INDEX_DTYPES:
            ranges.append(index)
        elif type(index) is slice:
            if index.step not in (None, 1):
                raise fault("bad-index", f"a region has no step, found {describe(index.step)}")
            ranges.append(region_part(*_bounds(index, size)))
        elif isinstance(index, PrimOp) and index.op == "Ramp":
            base, stride, lanes = index.args
            ranges.append(Range(base, stride * lanes))
        else:
            ranges.append(integer(index, "an index", vector=True))
    return Region(buffer, tuple(ranges))
