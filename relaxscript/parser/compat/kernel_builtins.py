"""Builtins of older kernels that TVM 0.27 lacks, each read as the statements that do the same today."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, PrimExpr, scalar, tir
from relaxscript.ir.buffers import data_of, offset_of, strides_of
from relaxscript.ops.kinds import expected
from relaxscript.parser import arithmetic
from relaxscript.parser.compat import retired
from relaxscript.parser.evaluator import Builtin, Evaluator
from relaxscript.parser.scalar_builtins import DTypeBuiltin, as_dtype, register
from relaxscript.parser.tir import memory, scalars

if TYPE_CHECKING:
    from relaxscript.parser.tir.statements import KernelReader

BUILTINS: dict[str, Builtin] = {}


@register(BUILTINS, "T.allocate")
def _allocate(
    reader: KernelReader,
    extents: Any,
    dtype: Any,
    scope: Any = "global",
    condition: Any = True,
    annotations: Any = None,
) -> PrimExpr:
    """`T.allocate`. Its condition only said when the memory is needed, so it is safe to ignore."""
    return data_of(memory.allocation(reader, extents, dtype, scope=scope, annotations=annotations))


@register(BUILTINS, "T.allocate_const")
def _allocate_constant(
    reader: KernelReader, data: Any, dtype: Any, extents: Any, annotations: Any = None
) -> PrimExpr:
    """A flat allocation, and a store for each element."""
    if not isinstance(data, tuple | list):
        raise expected("a list of numbers", data)
    count: Any = 1
    for extent in memory.listed(extents):
        count = scalar.apply("*", count, buffers.integer(extent, "an extent"))
    if scalar.convert(count).dtype not in buffers.INDEX_DTYPES or getattr(count, "value", count) != len(data):
        raise fault("shape-mismatch", f"the extents hold {count} elements, but the list has {len(data)}")
    buffer = memory.allocation(reader, len(data), dtype, annotations=annotations)
    literal, span = DTypeBuiltin(as_dtype(dtype)).function, reader.place()[0]
    for index, element in enumerate(data):
        reader.builder.store(buffer, [IntImm(index, "int32")], literal(reader, element), None, (span, None))
    return data_of(buffer)


@register(BUILTINS, "T.realize")
def _realize(reader: KernelReader, region: Any, storage_scope: Any = "", condition: Any = True) -> None:
    """Allocates a buffer that `T.Buffer` described. It is indexed as a whole, so all of it is allocated."""
    if not isinstance(region, tir.Region):
        raise expected("a region such as `A[0:4]`", region)
    described = region.buffer
    if described not in reader.described:
        return  # A parameter or a view has its memory already.
    reader.builder.supersede(described)
    reader.targets = [reader.described[described]]
    buffer = memory.allocation(
        reader,
        described.shape,
        described.dtype,
        strides=strides_of(described),
        elem_offset=offset_of(described),
        scope=storage_scope or described.scope,
    )
    reader.define(reader.described[described], buffer)


@register(BUILTINS, "T.prefetch")
def _prefetch(reader: KernelReader, target: Any, *args: Any, dtype: Any = None) -> PrimExpr:
    """`T.prefetch`, which was both a statement on a buffer's region and an intrinsic on an address."""
    if isinstance(target, tir.Buffer):
        return intrinsics.call("prefetch", retired.INTRINSICS["prefetch"], (target, *args), {})
    return intrinsics.unexported("prefetch", target, *args, dtype=dtype)


def _without_dtype(
    builtin: Builtin, reader: Evaluator, /, *args: Any, dtype: Any = None, **keywords: Any
) -> Any:
    """Until 2023 every intrinsic was printed with `dtype=`. The operands decide it, so it is ignored."""
    return reader.invoke(builtin, list(args), keywords, reader.current)


for _name in (
    "isinf",
    "isfinite",
    "bitwise_not",
    "truncdiv",
    "truncmod",
    *arithmetic.BITWISE.values(),
):
    register(BUILTINS, f"T.{_name}")(partial(_without_dtype, scalars.BUILTINS[f"T.{_name}"]))


def _retired_builtin(name: str) -> Builtin:
    record = retired.INTRINSICS[name]
    return Builtin(
        f"T.{name}", lambda reader, *args, **keywords: intrinsics.call(name, record, args, keywords)
    )


BUILTINS |= {
    f"T.{name}": _retired_builtin(name) for name in retired.INTRINSICS if f"T.{name}" not in BUILTINS
}
