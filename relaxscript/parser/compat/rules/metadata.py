"""The rule for a dump's metadata block, whose format has changed, and for the references into it."""

from __future__ import annotations

from relaxscript.diagnostics import Error
from relaxscript.ir import Constant
from relaxscript.ir.abridging import payload_of
from relaxscript.ir.metadata import Lists, decode, encode
from relaxscript.ir.relax import CONSTANTS_KEY
from relaxscript.ir.text import quote
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.rules.survey import Survey, argument, string
from relaxscript.parser.syntax import tree as s


def check(surveys: list[Survey]) -> None:
    entries: Lists = {}
    for survey in surveys:
        for call in survey.calls("I.load_json"):
            entries |= _block(survey, call)
    for survey in surveys:
        for node in survey.all(s.Subscript):
            if type(node.base) is s.Subscript and s.dotted_name(node.base.base) == "metadata":
                _reference(survey, node, node.base.subscript, entries)


def _block(survey: Survey, call: s.Call) -> Lists:
    """Rewrite an old block so that each constant keeps its index. Returns the old block's entries."""
    node = argument(call, 0, "json_str")
    text = string(node) or ""
    is_current = '"root_index"' in text and not any(
        quote(key) in text for key in spellings.OLD_METADATA_NODES
    )
    if is_current or not (entries := _entries(call)):
        return {}
    edits = []
    if all(isinstance(entry, Constant | str) for listed in entries.values() for entry in listed):
        edits.append(survey.replace(node, f'"""{encode(_constants(entries), payload_of)}"""'))
    survey.report(call.callee, "this metadata block is in the format of an older release", *edits)
    return entries


def _entries(call: s.Call) -> Lists:
    try:
        block = decode(string(argument(call, 0, "json_str")) or "")
    except Error:
        return {}
    return {spellings.METADATA_KEYS.get(key, key): listed for key, listed in block.items()}


def _constants(entries: Lists) -> list[Constant]:
    return [entry for entry in entries.get(CONSTANTS_KEY, ()) if isinstance(entry, Constant)]


def constants(surveys: list[Survey]) -> list[Constant]:
    """The constants of the file's block, by their index."""
    calls = [call for survey in surveys for call in survey.calls("I.load_json")]
    return _constants(_entries(calls[0])) if len(calls) == 1 else []


def _reference(survey: Survey, node: s.Subscript, key: s.Expression, entries: Lists) -> None:
    old, index = string(key) or "", survey.text(node.subscript)
    new = spellings.METADATA_KEYS.get(old, old)
    listed = entries.get(new, [])
    if index.isdecimal() and int(index) < len(listed) and isinstance(entry := listed[int(index)], str):
        survey.report(node, "a string is now written in place", survey.replace(node, quote(entry)))
    elif new != old:
        survey.respell(key, quote(new))
