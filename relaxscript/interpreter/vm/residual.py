"""The residual code of a bound function: what is left for each call, with weights ready for the kernels."""

from collections import Counter
from collections.abc import Set
from copy import copy
from typing import Any

import numpy as np

from relaxscript.interpreter import kernels
from relaxscript.interpreter.kernels import weights
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.vm.code import NOTHING, Code, Do, Instruction, OpCall
from relaxscript.interpreter.vm.snapshots import Snapshots
from relaxscript.interpreter.vm.widening import computes_wide
from relaxscript.ir import dtypes


class Residual:
    """New code in the making. It has the registers of its source, and further ones for its literals."""

    def __init__(self, source: Code, built_in: Set[int], snapshots: Snapshots) -> None:
        self.code = code = copy(source)
        code.instructions, code.initial, code.literals = [], [None] * len(source.initial), {NOTHING}
        code.plans, code.built_in = {}, source.built_in | built_in
        self.instructions = code.instructions
        # How often the source reads each register.
        self.readers = Counter(register for each in source.instructions for register in each.sources)
        self._snapshots = snapshots
        # The position of the last instruction that writes each register.
        self.positions: dict[int, int] = {}

    def finish(self, moved: list[int]) -> Code:
        """`moved` has the new position of each of the source's instructions."""
        code = self.code
        for position, instruction in enumerate(self.instructions):
            if instruction.do in (Do.BRANCH, Do.JUMP):
                self.instructions[position] = instruction._replace(detail=moved[instruction.detail])
        code.choices = {moved[position]: choice for position, choice in code.choices.items()}
        code.find_last_reads()
        for register in code.literals:
            if code.last_read[register] < 0:
                code.initial[register] = None
        return code

    def emit(self, instruction: Instruction, *sources: int) -> int:
        self.positions[instruction.target] = len(self.instructions)
        self.instructions.append(instruction._replace(sources=sources))
        return instruction.target

    def change(self, instruction: Instruction, *sources: int) -> None:
        self.instructions[self.positions[instruction.target]] = instruction._replace(sources=sources)

    def cancel(self, *targets: int) -> None:
        """Take back the instructions that write these registers. An empty tuple keeps each one's position."""
        for target in targets:
            self.instructions[self.positions.pop(target)] = Instruction(
                Do.TUPLE, self._new_register(), (), None, None
            )

    def producer(self, register: int) -> Instruction | None:
        return self.instructions[self.positions[register]] if register in self.positions else None

    def literal(self, value: Any) -> int:
        self.code.literals.add(register := self._new_register(value))
        return register

    def snapshot(self, value: Any, order: tuple[int, ...] | None = None) -> int:
        return self.literal(self._snapshots.take(value, order))

    def _new_register(self, value: Any = None) -> int:
        self.code.initial.append(value)
        return len(self.code.initial) - 1

    def weight(self, instruction: Instruction, position: int, array: Array) -> int | None:
        """A call's operand in the layout and dtype in which its kernel works, if it has any of its own."""
        call, _, written, _ = instruction.detail
        kernel, order = kernels.find(call.op), weights.memory_order(call, position, array)
        wide = (
            kernel and not written and computes_wide(kernel, [arg and arg.ty for arg in call.args], call.ty)
        )
        if wide and dtypes.is_narrow_float(array.dtype.name) and self._snapshots.have_room(4 * array.size):
            narrowing = Instruction(Do.NARROW, self._new_register(), (), array.dtype.name, instruction.span)
            return self.emit(narrowing, self.snapshot(convert(array, np.dtype(np.float32)), order))
        return self.snapshot(array, order) if order else None

    def fold(self, instruction: Instruction, affine: weights.Affine) -> bool:
        """Put a batch norm into the weight and the bias of the convolution before it, if there is one."""
        literals, addition, bias = self.code.initial, None, None
        producer = self._private_call(instruction.sources[0])
        if producer and producer.detail.call.op is weights.ADD:
            data, other = sorted(producer.sources, key=self.code.literals.__contains__)
            addition, bias = producer, literals[other]
            producer = None if bias is None else self._private_call(data)
        if not producer or len(producer.sources) != 2:
            return False
        call, (data, weight) = producer.detail.call, producer.sources
        if not (found := weights.folded(call, literals[weight], bias, affine)):
            return False
        # A convolution's weight has a register of its own, so the old one can go at once.
        literals[weight] = None
        self.change(producer, data, self.snapshot(found[0], weights.memory_order(call, 1, found[0])))
        sources = producer.target, self.snapshot(*weights.bias_in_rows(call, *found))
        if addition:
            self.change(addition, *sources)
        else:
            detail = OpCall(weights.ADD(*instruction.detail.call.args[:2]), (), written=False, shares=False)
            addition = Instruction(Do.CALL, self._new_register(), (), detail, instruction.span)
            self.emit(addition, *sources)
        gathering = instruction._replace(do=Do.TUPLE, detail=None)
        self.emit(gathering, addition.target, *map(self.snapshot, affine.rest))
        return True

    def _private_call(self, register: int) -> Instruction | None:
        """The call that makes a value, if only one instruction reads it."""
        producer = self.producer(register)
        return producer if producer and producer.do is Do.CALL and self.readers[register] == 1 else None
