"""From the body of a kernel, once its arguments are known, to a flat list of statements."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from relaxscript.analysis.threads import barrier_reach, is_device_kernel, is_unordered
from relaxscript.diagnostics import fault
from relaxscript.interpreter.tir import buffers, matrices, warps
from relaxscript.interpreter.tir.algebra import FALSE, TRUE, ZERO, apply, cast, number, value_of, variable
from relaxscript.interpreter.tir.calls import Callees
from relaxscript.interpreter.tir.declarations import Declarations
from relaxscript.interpreter.tir.dot_products import dot_product
from relaxscript.interpreter.tir.expressions import element_of, lanes_of
from relaxscript.interpreter.tir.guards import inner_guards
from relaxscript.interpreter.tir.statements import (
    Allocate,
    Barrier,
    Fail,
    Return,
    Statement,
    Store,
    is_injective,
)
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Memory, Role, Term
from relaxscript.interpreter.tir.threads import Launch, role_of, threads_of
from relaxscript.ir import PrimOp, tir
from relaxscript.ir.traversal import walk

# The placeholder extent of a loop whose real extent depends on data.
_ANY_EXTENT = 2**31
# A sort or scan of any array takes fewer rounds than this.
_ROUNDS = 64
_WITHOUT_EFFECT = (
    "assume",
    "TVMBackendFreeWorkspace",
    "prefetch",
    "start_profile_intrinsic",
    "end_profile_intrinsic",
)


class Lowering(Declarations):
    def __init__(self, function: tir.PrimFunc, callees: Callees, explicit_barriers: bool) -> None:
        super().__init__(callees)
        statements = list(tir.statements(function.body))
        self.on_host = any(map(self.launch_in, statements))
        # A device kernel has all its barriers, and so has the host function whose body takes it in.
        self.explicit_barriers = explicit_barriers or is_device_kernel(function) or self.on_host
        self._has_launches = any(map(self._grid_of, statements))
        self._matrices = matrices.Matrices(self)
        self._launch: Launch | None = None
        self._jumps: dict[str, Load] = {}
        self._reducer: tir.Reducer | None = None

    def body(self, body: Sequence[tir.Stmt]) -> None:
        if FALSE in self.guards:
            return
        outer = self.span
        with self.deferring_errors():
            for statement in body:
                self.span = statement.span or outer
                _RULES[type(statement)](self, statement)
        self.span = outer

    def _store(self, node: tir.Store) -> None:
        dtype = element_of(node.buffer.dtype)

        def enabled(lane: Linear) -> Term:
            return TRUE if node.predicate is None else cast(self.term(node.predicate, lane), "bool")

        def computed(lane: Linear) -> Term:
            return self._branch(enabled(lane), node.value, lane)

        def store(value: Callable[[Linear], Term]) -> None:
            with self.each(lanes_of(node.value.dtype)) as lane, self.inside(enabled(lane)):
                term = cast(value(lane), dtype)
                self.emit(Store(self.element(node.buffer, node.indices, lane), term))

        start = len(self.statements)
        store(partial(self.term, node.value))
        if lanes_of(node.value.dtype) > 1 and _reads_other_lanes(self.statements[start:]):
            del self.statements[start:]
            kept = self.kept_vector(
                node.value.dtype,
                lambda lane: apply("Select", enabled(lane), computed(lane), number(0, dtype)),
            )
            # A warp runs one load and then one store, on which TVM's scans rely.
            self._barrier("warp")
            store(kept)

    def _for(self, node: tir.For) -> None:
        count, step = cast(self.term(node.extent), "int64"), number(1)
        if node.step is not None:
            step = self.kept(cast(self.term(node.step), "int64"))
            self._require(apply(">", step, ZERO), "bad-argument", "expected a loop step above 0")
            count = apply("//", apply("+", count, apply("-", step, number(1))), apply("max", step, number(1)))
        start = self.kept(cast(self.term(node.start), "int64"))

        def iteration(index: Term) -> None:
            moved = index if node.step is None else apply("*", index, step)
            self.bound[node.var] = cast(buffers.total([start, moved], [1, 1]), node.var.dtype)
            self.body(node.body)

        if (rounds := value_of(count)) is not None and rounds <= _ROUNDS and self._resizes_launches(node):
            for index in range(rounds):
                iteration(number(index))
            return
        with self._iterations(count, node) as index_term:
            iteration(index_term)

    def _resizes_launches(self, node: tir.For) -> bool:
        """Whether a host's loop launches grids of changing size, as the rounds of a sort or scan do.

        Unrolling it makes those sizes constant.
        """
        if self._launch or node.thread or not self._has_launches or _jumps_in(node.body):
            return False
        inner = list(tir.statements(node.body))
        changing = {node.var, *(let.var for let in inner if isinstance(let, tir.Let))}
        return any(not changing.isdisjoint(walk(grid)) for grid in map(self._grid_of, inner) if grid)

    def _grid_of(self, node: tir.Stmt) -> tuple[Any, ...]:
        """If a statement launches blocks or threads, the expressions that decide how many."""
        if isinstance(node, tir.For | tir.Launch) and role_of(node.thread):
            return (node.extent,)
        return launch.args if (launch := self.launch_in(node)) else ()

    def _launch_thread(self, node: tir.Launch) -> None:
        count = self.launched.get(node.thread) or cast(self.term(node.extent), "int64")
        with self._iterations(count, node) as index:
            self.bound[node.var] = cast(index, node.var.dtype)
            self.body(node.body)

    @contextmanager
    def _iterations(self, count: Term, node: tir.For | tir.Launch) -> Iterator[Term]:
        """Inside a loop that runs `count` times. It gives the number of the iteration."""
        if role_of(node.thread) and not self._launch:
            with self._launching(), self._iterations(count, node) as index:
                yield index
            return
        loop, count = self._new_loop(count, node)
        with self._jumping(node.body, loop, apply("<", variable(loop), count)):
            yield variable(loop)

    @contextmanager
    def _launching(self) -> Iterator[None]:
        launch = self._launch = Launch(len(self.statements), self.loops, self.guards)
        try:
            yield
        finally:
            self._launch = None
            self.statements[launch.start :] = launch.hoist(self.statements[launch.start :])

    def _new_loop(self, count: Term, node: tir.For | tir.Launch) -> tuple[Loop, Term]:
        """A loop, and the term that its variable stays below."""
        launch, role, tag = self._launch, role_of(node.thread), node.thread or ""
        extent = None
        if isinstance(count, Linear) and not any(loop.count for loop in count.loops):
            extent = max(count.bounds[1], 1)
        if launch and role and extent:
            return launch.bind(tag, extent), count
        if launch and role is Role.BLOCK and self._is_known_to_host(count, launch):
            cell = Load(Memory("int64"), (), "int64", self.span)
            self.statements[launch.start : launch.start] = [
                Statement(action, launch.host_loops, launch.host_guards, self.span)
                for action in (Allocate(cell.memory, 1), Store(cell, count))
            ]
            launch.start += 2
            return launch.bind(tag, _ANY_EXTENT, cell.memory), cell
        # `break` needs an order, and virtual threads may all fill one shared tile.
        unordered = role or (is_unordered(node) and not node.thread)
        role = Role.PARALLEL if unordered and "break" not in _jumps_in(node.body) else None
        if extent:
            return Loop(extent, role=role, name=node.var.name), count
        cell = self.cell("int64")
        self.emit(Store(cell, count))
        return Loop(_ANY_EXTENT, count=cell.memory, role=role, name=node.var.name), cell

    def _is_known_to_host(self, term: Term, launch: Launch) -> bool:
        written = (statement.written for statement in self.statements[launch.start :])
        return term.loops.issubset(launch.host_loops) and all(map(term.memories.isdisjoint, written))

    @contextmanager
    def _jumping(self, body: tir.Body, loop: Loop, guard: Term) -> Iterator[None]:
        """Inside a loop, where `break`, `continue` and a thread's `return` set flags that guard it."""
        kinds, outer = _jumps_in(body), self._jumps
        self._jumps = {"break": self.cell("bool")} if "break" in kinds else {}
        if "return" in outer:
            self._jumps["return"] = outer["return"]
        elif loop.role is Role.THREAD and any(isinstance(node, tir.Return) for node in tir.statements(body)):
            self._jumps["return"] = self.cell("bool")
        try:
            with self.inside(guard, loop=loop):
                if "continue" in kinds:
                    self._jumps["continue"] = self.cell("bool")
                with self.inside(*(apply("not", flag) for flag in self._jumps.values())):
                    yield
        finally:
            self._jumps = outer

    def _while(self, node: tir.While) -> None:
        going = self.cell("bool")
        self.emit(Store(going, cast(self.term(node.condition), "bool")))
        loop = Loop(2, repeat=going.memory)
        with self._jumping(node.body, loop, going):
            self.body(node.body)
            unbroken = apply("not", self._jumps.get("break", FALSE))
        with self.inside(going, loop=loop):
            again = cast(self._branch(unbroken, node.condition, ZERO), "bool")
            self.emit(Store(going, apply("and", unbroken, again)))

    def _jump(self, node: tir.Jump) -> None:
        if node.kind not in self._jumps:
            raise fault("misplaced", f"`{node.kind}` is outside a loop")
        self.emit(Store(self._jumps[node.kind], TRUE))

    def _if(self, node: tir.If) -> None:
        # Padding threads may read past a buffer for a condition, where all that it guards is skipped anyway.
        inner = {cast(self.term(guard), "bool") for guard in inner_guards(node)}
        with self.inside(*(inner if len(inner) == 1 else ())):
            if FALSE in self.guards:
                return
            condition = self.kept(cast(self.term(node.condition), "bool"))
            for guard, body in ((condition, node.then), (apply("not", condition), node.otherwise)):
                with self.inside(guard):
                    self.body(body)

    def _block(self, node: tir.Block) -> None:
        # Without `T.init()`, a block is what is left for each thread once TVM has lowered the reduction.
        with (
            self._across_threads([axis.value for axis in node.axes if axis.kind == "reduce" and node.init]),
            self.inside(TRUE if node.where is None else self.kept(cast(self.term(node.where), "bool"))),
        ):
            if FALSE in self.guards:
                return
            for part in (*node.axes, *node.allocations, *node.matches):
                self.span = part.span or node.span
                if isinstance(part, tir.Allocate):
                    self.allocate(part, movable=True)
                else:
                    _RULES[type(part)](self, part)
            if node.init:
                reduced = (axis for axis in node.axes if axis.kind == "reduce")
                pairs = ((self.bound[a.var], cast(self.term(a.start), a.var.dtype)) for a in reduced)
                with self.inside(*[self.kept(apply("==", *pair)) for pair in pairs]):
                    self.body(node.init)
            self.body(node.body)

    @contextmanager
    def _across_threads(self, reduced: Sequence[Any]) -> Iterator[None]:
        """Inside loops that visit the threads on which these expressions depend, if there are any."""
        with ExitStack() as stack:
            if reduced and (threads := threads_of(self.loops)):
                used = frozenset().union(*(self.term(expr).loops for expr in reduced))
                visited = {loop.name for loop in self.loops if loop.role is Role.ACROSS_THREADS}
                for thread in dict.fromkeys(threads):
                    if thread in used and thread.name not in visited:
                        visitor = Loop(thread.extent, role=Role.ACROSS_THREADS, name=thread.name)
                        stack.enter_context(self.inside(loop=visitor))
            yield

    def _let(self, node: tir.Let | tir.Axis) -> None:
        self.bind(node.var, node.value)

    def _evaluate(self, node: tir.Evaluate) -> None:
        name = node.value.op if isinstance(node.value, PrimOp) else None
        if reach := barrier_reach(node.value):
            self._barrier(reach)
        elif isinstance(node.value, PrimOp) and name == "tvm_thread_allreduce" and self._reducer:
            self._allreduce(self._reducer, node.value.args)
        elif isinstance(node.value, PrimOp) and name in matrices.INTRINSICS:
            self._matrices.lower(node.value)
        elif isinstance(node.value, PrimOp) and name in warps.MATRIX_INSTRUCTIONS:
            warps.Warp(self).lower(node.value)
        elif launch := self.launch_in(node):
            self._device_kernel(launch)
        elif name not in _WITHOUT_EFFECT and not isinstance(node.value, tir.Pointer):
            self.term(node.value)

    def _device_kernel(self, launch: PrimOp) -> None:
        start = len(self.statements)
        with self.device_kernel(launch) as body:
            # A `return` of the kernel must not end the host function.
            self.body(body[:-1] if body and isinstance(body[-1], tir.Return) else body)
        if any(isinstance(statement.action, Return) for statement in self.statements[start:]):
            del self.statements[start:]
            raise fault("cannot-run", "a device kernel cannot run with an early `return` outside its threads")

    def hardware(self, call: PrimOp, name: str, args: Sequence[Any], lane: Linear) -> Term:
        if shuffle := warps.SHUFFLE.fullmatch(call.op):
            return warps.Warp(self).shuffle(call, shuffle[1], lane)
        if call.op in warps.ACTIVE_MASK:
            return warps.Warp(self).active_mask()
        if call.dtype not in ("void", "handle") and (term := dot_product(self, name, args, call.dtype, lane)):
            return term
        if name != call.op:
            raise fault("cannot-run", f"T.{call.op} cannot run the C function {name!r}")
        raise fault("cannot-run", f"T.{name} cannot run: it needs the hardware or runtime that it is for")

    def _barrier(self, scope: str) -> None:
        if self.explicit_barriers and self._launch:
            self.emit(Barrier(scope))

    def _allreduce(self, reducer: tir.Reducer, args: Sequence[Any]) -> None:
        """The arguments are a count, the values, a condition, the results, and the threads' variables."""
        count = len(reducer.results)
        values, results = args[1 : count + 1], args[count + 2 : 2 * count + 2]
        if len(results) != count or not all(isinstance(result, tir.Load) for result in results):
            raise fault("bad-argument", f"T.tvm_thread_allreduce needs {count} values and as many results")
        totals = [self.cell(value.dtype) for value in values]
        for total, identity in zip(totals, reducer.identities, strict=True):
            self.emit(Store(total, cast(self.term(identity), total.dtype)))
        with (
            self._across_threads(args[2 * count + 2 :]),
            self.inside(cast(self.term(args[count + 1]), "bool")),
        ):
            pairs = zip(reducer.params, (*totals, *map(self.term, values)), strict=False)
            self.bound.update((var, cast(operand, var.dtype)) for var, operand in pairs)
            combined = [self.kept(self.term(result)) for result in reducer.results]
            for total, term in zip(totals, combined, strict=True):
                self.emit(Store(total, cast(term, total.dtype)))
        for total, result in zip(totals, results, strict=True):
            target = self.element(result.buffer, result.indices, ZERO)
            self.emit(Store(target, cast(total, target.dtype)))

    def _return(self, node: tir.Return) -> None:
        if "return" not in self._jumps:
            self.emit(Return(self.term(node.value)))
            return
        # Only this thread ends. Its `while` loops must stop too, or they would wait for it for ever.
        flags = [Load(loop.repeat, (), "bool", self.span) for loop in self.loops if loop.repeat]
        returning = self.cell("bool")
        self.emit(Store(returning, TRUE))
        for flag, value in (*((flag, FALSE) for flag in flags), (self._jumps["return"], TRUE)):
            self.statements.append(Statement(Store(flag, value), self.loops, (returning,), self.span))

    def _assert(self, node: tir.Assert) -> None:
        message = f"{node.error}: {''.join(node.message)}"
        self._require(cast(self.term(node.condition), "bool"), "assertion-failed", message)

    def _require(self, condition: Term, code: str, message: str) -> None:
        with self.inside(apply("not", condition)):
            self.emit(Fail(tuple(fault(code, message, self.span).diagnostics)))

    def _attr(self, node: tir.Attr) -> None:
        if isinstance(node.subject, tir.Reducer):
            self._reducer = node.subject
        self.body(node.body)


