"""Applying an edit to each function of a program, and putting a function back into its module."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from relaxscript.analysis.effects import Effects
from relaxscript.compare import structural_equal
from relaxscript.diagnostics import fault
from relaxscript.ir import ExternFunc, Function, GlobalVar, Layout, Module, subtyping
from relaxscript.ir.subtyping import Fit
from relaxscript.ir.tir import PrimFunc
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


def with_function(module: Module, function: Function | PrimFunc) -> Module:
    """The module with this function or kernel added or replaced. Its callers need its type to stay."""
    name, old = function.name, module.functions.get(function.name)
    if old and not _can_replace(old, function):
        for caller, other in (*module.functions.items(), (name, function)):
            if other is not old and any(isinstance(n, GlobalVar) and n.name == name for n in walk(other)):
                message = f"`{caller}` uses `{name}` as {old.ty}, but it is now {function.ty}"
                raise fault("type-mismatch", message, function.span, help="add it under another name")
    return replace(module, functions={**module.functions, name: function})


def _can_replace(old: Function | PrimFunc | ExternFunc, new: Function | PrimFunc) -> bool:
    if subtyping.fit(old.ty, new.ty) is Fit.ALWAYS:
        return True
    # A kernel's type does not show its int32 sizes or scalar parameters, so kernels are compared by
    # signature.
    if not (isinstance(old, PrimFunc) and isinstance(new, PrimFunc)) or old.ty.pure > new.ty.pure:
        return False
    return structural_equal(*(PrimFunc("", kernel.params, (), kernel.ret) for kernel in (old, new)))
