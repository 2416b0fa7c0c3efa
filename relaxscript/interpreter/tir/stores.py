"""One store, over all the iterations of its axes at once."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from relaxscript.interpreter import copying
from relaxscript.interpreter.kernels.conversion import convert
from relaxscript.interpreter.kernels.elementwise import working_dtype
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.interpreter.tir import algebra, arrays, half_products, operations
from relaxscript.interpreter.tir.addresses import Address, is_view
from relaxscript.interpreter.tir.evaluation import Evaluator
from relaxscript.interpreter.tir.statements import (
    Frame,
    Observe,
    Reduction,
    Statement,
    Step,
    Store,
    is_injective,
)
from relaxscript.interpreter.tir.terms import Load, Loop, Op, Term, itemsize
from relaxscript.ir import dtypes
from relaxscript.ir.constants import numpy_dtype

Axes = tuple[Loop, ...]
# The most factors whose every division into two operands is tried.
_FACTORS = 6


def volume(axes: Iterable[Loop]) -> int:
    return math.prod(axis.extent for axis in axes)


def factors_of(reduction: Reduction) -> list[Term]:
    """The factors of a reduction's term, in the dtype that it accumulates in."""
    term = reduction.term
    factors = algebra.operands_of("*", term) if reduction.name == "+" and term.dtype != "bool" else [term]
    return [algebra.cast(factor, accumulator(term.dtype)) for factor in factors]


def accumulator(dtype: str) -> str:
    return working_dtype(dtype).name


def _product(factors: Iterable[Term]) -> Term:
    return reduce(lambda a, b: algebra.apply("*", a, b), factors)


