"""The canonical text of a kernel's expressions, regions and buffers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from relaxscript.ir import IntImm, Node, Opaque, PrimExpr, PrimOp, SymVar, Variable, tir
from relaxscript.ir.arith.indices import is_constant, stop_of
from relaxscript.ir.buffers import index_dtype, offset_of
from relaxscript.ir.text import parenthesise, quote
from relaxscript.printer.writer import Document, Writer


class ScalarWriter(Writer):
    def __init__(self, document: Document, indent: str = "", s_tir: bool = True) -> None:
        super().__init__(document, indent)
        self.s_tir = s_tir
        # The buffers of one element that are written as plain variables.
        self.cells: set[tir.Buffer] = set()
        # Each load that has been written, with its text.
        self.loads: list[tuple[tir.Load, str]] = []
        # Whether something was written that touches memory in a way that the loads do not show.
        self.saw_indirection = False

    def name(self, var: Variable) -> str:
        known = var in self.names
        name = super().name(var)
        if not known and isinstance(var, tir.Pointer):
            self.undeclared.append(var)  # type: ignore[arg-type]
        return f"{name}.source" if var in self.cells else name

    def scalar(self, expr: PrimExpr, bare: str | None = "int32", context: int = 0) -> str:
        if type(expr) is SymVar:
            return self.names.get(expr) or self.name(expr)
        if type(expr) is tir.Load:
            text = self.access(expr.buffer, expr.indices)
            self.loads.append((expr, text))
            if expr.predicate is not None:
                operands = expr.dtype, expr.buffer, *expr.indices, expr.predicate
                return f"T.masked_load({self.arguments(operands)})"
            return text
        return super().scalar(expr, bare, context)

    def scalars(self, exprs: Iterable[PrimExpr]) -> str:
        known = self.names.get
        return ", ".join([known(expr) or self.scalar(expr) for expr in exprs])  # type: ignore[call-overload]

    def access(self, buffer: tir.Buffer, indices: tuple[PrimExpr, ...]) -> str:
        if buffer not in self.cells:
            return f"{self.names.get(buffer) or self.name(buffer)}[{self.scalars(indices) or '()'}]"
        plain = is_constant(indices[0], 0) and indices[0].dtype == "int32"
        return self.names[buffer] if plain else f"{self.name(buffer)}[{self.scalars(indices)}]"

    def function(self, expr: PrimExpr) -> str:
        if isinstance(expr, tir.Pointer):
            return self.name(expr)
        if isinstance(expr, tir.LetIn):
            self.saw_indirection = True
            binding = f"{self.name(expr.var)}: {self.scalar(expr.value)}"
            return f"T.Let({self.scalar(expr.body)}, where={{{binding}}})"
        assert isinstance(expr, PrimOp)
        op, args = expr.op, expr.args
        if op == "Cast":
            return f'T.Cast("{expr.dtype}", {self.scalar(args[0])})'
        if op == "buffer_data":
            self.saw_indirection = True
            return f"{self.name(args[0])}.data"
        if op == "call":
            return f"{self.document.class_name or 'Module'}.{args[0].name}({self.arguments(args[1:])})"
        return f"T.{op}({self.arguments(args)})"

    def arguments(self, args: tuple[Any, ...]) -> str:
        if args and isinstance(args[-1], dict):
            keywords = (f"{word}={self.argument(args[-1][word])}" for word in sorted(args[-1]))
            return ", ".join((*map(self.argument, args[:-1]), *keywords))
        return ", ".join(map(self.argument, args))

    def argument(self, value: Any) -> str:
        if isinstance(value, PrimExpr):
            return self.scalar(value)
        return f"[{self.arguments(value)}]" if isinstance(value, tuple) else self.value(value)

    def node(self, node: Node) -> str:
        if isinstance(node, tir.Buffer):
            return self.name(node)
        if isinstance(node, tir.Region):
            return self.region(node)
        if isinstance(node, tir.Reducer):
            with self.block():
                params, results = (
                    ", ".join(map(self.define, node.params)),
                    list(map(self.scalar, node.results)),
                )
            body = results[0] if len(results) == 1 else parenthesise(results)
            return f"T.comm_reducer(lambda {params}: {body}, [{self.scalars(node.identities)}])"
        text = super().node(node)
        return f"{text}.ty" if isinstance(node, Opaque) and node.callee == "T.handle" else text

    def region(self, region: tir.Region) -> str:
        known = self.names.get
        parts = [known(part) or self._part(part) for part in region.ranges]  # type: ignore[call-overload]
        return f"{self.name(region.buffer)}[{', '.join(parts) or '()'}]"

    def _part(self, part: PrimExpr | tir.Range) -> str:
        if isinstance(part, tir.Range):
            return f"{self.scalar(part.start)}:{self.scalar(stop_of(part.start, part.extent))}"
        return self.scalar(part)

    def variable_type(self, var: SymVar | tir.Pointer, call: str = "") -> str:
        if isinstance(var, tir.Pointer) and (var.element or var.scope != "global"):
            return f"T.handle({quote(var.element or 'void')}, {quote(var.scope)})"
        return f"T.{var.dtype}{call}"

    def buffer_arguments(self, buffer: tir.Buffer, shape: str = "", data: PrimExpr | None = None) -> str:
        """The arguments of `T.Buffer`, `T.alloc_buffer` and the like, for a buffer that is already named."""
        parts = [shape or parenthesise(map(self.scalar, buffer.shape)), f'"{buffer.dtype}"']
        if data is not None:
            parts.append(f"data={self.scalar(data)}")
        if storage := buffer.storage:
            hints, offset = dict(storage.hints), storage.elem_offset
            if storage.strides:
                parts.append(f"strides={parenthesise(map(self.scalar, storage.strides))}")
            if self.has_own_offset(buffer) and isinstance(offset, SymVar):
                self.names[offset] = f"{self.names[buffer]}.elem_offset"
                hints.setdefault("offset_factor", 1)
            elif offset is not None or "offset_factor" in hints:
                parts.append(f"elem_offset={self.scalar(offset_of(buffer))}")
            if storage.scope != "global":
                parts.append(f"scope={quote(storage.scope)}")
            parts += [f"{hint}={hints[hint]}" for hint in ("align", "offset_factor") if hint in hints]
            if "buffer_type" in hints:
                parts.append(f"buffer_type={quote(hints['buffer_type'])}")
            if hints.get("layout") == "none":
                parts.append("layout=None")
        return ", ".join(parts)

    def has_own_offset(self, buffer: tir.Buffer) -> bool:
        """Whether `offset_factor` alone gives the offset: a variable that nothing has mentioned yet."""
        offset = offset_of(buffer)
        return (
            type(offset) is SymVar and offset not in self.names and offset.dtype == index_dtype(buffer.shape)
        )


def is_zero_of(start: PrimExpr, extent: PrimExpr) -> bool:
    """Whether the start is the zero that is implied when only the range's end is written."""
    return type(start) is IntImm and start.value == 0 and start.dtype == extent.dtype
