"""The builtins that declare, allocate, view and access a kernel's buffers."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import fault
from relaxscript.ir import PrimExpr, dtypes, scalar, tir
from relaxscript.ir.arith import dims
from relaxscript.ir.buffers import data_of, extent_of, index_dtype, offset_of, owner_of, strides_of
from relaxscript.ops.kinds import expected
from relaxscript.parser.evaluator import Builtin
from relaxscript.parser.scalar_builtins import DTypeBuiltin, as_dtype, register
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.tir.scalars import kept_attributes, text
from relaxscript.parser.tir.values import BufferType

if TYPE_CHECKING:
    from relaxscript.parser.tir.statements import KernelReader

BUILTINS: dict[str, Builtin] = {}
# Called on a buffer, which is their first argument.
METHODS: dict[str, Builtin] = {}


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _number(value: Any, name: str) -> int:
    if type(value) is not int:
        raise expected(f"an integer for `{name}`", value)
    return value


@register(BUILTINS, "T.Buffer")
def buffer_type(
    reader: KernelReader,
    shape: Any,
    dtype: Any = "float32",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    scope: Any = "global",
    align: Any = 0,
    offset_factor: Any = 0,
    layout: Any = "default",
    byte_offset: Any = None,
    buffer_type: Any = "",
) -> BufferType:
    if layout not in ("default", None):
        raise fault("unsupported", "buffers with tile layouts are not supported")
    if buffer_type not in ("", "default", "auto"):
        raise expected('"default" or "auto" for `buffer_type`', buffer_type)
    element = as_dtype(dtype)
    if byte_offset is not None:
        elem_offset = buffers.integer(byte_offset, "`byte_offset`") * 8 // dtypes.info(element).bits
    if data is not None and not (isinstance(data, PrimExpr) and data.dtype == "handle"):
        raise expected("a pointer such as `A.data` for `data`", data)
    options = {
        "scope": text(scope, "a scope"),
        "strides": listed(strides or ()),
        "elem_offset": elem_offset,
        "align": _number(align, "align"),
        "offset_factor": _number(offset_factor, "offset_factor"),
        "layout": "" if layout else "none",
        "buffer_type": "auto" if buffer_type == "auto" else "",
    }
    return BufferType(listed(shape), element, data, options)


def _described(reader: KernelReader, args: Any, keywords: dict[str, Any]) -> BufferType:
    found = reader.invoke(BUILTINS["T.Buffer"], list(args), keywords, reader.current)
    if not isinstance(found, BufferType):
        raise expected("a buffer's type", found)
    return found


def _own_memory(
    reader: KernelReader, args: Any, keywords: dict[str, Any], is_passed_in: bool = False
) -> tir.Buffer:
    ty = _described(reader, args, keywords)
    if ty.data is not None:
        raise fault("bad-argument", "only T.decl_buffer takes `data`")
    return reader.buffer(ty, is_passed_in)


@register(BUILTINS, "T.match_buffer")
def _match_buffer(reader: KernelReader, param: Any, *args: Any, **keywords: Any) -> tir.Buffer:
    if isinstance(param, tir.Region):
        if not args and "shape" not in keywords:
            keywords |= {"shape": tuple(map(extent_of, param.ranges)), "dtype": param.buffer.dtype}
        buffer = _own_memory(reader, args, keywords)
        reader.builder.match(param, buffer, reader.place())
    elif isinstance(param, tir.Pointer):
        buffer = _own_memory(reader, args, keywords, is_passed_in=True)
        reader.keep_comments(reader.builder.match_parameter(param, buffer))
        reader.names[param.name] = intrinsics.intrinsic("reinterpret", "handle", data_of(buffer))
    else:
        raise expected("a T.handle parameter that is not matched yet, or a region", param)
    return buffer


@register(BUILTINS, "T.sblock_alloc_buffer")
def _block_allocation(reader: KernelReader, *args: Any, **keywords: Any) -> tir.Buffer:
    if not reader.era.s_tir:
        raise fault("misplaced", "T.sblock_alloc_buffer must be assigned to a name, on a line of its own")
    # TVM 0.25 declares a buffer early if `T.reads` mentions it, and repeats its pointer when allocating it.
    if owner_of(keywords.get("data")) in reader.described:
        del keywords["data"]
    return reader.builder.allocate_in_block(_own_memory(reader, args, keywords), reader.place())


def allocation(reader: KernelReader, *args: Any, annotations: Any = None, **keywords: Any) -> tir.Buffer:
    buffer = _own_memory(reader, args, keywords)
    notes = kept_attributes(annotations or {}, False) or None
    return reader.builder.add_buffer(tir.Allocate(buffer, notes, *reader.place()))


@register(BUILTINS, "T.alloc_buffer")
def _alloc_buffer(reader: KernelReader, *args: Any, **keywords: Any) -> Any:
    return (_block_allocation if reader.era.allocates_in_blocks else allocation)(reader, *args, **keywords)


register(BUILTINS, "T.alloc_shared")(partial(allocation, scope="shared"))
register(BUILTINS, "T.alloc_local")(partial(allocation, scope="local"))


@register(BUILTINS, "T.alloc_scalar")
def _scalar(reader: KernelReader, dtype: Any = "float32", scope: Any = "global") -> tir.Load:
    return reader.new_scalar(as_dtype(dtype), text(scope, "a scope"))


register(BUILTINS, "T.local_scalar")(partial(_scalar, scope="local"))
register(BUILTINS, "T.shared_scalar")(partial(_scalar, scope="shared"))


@register(BUILTINS, "T.decl_scalar")
def _declared_scalar(
    reader: KernelReader, dtype: Any, data: Any, scope: Any, elem_offset: Any = None, byte_offset: Any = None
) -> tir.Load:
    options = {"data": data, "scope": scope, "elem_offset": elem_offset, "byte_offset": byte_offset}
    return buffers.load(_decl_buffer(reader, 1, dtype, **options), [0])


@register(BUILTINS, "T.decl_buffer")
def _decl_buffer(reader: KernelReader, *args: Any, **keywords: Any) -> tir.Buffer:
    ty = _described(reader, args, keywords)
    return allocation(reader, *args, **keywords) if ty.data is None else reader.declare_buffer(ty)


@register(METHODS, "view")
def _view(reader: KernelReader, buffer: tir.Buffer, *shape: Any) -> tir.Buffer:
    dtype, offset = buffer.dtype, offset_of(buffer)
    if len(shape) == 1 and isinstance(shape[0], str | DTypeBuiltin):
        dtype = as_dtype(shape[0])
        shape, offset = buffers.reinterpreted(buffer, dtype)
    elif shape.count(-1) == 1:
        known = [scalar.as_dim(size) for size in shape if size != -1]
        rest = dims.simplify(dims.product(map(scalar.as_dim, buffer.shape)) // (dims.product(known) or 1))
        shape = tuple(scalar.cast(rest, index_dtype(buffer.shape)) if n == -1 else n for n in shape)
    shape = tuple(buffers.integer(size, "a view's dimension") for size in shape)
    hints = buffer.storage.hints if buffer.storage else {}
    options = {**hints, "strides": strides_of(buffer), "elem_offset": offset}
    return reader.declare_buffer(BufferType(shape, dtype, data_of(buffer), options))


@register(METHODS, "access_ptr")
def _access_ptr(
    reader: KernelReader,
    buffer: tir.Buffer,
    access_mask: Any,
    ptr_type: Any = "handle",
    content_lanes: Any = 1,
    offset: Any = 0,
    extent: Any = None,
) -> PrimExpr:
    text(ptr_type, "a dtype")
    if _number(content_lanes, "content_lanes") != 1:
        raise fault("unsupported", "`content_lanes` other than 1 is not supported")
    mask = (
        {"r": 1, "w": 2, "rw": 3, "wr": 3}.get(access_mask) if isinstance(access_mask, str) else access_mask
    )
    return intrinsics.access_pointer(buffer, _number(mask, "access_mask"), offset, extent)


@register(BUILTINS, "T.BufferLoad")
def _buffer_load(reader: KernelReader, buffer: Any, indices: Any) -> tir.Load:
    if not isinstance(buffer, tir.Buffer):
        raise expected("a buffer", buffer)
    return buffers.load(buffer, listed(indices))


register(METHODS, "scope")(lambda reader, buffer: buffer.scope)
register(METHODS, "ptr_to")(
    lambda reader, buffer, indices: intrinsics.intrinsic("address_of", _buffer_load(reader, buffer, indices))
)


@register(METHODS, "vload")
def _vload(
    reader: KernelReader, buffer: tir.Buffer, begin: Any, dtype: Any = None, predicate: Any = None
) -> Any:
    indices = list(listed(begin))
    lanes = dtypes.info(as_dtype(dtype or buffer.dtype)).lanes // dtypes.info(buffer.dtype).lanes
    if indices and lanes > 1 and dtypes.info(scalar.convert(indices[-1]).dtype).lanes == 1:
        indices[-1] = buffers.ramp(indices[-1], 1, lanes)
    return buffers.load(buffer, indices, None if predicate is None else scalar.convert(predicate))


@register(METHODS, "vstore")
def _vstore(reader: KernelReader, buffer: tir.Buffer, begin: Any, value: Any, predicate: Any = None) -> None:
    target = _vload(reader, buffer, begin, scalar.convert(value).dtype, predicate)
    reader.builder.store(buffer, target.indices, value, target.predicate, reader.place())


@register(BUILTINS, "T.masked_load")
def _masked_load(reader: KernelReader, dtype: Any, buffer: Any, *indices_and_mask: Any) -> tir.Load:
    load = _masked(buffer, indices_and_mask)
    if as_dtype(dtype) != load.dtype:
        raise fault("dtype-mismatch", f"these indices of `{buffer.name}` give {load.dtype}, not {dtype}")
    return load


@register(BUILTINS, "T.masked_store")
def _masked_store(reader: KernelReader, buffer: Any, value: Any, *indices_and_mask: Any) -> None:
    target = _masked(buffer, indices_and_mask)
    reader.builder.store(buffer, target.indices, value, target.predicate, reader.place())


def _masked(buffer: Any, indices_and_mask: tuple[Any, ...]) -> tir.Load:
    if not isinstance(buffer, tir.Buffer) or not indices_and_mask:
        raise fault("bad-argument", "a masked access takes a buffer, its indices and a mask")
    return buffers.load(buffer, indices_and_mask[:-1], scalar.convert(indices_and_mask[-1]))


@register(BUILTINS, "T.buffer_store")
def _buffer_store(reader: KernelReader, buffer: Any, value: Any, indices: Any) -> None:
    if not isinstance(buffer, tir.Buffer):
        raise expected("a buffer", buffer)
    reader.builder.store(buffer, listed(indices), value, None, reader.place())


_SECOND_NAME = re.compile(r"(\w+)_\d+ = \1(_\d+)?\[(0|T\.int64\(0\)):")


def renamed_buffer(reader: KernelReader, node: s.Assign) -> tir.Buffer | None:
    """TVM 0.25 prints a view of a whole buffer as `A_1 = A[0:n]`. Only the name tells it from a vector."""
    if type(node.value) is not s.Subscript or not _SECOND_NAME.match(reader.source.text, node.start):
        return None
    buffer = reader.value(node.value.base)
    if type(buffer) is not tir.Buffer or len(buffer.shape) != 1:
        return None
    index = reader.indices(node.value)[0]
    is_whole = index.step is None and isinstance(index.stop, int | PrimExpr)
    return buffer if is_whole and dims.equal(index.stop, buffer.shape[0]) else None
