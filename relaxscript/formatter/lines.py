"""Cuts a script into lines and statements, and spaces the tokens of each line.

Tokens are never changed. The spacing is that of the canonical text, which is therefore left as it is.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from relaxscript.parser.syntax import phrases
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, lex
from relaxscript.parser.syntax.tree import Token

_OPERAND_ENDS = {"NAME", "NUMBER", "STRING", "CALL_PHRASE", "KEYWORDS_PHRASE", *CLOSERS}
_NO_SPACE_BEFORE = {"COMMA", "TYPE_PHRASE", "KEYWORDS_PHRASE", *CLOSERS}
_ITEM_STARTS = {"COMMA", *OPENERS}
_PREFIXES = {"+", "-", "~", "*", "**", "@"}
_SWITCH = re.compile(r"#\s*fmt:\s*(off|on)\b")
_SKIP = re.compile(r"#\s*fmt:\s*skip\b")


@dataclass(slots=True)
class Line:
    """A line of the file, extended to the end of any multi-line string that starts in it."""

    start: int
    end: int
    # The innermost bracket that is open where the line starts.
    bracket: Bracket | None
    # The tokens with their new spacing.
    code: str = ""
    comment: str = ""
    ends_with_backslash: bool = False
    # It lies between `# fmt: off` and `# fmt: on`, or is one of those two.
    is_off: bool = False
    # Its new indentation, once the layout has chosen that.
    indent: str = ""


class Bracket(NamedTuple):
    opener: str
    line: Line
    # The length of the line's code up to and including the opener.
    column: int


class Statement(NamedTuple):
    """A simple statement, a decorator, or a block's header.

    A last one without `lines` holds the trailing comments.
    """

    # The blank lines and comments before it.
    above: list[Line]
    lines: list[Line]

    @property
    def is_skipped(self) -> bool:
        return any(line.comment and _SKIP.search(line.comment) for line in self.lines)


def statements(text: str) -> Iterator[Statement]:
    """The statements of a text that has no syntax error, and ends with a newline."""
    statement, is_off = Statement([], []), False
    for line in _lines(text):
        switch = None if line.code else _SWITCH.match(line.comment)
        line.is_off = is_off or bool(switch and switch[1] == "off")
        is_off = switch[1] == "off" if switch else is_off
        if statement.lines and not (line.bracket or statement.lines[-1].ends_with_backslash):
            yield statement
            statement = Statement([], [])
        (statement.lines if statement.lines or line.code else statement.above).append(line)
    if statement.lines:
        yield statement
    yield Statement([] if statement.lines else statement.above, [])


def protected(text: str) -> list[tuple[int, int]]:
    """The offsets of the lines that `# fmt: off` and `# fmt: skip` keep as they are, in order."""
    found = []
    for statement in statements(text) if "fmt:" in text else ():
        is_skipped = statement.is_skipped
        found += [line for line in statement.above if line.is_off]
        found += [line for line in statement.lines if line.is_off or is_skipped]
    return [(line.start, line.end) for line in found]


def overlaps(lines: list[tuple[int, int]], start: int, end: int) -> bool:
    """Whether the text `start:end` touches one of the `protected` lines."""
    index = bisect_left(lines, start, key=lambda line: line[1])
    return index < len(lines) and lines[index][0] <= end


def _lines(text: str) -> Iterator[Line]:
    spacer, start = _Spacer(), 0
    tokens: list[Token] = []
    for token in lex(text, with_phrases=True):
        if token.type != "_NEWLINE":
            tokens.append(token)
            continue
        if text.find("\\\n", start, token.start) >= 0:
            # The scanner takes a backslash and its line end for a blank, so look between the tokens.
            following, tokens = tokens, []
            for each in following:
                if tokens and (end := text.find("\n", tokens[-1].end, each.start)) >= 0:
                    yield spacer.line(start, end, tokens, backslash=True)
                    start, tokens = end + 1, []
                tokens.append(each)
        end = token.start
        for rest in token.text.split("\n")[:-1]:
            end += len(rest)
            yield spacer.line(start, end, tokens, rest.strip())
            start, end, tokens = end + 1, end + 1, []


class _Spacer:
    """Joins tokens into code. What a `-`, `=` or `:` means depends on earlier lines of its statement."""

    def __init__(self, brackets: Iterable[Bracket] = ()) -> None:
        self.brackets = list(brackets)
        self.after_operand = False
        # The number of tokens since the last comma or opening bracket. After exactly one, `=` marks a keyword
        # argument.
        self.in_item = 0
        # For each lambda whose colon has not come yet, the number of brackets around it.
        self.lambdas: list[int] = []
        self.phrases: dict[str, str] = {}

    def line(
        self, start: int, end: int, tokens: Iterable[Token], comment: str = "", backslash: bool = False
    ) -> Line:
        brackets, after_operand, in_item = self.brackets, self.after_operand, self.in_item
        line = Line(start, end, brackets[-1] if brackets else None, comment=comment)
        code, space, position = "", "", start
        for token in tokens:
            kind, text = token.type, token.text
            if kind in phrases.PATTERNS:
                text = self.phrases.get(text) or self._phrase(token, line)
            before, after = space, " "
            if kind in _NO_SPACE_BEFORE:
                before = ""
                if kind in CLOSERS:
                    brackets.pop()
            elif kind in OPENERS:
                before, after = "" if after_operand else space, ""
                brackets.append(Bracket(text, line, len(code) + len(before) + 1))
            elif kind == "COLON":
                if not self._is_slice():
                    before = "" if after_operand or code == "else" else space
                elif not (code and after_operand and token.start > position):
                    # TVM writes `i:i + 4` and black writes `i : i + 4`, so either stays.
                    before, after = "" if after_operand else space, ""
            elif kind == "EQUAL" and brackets and in_item == 1:
                before = after = ""
            elif kind == "DOT":
                before, after = space if code[-1:].isdigit() else "", ""
            elif kind == "_LAMBDA":
                self.lambdas.append(len(brackets))
            elif not after_operand and text in _PREFIXES:
                after = ""
            code += before + text
            space, after_operand, position = after, kind in _OPERAND_ENDS, token.end
            in_item = 0 if kind in _ITEM_STARTS else in_item + 1 + (kind in CLOSERS)
        self.in_item = in_item
        line.code, line.ends_with_backslash = code, backslash and not brackets
        self.after_operand = after_operand and (backslash or bool(brackets))
        return line

    def _is_slice(self) -> bool:
        """Whether the colon that comes next is that of a slice."""
        if self.lambdas and self.lambdas[-1] == len(self.brackets):
            self.lambdas.pop()
            return False
        return bool(self.brackets) and self.brackets[-1].opener == "["

    def _phrase(self, phrase: Token, line: Line) -> str:
        """Dumps repeat a few phrases thousands of times, so each is spaced once."""
        inner = _Spacer([Bracket("(", line, 0)] if phrase.type == "KEYWORDS_PHRASE" else [])
        self.phrases[phrase.text] = code = inner.line(0, 0, lex(phrase.text)).code
        return code
