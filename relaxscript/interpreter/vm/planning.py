"""Plans: a stretch of instructions, worked out for the abstract values of its inputs.

Type rules, checks and shape arithmetic run once, here. A plan ends at control flow, and after a value
whose abstract value only running can tell, so what follows such a value is planned on its own.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels.windows import shape_of
from relaxscript.interpreter.vm import checks
from relaxscript.interpreter.vm.code import HOST_CALL, PURE_KERNEL_CALL, Code, Do, Instruction, compute
from relaxscript.interpreter.vm.inlining import EndOfPlan, Inliner
from relaxscript.interpreter.vm.liveness import Memory, Step, schedule
from relaxscript.interpreter.vm.specialise import Specialised, specialise_call
from relaxscript.interpreter.vm.views import View
from relaxscript.interpreter.vm.widening import WideForms
from relaxscript.ir import ANY, Binding, Call, TensorType
from relaxscript.ops.traits import Folding, Sharing

_CONTROL = (Do.INVOKE, Do.BRANCH, Do.JUMP, Do.RETURN)
# Elements from which a product may start a chain that threads share.
_LARGE = 4096


class Host(Protocol):
    """What plans need of the machine that runs them."""

    specialised: dict[Any, Specialised]

    def capture(self, code: Code, *captured: Any) -> Any: ...

    def notify(self, binding: Binding, value: Any) -> None: ...


class Plan(NamedTuple):
    # Registers to set first: values that were computed in planning, and None for those no longer needed.
    presets: list[tuple[int, Any]]
    actions: list[tuple[Any, ...]]
    # The position of the first instruction that it does not cover.
    end: int
    # That instruction, if it is for the machine.
    control: Instruction | None
    # By the register that a step writes.
    spans: dict[int, Span | None]
    # Whether it ends by returning a value that holds only memory which this plan allocates.
    fresh: bool
    # The registers to add to the frame.
    spares: list[None]
    # The registers of the steps that compute from elements, and so may pass undefined ones on.
    computed: set[int]
    # The registers that may hold no undefined element: all that it reads, if it has inlined a kernel.
    must_be_defined: list[int]


class Planner:
    """Makes one plan. It holds for any registers that agree with these on the abstract values of `reads`."""

    def __init__(self, host: Host, code: Code, registers: list[Any], inline: bool) -> None:
        self.host, self.code, self.registers = host, code, registers
        self.inliner = Inliner(self, inline)
        self.reads: list[int] = []
        self.abstracts: dict[int, Any] = {}
        self.folded: dict[int, Any] = {}
        # Registers that are never written, since another has the same value.
        self.aliases: dict[int, int] = {}
        self.tuples: dict[int, tuple[int, ...]] = {}
        self.views: dict[int, View] = {}
        self.viewed_in: dict[View, int] = {}
        self.computed: dict[Any, Any] = {}
        self.steps: list[Step] = []
        self.spans: dict[int, Span | None] = {}
        self.from_elements: set[int] = set()
        self.wide = WideForms(self)
        self.spares = 0
        self.unknown = False

    def plan(self, start: int) -> Plan:
        instructions, position, aliases = self.code.instructions, start, self.aliases
        while not self.unknown:
            instruction = instructions[position]
            if instruction.do in _CONTROL:
                if instruction.do is not Do.INVOKE or not self.inliner.direct_call(instruction):
                    break
                position += 1
                continue
            sources = tuple([aliases.get(source, source) for source in instruction.sources])
            try:
                _HANDLERS[instruction.do](self, instruction, sources, tuple(map(self._abstract_at, sources)))
            except EndOfPlan:
                break
            except Error as error:
                if position == start:
                    raise error.at(instruction.span) from None
                # What comes before the fault runs first: it may print, or be the assertion that explains it.
                break
            self.spans[instruction.target] = instruction.span
            position += 1
        return self._finish(position)

    def _finish(self, end: int) -> Plan:
        last_read = self.code.last_read

        def outlives(register: int) -> bool:
            return register < len(last_read) and last_read[register] >= end

        moves = [(source, target) for target, source in self.aliases.items() if outlives(target)]
        self.steps += [Step(_same, (source,), target, Memory.SAME) for source, target in moves]
        if any(map(self.is_large_call, self.steps)):
            from relaxscript.interpreter.vm.chains import with_chains

            self.steps = with_chains(self, outlives)
        actions, read, own = schedule(self.steps, outlives, self.code.literals)
        presets = [(r, value) for r, value in self.folded.items() if r in read or outlives(r)]
        presets += [(r, None) for r in self.reads if r not in read and not outlives(r)]
        following = self.code.instructions[end]
        control = following if following.do in _CONTROL else None
        fresh = following.do is Do.RETURN and following.sources[0] in own
        spares, defined = [None] * self.spares, self.reads if self.inliner.has_inlined else []
        return Plan(presets, actions, end, control, self.spans, fresh, spares, self.from_elements, defined)

    def is_large_call(self, step: Step) -> bool:
        ty = step.origin and self.abstracts[step.target]
        return isinstance(ty, TensorType) and math.prod(shape_of(ty)) >= _LARGE

    def _abstract_at(self, register: int) -> Any:
        if register not in self.abstracts:
            self.abstracts[register] = values.abstract_value(self.registers[register])
            if register not in self.code.literals:
                self.reads.append(register)
        return self.abstracts[register]

    def fold(self, target: int, value: Any, abstract: Any = None) -> None:
        self.abstracts[target], self.folded[target] = value if abstract is None else abstract, value

    def step(self, step: Step, abstract: Any) -> None:
        self.steps.append(step)
        self.abstracts[step.target] = abstract

    def call(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        (call, variables, written, shares), target = instruction.detail, instruction.target
        op, count = call.op, len(call.args)
        function, abstract, kernel = specialise_call(self.host.specialised, call, variables, abstracts)
        if op.calls == PURE_KERNEL_CALL and self.inliner.call_with_outputs(instruction, sources, abstract):
            return
        if op.calls == HOST_CALL and self.inliner.builtin(instruction, sources, function):
            return
        if target in self.code.outputs and isinstance(abstract, TensorType):
            self.inliner.allocate(instruction, sources, abstract)
        elif op.lifetime == "ends":
            self.fold(target, ())
        elif shares and op.converts and abstract is abstracts[0]:
            self.aliases[target] = sources[0]
        elif op.folding is Folding.TYPE:
            self.fold(target, abstract)
        elif not written and self.wide.call(instruction, sources, kernel, abstract):
            pass
        elif shares and op.sharing is Sharing.RESHAPE and abstract is not ANY:
            self.reshape(target, sources[0], abstract)
        elif shares and op.sharing is Sharing.TRANSPOSE:
            axes = call.attributes["axes"] or tuple(reversed(range(abstract.ndim)))
            self.transpose(target, sources[0], axes, abstract)
        elif kernel.rowwise and not written and self._gains_by_squeezing(call, sources, abstract):
            self._call_squeezed(instruction, sources, abstract)
        else:
            if kernel.tracks_holes:
                function = partial(_run_at, instruction.span, function)
                self.inliner.in_doubt = True
            elif op.pure and op.sharing is not Sharing.ALIAS and not op.reads_only_type:
                self.from_elements.add(target)
            step = Step(function, sources[:count], target, Memory.NEW)
            if op.calls_host:
                step.memory = Memory.KEPT
            elif op.sharing is Sharing.ALIAS or (shares and op.sharing is not Sharing.NONE):
                step.memory = Memory.VIEW
            elif op.sharing is not Sharing.NONE:
                step.function = partial(_run_and_copy, function)
            elif written and not op.calls:
                # The write may go through R.memory.view, which needs the elements in order.
                step.function = partial(_run_contiguous, function)
            elif kernel.writes_out:
                first = abstract[0] if type(abstract) is tuple else abstract
                if isinstance(first, TensorType):
                    step.outs = tuple([source for source in step.sources if self.abstracts[source] is first])
            if step.function is function and step.memory is Memory.NEW and not variables:
                step.origin = instruction
            self.step(step, abstract)
            self.unknown = abstract is ANY

    def _as_view(self, register: int) -> View:
        """A register as a view of the start of its chain, so that the views in between can be skipped."""
        return self.views.get(register) or View(register, self.abstracts[register].dims)

    def reshape(self, target: int, operand: int, abstract: Any) -> int:
        view = self._as_view(operand).reshaped(abstract.dims) or View(operand, abstract.dims)
        return self._view(target, view, abstract)

    def transpose(self, target: int, operand: int, axes: tuple[int, ...], abstract: Any) -> int:
        return self._view(target, self._as_view(operand).permuted(axes), abstract)

    def _view(self, target: int, view: View, abstract: Any) -> int:
        """Plan a view, and give its register. If an equal view exists, that is the earlier register."""
        whole = self.abstracts[view.source]
        holder = (
            view.source if whole is abstract and not view.axes else self.viewed_in.setdefault(view, target)
        )
        if holder != target:
            self.aliases[target] = holder
        else:
            self.views[target], memory = view, Memory.VIEW if view.axes else Memory.SAME
            self.from_elements.add(target)
            step = Step(view.function(whole.dims), (view.source,), target, memory, optional=True)
            self.step(step, abstract)
        return holder

    def _gains_by_squeezing(self, call: Call, sources: tuple[int, ...], abstract: Any) -> bool:
        """Whether an operand was only given a first axis of size 1, which the op does not look at."""
        if not isinstance(abstract, TensorType) or not (shape := shape_of(abstract))[1:] or shape[0] != 1:
            return False
        views = [self.views[source] for source in sources if source in self.views]
        if not any(
            view[1:] == (shape, ()) and self.abstracts[view.source].dims == shape[1:] for view in views
        ):
            return False
        attributes = call.attributes
        return all(-len(shape) < axis < 0 for axis in attributes.get("axes", (attributes.get("axis", -1),)))

    def _call_squeezed(self, instruction: Instruction, sources: tuple[int, ...], abstract: Any) -> None:
        """Exported models reshape around each product. With the axis added last, those reshapes cancel."""

        def squeezed(source: int) -> int:
            ty = self.abstracts[source]
            if not isinstance(ty, TensorType) or ty.ndim < abstract.ndim:
                return source
            return self.reshape(self.spare(instruction), source, TensorType(shape_of(ty)[1:], ty.dtype))

        sources, result = tuple(map(squeezed, sources)), self.spare(instruction)
        self.call(instruction._replace(target=result), sources, tuple(map(self._abstract_at, sources)))
        self.reshape(instruction.target, result, abstract)

    def spare(self, instruction: Instruction) -> int:
        """A register beyond the code's own, for use within this plan."""
        register = len(self.code.initial) + self.spares
        self.spares += 1
        self.spans[register] = instruction.span
        return register

    def gather(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        if values.is_concrete(abstracts):
            self.fold(instruction.target, abstracts)
        else:
            self.tuples[instruction.target] = sources
            self.step(Step(_gather, sources, instruction.target, Memory.VIEW, optional=True), abstracts)

    def item(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        index, target, whole = instruction.detail, instruction.target, abstracts[0]
        if type(whole) is not tuple or not -len(whole) <= index < len(whole):
            raise fault(
                "type-mismatch", f"expected a tuple with an item {index}, found {values.describe(whole)}"
            )
        if sources[0] in self.tuples:
            self.aliases[target] = self.tuples[sources[0]][index]
        else:
            self.step(Step(itemgetter(index), sources, target, Memory.SAME, optional=True), whole[index])

    def move(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        self.aliases[instruction.target] = sources[0]

    def narrow(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        self.wide.define(instruction.target, sources[0], abstracts[0].with_dtype(instruction.detail))

    def compute(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        expr, variables = instruction.detail
        key = getattr(expr, "values", expr)
        if key not in self.computed:
            self.computed[key] = compute(expr, dict(zip(variables, abstracts, strict=True)))
        self.fold(instruction.target, self.computed[key])

    def check(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        expectations, variables, new = instruction.detail
        known = dict(zip(variables, abstracts[len(expectations) :], strict=True))
        checks.match(expectations, abstracts[: len(expectations)], known)
        for var, register in new.items():
            self.fold(register, known[var])

    def capture(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        function = partial(self.host.capture, instruction.detail)
        self.step(Step(function, sources, instruction.target, Memory.KEPT), ANY)

    def notify(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        function = partial(self.host.notify, instruction.detail)
        # A callback may change the array that it gets.
        self.wide.of.pop(sources[0], None)
        self.step(Step(function, sources, instruction.target, Memory.KEPT), None)

    def fail(self, instruction: Instruction, sources: tuple[int, ...], abstracts: tuple[Any, ...]) -> None:
        raise instruction.detail()


_HANDLERS: dict[Do, Callable[[Planner, Instruction, tuple[int, ...], tuple[Any, ...]], None]] = {
    Do.CALL: Planner.call,
    Do.TUPLE: Planner.gather,
    Do.ITEM: Planner.item,
    Do.MOVE: Planner.move,
    Do.NARROW: Planner.narrow,
    Do.COMPUTE: Planner.compute,
    Do.CHECK: Planner.check,
    Do.CAPTURE: Planner.capture,
    Do.NOTIFY: Planner.notify,
    Do.FAIL: Planner.fail,
}


def _same(value: Any) -> Any:
    return value


def _gather(*items: Any) -> tuple[Any, ...]:
    return items


def _run_at(span: Span | None, function: Callable[..., Any], *operands: Any) -> Any:
    undefined.running.set(span)
    return function(*operands)


def _run_and_copy(function: Callable[..., Any], *operands: Any) -> Any:
    return values.copied(function(*operands))


def _run_contiguous(function: Callable[..., Any], *operands: Any) -> Any:
    return _contiguous(function(*operands))


def _contiguous(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_contiguous, value))
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value
