"""Relax functions as a Graphviz graph."""

from collections import Counter
from typing import Any

import graphviz

from relaxscript.analysis.call_graph import relax_functions
from relaxscript.analysis.effects import Effects
from relaxscript.diagnostics import fault, suggest
from relaxscript.drawing.flow import Box, Flow, Group
from relaxscript.drawing.folding import Repeat, find_repeats
from relaxscript.escaping import printable
from relaxscript.ir import Module

_LABEL_WIDTH = 60
# An input with more users is drawn beside each of them, since long arrows are ugly and slow to lay out.
_USERS_OF_ONE_BOX = 4
_UNUSED_SHOWN = 4
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_OP = {"shape": "box", "style": "rounded,filled", "fillcolor": "#dbeafe", "color": "#1e40af"}
_SMALL = {"style": "filled", "fontsize": "9", "color": "#9ca3af"}
_STYLES = {
    "op": {},
    "input": _SMALL | {"fillcolor": "#f3f4f6"},
    "constant": _SMALL | {"fillcolor": "#fef9c3"},
    "plumbing": {"fillcolor": "white", "fontsize": "9"},
    "call": {"fillcolor": "#ede9fe", "color": "#5b21b6"},
    "result": {"fillcolor": "#dcfce7", "color": "#166534"},
}
_GROUP = {"labeljust": "l", "color": "#d1d5db", "style": "rounded"}
_LAYER = {"color": "#b45309", "fontcolor": "#b45309", "fontsize": "16", "bgcolor": "#fffbeb", "penwidth": "2"}
_TO_NEXT_LAYER = {"style": "dashed", "color": "#b45309", "fontcolor": "#b45309", "constraint": "false"}


def draw(module: Module, function: str | None = None, fold: bool = True) -> graphviz.Digraph:
    """The dataflow graph of one Relax function, or of all. A notebook shows it as a picture.

    fold: whether layers that repeat are drawn once.
    """
    return Drawing(module, function, fold).graph


