"""The builtins that make a kernel's loops, blocks and other statements, through the reader's builder."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, Opaque, SymVar, scalar, tir
from relaxscript.ir.arith.indices import folded_extent
from relaxscript.ir.attributes import attribute_value
from relaxscript.ir.text import describe
from relaxscript.ops.kinds import expected
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Builtin
from relaxscript.parser.scalar_builtins import as_dtype, register
from relaxscript.parser.tir.memory import listed
from relaxscript.parser.tir.scalars import kept_attributes, text
from relaxscript.parser.tir.values import Loops

if TYPE_CHECKING:
    from relaxscript.parser.tir.statements import KernelReader

BUILTINS: dict[str, Builtin] = {}
# What `with` may be followed by.
SCOPED = frozenset(
    f"T.{name}"
    for name in [
        "sblock",
        "init",
        "attr",
        "launch_thread",
        "allocate",
        "allocate_const",
        "realize",
        "alloc_buffer",
        "decl_buffer",
        "Assert",
        "Bind",
    ]
)
_AXIS_KINDS: dict[str, tir.AxisKind] = {"S": "spatial", "R": "reduce"}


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
    return Loops(((0, folded_extent(start)) if stop is None else (start, stop),), options)


for _kind in ("serial", "parallel", "vectorized", "unroll"):
    register(BUILTINS, f"T.{_kind}")(partial(_loop, _kind))


@register(BUILTINS, "range")
def _range(
    reader: KernelReader, start: Any, stop: Any = None, step: Any = None, annotations: Any = None
) -> Loops:
    return _loop("serial", reader, start, stop, step=step, annotations=annotations)


@register(BUILTINS, "T.thread_binding")
def _thread_binding(
    reader: KernelReader, start: Any, stop: Any = None, thread: Any = None, *, annotations: Any = None
) -> Loops:
    if thread is None:
        stop, thread = None, stop
    loops = _loop("thread_binding", reader, start, stop, annotations=annotations)
    return Loops(loops.bounds, {**loops.options, "thread": text(thread, "a thread")})


@register(BUILTINS, "T.grid")
def _grid(reader: KernelReader, *extents: Any, dtype: Any = None) -> Loops:
    bounds = tuple(
        (e[0], scalar.apply("+", *e)) if isinstance(e, tuple) and len(e) == 2 else (0, e) for e in extents
    )
    return Loops(bounds, {"dtype": as_dtype(dtype)} if dtype else {})


@register(BUILTINS, "T.sblock")
def _block(reader: KernelReader, name: Any = "") -> None:
    reader.builder.block(text(name, "a name") and name + reader.block_suffix, reader.place())


def _axis(kind: tir.AxisKind, reader: KernelReader, dom: Any, binding: Any, dtype: Any = "int32") -> SymVar:
    dom = dom.args if isinstance(dom, Opaque) and dom.callee == "T.Range" else dom
    start, stop = dom if isinstance(dom, tuple | list) and len(dom) == 2 else (None, dom)
    name, span = reader.next_name()
    return reader.builder.axis(name, kind, start, stop, binding, as_dtype(dtype), span, reader.place())


for _axis_kind in ("spatial", "reduce", "scan", "opaque"):
    register(BUILTINS, f"T.axis.{_axis_kind}")(partial(_axis, _axis_kind))


@register(BUILTINS, "T.axis.remap")
def _remap(reader: KernelReader, kinds: Any, bindings: Any, dtype: Any = None) -> Any:
    loops = listed(bindings)
    if not isinstance(kinds, str) or len(kinds) != len(loops) or kinds.strip("SR"):
        message = f"expected an S or an R for each of the {len(loops)} loops, found {describe(kinds)}"
        raise fault("bad-argument", message)
    axes, place = [], reader.place()
    for kind, loop in zip(kinds, loops, strict=True):
        name, span = reader.next_name()
        axes.append(reader.builder.remap(name, _AXIS_KINDS[kind], loop, span, place))
        place = place[0], None
    return axes[0] if len(axes) == 1 else axes


register(BUILTINS, "T.reads")(lambda reader, *regions: reader.builder.reads(regions, reader.place()[1]))
register(BUILTINS, "T.writes")(lambda reader, *regions: reader.builder.writes(regions, reader.place()[1]))
register(BUILTINS, "T.where")(lambda reader, predicate: reader.builder.where(predicate, reader.place()[1]))
register(BUILTINS, "T.init")(lambda reader: reader.builder.init(reader.place()[1]))
register(BUILTINS, "T.evaluate")(lambda reader, value: reader.evaluate(value))
register(BUILTINS, "T.Return")(lambda reader, value: reader.evaluate(intrinsics.intrinsic("ret", value)))


@register(BUILTINS, "T.sblock_attr")
def _block_attributes(reader: KernelReader, attrs: Any) -> None:
    reader.builder.annotate(kept_attributes(attrs, reader.era.typed_attributes), reader.place()[1])


@register(BUILTINS, "T.func_attr")
def _function_attributes(reader: KernelReader, attrs: Any) -> None:
    given = kept_attributes(attrs, reader.era.typed_attributes)
    reader.builder.attrs |= {spellings.attribute_key(key): value for key, value in given.items()}
    reader.keep_comments("attrs")


@register(BUILTINS, "T.attr")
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


@register(BUILTINS, "T.env_thread")
def _env_thread(reader: KernelReader, thread_tag: Any, dtype: Any = "int32") -> SymVar:
    name, span = reader.next_name()
    var = SymVar(name, as_dtype(dtype), span)
    reader.threads[var] = text(thread_tag, "a thread")
    reader.builder.declare(var)
    return var


_AXIS_IN_NAME = re.compile(r"(blockIdx|threadIdx|vthread)_([xyz])(_\d+)*")


@register(BUILTINS, "T.launch_thread")
def _launch_thread(reader: KernelReader, thread: Any, extent: Any) -> SymVar | None:
    if isinstance(thread, SymVar) and thread in reader.threads:
        reader.builder.launch(thread, reader.threads[thread], extent, reader.place())
        return thread
    # TVM prints a thread that a pragma mentions as a plain variable, and only its name tells the axis.
    if isinstance(thread, SymVar) and (axis := _AXIS_IN_NAME.fullmatch(thread.name)):
        var = SymVar(thread.name, thread.dtype, thread.span)
        reader.builder.launch(var, f"{axis[1]}.{axis[2]}", extent, reader.place())
        reader.scope.define(var.name, var)
        return var
    name, span = reader.next_name()
    var = SymVar(name, buffers.integer(extent, "the number of threads").dtype, span)
    reader.builder.launch(var, text(thread, "a thread"), extent, reader.place())
    return var


@register(BUILTINS, "T.Bind")
def _bind(reader: KernelReader, value: Any, type_annotation: Any = None, *, var: Any = None) -> Any:
    if var is None:
        return reader.let(value, type_annotation)
    if not isinstance(var, SymVar | tir.Pointer):
        raise expected("a variable for `var`", var)
    reader.builder.let(var, value, reader.place())
    return var


@register(BUILTINS, "T.Assert")
def assertion(
    reader: KernelReader, condition: Any, message: Any = (), error_kind: Any = "RuntimeError"
) -> None:
    if isinstance(message, tuple) and len(message) == 2 and isinstance(message[1], list):
        error_kind, message = message
    parts = [text(part, "a message") for part in listed(message)]
    reader.builder.assert_(condition, text(error_kind, "a kind of error"), parts, reader.place())


@register(BUILTINS, "T.prim_func")
def _decorator(reader: KernelReader, **options: Any) -> None:
    raise fault("misplaced", "`T.prim_func` can only be used as a decorator")
