"""How far rounding alone can move a program's results.

No fixed tolerance suits every program: a float16 sum of thousands of terms is off by several percent, and
cancellation or a near tie turns the last bit into a large error. So when two results are further apart
than the default tolerance, the reference runs again on inputs that are off by about the rounding error.
What its results then move by is allowed too.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from relaxscript.analysis.call_graph import all_bindings
from relaxscript.debug.program import Program
from relaxscript.debug.tolerance import typical_size
from relaxscript.diagnostics import Error
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Call, Function, PrimOp, dtypes, tir
from relaxscript.ir.arith.dims import evaluate
from relaxscript.ir.traversal import variables_in, walk
from relaxscript.ops import domains, op_of

# About thirty times the rounding error of one operation.
FLOAT32_NOISE, _FLOAT64_NOISE = 2.0**-19, 2.0**-48
_UNIT_ROUNDOFF = {"float16": 2.0**-11, "bfloat16": 2.0**-8}
_ARITHMETIC = ("+", "-", "*", "/")
_PROBE_PAIRS = 2


def computes_narrow(program: Program) -> bool:
    return any(map(dtypes.is_narrow_float, _computed_dtypes(program)))


def noise_level(reference: Program, candidate: Program, largest_size: int) -> float:
    """The relative perturbation of the inputs that moves results about four times as far as rounding does.

    It depends on the reference's precision alone, so a candidate gains nothing by computing in less.
    """
    computed = {dtypes.info(dtype).element for dtype in _computed_dtypes(reference) if dtypes.is_float(dtype)}
    if not any(map(dtypes.is_narrow_float, computed)):
        return _FLOAT64_NOISE if computed == {"float64"} else FLOAT32_NOISE
    roundoff = max(_UNIT_ROUNDOFF.get(dtype, 2.0**-4) for dtype in filter(dtypes.is_narrow_float, computed))
    # The errors of a running sum add up like a random walk.
    return roundoff * max(4, 1.2 * math.sqrt(longest_narrow_sum((reference, candidate), largest_size)))


def _computed_dtypes(program: Program) -> Iterator[Any]:
    """The dtypes of its arithmetic. Converting or moving elements does not count."""
    for function in program.functions:
        if not isinstance(function, Function):
            yield from (n.dtype for n in walk(function) if isinstance(n, PrimOp) and n.op in _ARITHMETIC)
            continue
        for binding in all_bindings(function.body):
            if isinstance(call := binding.value, Call):
                op = op_of(call)
                if op.pure and not (op.calls or op.converts or domains.rearranges in op.domains):
                    yield from (getattr(ty, "dtype", None) for ty in getattr(call.ty, "fields", [call.ty]))


def longest_narrow_sum(programs: Iterable[Program], largest_size: int) -> int:
    """About how many terms a kernel adds one by one to an accumulator narrower than float32."""
    longest = 1
    # For a variable that a `let` or a block's axis defines, the loop variables that it depends on.
    loops_of: dict[Any, set[Any]] = {}

    def loops_in(root: Any) -> frozenset[Any]:
        return frozenset(loop for var in variables_in(root) for loop in loops_of.get(var, (var,)))

    def additions(body: Iterable[tir.Stmt]) -> tuple[Counter[Any], set[tir.Buffer]]:
        """How often a body adds to each element, and the buffers that it starts afresh."""
        nonlocal longest
        counts: Counter[Any] = Counter()
        fresh: set[tir.Buffer] = set()
        for node in body:
            if isinstance(node, tir.Let | tir.Axis):
                loops_of[node.var] = set(loops_in(node.value))
            elif isinstance(node, tir.Store) and dtypes.is_narrow_float(node.buffer.dtype):
                if any(isinstance(n, tir.Load) and n.buffer is node.buffer for n in walk(node.value)):
                    counts[node.buffer, repr(node.indices), loops_in(node.indices)] += 1
                else:
                    fresh.add(node.buffer)
            elif isinstance(node, tir.If):
                counts += additions(node.then)[0] | additions(node.otherwise)[0]
            elif inner := getattr(node, "body", None):
                found, reset = additions((*getattr(node, "axes", ()), *inner))
                fresh |= reset
                for key, number in found.items():
                    repeats = isinstance(node, tir.For) and not node.thread and node.var not in key[2]
                    counts[key] += number * (
                        _size(node, largest_size) if repeats and key[0] not in reset else 1
                    )
        longest = max(longest, *counts.values(), 1)
        return counts, fresh

    for function in (function for program in programs for function in program.functions):
        if isinstance(function, tir.PrimFunc):
            additions(function.body)
    return longest


def _size(loop: Any, largest_size: int) -> int:
    try:
        return int(evaluate(loop.extent, dict.fromkeys(variables_in(loop.extent), largest_size)))
    except Error:  # The data decides it.
        return largest_size


def allowances(
    run: Callable[[dict[str, Any]], Mapping[str, Array]],
    inputs: Mapping[str, Any],
    results: Mapping[str, Array],
    level: float,
) -> Iterator[dict[str, Array]]:
    """How far each element of the results may be off. Each further estimate rests on two more runs."""
    exact = {name: array.astype(np.float64) for name, array in results.items()}
    moved = {name: np.zeros(array.shape) for name, array in results.items()}
    for pair in range(_PROBE_PAIRS):
        # Opposite errors, so that a value near a threshold crosses it in one of the two.
        for sign in 1, -1:
            generator = np.random.default_rng(pair)
            try:
                probe = run({name: perturbed(v, sign * level, generator) for name, v in inputs.items()})
            except Error:
                continue
            for name, array in probe.items():
                if name in exact and array.shape == exact[name].shape:
                    with np.errstate(all="ignore"):
                        distance = np.abs(array.astype(np.float64) - exact[name])
                    moved[name] = np.maximum(moved[name], np.where(np.isfinite(distance), distance, 0))
        yield {name: _allowance(results[name], moved[name], level) for name in results}


def _allowance(result: Array, moved: Array, level: float) -> Array:
    if not result.size or not dtypes.is_float(result.dtype.name):
        return moved
    sizes = np.nan_to_num(np.abs(result.astype(np.float64)), posinf=0)
    # An element may have moved little by chance, and errors of one sign grow with the sum itself.
    usual = max(np.quantile(moved, 0.75), level / 2 * min(typical_size(sizes), 10))
    return np.asarray(np.maximum(moved, usual) + level * sizes)


def perturbed(value: Any, level: float, generator: np.random.Generator) -> Any:
    if isinstance(value, tuple):
        return tuple(perturbed(item, level, generator) for item in value)
    if not isinstance(value, np.ndarray) or not dtypes.is_float(value.dtype.name):
        return value
    wide: Any = np.float64 if value.itemsize == 8 else np.float32
    with np.errstate(all="ignore"):
        factors = 1 + wide(level) * generator.standard_normal(value.shape, wide)
        return np.asarray(value.astype(wide, copy=False) * factors).astype(value.dtype, copy=False)
