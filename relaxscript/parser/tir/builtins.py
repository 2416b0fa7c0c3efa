"""The builtins that make a kernel's buffers, loops and statements. Most act on the reader's builder."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, Opaque, PrimExpr, SymVar, dtypes, scalar, tir
from relaxscript.ir.arith import dims
from relaxscript.ir.attributes import attribute_value
from relaxscript.ir.buffers import data_of, extent_of, index_dtype, offset_of, strides_of
from relaxscript.ir.text import describe
from relaxscript.ops.kinds import expected
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Builtin
from relaxscript.parser.scalar_builtins import DTypeWord, as_dtype, word
from relaxscript.parser.tir.scalars import kept_attributes, text
from relaxscript.parser.tir.values import BufferType, Loops

if TYPE_CHECKING:
    from relaxscript.parser.tir.statements import KernelReader

WORDS: dict[str, Builtin] = {}
# Called on a buffer, which is their first argument.
METHODS: dict[str, Builtin] = {}
# What `with` may be followed by.
SCOPED = frozenset(
    f"T.{name}"
    for name in [
        "sblock",
        "init",
        "attr",
        "launch_thread",
        "allocate",
        "alloc_buffer",
        "decl_buffer",
        "Assert",
        "Bind",
    ]
)
_AXIS_KINDS: dict[str, tir.AxisKind] = {"S": "spatial", "R": "reduce"}


def _listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _number(value: Any, name: str) -> int:
    if type(value) is not int:
        raise expected(f"an integer for `{name}`", value)
    return value


@word(WORDS, "T.Buffer")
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
    axis_separators: Any = None,
) -> BufferType:
    if layout not in ("default", None) or buffer_type not in ("", "default") or axis_separators:
        raise fault(
            "unsupported", "buffers with tile layouts, axis separators or broadcasting are not supported"
        )
    element = as_dtype(dtype)
    if byte_offset is not None:
        elem_offset = buffers.integer(byte_offset, "`byte_offset`") * 8 // dtypes.info(element).bits
    if data is not None and not (isinstance(data, PrimExpr) and data.dtype == "handle"):
        raise expected("a pointer such as `A.data` for `data`", data)
    options = {
        "scope": text(scope, "a scope"),
        "strides": _listed(strides or ()),
        "elem_offset": elem_offset,
        "align": _number(align, "align"),
        "offset_factor": _number(offset_factor, "offset_factor"),
        "layout": "" if layout else "none",
    }
    return BufferType(_listed(shape), element, data, options)


def _described(reader: KernelReader, args: Any, keywords: dict[str, Any]) -> BufferType:
    found: BufferType = reader.invoke(WORDS["T.Buffer"], list(args), keywords, reader.current)
    return found


def _own_memory(reader: KernelReader, args: Any, keywords: dict[str, Any]) -> tir.Buffer:
    ty = _described(reader, args, keywords)
    if ty.data is not None:
        raise fault("bad-argument", "only T.decl_buffer takes `data`")
    return reader.buffer(ty)


@word(WORDS, "T.match_buffer")
def _match_buffer(reader: KernelReader, param: Any, *args: Any, **keywords: Any) -> tir.Buffer:
    if isinstance(param, tir.Region):
        if not args and "shape" not in keywords:
            keywords |= {"shape": tuple(map(extent_of, param.ranges)), "dtype": param.buffer.dtype}
        buffer = _own_memory(reader, args, keywords)
        reader.builder.match(param, buffer, reader.place())
    elif isinstance(param, tir.Pointer):
        buffer = _own_memory(reader, args, keywords)
        reader.keep_comments(reader.builder.match_parameter(param, buffer))
        reader.names[param.name] = intrinsics.intrinsic("reinterpret", "handle", data_of(buffer))
    else:
        raise expected("a T.handle parameter that is not matched yet, or a region", param)
    return buffer


@word(WORDS, "T.sblock_alloc_buffer")
def _block_allocation(reader: KernelReader, *args: Any, **keywords: Any) -> tir.Buffer:
    if not reader.era.s_tir:
        raise fault("misplaced", "T.sblock_alloc_buffer must be assigned to a name, on a line of its own")
    return reader.builder.allocate_in_block(_own_memory(reader, args, keywords), reader.place())


def allocation(reader: KernelReader, *args: Any, annotations: Any = None, **keywords: Any) -> tir.Buffer:
    buffer = _own_memory(reader, args, keywords)
    reader.builder.add(
        tir.Allocate(buffer, kept_attributes(annotations or {}, False) or None, *reader.place())
    )
    return buffer


@word(WORDS, "T.alloc_buffer")
def _alloc_buffer(reader: KernelReader, *args: Any, **keywords: Any) -> Any:
    return (_block_allocation if reader.era.allocates_in_blocks else allocation)(reader, *args, **keywords)


word(WORDS, "T.alloc_shared")(partial(allocation, scope="shared"))
word(WORDS, "T.alloc_local")(partial(allocation, scope="local"))


@word(WORDS, "T.alloc_scalar")
def _scalar(reader: KernelReader, dtype: Any = "float32", scope: Any = "global") -> tir.Load:
    return reader.new_scalar(as_dtype(dtype), text(scope, "a scope"))


word(WORDS, "T.local_scalar")(partial(_scalar, scope="local"))
word(WORDS, "T.shared_scalar")(partial(_scalar, scope="shared"))


@word(WORDS, "T.allocate")
def _allocate(
    reader: KernelReader,
    extents: Any,
    dtype: Any,
    scope: Any = "global",
    condition: Any = True,
    annotations: Any = None,
) -> PrimExpr:
    if getattr(condition, "value", condition) not in (True, None):
        raise fault("unsupported", "an allocation under a `condition` is not supported")
    return data_of(allocation(reader, extents, dtype, scope=scope, annotations=annotations))


@word(WORDS, "T.decl_buffer")
def _decl_buffer(reader: KernelReader, *args: Any, **keywords: Any) -> tir.Buffer:
    ty = _described(reader, args, keywords)
    return allocation(reader, *args, **keywords) if ty.data is None else reader.declare_buffer(ty)


@word(METHODS, "view")
def _view(reader: KernelReader, buffer: tir.Buffer, *shape: Any) -> tir.Buffer:
    dtype, offset = buffer.dtype, offset_of(buffer)
    if len(shape) == 1 and isinstance(shape[0], str | DTypeWord):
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


@word(METHODS, "access_ptr")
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


@word(WORDS, "T.BufferLoad")
def _buffer_load(reader: KernelReader, buffer: Any, indices: Any) -> tir.Load:
    if not isinstance(buffer, tir.Buffer):
        raise expected("a buffer", buffer)
    return buffers.load(buffer, _listed(indices))


word(METHODS, "scope")(lambda reader, buffer: buffer.scope)
word(METHODS, "ptr_to")(
    lambda reader, buffer, indices: intrinsics.intrinsic("address_of", _buffer_load(reader, buffer, indices))
)


@word(METHODS, "vload")
def _vload(
    reader: KernelReader, buffer: tir.Buffer, begin: Any, dtype: Any = None, predicate: Any = None
) -> Any:
    indices = list(_listed(begin))
    lanes = dtypes.info(as_dtype(dtype or buffer.dtype)).lanes // dtypes.info(buffer.dtype).lanes
    if indices and lanes > 1 and dtypes.info(scalar.convert(indices[-1]).dtype).lanes == 1:
        indices[-1] = buffers.ramp(indices[-1], 1, lanes)
    return buffers.load(buffer, indices, None if predicate is None else scalar.convert(predicate))


@word(METHODS, "vstore")
def _vstore(reader: KernelReader, buffer: tir.Buffer, begin: Any, value: Any, predicate: Any = None) -> None:
    target = _vload(reader, buffer, begin, scalar.convert(value).dtype, predicate)
    reader.builder.store(buffer, target.indices, value, target.predicate, reader.place())


@word(WORDS, "T.buffer_store")
def _buffer_store(reader: KernelReader, buffer: Any, value: Any, indices: Any) -> None:
    if not isinstance(buffer, tir.Buffer):
        raise expected("a buffer", buffer)
    reader.builder.store(buffer, _listed(indices), value, None, reader.place())


def _loop(
    kind: str,
    reader: KernelReader,
    start: Any,
    stop: Any = None,
    *,
    annotations: Any = None,
    step: Any = None,
    unroll: Any = None,
    dtype: Any = None,
) -> Loops:
    notes = {} if annotations is None else kept_attributes(annotations, reader.era.typed_attributes)
    if unroll is not None:
        notes["disable_unroll" if unroll is False else "pragma_unroll"] = attribute_value(unroll) or True
    options = {"kind": kind, "annotations": notes, "step": step, "dtype": dtype and as_dtype(dtype)}
    return Loops(((0, start) if stop is None else (start, stop),), options)


for _kind in ("serial", "parallel", "vectorized", "unroll"):
    word(WORDS, f"T.{_kind}")(partial(_loop, _kind))


@word(WORDS, "range")
def _range(
    reader: KernelReader, start: Any, stop: Any = None, step: Any = None, annotations: Any = None
) -> Loops:
    return _loop("serial", reader, start, stop, step=step, annotations=annotations)


@word(WORDS, "T.thread_binding")
def _thread_binding(
    reader: KernelReader, start: Any, stop: Any = None, thread: Any = None, *, annotations: Any = None
) -> Loops:
    if thread is None:
        stop, thread = None, stop
    loops = _loop("thread_binding", reader, start, stop, annotations=annotations)
    return Loops(loops.bounds, {**loops.options, "thread": text(thread, "a thread")})


@word(WORDS, "T.grid")
def _grid(reader: KernelReader, *extents: Any, dtype: Any = None) -> Loops:
    bounds = tuple(
        (e[0], scalar.apply("+", *e)) if isinstance(e, tuple) and len(e) == 2 else (0, e) for e in extents
    )
    return Loops(bounds, {"dtype": as_dtype(dtype)} if dtype else {})


@word(WORDS, "T.sblock")
def _block(reader: KernelReader, name: Any = "") -> None:
    reader.builder.block(text(name, "a name"), reader.place())


def _axis(kind: tir.AxisKind, reader: KernelReader, dom: Any, binding: Any, dtype: Any = "int32") -> SymVar:
    dom = dom.args if isinstance(dom, Opaque) and dom.callee == "T.Range" else dom
    start, stop = dom if isinstance(dom, tuple | list) and len(dom) == 2 else (None, dom)
    name, span = reader.next_name()
    return reader.builder.axis(name, kind, start, stop, binding, as_dtype(dtype), span, reader.place())


for _axis_kind in ("spatial", "reduce", "scan", "opaque"):
    word(WORDS, f"T.axis.{_axis_kind}")(partial(_axis, _axis_kind))


@word(WORDS, "T.axis.remap")
def _remap(reader: KernelReader, kinds: Any, bindings: Any, dtype: Any = None) -> Any:
    loops = _listed(bindings)
    if not isinstance(kinds, str) or len(kinds) != len(loops) or kinds.strip("SR"):
        message = f"expected an S or an R for each of the {len(loops)} loops, found {describe(kinds)}"
        raise fault("bad-argument", message)
    axes, place = [], reader.place()
    for kind, loop in zip(kinds, loops, strict=True):
        name, span = reader.next_name()
        axes.append(reader.builder.remap(name, _AXIS_KINDS[kind], loop, span, place))
        place = place[0], None
    return axes[0] if len(axes) == 1 else axes


word(WORDS, "T.reads")(lambda reader, *regions: reader.builder.reads(regions, reader.place()[1]))
word(WORDS, "T.writes")(lambda reader, *regions: reader.builder.writes(regions, reader.place()[1]))
word(WORDS, "T.where")(lambda reader, predicate: reader.builder.where(predicate, reader.place()[1]))
word(WORDS, "T.init")(lambda reader: reader.builder.init(reader.place()[1]))
word(WORDS, "T.evaluate")(lambda reader, value: reader.evaluate(value))
word(WORDS, "T.Return")(lambda reader, value: reader.evaluate(intrinsics.intrinsic("ret", value)))


@word(WORDS, "T.sblock_attr")
def _block_attributes(reader: KernelReader, attrs: Any) -> None:
    reader.builder.annotate(kept_attributes(attrs, reader.era.typed_attributes), reader.place()[1])


@word(WORDS, "T.func_attr")
def _function_attributes(reader: KernelReader, attrs: Any) -> None:
    given = kept_attributes(attrs, reader.era.typed_attributes)
    reader.builder.attrs |= {spellings.attribute_key(key): value for key, value in given.items()}
    reader.keep_comments("attrs")


@word(WORDS, "T.attr")
def _attr(reader: KernelReader, node: Any, attr_key: Any = None, value: Any = None) -> None:
    if isinstance(node, dict) and attr_key is None:
        for key, item in node.items():
            reader.builder.attr(IntImm(0, "int32"), text(key, "a key"), item, reader.place())
        return
    subject = scalar.convert(node) if isinstance(node, int | float) else attribute_value(node)
    thread = subject.args if isinstance(subject, Opaque) and subject.callee == "T.iter_var" else ()
    if attr_key in ("thread_extent", "virtual_thread") and thread and isinstance(thread[0], SymVar):
        reader.builder.launch(thread[0], thread[3], value, reader.place())
    else:
        kept = node if isinstance(node, IntImm) else subject
        reader.builder.attr(kept, text(attr_key, "a key"), value, reader.place())


@word(WORDS, "T.env_thread")
def _env_thread(reader: KernelReader, thread_tag: Any, dtype: Any = "int32") -> SymVar:
    name, span = reader.next_name()
    var = SymVar(name, as_dtype(dtype), span)
    reader.threads[var] = text(thread_tag, "a thread")
    reader.builder.declare(var)
    return var


@word(WORDS, "T.launch_thread")
def _launch_thread(reader: KernelReader, thread: Any, extent: Any) -> SymVar | None:
    if isinstance(thread, SymVar) and thread in reader.threads:
        reader.builder.launch(thread, reader.threads[thread], extent, reader.place())
        return thread
    name, span = reader.next_name()
    var = SymVar(name, buffers.integer(extent, "the number of threads").dtype, span)
    reader.builder.launch(var, text(thread, "a thread"), extent, reader.place())
    return var


@word(WORDS, "T.Bind")
def _bind(reader: KernelReader, value: Any, type_annotation: Any = None, *, var: Any = None) -> Any:
    if var is None:
        return reader.let(value, type_annotation)
    if not isinstance(var, SymVar | tir.Pointer):
        raise expected("a variable for `var`", var)
    reader.builder.let(var, value, reader.place())
    return var


@word(WORDS, "T.Assert")
def assertion(
    reader: KernelReader, condition: Any, message: Any = (), error_kind: Any = "RuntimeError"
) -> None:
    if isinstance(message, tuple) and len(message) == 2 and isinstance(message[1], list):
        error_kind, message = message
    parts = [text(part, "a message") for part in _listed(message)]
    reader.builder.assert_(condition, text(error_kind, "a kind of error"), parts, reader.place())


@word(WORDS, "T.prim_func")
def _decorator(reader: KernelReader, **options: Any) -> None:
    raise fault("misplaced", "`T.prim_func` can only be used as a decorator")
