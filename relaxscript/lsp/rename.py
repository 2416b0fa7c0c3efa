"""Renaming. The new text is read back, and the rename is refused unless it is the same program."""

from __future__ import annotations

import keyword
import re
from dataclasses import replace
from unicodedata import normalize

from relaxscript.compare import structural_equal
from relaxscript.diagnostics import Span, fault
from relaxscript.ir import ExternFunc, GlobalVar, Module, Node
from relaxscript.ir.traversal import rewrite, walk
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.symbols import Place, Symbol
from relaxscript.parser.compat import spellings


def renamable(snapshot: Snapshot, offset: int) -> Place:
    if snapshot.diagnostics:
        first = snapshot.diagnostics[0]
        raise fault(
            "rename", f"fix the error on line {first.line} first: a use of the name may be hidden by it"
        )
    place = snapshot.symbols.at(offset)
    if place is None:
        raise fault("rename", "only a variable, a dimension, a function or the module can be renamed")
    return place


def rename(snapshot: Snapshot, offset: int, name: str) -> list[Span]:
    """The places to write `name` in, in order."""
    symbol = snapshot.symbols.of(renamable(snapshot, offset))
    if not name.isidentifier() or keyword.iskeyword(name) or normalize("NFKC", name) != name:
        raise fault("rename", f"`{name}` is not a valid name")
    if name in spellings.NAMESPACES:
        raise fault("rename", f"`{name}` is the name of a dialect")
    spans = [*(place.span for place in symbol.places), *_echoes(snapshot, symbol)]
    spans.sort(key=lambda span: span.start)
    text = snapshot.source.text
    starts, ends = [span.start for span in spans], [span.end for span in spans]
    kept = (text[start:end] for start, end in zip([0, *ends], [*starts, len(text)], strict=True))
    after = Snapshot(snapshot.uri, name.join(kept), snapshot.positions.codec)
    if after.diagnostics:
        problem = f"would cause an error on line {after.diagnostics[0].line}: {after.diagnostics[0].message}"
    elif _grouping(after) != _grouping(snapshot):
        problem = f"would mix it up with another `{name}`"
    elif not structural_equal(after.module, _expected(snapshot, symbol, name)):
        problem = "would change the program"
    else:
        return spans
    raise fault("rename", f"renaming `{symbol.name}` to `{name}` {problem}")


def _echoes(snapshot: Snapshot, symbol: Symbol) -> list[Span]:
    """The strings that repeat a definition's name: `n = TypeVar("n")`, and a function's global_symbol."""
    text, definition = snapshot.source.text, symbol.definition.span
    quoted = rf"""\s*["']({re.escape(symbol.name)})["']"""
    if snapshot.functions.get(symbol.name) is symbol:
        block = snapshot.layout.blocks_around(definition.start)[-1]
        found = re.compile(rf"""["']global_symbol["']\s*:{quoted}""").search(text, block.start, block.end)
        found = found if block.keyword == "def" else None
    else:
        found = re.compile(rf"\s*=\s*[\w.]*Var\({quoted}").match(text, definition.end)
    return [Span(snapshot.source, *found.span(1))] if found else []


def _grouping(snapshot: Snapshot) -> list[int]:
    """For each name in the text, in order, the number of its symbol."""
    numbers = {symbol: number for number, symbol in enumerate(snapshot.symbols.all)}
    return [numbers[snapshot.symbols.of(place)] for place in snapshot.symbols.places]


def _expected(snapshot: Snapshot, symbol: Symbol, name: str) -> Module:
    """The module as it should be afterwards: only the names of functions count in it."""
    module, old = snapshot.module, symbol.name
    if snapshot.functions.get(old) is not symbol:
        return module
    if not isinstance(module[old], ExternFunc) and any(
        isinstance(node, ExternFunc) and node.symbol == old for node in walk(module)
    ):
        raise fault(
            "rename", f'the module also calls a function by the string "{old}", which may be this one'
        )

    def renamed(node: Node) -> Node | None:
        return replace(node, name=name) if isinstance(node, GlobalVar) and node.name == old else None

    functions = {name if key == old else key: value for key, value in module.functions.items()}
    expected: Module = rewrite(replace(module, functions=functions), renamed)
    return expected
