"""Putting values in the place of variables, in expressions and in the types that they hold."""

from collections.abc import Mapping
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, Node, PrimExpr, PrimOp, ShapeExpr, SymVar, Type, Var, subtyping
from relaxscript.ir.arith import dims
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import rewrite


def substitute(root: Any, leaves: Mapping[Var, Expr]) -> Any:
    """`root` with these variables replaced. The types of calls are not inferred again."""

    def change(node: Node) -> Node | None:
        if isinstance(node, Var):
            return leaves.get(node)
        if isinstance(node, Type):
            return subtyping.substitute(node, _as_sizes(leaves)) if node.variables else node
        if isinstance(node, ShapeExpr):
            return ShapeExpr(tuple(dims.substitute(dim, _as_sizes(leaves)) for dim in node.values))
        return dims.substitute_scalar(node, _as_sizes(leaves)) if isinstance(node, PrimOp) else None

    return rewrite(root, change) if leaves else root


def _as_sizes(leaves: Mapping[Var, Expr]) -> dict[Var, Any]:
    sizes: dict[Var, Any] = {}
    for var, leaf in leaves.items():
        if isinstance(var, SymVar) and not (isinstance(leaf, PrimExpr) and leaf.ty is var.ty):
            raise fault("type-mismatch", f"expected {var.ty} for `{var.name}`, found {describe(leaf)}")
        if isinstance(leaf, ShapeExpr | Var | PrimExpr):
            sizes[var] = leaf.values if isinstance(leaf, ShapeExpr) else leaf
    return sizes


def same_type(a: Type, b: Type) -> bool:
    """Whether they differ at most in the spelling of dimensions."""
    if a is b:
        return True
    only_dimensions = all(isinstance(var, SymVar) for var in (*a.variables, *b.variables))
    return only_dimensions and subtyping.fit(a, b) is subtyping.fit(b, a) is Fit.ALWAYS
