"""Cuts within Relax functions."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from relaxscript.analysis.call_graph import all_bindings, module_bindings, relax_functions
from relaxscript.debug.reduction.functions import (
    reachable_part,
    uncalled,
    with_functions,
    with_params,
)
from relaxscript.debug.reduction.shrinking import Cut
from relaxscript.ir import ANY, VOID, Binding, Block, Body, Constant, Expr, Function, If, Module, Tuple, Var
from relaxscript.ir.traversal import rewrite, variables_in, walk
from relaxscript.transform.graph.substitution import substitute

# What takes the place of a binding.
Edit = Callable[[Binding], Iterable[Binding]]


def edited(body: Body, edit: Edit, result: Expr | None = None, nested: bool = True) -> Body:
    """A body with each binding edited. `nested` includes those of branches and local functions."""

    def entered(binding: Binding) -> Binding:
        value = binding.value
        if isinstance(value, If):
            value = replace(value, then=edited(value.then, edit), otherwise=edited(value.otherwise, edit))
        elif isinstance(value, Function):
            value = replace(value, body=edited(value.body, edit))
        return replace(binding, value=value)

    flat = [
        (block.dataflow, entered(new) if nested else new)
        for block in body.blocks
        for b in block.bindings
        for new in edit(b)
    ]
    result = body.result if result is None else result
    runs = [(kind, tuple(item[1] for item in run)) for kind, run in groupby(flat, lambda item: item[0])]
    used_later, blocks = set(variables_in(result)), list[Block]()
    for dataflow, bindings in reversed(runs):
        outputs = tuple(binding.var for binding in bindings if dataflow and binding.var in used_later)
        blocks.append(Block(dataflow, bindings, outputs))
        used_later.update(variables_in(bindings))
    return replace(body, blocks=tuple(reversed(blocks)), result=result)


def as_result(values: Sequence[Expr]) -> Expr:
    return values[0] if len(values) == 1 else Tuple(tuple(values))


def _each_function(module: Module, change: Callable[[Function], Function]) -> Module:
    """Change every Relax function, and drop the functions that are then no longer called."""
    return reachable_part(
        with_functions(module, *map(change, relax_functions(module).values())), uncalled(module)
    )


def _remove_bindings(module: Module, removed: Collection[Binding]) -> Module:
    """Remove bindings.

    One that is still used becomes a parameter, and a value left without users is returned.
    """

    def change(function: Function) -> Any:
        gone = [binding for binding in all_bindings(function.body) if binding in removed]
        if not gone:
            return function

        def edit(binding: Binding) -> list[Binding]:
            return [] if binding in removed else [binding]

        kept = [binding for binding in function.body.bindings if binding not in removed]
        result = function.body.result
        if not {binding.var for binding in gone}.isdisjoint(variables_in(result)):
            operands = set(variables_in([binding.value for binding in kept]))
            ends = [b.var for b in kept if b.var not in operands and b.var.ty is not VOID]
            # A call that writes to its arguments has no result, so fall back on the last tensor that was
            # bound.
            result = as_result(ends or [b.var for b in kept if b.var.ty is not VOID][-1:])
        body = edited(function.body, edit, result)
        used = set(variables_in(body))
        params = [*function.params, *(binding.var for binding in gone if binding.var in used)]
        return with_params(replace(function, body=body, ret=ANY), params)

    return _each_function(module, change)


def _like_operand(binding: Binding) -> Var | None:
    operands = () if isinstance(binding.value, If | Function) else walk(binding.value)
    return next((node for node in operands if isinstance(node, Var) and node.ty is binding.var.ty), None)


def _bypass(module: Module, removed: Collection[Binding]) -> Module:
    """Replace each removed binding by an operand of the same type, so that a chain stays connected."""

    def change(function: Function) -> Function:
        leaves: dict[Var, Expr] = {}
        for binding in all_bindings(function.body):
            if binding in removed and (operand := _like_operand(binding)):
                leaves[binding.var] = leaves.get(operand, operand)
        body = substitute(edited(function.body, lambda b: [] if b in removed else [b]), leaves)
        return replace(function, body=edited(body, lambda binding: [binding])) if leaves else function

    return _each_function(module, change)


def _branches(module: Module) -> list[Body]:
    choices = [binding.value for binding in module_bindings(module) if isinstance(binding.value, If)]
    return [choice.then for choice in choices] + [choice.otherwise for choice in choices]


def _remove_branches(module: Module, removed: Collection[Body]) -> Module:
    def edit(binding: Binding) -> list[Binding]:
        choice = binding.value
        if not isinstance(choice, If) or not (choice.then in removed or choice.otherwise in removed):
            return [binding]
        kept = choice.otherwise if choice.then in removed else choice.then
        return [*kept.bindings, replace(binding, value=kept.result)]

    return _each_function(module, lambda function: replace(function, body=edited(function.body, edit)))


def tensor_constants(function: Function) -> list[Constant]:
    return list(dict.fromkeys(n for n in walk(function.body) if isinstance(n, Constant) and n.ty.ndim))


def _constants_as_params(module: Module, constants: Collection[Constant]) -> Module:
    def change(function: Function) -> Any:
        params = {c: Var("constant", c.ty) for c in tensor_constants(function) if c in constants}
        body = rewrite(function.body, params.get)  # type: ignore[arg-type]
        return with_params(replace(function, body=body), (*function.params, *params.values()))

    return _each_function(module, change)


BINDINGS = Cut("bindings", module_bindings, _remove_bindings)
BYPASSES = Cut[Module](
    "bindings", lambda module: list(filter(_like_operand, module_bindings(module))), _bypass
)
BRANCHES = Cut("branches", _branches, _remove_branches)
CONSTANTS = Cut[Module](
    "constants",
    lambda module: [constant for f in relax_functions(module).values() for constant in tensor_constants(f)],
    _constants_as_params,
)
