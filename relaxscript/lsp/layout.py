"""What indentation and brackets say of a text. They still say it inside a statement that does not parse."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from relaxscript.parser.syntax.scanner import indent_width

_PROSE = re.compile(
    r"""#.*|("{3}|'{3})(?:[^"'\\]++|\\[\s\S]?|(?!\1).)*+\1?|(["'])(?:[^"'\\\n]++|\\[\s\S]?|(?!\2).)*+\2?"""
)
_LINE = re.compile(
    r"^([ \t\f]*+)(?:(def|class|with|for|while|if|elif|else)\b *(\w*)|(@)|[^\n#)\]}])", re.MULTILINE
)
_WORD_END = re.compile(r"[\w.]*")
_KEYWORD = re.compile(r"[\s#]*(\w+) *=(?!=)")
# How far back the start of a call, or of a name, is looked for.
_REACH = 4000


@dataclass
class Block:
    """A compound statement, or the whole file."""

    keyword: str
    name: str
    name_start: int
    indent: int
    # From its first decorator to the next statement that is not inside it.
    start: int
    end: int
    children: list[Block] = field(default_factory=list)


class OpenCall(NamedTuple):
    """A call whose brackets are around the cursor."""

    callee: str
    callee_start: int
    # For each argument up to the cursor's: its keyword, or None.
    keywords: list[str | None]
    # Whether the cursor is in a list or a tuple among the arguments.
    nested: bool


class Layout:
    def __init__(self, text: str) -> None:
        # The text with each comment made of `#` and each string of `"`, character for character.
        self.code = _PROSE.sub(lambda found: ("#" if found[0][0] == "#" else '"') * len(found[0]), text)
        self.root = Block("", "", 0, -1, 0, len(text))
        stack, decorated = [self.root], None
        for line in _LINE.finditer(self.code):
            indent = indent_width(line[1])
            while indent <= stack[-1].indent:
                stack.pop().end = line.start()
            if line[2]:
                start = line.end(1) if decorated is None else decorated
                block = Block(line[2], line[3], line.start(3), indent, start, len(text))
                stack[-1].children.append(block)
                stack.append(block)
            decorated = (line.end(1) if decorated is None else decorated) if line[4] else None

    def blocks_around(self, offset: int) -> list[Block]:
        """From the outermost. On an empty line, the cursor's column says which block it is in."""
        line_start, indent = self._line(offset)
        found = [self.root]
        while inner := next((b for b in found[-1].children if b.start <= offset <= b.end), None):
            if indent <= inner.indent and line_start > inner.name_start:
                break
            found.append(inner)
        return found

    def word_start(self, offset: int) -> int:
        """Where the dotted name that ends at `offset` starts."""
        return offset - _word_length(self.code[max(0, offset - _REACH) : offset][::-1])

    def word_at(self, offset: int) -> tuple[int, int]:
        """The extent of the dotted name around `offset`."""
        return self.word_start(offset), offset + _word_length(self.code[offset : offset + _REACH])

    def call_around(self, offset: int) -> OpenCall | None:
        line_start, indent = self._line(offset)
        depth, nested, commas = 0, False, []
        for at in range(offset - 1, max(offset - _REACH, -1), -1):
            character = self.code[at]
            if character in ")]}":
                depth += 1
            elif character == "," and not depth:
                commas.append(at)
            elif character in "([{" and depth:
                depth -= 1
            elif character in "([{":
                if at < line_start and self._line(at)[1] >= indent:
                    return None  # An earlier statement has left this one open.
                start = self.word_start(at)
                if character == "(" and start < at:
                    keywords = [self._keyword(before + 1, offset) for before in (at, *reversed(commas))]
                    return OpenCall(self.code[start:at], start, keywords, nested)
                nested, commas = True, []
        return None

    def _keyword(self, argument: int, cursor: int) -> str | None:
        """What looks like one beyond the cursor is the next statement, if the call is still open."""
        found = _KEYWORD.match(self.code, argument)
        return found[1] if found and found.start(1) <= cursor else None

    def _line(self, offset: int) -> tuple[int, int]:
        """The start of the line, and the width of its indentation up to `offset`."""
        start = self.code.rfind("\n", 0, offset) + 1
        before = self.code[start:offset]
        return start, indent_width(before[: len(before) - len(before.lstrip())])


def _word_length(text: str) -> int:
    found = _WORD_END.match(text)
    return found.end() if found else 0
