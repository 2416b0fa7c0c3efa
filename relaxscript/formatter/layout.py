"""Lays a script out: indentation, blank lines, the place of comments, and long signatures.

The author's line breaks stay, so a comment stays on or above the code that it is about.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from relaxscript.formatter.lines import Line, Statement, statements
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, indent_width, lex
from relaxscript.printer.writer import INDENT, WIDTH

_INDENTATION = re.compile(r"[ \t\f]*")
_DEFINITIONS = ("@", "def ", "class ")


@dataclass
class _Block:
    parent: _Block | None
    # Its indentation in the file.
    written: str
    is_class: bool = False
    # Whether it has lines under `# fmt: off`, which fix its indentation.
    is_pinned: bool = False

    @property
    def indent(self) -> str:
        if self.is_pinned:
            return self.written
        if self.parent is None:
            return ""
        outer = self.parent.indent
        return outer + ("\t" if outer.endswith("\t") else INDENT)

    def enclosing(self, written: str, outermost: _Block | None = None) -> _Block:
        """The innermost block, from this one outwards, that a line with this indentation is inside."""
        block, width = self, indent_width(written)
        while block.parent and block is not outermost and width < indent_width(block.written):
            block = block.parent
        return block


def laid_out(text: str) -> str:
    """The text with the same tokens and comments. It must have no syntax error, and end with a newline."""
    return "\n".join(_Layout(text).lines()) + "\n"


class _Layout:
    def __init__(self, text: str) -> None:
        self.text = text
        self.statements = list(statements(text))

    def lines(self) -> Iterator[str]:
        previous: tuple[Statement, _Block] | None = None
        for statement, block in zip(self.statements, self._blocks(), strict=True):
            yield from self._above(statement, block, previous)
            yield from self._statement(statement, block.indent)
            previous = statement, block

    def _written_indent(self, line: Line) -> str:
        found = _INDENTATION.match(self.text, line.start)
        return found[0] if found else ""

    def _blocks(self) -> list[_Block]:
        """The block of each statement."""
        found: list[_Block] = []
        block = top = _Block(None, self._written_indent(self.statements[0].lines[0]))
        header = ""
        for _, (first, *_) in self.statements[:-1]:
            written = self._written_indent(first)
            if indent_width(written) > indent_width(block.written):
                block = _Block(block, written, is_class=header.startswith("class "))
            elif written != block.written:
                block = block.enclosing(written)
            outer: _Block | None = block
            while first.is_off and outer:
                outer.is_pinned, outer = True, outer.parent
            found.append(block)
            header = first.code
        return [*found, top]

    def _above(
        self, statement: Statement, block: _Block, previous: tuple[Statement, _Block] | None
    ) -> Iterator[str]:
        """The comments and blank lines before a statement."""
        opens_block = previous is None or block.parent is previous[1]
        inner = block if previous is None or opens_block else previous[1]
        # A function or a class is set off from what precedes it, together with the comments above it.
        lacks_blank = bool(
            previous
            and not opens_block
            and (block.parent is None or block.is_class)
            and statement.lines
            and statement.lines[0].code.startswith(_DEFINITIONS)
            and not statement.lines[0].is_off
            and not previous[0].lines[0].code.startswith("@")
            and all(line.comment and not line.is_off for line in statement.above)
        )
        blanks, at_start = 0, previous is None
        for line in [*statement.above, *statement.lines[:1]]:
            if not (line.code or line.comment or line.is_off):
                blanks += not at_start
                continue
            # A comment that is indented like the previous block stays at the end of that block.
            inner = block if line.code else inner.enclosing(self._written_indent(line), block)
            # No blank line goes below a comment, which may silence a finding on the next line.
            if lacks_blank and inner is block and not (line.code and statement.above):
                blanks, lacks_blank = 1, False
            yield from [""] * min(blanks, 1 if inner.parent else 2)
            blanks, at_start = 0, False
            if not line.code:
                yield self.text[line.start : line.end] if line.is_off else inner.indent + line.comment

    def _statement(self, statement: Statement, indent: str) -> Iterator[str]:
        is_skipped, after_blank = statement.is_skipped, False
        for number, line in enumerate(statement.lines):
            if line.is_off or is_skipped:
                written = self._written_indent(line)
                line.indent = written if number or line.is_off else indent
                yield line.indent + self.text[line.start + len(written) : line.end]
            elif line.code or line.comment:
                line.indent = _continuation(line, indent) if number else indent
                if _is_long_signature(statement):
                    yield from _split_signature(line)
                else:
                    code = f"{line.code} \\" if line.ends_with_backslash else line.code
                    yield line.indent + "  ".join(filter(None, (code, line.comment)))
            elif line.bracket and not after_blank:
                yield ""
            after_blank = not (line.code or line.comment)


def _continuation(line: Line, indent: str) -> str:
    """The indentation of a statement's second or later line."""
    if line.bracket is None:
        return indent + 2 * INDENT
    _, opening, column = line.bracket
    if line.code.startswith((")", "]", "}")):
        return opening.indent
    # As in PEP 8, items line up with one that follows the opening bracket on its line.
    lines_up = column < min(len(opening.code), WIDTH) and "\n" not in opening.code[:column]
    return opening.indent + (" " * column if lines_up else INDENT)


def _is_long_signature(statement: Statement) -> bool:
    """One with a comment is not split, since `# relaxscript: ignore` would no longer cover its parameters."""
    line = statement.lines[0]
    return (
        len(statement.lines) == 1
        and line.code.startswith("def ")
        and len(line.indent) + len(line.code) > WIDTH
        and not any(each.comment for each in (line, *statement.above))
    )


def _split_signature(line: Line) -> list[str]:
    """A parameter to a line, as in the canonical text."""
    code, depth = line.code, 0
    cuts: list[int] = []
    # Lexing keywords as one phrase would hide the commas between parameters that have defaults.
    for token in lex(code, with_phrases="=" not in code):
        depth += (token.type in OPENERS) - (token.type in CLOSERS)
        if depth == 1 and token.type == ("COMMA" if cuts else "LPAR"):
            cuts.append(token.end)
        elif cuts and not depth:
            cuts.append(token.start)
            break
    params = [code[start:end].strip(" ,") for start, end in zip(cuts, cuts[1:], strict=False)]
    if not any(params):
        return [line.indent + code]
    lines = [code[: cuts[0]], *(f"{INDENT}{param}," for param in params if param), code[cuts[-1] :]]
    return [line.indent + each for each in lines]
