"""A kernel as a function: it finds or makes the plan for its arguments, checks the call, and runs it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import copying, undefined
from relaxscript.interpreter.tir import arguments, schedule
from relaxscript.interpreter.tir.arguments import Place
from relaxscript.interpreter.tir.formulas import Formula, formula_of
from relaxscript.interpreter.tir.forwarding import plan_without_tiles
from relaxscript.interpreter.tir.lowering import Lowering
from relaxscript.interpreter.tir.sanitizer import CLEAN, Invocation, Sanitizer
from relaxscript.interpreter.tir.simplify import simplify
from relaxscript.interpreter.tir.statements import Call, Statement, Step
from relaxscript.interpreter.tir.terms import Memory
from relaxscript.interpreter.undefined import Holes
from relaxscript.interpreter.values import exact, require_room, stand_in
from relaxscript.ir import Module, SymVar, dtypes, tir
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.traversal import walk

_T = TypeVar("_T")
_PLANS = 256
_type = attrgetter("shape", "dtype")
_layout = attrgetter("shape", "dtype", "flags.num")
# What runs a call, given its arguments and how many are new outputs; and the positions that it may write.
Runner = tuple[Callable[[Sequence[Any], int], Any], list[int]]
# The statements, the memory of each argument, and whether barriers are explicit.
Lowered = tuple[list[Statement], list[Memory | None], bool]


class Plan(NamedTuple):
    step: Step
    # The memory of each argument, which is its key in the frame.
    memories: list[Memory | None]
    # The positions of the arguments that it stores to, and of those that it or a callee may.
    stored: list[int]
    changed: list[int]
    sanitizer: Sanitizer


class Kernel:
    """Takes an array for each buffer, which it may write to, and a number for each scalar.

    It gives what the kernel returns, or None. The caller turns NumPy's floating-point warnings off.

    explicit_barriers: whether only barriers order its threads. That is always so in a device kernel.
    others: the kernels that it has called, by name.
    """

    def __init__(
        self,
        function: tir.PrimFunc,
        module: Module,
        explicit_barriers: bool = False,
        others: dict[str, "Kernel"] | None = None,
    ) -> None:
        self._function, self._module, self._others = function, module, {} if others is None else others
        self._explicit_barriers = explicit_barriers
        self._plans: dict[Any, Plan] = {}
        self._lowered: dict[Any, Lowered] = {}
        self._formulas: dict[Any, Formula | None] = {}
        self._runners: dict[Any, Runner] = {}
        scalars = {i: param for i, param in enumerate(function.params) if isinstance(param, SymVar)}
        # An integer is likely to be an extent or an offset, unless there is nothing for it to be one of.
        sized = scalars and any(isinstance(node, tir.For | tir.Buffer) for node in walk(function))
        self._planned = {i for i, param in scalars.items() if sized and not dtypes.is_float(param.dtype)}
        self._scalars = scalars

    def __call__(self, *args: Any) -> Any:
        return self.call(args, 0)

    def call(self, args: Sequence[Any], outputs: int) -> Any:
        """The last `outputs` arguments are new memory, which is undefined."""
        try:
            runner = self._runners.get(tuple(map(_layout, args)))
        except AttributeError:
            runner = None
        run, changed = runner or self._runner(args)
        for position in changed if undefined.records else ():
            undefined.overwrite(args[position])
        return run(args, outputs)

    def formula(self, abstracts: tuple[Any, ...], outputs: int) -> Formula | None:
        """What a call with these abstract arguments computes, if the kernel is simple for them."""
        key = exact(abstracts), outputs
        if key in self._formulas:
            return self._formulas[key]
        args, found = [*map(stand_in, abstracts)], None
        # The call itself reports what is wrong, when its turn comes.
        with suppress(Error, RecursionError):
            self._check_count_and_scalars(args)
            statements, memories, _ = self._lower((self._key(args, _type), ()), args, {})
            found = formula_of(statements, memories, outputs)
        return _remember(self._formulas, key, found)

    def _runner(self, args: Sequence[Any]) -> Runner:
        self._check_count_and_scalars(args)
        key = self._key(args, _layout)
        return self._runners.get(key) or _remember(self._runners, key, self._new_runner(args))

    def _check_count_and_scalars(self, args: Sequence[Any]) -> None:
        function = self._function
        if len(args) != len(function.params):
            message = f"`{function.name}` takes {len(function.params)} arguments, found {len(args)}"
            raise fault("bad-argument", message, function.span)
        for position, param in self._scalars.items():
            if not arguments.accepts(param, args[position]):
                raise arguments.mismatch(
                    function, param, "type-mismatch", f"a T.{param.dtype}", args[position]
                )

    def _key(self, args: Sequence[Any], describe: Callable[[Any], Any]) -> tuple[Any, ...]:
        return tuple(
            describe(arg) if isinstance(arg, np.ndarray) else arg if position in self._planned else None
            for position, arg in enumerate(args)
        )

    def _new_runner(self, args: Sequence[Any]) -> Runner:
        plan = self._plan(args, {})
        arrays = [position for position, arg in enumerate(args) if isinstance(arg, np.ndarray)]
        for position in plan.stored:
            if not args[position].flags.writeable:
                param = self._function.params[position]
                message = f"`{self._function.name}` writes to `{param.name}`, which is read-only"
                raise fault("bad-argument", message, param.span or self._function.span)
        pairs = [(a, b) for a in plan.changed for b in arrays if a != b]
        if len(arrays) < len(args) or not all(arg.flags.c_contiguous and arg.flags.aligned for arg in args):
            return lambda args, outputs: self._run(args, outputs, pairs, plan), plan.changed
        step, memories, outcomes = plan.step, plan.memories, plan.sanitizer.outcomes
        # Two arrays that each own their memory overlap only if they are one.
        doubtful = [(a, b) for a, b in pairs if not (args[a].flags.owndata and args[b].flags.owndata)]
        # The new outputs and the undefined arguments with which it is known to leave nothing undefined.
        safe: set[tuple[int, tuple[int, ...] | None]] = set()

        def run(args: Sequence[Any], outputs: int) -> Any:
            for a, b in pairs:
                if args[a] is args[b]:
                    return self._run(args, outputs, pairs, plan)
            for a, b in doubtful:
                if np.may_share_memory(args[a], args[b]):
                    return self._run(args, outputs, pairs, plan)
            blank = undefined.wholly_undefined(args) if undefined.records else ()
            frame = dict(zip(memories, args))  # noqa: B905 (the keyword costs more than the rest)
            if (outputs, blank) in safe:
                result = schedule.run(step, frame)
                for position in plan.changed if undefined.records else ():
                    undefined.mark(args[position], None)
                return result
            call = Invocation(frame, dict(enumerate(args)), _holes(args, outputs), outputs)
            result = self._checked(plan, call, args)
            if (
                blank is not None
                and outcomes.get(frozenset(call.holes)) is CLEAN
                and call.holes.keys() <= set(plan.changed)
            ):
                safe.add((outputs, blank))
            return result

        return run, plan.changed

    def _run(self, args: Sequence[Any], outputs: int, pairs: list[tuple[int, int]], plan: Plan) -> Any:
        """For any arguments. An array that is not compact, or overlaps another, is copied in and back."""
        places = arguments.overlaps(args, pairs)
        plan = self._plan(args, places) if places else plan
        frame: dict[Any, Any] = {}
        arrays = {}
        for position, (memory, arg) in enumerate(zip(plan.memories, args, strict=True)):
            if memory is None:
                continue
            if position in self._scalars:
                frame[memory] = np.array(arg).astype(numpy_dtype(memory.dtype))
            elif place := places.get(position):
                if memory not in frame:
                    frame[memory] = np.zeros(place.size, np.uint8).view(arg.dtype)
                offset, *strides = (count * arg.itemsize for count in (place.offset, *place.strides))
                arrays[position] = np.ndarray(arg.shape, arg.dtype, frame[memory], offset, strides)
                arrays[position][...] = arg
            elif arg.flags.c_contiguous and arg.flags.aligned:
                frame[memory] = arrays[position] = arg
            else:
                require_room(arg.nbytes)
                frame[memory] = arrays[position] = copying.copy(arg)
        result = self._checked(plan, Invocation(frame, arrays, _holes(args, outputs), outputs), args)
        for position in plan.changed:
            if arrays[position] is not args[position] and args[position].flags.writeable:
                args[position][...] = arrays[position]
        return result

    def _checked(self, plan: Plan, call: Invocation, args: Sequence[Any]) -> Any:
        """Run the kernel, and record which elements of its arguments it leaves undefined."""
        sanitizer = plan.sanitizer
        try:
            outcome, result = sanitizer.check(call)
        except Error as error:
            # The check runs only part of the kernel. The whole may fail earlier, as on an assertion.
            if error.diagnostics[0].code not in undefined.CODES and not sanitizer.runs_kernel:
                schedule.run(plan.step, call.frame)
            raise
        if not sanitizer.runs_kernel:
            result = schedule.run(plan.step, call.frame)
        after = sanitizer.holes_after(outcome, call)
        for position in after.keys() | plan.changed:
            undefined.mark(args[position], after.get(position))
        return result

    def _plan(self, args: Sequence[Any], places: dict[int, Place]) -> Plan:
        key = self._key(args, _type), tuple(places.items())
        if key in self._plans:
            return self._plans[key]
        try:
            with np.errstate(all="ignore"):
                statements, memories, explicit_barriers = self._lower(key, args, places)
                step = plan_without_tiles(statements)
                sizes = {
                    memory: places[position].size if position in places else args[position].nbytes
                    for position, memory in enumerate(memories)
                    if memory and position not in self._scalars
                }
                sanitizer = Sanitizer(self._function, statements, memories, sizes, explicit_barriers)
        except RecursionError:
            raise fault(
                "limit", f"`{self._function.name}` nests too deeply to run", self._function.span
            ) from None
        stores = [statement for statement in statements if not isinstance(statement.action, Call)]
        arrays = [memory if memory in sizes else None for memory in memories]
        plan = Plan(step, memories, _written(stores, arrays), _written(statements, arrays), sanitizer)
        return _remember(self._plans, key, plan)

    def _lower(self, key: Any, args: Sequence[Any], places: dict[int, Place]) -> Lowered:
        if key in self._lowered:
            return self._lowered[key]
        lowering = Lowering(self._function, self._callee, self._explicit_barriers)
        memories = arguments.bind(lowering, self._function, args, self._planned, places)
        lowering.body(self._function.body)
        statements = simplify(lowering.statements, lowering.explicit_barriers)
        return _remember(self._lowered, key, (statements, memories, lowering.explicit_barriers))

    def _callee(self, name: str) -> tuple[tir.PrimFunc, Callable[..., Any]]:
        function = self._module.functions.get(name)
        if not isinstance(function, tir.PrimFunc):
            raise fault("cannot-run", f"a kernel can call only a T.prim_func, which `{name}` is not")
        if name not in self._others:
            self._others[name] = Kernel(function, self._module, self._explicit_barriers, self._others)
        return function, self._others[name]._nested_call

    def _nested_call(self, *args: Any) -> Any:
        try:
            return self.call(args, 0)
        except RecursionError:
            raise fault("limit", f"calls of `{self._function.name}` nest too deeply") from None


def _holes(args: Sequence[Any], outputs: int) -> dict[int, Holes]:
    """The undefined elements of each argument that has some."""
    holes = dict.fromkeys(range(len(args) - outputs, len(args)), undefined.new_memory()) if outputs else {}
    if undefined.records:
        for position, arg in enumerate(args):
            if isinstance(arg, np.ndarray) and (found := undefined.holes_in(arg)):
                holes[position] = found
    return holes


def _written(statements: list[Statement], memories: list[Memory | None]) -> list[int]:
    written = frozenset().union(*(statement.written for statement in statements))
    return [position for position, memory in enumerate(memories) if memory in written]


def _remember(cache: dict[Any, _T], key: Any, value: _T) -> _T:
    if len(cache) >= _PLANS:
        cache.clear()
    cache[key] = value
    return value
