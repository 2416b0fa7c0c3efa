"""Editing functions as graphs, and the passes that stand on that.

A pass takes a module or a function, and gives a new one that computes the same results.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript.diagnostics import fault, suggest
from relaxscript.ir import Comments
from relaxscript.ir.text import describe
from relaxscript.transform.graph.editing import Graph
from relaxscript.transform.passes.convert_layout import check_layouts, convert_layout
from relaxscript.transform.passes.dead_code import dead_code
from relaxscript.transform.passes.fold_constants import fold_constants
from relaxscript.transform.passes.program import Program, with_function

__all__ = [
    "Comments",
    "Graph",
    "apply",
    "convert_layout",
    "dead_code",
    "find",
    "fold_constants",
    "with_function",
]

_PASSES: dict[str, Callable[..., Any]] = {
    "dead-code": dead_code,
    "fold-constants": fold_constants,
    "convert-layout": convert_layout,
}


def find(text: str) -> Callable[[Any], Any]:
    """The pass that the command line spells so: `dead-code`, `convert-layout=NHWC`."""
    name, equals, argument = text.partition("=")
    if name not in _PASSES:
        hint = suggest(name, _PASSES) or f"expected one of {', '.join(_PASSES)}"
        raise fault("unknown-pass", f"there is no pass {describe(name)}", help=hint)
    if _PASSES[name] is not convert_layout:
        if equals:
            raise fault("bad-argument", f"the pass `{name}` takes no argument, found {describe(argument)}")
        return _PASSES[name]
    if not argument:
        raise fault("bad-argument", f"the pass `{name}` needs a layout, as in {name}=NHWC")
    layout, comma, kernel_layout = argument.partition(",")
    check_layouts(layout, kernel_layout if comma else None)
    return partial(_PASSES[name], layout=layout, kernel_layout=kernel_layout or None)


def apply(program: Program, *passes: str) -> Program:
    """Run passes in order, by their names on the command line."""
    for run in list(map(find, passes)):
        program = run(program)
    return program
