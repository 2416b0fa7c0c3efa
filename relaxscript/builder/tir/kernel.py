"""Collects a kernel's statements, checking each, into a `PrimFunc`.

    builder = KernelBuilder()
    a = builder.parameter(new_buffer("A", [8]))
    with builder.nest():
        i = builder.loop("i", 0, 8)
        builder.block("fill")
        builder.store(a, [builder.remap("vi", "spatial", i)], 1.0)
    kernel = builder.finish("fill")

A method that starts a loop, a block or the like makes what follows its body, up to the end of the
innermost `nest`. Each takes the statement's `place`: its span and its comments.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from relaxscript import limits
from relaxscript.builder.tir import buffers
from relaxscript.builder.tir.blocks import Header, is_same_declaration, make_block
from relaxscript.builder.tir.scoping import check_bound
from relaxscript.diagnostics import Span, fault
from relaxscript.ir import Comments, IntImm, PrimExpr, PrimOp, SymVar, Variable, dtypes, scalar, tir
from relaxscript.ir.arith.indices import extent_between, gap, is_constant
from relaxscript.ir.buffers import extent_of, kind_of
from relaxscript.ir.node import merge_comments
from relaxscript.ir.traversal import variables_in, walk

Place = tuple[Span | None, Comments | None]
NOWHERE: Place = None, None
_Parameter = TypeVar("_Parameter", bound=tir.Buffer | SymVar | tir.Pointer)
_NOTHING = IntImm(0, "int32")


class _Frame:
    """A body that is still open, and how to make the statement that holds it."""

    __slots__ = ("close", "header", "is_attr", "is_loop", "statements", "var")

    def __init__(
        self,
        close: Callable[[tir.Body], tir.Stmt | None],
        var: SymVar | None = None,
        is_loop: bool = False,
        header: Header | None = None,
        is_attr: bool = False,
    ) -> None:
        self.close = close
        self.var = var
        self.is_loop = is_loop
        self.is_attr = is_attr
        self.header = header
        self.statements: list[tir.Stmt] = []


class KernelBuilder:
    def __init__(self) -> None:
        self.params: list[tir.Buffer | SymVar | tir.Pointer] = []
        self.attrs: dict[str, Any] = {}
        self.has_blocks = False
        self._root = Header()
        # The first block without deduced regions. If it is the whole body it is the root, which has none.
        self._as_root: tir.Block | None = None
        self._frames = [_Frame(lambda body: None, header=self._root)]
        self._domains: dict[PrimExpr, tuple[PrimExpr, PrimExpr]] = {}
        # Variables that have a name but, so far, nothing that gives them a value.
        self._unbound: set[Variable] = set()
        self._superseded: set[tir.Buffer] = set()

    def parameter(self, param: _Parameter) -> _Parameter:
        self.params.append(param)
        return param

    def declare(self, var: SymVar | tir.Pointer) -> None:
        """Record a variable that must later be bound by a buffer's shape, a thread or a `T.Let`."""
        self._unbound.add(var)

    def retract(self, var: Variable) -> None:
        self._unbound.discard(var)

    def assume_bound(self) -> None:
        """Take each declared variable to have a value, for a kernel of which parts were left out."""
        self._unbound.clear()

    def match_parameter(self, handle: tir.Pointer, buffer: tir.Buffer) -> int:
        """Make a `T.handle` parameter a buffer, and give its position."""
        if handle not in self.params:
            raise fault("bad-argument", f"T.match_buffer expects a parameter, but `{handle.name}` is none")
        position = self.params.index(handle)
        self.params[position] = buffer
        if any(frame.statements for frame in self._frames):
            self._unbound.add(handle)
        return position

    @contextmanager
    def nest(self) -> Iterator[None]:
        depth = len(self._frames)
        try:
            yield
        finally:
            self._close(depth)

    def _open(self, frame: _Frame) -> None:
        if len(self._frames) > limits.KERNEL_DEPTH:
            raise limits.exceeded("the nesting of loops and blocks", limits.KERNEL_DEPTH)
        self._frames.append(frame)

    def _close(self, depth: int) -> None:
        frames = self._frames
        while len(frames) > depth:
            frame = frames.pop()
            if statement := frame.close(self._body(frame)):
                frames[-1].statements.append(statement)

    def add(self, statement: tir.Stmt) -> None:
        self._frames[-1].statements.append(statement)

    @property
    def is_empty(self) -> bool:
        """Whether the innermost body has no statement yet."""
        return not self._frames[-1].statements

    def store(
        self,
        buffer: tir.Buffer,
        indices: Sequence[Any],
        value: Any,
        predicate: PrimExpr | None = None,
        place: Place = NOWHERE,
    ) -> None:
        """Add `buffer[indices] = value`, casting the value to the buffer's dtype."""
        checked, dtype = buffers.checked_indices(buffer, indices)
        expr = scalar.convert(value)
        if expr.dtype not in (dtype, "void"):
            given, wanted = dtypes.info(expr.dtype), dtypes.info(dtype)
            if "handle" in (given.kind, wanted.kind) or given.lanes != wanted.lanes:
                labels = [(buffer.span, f"holds {buffer.dtype}")]
                message = f"expected {dtype} to store in `{buffer.name}`, found {expr.dtype}"
                raise fault("dtype-mismatch", message, labels=labels)
            expr = scalar.cast(expr, dtype)
        self.add(tir.Store(buffer, checked, expr, predicate, *place))

    def let(self, var: SymVar | tir.Pointer, value: Any, place: Place = NOWHERE) -> None:
        is_number = isinstance(value, int | float) and var.dtype != "handle"
        expr = scalar.cast(value, var.dtype) if is_number else scalar.convert(value)
        if expr.dtype not in (var.dtype, "void"):
            raise fault("dtype-mismatch", f"`{var.name}` is {var.dtype}, but its value is {expr.dtype}")
        self.retract(var)
        self.add(tir.Let(expr, var, *place))

    def evaluate(self, value: Any, place: Place = NOWHERE) -> None:
        expr = scalar.convert(value)
        op = expr.op if isinstance(expr, PrimOp) else ""
        if isinstance(expr, PrimOp) and op == "ret":
            self.add(tir.Return(scalar.convert(expr.args[0]), *place))
        elif op in ("break_loop", "continue_loop"):
            kind: Any = op.removesuffix("_loop")
            if not any(frame.is_loop for frame in self._frames):
                raise fault("misplaced", f"`{kind}` stands outside any loop")
            self.add(tir.Jump(kind, *place))
        else:
            self.add(tir.Evaluate(expr, *place))

    def loop(
        self,
        name: str,
        start: Any,
        stop: Any,
        kind: tir.LoopKind = "serial",
        *,
        thread: str | None = None,
        step: Any = None,
        annotations: Mapping[str, Any] | None = None,
        dtype: str | None = None,
        name_span: Span | None = None,
        place: Place = NOWHERE,
    ) -> SymVar:
        """Start a loop and return its variable, which has the wider dtype of the two bounds."""
        last = buffers.integer(stop, "a loop's end")
        if type(start) is int and start == 0 and dtype is None and last.dtype in buffers.INDEX_DTYPES:
            first, extent = _ZEROS[last.dtype], last
        else:
            first, last = scalar.unify(buffers.integer(start, "a loop's start"), last)
            first, last = scalar.cast(first, dtype or first.dtype), scalar.cast(last, dtype or last.dtype)
            extent = extent_between(first, last)
        var = SymVar(name, extent.dtype, name_span)
        stride = None if step is None else scalar.cast(buffers.integer(step, "a loop's step"), var.dtype)
        if is_constant(stride, 0):
            raise fault("bad-argument", "a loop's step cannot be 0")
        rest = kind, thread, None if is_constant(stride, 1) else stride, annotations or None, *place
        self._domains[var] = first, extent
        self._open(_Frame(lambda body: tir.For(first, extent, var, body, *rest), var, True))
        return var

    def while_(self, condition: Any, place: Place = NOWHERE) -> None:
        test = _condition(condition)
        self._open(_Frame(lambda body: tir.While(test, body, *place), is_loop=True))

    def if_(self, condition: Any, place: Place = NOWHERE) -> None:
        test = _condition(condition)
        self._open(_Frame(lambda body: tir.If(test, body, (), *place)))

    def else_(self, comments: Comments | None = None) -> None:
        """Start the `else` branch of the `if` that has just ended."""
        statements = self._frames[-1].statements
        branch: Any = statements.pop()
        self._open(_Frame(lambda body: replace(branch, otherwise=body, else_comments=comments)))

    def assert_(self, condition: Any, error: str, message: Sequence[str], place: Place = NOWHERE) -> None:
        self.add(tir.Assert(_condition(condition), error, tuple(message), *place))

    def attr(self, subject: Any, key: str, value: Any, place: Place = NOWHERE) -> None:
        note = value if isinstance(value, str) else scalar.convert(value)
        self._open(_Frame(lambda body: tir.Attr(subject, key, note, body, *place), is_attr=True))

    def launch(self, var: SymVar, thread: str, extent: Any, place: Place = NOWHERE) -> None:
        count = scalar.cast(buffers.integer(extent, "the number of threads"), var.dtype)
        self._open(_Frame(lambda body: tir.Launch(thread, count, var, body, *place), var))

    def block(self, name: str, place: Place = NOWHERE) -> None:
        header = Header()
        self.has_blocks = True
        first = len(self._frames) == 1 and self.is_empty

        def close(body: tir.Body) -> tir.Block:
            if first and not header.axes:
                self._as_root = make_block(name, header, body, place, deduce=False)
            return make_block(name, header, body, place, deduce=True)

        self._open(_Frame(close, header=header))

    def _block_depth(self) -> int:
        depth = len(self._frames) - 1
        while self._frames[depth].header is None:
            depth -= 1
        return depth

    def _header(self, what: str, *mentioned: Any, root: bool = False) -> Header:
        """The innermost block's header, after checking that `mentioned` uses nothing from its body."""
        frames = self._frames
        depth = self._block_depth()
        header = frames[depth].header
        assert header is not None
        if not root and (depth == 0 or depth < len(frames) - 1):
            raise fault("misplaced", f"{what} must stand directly in a `with T.sblock(...)`")
        if depth < len(frames) - 1 or frames[depth].statements:
            inner = {frame.var for frame in frames[depth:]} | {
                getattr(statement, part, None)
                for frame in frames[depth:]
                for statement in frame.statements
                for part in ("var", "buffer")
                if not isinstance(statement, tir.Store)
            }
            for item in walk(mentioned):
                if isinstance(item, Variable) and item in inner:
                    message = f"{what} takes effect where its block starts, before `{item.name}` is defined"
                    raise fault("misplaced", message, labels=[(item.span, "defined here")])
        return header

    def axis(
        self,
        name: str,
        kind: tir.AxisKind,
        start: Any,
        stop: Any,
        value: Any,
        dtype: str = "int32",
        name_span: Span | None = None,
        place: Place = NOWHERE,
    ) -> SymVar:
        last = buffers.integer(stop, "an axis's end")
        first = IntImm(0, last.dtype) if start is None else buffers.integer(start, "an axis's start")
        extent = extent_between(first, last)
        if dtypes.info(dtype).bits > dtypes.info(extent.dtype).bits:
            first, extent = scalar.cast(first, dtype), scalar.cast(extent, dtype)
        var = SymVar(name, extent.dtype, name_span)
        binding = buffers.integer(value, "an axis's value")
        header = self._header("an axis", first, extent, binding)
        header.axes.append(tir.Axis(kind, first, extent, binding, var, *place))
        return var

    def remap(
        self, name: str, kind: tir.AxisKind, loop: Any, name_span: Span | None = None, place: Place = NOWHERE
    ) -> SymVar:
        """Add an axis that equals a loop's variable and has the loop's range, as `T.axis.remap` does."""
        if type(loop) is not SymVar or loop not in self._domains:
            raise fault("bad-argument", f"T.axis.remap expects the variables of loops, found `{loop}`")
        var = SymVar(name, loop.dtype, name_span)
        self._header("an axis", loop).axes.append(tir.Axis(kind, *self._domains[loop], loop, var, *place))
        return var

    def _set(self, part: str, word: str, value: Any, comments: Comments | None) -> None:
        header = self._header(word, value)
        if part == "annotations":
            value = header.parts.pop(part, {}) | value
        if part in header.parts:
            raise fault("duplicate-name", f"this block has {word} already")
        header.parts[part] = value
        if merged := merge_comments(header.notes.get(part), comments):
            header.notes[part] = merged

    def where(self, condition: Any, comments: Comments | None = None) -> None:
        test = scalar.cast(condition, "bool") if isinstance(condition, int) else _condition(condition)
        self._set("where", "T.where", test, comments)

    def reads(self, parts: Sequence[tir.Region], comments: Comments | None = None) -> None:
        self._set("reads", "T.reads", tuple(parts), comments)

    def writes(self, parts: Sequence[tir.Region], comments: Comments | None = None) -> None:
        self._set("writes", "T.writes", tuple(parts), comments)

    def annotate(self, annotations: Mapping[str, Any], comments: Comments | None = None) -> None:
        self._set("annotations", "T.sblock_attr", dict(annotations), comments)

    def init(self, comments: Comments | None = None) -> None:
        self._set("init", "T.init", None, comments)
        header = self._header("T.init")

        def close(body: tir.Body) -> None:
            header.parts["init"] = body

        self._open(_Frame(close))

    def allocate_in_block(self, buffer: tir.Buffer, place: Place = NOWHERE) -> tir.Buffer:
        """Allocate a buffer for the whole of the innermost block, or else of the root block."""
        header = self._header("T.sblock_alloc_buffer", buffer.shape, buffer.storage, root=True)
        span, comments = place
        for earlier, statement in header.announced.items():
            if is_same_declaration(earlier, buffer) and earlier not in walk(header.bound_outside()):
                self._frames[self._block_depth() - 1].statements.remove(header.announced.pop(earlier))
                buffer, comments = earlier, merge_comments(statement.comments, comments)
                break
        header.allocations.append(tir.Allocate(buffer, None, span, comments))
        return buffer

    def match(self, source: tir.Region, buffer: tir.Buffer, place: Place = NOWHERE) -> None:
        labels = [(source.buffer.span, "the buffer that is matched")]
        if buffer.dtype != source.buffer.dtype:
            message = (
                f"`{buffer.name}` is {buffer.dtype}, but `{source.buffer.name}` is {source.buffer.dtype}"
            )
            raise fault("dtype-mismatch", message, labels=labels)
        extents = tuple(map(extent_of, source.ranges))
        padded = (IntImm(1, "int32"),) * (len(extents) - len(buffer.shape)) + buffer.shape
        if len(padded) != len(extents) or any(map(gap, padded, extents)):
            message = f"`{buffer.name}` has shape {buffer.shape}, but the region has shape {extents}"
            raise fault("shape-mismatch", message, labels=labels)
        self._header("T.match_buffer of a region", source).matches.append(tir.Match(source, buffer, *place))
        self._bind_sizes(buffer)

    def view(self, buffer: tir.Buffer, data: PrimExpr, place: Place = NOWHERE) -> tir.Buffer:
        """Declare a buffer over existing memory. It may define sizes, as in a split-off device kernel."""
        self._bind_sizes(buffer)
        return self.add_buffer(tir.Declare(data, buffer, *place))

    def describe(self, buffer: tir.Buffer, data: PrimExpr | None, place: Place = NOWHERE) -> None:
        """`A = T.Buffer(...)`. At the start of a block it goes above it, for the header to mention."""
        statement = tir.Describe(buffer, *place) if data is None else tir.Declare(data, buffer, *place)
        header = self._frames[-1].header
        self._bind_sizes(buffer)
        if header and header is not self._root and self.is_empty:
            defined = {axis.var for axis in header.axes} | {each.buffer for each in header.allocations}
            defined |= {each.buffer for each in header.matches}
            if defined.isdisjoint(walk((buffer.shape, buffer.storage, data))):
                if isinstance(statement, tir.Describe):
                    header.announced[buffer] = statement
                return self._frames[-2].statements.append(statement)
        return self.add(statement)

    def add_buffer(self, statement: tir.Allocate | tir.Declare) -> tir.Buffer:
        """Add a buffer's definition, and give the buffer.

        A dump describes a buffer, opens attributes of it, defines it in them and goes on using it after
        them. Such a definition takes the description's place, above the attributes.
        """
        depth = len(self._frames) - 1
        while self._frames[depth].is_attr and not self._frames[depth].statements:
            depth -= 1
        body = self._frames[depth].statements
        earlier = body[-1] if body and depth < len(self._frames) - 1 else None
        if isinstance(earlier, tir.Describe) and is_same_declaration(earlier.buffer, statement.buffer):
            comments = merge_comments(earlier.comments, statement.comments)
            body[-1] = statement = replace(statement, buffer=earlier.buffer, comments=comments)
        else:
            self.add(statement)
        return statement.buffer

    def supersede(self, described: tir.Buffer) -> None:
        """An allocation replaces this buffer, so its description goes unless something else mentions it."""
        self._superseded.add(described)

    def _body(self, frame: _Frame) -> tir.Body:
        body = frame.statements
        for position in reversed(range(len(body) if self._superseded else 0)):
            statement = body[position]
            if isinstance(statement, tir.Describe) and statement.buffer in self._superseded:
                needed = statement.comments or statement.buffer in walk(body[position + 1 :])
                if not needed:
                    del body[position]
        return tuple(body) or (tir.Evaluate(_NOTHING),)

    def _bind_sizes(self, buffer: tir.Buffer) -> None:
        if self._unbound:
            self._unbound.difference_update(variables_in((buffer.shape, buffer.storage)))

    def finish(self, name: str, **fields: Any) -> tir.PrimFunc:
        """The kernel. `fields` are the other fields of `PrimFunc`."""
        self._close(1)
        body = self._body(self._frames[0])
        if self._as_root and len(body) == 1 and not self._root.allocations:
            body = (self._as_root,)
        elif self.has_blocks or self._root.allocations:
            body = (make_block("root", self._root, body, (fields.get("span"), None), deduce=False),)
        for param in self.params:
            if isinstance(param, tir.Buffer):
                self._bind_sizes(param)
        if self._unbound:
            check_bound(body, self._unbound)
        return tir.PrimFunc(name, tuple(self.params), body, attrs=self.attrs, **fields)


_ZEROS: dict[str, PrimExpr] = {dtype: IntImm(0, dtype) for dtype in buffers.INDEX_DTYPES}


def _condition(value: Any) -> PrimExpr:
    expr = scalar.convert(value)
    if kind_of(expr) in ("float", "handle"):
        raise fault("dtype-mismatch", f"expected a bool as the condition, found {expr.dtype}")
    return expr
