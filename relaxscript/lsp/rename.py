"""Renaming. The new text is read back, and the rename is refused unless it is the same program."""

from __future__ import annotations

import keyword
from dataclasses import replace
from itertools import islice
from unicodedata import normalize

from relaxscript.compare import structural_equal
from relaxscript.diagnostics import Span, fault
from relaxscript.ir import ExternFunc, GlobalVar, Module, Node
from relaxscript.ir.traversal import rewrite, walk
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.lsp.symbols import Place, Symbol
from relaxscript.parser.compat import spellings
from relaxscript.parser.syntax.scanner import lex
from relaxscript.parser.syntax.tree import Token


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
    spans = [*(place.span for place in symbol.places), *_name_strings(snapshot, symbol)]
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


def _name_strings(snapshot: Snapshot, symbol: Symbol) -> list[Span]:
    """The string that repeats a definition's name: in `n = TypeVar("n")`, or a function's global_symbol."""
    text, definition = snapshot.source.text, symbol.definition.span
    block = snapshot.blocks_around(definition.start)[-1]
    if snapshot.functions.get(symbol.name) is symbol and block.keyword == "def":
        code = [token for token in lex(text, block.start, block.end) if token.type != "_NEWLINE"]
        strings = [
            value
            for key, colon, value in zip(code, code[1:], code[2:], strict=False)
            if _is_string(key, "global_symbol") and colon.type == "COLON"
        ]
    else:
        code = [*islice((token for token in lex(text, definition.end) if token.type != "_NEWLINE"), 4)]
        assigns_call = [token.type for token in code[:3]] == ["EQUAL", "NAME", "LPAR"]
        strings = code[3:] if assigns_call and code[1].text.endswith("Var") else []
    found = [string for string in strings if _is_string(string, symbol.name)]
    return [Span(snapshot.source, string.start + 1, string.end - 1) for string in found[:1]]


def _is_string(token: Token, value: str) -> bool:
    return token.text in (f'"{value}"', f"'{value}'")


def _grouping(snapshot: Snapshot) -> list[int]:
    """For each name in the text, in order, the number of its symbol."""
    numbers = {symbol: number for number, symbol in enumerate(snapshot.symbols.all)}
    return [numbers[snapshot.symbols.of(place)] for place in snapshot.symbols.places]


def _expected(snapshot: Snapshot, symbol: Symbol, name: str) -> Module:
    """The module that the rename should give. Of all names, only those of functions count in equality."""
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
