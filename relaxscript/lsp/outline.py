"""The outline: the module, its functions, and the functions inside those."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from relaxscript.lsp.layout import Block
from relaxscript.lsp.snapshot import Snapshot


def outline(snapshot: Snapshot) -> list[types.DocumentSymbol]:
    return list(_entries(snapshot, snapshot.layout.root))


def _entries(snapshot: Snapshot, parent: Block) -> Iterator[types.DocumentSymbol]:
    code, between = snapshot.layout.code, snapshot.positions.between
    for block in parent.children:
        if block.keyword not in ("class", "def") or not block.name:
            yield from _entries(snapshot, block)
            continue
        text = code[block.start : block.end].rstrip(" \t\n#")
        decorator = code[block.start + 1 : snapshot.layout.word_at(block.start + 1)[1]]
        yield types.DocumentSymbol(
            name=block.name,
            detail=decorator if text.startswith("@") else None,
            kind=types.SymbolKind.Class if block.keyword == "class" else types.SymbolKind.Function,
            range=between(block.start, block.start + len(text)),
            selection_range=between(block.name_start, block.name_start + len(block.name)),
            children=list(_entries(snapshot, block)),
        )
