"""Sums of products that round to float16 at every step, computed exactly in float32.

NumPy's float16 arithmetic converts one element at a time. A product of two halves is exact in float32, and
a sum rounded to float32 and then to float16 is the same as if rounded once. So it is enough to round float32
arrays to the values of float16, which a few vectorised operations do.
"""

import math

import numpy as np

from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.registry import Array

# Elements in each working array, so that they all stay in the cache. With fewer sums than `FEWEST` at a
# time, the calls of NumPy would cost more than they save.
BLOCK, FEWEST = 2**15, 256
_SINGLE = np.dtype(np.float32)
_EXPONENT = np.int32(0x7F800000)
# All values are scaled by this, so that one near the largest float16 overflows in float32 too.
_SCALE = 2.0**100
_SMALLEST_NORMAL = np.float32(2.0**-14 * _SCALE).view(np.int32)
# float32 has 13 more bits of precision.
_SHIFT, _SPLIT = np.float32(1.5 * 2**13), np.float32(2**13 + 1)


def add_products(totals: Array, a: Array, b: Array, summed: list[int]) -> None:
    """Add `a * b` to `totals` along the `summed` axes, in order. The arrays have the same rank."""
    groups: dict[tuple[bool, bool], list[int]] = {}
    for axis in range(totals.ndim):
        if axis not in summed:
            groups.setdefault((a.shape[axis] > 1, b.shape[axis] > 1), []).append(axis)
    # NumPy is fastest with the longest axis innermost.
    kept = sorted(groups.values(), key=lambda axes: math.prod(totals.shape[axis] for axis in axes))
    order = [*summed, *(axis for axes in kept for axis in axes)]
    steps = np.broadcast_shapes(a.shape, b.shape)

    def folded(x: Array) -> Array:
        shape = [math.prod(x.shape[axis] for axis in axes) for axes in (summed, *kept)]
        return np.ascontiguousarray(x.transpose(order)).reshape(shape)

    def with_every_step(x: Array) -> Array:
        return np.broadcast_to(x, [steps[axis] if axis in summed else n for axis, n in enumerate(x.shape)])

    left, right, sums = folded(with_every_step(a)), folded(with_every_step(b)), folded(totals)[0]
    scaled = _scaled(sums, _SCALE)
    _accumulate(scaled, _scaled(left, math.sqrt(_SCALE)), _scaled(right, math.sqrt(_SCALE)))
    # The rounding loses the sign of a zero, which shows only in a sum that starts as -0.
    if np.isfinite(scaled).all() and not np.signbit(sums[sums == 0]).any():
        sums = scaled * np.float32(1 / _SCALE)
    else:
        for x, y in zip(left, right, strict=True):
            sums = sums + x * y
    target = totals.transpose(order)
    target[...] = sums.reshape(target.shape)


def _scaled(x: Array, scale: float) -> Array:
    return convert(x, _SINGLE) * np.float32(scale)


def _accumulate(sums: Array, left: Array, right: Array) -> None:
    count = max(1, BLOCK // sums.size)
    products, shifts = np.empty((2, count, *sums.shape), np.float32)
    floor, high = np.full(products.shape, _SMALLEST_NORMAL), np.empty_like(sums)
    for start in range(0, len(left), count):
        size = min(count, len(left) - start)
        terms, shift = products[:size], shifts[:size]
        np.multiply(left[start : start + size], right[start : start + size], terms)
        # Adding and subtracting a number 2**13 times as large rounds away 13 bits, or more of a subnormal.
        exponents = np.bitwise_and(terms.view(np.int32), _EXPONENT, shift.view(np.int32))
        np.maximum(exponents, floor[:size], out=exponents)
        shift *= _SHIFT
        terms += shift
        terms -= shift
        for term in terms:
            # Veltkamp's splitting rounds to 11 bits. A subnormal sum has no more than that.
            sums += term
            np.multiply(sums, _SPLIT, high)
            sums -= high
            sums += high
