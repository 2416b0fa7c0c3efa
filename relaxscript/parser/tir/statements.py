"""Reads a kernel's signature and statements into the builder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from relaxscript.builder.tir import buffers
from relaxscript.builder.tir.kernel import Place
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.ir import Comments, PrimExpr, SymVar, scalar, tir
from relaxscript.ir.arith.indices import is_constant
from relaxscript.ir.buffers import owner_of
from relaxscript.ir.node import merge_comments
from relaxscript.ir.text import describe
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.python import macros
from relaxscript.parser.python.unknowns import Unknown
from relaxscript.parser.relax.signature import docstring, header_comments
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scalar_builtins import as_dtype
from relaxscript.parser.scope import MetaValue, Poisoned
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.tir import builtins, memory
from relaxscript.parser.tir.scalars import scalar_dtype
from relaxscript.parser.tir.signature import SignatureReader
from relaxscript.parser.tir.values import BufferType, LetType, LocalArray, Loops


class KernelReader(SignatureReader):
    def __init__(self, context: Context, comments: CommentQueue, definition: s.Definition) -> None:
        super().__init__(context, comments, definition)
        self.threads: dict[SymVar, str] = {}
        # A string written as a statement becomes a comment, which is held here for the next statement.
        self._waiting: Comments | None = None
        self._kept: dict[str | int, Comments] = {}
        # As in TVM, the blocks of a macro's second expansion end in `_1`, and so on.
        self.block_suffix = ""
        self._expansions: Counter[macros.Macro] = Counter()

    def kernel(self) -> tir.PrimFunc:
        node = self.definition
        private = self.signature()
        complete = not self.failed
        self._kept = header_comments(self, node)
        text = docstring(self, node.body)
        self._body(node.body[bool(text) :])
        if not complete:
            raise Poisoned
        for var in self.symbols.values():
            self.builder.declare(var)
        if self.context.missing:
            self.builder.assume_bound()
        name, attrs = self.target_name(node.name), self.builder.attrs
        if attrs.get("global_symbol") == name and not private:
            del attrs["global_symbol"]
        self.statement = s.Broken(node.start, s.block_end(node))
        above = merge_comments(None if attrs else self._kept.pop("attrs", None), self.place()[1])
        if above:
            self._kept["def"] = merge_comments(above, self._kept.get("def", Comments())) or above
        try:
            return self.builder.finish(
                name,
                ret=self.result_dtype(node),
                private=private,
                s_tir=self.era.s_tir,
                span=self.span(node.name),
                comments=self._kept,
                docstring=text,
            )
        except Error:
            if self.failed:
                raise Poisoned from None
            raise

    def macro_body(self, macro: macros.Macro) -> Any:
        if macro.decorator == "R.macro":
            return super().macro_body(macro)
        outer = self.block_suffix, self.targets, self.targets_source
        self.block_suffix = f"_{self._expansions[macro]}" if self._expansions[macro] else ""
        self._expansions[macro] += 1
        body = macro.definition.body
        self._statements(body[bool(docstring(self, body)) :])
        self.block_suffix, self.targets, self.targets_source = outer
        return None

    def _definition(self, node: s.Definition) -> None:
        if not (node.decorators and macros.is_macro(self, node)):
            raise fault(
                "unsupported", "a function inside a kernel must be decorated with @T.inline or @T.macro"
            )
        self.define(node.name, macros.define(self, node))

    def _header(self, read: Callable[[Any], object], node: Any, target: s.Expression | None) -> bool:
        """Read the first line of a block, and tell whether unknown values kept it from being read."""
        try:
            read(node)
        except Error as error:
            if not self.is_excused(error):
                raise
            if target is not None:
                macros.assign(self, target, Unknown())
            return True
        return False

    def place(self) -> Place:
        """The current statement's span and comments. The comments are taken, so a second call gets none."""
        node = self.statement
        if node is None:
            raise fault("misplaced", "a statement cannot stand in a kernel's signature")
        comments = self.comments.take(node.end)
        if self._waiting:
            comments, self._waiting = merge_comments(self._waiting, comments), None
        return Span(self.source, node.start, node.end), comments

    def keep_comments(self, key: str | int) -> None:
        """Keep the current statement's comments with the function's header."""
        if comments := merge_comments(self._kept.get(key), self.place()[1]):
            self._kept[key] = comments

    def _body(self, body: list[s.Statement]) -> None:
        self._statements(body)
        if self.builder.is_empty:
            self.builder.evaluate(0, self.place())

    def _statements(self, body: list[s.Statement]) -> None:
        for statement in body:
            self.attempt(getattr(self, _READERS.get(type(statement), "_unsupported")), statement)

    def _unsupported(self, node: s.Statement) -> None:
        if isinstance(node, s.Broken):
            raise Poisoned
        raise fault("unsupported", f"`{self.span(node).text.split()[0]}` cannot stand in a kernel")

    def _simple(self, node: s.Simple) -> None:
        keyword = node.keyword
        if not keyword and type(node.value) is s.String:
            lines = (f"# {line.strip()}".rstrip() for line in self.string(node.value).strip().splitlines())
            self._waiting = merge_comments(self.place()[1], Comments(tuple(lines)))
        elif not keyword and node.value:
            self.targets = []
            value = self.value(node.value)
            opened = isinstance(value, SymVar) and self._opens_scope(node.value)
            if not (value is None or opened or isinstance(value, tir.Buffer)):
                self.evaluate(value)
        elif keyword == "return" and node.value:
            self.builder.add(tir.Return(scalar.convert(self.value(node.value)), *self.place()))
        elif keyword == "assert" and node.value:
            parts = node.value.items if type(node.value) is s.Display else [node.value]
            self.invoke(builtins.BUILTINS["T.Assert"], [self.value(part) for part in parts], {}, node)
        elif keyword in ("break", "continue"):
            self.evaluate(scalar.make(f"{keyword}_loop", (), "void"))
        elif keyword == "return":
            raise fault("syntax", "a kernel's `return` needs a value")
        elif keyword != "pass":
            self._unsupported(node)

    def _opens_scope(self, node: s.Expression) -> bool:
        """Whether this is a call that may follow `with`."""
        name = callee_name(self, node) or ""
        return type(node) is s.Call and spellings.KERNEL_NAMES.get(name, name) in builtins.SCOPED

    def evaluate(self, value: Any) -> None:
        """Add an expression as a statement. `T.evaluate(0)` does nothing, so it is dropped as in TVM."""
        if not is_constant(expr := scalar.convert(value), 0):
            self.builder.evaluate(expr, self.place())

    def _loop(self, node: s.Loop) -> None:
        with self.scope.nested(), self.builder.nest():
            if self._header(self._start_loops, node, node.target):
                self.builder.while_(True)
            self._body(node.body)

    def _start_loops(self, node: s.Loop) -> None:
        target, over = node.target, node.value
        loops = self.value(over)
        if target is None:
            return self.builder.while_(loops, self.place())
        if not isinstance(loops, Loops):
            message = f"expected range, T.grid, T.serial or another kind of loop, found {describe(loops)}"
            raise fault("type-mismatch", message, self.span(over))
        self.expect_names(target)
        variables, place = [], self.place()
        for start, stop in loops.bounds:
            name, span = self.next_name()
            try:
                variables.append(
                    self.builder.loop(name, start, stop, name_span=span, place=place, **loops.options)
                )
            except Error as error:
                raise error.at(self.span(over)) from None
            place = place[0], None
        lone = len(variables) == 1 and type(target) is not s.Display
        return self._unpack(target, variables[0] if lone else variables, self.define)

    def _with(self, node: s.With) -> None:
        with self.scope.nested(), self.builder.nest():
            is_unknown = False
            for item in node.items:
                self.expect_names(item.name)
                value = self.value(item.value)
                is_unknown |= type(value) is Unknown
                if not (self._opens_scope(item.value) or type(value) is Unknown):
                    message = "expected T.sblock(...), T.init(), T.attr(...) or T.launch_thread(...)"
                    raise fault("misplaced", message, self.span(item.value))
                if item.name:
                    macros.assign(self, item.name, value)
            if is_unknown:
                self._uncertain_blocks(node.body)
            else:
                self._body(node.body)

    def _uncertain_blocks(self, *blocks: list[s.Statement]) -> None:
        """Check bodies that may not be part of the kernel, such as those under an unknown condition."""
        names: list[str] = []
        for block in blocks:
            with self.unknown_path(), self.scope.nested() as defined, self.builder.nest():
                self._statements(block)
            names += defined
        for name in names:
            self.scope.define(name, Unknown(name))

    def _if(self, node: s.If) -> None:
        condition, otherwise = self.value(node.condition), node.otherwise
        if isinstance(condition, bool):
            self._statements(node.body if condition else otherwise.body if otherwise else [])
            return
        if type(condition) is Unknown:
            self._uncertain_blocks(node.body, otherwise.body if otherwise else [])
            return
        with self.scope.nested(), self.builder.nest():
            if self._header(lambda test: self.builder.if_(test, self.place()), condition, None):
                self.builder.if_(True)
            self._body(node.body)
        if otherwise:
            with self.scope.nested(), self.builder.nest():
                is_elif = otherwise.start == otherwise.end
                self.builder.else_(None if is_elif else self.comments.take(otherwise.end))
                self._body(otherwise.body)

    def _augmented(self, node: s.AugmentedAssign) -> None:
        value = s.Binary(node.op, node.target, node.value, node.start, node.value.end)
        self._assign(s.Assign(node.target, None, value, node.start, node.end))

    def _assign(self, node: s.Assign) -> None:
        target = node.target
        if type(target) is s.Subscript:
            return self._store(target, self.value(node.value))
        if node.annotation is not None:
            return self._annotated(target, node.annotation, self.value(node.value))
        if whole := memory.renamed_buffer(self, node):
            return self.define(target, whole)
        self.expect_names(target)
        return self._unpack(target, self.value(node.value), self._bind)

    def _store(self, target: s.Subscript, value: Any) -> None:
        buffer = self.value(target.base)
        try:
            if type(buffer) is Unknown:
                self.indices(target)
            if type(buffer) is not tir.Buffer:
                raise fault("type-mismatch", f"expected a buffer to store in, found {describe(buffer)}")
            indices = buffers.checked_indices(buffer, self.indices(target))[0]
        except Error as error:
            raise error.at(self.span(target)) from None
        self.builder.store(buffer, indices, value, None, self.place())

    def _annotated(self, target: s.Expression, annotation: s.Expression, value: Any) -> None:
        written = self.value(annotation)
        self.expect_names(target)
        result: Any
        if isinstance(written, LetType):
            result = self.let(value, written.of)
        elif self.era.binds_names or scalar_dtype(written) == "handle":
            result = self.let(value, written)
        else:
            result = self.new_scalar(scalar_dtype(written))
            self.builder.store(result.buffer, [0], value, None, self.place())
        self.define(target, result)

    def _declaration(self, node: s.Declaration) -> None:
        written = self.value(node.annotation)
        self.expect_names(node.target)
        if isinstance(written, LocalArray):
            self.define(node.target, memory.allocation(self, written.shape, written.dtype, scope="local"))
        elif isinstance(written, LetType) or scalar_dtype(written) == "handle":
            raise fault("syntax", f"expected `=` and a value for `{node.target.text}`, which is bound once")
        else:
            self.define(node.target, self.new_scalar(scalar_dtype(written)))

    def _unpack(self, target: s.Expression, value: Any, bind: Callable[[s.Expression, Any], None]) -> None:
        if type(target) is s.Grouped:
            return self._unpack(target.inner, value, bind)
        if type(target) is not s.Display:
            return bind(target, value)
        if isinstance(value, MetaValue) and isinstance(value.value, tuple | list):
            value = [MetaValue(part) for part in value.value]
        if isinstance(value, MetaValue) and type(value.value) is Unknown:
            value = value.value
        for item, part in zip(target.items, macros.unpacked(self, target, value), strict=True):
            self._unpack(item.value if type(item) is s.Starred else item, part, bind)
        return None

    def _bind(self, target: s.Expression, value: Any) -> None:
        """`target = value`: an alias, a declaration, a store or a binding, as the value decides."""
        if isinstance(value, SymVar | tir.Pointer | tir.Buffer | tir.Load) and self._is_new(value):
            return self.define(target, value)
        name = self.target_name(target)
        self.expect_names(target)
        if isinstance(value, SymVar | tir.Pointer) and not value.name:
            value = self.declare_variable(value)
        elif isinstance(value, BufferType):
            has_memory = value.data is not None
            value = self.declare_buffer(value, is_description=True)
            if not has_memory:
                self.described[value] = target
        elif not self.is_defined(name) and self.as_buffer(value) is not value:
            value = value.buffer
        elif isinstance(value, MetaValue):
            value = value.value
        elif isinstance(value, PrimExpr | int | float) and not self._is_new(owner_of(value)):
            held = self.names.get(name)
            cell = held.buffer if isinstance(held, tir.Load) else held
            dtype = scalar.convert(value).dtype
            if (self.era.binds_names and not isinstance(held, tir.Load)) or dtype == "handle":
                value = self.let(value, None)
            elif isinstance(cell, tir.Buffer) and len(cell.shape) == 1 and is_constant(cell.shape[0], 1):
                return self.builder.store(cell, [0], value, None, self.place())
            else:
                stored, value = value, self.new_scalar(dtype)
                self.builder.store(value.buffer, [0], stored, None, self.place())
        elif value is None:
            raise fault("type-mismatch", f"expected a value for `{name}`, found a statement")
        return self.define(target, value)

    def _is_new(self, value: Any) -> bool:
        """Whether the current statement created this variable, rather than referring to an earlier one."""
        var = value.buffer if isinstance(value, tir.Load) else value
        span = None if var is None else var.span
        return span is not None and self.statement.start <= span.start <= self.statement.end

    def let(self, value: Any, written: Any) -> SymVar | tir.Pointer:
        name, span = self.next_name()
        dtype = scalar.convert(value).dtype if written is None else scalar_dtype(written)
        owner = owner_of(value)
        var: SymVar | tir.Pointer
        if dtype == "void":
            raise fault("type-mismatch", f"expected a value for `{name}`, found a call that gives none")
        if dtype != "handle":
            var = SymVar(name, dtype, span)
        elif written is None and owner:
            var = tir.Pointer(name, owner.dtype, owner.scope, span)
        else:
            like = value if written is None else written
            var = tir.Pointer(name, getattr(like, "element", None), getattr(like, "scope", "global"), span)
        self.builder.let(var, value, self.place())
        return var

    def new_scalar(self, dtype: str, scope: str = "local") -> tir.Load:
        """A variable that can be assigned again, which is a local buffer of one element."""
        if dtype == "handle":
            raise fault("bad-type", "a pointer cannot be assigned again", help="bind it with T.let[T.handle]")
        name, span = self.next_name()
        layout = "scalar" if self.era.s_tir and scope == "local" else ""
        buffer = buffers.new_buffer(name, [1], as_dtype(dtype), scope=scope, layout=layout, span=span)
        self.builder.add(tir.Allocate(buffer, None, *self.place()))
        return buffers.load(buffer, [0])

    def declare_buffer(self, ty: BufferType, is_description: bool = False) -> tir.Buffer:
        """Declare a buffer. With `data` it is a view of that memory, and takes the memory's scope."""
        owner = owner_of(ty.data) or ty.data
        if isinstance(owner, tir.Buffer | tir.Pointer) and owner.scope != "global":
            ty = BufferType(ty.shape, ty.dtype, ty.data, {**ty.options, "scope": owner.scope})
        buffer = self.buffer(ty)
        if ty.data is None or is_description:
            self.builder.describe(buffer, ty.data, self.place())
            return buffer
        return self.builder.view(buffer, ty.data, self.place())


_READERS: dict[type, str] = {
    s.Assign: "_assign", s.AugmentedAssign: "_augmented", s.Simple: "_simple",
    s.Loop: "_loop", s.With: "_with", s.If: "_if", s.Declaration: "_declaration",
    s.Definition: "_definition",
}  # fmt: skip
