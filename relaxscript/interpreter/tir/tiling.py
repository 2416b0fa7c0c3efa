"""Cutting the iterations of a statement into boxes, in which conditions are constant and temporaries small.

Padding and concatenation thus become fills and copies of slices.
"""

from collections.abc import Iterator
from dataclasses import replace

from relaxscript.diagnostics import Error
from relaxscript.interpreter.tir import algebra, half_products, stores
from relaxscript.interpreter.tir.addresses import is_view
from relaxscript.interpreter.tir.statements import (
    Fail,
    Frame,
    Observe,
    Statement,
    Step,
    Store,
    is_injective,
    nothing,
    sequence,
    serially,
    tiles,
)
from relaxscript.interpreter.tir.stores import Axes, volume
from relaxscript.interpreter.tir.terms import Linear, Load, Loop, Op, Role, Term

# Iterations at a time: few enough for the temporaries to stay in the cache.
CHUNK = 2**16
# Elements in an operand or result of a matrix product, which needs large ones to be fast.
MATRIX = 2**21
# A box smaller than this is quicker to mask than to cut.
WORTH_CUTTING = 256
# Iterations in one NumPy call, which Ctrl-C cannot interrupt.
_AT_ONCE = 2**28
_CUTS = 48
_RANK = 24


class Tiler:
    """Plans one statement. Its loops become array axes, except the `fixed` ones, which run in order."""

    def __init__(self) -> None:
        self._cuts = _CUTS

    def plan(self, statement: Statement, fixed: frozenset[Loop], start: Term | None = None) -> Step:
        """A reduction with a `start` begins with that value. It has no guards, and its target is a view."""
        if statement.box is None:
            return nothing
        if narrowed := {loop: ends for loop, ends in statement.box.items() if loop not in fixed}:
            return self.plan(statement.within(narrowed), fixed)
        action = statement.action
        axes = tuple(loop for loop in statement.loops if loop not in fixed)
        target = action.target if isinstance(action, Store) else None
        reduces = bool(statement.reduction and target and not is_injective(target, axes))
        rounds = reduces and statement.rounds_each_step
        if start is not None and (rounds or not reduces):
            return self._started(statement, fixed, start)
        if reduces and (parts := _by_operand(statement, axes)):
            if start is not None:
                return self._started(statement, fixed, start)
            return sequence([self.plan(part, fixed) for part in parts])
        if not reduces:
            axes = tuple(axis for axis in axes if any(axis in term.loops for term in statement.operands))
        # Where iterations write to one element, the last must win.
        ordered = rounds or (not reduces and target is not None and not is_injective(target, axes))
        if ordered:
            # Threads finish each iteration of their own loops together.
            axes = tuple(sorted(axes, key=lambda axis: axis.role is Role.THREAD))
        if not ordered and self._cuts and volume(axes) >= WORTH_CUTTING and (cut := _cut(statement, axes)):
            if start is not None:
                return self._started(statement, fixed, start)
            self._cuts -= 1
            return sequence([self.plan(statement.within({cut[0]: ends}), fixed) for ends in cut[1]])
        if chunk := _chunk(statement, axes, reduces, ordered):
            axis, size = chunk
            if start is not None and target and axis not in target.loops:
                return self._started(statement, fixed, start)
            return sequence(
                [self._tile(statement, tile, fixed, start) for (tile,) in tiles([statement], axis, size)]
            )
        if isinstance(action, Fail):
            return stores.guarded(statement, axes, lambda evaluator, mask: _failure(action))
        if isinstance(action, Observe):
            return stores.plan_observation(statement, axes)
        if rounds:
            return stores.plan_rounded_reduction(statement, axes)
        if reduces:
            return stores.plan_reduction(statement, axes, start)
        return stores.plan_assignment(statement, axes)

    def _started(self, statement: Statement, fixed: frozenset[Loop], start: Term) -> Step:
        assert isinstance(statement.action, Store)
        fill = replace(statement, action=Store(statement.action.target, start))
        return sequence([self.plan(fill, fixed), self.plan(statement, fixed)])

    def _tile(self, whole: Statement, tile: Statement, fixed: frozenset[Loop], start: Term | None) -> Step:
        outer = next((loop for loop in tile.loops if loop.serial and loop not in whole.loops), None)
        if outer is None:
            return self.plan(tile, fixed, start)
        return serially(outer, self.plan(tile, fixed | {outer}, start))


def _failure(action: Fail) -> Step:
    def fail(frame: Frame) -> None:
        raise Error(action.diagnostics)

    return fail