def _reads_other_lanes(statements: list[Statement]) -> bool:
    """Whether one lane of a vector store, lowered to these statements, might read what another writes."""
    if len(statements) != 1 or not isinstance(statements[0].action, Store):
        return bool(statements)
    target, value = statements[0].action
    own = {part for part in value.walk() if isinstance(part, Load) and part.memory is target.memory}
    return bool(own and (own != {target} or not is_injective(target, statements[0].loops[-1:])))


def _jumps_in(body: tir.Body) -> set[str]:
    """The kinds of jump that leave the loop of this body."""
    found: set[str] = set()
    for node in body:
        if isinstance(node, tir.Jump):
            found.add(node.kind)
        elif isinstance(node, tir.If):
            found |= _jumps_in(node.then + node.otherwise)
        elif isinstance(node, tir.Attr | tir.Block):
            found |= _jumps_in(node.body)
    return found


_RULES: dict[type, Callable[[Lowering, Any], None]] = {
    tir.Store: Lowering._store,
    tir.Let: Lowering._let,
    tir.Axis: Lowering._let,
    tir.For: Lowering._for,
    tir.Launch: Lowering._launch_thread,
    tir.While: Lowering._while,
    tir.Jump: Lowering._jump,
    tir.If: Lowering._if,
    tir.Block: Lowering._block,
    tir.Attr: Lowering._attr,
    tir.Allocate: Lowering.allocate,
    tir.Declare: Lowering.declare,
    # It has no memory, so only a use of it is an error.
    tir.Describe: lambda lowering, node: None,
    tir.Match: Lowering.match,
    tir.Evaluate: Lowering._evaluate,
    tir.Return: Lowering._return,
    tir.Assert: Lowering._assert,
}
