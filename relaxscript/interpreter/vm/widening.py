"""Narrow floats, such as float16, stay in float32 from one op to the next.

NumPy converts to and from them far more slowly than it computes. So each result is rounded to a value of its
dtype, but kept in float32: its *wide form*. The narrow array is made only if something else reads it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxscript.diagnostics import Error
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Kernel
from relaxscript.interpreter.kernels.rounding import ROUND_TO
from relaxscript.interpreter.vm.code import Instruction, OpCall
from relaxscript.interpreter.vm.liveness import Memory, Step
from relaxscript.interpreter.vm.specialise import specialise_call, widened
from relaxscript.ir import Call, PrimType, TensorType, scalar
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ir.dtypes import is_narrow_float
from relaxscript.ops.traits import Sharing

if TYPE_CHECKING:
    from relaxscript.interpreter.vm.planning import Planner

_WIDEN = partial(convert, dtype=np.dtype(np.float32))
_VIEWS = (Sharing.RESHAPE, Sharing.TRANSPOSE, Sharing.STRIDED)


def computes_wide(kernel: Kernel, operands: Sequence[Any], result: Any) -> bool:
    """Whether a call on these types is the same call in float32, and then a rounding."""
    if not (kernel.widen or kernel.widens_itself) or not isinstance(result, TensorType):
        return False
    dtypes = {ty.dtype for ty in operands if isinstance(ty, TensorType)}
    if len(dtypes) != 1 or not is_narrow_float(dtype := dtypes.pop()):
        return False
    return result.dtype in (dtype, "float32", "bool")


class WideForms:
    """The part of a planner that knows which registers have a wide form, and plans with those."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        # The register of each wide form, by that of the narrow value.
        self.of: dict[int, int] = {}

    def call(self, instruction: Instruction, sources: tuple[int, ...], kernel: Kernel, result: Any) -> bool:
        """Plan a call whose result nothing writes to. False if wide forms are of no use to it."""
        if not isinstance(result, TensorType) or not sources:
            return False
        planner, (call, _, _, shares), target = self.planner, instruction.detail, instruction.target
        op, first = call.op, sources[0]
        operands = [planner.abstracts[source] for source in sources[: len(call.args)]]
        is_view = shares and op.sharing in _VIEWS and first in self.of
        if shares and op.converts and first in self.of and planner.abstracts[self.of[first]] is result:
            planner.aliases[target] = self.of[first]
        elif op.converts and is_narrow_float(result.dtype) and operands[0] is widened(result):
            self.define(target, self._rounded(instruction, first, result), result)
        elif (is_view or computes_wide(kernel, operands, result)) and (
            wide_call := self._in_float32(instruction, sources, result)
        ):
            wide = self._call_wide(instruction, instruction.detail._replace(call=wide_call), sources)
            if is_narrow_float(result.dtype):
                self.define(target, wide if is_view else self._rounded(instruction, wide, result), result)
            else:
                planner.aliases[target] = wide
        else:
            return False
        return True

    def define(self, target: int, wide: int, ty: TensorType) -> None:
        self.of[target] = wide
        narrow = partial(convert, dtype=numpy_dtype(str(ty.dtype)))
        self._step(Step(narrow, (wide,), target, Memory.NEW, optional=True), ty)

    def _in_float32(
        self, instruction: Instruction, sources: tuple[int, ...], result: TensorType
    ) -> Call | None:
        """The same call on wide forms, if its op has such a one."""
        call, variables, _, _ = instruction.detail
        args = tuple(
            scalar.literal(0.0, "float32")
            if arg and type(arg.ty) is PrimType and is_narrow_float(arg.ty.dtype)
            else arg
            for arg in call.args
        )
        attrs = tuple(
            "float32" if name == "out_dtype" and is_narrow_float(value) else value
            for name, value in call.attributes.items()
        )
        wide, found = Call(call.op, args, attrs), [self.planner.abstracts[source] for source in sources]
        abstracts = tuple(widened(each) if isinstance(each, TensorType) else each for each in found)
        with suppress(Error):
            twin = specialise_call(self.planner.host.specialised, wide, variables, abstracts)
            return wide if twin.abstract is widened(result) else None
        return None

    def _call_wide(self, instruction: Instruction, detail: OpCall, sources: tuple[int, ...]) -> int:
        planner, sources = self.planner, tuple(self._widened(instruction, source) for source in sources)
        target, abstracts = planner.spare(instruction), tuple(planner.abstracts[source] for source in sources)
        planner.call(instruction._replace(target=target, detail=detail), sources, abstracts)
        return planner.aliases.get(target, target)

    def _widened(self, instruction: Instruction, source: int) -> int:
        ty = self.planner.abstracts[source]
        if source in self.of or not isinstance(ty, TensorType) or not is_narrow_float(ty.dtype):
            return self.of.get(source, source)
        wide = self.planner.spare(instruction)
        self._step(Step(_WIDEN, (source,), wide, Memory.NEW), widened(ty))
        return wide

    def _rounded(self, instruction: Instruction, exact: int, ty: TensorType) -> int:
        call = Call(ROUND_TO, instruction.detail.call.args[:1], (ty.dtype,))
        return self._call_wide(instruction, OpCall(call, (), written=False, shares=False), (exact,))

    def _step(self, step: Step, ty: TensorType) -> None:
        self.planner.from_elements.add(step.target)
        self.planner.step(step, ty)
