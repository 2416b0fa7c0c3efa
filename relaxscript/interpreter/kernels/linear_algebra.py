"""Products, which go through BLAS in every dtype."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from relaxscript import limits
from relaxscript.interpreter import parallel
from relaxscript.interpreter.kernels import products
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.cuts import Cut, Shape, broadcast
from relaxscript.interpreter.kernels.elementwise import stored, working_dtype
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir.constants import numpy_dtype
from relaxscript.ops.families.linear_algebra import equation

# Multiplications below which NumPy's plain loops beat the detour through BLAS.
_SMALL = 16384
# Terms from which several products in float32 beat one in float64.
_SHORTEST_SUM = 256
_LIMB_BITS = 16
_EINSUM_LABELS = 52
_SINGLE = np.dtype(np.float32)


def product(a: Array, b: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """`a @ b` for operands converted to `dtype`, which is that of `a` by default.

    Narrow floats accumulate in float32. Integers are exact, and wrap around as their dtype does.
    """
    dtype = a.dtype if dtype is None else dtype
    if dtype.kind in "iu":
        # Widening changes no value, so it can be left to the one conversion that BLAS needs.
        a, b = (
            x if x.dtype.kind in "iu" and np.can_cast(x.dtype, dtype) else convert(x, dtype) for x in (a, b)
        )
        return _integer_product(a, b, dtype).astype(dtype, copy=False)
    a, b = convert(a, dtype), convert(b, dtype)
    if dtype.char in "fd":
        return _blas(a, b)
    if dtype.itemsize == 1 and dtype.name.startswith(("int", "uint")):
        return product(a.astype(np.int8), b.astype(np.int8)).astype(dtype)
    return convert(_blas(convert(a, _SINGLE), convert(b, _SINGLE)), dtype)


def _blas(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:
        # One tall product is faster than one for each matrix of the batch.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return products.matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return products.matmul(a, b)


def _integer_product(a: Array, b: Array, dtype: np.dtype[Any]) -> Array:
    """The product in some integer dtype, right in as many low bits as `dtype` has."""
    depth = a.shape[-1]
    if a.size * b.size <= _SMALL * depth:
        return np.asarray(np.matmul(a, b, dtype=dtype))
    term = max(math.prod(max(-int(x.min()), int(x.max())) for x in (a, b)), 1)
    if (step := 2**24 // term) >= min(depth, _SHORTEST_SUM):
        # A float32 holds a sum of this many terms exactly.
        total = None
        for start in range(0, depth, step):
            part = slice(start, start + step)
            rows = b[..., part, :] if b.ndim > 1 else b[part]
            sums = _blas(a[..., part].astype(np.float32), rows.astype(np.float32))
            whole = sums.astype(np.int32).astype(dtype, copy=False)
            total = whole if total is None else np.add(total, whole, total)
        return np.asarray(total)
    if depth * term <= 2**53:
        return _blas(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if depth << 2 * _LIMB_BITS > 2**53:
        return np.asarray(a @ b)
    # Long multiplication, on digits whose sums of products a double holds exactly.
    shifts = range(0, a.itemsize * 8, _LIMB_BITS)
    left, right = ([(x >> shift).astype(np.uint16).astype(np.float64) for shift in shifts] for x in (a, b))
    parts = (
        _blas(left[i], right[j]).astype(np.uint64) << shifts[i + j]
        for i in range(len(shifts))
        for j in range(len(shifts) - i)
    )
    return np.asarray(sum(parts))


def _cut_matmul(attributes: Any, shapes: list[Shape], result: Shape, axis: int, rows: slice) -> Cut | None:
    a, b = shapes
    if min(len(a), len(b)) < 2 or axis == len(result) - 1:
        return None
    needs = [broadcast(a, result, axis, rows), broadcast(b, result, axis, rows)]
    if axis == len(result) - 2:
        needs[1] = None
    cost = products.cost(math.prod(result) * a[-1], sum(map(math.prod, (a, b, result))))
    repeated = sum(math.prod(shape) for shape, need in zip(shapes, needs, strict=True) if need is None)
    return Cut(needs, {}, cost, products.cost(0, repeated))


@planner("matmul", cut=_cut_matmul, widens_itself=True)
def matmul(x1: Any, x2: Any, *, result: Any) -> Callable[[Array, Array], Array]:
    if x1.dtype == x2.dtype == result.dtype and result.dtype in ("float32", "float64") and result.ndim:
        if math.prod(result.shape) * x1.shape[-1] > products.SMALL_PRODUCT or x1.ndim > x2.ndim == 2:
            return _blas
        return np.ndarray.dot if x1.ndim == x2.ndim == 2 else np.matmul
    dtype = numpy_dtype(result.dtype)
    return lambda a, b: product(a, b, dtype)


@kernel("outer", widen=True)
def outer(x1: Array, x2: Array) -> Array:
    return np.multiply.outer(x1, x2).astype(x1.dtype, copy=False)


@kernel("einsum")
def einsum(operands: tuple[Array, ...], *, subscripts: str, result: Any) -> Array:
    inputs, output = equation(subscripts, [x.ndim for x in operands])
    extents: dict[str, int] = {}
    for labels, x in zip(inputs, operands, strict=True):
        extents |= {
            label: n for label, n in zip(labels, x.shape, strict=True) if n != 1 or label not in extents
        }
    if len(extents) > _EINSUM_LABELS:
        raise limits.exceeded("the number of distinct axes in this einsum", _EINSUM_LABELS)
    number = list(extents).index
    working = working_dtype(result.dtype)
    arrays = []
    for labels, x in zip(inputs, operands, strict=True):
        shape = tuple(extents[label] for label in labels)
        arrays.append((x if x.shape == shape else np.broadcast_to(x, shape)).astype(working, copy=False))
    terms, longest = math.prod(extents.values()), max(output, key=extents.__getitem__, default="")

    def cut(labels: Sequence[str], part: slice) -> tuple[Any, ...]:
        return (..., *(part if label == longest else slice(None) for label in labels))

    def contract(part: slice, optimize: bool) -> Array:
        arguments: list[Any] = []
        for labels, x in zip(inputs, arrays, strict=True):
            arguments += [x[cut(labels, part)], list(map(number, labels))]
        return np.asarray(np.einsum(*arguments, list(map(number, output)), optimize=optimize))

    if len(operands) == 1 or terms <= _SMALL:
        # Of a lone operand, NumPy may give a view.
        return contract(slice(None), optimize=False).astype(operands[0].dtype, copy=len(operands) == 1)
    total = np.empty(result.shape, operands[0].dtype)
    parallel.for_each(
        lambda part: stored(contract(part, optimize=True), total[cut(output, part)]),
        partial(parallel.slices, extents.get(longest, 1)),
        products.cost(terms, sum(x.size for x in arrays)),
    )
    return total
