"""The intrinsics by which the threads of a warp exchange values: shuffles, and PTX's matrix instructions.

Each thread stores its part in a scratch table of the block, and then loads what it is to get.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.interpreter.tir.algebra import TRUE, ZERO, apply, cast, conjunction, number, value_of
from relaxscript.interpreter.tir.buffers import compact_strides, span_of, total
from relaxscript.interpreter.tir.expressions import Expressions
from relaxscript.interpreter.tir.statements import Allocate, Store
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Memory, Term, itemsize, linear_index
from relaxscript.interpreter.tir.threads import WARP, threads_x_last
from relaxscript.ir import PrimOp, dtypes

# The group is the direction. The mask comes first and the width fourth, where a spelling has them.
SHUFFLE = re.compile(
    r"(?:tvm_warp_shuffle|cuda\.__shfl|metal\.simd_shuffle|webgpu\.subgroup_shuffle)(?:_(up|down|xor))?(?:_sync)?"
)
ACTIVE_MASK = ("tvm_warp_activemask", "cuda.__activemask")
# PTX's names of the operands' dtypes, where they are not TVM's.
_PTX_DTYPES = {
    "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64", "s8": "int8", "u8": "uint8",
    "s32": "int32", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2",
}  # fmt: skip


def _digits(value: Term, *bases: int) -> list[Term]:
    """A number's digits in these bases, the least first, and then what is left of it."""
    digits = []
    for base in bases:
        digits.append(apply("%", value, number(base)))
        value = apply("//", value, number(base))
    return [*digits, value]


