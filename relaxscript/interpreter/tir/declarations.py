"""Lowering the statements that define buffers, and binding the variables in their shapes and strides."""

from collections.abc import Sequence
from dataclasses import replace

from relaxscript.diagnostics import fault
from relaxscript.interpreter.tir import buffers
from relaxscript.interpreter.tir.algebra import ZERO, apply, cast, number
from relaxscript.interpreter.tir.buffers import View
from relaxscript.interpreter.tir.calls import DYNAMIC_SHARED, Calls
from relaxscript.interpreter.tir.expressions import MISINDEXED_SCALAR, element_of, lanes_of
from relaxscript.interpreter.tir.terms import Linear, Memory, Term, itemsize
from relaxscript.ir import IntImm, PrimExpr, PrimOp, SymVar, tir
from relaxscript.ir.traversal import walk


class Declarations(Calls):
    def size(self, expr: PrimExpr) -> int:
        """The value of a dimension or stride. If it changes between iterations, its largest value."""
        term = self.term(expr)
        if not isinstance(term, Linear):
            raise fault("cannot-run", f"a buffer cannot run with the size {expr}, which data decides")
        if term.bounds[1] < 0:
            raise fault("shape-mismatch", f"expected a size of 0 or more, found {term.bounds[1]}")
        return term.bounds[1]

    def shape(self, buffer: tir.Buffer) -> tuple[int, ...]:
        lanes = lanes_of(buffer.dtype)
        return (*map(self.size, buffer.shape), *([lanes] if lanes > 1 else []))

    def define(self, exprs: Sequence[PrimExpr | None], values: Sequence[Term | int]) -> None:
        """Bind each expression that is a still unbound variable to the matching value."""
        for expr, value in zip(exprs, values, strict=False):
            while isinstance(expr, PrimOp) and expr.op == "Cast":
                expr = expr.args[0]
            if isinstance(expr, SymVar) and expr not in self.bound:
                self.bound[expr] = cast(number(value) if isinstance(value, int) else value, expr.dtype)

    def define_storage(self, buffer: tir.Buffer, strides: Sequence[int], offset: Term) -> None:
        if buffer.storage:
            lanes = lanes_of(buffer.dtype)
            self.define(buffer.storage.strides, [stride // lanes for stride in strides])
            self.define([buffer.storage.elem_offset], [apply("//", offset, number(lanes))])

    def _layout(self, buffer: tir.Buffer) -> tuple[tuple[int, ...], tuple[int, ...], Term]:
        """The shape, the strides and the offset, in single elements."""
        shape, lanes, storage = self.shape(buffer), lanes_of(buffer.dtype), buffer.storage or tir.Storage()
        strides = buffers.compact_strides(shape)
        self.define_storage(buffer, strides, ZERO)
        strides = (*(self.size(k) * lanes for k in storage.strides), *strides[len(storage.strides) :])
        offset = ZERO if storage.elem_offset is None else self.kept(self.term(storage.elem_offset))
        return shape, strides, buffers.total([offset], [lanes])

    def allocate(self, node: tir.Allocate, movable: bool = False) -> None:
        buffer, dtype = node.buffer, element_of(node.buffer.dtype)
        shape, strides, _ = self._layout(buffer)
        data = self.allocated(dtype, buffers.span_of(shape, strides), buffer.scope, buffer.name, movable)
        if buffer.scope == "shared.dyn" and isinstance(given := self.launched.get(DYNAMIC_SHARED), Linear):
            data = data._replace(size=min(data.size, given.bounds[1]))
        self.bound[buffer] = buffers.declare(buffer.name, dtype, shape, strides, data, ZERO)
        is_scalar = all(isinstance(size, IntImm) for size in buffer.shape) and set(shape) == {1}
        if is_scalar and buffer.name.startswith(MISINDEXED_SCALAR):
            self.misindexed.add(buffer)

    def declare(self, node: tir.Declare) -> None:
        buffer, data = node.buffer, self.pointer(node.data)
        if len(buffer.shape) == 1 and self._hides_extent(buffer, data.memory):
            count = data.size // (itemsize(element_of(buffer.dtype)) * lanes_of(buffer.dtype))
            buffer = replace(buffer, shape=(IntImm(count, "int64"),))
        shape, strides, offset = self._layout(buffer)
        data = data._replace(offset=self.kept(data.offset))
        self.bound[node.buffer] = buffers.declare(
            buffer.name, element_of(buffer.dtype), shape, strides, data, offset
        )

    def _hides_extent(self, buffer: tir.Buffer, memory: Memory) -> bool:
        """Whether a flat view's size says nothing, so that only its memory bounds it."""
        # `MergeSharedMemoryAllocations` moves a view's indices into a pool of bytes, and keeps its shape.
        is_pool = memory.scope == "shared" and memory.dtype == "uint8"
        # `SplitHostDevice` passes a device kernel no size that only a declaration uses.
        return is_pool or any(isinstance(v, SymVar) and v not in self.bound for v in walk(buffer.shape))

    def match(self, node: tir.Match) -> None:
        buffer, ranges = node.buffer, node.source.ranges
        source: View = self.lookup(node.source.buffer)
        starts = [self.kept(self.term(r.start if isinstance(r, tir.Range) else r)) for r in ranges]
        extents = [self.term(r.extent) if isinstance(r, tir.Range) else number(1) for r in ranges]
        if len(buffer.shape) > len(ranges) or buffer.dtype != node.source.buffer.dtype:
            raise fault("shape-mismatch", f"`{buffer.name}` does not fit this region of `{source.name}`")
        self.define(buffer.shape, extents[len(ranges) - len(buffer.shape) :])
        starts += [ZERO] * (len(source.shape) - len(starts))
        view = self.bound[buffer] = buffers.match(buffer.name, self.shape(buffer), source, starts)
        self.define_storage(buffer, view.strides, view.offset)
