"""Cuts that shrink a dimension in both programs, and crop the inputs to fit.

Shrinking a symbolic size changes only the inputs. Shrinking a constant edits the programs, and may add a
difference: a kernel that still divides by 384 no longer takes a mean. So each small program must reproduce a
corner (a leading slice on every axis) of the large one's results.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from relaxscript.debug.program import Program
from relaxscript.debug.reduction.dimensions import SMALLER, reducible_sizes, resized, resized_number
from relaxscript.debug.reduction.disagreement import Disagreement, Draft, tells
from relaxscript.debug.reduction.shrinking import Cut
from relaxscript.debug.reduction.statements import kernels
from relaxscript.debug.sizes import dims_of
from relaxscript.debug.tolerance import Tolerance, compare
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.inputs.signature import assembled, leaves_of, runnable
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import FloatImm, IntImm, Module, ShapeType, SymVar, dtypes, tir
from relaxscript.ir.arith.dims import evaluate
from relaxscript.ir.traversal import walk

# Pads a small input to the large input's shape, given both.
_Padding = Callable[[Array, Array], Array]


def _items(pair: Disagreement) -> list[tuple[Any, Any]]:
    """Each leaf of A's parameters, with its value."""
    whole = list(pair.inputs.values())
    return [(leaf, leaf.item_of(whole[leaf.position])) for leaf in leaves_of(runnable(pair.a, pair.function))]


def _symbolic_sizes(pair: Disagreement) -> dict[Any, int]:
    found: dict[Any, int] = {}
    for leaf, item in _items(pair):
        shape = item if isinstance(leaf.ty, ShapeType) else np.shape(item)
        found |= {d: int(n) for d, n in zip(dims_of(leaf.ty), shape, strict=False) if isinstance(d, SymVar)}
    return found


def _corner(array: Array, shape: Any) -> Array:
    index: Any = (*map(slice, shape), ...)
    return np.asarray(array[index])


def _cropped(pair: Disagreement, symbolic: Mapping[Any, int], fixed: Mapping[int, int]) -> list[Any]:
    def cropped(leaf: Any, item: Any) -> Any:
        shape = tuple(
            fixed.get(d, d) if type(d) is int else int(evaluate(d, symbolic)) for d in dims_of(leaf.ty)
        )
        if isinstance(item, np.ndarray):
            return _corner(item, shape).copy()
        return shape or item if isinstance(leaf.ty, ShapeType) else symbolic.get(leaf.param, item)

    return assembled(runnable(pair.a, pair.function), (cropped(*each) for each in _items(pair)))


def _cut_symbolic(smaller: Callable[[int], int], pair: Disagreement, chosen: Collection[Any]) -> Draft:
    sizes = {var: min(smaller(n), n) if var in chosen else n for var, n in _symbolic_sizes(pair).items()}
    return Draft(pair.a, pair.b, _cropped(pair, sizes, {}))


def _cut_fixed(smaller: Callable[[int], int], pair: Disagreement, chosen: Collection[int]) -> Draft:
    sizes = {size: smaller(size) for size in chosen}
    only_counts = all(_only_counts(pair.b, size) for size in sizes)
    if pair.fault.code != "results-differ" and not only_counts:
        raise fault("bad-argument", "B has no results to compare, and computes with this size")
    arguments = _cropped(pair, _symbolic_sizes(pair), sizes)
    return Draft(
        resized(pair.a, sizes), resized(pair.b, sizes), arguments, partial(_is_corner_of, pair, only_counts)
    )


def _in_original(small: Array, large: Array) -> Array:
    return large


def _in_constant(number: float, small: Array, large: Array) -> Array:
    padded = np.full_like(large, number if dtypes.is_float(large.dtype.name) else 0)
    _corner(padded, small.shape)[...] = small
    return padded


def _repeated(small: Array, large: Array) -> Array:
    indices = (np.arange(size) % part for size, part in zip(large.shape, small.shape, strict=True))
    return np.asarray(small[np.ix_(*indices)])


