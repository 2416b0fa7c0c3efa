"""The rules for Relax functions."""

from __future__ import annotations

import re
from typing import Any

from relaxscript import ops
from relaxscript.diagnostics import Edit
from relaxscript.ops.spellings import FORMER_OPERANDS, INSPECTIONS
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules.bindings import declarations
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


def check(survey: Survey) -> None:
    for call in survey.calls("R.Prim"):
        if argument(call, 1, "value") is not None:
            message = "a type no longer names a value: the scalar itself is now the variable"
            survey.report(call, message, *_scalar_parameter(survey, call))
    _former_operands(survey)
    _inspections(survey)
    _misprinted(survey)
    _named_arguments(survey)


def _scalar_parameter(survey: Survey, call: s.Call) -> list[Edit]:
    """`k: R.Prim(value="n")` becomes `k: T.int64`, and `n` another name for `k`."""
    definition, size = survey.definition, string(argument(call, 1, "value")) or ""
    param = next((each for each in definition.parameters if each.annotation is call), None)
    dtype = argument(call, 0, "dtype")
    if not param or not size.isidentifier() or (dtype and string(dtype) != "int64"):
        return []
    name, word = param.name.text, re.compile(rf"(?<![\w.]){size}\b")
    strings = [node for node in survey.all(s.String) if word.search(string(node) or "")]
    others = [node for node in strings if not call.start < node.start < call.end]
    # Elsewhere a string may be no dimension, and TVM 0.27 cannot mention a scalar before its parameter.
    if (
        any(not call.end < node.start < definition.end for node in others)
        or len(survey.all(s.Definition)) > 1
    ):
        return []
    declared = [node for each, kind, node in declarations(survey) if (each, kind) == (size, "T.int64")]
    bound = len(survey.bindings[name]) + (len(survey.bindings.get(size, ())) if size != name else 0)
    if bound != 1 + len(declared) or any(type(node.value) is not s.Call for node in declared):
        return []
    edits = [survey.replace(call, "T.int64")]
    if size == name:
        return edits
    for node in others:
        places = word.finditer(survey.source.text, node.start, node.end)
        edits += [survey.edit(*place.span(), name) for place in places]
    alias = f"T.meta_var({name})"
    if not declared and any(token.text == size and token.start > definition.end for token in survey.names):
        return [*edits, survey.prepend([f"{size} = {alias}"])]
    return edits + [survey.replace(node.value, alias) for node in declared]


def _misprinted(survey: Survey) -> None:
    """Mend the forms that older releases printed, but that no release reads back as intended."""
    for name, words in spellings.PRINTED_ONLY.items():
        for call in survey.calls(name):
            if item := keyword(call, *words):
                survey.report(item, f"`{name}` takes no `{item.name.text}=`")
    for call in survey.calls("R.Shape"):
        if len(call.items) == 1 and survey.text(call.items[0]) == "[]":
            edit = survey.insert(call.items[0].end, ", ndim=0")
            survey.report(call, "without `ndim=0`, TVM reads this as a shape of any rank", edit)
    for call in survey.calls("R.assert_op"):
        if len(values := positional(call)[1:]) > 1 and keyword(call, "format"):
            edits = survey.insert(values[0].start, "["), survey.insert(values[-1].end, "]")
            survey.report(call, "the values of a format are one list", *edits)


def _named_arguments(survey: Survey) -> None:
    """A call that allocates its outputs needs the tuple of its arguments written out, and not a variable."""
    tuples = {
        s.dotted_name(node.target): node.value
        for node in survey.all(s.Assign)
        if type(node.value) is s.Display and s.dotted_name(node.target)
    }
    for builtin, call in survey.builtin_calls() if tuples else ():
        given = argument(call, 1, "args")
        if (name := s.dotted_name(given)) not in tuples:
            continue
        op = ops.find(builtin.removeprefix("R."))
        if isinstance(op, ops.Op) and op.calls and op.calls.outputs:
            value, edits = tuples[name], []
            # Only a name that is bound once means the same at the call as in the tuple.
            words = [name, *map(s.dotted_name, value.items)]
            if all(len(survey.bindings.get(word or "", ())) == 1 for word in words):
                items = ", ".join(map(survey.text, value.items))
                edits = [survey.replace(given, f"({items}{',' * (len(value.items) == 1)})")]
            survey.report(given, f"`{builtin}` needs the tuple of its arguments written in the call", *edits)


def _former_operands(survey: Survey) -> None:
    for op, (positions, word) in FORMER_OPERANDS.items():
        for call in survey.calls(f"R.{op}"):
            if any(_is_tensor(survey, argument(call, position, word)) for position in positions):
                survey.report(call, f"`R.{op}` no longer takes a tensor for `{word}`")


def _is_tensor(survey: Survey, node: Any) -> bool:
    if type(node) is s.Subscript:
        return survey.text(node).startswith("metadata[")
    return s.dotted_name(node) in survey.bindings or survey.builtin(node) == "R.const"


def _inspections(survey: Survey) -> None:
    indexed = {node.base.start for node in survey.all(s.Subscript)}
    for token in survey.names:
        root, _, members = token.text.partition(".")
        if root in survey.bindings and members + "[]" * (token.start in indexed) in INSPECTIONS:
            survey.report(token, f"`{token.text}` is now an op, which only `tvm.relax.Call` can call")
        elif survey.written(token).startswith("R.inspect."):
            survey.report(token, f"only `tvm.relax.Call` can call `{token.text}`")


def check_purity(functions: dict[str, Survey]) -> None:
    """Until 2023, any function and any dataflow block could call the host.

    Only a function with other old forms is touched, since in a new script such a call is a mistake.
    """
    impure: set[str] = set()
    pure = {name: each for name, each in functions.items() if each.dialect == "relax" and _is_checked(each)}
    for name, survey in pure.items():
        blocks = [node for node in survey.all(s.With) if survey.builtin(node.items[0].value) == "R.dataflow"]
        for call in survey.calls("R.call_packed"):
            if keyword(call, "ty_args") or not survey.found:
                continue
            if any(block.start < call.start < s.block_end(block) for block in blocks):
                survey.respell(call.callee, "R.call_pure_packed", OBSOLETE)
                if call.items and not keyword(call, *spellings.KEYWORDS):
                    edit = survey.insert(call.items[-1].end, ", ty_args=R.Any")
                    survey.report(call, "a pure call now states its type", edit, code=OBSOLETE)
            elif _claims_purity(survey):
                impure.add(name)
    waiting = sorted(impure)
    while waiting:
        survey = pure[name := waiting.pop()]
        message = "a function that calls the host now needs `pure=False`"
        survey.report(survey.decorator, message, survey.add_option("pure=False"), code=OBSOLETE)
        for caller, other in pure.items():
            callees = ((s.dotted_name(call.callee) or "").rpartition(".")[2] for call in other.all(s.Call))
            if caller not in impure and name in callees and _claims_purity(other):
                impure.add(caller)
                waiting.append(caller)


def _is_checked(survey: Survey) -> bool:
    """Whether this is a function from before `pure=` existed, and no macro."""
    return survey.builtin(survey.decorator) == "R.function" and not keyword(survey.decorator, "pure")


def _claims_purity(survey: Survey) -> bool:
    keys = (string(node) for call in survey.calls("R.func_attr") for node in walk(call))
    return "relax.force_pure" not in keys and len(survey.all(s.Definition)) == 1
