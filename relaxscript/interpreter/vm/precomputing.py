"""Partial evaluation for `bind`: a function's code, with what depends only on some inputs done already.

Instructions whose operands are all known are run here, and the results that the others read become literals.
An instruction that fails, or leaves an element undefined, stays in the code, so each call reports it in turn.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from relaxscript.diagnostics import Error
from relaxscript.interpreter import undefined, values
from relaxscript.interpreter.kernels import weights
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.vm import checks
from relaxscript.interpreter.vm.code import NOTHING, Do, Instruction, compute
from relaxscript.interpreter.vm.functions import LoopNest
from relaxscript.interpreter.vm.machine import Closure
from relaxscript.interpreter.vm.residual import Residual
from relaxscript.interpreter.vm.snapshots import Snapshots
from relaxscript.interpreter.vm.specialise import specialise_call
from relaxscript.ir import Function, Var
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops.traits import Folding, Sharing

# Calls of sub-functions after this many, or nested this deeply, are left as they are.
_MOST_COPIES, _DEEPEST_COPY = 10_000, 32
_UNKNOWN = object()


def precompute(closure: Closure, inputs: Mapping[int, Any], snapshots: Snapshots) -> Closure:
    """The function with the inputs at these positions built in. Its callers pass None for them."""
    return _Precomputer(closure, inputs, snapshots, count(), ()).result()


class _Precomputer:
    """Each handler says whether it has dealt with its instruction, which otherwise stays as it is.

    copies: counts the copies of sub-functions.
    callers: the functions whose copies are being made, at which recursion stops.
    """

    def __init__(
        self,
        closure: Closure,
        inputs: Mapping[int, Any],
        snapshots: Snapshots,
        copies: Iterator[int],
        callers: tuple[Function, ...],
    ) -> None:
        self.machine, self.source = closure.machine, closure.code
        self.snapshots, self.copies, self.callers = snapshots, copies, (*callers, self.source.function)
        self.residual = Residual(self.source, inputs.keys(), snapshots)
        # The values of the source's registers. They may be the caller's arrays, so the code gets snapshots.
        self.known = {register: self.source.initial[register] for register in self.source.literals}
        self.known |= {1 + position: value for position, value in inputs.items()}
        # The register of each one's snapshot.
        self.literals: dict[int, int] = {}
        overwritten = self.machine.declared_overwritten
        self.written = {register for var, register in self.source.registers.items() if var in overwritten}
        # The positions of the instructions in branches that a known condition rules out.
        self.unreachable: set[int] = set()
        # What the function returns, if nothing is left for it to do.
        self.returned: Any = _UNKNOWN

    def result(self) -> Closure:
        moved = []
        for position, instruction in enumerate(self.source.instructions):
            moved.append(len(self.residual.instructions))
            if instruction.do is Do.BRANCH:
                self.unreachable.update(self._not_taken(position))
            handler = _HANDLERS.get(instruction.do)
            if position not in self.unreachable and not (handler and handler(self, instruction)):
                self.residual.emit(instruction, *map(self._operand, instruction.sources))
            # Intermediate values may be large, so each goes as soon as it can.
            for register in (*instruction.sources, instruction.target):
                if register != NOTHING and self.source.last_read[register] <= position:
                    self.known.pop(register, None)
        return Closure(self.machine, self.residual.finish(moved))

    def _not_taken(self, position: int) -> range:
        """The first side of a branch ends with a jump over the second."""
        instructions = self.source.instructions
        condition, otherwise = (
            self.known.get(instructions[position].sources[0]),
            instructions[position].detail,
        )
        if not isinstance(condition, int | np.ndarray) or np.size(condition) != 1:
            return range(0)
        return (
            range(otherwise, instructions[otherwise - 1].detail)
            if condition
            else range(position + 1, otherwise)
        )

    def _operand(self, register: int) -> int:
        """The register from which the new code reads a value."""
        if register == NOTHING or register not in self.known:
            return register
        if register not in self.literals:
            # The source's own literals cannot change.
            keep = self.residual.literal if register in self.source.literals else self.residual.snapshot
            self.literals[register] = keep(self.known[register])
        return self.literals[register]

    def _values(self, registers: tuple[int, ...]) -> list[Any] | None:
        return [self.known[r] for r in registers] if all(r in self.known for r in registers) else None

    def _known_items(self, register: int) -> dict[int, Any]:
        """The known items of a tuple, by index."""
        if type(whole := self.known.get(register)) is tuple:
            return dict(enumerate(whole))
        code, producer = self.residual.code, self.residual.producer(register)
        items = producer.sources if producer and producer.do is Do.TUPLE else ()
        return {index: code.initial[item] for index, item in enumerate(items) if item in code.literals}

    def _define(self, target: int, value: Any) -> bool:
        """A value that is written to later has to be made anew by each call."""
        if target not in self.written:
            self.known[target] = value
        return target not in self.written

    def call(self, instruction: Instruction) -> bool:
        if instruction.target not in self.written and (
            self._evaluate(instruction) or self._fold(instruction)
        ):
            return True
        sources = []
        for position, register in enumerate(instruction.sources):
            value = self.known.get(register)
            ready = isinstance(value, np.ndarray) and self.residual.weight(instruction, position, value)
            sources.append(ready or self._operand(register))
        self.residual.emit(instruction, *sources)
        return True

    def _evaluate(self, instruction: Instruction) -> bool:
        operands, op = self._values(instruction.sources), instruction.detail.call.op
        if operands is None or not all(map(_is_value, operands)):
            return False
        with suppress(Error, MemoryError):
            # A kill changes no value, and would keep its operand alive.
            if op.folding is not Folding.NEVER or op.lifetime == "ends":
                result = self._run(instruction, operands)
                return _is_defined(result) and self._define(instruction.target, result)
        return False

    def _run(self, instruction: Instruction, operands: list[Any]) -> Any:
        call, variables, _, _ = instruction.detail
        abstracts = tuple(map(values.abstract_value, operands))
        function, abstract, _ = specialise_call(self.machine.specialised, call, variables, abstracts)
        takes_memory = call.op.sharing is Sharing.NONE or call.op.lifetime == "begins"
        if takes_memory and not self.snapshots.have_room(values.total_bytes(abstract)):
            raise MemoryError
        undefined.running.set(instruction.span)
        return function(*operands[: len(call.args)])

    def _fold(self, instruction: Instruction) -> bool:
        parameters = self._values(instruction.sources[1:])
        affine = weights.as_affine(instruction.detail.call, parameters) if parameters else None
        return affine is not None and self.residual.fold(instruction, affine)

    def narrow(self, instruction: Instruction) -> bool:
        """Handle an instruction that an earlier `bind` added."""
        wide = self.known[instruction.sources[0]]
        return self._define(instruction.target, convert(wide, numpy_dtype(instruction.detail)))

    def gather(self, instruction: Instruction) -> bool:
        items = self._values(instruction.sources)
        return items is not None and self._define(instruction.target, tuple(items))

    def item(self, instruction: Instruction) -> bool:
        whole, index = self.known.get(instruction.sources[0]), instruction.detail
        if type(whole) is tuple:
            return -len(whole) <= index < len(whole) and self._define(instruction.target, whole[index])
        items = self._known_items(instruction.sources[0])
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
        (expectations, variables, new), known = instruction.detail, self.known
        pairs = sorted(zip(expectations, instruction.sources, strict=False), key=lambda p: p[1] not in known)
        outer = instruction.sources[len(expectations) :]
        given = [(e, values.abstract_value(known[register])) for e, register in pairs if register in known]
        sizes: dict[Var, Any] = {}
        if (outer_sizes := self._values(outer)) is not None:
            with suppress(Error):
                found = dict(zip(variables, map(values.abstract_value, outer_sizes), strict=True))
                checks.match([e for e, _ in given], [abstract for _, abstract in given], found)
                sizes = found
                known |= {register: sizes[var] for var, register in new.items() if var in sizes}
                if len(given) == len(pairs) and new.keys() <= sizes.keys():
                    return True
        checked = [
            self.residual.literal(values.stand_in(values.abstract_value(known[r]))) if r in known else r
            for _, r in pairs
        ]
        detail = [e for e, _ in pairs], variables, {var: r for var, r in new.items() if var not in sizes}
        self.residual.emit(instruction._replace(detail=detail), *checked, *map(self._operand, outer))
        return True

    def invoke(self, instruction: Instruction) -> bool:
        callee = self.known.get(instruction.sources[0])
        if isinstance(callee, LoopNest):
            return self._fill(instruction, callee)
        return (
            isinstance(callee, Closure)
            and callee.machine is self.machine
            and self._enter(instruction, callee)
        )

    def _fill(self, instruction: Instruction, kernel: LoopNest) -> bool:
        """After memory planning, a kernel fills tensors allocated for it, which are then only read."""
        arguments = instruction.sources[1]
        gathering, items = self.residual.producer(arguments), self._known_items(arguments)
        # A callback sees those tensors before they are filled.
        if not gathering or not self.source.kernel_calls.get(instruction.target) or self.machine.callback:
            return False
        outputs = {i: register for i, register in enumerate(gathering.sources) if i not in items}
        if list(outputs) != kernel.written or not self.source.outputs.issuperset(outputs.values()):
            return False
        with suppress(Error, MemoryError):
            tensors = {register: self._allocated(register) for register in outputs.values()}
            if all(tensor is not None for tensor in tensors.values()):
                kernel(*(items[i] if i in items else tensors[r] for i, r in enumerate(gathering.sources)))
                if _is_defined(filled := tuple(tensors.values())):
                    undefined.forget(filled)
                    self.known |= {**tensors, instruction.target: ()}
                    self.residual.cancel(gathering.target, *tensors)
                    return True
        return False

    def _allocated(self, register: int) -> Any:
        """A new tensor or storage such as this register gets in each call. None if its size is not known."""
        code, producer = self.residual.code, self.residual.producer(register)
        if not producer or producer.do is not Do.CALL or producer.detail.call.op.calls:
            return None
        op, operands = producer.detail.call.op, [code.initial[source] for source in producer.sources]
        in_storage = op.lifetime == "begins" and op.sharing is Sharing.ALIAS
        if not code.literals.issuperset(producer.sources[in_storage:]):
            return None
        if in_storage:
            operands[0] = self._allocated(producer.sources[0])
        return None if in_storage and operands[0] is None else self._run(producer, operands)

    def _enter(self, instruction: Instruction, callee: Closure) -> bool:
        """A call of a global function goes to a copy of it, in which the known arguments are built in."""
        arguments = instruction.sources[1]
        function, items = callee.code.function, self._known_items(arguments)
        if function in self.callers or self.machine.module.functions.get(function.name) is not function:
            return False
        inputs = {
            index: items[index]
            for index, param in enumerate(function.params)
            if index in items and index not in callee.code.built_in
            if param not in self.machine.declared_overwritten
        }
        # A closure's arguments may be a tuple that other instructions read too.
        if not inputs or self.residual.readers[arguments] > 1:
            return False
        if len(self.callers) >= _DEEPEST_COPY or next(self.copies) >= _MOST_COPIES:
            return False
        inner = _Precomputer(callee, inputs, self.snapshots, self.copies, self.callers)
        bound = inner.result()
        complete = inner.returned is not _UNKNOWN and len(items) == len(function.params)
        if complete and self._define(instruction.target, inner.returned):
            return True
        if gathering := self.residual.producer(arguments):
            self.residual.change(
                gathering, *(NOTHING if i in inputs else r for i, r in enumerate(gathering.sources))
            )
        else:
            self.known[arguments] = tuple(None if i in inputs else item for i, item in items.items())
        self.residual.emit(instruction, self.residual.literal(bound), self._operand(arguments))
        return True

    def finish(self, instruction: Instruction) -> bool:
        if not self.residual.instructions:
            self.returned = self.known.get(instruction.sources[0], _UNKNOWN)
        return False


def _is_defined(value: Any) -> bool:
    return not any(map(undefined.holes_in, undefined.arrays_in(value)))


def _is_value(operand: Any) -> bool:
    """Whether it is immutable data, as opposed to a cache or a host function."""
    if type(operand) is tuple:
        return all(map(_is_value, operand))
    return operand is None or isinstance(operand, np.ndarray | int | float | str | LoopNest)


_HANDLERS: dict[Do, Callable[[_Precomputer, Instruction], bool]] = {
    Do.CALL: _Precomputer.call,
    Do.NARROW: _Precomputer.narrow,
    Do.TUPLE: _Precomputer.gather,
    Do.ITEM: _Precomputer.item,
    Do.COMPUTE: _Precomputer.compute,
    Do.CHECK: _Precomputer.check,
    Do.INVOKE: _Precomputer.invoke,
    Do.RETURN: _Precomputer.finish,
}
