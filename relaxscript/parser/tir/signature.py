"""Reads a kernel's decorator and parameters, and makes the buffers and variables that a script names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from relaxscript.builder.tir import KernelBuilder, buffers
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.ir import SymVar, dtypes, tir
from relaxscript.ir.arith.indices import is_constant
from relaxscript.ir.buffers import index_dtype
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.relax.signature import decorator_options, require_plain
from relaxscript.parser.resolver import callee_name
from relaxscript.parser.scalar_builtins import dtype_builtin
from relaxscript.parser.scope import POISON, Poisoned, TypeVariable
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.tree import Token
from relaxscript.parser.tir.expressions import KernelEvaluator
from relaxscript.parser.tir.scalars import scalar_dtype
from relaxscript.parser.tir.values import BufferType

_BARE_NAME = re.compile(r"(?<![\w.\"'])[^\W\d]\w*+(?![.(\"'])")


class SignatureReader(KernelEvaluator):
    era: spellings.KernelEra

    def __init__(self, context: Context, comments: CommentQueue, definition: s.Definition) -> None:
        super().__init__(context, comments)
        self.definition = definition
        self.builder = KernelBuilder()
        # The buffers that `A = T.Buffer(...)` described without memory, each with the name that it was given.
        self.described: dict[tir.Buffer, s.Expression] = {}
        # The current statement's assignment targets, in reverse. Each new variable pops one as its name.
        self.targets: list[s.Expression] = []
        self.targets_source = self.source
        # Dimensions that the signature used before the body declared them, as in `n = T.int64()`.
        self._dimensions: dict[str, SymVar] = {}

    def signature(self) -> bool:
        """Declare the parameters, and tell whether the kernel is private."""
        node = self.definition
        options = decorator_options(self, node, private=False, s_tir=False, persistent=False)
        if options["persistent"]:
            self.builder.attrs["tirx.persistent_kernel"] = True
        self.era = spellings.kernel_era(options["s_tir"], self._landmarks(node.body))
        for param in node.type_parameters:
            self.define(param.name, TypeVariable())
        seen: set[str] = set()
        for param in node.parameters:
            try:
                self._parameter(param, seen)
                continue
            except Error as error:
                if self.is_excused(error):
                    self.builder.parameter(tir.Pointer(param.name.text, span=self.span(param.name)))
                    self.scope.define(param.name.text, self.unknown(param.name.text))
                    continue
                self.context.errors += error.at(self.span(param.annotation or param.name)).diagnostics
            except Poisoned:
                pass
            self.scope.define(param.name.text, POISON)
            self.failed = True
        return options["private"]

    def _landmarks(self, body: list[s.Statement]) -> Iterator[str]:
        """The names that show a kernel's release: its builtins and its attributes' keys."""
        for node in body:
            calls = (
                [item.value for item in node.items]
                if type(node) is s.With
                else [getattr(node, "value", None)]
            )
            for call in calls:
                name = callee_name(self, call) or ""
                yield name
                if name == "T.func_attr":
                    yield from re.findall(r"[\"']([\w.]+)[\"']\s*:", self.span(call).text)
            if isinstance(node, s.With | s.Loop | s.If):
                yield from self._landmarks(node.body)
            if isinstance(node, s.If) and node.otherwise:
                yield from self._landmarks(node.otherwise.body)

    def _parameter(self, param: s.Parameter, seen: set[str]) -> None:
        require_plain(self, param)
        name, span, self.taint = self.target_name(param.name), self.span(param.name), 0
        if name in seen:
            raise fault("duplicate-name", f"the parameter `{name}` is repeated", span)
        seen.add(name)
        if param.annotation is None:
            raise fault(
                "missing-annotation", f"the parameter `{name}` needs a type, such as T.Buffer or T.handle"
            )
        written = self.value(param.annotation)
        self.targets = [param.name]
        if isinstance(written, BufferType):
            if written.data is not None:
                raise fault("bad-argument", "a parameter brings its own memory, so it takes no `data`")
            value: Any = self.buffer(written, is_passed_in=True)
        else:
            dtype = scalar_dtype(written)
            like = written if isinstance(written, tir.Pointer) else tir.Pointer("")
            value = self._variable(like if dtype == "handle" else SymVar("", dtype))[0]
        self.builder.parameter(value)
        if isinstance(value, tir.Buffer) and self._is_written_as_scalar(value):
            value = buffers.load(value, [0])
            self.scalar_parameters |= {value}
        self.define(param.name, value)

    def _is_written_as_scalar(self, buffer: tir.Buffer) -> bool:
        """Whether this has one element, and the body never indexes it or takes a member but `source`."""
        if self.era.s_tir or self.era.binds_names or len(buffer.shape) != 1:
            return False
        if not is_constant(buffer.shape[0], 1):
            return False
        body = self.source.text[self.definition.end : s.block_end(self.definition)]
        return not re.search(rf"(?<![\w.]){re.escape(buffer.name)}\s*(\[|\.(?!source\b))", body)

    def expect_names(self, target: s.Expression | None) -> None:
        """Name the variables that are created next after the names in this assignment target."""
        self.targets = target.items[::-1] if type(target) is s.Display else [target] if target else []
        self.targets_source = self.source

    def next_name(self) -> tuple[str, Span | None]:
        target = self.targets.pop() if self.targets else None
        if type(target) is Token and target.type == "NAME":
            return target.text, Span(self.targets_source, target.start, target.end)
        return "v", self.span(self.current)

    def meaning(self, name: str) -> Any:
        return self.names[name] if self.is_defined(name) else None

    def _variable(self, like: SymVar | tir.Pointer) -> tuple[SymVar | tir.Pointer, bool]:
        """The variable for the next target, and whether it is new: the signature may have used it."""
        name, span = self.next_name()
        self.builder.retract(like)
        if isinstance(like, tir.Pointer):
            return tir.Pointer(name, like.element, like.scope, span), True
        meaning = self.meaning(name)
        known = (
            self.symbols.get(meaning)
            if isinstance(meaning, TypeVariable)
            else self._dimensions.pop(name, None)
        )
        if known is None:
            return SymVar(name, like.dtype, span), True
        if known.dtype != like.dtype:
            message = f"`{name}` is {known.dtype} in the signature, but {like.dtype} here"
            raise fault("dtype-mismatch", message, span, labels=[(known.span, "first used here")])
        return known, False

    def declare_variable(self, like: SymVar | tir.Pointer) -> SymVar | tir.Pointer:
        """Read `n = T.int64()`, which declares a variable that something else must give a value."""
        var, is_new = self._variable(like)
        if is_new:
            self.builder.declare(var)
        return var

    def buffer(self, ty: BufferType, is_passed_in: bool = False) -> tir.Buffer:
        """Create a buffer, named after the next assignment target."""
        name, span = self.next_name()
        # Only the shape of a buffer that is passed in can define a new variable.
        for size in () if is_passed_in else ty.shape:
            if type(size) is str and dtypes.lookup(size) and not self.is_defined(size):
                raise fault("type-mismatch", f"expected a buffer's dimension, found the dtype {size!r}")
        shape = [self._quoted_size(size, span) if type(size) is str else size for size in ty.shape]
        options = dict(ty.options)
        if options["strides"]:
            index = index_dtype([buffers.integer(size, "a buffer's dimension") for size in shape])
            options["strides"] = [SymVar(x, index, span) if type(x) is str else x for x in options["strides"]]
        if self.era.s_tir:
            options.pop("layout", None)
        return buffers.new_buffer(name, shape, ty.dtype, span=span, **options)

    def _quoted_size(self, size: str, span: Span | None) -> Any:
        """Evaluate a dimension such as "n * 2". Each undefined name in it becomes a new variable."""
        for name in _BARE_NAME.findall(size):
            meaning, dtype = self.meaning(name), self._declared_dtypes.get(name)
            if meaning is None or (isinstance(meaning, TypeVariable) and dtype not in (None, meaning.dtype)):
                self._new_dimension(name, span)
        return self.quoted(size, span or self.span(self.definition.name))

    def _new_dimension(self, name: str, span: Span | None) -> None:
        self._dimensions[name] = var = SymVar(name, self._declared_dtypes.get(name, "int32"), span)
        self.scope.define(name, var)
        self.builder.declare(var)

    def invoke(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        result = super().invoke(callee, args, keywords, node)
        if isinstance(result, SymVar | tir.Pointer) and not result.name:
            # An unnamed `T.int32()` has no value, so using it in an expression must be an error.
            self.builder.declare(result)
        return result

    def undefined(self, name: str, node: Token) -> Any:
        """Dumps quote a dimension only where it first appears, or leave it to the body to declare."""
        head = self.source.text[self.definition.start : min(node.start, self.definition.end)]
        in_signature = (
            self.definition.start < node.start < self.definition.end
            and not self._in_string
            and node.text == name
        )
        if not (in_signature and (name in self._declared_dtypes or f'"{name}"' in head)):
            return super().undefined(name, node)
        self._new_dimension(name, self.span(node))
        return self.name(Token("NAME", name, node.start, node.end))

    @cached_property
    def _declared_dtypes(self) -> dict[str, str]:
        """The dtype of each scalar parameter, and of each name that the body declares."""
        pairs: list[tuple[Any, Any]] = [(p.name, p.annotation) for p in self.definition.parameters]
        for node in self.definition.body:
            if type(node) is s.Assign and type(node.target) is type(node.value) is s.Display:
                pairs += zip(node.target.items, node.value.items, strict=False)
            elif type(node) is s.Assign:
                pairs.append((node.target, node.value))
        found = {}
        for target, value in reversed(pairs):
            name = s.dotted_name(target)
            if name and (builtin := dtype_builtin(callee_name(self, self.opened(value)) or "")):
                found[name] = builtin.dtype
        return found