class Warp:
    """The warp of the thread that runs the statement being lowered."""

    def __init__(self, lowering: Expressions) -> None:
        self._lowering = lowering
        self._thread = linear_index(threads_x_last(lowering.loops))
        self._threads = self._thread.bounds[1] + 1
        self._lane, self._warp = _digits(self._thread, WARP)

    def _table(self, dtype: str, *shape: int) -> Callable[..., Load]:
        """Scratch memory of the block, which starts as zeros. It gives the element at some indices."""
        memory, strides = Memory(dtype, scope="shared"), compact_strides(shape)
        self._lowering.emit(Allocate(memory, span_of(shape, strides)))
        return lambda *at: Load(memory, tuple(map(Index, at, shape, strides)), dtype, self._lowering.span)

    def _is_active(self) -> Callable[[Term], Term]:
        """Gives the test that a thread of the block exists and is at this statement."""
        flags = self._table("bool", self._threads) if self._lowering.guards else None
        if flags:
            self._lowering.emit(Store(flags(self._thread), TRUE))
        return lambda other: apply(
            "and", apply("<", other, number(self._threads)), flags(other) if flags else TRUE
        )

    def active_mask(self) -> Term:
        lowering = self._lowering
        is_active, mask = self._is_active(), lowering.cell("uint32")
        with lowering.each(WARP) as lane:
            active = cast(is_active(total([self._warp, lane], [WARP, 1])), "uint32")
            bit = apply("shift_left", active, cast(lane, "uint32"))
            lowering.emit(Store(mask, apply("bitwise_or", mask, bit)))
        return mask

    def shuffle(self, call: PrimOp, direction: str | None, lane: Linear) -> Term:
        """A thread whose partner is outside its part of the warp keeps its value.

        A partner that is not at the statement gives an undefined one.
        """
        lowering, me, span = self._lowering, self._thread, self._lowering.span
        operands = call.args[1:4] if len(call.args) > 2 else call.args
        value, which = lowering.term(operands[0], lane), cast(lowering.term(operands[1]), "int64")
        width = cast(lowering.term(operands[2]), "int64") if len(operands) > 2 else number(WARP)
        values, is_active = self._table(value.dtype, self._threads), self._is_active()
        lowering.emit(Store(values(me), value))
        own = apply("%", me, width, span=span)
        move = {"up": "-", "down": "+", "xor": "bitwise_xor"}.get(direction or "")
        place = apply(move, own, which) if move else apply("%", which, width, span=span)
        inside = conjunction([apply(">=", place, ZERO), apply("<", place, width)])
        other = apply("Select", inside, apply("+", apply("-", me, own), place), me)
        size = value_of(width)
        if not lowering.guards and size and self._threads % size == 0:
            return lowering.kept(values(other))
        absent = lowering.undefined(value.dtype, f"T.{call.op} of an idle thread")
        return lowering.kept(apply("Select", is_active(other), values(other), absent))

    def lower(self, call: PrimOp) -> None:
        rule, count = MATRIX_INSTRUCTIONS[call.op]
        # Some take the dtype of their pointers first.
        args = call.args[-count:] if call.op != "ptx_legacy.mma" else call.args
        if len(args) != count:
            raise fault("cannot-run", f"T.{call.op} runs only with {count} arguments, found {len(args)}")
        if self._threads % WARP or not any(loop.name == "threadIdx.x" for loop in self._lowering.loops):
            raise fault("cannot-run", f"T.{call.op} runs only in loops over whole warps of {WARP} threads")
        rule(self, *args)

    def _elements(self, data: Any, offset: Any, dtype: str | None = None) -> Callable[[Term], Load]:
        """The elements that follow an offset from a pointer."""
        lowering = self._lowering
        pointer, start = lowering.pointer(data), lowering.kept(cast(lowering.term(offset), "int64"))
        if lowering.scopes.get(pointer.memory, "").startswith("m16n8k8."):
            raise fault("cannot-run", f'`{pointer.memory.name}` cannot run: its scope is "m16n8k8.matrix*"')
        element = dtype or lowering.pointee(data)
        return lambda at: pointer.load(total([start, at], [1, 1]), element, lowering.span)

    def _registers(self, data: Any, offset: Any, count: int) -> Callable[[Term], Load]:
        """A thread's part of a tile. In "warp" memory the offset is the tile's, and not the thread's."""
        elements = self._elements(data, offset)
        shift = count if elements(ZERO).memory.scope == "warp" else 0
        return lambda at: elements(total([self._lane, at], [shift, 1]))

    def _constant(self, expr: Any, allowed: Sequence[int], what: str) -> int:
        if (value := value_of(self._lowering.term(expr))) not in allowed:
            raise fault("cannot-run", f"{what} runs only as {' or '.join(map(str, allowed))}")
        return int(value)

    def _accumulated(self, register: Term) -> tuple[Term, Term]:
        """The row and column that a register of an accumulator of 16 rows holds."""
        (pair, group), (odd, lower, right) = _digits(self._lane, 4), _digits(register, 2, 2)
        return total([group, lower], [1, 8]), total([odd, pair, right], [1, 2, 8])

    def _fill(self, size: Any, data: Any, offset: Any) -> None:
        count = self._constant(size, (2, 4, 8), "the size of T.cuda.mma_fill")
        registers = self._registers(data, offset, count)
        with self._lowering.each(count) as register:
            self._lowering.emit(Store(registers(register), number(0, registers(register).dtype)))

    def _store(self, m: Any, n: Any, address: Any, data: Any, offset: Any, stride: Any) -> None:
        lowering = self._lowering
        for size in (m, n):
            self._constant(size, (16,), "a size of T.cuda.mma_store")
        registers, pointer = self._registers(data, offset, 8), lowering.pointer(address)
        step = cast(lowering.term(stride), "int64")
        with lowering.each(8) as register:
            row, column = self._accumulated(register)
            place = total([apply("*", row, step), column], [1, 1])
            target = pointer.load(place, lowering.pointee(address), lowering.span)
            lowering.emit(Store(target, cast(registers(register), target.dtype)))

    def _load(self, flag: Any, number_of: Any, _: Any, data: Any, offset: Any, source: Any, at: Any) -> None:
        """`ldmatrix`: each thread names a row of 16 bytes, and gets 4 bytes of each matrix of 8 rows."""
        lowering, (pair, group) = self._lowering, _digits(self._lane, 4)
        transposed = self._constant(flag, (0, 1), "the transposition of ldmatrix")
        count = self._constant(number_of, (1, 2, 4), "the number of matrices of ldmatrix")
        dtype = lowering.pointee(data)
        registers, width = self._elements(data, offset), 4 // itemsize(dtype)
        if not width or (transposed and width == 1):
            raise fault("cannot-run", f"this ldmatrix cannot run on {dtype}")
        if transposed and width == 4:
            # The instruction cannot transpose bytes. TVM writes a loop, and passes it the stride.
            pointer, stride = lowering.pointer(source), cast(lowering.term(at), "int64")
            with lowering.each(16) as register:
                byte, lower, right = _digits(register, 4, 2)
                row = apply("*", total([byte, pair, lower], [1, 4, 16]), stride)
                value = pointer.load(total([row, group, right], [1, 1, 8]), dtype, lowering.span)
                lowering.emit(Store(registers(register), value))
            return
        rows, own_row = self._table(dtype, self._threads, 4 * width), self._elements(source, at, dtype)
        with lowering.inside(apply("<", self._lane, number(8 * count))), lowering.each(4 * width) as column:
            lowering.emit(Store(rows(self._thread, column), own_row(column)))
        with lowering.each(count) as matrix, lowering.each(width) as part:
            across = total([pair, part], [width, 1])
            down, across = (across, group) if transposed else (group, across)
            value = rows(total([self._warp, matrix, down], [WARP, 8, 1]), across)
            lowering.emit(Store(registers(total([matrix, part], [width, 1])), value))

    def _multiply(self, shape: Any, *args: Any) -> None:
        """`mma`, with the layouts of registers that the PTX manual gives for the shapes m16n8k*."""
        lowering, (pair, group) = self._lowering, _digits(self._lane, 4)
        names = [_PTX_DTYPES.get(name, name) if isinstance(name, str) else "" for name in args[2:5]]
        found = re.fullmatch(r"m16n8k(8|16|32)", str(shape))
        known = all(map(dtypes.lookup, names)) and dtypes.info(names[0]).bits in (8, 16)
        if not (found and known and args[:2] == ("row", "col")) or value_of(lowering.term(args[11])):
            wanted = 'the shapes m16n8k*, "row", "col" and operands of 8 or 16 bits, without saturation'
            raise fault("cannot-run", f"T.ptx_legacy.mma runs only with {wanted}")
        a, b, c = (self._elements(args[5 + 2 * i], args[6 + 2 * i], names[i]) for i in range(3))
        depth, width, warps = int(found[1]), 4 // itemsize(names[0]), self._threads // WARP
        wide = "float32" if names[2] == "float16" else names[2]
        left, right = self._table(wide, warps, 16, depth), self._table(wide, warps, depth, 8)
        with lowering.each(depth // (4 * width)) as later, lowering.each(width) as part:
            k = total([part, pair, later], [1, width, 4 * width])
            lowering.emit(Store(right(self._warp, k, group), cast(b(total([part, later], [1, width])), wide)))
            with lowering.each(2) as lower:
                value = a(total([part, lower, later], [1, width, 2 * width]))
                lowering.emit(Store(left(self._warp, total([group, lower], [1, 8]), k), cast(value, wide)))
        with lowering.each(4) as register:
            (row, column), result = self._accumulated(register), lowering.cell(wide)
            lowering.emit(Store(result, cast(c(register), wide)))
            with lowering.each(depth) as k:
                product = apply("*", left(self._warp, row, k), right(self._warp, k, column))
                lowering.emit(Store(result, apply("+", result, product)))
            lowering.emit(Store(c(register), cast(result, names[2])))


# The rule of each, and the number of its arguments.
MATRIX_INSTRUCTIONS: dict[str, tuple[Callable[..., None], int]] = {
    "ptx_legacy.mma": (Warp._multiply, 13),
    "ptx_legacy.ldmatrix": (Warp._load, 7),
    **dict.fromkeys(("cuda.mma_fill", "cuda.mma_fill_legacy"), (Warp._fill, 3)),
    **dict.fromkeys(("cuda.mma_store", "cuda.mma_store_legacy"), (Warp._store, 6)),
}
