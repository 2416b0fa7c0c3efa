"""Buffers and pointers: how the indices in the text become addresses in a memory."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from relaxscript.diagnostics import Span
from relaxscript.interpreter.tir.algebra import ZERO, apply, cast, number
from relaxscript.interpreter.tir.terms import Index, Linear, Load, Memory, Term, itemsize


class Pointer(NamedTuple):
    memory: Memory
    # Both in bytes: the whole memory's size, and how far into it this points.
    size: int
    offset: Term = ZERO
    # For errors: the first buffer that was declared on it.
    name: str = ""

    def moved(self, count: Term, dtype: str) -> "Pointer":
        """That many elements of a dtype further on."""
        return self._replace(offset=total([self.offset, count], [1, itemsize(dtype)]))

    def element(self, offset: Term, dtype: str, name: str) -> Index:
        start = apply("//", self.offset, number(itemsize(dtype)))
        return Index(total([start, offset], [1, 1]), self.size // itemsize(dtype), 1, name)

    def load(self, offset: Term, dtype: str, span: Span | None) -> Load:
        """The element at an offset, which only the size of the memory bounds."""
        return Load(self.memory, (self.element(offset, dtype, self.name or "buffer"),), dtype, span)


class View(NamedTuple):
    """A buffer. The lanes of a vector dtype are one more dimension."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    data: Pointer
    # From `data` to the first element, in elements.
    offset: Term
    # Maps the view's indices to indices into its memory. None if they are the same.
    behind: Callable[[Sequence[Term]], tuple[Index, ...]] | None

    def indices(self, values: Sequence[Term]) -> tuple[Index, ...]:
        own = tuple(
            Index(cast(value, "int64"), extent, 0 if self.behind else stride, self.name, axis)
            for axis, (value, extent, stride) in enumerate(zip(values, self.shape, self.strides, strict=True))
        )
        return own + self.behind(values) if self.behind else own

    def element(self, values: Sequence[Term], span: Span | None) -> Load:
        return Load(self.data.memory, self.indices(values), self.dtype, span)

    def address(self, values: Sequence[Term]) -> Pointer:
        return self.data.moved(total([self.offset, *values], [1, *self.strides]), self.dtype)


def total(values: Sequence[Term], scales: Sequence[int]) -> Term:
    """The sum of each value times its scale, with the linear ones added first so that they stay linear."""
    scaled = (
        cast(value, "int64") if scale == 1 else apply("*", cast(value, "int64"), number(scale))
        for value, scale in zip(values, scales, strict=True)
        if value != ZERO
    )
    terms = sorted(scaled, key=lambda term: not isinstance(term, Linear))
    return reduce(lambda a, b: apply("+", a, b), terms) if terms else ZERO


def compact_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from the first to the last."""
    return 0 if 0 in shape else 1 + sum((n - 1) * abs(k) for n, k in zip(shape, strides, strict=True))


def declare(
    name: str, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...], data: Pointer, offset: Term
) -> View:
    """A view of the memory at a pointer."""
    data = data._replace(name=data.name or name)

    def behind(values: Sequence[Term]) -> tuple[Index, ...]:
        return (data.element(total([offset, *values], [1, *strides]), dtype, name),)

    fits = span_of(shape, strides) * itemsize(dtype) <= data.size and all(k >= 0 for k in strides)
    direct = fits and data.moved(offset, dtype).offset == ZERO
    return View(name, dtype, shape, strides, data, offset, None if direct else behind)


def match(name: str, shape: tuple[int, ...], source: View, starts: list[Term]) -> View:
    """`T.match_buffer`: a view of the region that starts at these indices. It may drop leading axes."""
    dropped = len(starts) - len(shape)

    def behind(values: Sequence[Term]) -> tuple[Index, ...]:
        pairs = zip(starts, [ZERO] * dropped + list(values), strict=True)
        return source.indices([total(pair, [1, 1]) for pair in pairs])

    offset = total([source.offset, *starts], [1, *source.strides])
    return View(name, source.dtype, shape, source.strides[dropped:], source.data, offset, behind)