# In order, these preserve the result along an unreduced axis, a sum, a softmax or maximum, and a mean.
_PADDINGS: tuple[_Padding, ...] = (
    _in_original,
    partial(_in_constant, 0),
    partial(_in_constant, -1e4),
    _repeated,
)


def _is_corner_of(large: Disagreement, only_counts: bool, small: Disagreement) -> bool:
    """Whether the large pair, on some padding of the small inputs, has the small results as a corner."""
    runs_b = large.fault.code == "results-differ"
    found = small.mismatch.candidate.observe(small.inputs, small.mismatch.arrange).outputs if runs_b else {}
    b_tells = runs_b and all(map(tells, found.values()))
    if not (b_tells or only_counts):
        return False
    tolerance = Tolerance(large.options.get("rtol"), large.options.get("atol"))
    items = [(ours, theirs) for (_, ours), (_, theirs) in zip(_items(small), _items(large), strict=True)]

    def has_corner(program: Program, inputs: Any, corners: Mapping[str, Array], arrange: Any = None) -> bool:
        try:
            whole = program.observe(inputs, arrange).outputs
        except Error:
            return False
        cut = {name: _corner(array, corners[name].shape) for name, array in whole.items() if name in corners}
        return not any(comparison.problem for comparison in compare(corners, cut, tolerance))

    # Repeating is for a mean, where only B's results can show whether it still divides by the old size.
    for pad in _PADDINGS if b_tells else _PADDINGS[:-1]:
        padded = (pad(ours, theirs) if isinstance(ours, np.ndarray) else theirs for ours, theirs in items)
        inputs = dict(zip(large.inputs, assembled(large.mismatch.reference.function, padded), strict=True))
        if has_corner(large.mismatch.reference, inputs, small.expected) and (
            not runs_b or has_corner(large.mismatch.candidate, inputs, found, large.mismatch.arrange)
        ):
            return True
    return False


def _only_counts(module: Module, size: int) -> bool:
    """Whether the kernels use a size only for loops whose variables index just the axes of that size."""
    for kernel in kernels(module):
        nodes = list(walk(kernel.body))
        loops = [n for n in nodes if isinstance(n, tir.For | tir.Launch | tir.Axis) and _is(n.extent, size)]
        counters = {loop.var for loop in loops}
        # Count the allowed mentions of the loop variables: their definitions, and their uses as plain
        # indices.
        expected = len(loops)
        for index, extent in _indexed_axes(nodes):
            if _is(extent, size) != (index in counters):
                return False
            expected += index in counters
        shapes = (n.buffer.shape for n in nodes if isinstance(n, tir.Allocate | tir.Declare | tir.Match))
        stated = len(loops) + sum(_is(extent, size) for shape in shapes for extent in shape)
        if expected != sum(n in counters for n in nodes) or stated != sum(_is(n, size) for n in nodes):
            return False
    return True


def _indexed_axes(nodes: Collection[Any]) -> Iterator[tuple[Any, Any]]:
    for node in nodes:
        if isinstance(node, tir.Load | tir.Store):
            yield from zip(node.indices, node.buffer.shape, strict=True)
        elif isinstance(node, tir.Region):
            yield from zip(node.ranges, node.buffer.shape, strict=True)
        elif isinstance(node, tir.Axis):
            yield node.value, node.extent


def _is(node: Any, size: int) -> bool:
    return isinstance(node, IntImm | FloatImm) and resized_number(node.value, {size: 2}) != node.value


def _fixed_sites(pair: Disagreement) -> list[int]:
    return reducible_sizes(runnable(pair.a, pair.function).ty.params)


SIZES = (
    *(
        Cut[Any]("sizes", _symbolic_sizes, partial(_cut_symbolic, each))
        for each in (lambda size: 1, *SMALLER)
    ),
    *(Cut[Any]("sizes", _fixed_sites, partial(_cut_fixed, each)) for each in SMALLER),
)
