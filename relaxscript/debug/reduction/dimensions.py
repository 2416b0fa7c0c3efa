"""Cuts of sizes. A size is replaced wherever its number occurs, so the result always needs a test."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from relaxscript.analysis.call_graph import relax_functions
from relaxscript.debug.reduction.functions import uncalled, with_functions
from relaxscript.debug.reduction.shrinking import Cut
from relaxscript.ir import (
    ANY,
    Binding,
    Constant,
    FloatImm,
    IntImm,
    Module,
    Node,
    ShapeExpr,
    ShapeType,
    SymVar,
    TensorType,
    TupleType,
    Var,
    tir,
)
from relaxscript.ir.traversal import rewrite, walk

# Each gives the size to try in place of another. Halving keeps more of the tiles and products that fit.
SMALLER: tuple[Callable[[int], int], ...] = (lambda size: 2, lambda size: max(size // 2, 2))


def fixed_sizes(root: Any) -> Iterator[int]:
    """Each constant dimension of a tensor or a buffer, as often as it occurs."""
    for node in walk(root):
        if isinstance(node, TupleType):
            yield from fixed_sizes(node.fields)
        elif isinstance(node, TensorType):
            yield from (size for size in node.dims or () if isinstance(size, int))
        elif isinstance(node, tir.Buffer):
            yield from (size.value for size in node.shape if isinstance(size, IntImm))


def reducible_sizes(root: Any) -> list[int]:
    return sorted({size for size in fixed_sizes(root) if size > 2})


def resized_number(number: Any, sizes: Mapping[int, int]) -> Any:
    """A literal after resizing.

    A kernel that takes a mean may hold the size as a float, or as its reciprocal.
    """
    if number in sizes:
        return type(number)(sizes[number])
    return next((1 / new for old, new in sizes.items() if abs(number * old - 1) < 1e-6), number)


def resized(module: Module, sizes: Mapping[int, int]) -> Module:
    variables: dict[Node, Node] = {}

    def shape(dims: Any) -> Any:
        return tuple(sizes.get(dim, dim) if isinstance(dim, int) else rewrite(dim, change) for dim in dims)

    def change(node: Node) -> Node | None:
        if node in variables:
            return variables[node]
        if isinstance(node, Binding) and node.var.ty is node.value.ty and not isinstance(node.var, SymVar):
            # The type may be stale, but if it is the value's own, it is not printed and will be inferred
            # again.
            value = rewrite(node.value, change)
            variables[node.var] = var = Var(node.var.name, value.ty)
            return replace(node, var=var, value=value)
        if isinstance(node, tir.Buffer):
            parts = rewrite((node.shape, node.storage), change)
            return variables.setdefault(node, replace(node, shape=parts[0], storage=parts[1]))
        if isinstance(node, Var) and not isinstance(node, SymVar):
            return variables.setdefault(node, Var(node.name, rewrite(node.ty, change)))
        if isinstance(node, IntImm | FloatImm):
            return replace(node, value=resized_number(node.value, sizes))
        if isinstance(node, Constant):
            corner = node.numpy()[tuple(slice(size) for size in shape(node.ty.dims))]
            return Constant(corner.tobytes(), rewrite(node.ty, change))
        if isinstance(node, TensorType) and node.dims:
            return TensorType(shape(node.dims), node.dtype, node.vdevice)
        if isinstance(node, ShapeExpr | ShapeType) and node.values:
            return type(node)(shape(node.values))
        return TupleType(rewrite(node.fields, change)) if isinstance(node, TupleType) else None

    result: Module = rewrite(module, change)
    roots = uncalled(module)
    changed = (f for name, f in relax_functions(result).items() if name in roots)
    return with_functions(result, *(replace(f, ret=ANY) for f in changed))


def _cut(smaller: Callable[[int], int]) -> Cut[Module]:
    def apply(module: Module, sizes: Collection[int]) -> Module:
        return resized(module, {size: smaller(size) for size in sizes})

    return Cut("sizes", reducible_sizes, apply)


SIZES = tuple(map(_cut, SMALLER))
