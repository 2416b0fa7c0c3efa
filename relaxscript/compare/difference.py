"""The first difference between any two nodes, and its place in both sources.

This is for proofs of round trips and upgrades. `differ` explains every change between modules to a user.
"""

import re
from functools import partial
from itertools import islice, takewhile
from operator import ne
from typing import Any, NamedTuple

from relaxscript.compare.equality import ABSENT, Step, first_difference
from relaxscript.diagnostics import Span
from relaxscript.ir import Binding, Block, Call, Constant, Function, Node, PrimOp, Type, Variable
from relaxscript.ir.node import roles
from relaxscript.ir.text import quote
from relaxscript.ir.traversal import walk


class Difference(NamedTuple):
    # The text of each side where they differ, and the nearest span in its source.
    left: str
    right: str
    left_span: Span | None
    right_span: Span | None


def difference(a: Any, b: Any) -> Difference | None:
    path = first_difference(a, b)
    if path is None:
        return None
    steps = _blame_cause([Step("", a, b), *reversed(path)])
    # A whole type or constant says more than the field of it that differs.
    shown = next((step for step in steps if isinstance(step.left, Type | Constant)), steps[-1])
    if len(steps) > 1 and isinstance(steps[-2].left, PrimOp) and shown is steps[-1]:
        shown = steps[-2]  # And a scalar expression says more than its operator.
    left, right = _text(shown.left), _text(shown.right)
    if left == right:
        right = f"another {right}" if isinstance(shown.left, Variable) else f"{right}, with other contents"
    return Difference(left, right, _span_of(steps, 1), _span_of(steps, 2))


def _blame_cause(steps: list[Step]) -> list[Step]:
    """The path, redirected to a call's op or attribute if that explains why the binding's type differs.

    An attribute is given by its name instead of its position.
    """
    for index, (_, a, b) in enumerate(steps[:-1]):
        if (
            isinstance(a, Binding)
            and steps[index + 1].key == "var"
            and type(a.value) is type(b.value) is Call
        ):
            for field in ("op", "attrs"):
                x, y = getattr(a.value, field), getattr(b.value, field)
                if (inner := first_difference(x, y)) is not None:
                    rest = [Step("value", a.value, b.value), Step(field, x, y), *reversed(inner)]
                    return _blame_cause(steps[: index + 1] + rest)
        if isinstance(a, Call) and steps[index + 1].key == "attrs" and len(steps) > index + 2:
            position, x, y = steps[index + 2]
            return [*steps[: index + 2], Step(a.op.attribute_names[int(position)], x, y)]
    return steps


def _span_of(steps: list[Step], side: int) -> Span | None:
    """The innermost span along the path. `side` is 1 for the left and 2 for the right."""
    span, spanned = None, 0
    for index, step in enumerate(steps):
        item: Any = step[side]
        item = item.bindings[0] if isinstance(item, Block) else item
        item = item.var if isinstance(item, Binding) else item
        defines = (
            index > 1 and (step.key == "var" or steps[index - 1].key == "params") or item is not step[side]
        )
        # The span of a variable or a callee is its definition, so search the enclosing span for this use.
        if hasattr(item, "name") and not defines and not hasattr(item, "private"):
            pattern = rf"(?<![\w.]){'R.' * (step.key == 'op')}{re.escape(item.name)}\b"
            span = _narrow_span(span, pattern, _earlier_uses(steps[spanned : index + 1], side))
        elif index and steps[index - 1].key == "attrs" and isinstance(step.key, str):
            span = _narrow_span(span, rf"\b{re.escape(step.key)}\s*=\s*(\[[^]]*\]|\([^)]*\)|[^,)]*)")
        elif getattr(item, "span", None):
            span, spanned = item.span, index
    return span


def _earlier_uses(steps: list[Step], side: int) -> int:
    """How often the item at the end of the path occurs before that place, in the node at its start."""
    earlier: list[Any] = []
    for above, step in zip(steps, steps[1:], strict=False):
        parent: Any = above[side]
        if isinstance(parent, Node):
            names = takewhile(partial(ne, step.key), (name for name, _ in roles(type(parent))))
            earlier += [getattr(parent, name) for name in names]
        elif isinstance(parent, tuple) and isinstance(step.key, int):
            earlier += parent[: step.key]
    return sum(node is steps[-1][side] for node in walk(earlier))


def _narrow_span(span: Span | None, pattern: str, skipped: int = 0) -> Span | None:
    matches = list(islice(re.finditer(pattern, span.text), skipped + 1)) if span else []
    found = matches[-1] if matches else None
    return Span(span.source, span.start + found.start(), span.start + found.end()) if span and found else span


def _text(value: Any) -> str:
    if isinstance(value, Binding):
        return f"the binding of `{value.var.name}`"
    if isinstance(value, Variable):
        return f"`{value.name}`"
    if isinstance(value, Function) or hasattr(value, "private"):
        return f"the function `{value.name}`"
    if isinstance(value, Block):
        return "a dataflow block" if value.dataflow else "bindings outside a dataflow block"
    if isinstance(value, Constant) and (text := repr(value)).startswith("metadata"):
        return f"a constant of type {value.ty}"
    if hasattr(value, "comments") and getattr(value, "span", None):  # A kernel's statement.
        text = f"`{value.span.text.splitlines()[0]}`"
    elif isinstance(value, tuple):
        text = f"[{', '.join(map(_text, value))}]"
    else:
        text = quote(value) if isinstance(value, str) else "nothing" if value is ABSENT else repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
