"""The rule for `tir_vars=`, whose meaning is in `compat/tir_vars.py`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from relaxscript.diagnostics import Edit
from relaxscript.parser.compat.rules.survey import Survey, argument, keyword, positional
from relaxscript.parser.syntax import tree as s

# Where each op took `tir_vars` by position.
_POSITIONS = {"R.call_tir": 3, "R.call_tir_inplace": 4, "R.call_tir_with_grad": 5}
_MESSAGE = (
    "`tir_vars=` is gone: its scalars now end the arguments, and the kernel takes them before its outputs"
)


def check(functions: dict[str, Survey]) -> None:
    """Edit the calls and their kernel together, if the kernel is at hand and all its uses agree."""
    uses: dict[str, list[tuple[Survey, s.Call, Any]]] = defaultdict(list)
    for survey in functions.values():
        for call in survey.calls(*_POSITIONS):
            given = positional(call)[_POSITIONS[survey.builtin(call)] :]
            if item := keyword(call, "tir_vars") or (not keyword(call, "dtype") and given and given[0]):
                if survey.text(getattr(item, "value", item)) == "None":
                    survey.report(item, "`tir_vars=` is gone", survey.remove(call, item))
                elif type(item) is not s.String:
                    uses[_last_name(argument(call, 0, "gvar"))].append((survey, call, item))
    mentions = (
        [_last_name(t) for each in functions.values() for t in each.names if "." in t.text] if uses else []
    )
    for name, calls in uses.items():
        layouts = {_counts(*use) for use in calls}
        layout = layouts.pop() if len(layouts) == 1 and mentions.count(name) <= len(calls) else None
        local = layout and name in functions and _reorder(functions[name], *layout)
        for survey, call, item in calls:
            survey.report(item, _MESSAGE, *(_moved(survey, call, item) if local else ()))


def _last_name(node: Any) -> str:
    return (s.dotted_name(node) or "").rpartition(".")[2]


def _scalars(survey: Survey, item: Any) -> list[Any]:
    value = item.value if type(item) is s.Keyword else item
    if type(value) is s.Call and survey.builtin(value) == "R.shape":
        value = argument(value, 0, "value", "values")
    return value.items if type(value) is s.Display else []


def _counts(survey: Survey, call: s.Call, item: Any) -> tuple[int, int] | None:
    """The numbers of inputs and of scalars, if the text shows them."""
    args, scalars = argument(call, 1, "args"), _scalars(survey, item)
    if type(args) is not s.Display or not scalars or s.Starred in map(type, (*args.items, *scalars)):
        return None
    return len(args.items), len(scalars)


def _reorder(kernel: Survey, inputs: int, scalars: int) -> bool:
    """Move the kernel's last parameters before its outputs. They must be int64, as nothing casts them."""
    params = kernel.definition.parameters[inputs:]
    if len(params) < scalars or not all(param.annotation for param in params):
        return False
    if any(kernel.builtin(param.annotation) != "T.int64" for param in params[-scalars:]):
        return False
    if len(params) > scalars:
        places = [(param.name.start, param.annotation.end) for param in params if param.annotation]
        texts = [kernel.rewritten(*place) for place in places[-scalars:] + places[:-scalars]]
        edits = [kernel.edit(*place, text) for place, text in zip(places, texts, strict=True)]
        kernel.report(params[-1].name, "a kernel now takes its scalars before its outputs", *edits)
    return True


def _moved(survey: Survey, call: s.Call, item: Any) -> list[Edit]:
    args = argument(call, 1, "args")
    text = ", ".join(survey.rewritten(node.start, node.end) for node in _scalars(survey, item))
    if not args.items:
        return [survey.replace(args, f"({text},)"), survey.remove(call, item)]
    end = args.items[-1].end
    lone_comma = survey.source.text[end : args.end] == ",)"
    return [survey.edit(end, end + lone_comma, f", {text}"), survey.remove(call, item)]
