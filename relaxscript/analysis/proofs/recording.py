"""Records the accesses that expressions make, and where the value of each read goes."""

from __future__ import annotations

from typing import Any, Literal

from relaxscript.analysis.proofs import cells, forms
from relaxscript.analysis.proofs.forms import Condition, Form, constant
from relaxscript.analysis.proofs.integers import Integers
from relaxscript.analysis.proofs.model import (
    Access,
    Memory,
    Model,
    Scope,
    View,
)
from relaxscript.diagnostics import Span
from relaxscript.ir import IntImm, PrimExpr, PrimOp, SymVar, buffers, dtypes, scalar, tir

# An undefined operand makes the result of these undefined. Masks and shuffles can drop it.
_STRICT = {
    *scalar.BINARY,
    "Cast",
    "Broadcast",
    "not",
    "likely",
    "fabs",
    "fma",
    "pow",
    "floor",
    "ceil",
    "round",
}
_STRICT |= {"exp", "exp2", "log", "log2", "sqrt", "rsqrt", "erf", "sigmoid", "tanh", "sin", "cos", "tan"}
_STRICT -= {"and", "or"}
_SHUFFLES_DOWN = {"tvm_warp_shuffle_down", "cuda.__shfl_down_sync"}
_READ_ONLY = 1
# Where the value of a read goes: into its statement's result, to a use that needs it defined, or neither.
RESULT = "result"


