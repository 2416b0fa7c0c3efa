"""Cuts text into the terminals of relax.lark, with Python's rules for indentation and brackets."""

import re
from collections.abc import Iterator
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Source, Span, fault
from relaxscript.parser.syntax.comments import Comment
from relaxscript.parser.syntax.tree import Token

# Most frequent first, where no other terminal can start with the same text.
_PATTERNS = ("TERM", "STRING", "NAME", "ANNOTATION", "SETTINGS", "NEWLINE", "NUMBER")
_OPENERS = {"LPAR", "LSQB", "LBRACE"}
_CLOSERS = {"RPAR", "RSQB", "RBRACE"}
_COMMENT = re.compile(r"#[^\n]*")


class Terminals:
    """The grammar's terminals as one regular expression, and a table of those with a fixed spelling."""

    def __init__(self, patterns: dict[str, str]) -> None:
        self.fixed = {
            word.replace("\\", ""): name
            for name, pattern in patterns.items()
            if name not in (*_PATTERNS, "BLANK")
            for word in re.findall(r"(?:\\.|[^|])+", pattern[3:-1] if pattern.startswith("(?:") else pattern)
        }
        symbols = sorted((word for word in self.fixed if not word.isalpha()), key=len, reverse=True)
        groups = [patterns[name] for name in _PATTERNS] + ["|".join(map(re.escape, symbols)), r"[\s\S]"]
        self.pattern = re.compile(f"(?:{patterns['BLANK']})*+(?:(" + ")|(".join(groups) + "))")
        self.kinds = ("", *_PATTERNS, "", "UNKNOWN")


class Scanner:
    def __init__(self, terminals: Terminals, source: Source) -> None:
        self.terminals = terminals
        self.source = source
        self.comments: list[Comment] = []
        self.indents = [0]
        self.brackets: list[Token] = []
        self.statement_start = 0

    def tokens(self, start: int, end: int) -> Iterator[Token]:
        """The tokens of `start:end`. Lines and indentation count only outside brackets."""
        fixed, kinds, brackets = self.terminals.fixed, self.terminals.kinds, self.brackets
        match: Any
        for match in self.terminals.pattern.finditer(self.source.text, start, end):
            group = match.lastindex
            kind, text, stop = kinds[group], match[group], match.end()
            if kind == "NEWLINE":
                line_end = match.start()
                if "#" in text:
                    self._keep_comments(text, stop - len(text), line_end)
                if not brackets:
                    yield Token(kind, "", line_end, line_end)
                    self.statement_start = stop
                    indent = text[text.rfind("\n") + 1 :]
                    if indent != " " * self.indents[-1] or stop == end:
                        yield from self.indentation(indent, stop)
                continue
            if not kind or kind == "NAME":
                kind = fixed.get(text, kind)
            token = Token(kind, text, stop - len(text), stop)
            if kind in _OPENERS:
                brackets.append(token)
                if len(brackets) > limits.BRACKET_DEPTH:
                    raise limits.exceeded("the nesting of brackets", limits.BRACKET_DEPTH, self.span(token))
            yield token
            if kind in _CLOSERS:
                brackets.pop()

    def indentation(self, indent: str, at: int) -> Iterator[Token]:
        width = self.indents[0] if at == len(self.source.text) else indent_width(indent)
        if width > self.indents[-1]:
            if len(self.indents) > limits.INDENT_DEPTH:
                raise limits.exceeded(
                    "the nesting of blocks", limits.INDENT_DEPTH, Span(self.source, at, at + 1)
                )
            yield Token("INDENT", indent, at - len(indent), at)
            self.indents.append(width)
        elif width not in self.indents:
            raise self._misaligned(indent, at)
        while width < self.indents[-1]:
            yield Token("DEDENT", "", at, at)
            self.indents.pop()

    def span(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def _misaligned(self, indent: str, at: int) -> Error:
        mixed = "\n\t" in self.source.text and "\n " in self.source.text
        return fault(
            "syntax",
            "this line's indentation matches no block around it",
            Span(self.source, at - len(indent), at),
            help="the file is indented with both tabs and spaces" if mixed else None,
        )

    def _keep_comments(self, text: str, offset: int, line_end: int) -> None:
        for found in _COMMENT.finditer(text):
            beside = found.start() == 0 and line_end > 0
            self.comments.append(
                Comment(line_end if beside else offset + found.start(), found[0].rstrip(), beside)
            )


def indent_width(indent: str) -> int:
    return len(indent.rpartition("\f")[2].expandtabs(8))
