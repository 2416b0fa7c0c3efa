"""Partial evaluation for `bind`: a function's code, with what depends only on some inputs done already.

Instructions whose operands are all known are run here, and the results that the others read become literals.
An instruction that fails, or leaves an element undefined, stays in the code, so each call reports it in turn.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.vm import checks
from relaxscript.interpreter.vm.code import NOTHING, Do, Instruction, compute
from relaxscript.interpreter.vm.functions import LoopNest
from relaxscript.interpreter.vm.machine import Closure, Machine
from relaxscript.interpreter.vm.specialise import specialise_call
from relaxscript.ir import TensorType, Var
from relaxscript.ops.traits import Folding, Sharing

# What is kept may take this share of the memory that was free. The rest is for the calls.
_MEMORY_SHARE = 0.75
# Results below this many bytes are kept without asking how much memory is free.
_SMALL = 2**20
# Calls of sub-functions after this many are left as they are.
_MOST_COPIES = 10_000
_UNKNOWN = object()


def precompute(closure: Closure, inputs: Mapping[int, Any]) -> Closure:
    """The function with the inputs at these positions built in. Its callers pass None for them."""
    return _Precomputer(closure, inputs, _Budget(tuple(inputs.values())), ()).result()


class _Budget:
    """The memory and the copies of sub-functions that one `bind` may still take."""

    def __init__(self, inputs: Any) -> None:
        self.copies = _MOST_COPIES
        # Inputs that nothing is computed from are copied, so they need room too.
        self._inputs = sum(array.nbytes for array in undefined.arrays_in(inputs))
        self._reserve: float | None = None

    def allows(self, size: int) -> bool:
        if size < _SMALL:
            return True
        free = free_memory()
        if self._reserve is None:
            self._reserve = free * (1 - _MEMORY_SHARE) + self._inputs
        # A result is copied into its final layout.
        return free - 2 * size > self._reserve


class _Precomputer:
    def __init__(
        self, closure: Closure, inputs: Mapping[int, Any], budget: _Budget, callers: tuple[Any, ...]
    ) -> None:
        self.machine: Machine = closure.machine
        self.source, self.budget = closure.code, budget
        self.callers = (*callers, closure.code.function)
        self.code = code = copy(closure.code)
        code.instructions, code.initial, code.literals = [], [None] * len(code.initial), {NOTHING}
        code.plans, code.built_in = {}, code.built_in | inputs.keys()
        # The values of the source's registers. They may be the caller's arrays, so the code gets snapshots.
        self.known = {register: self.source.initial[register] for register in self.source.literals}
        self.known |= {1 + position: value for position, value in inputs.items()}
        self.literals: dict[Any, int] = {}
        # For each tuple that is only partly known: its instruction's position, and the known items.
        self.tuples: dict[int, tuple[int, dict[int, Any]]] = {}
        self.written = {r for var, r in code.registers.items() if var in self.machine.declared_overwritten}
        self.readers = Counter(source for each in self.source.instructions for source in each.sources)
        # What the function returns, if that is known.
        self.returned: Any = _UNKNOWN

    def result(self) -> Closure:
        code, source, positions = self.code, self.source, []
        for position, instruction in enumerate(source.instructions):
            positions.append(len(code.instructions))
            handler = _HANDLERS.get(instruction.do)
            if not (handler and handler(self, instruction)):
                self._emit(instruction)
            # Intermediate values may be large, so each goes as soon as it can.
            for register in (*instruction.sources, instruction.target):
                if register and source.last_read[register] <= position:
                    self.known.pop(register, None)
                    self.tuples.pop(register, None)
        code.instructions = [
            each._replace(detail=positions[each.detail]) if each.do in (Do.BRANCH, Do.JUMP) else each
            for each in code.instructions
        ]
        code.choices = {positions[position]: choice for position, choice in source.choices.items()}
        code.find_last_reads()
        for register in code.literals:
            if code.last_read[register] < 0:
                code.initial[register] = None
        return Closure(self.machine, code)

    def _emit(self, instruction: Instruction) -> None:
        sources = tuple(map(self._operand, instruction.sources))
        self.code.instructions.append(instruction._replace(sources=sources))

    def _operand(self, register: int) -> int:
        """The register from which the new code reads a value."""
        if register == NOTHING or register not in self.known:
            return register
        if register not in self.literals:
            self.literals[register] = self._literal(self.machine.snapshots.take(self.known[register]))
        return self.literals[register]

    def _literal(self, value: Any) -> int:
        self.code.initial.append(value)
        self.code.literals.add(register := len(self.code.initial) - 1)
        return register

    def _values(self, registers: tuple[int, ...]) -> list[Any] | None:
        return [self.known[r] for r in registers] if all(r in self.known for r in registers) else None

    def _define(self, target: int, value: Any) -> bool:
        """A value that is written to later has to be made anew by each call."""
        if target not in self.written:
            self.known[target] = value
        return target not in self.written

    def call(self, instruction: Instruction) -> bool:
        operands, (call, variables, _, _) = self._values(instruction.sources), instruction.detail
        op = call.op
        if operands is None or op.folding is Folding.NEVER or instruction.target in self.written:
            return False
        if not all(map(_is_value, operands)):
            return False
        with suppress(Error, MemoryError):
            abstracts = tuple(map(values.abstract_value, operands))
            function, abstract, _ = specialise_call(self.machine.specialised, call, variables, abstracts)
            if op.sharing is Sharing.NONE and not self.budget.allows(_byte_size(abstract)):
                return False
            undefined.running.set(instruction.span)
            result = function(*operands[: len(call.args)])
            if not any(map(undefined.holes_in, undefined.arrays_in(result))):
                return self._define(instruction.target, result)
        return False

    def gather(self, instruction: Instruction) -> bool:
        items = self._values(instruction.sources)
        if items is not None and self._define(instruction.target, tuple(items)):
            return True
        self._emit(instruction)
        position = len(self.code.instructions) - 1
        # The snapshots, so that the originals need not stay as long as the tuple does.
        registers = enumerate(self.code.instructions[position].sources)
        known = {index: self.code.initial[r] for index, r in registers if r in self.code.literals}
        self.tuples[instruction.target] = position, known
        return True

    def item(self, instruction: Instruction) -> bool:
        whole, index = self.known.get(instruction.sources[0]), instruction.detail
        if type(whole) is tuple and -len(whole) <= index < len(whole):
            return self._define(instruction.target, whole[index])
        _, items = self.tuples.get(instruction.sources[0], (0, {}))
        return index in items and self._define(instruction.target, items[index])

    def compute(self, instruction: Instruction) -> bool:
        (expr, variables), operands = instruction.detail, self._values(instruction.sources)
        with suppress(Error):
            if operands is not None:
                value = compute(expr, dict(zip(variables, operands, strict=True)))
                return self._define(instruction.target, value)
        return False

    def check(self, instruction: Instruction) -> bool:
        """Known values define their sizes now, and come first, so that a mismatch is blamed on the others."""
        expectations, variables, new = instruction.detail
        pairs = sorted(
            zip(expectations, instruction.sources, strict=False), key=lambda pair: pair[1] not in self.known
        )
        outer = instruction.sources[len(expectations) :]
        given = [(e, values.abstract_value(self.known[r])) for e, r in pairs if r in self.known]
        sizes: dict[Var, Any] = {}
        if (outer_sizes := self._values(outer)) is not None:
            with suppress(Error):
                found = dict(zip(variables, map(values.abstract_value, outer_sizes), strict=True))
                checks.match([e for e, _ in given], [abstract for _, abstract in given], found)
                sizes = found
                if len(given) == len(pairs) and new.keys() <= sizes.keys():
                    self.known |= {register: sizes[var] for var, register in new.items()}
                    return True
        self.known |= {register: sizes[var] for var, register in new.items() if var in sizes}
        checked = [
            self._literal(_without_elements(self.known[r])) if r in self.known else r for _, r in pairs
        ]
        detail = [e for e, _ in pairs], variables, {var: r for var, r in new.items() if var not in sizes}
        sources = (*checked, *map(self._operand, outer))
        self.code.instructions.append(instruction._replace(sources=sources, detail=detail))
        return True

    def invoke(self, instruction: Instruction) -> bool:
        """A call of a Relax function goes to a copy of it, in which the known arguments are built in."""
        callee, arguments = self.known.get(instruction.sources[0]), instruction.sources[1]
        if not isinstance(callee, Closure) or callee.machine is not self.machine or not self.budget.copies:
            return False
        function, whole = callee.code.function, self.known.get(arguments)
        if function in self.callers or self.machine.module.functions.get(function.name) is not function:
            return False
        position, items = self.tuples.get(arguments) or (0, dict(enumerate(whole or ())))
        inputs = {
            index: items[index]
            for index, param in enumerate(function.params)
            if index in items and index not in callee.code.built_in
            if param not in self.machine.declared_overwritten
        }
        # A closure's arguments may be a tuple that other instructions read too.
        if not inputs or self.readers[arguments] > 1:
            return False
        self.budget.copies -= 1
        inner = _Precomputer(callee, inputs, self.budget, self.callers)
        bound = inner.result()
        if inner.returned is not _UNKNOWN and self._define(instruction.target, inner.returned):
            return True
        if whole is None:
            gathering = self.code.instructions[position]
            rest = tuple(NOTHING if index in inputs else r for index, r in enumerate(gathering.sources))
            self.code.instructions[position] = gathering._replace(sources=rest)
        else:
            self.known[arguments] = tuple(None if index in inputs else item for index, item in items.items())
        sources = self._literal(bound), self._operand(arguments)
        self.code.instructions.append(instruction._replace(sources=sources))
        return True

    def finish(self, instruction: Instruction) -> bool:
        if not self.code.instructions:
            self.returned = self.known.get(instruction.sources[0], _UNKNOWN)
        return False


def _byte_size(abstract: Any) -> int:
    if type(abstract) is tuple:
        return sum(map(_byte_size, abstract))
    return values.byte_size(abstract.dims, abstract.dtype) if isinstance(abstract, TensorType) else 0


def _is_value(operand: Any) -> bool:
    """Whether it stays as it is, and calling it has no effect. A cache or a host function does not."""
    if type(operand) is tuple:
        return all(map(_is_value, operand))
    return operand is None or isinstance(operand, np.ndarray | int | float | str | LoopNest)


def _without_elements(value: Any) -> Any:
    """A value with the same abstract value, which takes no memory."""
    if type(value) is tuple:
        return tuple(map(_without_elements, value))
    return np.broadcast_to(np.zeros((), value.dtype), value.shape) if isinstance(value, np.ndarray) else value


_HANDLERS: dict[Do, Callable[[_Precomputer, Instruction], bool]] = {
    Do.CALL: _Precomputer.call,
    Do.TUPLE: _Precomputer.gather,
    Do.ITEM: _Precomputer.item,
    Do.COMPUTE: _Precomputer.compute,
    Do.CHECK: _Precomputer.check,
    Do.INVOKE: _Precomputer.invoke,
    Do.RETURN: _Precomputer.finish,
}
