"""Cuts within kernels."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from relaxscript.analysis.regions import deduce
from relaxscript.debug.reduction.functions import with_functions
from relaxscript.debug.reduction.shrinking import Cut
from relaxscript.ir import IntImm, Module, Node, PrimExpr, PrimOp, tir
from relaxscript.ir.traversal import rewrite, walk

_NOTHING = (tir.Evaluate(IntImm(0, "int32")),)
_DEFINITIONS = tir.Let | tir.Allocate | tir.Declare | tir.Describe | tir.Match
# What takes the place of a statement, given the original and the same with its insides edited.
_Edit = Callable[[Any, Any], tir.Body]


def kernels(module: Module) -> list[tir.PrimFunc]:
    return [function for function in module.functions.values() if isinstance(function, tir.PrimFunc)]


def _edited(body: tir.Body, edit: _Edit) -> tir.Body:
    return tuple(new for statement in body for new in edit(statement, _with_edited_parts(statement, edit)))


def _with_edited_parts(statement: Any, edit: _Edit) -> Any:
    parts = {}
    for name in "allocations", "matches", "init", "body", "then", "otherwise":
        if (old := getattr(statement, name, None)) and (new := _edited(old, edit)) != old:
            parts[name] = new or {"init": None, "body": _NOTHING, "then": _NOTHING}.get(name, ())
    if not parts:
        return statement
    changed = replace(statement, **parts)
    if isinstance(changed, tir.Block) and (changed.reads or changed.writes):
        reads, writes = deduce(changed.axes, changed.allocations, changed.matches, changed.init, changed.body)
        return replace(changed, reads=reads, writes=writes)
    return changed


def _each_kernel(module: Module, edit: _Edit) -> Module:
    return with_functions(module, *(_with_edited_parts(kernel, edit) for kernel in kernels(module)))


def _statements(module: Module) -> Iterator[Any]:
    """All but the root blocks."""
    for kernel in kernels(module):
        root = kernel.body[0] if len(kernel.body) == 1 and isinstance(kernel.body[0], tir.Block) else None
        yield from (statement for statement in tir.statements(kernel.body) if statement is not root)


def _removable(module: Module) -> list[Any]:
    """The statements to try removing.

    The only statement of a loop is skipped, since the loop itself is tried.
    """
    bodies = (s.body for s in _statements(module) if isinstance(s, tir.For | tir.Launch | tir.Attr))
    alone = {body[0] for body in bodies if len(body) == 1}
    return [s for s in _statements(module) if s not in alone and not isinstance(s, _DEFINITIONS)]


def _remove(module: Module, removed: Collection[Any]) -> Module:
    return _each_kernel(module, lambda old, new: () if old in removed else (new,))


def _unused_definitions(module: Module) -> list[Any]:
    """The definitions whose variable is never used. The walk meets such a variable only once."""
    seen, repeated = set[Node](), set[Node]()
    for node in walk([kernel.body for kernel in kernels(module)]):
        (repeated if node in seen else seen).add(node)
    definitions = (s for s in _statements(module) if isinstance(s, _DEFINITIONS))
    return [s for s in definitions if (s.var if isinstance(s, tir.Let) else s.buffer) not in repeated]


def _wrappers(module: Module) -> list[Any]:
    return [s for s in _statements(module) if isinstance(s, tir.For | tir.If | tir.While | tir.Attr)]


def _unwrap(module: Module, removed: Collection[Any]) -> Module:
    """Replace a loop by its first iteration, and an `if` by its first branch."""

    def edit(old: Any, new: Any) -> Any:
        if old not in removed:
            return (new,)
        if isinstance(new, tir.For):
            return rewrite(new.body, lambda node: new.start if node is new.var else None)
        return new.then if isinstance(new, tir.If) else new.body

    return _each_kernel(module, edit)


def _operations(value: PrimExpr) -> Iterator[tuple[PrimOp, PrimExpr]]:
    """Each operation outside indices, with each operand that could stand in its place."""
    if isinstance(value, PrimOp):
        operands = [arg for arg in value.args if isinstance(arg, PrimExpr)]
        yield from ((value, operand) for operand in operands if operand.dtype == value.dtype)
        for operand in operands:
            yield from _operations(operand)


def _stored_operations(module: Module) -> list[tuple[PrimOp, PrimExpr]]:
    return [site for s in _statements(module) if isinstance(s, tir.Store) for site in _operations(s.value)]


def _keep_operands(module: Module, sites: Collection[tuple[PrimOp, PrimExpr]]) -> Module:
    def change(node: Node) -> Any:
        kept = [arg for arg in node.args if (node, arg) in sites] if isinstance(node, PrimOp) else []
        return rewrite(kept[0], change) if kept else None

    return _each_kernel(
        module, lambda old, new: (rewrite(new, change) if isinstance(new, tir.Store) else new,)
    )


STATEMENTS = Cut("statements", _removable, _remove)
DEFINITIONS = Cut("statements", _unused_definitions, _remove)
WRAPPERS = Cut("loops and conditions", _wrappers, _unwrap)
OPERATIONS = Cut("expressions", _stored_operations, _keep_operands)
CUTS = (STATEMENTS, DEFINITIONS, WRAPPERS, OPERATIONS)
