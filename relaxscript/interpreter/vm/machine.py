"""The loop that runs plans and follows control flow. Calls use a stack of its own, not Python's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from relaxscript import limits
from relaxscript.analysis.effects import Effects, Writer
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter import events, undefined, values
from relaxscript.interpreter.runtime.traits import SUMMARIES
from relaxscript.interpreter.vm.code import Code, Do, Instruction
from relaxscript.interpreter.vm.functions import Extern, Externs, LoopNest, Partial
from relaxscript.interpreter.vm.liveness import fetcher
from relaxscript.interpreter.vm.planning import Plan, Planner
from relaxscript.interpreter.vm.propagation import propagate
from relaxscript.interpreter.vm.snapshots import Snapshots
from relaxscript.interpreter.vm.specialise import Specialised
from relaxscript.ir import Binding, ExternFunc, Function, GlobalVar, Module
from relaxscript.ir.node import Variable

Callback = Callable[[Binding, Any, float], object]
OnEntry = Callable[[Function, Sequence[Any]], object]
# How many plans are kept for each stretch of code.
_PLANS_KEPT = 32
# By the registers that a plan reads: a function that fetches them, and the plans by their signature.
_Variants = Mapping[tuple[int, ...], tuple[Any, Mapping[Any, Plan]]]
_NO_VARIANTS: _Variants = {}


class Closure:
    """A Relax function as a value, with what it captured."""

    def __init__(self, machine: Machine, source: Function | Code, captured: tuple[Any, ...] = ()) -> None:
        self.machine, self.source, self.captured = machine, source, captured

    @cached_property
    def code(self) -> Code:
        if isinstance(self.source, Code):
            return self.source
        return Code(self.source, self.machine, self.machine.callback is not None)

    def frame(self, args: Sequence[Any]) -> list[Any]:
        code = self.code
        function, registers = code.function, code.initial.copy()
        if len(args) != len(function.params):
            message = f"`{function.name}` takes {len(function.params)} arguments, found {len(args)}"
            raise fault("bad-argument", message)
        registers[1 : code.itself] = args
        registers[code.itself] = self
        for register, value in zip(code.captures, self.captured, strict=True):
            registers[register] = value
        if self.machine.on_entry:
            self.machine.on_entry(function, args)
        return registers

    def __call__(self, *args: Any) -> Any:
        types = [param.ty for param in self.code.function.params]
        return self.machine.run(self, [*map(values.accept, args, types), *args[len(types) :]])[0]


class Machine:
    def __init__(
        self, module: Module, externs: Externs, callback: Callback | None, explicit_barriers: bool
    ) -> None:
        self.explicit_barriers = explicit_barriers
        self.module, self.externs, self.callback = module, externs, callback
        self.on_entry: OnEntry | None = None
        self.specialised: dict[Any, Specialised] = {}
        builtins = {symbol: summary for symbol, summary in SUMMARIES.items() if symbol not in externs}
        self.effects = Effects(module, views_share=False, hosts=builtins)
        self.snapshots = Snapshots()
        self._globals: dict[str, Callable[..., Any]] = {}
        # For each thread, when the last binding ended. Only a callback needs it.
        self._clock: Any = threading.local() if callback else None

    def watched(self, callback: Callback, on_entry: OnEntry) -> Machine:
        """A machine with further callbacks, which shares this one's analyses and compiled kernels."""

        def both(binding: Binding, value: Any, seconds: float) -> None:
            callback(binding, value, seconds)
            if self.callback:
                self.callback(binding, value, seconds)

        other = Machine(self.module, self.externs, both, self.explicit_barriers)
        other.on_entry, other.effects, other.unwatched = on_entry, self.effects, self.unwatched
        other._globals = {name: f for name, f in self._globals.items() if isinstance(f, LoopNest)}
        return other

    @cached_property
    def unwatched(self) -> Machine:
        """The machine for work that is no part of a call, such as making its cache."""
        return Machine(self.module, self.externs, None, self.explicit_barriers) if self.callback else self

    @cached_property
    def overwritten(self) -> frozenset[Variable]:
        # Externs are the user's code, so even those that are called as pure are not trusted.
        return self.effects.overwritten(Writer.ANY, inputs_overlap=True)

    @cached_property
    def declared_overwritten(self) -> frozenset[Variable]:
        """What cannot be a read-only array, which a bound function shares between its calls."""
        return self.effects.overwritten()

    def resolve(self, reference: GlobalVar | ExternFunc) -> Callable[..., Any]:
        if isinstance(reference, GlobalVar):
            return self.function(reference.name)
        symbol, kernels = reference.symbol, self.effects.calls.exported
        if symbol in kernels and symbol not in self.externs:
            return self.function(kernels[symbol])
        return Extern(symbol, self.externs)

    def function(self, name: str) -> Callable[..., Any]:
        return self._globals.get(name) or self._globals.setdefault(name, self._new_function(name))

    def _new_function(self, name: str) -> Callable[..., Any]:
        function = self.module.functions.get(name)
        if isinstance(function, Function):
            return Closure(self, function)
        if isinstance(function, ExternFunc):
            return self.resolve(function)
        return (
            LoopNest(function, self.effects, self.explicit_barriers)
            if function
            else Extern(name, self.externs)
        )

    def capture(self, code: Code, *captured: Any) -> Closure:
        return Closure(self, code, captured)

    def notify(self, binding: Binding, value: Any) -> None:
        if self.callback:
            self.callback(binding, value, perf_counter() - self._clock.start)
            self._clock.start = perf_counter()

    def run(self, closure: Closure, args: Sequence[Any]) -> tuple[Any, bool]:
        """The result, and whether it is known to share no memory with the arguments."""
        code, registers, position = closure.code, closure.frame(args), 0
        callers: list[tuple[Code, list[Any], int, int]] = []
        if self.callback:
            self._clock.start = perf_counter()
        # Whoever watches a run sees each call of a kernel, and results with memory of their own.
        inline = not self.callback and events.interceptor.get() is None
        while True:
            plan = self._plan(code, position, registers, inline)
            if undefined.records and _has_holes(registers, plan.must_be_defined):
                plan = self._plan(code, position, registers, False)
            _execute(plan, registers)
            position, control = plan.end, plan.control
            if control is None:
                continue
            if control.do is Do.RETURN:
                result = registers[control.sources[0]]
                if not callers:
                    return result, plan.fresh
                code, registers, position, target = callers.pop()
                registers[target] = result
                del result
            elif control.do is Do.JUMP:
                position = control.detail
            elif control.do is Do.BRANCH:
                holds = _holds(registers[control.sources[0]], control.span)
                if recorded := events.current.get():
                    recorded.branches.add((code.choices[position], holds))
                position = position + 1 if holds else control.detail
            else:
                entered = _invoke(control, registers)
                for source in control.sources:
                    if code.last_read[source] == position:
                        registers[source] = None
                position += 1
                if entered:
                    if len(callers) >= limits.CALL_DEPTH:
                        raise limits.exceeded("the depth of calls", limits.CALL_DEPTH, control.span)
                    callers.append((code, registers, position, control.target))
                    (code, registers), position = entered, 0

    def _plan(self, code: Code, position: int, registers: list[Any], inline: bool) -> Plan:
        variants: _Variants = code.plans.get((position, inline), _NO_VARIANTS)
        for fetch, plans in variants.values():
            if plan := plans.get(values.signature(fetch(registers))):
                return plan
        started = perf_counter()
        planner = Planner(self, code, registers, inline)
        plan, reads = planner.plan(position), tuple(planner.reads)
        fetch, plans = variants.get(reads) or (fetcher(reads), {})
        newest = dict(list(plans.items())[1 - _PLANS_KEPT :])
        newest[values.signature(fetch(registers))] = plan
        # Threads share the code, so a table of variants is replaced and never changed.
        code.plans[position, inline] = {**variants, reads: (fetch, newest)}
        if self.callback:
            self._clock.start += perf_counter() - started
        return plan