def _by_operand(statement: Statement, axes: Axes) -> list[Statement]:
    """Split a minimum over `min(a[i, k], b[k, j])` into one over `a` and one over `b`, which is far cheaper.

    The sanitizer turns each matrix product into such a reduction.
    """
    assert isinstance(statement.action, Store) and statement.reduction
    target, (name, term) = statement.action.target, statement.reduction
    operands = algebra.operands_of(name, term)
    work = sum(volume(x.loops.intersection(axes)) for x in operands)
    if name not in ("min", "max") or volume(term.loops.intersection(axes)) <= work:
        return []
    return [replace(statement, action=Store(target, algebra.apply(name, target, x))) for x in operands]


def _cut(statement: Statement, axes: Axes) -> tuple[Loop, list[tuple[int, int]]] | None:
    """An axis and a division of it into ranges, so that some comparison is constant in most of them."""
    gaps = (algebra.margin(part) for term in statement.operands for part in term.walk())
    for gap in gaps:
        if gap is None or not gap.is_affine or not gap.loops.issubset(axes):
            continue
        axis = max((axis for axis in axes if axis in gap.loops), key=lambda axis: abs(gap.factors[axis]))
        k = gap.factors[axis]
        ends = gap.plus(Linear({axis: k}), -1).bounds
        edges = {-(end // k) if k > 0 else end // -k + 1 for end in ends}
        inner = sorted(edge for edge in edges if 0 < edge < axis.extent)
        if inner and max(edges) - min(edges) <= max(1, axis.extent // 4):
            return axis, [(a, b - 1) for a, b in zip([0, *inner], [*inner, axis.extent], strict=True)]
    return None


def _chunk(statement: Statement, axes: Axes, reduces: bool, ordered: bool) -> tuple[Loop, int] | None:
    """An axis to take a few iterations of at a time, and how many, if temporaries would be too large."""
    if len(axes) > _RANK:
        return axes[0], 1
    if volume(axes) <= min(CHUNK, MATRIX):
        return None
    action, reduction = statement.action, statement.reduction
    if not isinstance(action, Store):
        return _part_of(axes, CHUNK)
    target, value = action
    simple = not statement.guards and not ordered and is_view(target, axes) and volume(axes) <= _AT_ONCE
    widened = stores.accumulator(target.dtype) != target.dtype
    if not (reduces and reduction):
        direct = isinstance(value, Op) and value.name not in ("Select", "Cast") and not widened
        if simple and all(is_view(term, axes) for term in (value.parts if direct else (value,))):
            return None
        return _part_of(axes if ordered else _by_stride(statement, axes), CHUNK)
    if ordered:
        spatial = tuple(axis for axis in axes if axis in target.loops)
        summed = tuple(axis for axis in axes if axis not in target.loops)
        if operands := stores.half_operands(statement, axes):
            largest = max(
                (tuple(axis for axis in spatial + summed if axis in x.loops) for x in operands), key=volume
            )
            return _part_of(spatial, half_products.BLOCK) or _part_of(largest, MATRIX)
        return _part_of(spatial + summed if is_injective(target, spatial) else axes, CHUNK)
    axes = _by_stride(statement, axes)
    spatial_first = tuple(sorted(axes, key=lambda axis: axis not in target.loops))
    masked = stores.masks_terms(statement, axes)
    if operands := None if masked else stores.matrix_operands(reduction, target, axes):
        made = (
            tuple(axis for axis in spatial_first if axis in x.loops) for x in _copied(target, operands, axes)
        )
        return _part_of(max(made, key=volume), MATRIX)
    if widened:
        # Each chunk along a summed axis costs a rounding.
        return _part_of(spatial_first, CHUNK if spatial_first[0] in target.loops else CHUNK * 256)
    if simple and is_view(reduction.term, axes) and volume(target.loops.intersection(axes)) <= CHUNK:
        return None
    if simple:
        # No temporary spans an axis that only the target uses.
        axes = tuple(axis for axis in axes if axis in reduction.term.loops or axis not in target.loops)
    return _part_of(axes, CHUNK)


def _copied(target: Load, operands: tuple[Term, Term], axes: Axes) -> Iterator[Term]:
    """What a matrix product makes arrays for: its result, and operands that are not plain views."""
    yield target
    for x in operands:
        if not (isinstance(x, Load) and is_view(x, axes) and is_injective(x, x.loops.intersection(axes))):
            yield x


def _by_stride(statement: Statement, axes: Axes) -> Axes:
    """The axes in order of their largest stride, largest first."""
    loads = [*statement.reads, *statement.action[:1]]
    offsets = [load.offset.factors for load in loads if isinstance(load, Load)]
    return tuple(sorted(axes, key=lambda axis: -max(abs(offset.get(axis, 0)) for offset in offsets)))


def _part_of(axes: Axes, limit: int) -> tuple[Loop, int] | None:
    if volume(axes) <= limit:
        return None
    extent = axes[0].extent
    count = -(-extent // max(1, limit // volume(axes[1:])))
    return axes[0], -(-extent // count)
