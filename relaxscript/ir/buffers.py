"""Reads the parts of buffers and regions, filling in the defaults that the nodes leave out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relaxscript.ir import dtypes, scalar
from relaxscript.ir.arith.indices import is_constant
from relaxscript.ir.scalar import IntImm, PrimExpr, PrimOp
from relaxscript.ir.tir import Buffer, Range


def index_dtype(shape: Sequence[PrimExpr]) -> str:
    return shape[0].dtype if shape else "int32"


def data_of(buffer: Buffer) -> PrimOp:
    return scalar.make("buffer_data", (buffer,), "handle")


def owner_of(data: Any) -> Buffer | None:
    """The buffer whose `.data` this is."""
    return data.args[0] if type(data) is PrimOp and data.op == "buffer_data" else None


def strides_of(buffer: Buffer) -> tuple[PrimExpr, ...]:
    return buffer.storage.strides if buffer.storage else ()


def offset_of(buffer: Buffer) -> PrimExpr:
    return (buffer.storage and buffer.storage.elem_offset) or IntImm(0, index_dtype(buffer.shape))


def region_part(start: PrimExpr, extent: PrimExpr) -> PrimExpr | Range:
    """One dimension of a region: a range, or just the index if the extent is one."""
    return start if is_constant(extent, 1) else Range(start, extent)


def extent_of(part: PrimExpr | Range) -> PrimExpr:
    return part.extent if isinstance(part, Range) else IntImm(1, part.dtype)


def kind_of(expr: PrimExpr) -> str:
    """The kind of its dtype, such as "int" or "float", or "void" for a call without a result."""
    return "void" if expr.dtype == "void" else dtypes.info(expr.dtype).kind
