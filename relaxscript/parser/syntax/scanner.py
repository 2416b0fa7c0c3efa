"""Cuts text into the terminals of relax.lark, with Python's rules for indentation and brackets."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Source, Span, fault
from relaxscript.parser.syntax import phrases, tables
from relaxscript.parser.syntax.comments import Comment
from relaxscript.parser.syntax.tree import Token

OPENERS = {"LPAR", "LSQB", "LBRACE"}
CLOSERS = {"RPAR", "RSQB", "RBRACE"}
_STRUCTURE = {*OPENERS, *CLOSERS, "_NEWLINE", "END"}
# These are tried first, for speed. None of them matches the start of a token that Lark would prefer.
_FREQUENT = ("COMMA", "LPAR", "RPAR", "LSQB", "RSQB", "STRING", "NAME", "_NEWLINE", "NUMBER")
_COMMENT = re.compile(r"#[^\n]*")


@cache
def _token_pattern(with_phrases: bool) -> re.Pattern[str]:
    """Matches blanks, as group 1, and then a token, which ends with an empty group named after its type."""
    terminals = dict(tables.load().terminals)
    blank = terminals.pop("BLANK")
    ordered = phrases.PATTERNS if with_phrases else {}
    ordered = ordered | {name: terminals[name] for name in _FREQUENT} | terminals
    ordered |= {"UNKNOWN": r"[\s\S]", "END": r"\Z"}
    choices = "|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in ordered.items())
    return re.compile(f"((?:{blank})*+)(?:{choices})")


def lex(text: str, start: int = 0, end: int = sys.maxsize, with_phrases: bool = False) -> Iterator[Token]:
    """The tokens of any text, valid or not, from an offset that is between two tokens.

    Every line end is a `_NEWLINE` token, which also holds the comments and blank lines around it.
    """
    match: Any
    for match in _token_pattern(with_phrases).finditer(text, start, end):
        if match.lastgroup != "END":
            yield Token(match.lastgroup, text[match.end(1) : match.end()], match.end(1), match.end())


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.comments: list[Comment] = []
        # The indentation of each open block, and each open bracket, from the outermost.
        self.indents = [0]
        self.brackets: list[Token] = []
        self.statement_start = 0

    def tokens(self, start: int, end: int, with_phrases: bool = True) -> Iterator[Token]:
        """The tokens of `start:end` for the parser. Line ends and indentation count only outside brackets."""
        brackets, source, new = self.brackets, self.source.text, object.__new__
        match: Any
        for match in _token_pattern(with_phrases).finditer(source, start, end):
            # Filling the token here takes half the time of calling `Token`.
            token = new(Token)
            token.type = kind = match.lastgroup
            token.start = begin = match.end(1)
            token.end = stop = match.end()
            token.text = text = source[begin:stop]
            if kind not in _STRUCTURE:
                yield token
            elif kind in OPENERS:
                brackets.append(token)
                if len(brackets) > limits.BRACKET_DEPTH:
                    raise limits.exceeded("the nesting of brackets", limits.BRACKET_DEPTH, self.span(token))
                yield token
            elif kind in CLOSERS:
                yield token
                brackets.pop()
            elif kind == "_NEWLINE":
                line_end = match.start()
                if "#" in text:
                    self._keep_comments(text, begin, line_end)
                if not brackets:
                    yield Token(kind, "", line_end, line_end)
                    self.statement_start = stop
                    indent = text[text.rfind("\n") + 1 :]
                    if indent != " " * self.indents[-1] or stop == end:
                        yield from self._indentation(indent, stop)

    def _indentation(self, indent: str, at: int) -> Iterator[Token]:
        width = self.indents[0] if at == self.source.end else indent_width(indent)
        if width > self.indents[-1]:
            if len(self.indents) > limits.INDENT_DEPTH:
                raise limits.exceeded(
                    "the nesting of blocks", limits.INDENT_DEPTH, Span(self.source, at, at + 1)
                )
            yield Token("_INDENT", indent, at - len(indent), at)
            self.indents.append(width)
        elif width not in self.indents:
            raise self._misaligned(indent, at)
        while width < self.indents[-1]:
            yield Token("_DEDENT", "", at, at)
            self.indents.pop()

    def span(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def _misaligned(self, indent: str, at: int) -> Error:
        mixed = "\n\t" in self.source.script and "\n " in self.source.script
        return fault(
            "syntax",
            "this line's indentation matches no block around it",
            Span(self.source, at - len(indent), at),
            help="the file is indented with both tabs and spaces" if mixed else None,
        )

    def _keep_comments(self, text: str, offset: int, line_end: int) -> None:
        for found in _COMMENT.finditer(text):
            beside = found.start() == 0 and line_end > self.source.start
            self.comments.append(
                Comment(line_end if beside else offset + found.start(), found[0].rstrip(), beside)
            )


def indent_width(indent: str) -> int:
    """As in Python, a tab goes to the next multiple of 8, and a form feed starts the count again."""
    return len(indent.rpartition("\f")[2].expandtabs(8))
