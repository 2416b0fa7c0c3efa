"""What all passes share."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from relaxscript.analysis.effects import Effects
from relaxscript.diagnostics import fault
from relaxscript.ir import Function, GlobalVar, Layout, Module, subtyping
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.traversal import walk
from relaxscript.transform.graph.editing import Graph

Program = TypeVar("Program", Module, Function)


def as_module(program: Module | Function) -> Module:
    if isinstance(program, Function):
        return Module({program.name: program}, layout=Layout(None))
    if not isinstance(program, Module):
        raise fault("bad-argument", f"expected a module or a Relax function, found {type(program).__name__}")
    return program


def each_function(program: Program, edit: Callable[[Graph, Function, Effects], None]) -> Program:
    """The program with the graph of each Relax function edited, which must keep its type."""
    module = as_module(program)
    effects = Effects(module)

    def edited(function: Function) -> Function:
        graph = Graph(function)
        edit(graph, function, effects)
        return graph.function()

    if isinstance(program, Function):
        return edited(program)
    functions = {name: edited(f) if isinstance(f, Function) else f for name, f in module.functions.items()}
    return replace(module, functions=functions)


def with_function(module: Module, function: Function) -> Module:
    """The module with the function of this name replaced or added. Callers need its type to stay."""
    name, old = function.name, module.functions.get(function.name)
    if old and subtyping.fit(old.ty, function.ty) is not Fit.ALWAYS:
        for caller, other in (*module.functions.items(), (name, function)):
            if other is not old and any(isinstance(n, GlobalVar) and n.name == name for n in walk(other)):
                message = f"`{caller}` uses `{name}` as {old.ty}, but it is now {function.ty}"
                raise fault("type-mismatch", message, function.span, help="add it under another name")
    return replace(module, functions={**module.functions, name: function})
