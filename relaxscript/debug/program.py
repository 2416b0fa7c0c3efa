"""A function under test: running it, and all that can be observed of a run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from relaxscript.analysis.call_graph import all_bindings, reachable, without_cast
from relaxscript.analysis.effects import Effects
from relaxscript.analysis.proofs.calls import overwritten_inputs
from relaxscript.diagnostics import Diagnostic
from relaxscript.interpreter import Interpreter, events, values
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.inputs.signature import runnable
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.runtime import made_up
from relaxscript.interpreter.runtime.states import State
from relaxscript.ir import (
    ANY,
    Call,
    Expr,
    ExternFunc,
    Function,
    If,
    ShapeType,
    SymVar,
    Tuple,
    TupleType,
    Var,
    tir,
)
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops import op_of
from relaxscript.ops.calling import call_site

Branch = tuple[If, bool]
# Makes a function's arguments from the inputs of the function that it is compared with.
Arrange = Callable[[dict[str, Any]], Sequence[Any]]


class Observation(NamedTuple):
    outputs: Mapping[str, Array]
    # The inputs that the run changed, as it left them. None if that is unknown, as in an older case.
    changed: Mapping[str, Array] | None = None
    effects: Sequence[events.Effect] | None = None
    branches: frozenset[Branch] = frozenset()


def named_outputs(function: Any, inputs: Mapping[str, Any], result: Any) -> dict[str, Array]:
    """A T.prim_func's outputs are its buffers, as it leaves them."""
    if isinstance(function, Function):
        return flatten(result, ty=function.ret)
    buffers = [value for value in inputs.values() if isinstance(value, np.ndarray)]
    return flatten(tuple(buffers)) | flatten(result, "returned", function.ty.ret)


def input_arrays(inputs: Mapping[str, Any]) -> dict[str, Array]:
    return {key: array for name, value in inputs.items() for key, array in flatten(value, name).items()}


