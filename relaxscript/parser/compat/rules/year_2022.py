"""The rules for Relax as it was before it joined TVM, which the course at mlc.ai taught in 2022."""

from __future__ import annotations

import re
from typing import Any

from relaxscript.ir.relax import CONSTANTS_KEY
from relaxscript.parser.compat.rules.names import as_call
from relaxscript.parser.compat.rules.survey import (
    OBSOLETE,
    Survey,
    argument,
    keyword,
    positional,
    string,
    walk,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.tree import Token

_BARE_TYPES = {name: f"R.{name}" for name in ("Tensor", "Tuple", "Shape", "Callable")} | {"Object": "R.Any"}
_CONSTANT = re.compile(r"meta\[rela[xy]\.Constant\]")


def check(survey: Survey) -> None:
    _bare_types(survey)
    _kernel_calls(survey)
    for node in survey.all(s.Subscript):
        if s.dotted_name(node.base) == "meta" and _CONSTANT.fullmatch(survey.text(node)):
            survey.respell(node, f'metadata["{CONSTANTS_KEY}"]', OBSOLETE)
    for name, call in survey.builtin_calls():
        if name != "R.call_packed" and (item := keyword(call, "attrs_type_key")):
            survey.report(item, "`attrs_type_key=` is gone", survey.remove(call, item), code=OBSOLETE)


def _bare_types(survey: Survey) -> None:
    """Types had no `R.`, `_` stood for what was unknown, and a dimension needed no declaration."""
    if not any(token.text in _BARE_TYPES for token in survey.names):
        return
    signature = [
        *(p.annotation for p in survey.all(s.Parameter)),
        *(d.returns for d in survey.all(s.Definition)),
    ]
    others = [node.annotation for node in survey.all(s.Assign)]
    others += [item.value for item in survey.all(s.Keyword) if item.name.text == "type_args"]
    dimensions: dict[str, None] = {}
    for node in walk(signature + others):
        if type(node) is Token and _is_bare(survey, node):
            survey.respell(node, _BARE_TYPES[node.text], OBSOLETE)
        elif type(node) is s.Subscript and _is_bare(survey, node.base):
            survey.report(node, "a type now takes `(...)`", *as_call(survey, node), code=OBSOLETE)
        if type(node) in (s.Call, s.Subscript) and _is_bare(survey, node[0]) and node[0].text == "Tensor":
            dimensions |= dict.fromkeys(_tensor(survey, node))
    body = survey.definition.end
    used = {token.text: token for token in survey.names if token.start > body and token.text in dimensions}
    if undeclared := [name for name in dimensions if name in used and name not in survey.bindings]:
        edit = survey.prepend(f"{name} = T.int64()" for name in undeclared)
        message = f"a dimension is now declared, as in `{undeclared[0]} = T.int64()`"
        survey.report(used[undeclared[0]], message, edit, code=OBSOLETE)


def _is_bare(survey: Survey, node: Any) -> bool:
    return s.dotted_name(node) in _BARE_TYPES and not survey.written(node)


def _tensor(survey: Survey, node: s.Call | s.Subscript) -> list[str]:
    """Respell the arguments of a bare `Tensor`. Returns the names in its shape."""
    items: list[Any] = node.items if isinstance(node, s.Call) else getattr(node.subscript, "items", [])
    for item in items:
        if s.dotted_name(item) == "_":
            survey.respell(item, "None", OBSOLETE)
    sizes = items[0].items if items and type(items[0]) is s.Display else []
    if any(s.dotted_name(size) == "_" for size in sizes):
        edits = survey.replace(items[0], "None"), survey.insert(items[-1].end, f", ndim={len(sizes)}")
        survey.report(items[0], f"unknown dimensions are now `ndim={len(sizes)}`", *edits, code=OBSOLETE)
        return []
    found = []
    for size in sizes:
        names = [name for part in walk(size) if (name := s.dotted_name(part)) and _is_free(survey, name)]
        if names and node.start < survey.definition.end:
            survey.respell(size, f'"{survey.text(size)}"', OBSOLETE)
        found += names
    return found


def _is_free(survey: Survey, name: str) -> bool:
    """Whether a name is a dimension variable, and not a constant that the file defines above the function."""
    assignment = re.compile(rf"^(?:\w+, *)*{re.escape(name)}(?:, *\w+)* *=", re.MULTILINE)
    return "." not in name and not assignment.search(survey.source.text, 0, survey.definition.start)


def _kernel_calls(survey: Survey) -> None:
    """`R.call_tir` took a shape and a dtype, and could call a host function by its name."""
    for call in survey.calls("R.call_tir"):
        given = positional(call)
        if given and string(given[0]) is not None:
            # The reader's error is at the name, so the advice must be there too.
            message = "a host function is now called with `R.call_dps_packed`"
            survey.report(given[0], message, survey.replace(call.callee, "R.call_dps_packed"), code=OBSOLETE)
        shape, dtype = argument(call, 2, "shape", "output_shape"), keyword(call, "dtype")
        if dtype is None and len(given) > 3 and string(given[3]):
            dtype = given[3]
        if shape is None or dtype is None:
            continue
        first = keyword(call, "shape", "output_shape") or shape
        value = dtype.value if type(dtype) is s.Keyword else dtype
        pairs = [(shape, value)]
        if type(value) is s.Display and type(shape) is s.Display:
            pairs = list(zip(shape.items, value.items, strict=False))
        types = [f"R.Tensor({survey.text(sizes)}, dtype={survey.text(element)})" for sizes, element in pairs]
        new = f"out_ty=[{', '.join(types)}]" if type(value) is s.Display else f"out_ty={types[0]}"
        edits = survey.replace(first, new), survey.remove(call, dtype)
        survey.report(call, f"the shape and the dtype are now `{new}`", *edits, code=OBSOLETE)


def check_function_names(module: str, functions: dict[str, Survey]) -> None:
    """A function of the module was called by its bare name."""
    for survey in functions.values():
        if survey.dialect != "relax":
            continue
        owner = "cls" if "cls" in survey.bindings else module
        for call in survey.all(s.Call):
            for node in (call.callee, *call.items[:1] * bool(survey.builtin(call))):
                if (name := s.dotted_name(node)) in functions and not _is_variable(survey, name, call):
                    survey.respell(node, f"{owner}.{name}")


def _is_variable(survey: Survey, name: Any, call: s.Call) -> bool:
    line = survey.source.text.rfind("\n", 0, call.start)
    return any(token.start < line for token in survey.bindings.get(name, ()))