class Recorder:
    def __init__(self, function: tir.PrimFunc, integers: Integers) -> None:
        self.model = model = Model(function, facts=integers.facts)
        self.integers = integers
        self.memories = model.owners
        self.matches: dict[tir.Buffer, tuple[tir.Buffer, list[Form]]] = {}
        self.layouts: dict[tir.Buffer, cells.Layout] = {}
        self.span: Span | None = None
        self.lanes = 1
        # The reads whose values go into the result of the current statement.
        self.flowing: list[Access] = []
        # Set once the kernel may have left a loop, or returned.
        self.exited: list[Condition] = []

    def new_memory(self, owner: Any, **details: Any) -> Memory:
        memory = Memory(owner.name, owner if isinstance(owner, tir.Buffer) else None, **details)
        self.memories[owner] = memory
        self.model.memories.append(memory)
        return memory

    def pointed_at(self, owner: Any, address: PrimExpr, scope: Scope) -> Memory:
        """The memory at a computed address, which may be part of any memory that the address mentions."""
        first = len(self.model.accesses)
        self.scan(address, scope, None)
        overlapping = [access.memory for access in self.model.accesses[first:] if access.kind == "write"]
        for memory in overlapping:
            memory.overlaps = True
        return self.new_memory(owner, overlaps=bool(overlapping))

    def describe(self, buffer: tir.Buffer, memory: Memory) -> None:
        form = self.integers.form
        self.memories[buffer] = memory
        self.model.numbers[buffer] = len(self.model.numbers)
        self.model.shapes[buffer] = tuple(map(form, buffer.shape))
        if buffer.storage:
            self.layouts[buffer] = (
                tuple(map(form, buffers.strides_of(buffer))),
                form(buffers.offset_of(buffer)),
            )

    def memory_of(self, buffer: tir.Buffer) -> Memory:
        if buffer not in self.memories:
            self.describe(buffer, self.new_memory(buffer))
        return self.memories[buffer]

    def lane(self) -> Form | None:
        return forms.symbol("l0", (0, self.lanes - 1)) if self.lanes > 1 else None

    def assign(self, write: Access, value: PrimExpr, first: int) -> None:
        write.value, write.sources = value, self.model.accesses[first:-1]
        for read in write.sources:
            read.statement = write.statement
        for read in self.flowing:
            read.target = write

    def scan(self, expr: Any, scope: Scope, use: str | None) -> None:
        """Record the reads in an expression, whose value has this use."""
        kind = type(expr)
        if kind is PrimOp:
            self.operation(expr, scope, use)
        elif kind is tir.Load:
            self.load(expr, scope, use)
        elif kind is tir.LetIn:
            self.scan(expr.value, scope, None)
            self.integers.bind(expr.var, expr.value)
            self.scan(expr.body, scope, use)
        elif kind is tir.Region:
            self.scan(expr.buffer, scope, None)
        elif kind in (tuple, dict):
            for item in expr.values() if kind is dict else expr:
                self.scan(item, scope, None)
        elif kind is SymVar and expr in self.memories:
            self.route(self.record("read", self.memories[expr], (), scope), use)
        elif kind in (tir.Buffer, tir.Pointer) and expr in self.memories:
            # A callee that gets a pointer may, or may not, read and write anywhere in that memory.
            perhaps = scope.where([self.integers.unknown("bool")])
            self.record("read", self.memories[expr], (), perhaps)
            self.record("write", self.memories[expr], (), perhaps)

    def load(self, load: tir.Load, scope: Scope, use: str | None) -> None:
        outer = self.lanes, self.integers.lane
        self.lanes = dtypes.info(load.dtype).lanes
        self.integers.lane = self.lane()
        if self.lanes != outer[0] and "l0" in forms.names_in(forms.all_of(scope.guards)):
            # A guard on the lanes of the enclosing vector says nothing about the lanes of this one.
            guards = [guard for guard in scope.guards if "l0" not in forms.names_in(forms.all_of([guard]))]
            scope = scope._replace(guards=(*guards, self.integers.unknown("bool")))
        if load.predicate is not None:
            scope = scope.where(self.integers.condition(load.predicate))
        self.route(self.access("read", load.buffer, load.indices, scope), use)
        self.lanes, self.integers.lane = outer

    def operation(self, expr: PrimOp, scope: Scope, use: str | None) -> None:
        op, args = expr.op, expr.args
        if op in ("if_then_else", "Select", "and", "or"):
            self.scan(args[0], scope, use if len(args) == 3 else None)
            yes, no = self.integers.cases(args[0])
            for branch, taken in zip(args[1:], (no if op == "or" else yes, no), strict=False):
                self.scan(branch, scope.where(taken), use if len(args) == 3 else None)
        elif op == "address_of" and isinstance(args[0], tir.Load):
            self.scan((args[0].buffer, *args[0].indices), scope, None)
        elif op == "tvm_access_ptr" and getattr(args[4], "value", None) == _READ_ONLY:
            if memory := self.memories.get(buffers.owner_of(args[1]) or args[1]):
                self.record("read", memory, (), scope.where([self.integers.unknown("bool")]))
        elif op in _SHUFFLES_DOWN and all(isinstance(arg, IntImm) for arg in args[2:4]):
            first = len(self.model.accesses)
            self.scan(args[1], scope, use if use == RESULT else None)
            for read in self.model.accesses[first:]:
                read.shuffle = args[2].value, args[3].value
        else:
            for arg in args:
                self.scan(arg, scope, use if op in _STRICT else None)

    def route(self, read: Access, use: str | None) -> None:
        if use == RESULT:
            self.flowing.append(read)
        else:
            read.sink = use

    def access(
        self, kind: Literal["read", "write"], buffer: tir.Buffer, indices: tuple[PrimExpr, ...], scope: Scope
    ) -> Access:
        for index in indices:
            self.scan(index, scope, "an index")
        memory = self.memory_of(buffer)
        lane, self.integers.overflows = self.integers.lane, []
        if lane:  # Several lanes share an index where the buffer's elements are vectors.
            self.integers.lane = lane.floor_divide(abs(dtypes.info(buffer.dtype).lanes))
        views = [View(buffer, tuple(map(self.integers.form, indices)))]
        self.integers.lane = lane
        if lane and len(indices) > 1:
            views[0] = cells.across_rows(
                views[0], self.model.shapes[buffer], dtypes.info(indices[-1].dtype).lanes
            )
        while views[-1].buffer in self.matches:
            source, starts = self.matches[views[-1].buffer]
            offsets = (constant(0),) * (len(starts) - len(views[-1].indices)) + views[-1].indices
            views.append(View(source, tuple(map(Form.plus, starts, offsets))))
        if self.lanes < 0:  # How many lanes a scalable vector has is unknown.
            scope = scope.where([self.integers.unknown("bool")])
        access = self.record(kind, memory, tuple(views), scope)
        access.lanes, access.overflows = max(self.lanes, 1), tuple(self.integers.overflows)
        return access

    def record(
        self, kind: Literal["read", "write"], memory: Memory, views: tuple[View, ...], scope: Scope
    ) -> Access:
        order = len(self.model.accesses)
        scope = scope.where(self.exited) if self.exited else scope
        access = Access(
            kind, memory, views, scope, self.span, order, len(self.model.barriers), statement=order
        )
        self.model.accesses.append(access)
        memory.accesses.append(access)
        return access
