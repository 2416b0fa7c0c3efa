"""`relaxscript graph`."""

import os
from typing import Any

import click
import graphviz

from relaxscript.atomic import replacing
from relaxscript.cli import files, terminal
from relaxscript.cli.summaries import brief, callee, operation
from relaxscript.diagnostics import fault
from relaxscript.harmless import printable
from relaxscript.ir import Body, Call, Constant, Expr, Function, If, OmittedConstant, Var
from relaxscript.ir.traversal import walk

_FORMATS = {".svg": "svg", ".png": "png", ".dot": None, ".gv": None}
# Graphviz takes minutes to lay out more, and nobody could read the picture.
_NODES_IN_A_PICTURE = 5_000
_LABEL_WIDTH = 60
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_OP = {"shape": "box", "style": "rounded,filled", "fillcolor": "#dbeafe", "color": "#1e40af"}
_SMALL = {"style": "filled", "fontsize": "9", "color": "#9ca3af"}
_INPUT = _SMALL | {"fillcolor": "#f3f4f6"}
_CONSTANT = _SMALL | {"fillcolor": "#fef9c3"}
_PLUMBING = {"fillcolor": "white", "fontsize": "9"}
_CALL = {"fillcolor": "#ede9fe", "color": "#5b21b6"}
_RESULT = {"fillcolor": "#dcfce7", "color": "#166534"}
_INSTALL = "install it with `apt install graphviz`, `brew install graphviz` or `winget install graphviz`"


@click.command("graph")
@click.argument("path", metavar="FILE", type=click.Path(readable=False))
@click.option("--function", "-f", "name", metavar="NAME", help="Draw this function alone.")
@click.option("--output", "-o", type=click.Path(dir_okay=False), help="Write a .svg, .png or .dot file.")
def command(path: str, name: str | None, output: str | None) -> None:
    """Draw the dataflow graph of each Relax function, with its ops and shapes.

    Without --output, it goes to stdout as DOT. SVG and PNG need Graphviz.
    """
    suffix = os.path.splitext(output)[1].lower() if output else ".dot"
    if output:
        files.protect(output, [path])
    if suffix not in _FORMATS:
        raise click.UsageError("expected --output to end in .svg, .png or .dot")
    module = files.load(path).module
    functions = {key: value for key, value in module.functions.items() if isinstance(value, Function)}
    if name is not None and name not in functions:
        raise click.UsageError(terminal.unknown("Relax function", name, functions))
    if not functions:
        raise fault("unknown-function", f"{files.name_of(path)} has no Relax function to draw")
    drawing = _Drawing(functions if name is None else {name: functions[name]})
    if output is None:
        return terminal.emit(drawing.graph.source)
    form = _FORMATS[suffix]
    content = _picture(drawing, form) if form else drawing.graph.source.encode()
    with replacing(output) as file:
        file.write(content)
    return None


def _picture(drawing: "_Drawing", form: str) -> bytes:
    if drawing.count > _NODES_IN_A_PICTURE:
        message = f"a picture of {drawing.count:,} nodes is past the limit of {_NODES_IN_A_PICTURE:,}"
        raise fault("limit", message, help="choose one function with --function, or write DOT")
    try:
        return bytes(drawing.graph.pipe(format=form, quiet=True))
    except graphviz.ExecutableNotFound:
        message = f"{form.upper()} needs Graphviz, whose `dot` program is not on the PATH"
        raise fault("missing-graphviz", message, help=_INSTALL) from None
    except graphviz.CalledProcessError as error:
        raise fault("system-error", f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None


class _Drawing:
    def __init__(self, functions: dict[str, Function]) -> None:
        self.graph = graphviz.Digraph(
            graph_attr=_FONT | {"ranksep": "0.3", "nodesep": "0.15", "ordering": "in"},
            node_attr=_FONT | _OP | {"margin": "0.1,0.04", "height": "0.25"},
            edge_attr=_FONT | {"color": "#4b5563", "arrowsize": "0.6", "fontsize": "9"},
        )
        self.count = 0
        self.nodes: dict[Var, str] = {}
        self.edges: list[tuple[str, str, str | None]] = []
        for name, function in functions.items():
            self._function(self.graph, name, function)
        # Outside any cluster, or an edge would pull its other end in.
        for tail, head, label in self.edges:
            self.graph.edge(tail, head, label)

    def _function(self, graph: Any, name: str, function: Function) -> str:
        with self._cluster(graph, name) as inner:
            for param in function.params:
                self.nodes[param] = self._node(inner, [param.name, brief(param.ty)], _INPUT)
            self._body(inner, function.body)
            result = self._node(inner, ["return", brief(function.ret)], _RESULT)
            self._connect(inner, function.body.result, result)
        return result

    def _body(self, graph: Any, body: Body) -> None:
        for binding in body.bindings:
            var, value = binding.var, binding.value
            if isinstance(value, Function):
                self.nodes[var] = self._function(graph, var.name, value)
                continue
            if isinstance(value, Var) and value in self.nodes:
                self.nodes[var] = self.nodes[value]
                continue
            typed = f"{var.name}: {brief(var.ty)}" if var.name else brief(var.ty)
            self.nodes[var] = node = self._node(graph, [operation(value), typed], _style(value))
            if isinstance(value, If):
                self._connect(graph, value.condition, node, "condition")
                for label, branch in (("then", value.then), ("else", value.otherwise)):
                    with self._cluster(graph, label) as inner:
                        self._body(inner, branch)
                        self._connect(inner, branch.result, node, label)
            elif not isinstance(value, Constant | OmittedConstant):
                self._connect(graph, value, node)

    def _connect(self, graph: Any, value: Expr, head: str, label: str | None = None) -> None:
        for part in walk(value):
            if isinstance(part, Var) and part in self.nodes:
                self.edges.append((self.nodes[part], head, label))
            elif isinstance(part, Constant | OmittedConstant):
                scalar = isinstance(part, Constant) and part.ty.ndim == 0
                lines = [part.script()] if scalar else ["constant", brief(part.ty)]
                self.edges.append((self._node(graph, lines, _CONSTANT), head, label))

    def _node(self, graph: Any, lines: list[str], style: dict[str, str]) -> str:
        self.count += 1
        graph.node(f"n{self.count}", _label(lines), **style)
        return f"n{self.count}"

    def _cluster(self, graph: Any, title: str) -> Any:
        self.count += 1
        style = {"label": _label([title]), "labeljust": "l", "color": "#d1d5db", "style": "rounded"}
        return graph.subgraph(name=f"cluster_{self.count}", graph_attr=style)


def _style(value: Expr) -> dict[str, str]:
    if isinstance(value, Constant | OmittedConstant):
        return _CONSTANT
    return _CALL if callee(value) else {} if isinstance(value, Call) else _PLUMBING


def _label(lines: list[str]) -> str:
    """Graphviz reads backslashes, entities and a label within `<>` as markup."""
    cut = (line if len(line) <= _LABEL_WIDTH else f"{line[: _LABEL_WIDTH - 3]}..." for line in lines)
    escaped = (graphviz.escape(printable(line)).replace("&", "&amp;") for line in cut)
    return str(graphviz.nohtml("\\n".join(escaped)))
