"""The integer dot products of CPUs and GPUs, with which TVM's schedules tensorise quantised kernels."""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from relaxscript.interpreter.tir.algebra import apply, cast, number, value_of
from relaxscript.interpreter.tir.expressions import Expressions, element_of, lanes_of
from relaxscript.interpreter.tir.terms import Linear, Term
from relaxscript.ir import PrimExpr, dtypes

# From a lane to its value.
Vector = Callable[[Linear], Term]


def _vector(lowering: Expressions, expr: PrimExpr, dtype: str) -> Vector:
    """An operand's bits as lanes of this dtype, which may be packed into wider ones."""
    bits = dtypes.info(dtype).bits
    packed = dtypes.info(expr.dtype).bits // bits

    def at(lane: Linear) -> Term:
        outer: Any = apply("//", lane, number(packed))
        word = lowering.term(expr, outer)
        shift = apply("*", apply("%", lane, number(packed)), number(bits))
        return cast(apply("shift_right", word, cast(shift, word.dtype)) if packed > 1 else word, dtype)

    return at


def _sum(vectors: Sequence[Vector], count: int, lane: Linear, dtype: str) -> Term:
    """The sum of the vectors' products in the `count` neighbouring lanes that make one of the result."""
    lanes = (lane.times(count).plus(i) for i in range(count))
    products = (reduce(partial(apply, "*"), (cast(vector(i), dtype) for vector in vectors)) for i in lanes)
    return reduce(partial(apply, "+"), products)


def _saturated(value: Term, dtype: str) -> Term:
    low, high = (number(dtypes.integer_range(dtype)[end], value.dtype) for end in (0, -1))
    return apply("min", apply("max", value, low), high)


# For each instruction: what it reads its factors as, how many products it adds, and whether it saturates.
# "sum" marks the operand that they are added to, and "own" a factor of bytes that have their dtype's sign.
_INSTRUCTIONS: dict[str, tuple[tuple[str, ...], int, bool]] = {
    r"(__)?dp4a": (("own", "own", "sum"), 4, False),
    r"llvm\.amdgcn\.sdot4": (("int8", "int8", "sum", "clamp"), 4, False),
    r"llvm\.x86\.avx512\.vpdpbusd\.\d+": (("sum", "uint8", "int8"), 4, False),
    r"llvm\.x86\.avx(2|512)\.pmadd\.?ub\.?s\.?w(\.512)?": (("uint8", "int8"), 2, True),
    r"llvm\.x86\.avx(2|512)\.pmadd\.?w\.?d(\.512)?": (("int16", "int16"), 2, False),
    r"llvm\.aarch64\.neon\.sdot(\.\w+)*": (("sum", "int8", "int8"), 4, False),
    r"llvm\.aarch64\.neon\.udot(\.\w+)*": (("sum", "uint8", "uint8"), 4, False),
    r"llvm\.aarch64\.neon\.smull(\.v8i16)?": (("int8", "int8"), 1, False),
    r"llvm\.aarch64\.neon\.saddlp(\.v4i32\.v8i16)?": (("int16",), 2, False),
}


def dot_product(
    lowering: Expressions, name: str, args: Sequence[Any], dtype: str, lane: Linear
) -> Term | None:
    """One lane of the result of the instruction of this name, or None if it is not known in this form."""
    result, lanes = element_of(dtype), lanes_of(dtype)
    if not all(isinstance(arg, PrimExpr) and not dtypes.is_float(arg.dtype) for arg in args):
        return None
    if re.fullmatch(r"llvm\.aarch64\.neon\.addp(\.\w+)?", name) and [x.dtype for x in args] == [dtype] * 2:
        half: Any = apply("%", lane, number(lanes // 2))
        low, high = (_sum([partial(lowering.term, arg)], 2, half, result) for arg in args)
        return apply("Select", apply("<", lane, number(lanes // 2)), low, high)
    found = next((entry for pattern, entry in _INSTRUCTIONS.items() if re.fullmatch(pattern, name)), None)
    if not found or len(args) != len(found[0]):
        return None
    roles, count, saturates = found
    factors, start = [], number(0)
    for role, arg in zip(roles, args, strict=True):
        if role == "sum":
            start = cast(lowering.term(arg, lane), "int64")
        elif role == "clamp":
            saturates = bool(value_of(lowering.term(arg)))
        else:
            info = dtypes.info(arg.dtype)
            factor = f"{info.kind}8" if role == "own" else role
            bits = dtypes.info(factor).bits
            if info.bits % bits or info.bits * info.lanes != bits * count * lanes:
                return None
            factors.append(_vector(lowering, arg, factor))
    exact = apply("+", start, _sum(factors, count, lane, "int64"))
    return cast(_saturated(exact, result) if saturates else exact, result)
