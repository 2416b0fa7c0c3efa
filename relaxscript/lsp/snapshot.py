"""One version of a script, analysed."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pygls.workspace import PositionCodec

from relaxscript.diagnostics import Span
from relaxscript.ir import GlobalVar
from relaxscript.lsp import blocks
from relaxscript.lsp.blocks import Block
from relaxscript.lsp.cursor import Cursor
from relaxscript.lsp.positions import Positions
from relaxscript.lsp.symbols import Place, Symbol, Symbols
from relaxscript.lsp.vocabulary import builtin
from relaxscript.parser import analyse
from relaxscript.parser.compat import spellings
from relaxscript.parser.mentions import Index
from relaxscript.parser.scope import ModuleReference
from relaxscript.parser.syntax import tree as s
from relaxscript.sources import Script


class Snapshot:
    def __init__(self, uri: str, text: str, codec: PositionCodec, script: Script | None = None) -> None:
        """Without a `script`, the whole text is one."""
        self.uri = uri
        self.text = text
        index = Index()
        self.analysis = script.analyse(index) if script else analyse(text, uri, index)
        self.module, self.diagnostics, self.source, _ = self.analysis
        self.namespaces = script.aliases.namespaces if script else spellings.NAMESPACES
        self.symbols = Symbols(self.source.text, index.mentions)
        self.root = blocks.file_block(self.source, index.statements)
        self.positions = Positions(text, self.source, codec)

    @cached_property
    def functions(self) -> dict[str, Symbol]:
        return {
            symbol.name: symbol
            for symbol in self.symbols.all
            if isinstance(meaning := symbol.definition.meaning, GlobalVar) and meaning.name == symbol.name
        }

    def cursor(self, offset: int) -> Cursor:
        start = blocks.statement_start(self.root, offset)
        return Cursor(self.source, blocks.line_start(self.source, offset) if start is None else start, offset)

    def blocks_around(self, offset: int) -> list[Block]:
        return blocks.blocks_around(self.source, self.root, offset)

    def place_at(self, offset: int) -> Place | None:
        """The name under the cursor. In a statement that could not be read, it is looked up by its scope."""
        if place := self.symbols.at(offset):
            return place
        if not self.diagnostics or (cursor := self.cursor(offset)).before_equals():
            return None
        start, end = cursor.word()
        end = dot if (dot := self.source.text.find(".", offset, end)) >= 0 else end
        symbol = self.look_up(self.source.text[start:end], start)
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
        return self.symbols.builtins.get(name) or builtin(self.usual_name(name))

    def usual_name(self, name: str) -> str:
        root, dot, rest = name.partition(".")
        return self.namespaces.get(root, root) + dot + rest

    def visible(self, offset: int) -> dict[str, Symbol]:
        """The symbols that are in scope, by name."""
        found = dict(self.functions) if self.module.layout.class_name is None else {}
        for block in self.blocks_around(offset):
            for place in self._mentioned_in(block, offset):
                symbol = self.symbols.of(place)
                if place is symbol.definition and not isinstance(place.meaning, GlobalVar):
                    found[place.name] = symbol
        return found

    def _mentioned_in(self, block: Block, offset: int) -> list[Place]:
        """The names in a block's own statements up to `offset`, and those that its inner blocks export."""
        places, start = [], block.start
        for child in block.children:
            if child.start > offset:
                break
            places += self.symbols.between(start, child.start)
            places += self._exports(child) if child.end <= offset or child.keyword == "class" else []
            start = child.end
        return places + self.symbols.between(start, min(offset, block.end) - 1)

    def _exports(self, block: Block) -> list[Place]:
        """The names that a block defines for the statements after it."""
        if block.name:
            return self.symbols.between(block.name.start, block.name.start)
        if block.keyword == "with":
            return [
                self.symbols.of(place).definition
                for statement in block.statements
                if isinstance(statement, s.Simple) and isinstance(call := statement.value, s.Call)
                if (s.dotted_name(call.callee) or "").endswith(".output")
                for place in self.symbols.between(call.start, call.end)
            ]
        # An `if` exports the name that its branches assign, which also names its result.
        inside = self.symbols.between(block.start, block.end) if block.keyword == "if" else []
        return [place for place in inside if len(place.meanings) > 1]