class Drawing:
    def __init__(self, module: Module, function: str | None, fold: bool) -> None:
        functions = relax_functions(module)
        if function is not None and function not in functions:
            message = f"there is no Relax function `{function}`"
            raise fault("unknown-function", message, help=suggest(function, functions))
        self.graph = graphviz.Digraph(
            graph_attr=_FONT | {"ranksep": "0.3", "nodesep": "0.15", "ordering": "in"},
            node_attr=_FONT | _OP | {"margin": "0.1,0.04", "height": "0.25"},
            edge_attr=_FONT | {"color": "#4b5563", "arrowsize": "0.6", "fontsize": "9"},
        )
        self.count, self._fold = 0, fold
        self._repeats: dict[Group, list[Repeat]] = {}
        # For a box of a later layer, its twin in the first, which is drawn in its place.
        self._twins: dict[Box, Box] = {}
        # For a box of a first layer, its twins in the later ones.
        self._copies: dict[Box, list[Box]] = {}
        self._layers: dict[Box, Repeat] = {}
        self._carriers: dict[tuple[Box, Box], Box] = {}
        self._nodes: dict[Box, str] = {}
        self._edges: list[tuple[Box | str, Box, str | None, dict[str, str]]] = []
        effects = Effects(module)
        for name in functions if function is None else [function]:
            self._function(Flow(effects, name, functions[name]))
        # Edges are added outside every cluster, or Graphviz would move both of their ends into it.
        for tail, head, label, style in self._edges:
            start = tail if isinstance(tail, str) else self._nodes[self._twins.get(tail, tail)]
            self.graph.edge(start, self._nodes[head], label, **style)

    def _function(self, flow: Flow) -> None:
        boxes = list(flow.group.all_boxes())
        for group in (flow.group, *(group for box in boxes for group in box.groups)) if self._fold else ():
            self._repeats[group] = find_repeats(group.boxes)
            for repeat in self._repeats[group]:
                for first in range(repeat.start, repeat.start + repeat.period):
                    box, *copies = group.boxes[first : repeat.end : repeat.period]
                    self._copies[box], self._layers[box] = copies, repeat
                    self._twins.update(dict.fromkeys(copies, box))
        self._users = Counter(source for box in boxes if box not in self._twins for source, _ in box.sources)
        used = {source for box in boxes for source, _ in box.sources if source.is_given}
        pending = list(used)
        for box in pending:
            pending += (whole for whole, _ in box.sources)
        used.update(pending)
        unused = [param for param in flow.params if param not in used]
        with self._cluster(self.graph, flow.group.title) as graph:
            self._outermost = graph
            many = [[f"{len(unused):,} more inputs"]]
            for lines in many if len(unused) > _UNUSED_SHOWN else [param.lines for param in unused]:
                self._node(graph, lines, "input")
            self._group(graph, flow.group)

    def _group(self, graph: Any, group: Group) -> None:
        position = 0
        for repeat in self._repeats.get(group, ()):
            for box in group.boxes[position : repeat.start]:
                self._box(graph, box)
            with self._cluster(graph, f"{repeat.times:,} times", _LAYER) as layer:
                for box in group.boxes[repeat.start : repeat.start + repeat.period]:
                    self._box(layer, box)
            position = repeat.end
        for box in group.boxes[position:]:
            self._box(graph, box)

    def _box(self, graph: Any, box: Box) -> None:
        for group in box.groups:
            with self._cluster(graph, group.title) as inner:
                self._group(inner, group)
        for position, (source, label) in enumerate(box.sources):
            later = [copy.sources[position][0] for copy in self._copies.get(box, ())]
            if later and later[0] is not source and self._layers.get(later[0]) is self._layers[box]:
                tail: Box | str = self._carried(graph, source, later[0])
            else:
                tail = self._given(graph, source, len({*later} - {source})) if source.is_given else source
                # Later layers may each use a value of their own from outside.
                drawn = (other for other in dict.fromkeys(later) if other not in self._twins)
                self._edges += [(o, box, label, {}) for o in drawn if o is not source and not o.is_given]
            self._edges.append((tail, box, label, {}))
        self._nodes[box] = self._node(graph, box.lines, box.kind)

    def _carried(self, graph: Any, initial: Box, following: Box) -> Box:
        """A box for the value that is carried from layer to layer, starting as `initial`."""
        if (initial, following) not in self._carriers:
            self._carriers[initial, following] = box = Box("plumbing", ["input of the layer"])
            self._nodes[box] = self._node(graph, box.lines, box.kind)
            self._edges.append(
                (self._given(graph, initial, 0) if initial.is_given else initial, box, "first", {})
            )
            self._edges.append((following, box, "next", _TO_NEXT_LAYER))
        return self._carriers[initial, following]

    def _given(self, graph: Any, box: Box, others: int) -> str:
        """The node of an input or a constant. Later layers have `others` in its place."""
        if others and (box.kind == "input" or len(box.lines) > 1):
            return self._node(graph, [*box.lines, f"and {others:,} more, for the later layers"], box.kind)
        if self._users[box] > _USERS_OF_ONE_BOX or box.kind == "constant" and self._users[box] == 1:
            return self._node(graph, box.lines, box.kind)
        if box not in self._nodes:
            self._nodes[box] = self._node(self._outermost, box.lines, box.kind)
        return self._nodes[box]

    def _node(self, graph: Any, lines: list[str], kind: str) -> str:
        self.count += 1
        graph.node(f"n{self.count}", _label(lines), **_STYLES[kind])
        return f"n{self.count}"

    def _cluster(self, graph: Any, title: str, style: dict[str, str] | None = None) -> Any:
        self.count += 1
        attributes = _GROUP | {"label": _label([title])} | (style or {})
        return graph.subgraph(name=f"cluster_{self.count}", graph_attr=attributes)


def _label(lines: list[str]) -> str:
    """Escape a label, since Graphviz reads backslashes, entities and an enclosing `<>` as markup."""
    cut = (line if len(line) <= _LABEL_WIDTH else f"{line[: _LABEL_WIDTH - 3]}..." for line in lines)
    escaped = (graphviz.escape(printable(line)).replace("&", "&amp;") for line in cut)
    return str(graphviz.nohtml("\\n".join(escaped)))
