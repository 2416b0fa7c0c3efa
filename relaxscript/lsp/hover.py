"""Inferred types and op documentation: on hover, and as inlay hints."""

from __future__ import annotations

from typing import Any

from lsprotocol import types

from relaxscript.ir import SymVar, Var
from relaxscript.lsp.calls import active_parameter, signature_of
from relaxscript.lsp.cursor import Cursor, next_token
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.symbols import Place
from relaxscript.lsp.vocabulary import Signature, signature, type_text
from relaxscript.parser.scope import ModuleReference, TypeVariable

_WIDTH = 90
_PARAMETERS_SHOWN = 24
# The tokens that follow a name which is bound without an annotation.
_AFTER_BARE_NAME = ("EQUAL", "COMMA", "RPAR", "RSQB")


def hover(snapshot: Snapshot, offset: int) -> types.Hover | None:
    if place := snapshot.place_at(offset):
        start, end, text = place.span.start, place.span.end, describe_place(snapshot, place)
    else:
        cursor = snapshot.cursor(offset)
        start, end = cursor.word()
        called = signature(snapshot.builtin(snapshot.source.text[start:end]), snapshot.module)
        text = documentation(called) if called else _keyword(snapshot, cursor)
    if text is None:
        return None
    content = types.MarkupContent(types.MarkupKind.Markdown, text)
    return types.Hover(content, snapshot.positions.between(start, end))


def documentation(called: Signature) -> str:
    """Markdown: the signature, what it does, and what each parameter takes."""
    label = called.label
    if len(label) > _WIDTH:
        lines = [f"{parameter.label}," for parameter in called.parameters]
        if len(lines) > _PARAMETERS_SHOWN:
            lines[_PARAMETERS_SHOWN:] = [f"# and {len(lines) - _PARAMETERS_SHOWN} more"]
        closing = f") -> {called.returns}" if called.returns else ")"
        label = "\n".join([f"{called.name}(", *(f"    {line}" for line in lines), closing])
    takes = "\n".join(f"- `{p.name}`: {p.description}" for p in called.parameters if p.description)
    return "\n\n".join(filter(None, [_code(label), called.summary, takes]))


def describe_place(snapshot: Snapshot, place: Place) -> str | None:
    if called := signature(place.meaning, snapshot.module):
        return documentation(called)
    text = short_description(place.name, place.meaning)
    return text and _code(text)


def short_description(name: str, meaning: Any) -> str | None:
    if isinstance(meaning, TypeVariable):
        return f"{name}: T.{meaning.dtype}"
    if isinstance(meaning, ModuleReference):
        return f"{name}  # the module"
    if isinstance(meaning, int | float):
        return f"{name} = {meaning}"
    ty = type_text(meaning)
    return ty and f"{name}: {ty}"


def _keyword(snapshot: Snapshot, cursor: Cursor) -> str | None:
    """Describe the parameter, if the cursor is on the name of a keyword argument."""
    call = cursor.call() if cursor.before_equals() else None
    called = call and signature_of(snapshot, call)
    parameter = call and called and active_parameter(called, call)
    return f"{_code(parameter.label)}\n\n{parameter.description}".strip() if parameter else None


def _code(text: str) -> str:
    return f"```relaxscript\n{text}\n```"


def inlay_hints(snapshot: Snapshot, start: int, end: int) -> list[types.InlayHint]:
    """The type after each name that is bound without an annotation. Scalars are left alone."""
    return [
        types.InlayHint(snapshot.positions.position(place.span.end), f": {var.ty}", types.InlayHintKind.Type)
        for place in snapshot.symbols.between(start, end)
        for var in place.meanings[:1]
        if isinstance(var, Var) and not isinstance(var, SymVar)
        if var.span
        and var.span.start == place.span.start
        and next_token(snapshot.source, var.span.end).type in _AFTER_BARE_NAME
    ]
