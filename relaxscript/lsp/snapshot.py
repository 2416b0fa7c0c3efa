"""One version of a document, analysed."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from pygls.workspace import PositionCodec

from relaxscript.diagnostics import Span
from relaxscript.ir import GlobalVar
from relaxscript.lsp.layout import Block, Layout
from relaxscript.lsp.positions import Positions
from relaxscript.lsp.symbols import Place, Symbol, Symbols
from relaxscript.lsp.vocabulary import builtin
from relaxscript.parser import analyse
from relaxscript.parser.mentions import Mention
from relaxscript.parser.scope import ModuleReference

_OUTPUT = re.compile(r"\.output\(([^()]*)\)")


class Snapshot:
    def __init__(self, uri: str, text: str, codec: PositionCodec) -> None:
        self.uri = uri
        self.text = text
        mentions: list[Mention] = []
        self.module, self.diagnostics, self.source = analyse(text, uri, mentions)
        self.symbols = Symbols(self.source.text, mentions)
        self.layout = Layout(self.source.text)
        self.positions = Positions(text, self.source, codec)

    @cached_property
    def functions(self) -> dict[str, Symbol]:
        return {
            symbol.name: symbol
            for symbol in self.symbols.all
            if isinstance(meaning := symbol.definition.meaning, GlobalVar) and meaning.name == symbol.name
        }

    def place_at(self, offset: int) -> Place | None:
        """The name under the cursor. In a statement that could not be read, it is looked up by its scope."""
        if place := self.symbols.at(offset):
            return place
        start, end = self.layout.word_at(offset)
        if not self.diagnostics or re.match(r"=(?!=)", self.layout.code[end : end + 2]):
            return None
        end = dot if (dot := self.layout.code.find(".", offset, end)) >= 0 else end
        symbol = self.look_up(self.layout.code[start:end], start)
        if symbol is None:
            return None
        return Place(symbol.name, Span(self.source, end - len(symbol.name), end), symbol.definition.meaning)

    def look_up(self, name: str, offset: int) -> Symbol | None:
        """The variable or the function that a name such as `x` or `cls.main` stands for at a place."""
        owner, _, last = name.rpartition(".")
        if owner:
            return self.functions.get(last) if self.is_module(owner, offset) else None
        return self.visible(offset).get(name)

    def is_module(self, name: str, offset: int) -> bool:
        symbol = self.visible(offset).get(name)
        return symbol is not None and isinstance(symbol.definition.meaning, ModuleReference)

    def builtin(self, name: str) -> Any:
        """The op or builtin of a dotted name, under the file's own imports too."""
        return self.symbols.builtins.get(name) or builtin(name)

    def visible(self, offset: int) -> dict[str, Symbol]:
        """The symbols that are in scope, by name."""
        found = dict(self.functions) if self.module.layout.class_name is None else {}
        for block in self.layout.blocks_around(offset):
            for place in self._mentioned_in(block, offset):
                symbol = self.symbols.of(place)
                if place is symbol.definition and not isinstance(place.meaning, GlobalVar):
                    found[place.name] = symbol
        return found

    def _mentioned_in(self, block: Block, offset: int) -> list[Place]:
        """The places of a block up to `offset`, with those that the blocks inside it leave behind."""
        places, start = [], block.start
        for child in block.children:
            if child.start > offset:
                break
            places += self.symbols.between(start, child.start)
            places += self._exports(child) if child.end <= offset or child.keyword == "class" else []
            start = child.end
        return places + self.symbols.between(start, min(offset, block.end) - 1)

    def _exports(self, block: Block) -> list[Place]:
        if block.keyword in ("def", "class"):
            return self.symbols.between(block.name_start, block.name_start)
        if block.keyword == "with":
            calls = _OUTPUT.finditer(self.layout.code, block.start, block.end)
            return [
                self.symbols.of(place).definition
                for call in calls
                for place in self.symbols.between(*call.span(1))
            ]
        inside = self.symbols.between(block.start, block.end) if block.keyword == "if" else []
        return [place for place in inside if len(place.meanings) > 1]
