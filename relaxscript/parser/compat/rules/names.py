"""The rules for names, keywords and strings that were respelled, in any dialect."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from relaxscript import ops
from relaxscript.diagnostics import Error
from relaxscript.ir import dtypes
from relaxscript.ir.targets import without_flags
from relaxscript.ir.text import quote
from relaxscript.parser.compat import retired, spellings
from relaxscript.parser.compat.rules.survey import (
    DROPPED,
    INEXPRESSIBLE,
    OBSOLETE,
    UNREAD,
    Survey,
    argument,
    string,
    walk,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.scanner import lex
from relaxscript.parser.syntax.tree import Token

# The strings in these calls name attributes or intrinsics, which moved from `tir` to `tirx`.
_TAKE_KEYS = ("T.func_attr", "R.func_attr", "T.call_intrin", "T.Call", "I.Op.get")
_KEY = re.compile(r"tir\.[\w.]+")


def check(survey: Survey) -> None:
    _names(survey)
    _keywords(survey)
    _strings(survey)
    _declarations(survey)
    _subscripted_types(survey)
    for node in survey.all(s.Broken):
        survey.report(node, "this statement cannot be read, so old forms in it may be left", code=UNREAD)


def _names(survey: Survey) -> None:
    today = {token.text: token for token in survey.names if "." in token.text}
    respelled = {text: _today(survey, token) for text, token in today.items()}
    for token in survey.names:
        name = survey.written(token)
        if name in spellings.REMOVED:
            survey.report(token, f"`{token.text}` is gone: {spellings.REMOVED[name]}", code=OBSOLETE)
        elif name.startswith("T.") and name[2:] in retired.INTRINSICS and name != "T.prefetch":
            survey.report(token, f"TVM 0.27 has no way to say `{token.text}`", code=INEXPRESSIBLE)
        elif respelled.get(token.text, token.text) != token.text:
            survey.respell(token, respelled[token.text])
    for node in survey.all(s.Attribute):
        if (new := _members_today(node.name.text)) != node.name.text:
            survey.respell(node.name, new)


def _today(survey: Survey, token: Token) -> str:
    text, name = token.text, survey.written(token)
    if not name:
        root, dot, members = text.partition(".")
        return root + dot + _members_today(members)
    member, new = name[2:], spellings.RENAMED.get(name, name)
    if dtypes.lookup(dtype := spellings.dtype_name(member)):
        new = name[:2] + dtype
    prefix = text.removesuffix(member)
    path = survey.around.imports.get(prefix[:-1], "")
    # Other prefixes are modules of TVM's Python API, from which a name such as `relax.add` may be gone.
    in_dialect = path.startswith("tvm.script") or prefix.startswith("tvm.script") or len(prefix) == 2
    if not in_dialect and (new != name or (prefix in ("relax.", "tvm.relax.") and _moved_to_script(member))):
        return new
    return spellings.module_path(prefix + new[2:]) if text.endswith(member) else text


def _moved_to_script(member: str) -> bool:
    if spellings.STILL_IN_RELAX.fullmatch(member):
        return False
    return member in ("function", "dataflow", "output", "Tensor") or ops.find(member) is not None


def _members_today(members: str) -> str:
    return ".".join(spellings.MEMBERS.get(member, member) for member in members.split("."))


def _keywords(survey: Survey) -> None:
    for name, call in survey.builtin_calls():
        for item in call.items:
            if type(item) is not s.Keyword:
                continue
            word = item.name.text
            if word in spellings.KEYWORDS:
                survey.respell(item.name, spellings.KEYWORDS[word])
            elif (
                word in spellings.DROPPED_KEYWORDS or (word, string(item.value)) in spellings.DROPPED_DEFAULTS
            ):
                survey.report(item, f"`{word}=` is gone", survey.remove(call, item))
                if word in spellings.SEPARATOR_KEYWORDS and not _is_empty(item.value):
                    message = f"`{word}=` is dropped: TVM 0.27 flattens every buffer to one dimension"
                    survey.report(item, message, code=DROPPED)
            elif word.endswith("dtype") and name.startswith("R.") and string(item.value) in ("void", ""):
                survey.respell(item.value, "None")
    for node in survey.all(s.Broken):
        for token in lex(survey.source.text, node.start, node.end):
            if "sinfo" in token.text and token.text in spellings.KEYWORDS:
                survey.respell(token, spellings.KEYWORDS[token.text])


def _is_empty(node: Any) -> bool:
    return not node.items if type(node) is s.Display else s.dotted_name(node) == "None"


def _strings(survey: Survey) -> None:
    for node in survey.all(s.String):
        if node.end - node.start < 30 and (new := spellings.dtype_name(old := string(node))) != old:
            survey.respell(node, quote(new))
    keys = [node for call in survey.calls(*_TAKE_KEYS) for node in walk(call) if type(node) is s.String]
    for node in {node.start: node for node in keys}.values():
        if _KEY.fullmatch(old := string(node) or ""):
            survey.respell(node, survey.text(node).replace(old, spellings.attribute_key(old)))
    for call in survey.calls("T.target", "I.vdevice", "tvm.target.Target"):
        for item in call.items[: 1 if survey.builtin(call) == "I.vdevice" else 2]:
            _target(survey, item.value if type(item) is s.Keyword else item)


def _target(survey: Survey, node: Any) -> None:
    try:
        if (old := string(node)) and (new := without_flags(old)) != old:
            survey.respell(node, _literal(new))
    except Error:
        pass  # The reader reports what is wrong with it.


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return quote(value) if isinstance(value, str) else repr(value)


def _declarations(survey: Survey) -> None:
    """In a Relax function, TVM takes only the very text `T.int64()` for a declaration."""
    for call in survey.calls("T.var"):
        if survey.dialect == "relax" or survey.written(call) != "T.Var":
            given = [string(argument(call, position, "dtype")) for position in (1, 0)]
            if dtype := next((word for word in given if word and dtypes.lookup(word)), None):
                survey.respell(call, f"T.{dtype}()")


def _subscripted_types(survey: Survey) -> None:
    # Python cannot assign to a call.
    targets = {node.target.start for kind in (s.Assign, s.AugmentedAssign) for node in survey.all(kind)}
    for node in survey.all(s.Subscript):
        is_type = survey.builtin(node.base) in ("T.Buffer", "T.handle", "R.Tensor", "R.Tuple")
        if is_type and node.start not in targets:
            name = survey.text(node.base)
            survey.report(node, f"`{name}[...]` is now `{name}(...)`", *as_call(survey, node))


def as_call(survey: Survey, node: s.Subscript) -> list[Any]:
    opener = survey.source.text.index("[", node.base.end)
    return [survey.edit(opener, opener + 1, "("), survey.edit(node.end - 1, node.end, ")")]
