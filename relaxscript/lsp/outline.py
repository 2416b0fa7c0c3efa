"""The outline: the module, its functions, and the functions inside those."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from lsprotocol import types

from relaxscript.lsp.blocks import Block
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.scanner import lex


def outline(snapshot: Snapshot) -> list[types.DocumentSymbol]:
    return list(_entries(snapshot, snapshot.root))


def _entries(snapshot: Snapshot, parent: Block) -> Iterator[types.DocumentSymbol]:
    between = snapshot.positions.between
    for block in parent.children:
        if block.name is None or not isinstance(node := block.node, s.Definition | s.Class | s.Broken):
            yield from _entries(snapshot, block)
            continue
        decorator = node.decorators[0].value if node.decorators else None
        text = snapshot.source.text[block.start : s.block_end(node)].rstrip()
        yield types.DocumentSymbol(
            name=block.name.text,
            detail=s.dotted_name(decorator.callee if isinstance(decorator, s.Call) else decorator),
            kind=types.SymbolKind.Class if block.keyword == "class" else types.SymbolKind.Function,
            range=between(block.start, block.start + len(text)),
            selection_range=between(block.name.start, block.name.end),
            children=list((_unread if isinstance(node, s.Broken) else _entries)(snapshot, block)),
        )


def _unread(snapshot: Snapshot, parent: Block) -> Iterator[types.DocumentSymbol]:
    """The names of the functions under a header that does not parse, where the parser skipped them."""
    assert parent.name and isinstance(parent.node, s.Broken)
    for keyword, name in pairwise(lex(snapshot.source.text, parent.name.end, parent.node.end)):
        if (keyword.type, name.type) == ("_DEF", "NAME"):
            place = snapshot.positions.between(name.start, name.end)
            yield types.DocumentSymbol(name.text, types.SymbolKind.Function, place, place)