def _execute(plan: Plan, registers: list[Any]) -> None:
    registers += plan.spares
    for target, value in plan.presets:
        registers[target] = value
    records = undefined.records
    try:
        for function, fetch, a, b, target, out, dead in plan.actions:
            if records and target in plan.computed:
                function = partial(propagate, function, plan.spans.get(target))
            if fetch is None:
                if not b:
                    registers[target] = function(registers[a])
                elif out:
                    registers[target] = function(registers[a], registers[b], out=registers[out])
                else:
                    registers[target] = function(registers[a], registers[b])
            elif out:
                registers[target] = function(*fetch(registers), out=registers[out])
            else:
                registers[target] = function(*fetch(registers))
            for register in dead:
                registers[register] = None
    except (Error, MemoryError, RecursionError) as error:
        raise located(error, plan.spans.get(target)) from error.__cause__


def _has_holes(registers: list[Any], reads: list[int]) -> bool:
    return any(map(undefined.holes_in, undefined.arrays_in(tuple([registers[r] for r in reads]))))


def located(error: Exception, span: Span | None) -> Error:
    """A failure of a step, or the exhaustion of memory or of Python's stack, as an error at a place."""
    if isinstance(error, Error):
        return error.at(span)
    if isinstance(error, MemoryError):
        return fault("out-of-memory", "there is not enough memory for this value", span)
    return fault("limit", "calls through extern functions or kernels are nested too deeply", span)


def _holds(condition: Any, span: Span | None) -> bool:
    if isinstance(condition, int) or (isinstance(condition, np.ndarray) and condition.size == 1):
        if undefined.records:
            undefined.require_defined(condition, "a condition", span)
        return bool(condition)
    found = values.describe(values.abstract_value(condition))
    raise fault("type-mismatch", f"expected a single bool as the condition, found {found}", span)


def _invoke(call: Instruction, registers: list[Any]) -> tuple[Code, list[Any]] | None:
    """Call a kernel or a host function, or else give the code and frame of the Relax function to enter."""
    function, args = (registers[source] for source in call.sources)
    while isinstance(function, Partial):
        args, function = args + function.trailing, function.function
    try:
        if isinstance(function, Closure):
            return function.code, function.frame(args)
        if not callable(function):
            raise fault(
                "type-mismatch",
                f"expected a function, found {values.describe(values.abstract_value(function))}",
            )
        undefined.running.set(call.span)
        registers[call.target] = values.accept(function(*args), call.detail)
    except (Error, MemoryError, RecursionError) as error:
        raise located(error, call.span) from error.__cause__
    return None
