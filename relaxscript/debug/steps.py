"""A run as a dataflow graph: the steps that computed something, and the values that they read and wrote.

Values are followed through memory, not through names. So a kernel that fills a tensor in place is the step
that makes its value, and tuples, renamings and calls of Relax functions are no steps at all.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from relaxscript.analysis.call_graph import all_bindings, without_cast
from relaxscript.analysis.effects import Effects, Writer
from relaxscript.diagnostics import Span
from relaxscript.interpreter import Interpreter, undefined, values
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Binding, Call, Constant, Function, If, Var
from relaxscript.ir.tir import PrimFunc
from relaxscript.ir.traversal import walk
from relaxscript.ops.calling import call_site

# How many elements are hashed to detect that a host function has written to a tensor.
_SKETCH = 1024
NOT_KEPT = np.empty(0)


@dataclass(eq=False)
class Value:
    """A tensor as it was at one moment of a run."""

    # Its place in the order of the run.
    number: int
    # The variable that holds it. A constant, or an operand that is written out, has none.
    name: str
    span: Span | None
    array: Array = field(repr=False)
    # None for an input or a constant.
    step: Step | None = field(default=None, repr=False)

    @property
    def inputs(self) -> Sequence[Value]:
        return self.step.inputs if self.step else ()


@dataclass(eq=False)
class Step:
    """One execution of a binding."""

    binding: Binding = field(repr=False)
    # The name of the Relax function that has the binding.
    function: str
    # The name of the kernel or host function that it calls.
    kernel: str | None
    # The tensors that it was given, in order, as they were before it ran. New memory is left out.
    inputs: list[Value]
    outputs: list[Value] = field(default_factory=list)
    # The kernel itself. A host function has none.
    definition: PrimFunc | None = field(default=None, repr=False)
    # Whether its result may be a view of an input, as that of a reshape is.
    is_view: bool = False

    @property
    def span(self) -> Span | None:
        return getattr(self.binding.value, "span", None) or self.binding.var.span

    @property
    def operation(self) -> str:
        """The kernel's name, or else the op's."""
        value = without_cast(self.binding.value)
        return self.kernel or (value.op.name if isinstance(value, Call) else type(value).__name__.lower())


# Gets each binding's step, its result, the live arrays of the step's outputs, and the seconds that it took.
OnStep = Callable[[Step, Any, list[Array], float], object]


class _Site(NamedTuple):
    """What is known of a binding before it runs."""

    function: Function
    kernel: str | None
    operands: list[Var | Constant]
    # The variables that it may write to. True means that the write is declared, and so is taken as certain.
    written: dict[Var, bool]
    definition: PrimFunc | None = None
    is_view: bool = False


class Follower:
    """Turns an interpreter's callbacks into steps. Run `follower.interpreter` once after each `start`."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter.watched(self._after, self._enter)
        self._effects = Effects(interpreter.module)
        self._sites: dict[Binding, _Site] = {}
        # For each function's own bindings, the variables that are not used afterwards.
        self._dead_after: dict[Function, dict[Binding, list[Var]]] = {}

    def start(self, on_step: OnStep, on_value: Callable[[Value], object]) -> None:
        """Begin a run.

        `on_value` gets each new value while its array is live, and may replace that with a copy.
        """
        self.values: list[Value] = []
        # The tensors that the outermost function returned, in order.
        self.results: list[Value] = []
        self._sketches: dict[Value, int] = {}
        self._on_step, self._on_value = on_step, on_value
        self._frames: list[tuple[Function, dict[Var, Any]]] = []
        self._captured: dict[Var, Any] = {}
        self._constants: dict[Constant, Value] = {}
        # Keyed by an array's id, and cleared when the array dies: its value, and the writes to its memory.
        self._known: dict[int, Value] = {}
        self._writes: dict[int, dict[tuple[int, int], Value]] = {}
        self._alive: dict[int, weakref.ref[Array]] = {}

    def _add(self, array: Array, name: str, span: Span | None, step: Step | None = None) -> Value:
        self._known[self._key(array)] = value = Value(len(self.values), name, span, array, step)
        self._sketches[value] = _sketch(array)
        self.values.append(value)
        self._on_value(value)
        return value

    def held_by(self, array: Array) -> list[Value]:
        """The values that an array holds now. There are several if parts of it were written apart."""
        found = [self._known[id(array)]] if id(array) in self._known else []
        if writes := self._writes.get(id(values.owner(array))):
            low, high = byte_bounds(array)
            since = found[0].number if found else -1
            for (start, end), value in writes.items():
                if value.number > since and start < high and low < end:
                    found = [value] if start <= low and high <= end else [*found, value]
        return found

    def _key(self, array: Array) -> int:
        key, tables = id(array), (self._alive, self._known, self._writes)
        if key not in self._alive:
            self._alive[key] = weakref.ref(array, lambda _: [table.pop(key, None) for table in tables])
        return key

    def _enter(self, function: Function, args: Sequence[Any]) -> None:
        for param, arg in zip(function.params, args, strict=True):
            for name, array in _tensors(arg, param.name):
                if not self.held_by(array) and not _is_new(array):
                    self._add(array, name, param.span)
        if function not in self._dead_after:
            self._study(function)
        self._frames.append((function, dict(zip(function.params, args, strict=True))))
        if not self._dead_after[function]:
            self._leave()

    def _leave(self) -> None:
        function, scope = self._frames.pop()
        if not self._frames:
            self.results = [
                value for leaf in _leaves(function.body.result) for value in self._read(leaf, scope)
            ]

    def _study(self, function: Function) -> None:
        last_use: dict[Any, Binding] = {}
        dead = self._dead_after.setdefault(function, {})
        for outer in function.body.bindings:
            dead[outer] = []
            last_use.update((node, outer) for node in walk(outer) if isinstance(node, Var))
        for var in last_use.keys() - _leaves(function.body.result):
            dead[last_use[var]].append(var)
        self._sites.update(
            (binding, self._site(function, binding)) for binding in all_bindings(function.body)
        )

    def _site(self, function: Function, binding: Binding) -> _Site:
        value = without_cast(binding.value)
        used = (value.condition, value.then.result, value.otherwise.result) if type(value) is If else value
        operands = _leaves(used)
        site, calls = call_site(value), self._effects.calls
        target = site and calls.target(site.callee)
        if not site or isinstance(target, Function):
            return _Site(function, None, operands, {}, None, bool(self._effects.of_value(value).sources))
        meant = (
            Writer.KERNEL | Writer.IN_PLACE if target else Writer.IN_PLACE if site.in_place else Writer.NONE
        )
        written = {var: bool(by & meant) for var, by in self._effects.of_value(value).written().items()}
        kernel = target.name if target else calls.symbol(site.callee)
        return _Site(function, kernel, operands, written, target, not target and not site.outputs)

    def _after(self, binding: Binding, result: Any, seconds: float) -> None:
        site, (function, scope) = self._sites[binding], self._frames[-1]
        is_choice = type(without_cast(binding.value)) is If
        if type(binding.value) is Function:
            self._captured |= {var: scope[var] for var in site.operands if type(var) is Var and var in scope}
        operands = {v: scope.get(v, self._captured.get(v)) for v in site.operands if isinstance(v, Var)}
        step = Step(binding, function.name, site.kernel, [], [], site.definition, site.is_view)
        made = {
            id(array): (name, array)
            for name, array in _tensors(result, binding.var.name)
            if is_choice or not (self.held_by(array) or _is_new(array)) or self._is_new_view(array, operands)
        }
        written = dict(self._written(site, operands))
        if made or written or not isinstance(binding.value, Var):
            step.inputs = [value for operand in site.operands for value in self._read(operand, operands)]
        for name, array in (written | made).values():
            name = binding.var.name if array is result and binding.var.name else name
            step.outputs.append(value := self._add(array, name, step.span, step))
            if id(array) in written and isinstance(owner := values.owner(array), np.ndarray):
                writes, bounds = self._writes.setdefault(self._key(owner), {}), byte_bounds(array)
                # The table stays in the order of the writes.
                writes.pop(bounds, None)
                writes[bounds] = value
        scope[binding.var] = result
        dead_after = self._dead_after[function]
        for var in dead_after.get(binding, ()):
            scope.pop(var, None)
        if binding is next(reversed(dead_after)):
            self._leave()
        self._on_step(step, result, [array for _, array in (written | made).values()], seconds)

    def _is_new_view(self, array: Array, operands: dict[Var, Any]) -> bool:
        """Whether this binding has made another view of memory that a kernel wrote."""
        given = (other for operand in operands.values() for other in undefined.arrays_in(operand))
        return id(array) not in self._known and not _is_new(array) and all(array is not a for a in given)

    def _written(self, site: _Site, operands: dict[Var, Any]) -> Iterator[tuple[int, tuple[str, Array]]]:
        for var, certain in site.written.items():
            for name, array in _tensors(operands.get(var), var.name):
                # A host function may write to anything that it is given, and seldom does.
                if not _is_new(array) and (certain or self._has_changed(array)):
                    yield id(array), (name, array)

    def _has_changed(self, array: Array) -> bool:
        before = self.held_by(array)
        return len(before) != 1 or self._sketches[before[0]] != _sketch(array)

    def _read(self, operand: Var | Constant, operands: dict[Var, Any]) -> list[Value]:
        if isinstance(operand, Var):
            return [
                value for array in undefined.arrays_in(operands.get(operand)) for value in self.held_by(array)
            ]
        if operand not in self._constants:
            self._constants[operand] = Value(len(self.values), "", None, operand.numpy())
            self.values.append(self._constants[operand])
        return [self._constants[operand]]


def _leaves(root: Any) -> list[Var | Constant]:
    return [node for node in walk(root) if isinstance(node, Var | Constant)]


def _sketch(array: Array) -> int:
    return hash(array.flat[:: array.size // _SKETCH + 1].tobytes())


def _tensors(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, np.ndarray):
        yield name, value
    elif type(value) is tuple:
        for index, item in enumerate(value):
            yield from _tensors(item, f"{name}[{index}]" if name else "")


def _is_new(array: Array) -> bool:
    """Whether it was allocated, and nothing has written to it."""
    holes = undefined.holes_in(array) if undefined.records else None
    return holes is not None and holes.mask is None
