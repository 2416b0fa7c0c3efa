"""The rules for Relax functions."""

from __future__ import annotations

from typing import Any

from relaxscript.ops.spellings import FORMER_OPERANDS, INSPECTIONS
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules.survey import OBSOLETE, Survey, argument, keyword, string, walk
from relaxscript.parser.syntax import tree as s


def check(survey: Survey) -> None:
    for call in survey.calls("R.Prim"):
        if argument(call, 1, "value") is not None:
            survey.report(call, "a type no longer names a value: the scalar itself is now the variable")
    for call in survey.calls("R.builtin.alloc_tensor"):
        if item := keyword(call, "sinfo_args", "ty_args"):
            survey.report(item, f"`{item.name.text}=` is gone from this op")
    _former_operands(survey)
    _inspections(survey)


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

    Only calls with an old keyword are touched, since in a new script such a call is a mistake.
    """
    impure: set[str] = set()
    pure = {name: each for name, each in functions.items() if each.dialect == "relax" and _is_checked(each)}
    for name, survey in pure.items():
        blocks = [node for node in survey.all(s.With) if survey.builtin(node.items[0].value) == "R.dataflow"]
        for call in survey.calls("R.call_packed"):
            if not keyword(call, *spellings.KEYWORDS):
                continue
            if any(block.start < call.start < s.block_end(block) for block in blocks):
                survey.respell(call.callee, "R.call_pure_packed", OBSOLETE)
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
