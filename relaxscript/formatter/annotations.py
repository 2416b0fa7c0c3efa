"""Removes the annotations of Relax bindings that inference gives back, for `fmt --no-types`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from relaxscript.formatter.lines import overlaps, protected
from relaxscript.ir import Binding, Expr, FloatImm, Function, If, IntImm, Module
from relaxscript.ir.arith import dims
from relaxscript.ir.sizes import sizes_of
from relaxscript.ir.traversal import walk
from relaxscript.parser import Analysis
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.lalr import parse_file
from relaxscript.printer.relax import needs_annotation


def without_inferable_types(analysis: Analysis) -> str:
    text = analysis.source.text
    kept = protected(text)
    parts, position = list[str](), 0
    for start, end in _inferable(analysis):
        if text.find("#", start, end) < 0 and not overlaps(kept, start, end):
            parts.append(text[position:start])
            position = end
    return " = ".join([*parts, text[position:]])


def _inferable(analysis: Analysis) -> Iterator[tuple[int, int]]:
    """The offsets from the name to the value of each binding that needs no annotation, in order."""
    text = analysis.source.text
    # A line in a macro makes a binding each time that the macro is called.
    made: defaultdict[int, list[tuple[Expr, bool]]] = defaultdict(list)
    for function in analysis.module.functions.values():
        if isinstance(function, Function):
            with dims.assuming(sizes_of(function)):
                for start, value, is_needed in _bindings(function, analysis.module):
                    made[start].append((value, is_needed))
    for node in _annotated(parse_file(analysis.source, [])[0]):
        start, end = node.target.end, node.value.start
        # A plain number is a tensor, unless its annotation says that it is a scalar.
        is_plain = not text.startswith(("R.", "T."), end)
        needs = [
            is_needed or (is_plain and isinstance(value, IntImm | FloatImm))
            for value, is_needed in made[node.target.start]
        ]
        if needs and not any(needs):
            yield start, end


def _bindings(function: Function, module: Module) -> Iterator[tuple[int, Expr, bool]]:
    """Where each variable is bound, its value, and whether its type needs stating."""
    for node in walk(function):
        if isinstance(node, Binding) and node.var.span and not isinstance(node.value, If):
            yield node.var.span.start, node.value, needs_annotation(node, module.functions)
        elif isinstance(node, If):
            # A branch that ends with `y = x` keeps no binding for that line, only its place.
            for body in node.then, node.otherwise:
                if body.span:
                    yield body.span.start, body.result, False


def _annotated(block: Iterable[s.Statement]) -> Iterator[s.Assign]:
    for node in block:
        if isinstance(node, s.Assign) and node.annotation:
            yield node
        elif isinstance(node, s.Definition | s.Class | s.With | s.Loop | s.If):
            yield from _annotated(node.body)
            if isinstance(node, s.If) and node.otherwise:
                yield from _annotated(node.otherwise.body)
