"""Completion of ops, functions, variables, keyword arguments and dtypes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lsprotocol import types
from lsprotocol.types import CompletionItem as Item
from lsprotocol.types import CompletionItemKind as Kind

from relaxscript.ir import GlobalVar, Var
from relaxscript.lsp.calls import active_parameter, signature_of
from relaxscript.lsp.hover import documentation
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.vocabulary import DTYPES, builtins, signature, type_text
from relaxscript.parser.compat import spellings


def complete(snapshot: Snapshot, offset: int) -> list[Item]:
    """Every candidate for the word being typed; the editor narrows them down."""
    code = snapshot.layout.code
    if code[offset - 1 : offset] == "#":
        return []
    if code[offset - 1 : offset] == '"':
        return _dtypes(snapshot, offset)
    start = snapshot.layout.word_start(offset)
    owner, dot, _ = code[start:offset].rpartition(".")
    if not dot:
        return [*_keywords(snapshot, start), *_variables(snapshot, start), *_members(snapshot, "")]
    if snapshot.is_module(owner, start):
        return [
            _item(snapshot, name, symbol.definition.meaning) for name, symbol in snapshot.functions.items()
        ]
    root, dot, rest = owner.partition(".")
    return list(_members(snapshot, f"{spellings.NAMESPACES.get(root, root)}{dot}{rest}."))


def _members(snapshot: Snapshot, prefix: str) -> Iterator[Item]:
    """The builtins whose names start with `prefix`. `R.` offers `nn.relu` too, so that `R.relu` finds it."""
    if not prefix:
        yield from (Item(name, kind=Kind.Module) for name in "RTI")
        return
    for name, meaning in builtins().items():
        if name.startswith(prefix):
            yield _item(snapshot, name.removeprefix(prefix), meaning)


def _variables(snapshot: Snapshot, offset: int) -> Iterator[Item]:
    line_start = snapshot.source.text.rfind("\n", 0, offset) + 1
    for name, symbol in snapshot.visible(offset).items():
        definition = symbol.definition
        # What this very line binds has no value yet, unless it is a dimension or a lambda's index.
        if definition.span.start < line_start or type(definition.meaning) is not Var:
            yield _item(snapshot, name, definition.meaning)


def _item(snapshot: Snapshot, label: str, meaning: Any) -> Item:
    called = signature(meaning, snapshot.module)
    if called is None:
        kind = Kind.Function if isinstance(meaning, GlobalVar) else Kind.Variable
        return Item(label, kind=kind, detail=type_text(meaning))
    text = types.MarkupContent(types.MarkupKind.Markdown, documentation(called))
    return Item(label, kind=Kind.Function, documentation=text)


def _keywords(snapshot: Snapshot, offset: int) -> Iterator[Item]:
    call = snapshot.layout.call_around(offset)
    called = call and signature_of(snapshot, call)
    starts_argument = snapshot.layout.code[:offset].rstrip(" \t\n#").endswith(("(", ","))
    if call and called and called.takes_keywords and starts_argument and not call.nested:
        by_position = call.keywords[:-1].count(None)
        for index, parameter in enumerate(called.parameters):
            by_position = 0 if parameter.label.startswith("*") else by_position
            if index >= by_position and parameter.name not in call.keywords and parameter.label[0] != "*":
                detail = parameter.description or None
                yield Item(f"{parameter.name}=", kind=Kind.Property, detail=detail, sort_text=f" {index:02}")


def _dtypes(snapshot: Snapshot, offset: int) -> list[Item]:
    call = snapshot.layout.call_around(offset)
    called = call and signature_of(snapshot, call)
    parameter = call and called and not call.nested and active_parameter(called, call)
    # The closing quote sets off completion too, and is followed by no more of the string.
    in_string = snapshot.layout.code[offset] == '"' or snapshot.source.text[offset - 2] in " (=,"
    in_string = in_string or snapshot.source.text[offset - 1] not in "\"'"
    if not (parameter and parameter.name.endswith("dtype") and in_string):
        return []
    return [Item(name, kind=Kind.EnumMember, sort_text=f"{index:02}") for index, name in enumerate(DTYPES)]
