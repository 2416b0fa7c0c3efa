"""Compiling terms to closures that take a frame and call NumPy.

Some loops are array axes, whose iterations are computed at once. A term that uses none of them gives a NumPy
scalar. Any other gives an array with a dimension for each axis, of size one where it does not use that axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from relaxscript.diagnostics import Span, fault
from relaxscript.interpreter.tir import algebra, arrays, operations, tables
from relaxscript.interpreter.tir.addresses import Address, first_active
from relaxscript.interpreter.tir.statements import Frame, Origins, Step
from relaxscript.interpreter.tir.terms import Const, Linear, Load, Lookup, Loop, Memory, Op, Term
from relaxscript.ir import dtypes
from relaxscript.ir.arith.linear import variables_of
from relaxscript.ir.constants import numpy_dtype

_BOOLS = np.False_, np.True_
_NATIVE = ("float32", "float64")
_LARGE = 8192
_GUARDING = ("Select", "and", "or")


def constant(value: Any) -> Step:
    return lambda frame: value


def _copying(step: Step) -> Step:
    return lambda frame: step(frame).copy()


class Evaluator:
    """Makes the closures of one statement. They share results, so they must run in the order made."""

    def __init__(
        self, axes: tuple[Loop, ...], terms: Iterable[Term], rerolled: Origins | None = None
    ) -> None:
        self.axes, self._axes, self._rerolled = axes, frozenset(axes), rerolled
        # The masks of the active iterations. An inactive one may be out of bounds without being an error.
        self.conditions: tuple[Step, ...] = ()
        self._condition_terms: tuple[Term, ...] = ()
        self._is_remembering = False
        self._known: dict[Term, Step] = {}
        self._shared: set[Term] = set()
        seen: set[Term] = set()
        stack = list(terms)
        while stack:
            term = stack.pop()
            if term in seen:
                self._shared.add(term)
            else:
                seen.add(term)
                stack.extend(term.parts)

    def varies(self, term: Term) -> bool:
        return not term.loops.isdisjoint(self._axes)

    def is_fixed(self, term: Term) -> bool:
        """Whether its value is known while planning."""
        return term.safe and term.loops <= self._axes

    def shape(self, term: Term) -> tuple[int, ...]:
        return tuple(axis.extent if axis in term.loops else 1 for axis in self.axes)

    def value(self, term: Term) -> Step:
        if term in self._known:
            return self._known[term]
        if self._is_from_tables(term):
            # The copy is no view of a table, which may change.
            compute = self.remembered([term], lambda: _copying(self._compute(term)))
        else:
            compute = self._compute(term)
        if self.is_fixed(term):
            return constant(compute({}))
        if term not in self._shared:
            return compute
        slot = object()
        self._known[term] = lambda frame: frame[slot]

        def keep(frame: Frame) -> Any:
            frame[slot] = value = compute(frame)
            return value

        return keep

    def _tables(self, terms: Sequence[Term]) -> list[Memory] | None:
        if self._is_remembering or tables.tables_of(terms, self._axes) is None:
            return None
        # The masks count too, since they decide whether a bad index is an error.
        return tables.tables_of([*terms, *self._condition_terms], self._axes)

    def _is_from_tables(self, term: Term) -> bool:
        is_large = isinstance(term, Op) and term.size > 3 and self.varies(term) and not term.safe
        return is_large and bool(self._tables([term])) and tables.spreads_tables(term)

    def remembered(self, terms: Sequence[Term], make: Callable[[], Step]) -> Step:
        """The closure that `make` gives. If tables decide the terms, it runs only when those change."""
        if (memories := self._tables(terms)) is None:
            return make()
        # What it shares would be missing when it is skipped.
        known, self._known, self._is_remembering = self._known, dict(self._known), True
        step = make()
        self._known, self._is_remembering = known, False
        return tables.remembered(memories, step)

    def integer(self, term: Term) -> Step:
        """As `value`, but a Python int or an int64 array."""
        if not isinstance(term, Linear):
            value = self.value(term)
            if self.varies(term):
                return lambda frame: value(frame).astype(np.int64, copy=False)
            return lambda frame: int(value(frame))
        fixed: Any = term.constant
        moving: list[tuple[Step, int]] = []
        for atom, k in term.factors.items():
            if variables_of(atom) <= self._axes:
                fixed = fixed + self._atom(atom)({}) * k
            else:
                moving.append((self._atom(atom), k))
        if not moving:
            return constant(fixed)
        if len(term.factors) == 1 and isinstance(loop := next(iter(term.factors)), Loop):
            step = moving[0][1]
            return lambda frame: frame[loop] * step + fixed

        def total(frame: Frame) -> Any:
            result = 0
            for atom, k in moving:
                result = result + atom(frame) * k
            return result + fixed

        return total

    def _atom(self, atom: Any) -> Step:
        if not isinstance(atom, Loop):
            numerator, divisor = self.integer(atom.numerator), atom.divisor
            return lambda frame: numerator(frame) // divisor
        if atom not in self._axes:
            return lambda frame: frame[atom]
        shape = [-1 if axis is atom else 1 for axis in self.axes]
        return constant(np.arange(atom.extent, dtype=np.int64).reshape(shape))

    def _compute(self, term: Term) -> Step:
        if (known := algebra.value_of(term)) is not None:
            return constant(known)
        if isinstance(term, Load):
            return Address(self, term).reader()
        if isinstance(term, Lookup):
            function, args = term.function, [self.integer(arg) for arg in term.args]
            return lambda frame: function(*[arg(frame) for arg in args])
        if not isinstance(term, Op):
            whole, dtype = self.integer(term), numpy_dtype(term.dtype)
            if self.varies(term):
                return lambda frame: whole(frame).astype(dtype, copy=False)
            return lambda frame: dtype.type(whole(frame))
        if term.name == "nonnegative":
            gap = self.integer(term.args[0])
            return (lambda frame: gap(frame) >= 0) if self.varies(term) else lambda f: _BOOLS[gap(f) >= 0]
        return self._choice(term) if term.name in _GUARDING else self._operation(term)

    def condition(self, term: Term) -> Step:
        """The value of a condition, which also masks every closure that is made afterwards."""
        self._shared.add(term)
        first = self.value(term)
        self.conditions += (self.value(term),)
        self._condition_terms += (term,)
        return first

    @contextmanager
    def _branch(self, test: Term, condition: Step) -> Iterator[None]:
        known, conditions, terms = self._known, self.conditions, self._condition_terms
        self._known, self.conditions = dict(known), (*conditions, condition)
        self._condition_terms = (*terms, test)
        yield
        self._known, self.conditions, self._condition_terms = known, conditions, terms

    def place(self, span: Span | None, wrong: Any, conditions: tuple[Step, ...], frame: Frame) -> Span | None:
        """Where an error is. In a rerolled statement, that is the copy with the first wrong iteration."""
        if not self._rerolled or span not in self._rerolled.spans:
            return span
        number, spans = self._rerolled
        numbers, wrong = np.broadcast_arrays(
            self.integer(number)(dict.fromkeys(number.loops, 0) | frame), wrong
        )
        return spans[int(first_active(numbers, wrong, conditions, frame))]

    def _choice(self, term: Op) -> Step:
        args = term.args
        if term.name != "Select":
            args = (*args, algebra.FALSE) if term.name == "and" else (args[0], algebra.TRUE, args[1])
        self._shared.add(args[0])
        test, again = self.value(args[0]), self.value(args[0])
        with self._branch(args[0], again):
            then = self.value(args[1])
        with self._branch(args[0], lambda frame: ~again(frame)):
            otherwise = self.value(args[2])
        if not self.varies(term):
            return lambda frame: then(frame) if test(frame) else otherwise(frame)
        if not self.varies(args[0]):
            shape = self.shape(term)
            return lambda frame: np.broadcast_to(then(frame) if test(frame) else otherwise(frame), shape)
        if term.name == "and":
            return lambda frame: test(frame) & then(frame)
        if term.name == "or":
            return lambda frame: test(frame) | otherwise(frame)
        return lambda frame: np.where(test(frame), then(frame), otherwise(frame))

    def _is_scratch(self, term: Term) -> bool:
        """Whether its value is a new array that only one operation sees."""
        if not isinstance(term, Op) or term in self._shared or self.is_fixed(term):
            return False
        is_new = term.name not in (*_GUARDING, "reinterpret", "Cast") and self.varies(term)
        return is_new and not self._is_from_tables(term)

    def _operands(self, term: Op) -> tuple[Callable[..., Any], list[Step]]:
        on = operations.on_arrays if self.varies(term) else operations.on_scalars
        function, args = function_of(term, self.axes, on)
        operands = []
        for arg in args:
            # A ufunc takes an array of rank 0 faster than a scalar.
            known = algebra.value_of(arg) if self.varies(term) else None
            operands.append(self.value(arg) if known is None else constant(np.array(known)))
        valid = operations.valid_right_operands(term.name, term.dtype)
        if valid and term.may_fail:
            operands[-1] = self._checked(term, operands[-1], valid)
        return function, operands

    def _checked(self, term: Op, operand: Step, valid: Callable[[Any], Any]) -> Step:
        conditions = self.conditions

        def checked(frame: Frame) -> Any:
            value = operand(frame)
            fine = valid(value)
            if fine.all():
                return value
            if (found := first_active(value, ~fine, conditions, frame)) is None:
                return np.where(fine, value, np.ones_like(value))[()]
            if term.name not in operations.SHIFTS:
                raise fault("division-by-zero", "integer division by zero", term.span)
            most = dtypes.info(term.dtype).bits - 1
            raise fault("bad-shift", f"expected a shift from 0 to {most}, found {found}", term.span)

        return checked

    def _operation(self, term: Op) -> Step:
        function, operands = self._operands(term)
        a, b = operands[0], operands[-1]
        if len(operands) > 2:
            return lambda frame: function(*[operand(frame) for operand in operands])
        reusable = [
            self._is_scratch(arg) and arg.dtype == term.dtype and self.shape(arg) == self.shape(term)
            for arg in term.args
        ]
        if len(operands) == 1:
            return (lambda f: function(x := a(f), out=x)) if any(reusable) else lambda f: function(a(f))
        if reusable[0]:
            return lambda frame: function(x := a(frame), b(frame), out=x)
        if reusable[1]:
            return lambda frame: function(a(frame), y := b(frame), out=y)
        return lambda frame: function(a(frame), b(frame))

    def value_into(self, term: Term, target: Step) -> Step | None:
        """A closure that computes the term straight into an array of its shape, if it can."""
        if not (isinstance(term, Op) and self._is_scratch(term) and len(term.args) <= 2):
            return None
        if term.name == "nonnegative":
            return None
        function, operands = self._operands(term)
        a, b = operands[0], operands[-1]
        if len(operands) == 1:
            return lambda frame: function(a(frame), out=target(frame))
        return lambda frame: function(a(frame), b(frame), out=target(frame))


def function_of(
    term: Op, axes: tuple[Loop, ...], on: Callable[..., Any] = operations.on_arrays
) -> tuple[Callable[..., Any], tuple[Term, ...]]:
    """What computes an operation over these axes, and the terms that it takes."""
    size = math.prod(axis.extent for axis in axes if axis in term.loops)
    if term.name in ("min", "max") and term.dtype in _NATIVE and size >= _LARGE:
        for x, number in (term.args, term.args[::-1]):
            if isinstance(number, Const) and np.isfinite(number.value):
                return arrays.against_number(term.name, number.value), (x,)
    return on(term.name, tuple(arg.dtype for arg in term.args), term.dtype), term.args
