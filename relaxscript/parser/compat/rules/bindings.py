"""The rule for `x = value` in an old kernel, which bound a name once and is now `x: T.let = value`.

Without the annotation TVM 0.27 makes a mutable variable, which its analyses cannot see through.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from relaxscript.ir import dtypes
from relaxscript.parser.compat.rules.survey import Survey, positional, walk
from relaxscript.parser.syntax import tree as s

# The builtins whose result is named and never bound as a variable, in every release.
_NAMED = re.compile(
    r"I\.\w+|T\.(axis\.\w+|\w*[bB]uffer|alloc\w+|\w+_scalar|\w+_thread|var|handle|Bind|comm_reducer|target|Range|iter_var)"
)
_MESSAGE = "a name that is bound once now needs `T.let`"


def check_annotated(survey: Survey, binds_names: bool) -> None:
    """A pointer cannot be assigned again, so it needs `T.let` in a kernel of any age."""
    for node in survey.all(s.Assign):
        if (annotation := node.annotation) is not None:
            kind = survey.builtin(annotation.base if type(annotation) is s.Subscript else annotation)
            if kind == "T.handle" or (binds_names and kind not in ("T.let", "T.Buffer")):
                edits = survey.insert(annotation.start, "T.let["), survey.insert(annotation.end, "]")
                survey.report(node.target, _MESSAGE, *edits)


def check_plain(survey: Survey) -> None:
    containers, operands = _containers(survey), _operands(survey)

    def is_scalar(target: Any, value: Any) -> bool:
        name = s.dotted_name(target)
        if name is None or "." in name or name in containers:
            return False
        if type(value) is s.Call and (builtin := survey.builtin(value)):
            return not (_NAMED.fullmatch(builtin) or (dtypes.lookup(builtin[2:]) and not positional(value)))
        if type(value) is s.Call:
            # Whether a helper function returns a scalar can be told only from how its result is used.
            return name in operands or survey.text(value.callee).endswith((".astype", ".vload"))
        if word := s.dotted_name(value):
            return word not in containers and word != "None" and ("." not in word or name in operands)
        return type(value) not in (s.Display, s.String, s.Lambda)

    for node in survey.all(s.Assign):
        target, value = node.target, node.value
        if node.annotation is None and is_scalar(target, value):
            survey.report(target, _MESSAGE, survey.insert(target.end, ": T.let"))
        elif type(target) is type(value) is s.Display and len(target.items) == len(value.items):
            scalars = list(map(is_scalar, target.items, value.items))
            if any(scalars):
                survey.report(target, _MESSAGE, *_split(survey, node, scalars))


def _split(survey: Survey, node: Any, scalars: list[bool]) -> list[Any]:
    """A statement for each name, since a tuple cannot be annotated."""
    names = list(map(survey.text, node.target.items))
    if survey.margin(node).strip() or any(s.dotted_name(part) in names for part in walk(node.value)):
        return []
    lines = []
    for name, value, is_scalar in zip(names, node.value.items, scalars, strict=True):
        text = survey.rewritten(value.start, value.end)
        lines.append(f"{name}{': T.let' * is_scalar} = " + (f"({text})" if "\n" in text else text))
    return [survey.edit(node.start, node.end, f"\n{survey.margin(node)}".join(lines))]


def _containers(survey: Survey) -> set[str | None]:
    """The names of buffers, and those that are used as a buffer, a list or a module."""
    found = {s.dotted_name(node.base) for node in survey.all(s.Subscript)}
    found |= {s.dotted_name(node.value) for node in survey.all(s.Starred)}
    found |= {s.dotted_name(node.callee) for node in survey.all(s.Call)}
    made = [(node.name, node.annotation) for node in survey.all(s.Parameter)]
    made += [(node.target, node.value) for node in survey.all(s.Assign)]
    found |= {s.dotted_name(name) for name, value in made if survey.builtin(value).endswith("uffer")}
    members = (token.text.partition(".") for token in survey.names)
    return found | {root for root, _, member in members if member not in ("", "astype", "dtype")}


def _operands(survey: Survey) -> set[str | None]:
    """The names that are computed with, stored, tested or used as an index."""
    nodes = [side for node in survey.all(s.Binary) for side in (node.left, node.right)]
    nodes += [node.value for node in survey.all(s.Assign) if type(node.target) is s.Subscript]
    nodes += [node.condition for node in survey.all(s.If)]
    nodes += [item for node in survey.all(s.Loop) for item in getattr(node.value, "items", ())]
    nodes += [item for node in survey.all(s.Subscript) for item in walk(node.subscript)]
    return set(map(s.dotted_name, nodes))


def declarations(survey: Survey) -> Iterator[tuple[str, str, s.Assign]]:
    """Each `n = T.int64()` at the top of the body: the name, the builtin and the statement."""
    for node in survey.definition.body:
        if type(node) is s.Assign:
            both = type(node.target) is type(node.value) is s.Display
            pairs = zip(node.target[1], node.value[1], strict=False) if both else [(node.target, node.value)]  # type: ignore[index, arg-type]
            for target, value in pairs:
                builtin = survey.builtin(value)
                if type(value) is s.Call and dtypes.lookup(builtin[2:]) and not positional(value):
                    yield survey.text(target), builtin, node
