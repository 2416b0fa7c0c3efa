"""What is around the cursor. This works on tokens, since a statement that is being typed seldom parses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from relaxscript.diagnostics import Source
from relaxscript.lsp.blocks import indent_at, line_start
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, lex
from relaxscript.parser.syntax.tree import Token


class OpenCall(NamedTuple):
    """A call whose brackets are around the cursor."""

    callee: str
    callee_start: int
    # The keyword of each argument up to the cursor's, or None for a positional one.
    keywords: list[str | None]
    # Whether the cursor is in a list or a tuple among the arguments.
    nested: bool


class Cursor:
    """`statement_start` is where to scan from: the start of a statement at or before `offset`."""

    def __init__(self, source: Source, statement_start: int, offset: int) -> None:
        self.source = source
        self.offset = offset
        # The statement's tokens, to the end of the cursor's line.
        self._tokens: list[Token] = []
        for token in _lex_with_open_strings(source.text, statement_start):
            self._tokens.append(token)
            if token.type == "_NEWLINE" and token.end > offset:
                break
        self._before = [token for token in self._tokens if token.start < offset]

    @property
    def in_comment(self) -> bool:
        inside = self._inside("_NEWLINE")
        return inside is not None and "#" in inside.text[: self.offset - inside.start].rpartition("\n")[2]

    @property
    def in_string(self) -> bool:
        string = self._inside("STRING")
        return self._inside("OPEN_STRING") is not None or (string is not None and self.offset < string.end)

    @property
    def after_string(self) -> bool:
        return self._inside("STRING") is not None and not self.in_string

    def _inside(self, kind: str) -> Token | None:
        """The token that holds the character before the cursor, if it is of this kind."""
        last = self._before[-1] if self._before else None
        return last if last and last.type == kind and self.offset <= last.end else None

    def word(self) -> tuple[int, int]:
        """The extent of the dotted name around the cursor, which may be unfinished, as `R.nn.` is."""
        start = end = self.offset
        for token in reversed(self._before):
            if _is_word(token) and start <= token.end:
                start = token.start
        for token in self._tokens:
            if _is_word(token) and token.start <= end < token.end:
                end = token.end
        return start, end

    def starts_argument(self) -> bool:
        """Whether the word at the cursor follows an opening parenthesis or a comma."""
        start, _ = self.word()
        earlier = (token for token in reversed(self._before) if token.end <= start)
        return next((token.type for token in earlier if token.type != "_NEWLINE"), "") in ("LPAR", "COMMA")

    def before_equals(self) -> bool:
        """Whether `=` follows the word at the cursor."""
        return next_token(self.source, self.word()[1]).type == "EQUAL"

    def call(self) -> OpenCall | None:
        """The innermost call around the cursor."""
        code = [token for token in self._tokens if token.type != "_NEWLINE"]
        depth, nested = 0, False
        commas: list[int] = []
        for index in reversed(range(sum(token.start < self.offset for token in code))):
            token = code[index]
            if token.type in CLOSERS:
                depth += 1
            elif token.type == "COMMA" and not depth:
                commas.append(index)
            elif token.type in OPENERS and depth:
                depth -= 1
            elif token.type in OPENERS:
                if self._left_open(token):
                    return None
                if token.type == "LPAR" and index and (callee := code[index - 1]).type == "NAME":
                    keywords = [self._keyword(code[at + 1 : at + 3]) for at in (index, *reversed(commas))]
                    return OpenCall(callee.text, callee.start, keywords, nested)
                nested, commas = True, []
        return None

    def _left_open(self, bracket: Token) -> bool:
        """Whether the cursor's line is a new statement, since it is not indented below the bracket's."""
        source, offset = self.source, self.offset
        above = bracket.start < line_start(source, offset)
        return above and indent_at(source, bracket.start) >= indent_at(source, offset)

    def _keyword(self, argument: list[Token]) -> str | None:
        is_keyword = [token.type for token in argument] == ["NAME", "EQUAL"]
        return argument[0].text if is_keyword and argument[0].start <= self.offset else None


def next_token(source: Source, offset: int) -> Token:
    return next(lex(source.text, offset), Token("_NEWLINE", "", offset, offset))


def _is_word(token: Token) -> bool:
    # A keyword counts too: `in` is on its way to `inner`.
    return token.type in ("NAME", "NUMBER", "DOT") or token.text.isalpha()


def _lex_with_open_strings(text: str, start: int) -> Iterator[Token]:
    """A quote that is never closed becomes an OPEN_STRING token, to the end of its line."""
    tokens = lex(text, start)
    while token := next(tokens, None):
        if token.type == "UNKNOWN" and token.text in "\"'":
            end = text.index("\n", token.start)
            token, tokens = Token("OPEN_STRING", text[token.start : end], token.start, end), lex(text, end)
        yield token
