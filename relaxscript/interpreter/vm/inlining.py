"""Calls of simple kernels, planned as the steps of their formulas, and calls of a few builtins.

Reshapes and transposes then become views, which cancel, and an elementwise kernel can reuse its operand.
Such steps know nothing of undefined elements. So the machine takes a plan that has them only if its inputs
are defined, and a plan ends before one that would follow a step which may leave undefined elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxscript.diagnostics import Error
from relaxscript.interpreter import copying
from relaxscript.interpreter.kernels import memory
from relaxscript.interpreter.kernels.windows import shape_of
from relaxscript.interpreter.runtime import traits
from relaxscript.interpreter.values import abstract_value, exact, is_concrete, stand_in
from relaxscript.interpreter.vm.code import Instruction
from relaxscript.interpreter.vm.functions import Extern, LoopNest
from relaxscript.interpreter.vm.liveness import Memory, Step
from relaxscript.ir import TensorType
from relaxscript.ops.traits import Sharing

if TYPE_CHECKING:
    from relaxscript.interpreter.tir.formulas import Formula
    from relaxscript.interpreter.vm.planning import Planner


class EndOfPlan(Exception):
    """The instruction has to start a new plan."""


class Inliner:
    def __init__(self, planner: Planner, enabled: bool) -> None:
        self._planner, self._enabled = planner, enabled
        self.has_inlined = False
        # Whether an earlier step may have left elements undefined, or changed a tensor.
        self.in_doubt = False
        # The steps that allocate the outputs of calls to come, by their registers.
        self._allocations: dict[int, Step] = {}
        self._checked: set[Any] = set()
        self._constants: dict[int, int] = {}

    def allocate(self, instruction: Instruction, sources: tuple[int, ...], ty: TensorType) -> None:
        """Plan an allocation of `Allocations.outputs`. If its kernel is inlined, only the check remains."""
        planner = self._planner
        if self.in_doubt and self._enabled:
            raise EndOfPlan
        place = sources[0], exact(planner.abstracts[sources[1]]), ty
        if instruction.detail.call.op.sharing is Sharing.ALIAS and place not in self._checked:
            self._checked.add(place)
            check = partial(memory.require_place, shape=ty.dims, dtype=ty.dtype)
            planner.step(Step(check, sources[:2], planner.spare(instruction), Memory.NEW), None)
        step = Step(partial(memory.alone, ty, instruction.span), (), instruction.target, Memory.NEW)
        self._allocations[step.target] = step
        planner.step(step, ty)

    def call_with_outputs(self, instruction: Instruction, sources: tuple[int, ...], result: Any) -> bool:
        """Inline an R.call_tir, if its kernel is simple."""
        planner, args = self._planner, self._planner.abstracts[sources[1]]
        types = result if type(result) is tuple else (result,)
        if type(args) is not tuple or not (formula := self._formula(sources[0], args, types)):
            return False
        if self.in_doubt:
            raise EndOfPlan
        inputs = planner.tuples.get(sources[1]) or self._items(instruction, sources[1], args)
        targets = [planner.spare(instruction) for _ in types] if types is result else [instruction.target]
        call = instruction.detail
        self._inline(instruction, formula, inputs, dict(zip(targets, types, strict=True)), call.shares)
        if types is result:
            planner.gather(instruction, tuple([planner.aliases.get(r, r) for r in targets]), types)
        return True

    def direct_call(self, instruction: Instruction) -> bool:
        """Inline an INVOKE, if it gives a simple kernel outputs that this plan allocates."""
        planner, (callee, arguments) = self._planner, instruction.sources
        args, shares = planner.tuples.get(arguments), planner.code.kernel_calls.get(instruction.target)
        if args is None or shares is None or self.in_doubt:
            return False
        count = sum(arg in self._allocations for arg in args)
        inputs, outputs = (
            args[: len(args) - count],
            {r: planner.abstracts[r] for r in args[len(args) - count :]},
        )
        if not count or len(outputs) < count or not outputs.keys() <= self._allocations.keys():
            return False
        if not (
            formula := self._formula(callee, planner.abstracts[arguments][:-count], tuple(outputs.values()))
        ):
            return False
        for output in outputs:
            unused = self._allocations.pop(output)
            unused.target, unused.optional = planner.spare(instruction), True
        self._inline(instruction, formula, inputs, outputs, shares)
        planner.fold(instruction.target, ())
        return True

    def builtin(self, instruction: Instruction, sources: tuple[int, ...], call: Callable[..., Any]) -> bool:
        """Run a builtin that only checks types now, or plan a reshape as a view."""
        planner, callee = self._planner, self._literal(sources[0])
        if not isinstance(callee, Extern) or callee.name in callee.externs:
            return False
        args, registers = planner.abstracts[sources[1]], planner.tuples.get(sources[1])
        reshapes = callee.name == traits.RESHAPE and instruction.detail.shares
        checks = callee.name in traits.READ_ONLY_TYPES or (
            callee.name == traits.MATCH_SHAPE and type(args) is tuple and args[1:2] == (None,)
        )
        # A failure is left to the call, which reports it in its turn.
        with suppress(Error):
            if checks and is_concrete(result := abstract_value(call(callee, stand_in(args)))):
                planner.fold(instruction.target, result)
                return True
            if reshapes and registers and (ty := _reshaped(*args)):
                planner.reshape(instruction.target, registers[0], ty)
                return True
        return False

    def _items(self, instruction: Instruction, whole: int, abstracts: tuple[Any, ...]) -> tuple[int, ...]:
        """Registers for the items of a tuple that an earlier plan made."""
        planner = self._planner
        items = tuple([planner.spare(instruction) for _ in abstracts])
        for index, item in enumerate(items):
            planner.item(instruction._replace(target=item, detail=index), (whole,), (abstracts,))
        return items

    def _literal(self, register: int) -> Any:
        code = self._planner.code
        return code.initial[register] if self._enabled and register in code.literals else None

    def _formula(self, callee: int, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> Formula | None:
        kernel = self._literal(callee)
        return (
            kernel.compiled.formula(inputs + outputs, len(outputs)) if isinstance(kernel, LoopNest) else None
        )

    def _inline(
        self,
        instruction: Instruction,
        formula: Formula,
        inputs: tuple[int, ...],
        outputs: dict[int, TensorType],
        shares: bool,
    ) -> None:
        """shares: whether no write could show that an output is a view."""
        planner, registers = self._planner, list(inputs)
        self.has_inlined = True
        for operation, ty in formula.operations:
            registers.append(self._operation(instruction, operation, ty, registers))
        taken = set(range(len(inputs)))
        for (target, ty), (value, owner) in zip(outputs.items(), formula.results, strict=True):
            source = registers[value]
            if not shares:
                # A write may go through R.memory.view, which needs the elements in order.
                how = (copying.copy, Memory.NEW) if owner in taken else (copying.contiguous, Memory.SAME)
                step = Step(how[0], (source,), planner.spare(instruction), how[1], optional=True)
                planner.step(step, planner.abstracts[source])
                source = step.target
                taken.add(owner)
            planner.reshape(target, source, ty)

    def _operation(
        self, instruction: Instruction, operation: Any, ty: TensorType, registers: list[int]
    ) -> int:
        planner = self._planner
        if isinstance(operation, np.ndarray):
            if id(operation) not in self._constants:
                self._constants[id(operation)] = register = planner.spare(instruction)
                planner.fold(register, operation, ty)
            return self._constants[id(operation)]
        target, sources = planner.spare(instruction), tuple([registers[i] for i in operation.sources])
        if operation.function is None and operation.axes:
            return planner.transpose(target, sources[0], operation.axes, ty)
        if operation.function is None:
            return planner.reshape(target, sources[0], ty)
        outs = tuple([r for r in sources if planner.abstracts[r] is ty]) if operation.takes_out else ()
        planner.step(Step(operation.function, sources, target, Memory.NEW, True, outs), ty)
        return target


def _reshaped(tensor: Any = None, shape: Any = None, *more: Any) -> TensorType | None:
    """The type of a tensor in another shape, if these abstract values are that and it fits."""
    is_shape = type(shape) is tuple and all(type(size) is int and size > 0 for size in shape)
    if more or not is_shape or not isinstance(tensor, TensorType):
        return None
    return TensorType(shape, tensor.dtype) if math.prod(shape) == math.prod(shape_of(tensor)) else None
