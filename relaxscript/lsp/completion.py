"""Completion of ops, functions, variables, keyword arguments and dtypes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lsprotocol import types
from lsprotocol.types import CompletionItem as Item
from lsprotocol.types import CompletionItemKind as Kind

from relaxscript.ir import GlobalVar, Var
from relaxscript.lsp.blocks import line_start
from relaxscript.lsp.calls import active_parameter, signature_of
from relaxscript.lsp.cursor import Cursor
from relaxscript.lsp.hover import documentation
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.vocabulary import DTYPES, builtins, signature, type_text


def complete(snapshot: Snapshot, offset: int) -> list[Item]:
    """Every candidate for the word being typed; the editor narrows them down."""
    cursor = snapshot.cursor(offset)
    # Typing a closing quote triggers completion too.
    if cursor.in_comment or cursor.after_string:
        return []
    if cursor.in_string:
        return _dtypes(snapshot, cursor)
    start, _ = cursor.word()
    owner, dot, _ = snapshot.source.text[start:offset].rpartition(".")
    if not dot:
        return [*_keywords(snapshot, cursor), *_variables(snapshot, start), *_members(snapshot, "")]
    if snapshot.is_module(owner, start):
        return [
            _item(snapshot, name, symbol.definition.meaning) for name, symbol in snapshot.functions.items()
        ]
    return list(_members(snapshot, f"{snapshot.usual_name(owner)}."))


def _members(snapshot: Snapshot, prefix: str) -> Iterator[Item]:
    """The builtins whose names start with `prefix`. `R.` offers `nn.relu` too, so that `R.relu` finds it."""
    if not prefix:
        yield from (Item(name, kind=Kind.Module) for name in "RTI")
        return
    for name, meaning in builtins().items():
        if name.startswith(prefix):
            yield _item(snapshot, name.removeprefix(prefix), meaning)


def _variables(snapshot: Snapshot, offset: int) -> Iterator[Item]:
    line = line_start(snapshot.source, offset)
    for name, symbol in snapshot.visible(offset).items():
        definition = symbol.definition
        # A variable that this line assigns has no value yet. A dimension or a lambda's index does.
        if definition.span.start < line or type(definition.meaning) is not Var:
            yield _item(snapshot, name, definition.meaning)


def _item(snapshot: Snapshot, label: str, meaning: Any) -> Item:
    called = signature(meaning, snapshot.module)
    if called is None:
        kind = Kind.Function if isinstance(meaning, GlobalVar) else Kind.Variable
        return Item(label, kind=kind, detail=type_text(meaning))
    text = types.MarkupContent(types.MarkupKind.Markdown, documentation(called))
    return Item(label, kind=Kind.Function, documentation=text)


def _keywords(snapshot: Snapshot, cursor: Cursor) -> Iterator[Item]:
    call = cursor.call()
    called = call and signature_of(snapshot, call)
    if call and called and called.takes_keywords and cursor.starts_argument() and not call.nested:
        by_position = call.keywords[:-1].count(None)
        for index, parameter in enumerate(called.parameters):
            by_position = 0 if parameter.label.startswith("*") else by_position
            if index >= by_position and parameter.name not in call.keywords and parameter.label[0] != "*":
                detail = parameter.description or None
                yield Item(f"{parameter.name}=", kind=Kind.Property, detail=detail, sort_text=f" {index:02}")


def _dtypes(snapshot: Snapshot, cursor: Cursor) -> list[Item]:
    call = cursor.call()
    called = call and signature_of(snapshot, call)
    parameter = call and called and not call.nested and active_parameter(called, call)
    if not (parameter and parameter.name.endswith("dtype")):
        return []
    return [Item(name, kind=Kind.EnumMember, sort_text=f"{index:02}") for index, name in enumerate(DTYPES)]
