"""The pass `dead-code`."""

from relaxscript.analysis.call_graph import CallGraph, relax_functions
from relaxscript.analysis.effects import Effects
from relaxscript.ir import ExternFunc, Function, Module
from relaxscript.transform.graph.editing import Graph
from relaxscript.transform.passes.program import Program, each_function


def dead_code(program: Program) -> Program:
    """Remove the bindings that nothing uses, and the private functions and kernels that nothing reaches.

    Effects, in-place ops, and match_casts that check something or define a dimension stay.
    """
    program = each_function(program, _remove_unused)
    if isinstance(program, Function):
        return program
    return _reachable_part(program)


def _remove_unused(graph: Graph, function: Function, effects: Effects) -> None:
    for binding in reversed(graph.bindings()):
        # Bindings inside a removed branch or local function are already gone.
        if binding.var in graph and not graph.is_used(binding) and not effects.must_run(binding.value):
            graph.remove(binding)


def _reachable_part(module: Module) -> Module:
    functions = module.functions
    roots = [name for name, f in functions.items() if isinstance(f, ExternFunc) or not f.private]
    relax = list(relax_functions(module))
    if set(relax).isdisjoint(roots):
        # With no public function to start from, any might be the one that is wanted.
        roots += relax or functions
    calls = CallGraph(module)
    return calls.reachable_part([*roots, "main", *calls.references(module.attrs)])
