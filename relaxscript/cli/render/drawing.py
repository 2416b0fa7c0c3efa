"""Relax functions as a Graphviz graph."""

from typing import Any

import graphviz

from relaxscript.cli.render.summaries import brief, callee, operation
from relaxscript.escaping import printable
from relaxscript.ir import Body, Call, Constant, Expr, Function, If, OmittedConstant, Var
from relaxscript.ir.traversal import walk

_LABEL_WIDTH = 60
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_OP = {"shape": "box", "style": "rounded,filled", "fillcolor": "#dbeafe", "color": "#1e40af"}
_SMALL = {"style": "filled", "fontsize": "9", "color": "#9ca3af"}
_INPUT = _SMALL | {"fillcolor": "#f3f4f6"}
_CONSTANT = _SMALL | {"fillcolor": "#fef9c3"}
_PLUMBING = {"fillcolor": "white", "fontsize": "9"}
_CALL = {"fillcolor": "#ede9fe", "color": "#5b21b6"}
_RESULT = {"fillcolor": "#dcfce7", "color": "#166534"}


class Drawing:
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
        # Edges are added outside every cluster, or Graphviz would move both of their ends into it.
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
    """Escape a label, since Graphviz reads backslashes, entities and an enclosing `<>` as markup."""
    cut = (line if len(line) <= _LABEL_WIDTH else f"{line[: _LABEL_WIDTH - 3]}..." for line in lines)
    escaped = (graphviz.escape(printable(line)).replace("&", "&amp;") for line in cut)
    return str(graphviz.nohtml("\\n".join(escaped)))
