"""Kernels of slices."""

from collections.abc import Callable

from relaxscript.diagnostics import fault
from relaxscript.interpreter.kernels.registry import Array, kernel, planner
from relaxscript.ir import TensorType

Integers = tuple[int, ...]


@planner("strided_slice")
def strided_slice(
    x: TensorType,
    axes: Integers,
    begin: Integers,
    end: Integers,
    strides: Integers | None,
    *,
    assume_inbound: bool,
) -> Callable[..., Array]:
    slices = [slice(None)] * x.ndim
    for axis, start, stop, step in zip(axes, begin, end, strides or (1,) * len(axes), strict=True):
        if assume_inbound and min(start, stop) < 0:
            # Then -1 is not the last element but the place before the first.
            slices[axis] = slice(start, None, step) if range(start, stop, step) else slice(0)
        else:
            slices[axis] = slice(start, stop, step)
    index = (*slices, ...)
    return lambda array, *_: array[index]


@kernel("dynamic_strided_slice")
def dynamic_strided_slice(x: Array, begin: Array, end: Array, strides: Array) -> Array:
    steps = strides.tolist()
    if 0 in steps:
        raise fault("bad-argument", f"expected strides other than 0, found {steps}")
    slices: list[slice] = list(map(slice, begin.tolist(), end.tolist(), steps))
    return x[tuple(slices)] if slices else x


@kernel("slice_scatter")
def slice_scatter(input_tensor: Array, src: Array, start: int, end: int, step: int, *, axis: int) -> Array:
    out = input_tensor.copy()
    out[(slice(None),) * (axis % out.ndim) + (slice(start, end, step),)] = src
    return out
