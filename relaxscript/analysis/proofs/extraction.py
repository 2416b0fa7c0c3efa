"""Walks a kernel's statements, and builds its model."""

from __future__ import annotations

import re
from collections.abc import Iterable

from relaxscript.analysis import threads
from relaxscript.analysis.proofs import cells, forms
from relaxscript.analysis.proofs.forms import Form, constant
from relaxscript.analysis.proofs.integers import Integers
from relaxscript.analysis.proofs.model import (
    Barrier,
    Launch,
    Loop,
    Model,
    Promise,
    Scope,
)
from relaxscript.analysis.proofs.recording import RESULT, Recorder
from relaxscript.ir import PrimExpr, PrimOp, SymVar, buffers, dtypes, scalar, tir
from relaxscript.ir.arith.intervals import Interval

_MAY_WAIT = re.compile("extern|intrin|func_call|barrier")
_EXITS = {"ret", "thread_return", "break_loop", "continue_loop"}


def extract(function: tir.PrimFunc, integers: Integers) -> Model:
    """`integers` must know the sizes and the scalar parameters."""
    return _Extractor(function, integers).model


class _Extractor(Recorder):
    def __init__(self, function: tir.PrimFunc, integers: Integers) -> None:
        super().__init__(function, integers)
        model = self.model
        self.virtual_threads: dict[str, Form] = {}
        for position, param in enumerate(function.params):
            if isinstance(param, tir.Buffer):
                self.describe(param, self.new_memory(param, parameter=position))
                model.assumptions += [
                    constant(1).minus(size)
                    for size in model.shapes[param]
                    if size.factors and forms.is_exact(size.text)
                ]
                integers.unchanging.add(param)
            elif isinstance(param, tir.Pointer):
                self.new_memory(param, parameter=position)
        for statement in tir.statements(function.body):
            if isinstance(statement, tir.Store):
                integers.unchanging.discard(statement.buffer)
            elif isinstance(statement, tir.Match):
                integers.unchanging.discard(statement.source.buffer)
            elif isinstance(statement, tir.Declare | tir.Evaluate):
                integers.unchanging.clear()
        self.body(function.body, Scope())
        model.nonlinear_in_sizes = self.integers.nonlinear_in_sizes
        for memory in model.memories:
            cells.locate(memory, model, self.layouts, lambda: self.integers.unknown("int64"))

    def body(self, body: tir.Body, scope: Scope) -> None:
        for statement in body:
            self.span = statement.span
            if isinstance(statement, tir.Store):
                self.store(statement, scope)
            elif isinstance(statement, tir.For | tir.Launch | tir.While):
                self.loop(statement, scope)
            elif isinstance(statement, tir.Block):
                self.block(statement, scope)
            elif isinstance(statement, tir.If):
                self.scan(statement.condition, scope, "a condition")
                yes, no = self.integers.cases(statement.condition)
                self.body(statement.then, scope.where(yes))
                self.body(statement.otherwise, scope.where(no))
            elif isinstance(statement, tir.Let):
                self.let(statement.var, statement.value, scope)
            elif isinstance(statement, tir.Assert):
                scope = self.assume(statement.condition, scope)
            elif isinstance(statement, tir.Evaluate):
                value = statement.value
                if isinstance(value, PrimOp) and value.op == "assume":
                    scope = self.assume(value.args[0], scope)
                else:
                    self.evaluate(value, scope)
            elif isinstance(statement, tir.Allocate):
                self.describe(statement.buffer, self.new_memory(statement.buffer, allocation=scope))
            elif isinstance(statement, tir.Declare):
                owner = self.memories.get(buffers.owner_of(statement.data) or statement.data)
                if owner is None or buffers.owner_of(statement.data) in self.matches:
                    owner = self.pointed_at(statement.buffer, statement.data, scope)
                self.describe(statement.buffer, owner)
                cells.stretch(statement.buffer, owner, self.model, self.layouts)
            elif isinstance(statement, tir.Return | tir.Jump):
                self.scan(getattr(statement, "value", None), scope, "the result")
                self.leave(scope)
            else:
                self.body(getattr(statement, "body", ()), scope)

    def leave(self, scope: Scope) -> None:
        """Handle a `break`, `continue` or return: later statements, and those of the enclosing loops, may not
        run.
        """
        if self.exited:
            return
        self.exited = [self.integers.unknown("bool")]
        for access in self.model.accesses:
            if scope.loops and access.scope.loops[:1] == scope.loops[:1]:
                access.scope = access.scope.where(self.exited)

    def assume(self, condition: PrimExpr, scope: Scope) -> Scope:
        self.scan(condition, scope, None)
        known = self.integers.condition(condition)
        if scope.loops or scope.launch or scope.guards:
            # The kernel stops at sizes that fail the assertion, so they must not appear in a witness.
            self.model.assumptions.append(self.integers.unknown("bool"))
            return scope.where(known)
        self.model.assumptions += known
        return scope

    def loop(self, statement: tir.For | tir.Launch | tir.While, scope: Scope) -> None:
        form, start, step = self.integers.form, constant(0), constant(1)
        if isinstance(statement, tir.While):
            self.scan(statement.condition, scope, "a condition")
            extent, tag, unordered = self.integers.unknown("int64"), None, False
        else:
            self.scan(statement.extent, scope, "the extent of a loop")
            extent, tag = form(statement.extent), statement.thread
            unordered = threads.is_unordered(statement)
        if isinstance(statement, tir.For):
            self.scan(statement.start, scope, "the start of a loop")
            start, step = form(statement.start), form(statement.step) if statement.step else step
            if step.factors or step.constant < 1:
                start, step, extent = (
                    self.integers.unknown("int64"),
                    constant(1),
                    self.integers.unknown("int64"),
                )
            extent = extent.plus(step.constant - 1).floor_divide(step.constant)
        if extent.bounds[0] < 1 or not forms.is_exact(extent.text):
            scope = scope.where([constant(1).minus(extent)])

        loop, outer_threads = None, self.virtual_threads
        if tag in self.virtual_threads:
            counter = self.virtual_threads[tag]
            scope = scope.where([counter.minus(extent).plus(1)])
        elif tag and threads.is_hardware_axis(tag):
            counter, scope = _bind_thread(tag, extent, scope)
        elif extent == constant(1):
            counter = constant(0)
        else:
            name = f"i{len(scope.loops)}"
            counter = _counter(name, extent)
            value = start.plus(counter, step.constant)
            loop = Loop(name, extent, statement, value, unordered, len(self.model.barriers))
            ranges = {**scope.ranges, name: f"0 <= {name} < {extent.text}"}
            scope = scope._replace(loops=(*scope.loops, loop), ranges=ranges)
            if tag:
                self.virtual_threads = {**outer_threads, tag: counter}
        if not isinstance(statement, tir.While):
            self.integers.define(statement.var, start.plus(counter, step.constant))
        self.body(statement.body, scope)
        self.virtual_threads = outer_threads
        if loop:
            loop.last_phase = len(self.model.barriers)

    def block(self, block: tir.Block, scope: Scope) -> None:
        integers, first_step = self.integers, []
        if block.where is not None:
            self.scan(block.where, scope, "a condition")
            scope = scope.where(integers.condition(block.where))
        for axis in block.axes:
            self.scan(axis.value, scope, "an index")
            integers.bind(axis.var, axis.value)
            if axis.kind == "reduce":
                value = integers.form(axis.var)
                first_step += integers.condition(scalar.apply("==", axis.var, axis.start))
                if scope.launch and block.init:
                    across = forms.names_in(value.text).intersection(scope.launch.axes("threadIdx"))
                    scope = scope._replace(reduced=scope.reduced | across)
        # The regions of the root block are not checked, nor are those of a block that declares none, as TVM's
        # own often do.
        if (block.reads or block.writes) and block not in self.model.function.body:
            promise = Promise(
                block, self.boxes(block.reads), self.boxes(block.writes), len(self.model.numbers)
            )
            scope = scope._replace(promises=(*scope.promises, promise))
        for allocation in block.allocations:
            self.describe(
                allocation.buffer, self.new_memory(allocation.buffer, allocation=scope, movable=True)
            )
        for match in block.matches:
            self.match(match, scope)
        if block.init:
            self.body(block.init, scope.where(first_step))
        self.body(block.body, scope)

    def box(self, region: tir.Region) -> list[tuple[Form, Form]]:
        form = self.integers.form
        return [
            (form(part.start), form(part.extent))
            if isinstance(part, tir.Range)
            else (form(part), constant(1))
            for part in region.ranges
        ]

    def boxes(self, regions: Iterable[tir.Region]) -> dict[tir.Buffer, list[list[tuple[Form, Form]]]]:
        found: dict[tir.Buffer, list[list[tuple[Form, Form]]]] = {}
        for region in regions:
            found.setdefault(region.buffer, []).append(self.box(region))
        return found

    def match(self, match: tir.Match, scope: Scope) -> None:
        box = self.box(match.source)
        for size, (_, extent) in zip(match.buffer.shape[::-1], box[::-1], strict=False):
            if isinstance(size, SymVar):
                self.integers.define(size, extent)
        self.describe(match.buffer, self.memory_of(match.source.buffer))
        self.matches[match.buffer] = match.source.buffer, [start for start, _ in box]

    def store(self, store: tir.Store, scope: Scope) -> None:
        first = len(self.model.accesses)
        self.lanes, self.flowing = dtypes.info(store.value.dtype).lanes, []
        self.integers.lane = self.lane()
        if store.predicate is not None:
            scope = scope.where(self.integers.condition(store.predicate))
        self.scan(store.value, scope, RESULT)
        write = self.access("write", store.buffer, store.indices, scope)
        self.assign(write, store.value, first)
        value = store.value
        if isinstance(value, PrimOp) and value.op == "Cast" and value.dtype in ("float32", "float64"):
            value = value.args[0]
        if buffers.kind_of(value) == "int" and not write.sources:
            write.integer = self.integers.form(value)
        self.lanes, self.integers.lane = 1, None

    def let(self, var: SymVar | tir.Pointer, value: PrimExpr, scope: Scope) -> None:
        if isinstance(var, tir.Pointer):
            if owner := self.memories.get(buffers.owner_of(value) or value):
                self.memories[var] = owner
            else:
                self.pointed_at(var, value, scope)
            return
        first, self.flowing = len(self.model.accesses), []
        self.scan(value, scope, RESULT if dtypes.info(var.dtype).lanes == 1 else None)
        self.integers.bind(var, value)
        if len(self.model.accesses) > first:
            # A variable that holds a loaded value is modelled as a memory of one cell, so undefined values
            # flow through it.
            self.assign(self.record("write", self.new_memory(var, allocation=scope), (), scope), value, first)

    def evaluate(self, value: PrimExpr, scope: Scope) -> None:
        if not isinstance(value, PrimOp):
            self.scan(value, scope, None)
            return
        count = getattr(value.args[0], "value", 0) if value.op == "tvm_thread_allreduce" and value.args else 0
        results = value.args[count + 2 : 2 * count + 2] if isinstance(count, int) else ()
        if results and all(isinstance(result, tir.Load) for result in results):
            for operand, result in zip(value.args[1:], results, strict=False):
                first, self.flowing = len(self.model.accesses), []
                self.scan(operand, scope.where(self.integers.condition(value.args[count + 1])), RESULT)
                self.assign(self.access("write", result.buffer, result.indices, scope), value, first)
            return
        self.scan(value, scope, None)
        if value.op in _EXITS:
            self.leave(scope)
        elif scope.launch and (threads.barrier_reach(value) or _MAY_WAIT.search(value.op)):
            self.model.barriers.append(Barrier(scope, threads.barrier_reach(value) == "block"))


def _counter(name: str, extent: Form) -> Form:
    bounds: Interval = 0, max(extent.bounds[1] - 1, 0)
    return forms.symbol(name, bounds, extent.minus(1) if extent.factors else None)


def _bind_thread(tag: str, extent: Form, scope: Scope) -> tuple[Form, Scope]:
    """All loops over one axis of a launch share a variable, since an inner one denotes the same thread."""
    launch = scope.launch or Launch(len(scope.loops))
    name = launch.names.setdefault(tag, f"t{len(launch.names)}")
    extents = launch.extents.setdefault(name, [])
    if extent not in extents:
        extents.append(extent)
    limit = f"0 <= {name} < {extent.text}"
    if name not in scope.ranges:
        scope = scope._replace(launch=launch, ranges={**scope.ranges, name: limit})
    elif scope.ranges[name] != limit:
        scope = scope.where([limit])
    return constant(0) if extent == constant(1) else _counter(name, extent), scope