def matrix_operands(reduction: Reduction, target: Load, axes: Axes) -> tuple[Term, Term] | None:
    """If a reduction is a matrix product, the two operands that need the least memory."""
    factors, summed = factors_of(reduction), frozenset(axes) - target.loops
    if not summed or not 2 <= len(factors) <= _FACTORS:
        return None
    candidates = []
    for count in range(1, len(factors) // 2 + 1):
        for chosen in combinations(range(len(factors)), count):
            left = _product(factor for i, factor in enumerate(factors) if i in chosen)
            right = _product(factor for i, factor in enumerate(factors) if i not in chosen)
            if summed <= left.loops & right.loops:
                candidates.append((left, right))
    return min(candidates, key=lambda pair: sum(volume(x.loops & set(axes)) for x in pair), default=None)


def masks_terms(statement: Statement, axes: Axes) -> bool:
    """Whether the guards of a reduction choose among the terms of one sum, and not only among whole sums."""
    assert isinstance(statement.action, Store)
    summed = set(axes) - statement.action.target.loops
    return any(not guard.loops.isdisjoint(summed) for guard in statement.guards)


def guarded(statement: Statement, axes: Axes, make: Callable[[Evaluator, Step | None], Step]) -> Step:
    """Run the step that `make` gives, unless the guards hold in no iteration.

    `make` gets the mask of the iterations in which they hold, or None if that is all of them.
    """
    evaluator = Evaluator(axes, statement.operands, statement.rerolled)
    guards = statement.guards
    # A guard that cannot fail may be evaluated before its turn.
    early = [guard for guard in guards if guard.safe and not evaluator.varies(guard)]
    rest = [guard for guard in guards if guard not in early]
    while rest and not evaluator.varies(rest[0]):
        early.append(rest.pop(0))
    tests = [evaluator.value(guard) for guard in early]
    mask = None
    if rest:
        somewhere = evaluator.condition(algebra.conjunction(rest))
        tests.append(lambda frame: somewhere(frame).any())
        mask = evaluator.conditions[-1]
    return only_if(tests, make(evaluator, mask))


def only_if(tests: list[Step], step: Step) -> Step:
    def run(frame: Frame) -> None:
        for test in tests:
            if not test(frame):
                return
        step(frame)

    return run if tests else step


def plan_assignment(statement: Statement, axes: Axes) -> Step:
    """All values are computed before any is stored. If several go to one element, the last one stays."""
    assert isinstance(statement.action, Store)
    target, term = statement.action

    def make(evaluator: Evaluator, mask: Step | None) -> Step:
        if not axes:
            scalar, write = evaluator.value(term), Address(evaluator, target).scalar_writer()
            return lambda frame: write(frame, scalar(frame))
        distinct = is_injective(target, axes)
        if distinct and mask is None and target.is_linear and (plain := Address(evaluator, target)).is_view:
            return _plain_assignment(evaluator, target, term, plain.viewer())
        value, address = evaluator.value(term), Address(evaluator, target)
        shape = tuple(axis.extent for axis in axes)

        def assign(frame: Frame) -> None:
            values, (moved, inside) = value(frame), address.check(frame)
            chosen = True if mask is None or mask(frame).all() else mask(frame)
            if distinct and (view := address.view(frame, moved, inside)) is not None:
                np.copyto(view, values, where=chosen)
            else:
                offsets, values = _listed(shape, chosen, address.offsets(frame, moved), values)
                address.elements(frame)[offsets] = values

        return assign

    return guarded(statement, axes, make)


def _plain_assignment(evaluator: Evaluator, target: Load, term: Term, view: Step) -> Step:
    if term.loops.issuperset(evaluator.axes) and (direct := evaluator.value_into(term, view)):
        return direct
    value = evaluator.value(term)

    blocks = None
    if isinstance(term, Load) and is_view(term, evaluator.axes):
        axes, shape = evaluator.axes, evaluator.shape(target)
        blocks = copying.transposition_blocks(
            shape, term.strides(axes), target.strides(axes), itemsize(term.dtype)
        )

    def assign(frame: Frame) -> None:
        view(frame)[...] = value(frame)

    def assign_in_blocks(frame: Frame) -> None:
        source, whole = value(frame), view(frame)
        for block in blocks or ():
            whole[block] = source[block]

    return assign_in_blocks if blocks else assign


def plan_observation(statement: Statement, axes: Axes) -> Step:
    assert isinstance(statement.action, Observe)
    function, terms = statement.action
    shape = tuple(axis.extent for axis in axes)

    def make(evaluator: Evaluator, mask: Step | None) -> Step:
        values = [evaluator.value(term) for term in terms]
        return lambda frame: function(
            *_listed(shape, True if mask is None else mask(frame), *[value(frame) for value in values])
        )

    return guarded(statement, axes, make)


def _listed(shape: tuple[int, ...], chosen: Any, *values: Any) -> list[Array]:
    """A copy of each array's elements in the chosen iterations, in order."""
    spread = [np.broadcast_to(x, shape) for x in values]
    return [x.flatten() if chosen is True else x[np.broadcast_to(chosen, shape)] for x in spread]


def _identity(name: str, dtype: str) -> Any:
    """The value that leaves a reduction as it is."""
    if name in ("min", "max") and dtypes.is_float(dtype):
        value: Any = math.inf if name == "min" else -math.inf
    elif name in ("min", "max"):
        value = dtypes.integer_range(dtype)[-1 if name == "min" else 0]
    else:
        value = {"+": -0.0, "*": 1, "and": 1, "bitwise_and": -1}.get(name, 0)
    return np.array(value).astype(dtype)


def plan_reduction(statement: Statement, axes: Axes, start: Term | None) -> Step:
    """A reduction in any order. With a `start` it has no guards, and ignores what the target held."""
    assert isinstance(statement.action, Store) and statement.reduction
    target, reduction = statement.action.target, statement.reduction
    working, stored = accumulator(target.dtype), numpy_dtype(target.dtype)
    function: Any = operations.ufunc(reduction.name)
    kept = tuple(axis.extent if axis in target.loops else 1 for axis in axes)
    summed = tuple(i for i, axis in enumerate(axes) if axis not in target.loops)
    distinct = is_injective(target, target.loops.intersection(axes))
    native, nothing_added = working == target.dtype, _identity(reduction.name, working)

    def make(evaluator: Evaluator, mask: Step | None) -> Step:
        operands = None if masks_terms(statement, axes) else matrix_operands(reduction, target, axes)
        if operands:
            like = target.strides(axes)
            total = _matrix_product(evaluator.value(operands[0]), evaluator.value(operands[1]), summed, like)
        else:
            total = _reduced(evaluator, reduction, summed, mask)
        address = Address(evaluator, target)
        if start is not None:
            first, whole = algebra.value_of(algebra.cast(start, working)), address.viewer()
            if not native:
                return lambda frame: np.copyto(whole(frame), convert(function(first, total(frame)), stored))
            if operands and first == 0 and operands[0].loops | operands[1].loops >= set(axes):
                return lambda frame: total(frame, whole(frame))
            return lambda frame: function(first, total(frame), out=whole(frame))

        def accumulate(frame: Frame) -> None:
            totals, (moved, inside) = total(frame), address.check(frame)
            view = address.view(frame, moved, inside) if distinct else None
            if view is None:
                chosen = True if mask is None else mask(frame).any(summed, keepdims=True)
                offsets, totals = _listed(kept, chosen, address.offsets(frame, moved), totals)
                _accumulate_at(function, address.elements(frame), offsets, totals)
                return
            if operands and mask:
                totals = np.where(mask(frame), totals, nothing_added)
            if native:
                function(view, totals, out=view)
            else:
                view[...] = convert(function(convert(view, totals.dtype), totals), stored)

        return accumulate

    return guarded(statement, axes, make)


def half_operands(statement: Statement, axes: Axes) -> tuple[Term, ...] | None:
    """The two factors, if the statement adds their product to many float16 elements of a view."""
    assert isinstance(statement.action, Store) and statement.reduction
    target, (name, term) = statement.action.target, statement.reduction
    spatial = target.loops.intersection(axes)
    if not (name == "+" and isinstance(term, Op) and term.name == "*" and term.dtype == "float16"):
        return None
    suitable = (
        volume(spatial) >= half_products.FEWEST
        and term.loops.issuperset(axes)
        and not any(factor.loops.isdisjoint(axes) for factor in term.args)
        and all(guard.loops.isdisjoint(axes) for guard in statement.guards)
        and is_view(target, axes)
        and is_injective(target, spatial)
    )
    return term.args if suitable else None


def plan_rounded_reduction(statement: Statement, axes: Axes) -> Step:
    """A sum or product that rounds to a narrow float at each step, so that the order matters."""
    assert isinstance(statement.action, Store) and statement.reduction
    target, (name, term) = statement.action.target, statement.reduction
    function, identity = operations.ufunc(name), _identity(name, target.dtype)
    shape = tuple(axis.extent for axis in axes)
    order = sorted(range(len(axes)), key=lambda position: axes[position] not in target.loops)
    summed = [position for position, axis in enumerate(axes) if axis not in target.loops]
    distinct = is_injective(target, target.loops.intersection(axes))
    factors = half_operands(statement, axes)

    def make(evaluator: Evaluator, mask: Step | None) -> Step:
        operands = [evaluator.value(operand) for operand in factors or (term,)]
        address = Address(evaluator, target)

        def accumulate(frame: Frame) -> None:
            found, (moved, inside) = [operand(frame) for operand in operands], address.check(frame)
            chosen = True if mask is None else mask(frame)
            view = address.view(frame, moved, inside) if distinct else None
            if factors and view is not None:
                half_products.add_products(view, found[0], found[1], summed)
                return
            values = reduce(np.multiply, found)
            if view is None:
                offsets, values = _listed(shape, chosen, address.offsets(frame, moved), values)
                function.at(address.elements(frame), offsets, values)
                return
            values = values if mask is None else np.where(chosen, values, identity)
            rows = np.broadcast_to(values, shape).transpose(order).reshape(view.size, -1)
            # `reduce` would add in pairs, and in float32. `accumulate` has to store every partial sum.
            totals = function.accumulate(np.concatenate([view.reshape(-1, 1), rows], 1), 1)
            view[...] = totals[:, -1].reshape(view.shape)

        return accumulate

    return guarded(statement, axes, make)


def _accumulate_at(function: np.ufunc, elements: Array, offsets: Array, values: Array) -> None:
    if values.dtype == elements.dtype:
        function.at(elements, offsets, values)
        return
    touched, places = np.unique(offsets, return_inverse=True)
    totals = convert(elements[touched], values.dtype)
    function.at(totals, places, values)
    elements[touched] = convert(totals, elements.dtype)


def _reduced(evaluator: Evaluator, reduction: Reduction, summed: tuple[int, ...], mask: Step | None) -> Any:
    term = _product(factors_of(reduction))
    value, identity = evaluator.value(term), _identity(reduction.name, term.dtype)
    # The caller broadcasts the totals along any axis that only the target uses.
    shape = tuple(
        axis.extent if mask or i in summed or axis in term.loops else 1
        for i, axis in enumerate(evaluator.axes)
    )
    collapse = arrays.reducer(operations.ufunc(reduction.name), term.dtype, shape, summed)

    def total(frame: Frame) -> Array:
        values = value(frame) if mask is None else np.where(mask(frame), value(frame), identity)
        return collapse(values if values.shape == shape else np.broadcast_to(values, shape))

    return total


def _matrix_product(left: Step, right: Step, summed: tuple[int, ...], like: list[int]) -> Any:
    contract: Callable[..., Array] | None = None

    def total(frame: Frame, out: Array | None = None) -> Array:
        nonlocal contract
        a, b = left(frame), right(frame)
        # The first operands show how all later ones lie in memory.
        contract = contract or arrays.contraction(a, b, summed, like)
        return contract(a, b, out)

    return total