class Program:
    """One function of a module. The interpreter must not protect its inputs, or writes to them are missed."""

    def __init__(self, interpreter: Interpreter, name: str) -> None:
        self.interpreter, self.module, self.name = interpreter, interpreter.module, name
        self.function = runnable(self.module, name)
        self.is_relax = isinstance(self.function, Function)
        self._effects = Effects(self.module, hosts=interpreter.effects.hosts)

    def observe(self, inputs: Mapping[str, Any], arrange: Arrange | None = None) -> Observation:
        """Run it, and leave the inputs as they are."""
        written = self._written(inputs, arrange)
        copies = {name: values.copied(value) if name in written else value for name, value in inputs.items()}
        with events.recording() as recorded:
            result = self.interpreter[self.name](*(arrange(copies) if arrange else copies.values()))
        before = input_arrays(inputs)
        changed = {k: now for k, now in input_arrays(copies).items() if not _is_unchanged(now, before[k])}
        outputs = named_outputs(self.function, copies, result)
        if isinstance(result, State) and not result.sequences:
            # A new cache has no elements to compare, so compare what its kernels give on made-up data.
            outputs |= {f"output_{name}": array for name, array in made_up.exercise(result).items()}
        return Observation(outputs, changed, recorded.effects, frozenset(recorded.branches))

    def _written(self, inputs: Mapping[str, Any], arrange: Arrange | None) -> Collection[str]:
        """The inputs that a run may change. Weights may fill most of memory, so no other is copied."""
        # Arranging may run another function of the module, which prepares the weights.
        if arrange and self._any_function_writes_a_tensor:
            return inputs
        if not (positions := self._effects.summary(self.function).writes):
            return ()
        arguments = arrange(dict(inputs)) if arrange else list(inputs.values())
        written = [argument for position, argument in enumerate(arguments) if position in positions]
        memory = values.owners(written)
        return {name for name, value in inputs.items() if not memory.isdisjoint(values.owners([value]))}

    @cached_property
    def _any_function_writes_a_tensor(self) -> bool:
        return any(
            function.params[position].ty is not ANY
            for function in self.module.functions.values()
            if isinstance(function, Function)
            for position in self._effects.summary(function).writes
        )

    @cached_property
    def functions(self) -> list[Function | tir.PrimFunc]:
        """This function, and all that it may call."""
        found = self._effects.calls.reachable_from([self.name])
        return [
            f for name, f in self.module.functions.items() if name in found and not isinstance(f, ExternFunc)
        ]

    @cached_property
    def overwritten_inputs(self) -> list[Diagnostic]:
        """The places at which a run may not do what the compiled program does."""
        functions = (function for function in self.functions if isinstance(function, Function))
        return [found for function in functions for found in overwritten_inputs(function, self._effects)]

    def is_always_empty(self, output: str) -> bool:
        """Whether the type of an output has a dimension of 0."""
        ty: Any = self.function.ty.ret
        for index in output.split("_")[1:]:
            ty = ty.fields[int(index)] if isinstance(ty, TupleType) else None
        return 0 in (getattr(ty, "dims", None) or ())

    def inputs_decide(self, choice: If) -> bool:
        return not self._influenced.isdisjoint(variables_in(choice.condition))

    @cached_property
    def fixed_outputs(self) -> set[str]:
        """The outputs that no element of an input flows to, such as a shape or a tensor of zeros."""
        if not isinstance(self.function, Function):
            return set()
        sized = set(variables_in(self.function.ty))
        data = [p for p in self.function.params if p not in sized and not isinstance(p.ty, ShapeType)]
        varying = reachable(data, self._flows(through_shapes=False))
        bound = {binding.var: binding.value for binding in self.function.body.bindings}

        def fixed(value: Expr, name: str) -> Iterator[str]:
            source = value
            while isinstance(source, Var) and source in bound:
                source = bound[source]
            if varying.isdisjoint(variables_in(value)):
                yield name
            elif isinstance(source, Tuple):
                for index, field in enumerate(source.fields):
                    yield from fixed(field, f"{name}_{index}")

        return set(fixed(self.function.body.result, "output"))

    @cached_property
    def _influenced(self) -> set[Any]:
        roots = [*self.function.params, *variables_in(self.function.ty)]
        return reachable(roots, self._flows(through_shapes=True))

    def _flows(self, through_shapes: bool) -> dict[Any, list[Any]]:
        """For each variable, those whose values may depend on it directly."""
        edges: dict[Any, list[Any]] = defaultdict(list)

        def flow(source: Any, targets: Sequence[Any]) -> None:
            for var in variables_in(source):
                edges[var] += targets

        bodies = (function.body for function in self.functions if isinstance(function, Function))
        for binding in (binding for body in bodies for binding in all_bindings(body)):
            value = without_cast(binding.value)
            if through_shapes:
                flow(value, [var for var in binding.var.ty.variables if isinstance(var, SymVar)])
            elif isinstance(value, Call) and op_of(value).reads_only_type:
                flow(value.args[1:], [binding.var])
                continue
            flow(value, [binding.var])
            if isinstance(value, Function):
                flow(self.function.params, value.params)
            elif site := call_site(value):
                # A callee that writes to an argument writes to all that shares its memory, too.
                flow(value, list(self._effects.of_value(value).written()))
                callee = self._effects.calls.target(site.callee)
                for position, param in enumerate(callee.params if isinstance(callee, Function) else ()):
                    flow(site.argument(position), [param, *param.ty.variables])
        return edges

    @cached_property
    def reads_inputs(self) -> bool:
        """Whether a kernel loads anything. One that only fills its buffers has no reason to vary."""
        return any(isinstance(node, tir.Load) for node in walk(self.functions))


def _is_unchanged(a: Array, b: Array) -> bool:
    return a.dtype.kind in "OSU" or values.same_bits(a, b)
