"""The statements of Python code and how they nest, found from strings, brackets and indentation alone.

Python's own parser refuses a whole file for one syntax error, one notebook magic, or syntax that is newer
than the running interpreter. An outline exists for any text, and parses a statement only on request.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cached_property

from relaxscript.diagnostics import Excerpt, Source
from relaxscript.parser.syntax.scanner import indent_width

_NOT_CODE = re.compile(
    r"""\#[^\n]*+ | \\\n
    | \"{3}(?:[^"\\]++|\\.|"(?!""))*+(?:\"{3}|(?P<open>)) | '{3}(?:[^'\\]++|\\.|'(?!''))*+(?:'{3}|(?P<open2>))
    | "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'?""",
    re.DOTALL | re.VERBOSE,
)
_OPENERS = str.maketrans("[{]}", "(())")
# Error recovery: no line inside brackets starts like this, so a bracket still open here was never closed.
_STATEMENT_START = re.compile(r"(?:def|class|return|with|import)\s")
_DEFINITION = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)")


class Statement:
    """A simple statement, or a header such as `def f():` with its body. The root stands for a whole file."""

    def __init__(self, source: Source, code: str, start: int, indent: int, parent: Statement | None) -> None:
        self.source = source
        # The statement or header, with comments blanked and the contents of strings replaced by underscores.
        self.code = code
        self.start, self.end = start, start + len(code)
        self.indent = indent
        self.parent = parent
        self.decorators: list[Statement] = []
        self.body: list[Statement] = []

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def keyword(self) -> str | None:
        """For a definition, `def` or `class`."""
        found = _DEFINITION.match(self.code)
        return found and found[1]

    @property
    def name(self) -> str | None:
        """The name of a function or class."""
        found = _DEFINITION.match(self.code)
        return found and found[2]

    @cached_property
    def tree(self) -> ast.stmt | None:
        """Python's tree of `text`, in which a body is `pass`. None if that is no statement on its own.

        Its positions count from the statement's start, in bytes, so they are of no use for a span.
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as about the escapes in a string
            try:
                return ast.parse(self.text + " pass" * self.code.endswith(":")).body[0]
            except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
                return None

    def ancestors(self) -> Iterator[Statement]:
        """The statements around this one, from the innermost to the root."""
        statement = self
        while statement.parent:
            yield (statement := statement.parent)

    def walk(self) -> Iterator[Statement]:
        """This statement and all those inside it, in order."""
        waiting = [self]
        while waiting:
            yield (statement := waiting.pop())
            waiting += reversed(statement.body)

    def excerpt(self, first: Statement | None = None) -> Excerpt:
        """The lines of this statement and its body, starting at the decorator `first` if one is given."""
        last, text = self, self.source.text
        while last.body:
            last = last.body[-1]
        start = text.rfind("\n", 0, (first or self).start) + 1
        return Excerpt(self.source, start, text.find("\n", last.end) + 1 or len(text))


def new_root(source: Source) -> Statement:
    return Statement(source, "", 0, -1, None)


def outline(root: Statement, source: Source, start: int, end: int) -> int | None:
    """Add the statements of the lines `start:end` to a root, such as that of a notebook's earlier cells.

    Returns the offset of a triple quote that is never closed, if there is one.
    """
    unclosed: list[int] = []

    def blanked(found: re.Match[str]) -> str:
        length = found.end() - found.start()
        if found.lastgroup:
            unclosed.append(start + found.start())
            length -= found[0].endswith("\n")
        return " " * length if found[0][0] in "#\\" else '"'.ljust(length, "_")

    code = _NOT_CODE.sub(blanked, source.text[start:end])
    parent, decorators = root, list[Statement]()
    for offset, line in _logical_lines(code):
        stripped = line.lstrip()
        margin = len(line) - len(stripped)
        indent = indent_width(line[:margin])
        while indent <= parent.indent:
            parent = parent.parent or root
        statement = Statement(source, stripped.rstrip(), start + offset + margin, indent, parent)
        if decorators and not (stripped.startswith("@") or statement.name):
            # A decorator without its definition stands alone, so that the mistake can be reported.
            decorators[-1].decorators = decorators[:-1]
            parent.body.append(decorators[-1])
            decorators = []
        if stripped.startswith("@"):
            decorators.append(statement)
        else:
            statement.decorators, decorators = decorators, []
            parent.body.append(statement)
            parent = statement
    if decorators:
        (decorators[-1].parent or root).body.append(decorators[-1])
    return unclosed[0] if unclosed else None


def _logical_lines(code: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, joined with those that its brackets span, and its offset."""
    lines = code.translate(_OPENERS).split("\n")
    index = offset = unbalanced_until = 0
    while index < len(lines):
        line = lines[index]
        stop, depth = index + 1, line.count("(") - line.count(")")
        if depth > 0 and index >= unbalanced_until:
            while depth > 0 and stop < len(lines) and not _STATEMENT_START.match(lines[stop].lstrip()):
                depth += lines[stop].count("(") - lines[stop].count(")")
                stop += 1
            if depth > 0:
                unbalanced_until = stop
        if depth > 0:
            stop = _end_by_indentation(lines, index)
        length = sum(map(len, lines[index:stop])) + stop - index - 1
        if line and not line.isspace():
            yield offset, code[offset : offset + length]
        index, offset = stop, offset + length + 1


def _end_by_indentation(lines: list[str], index: int) -> int:
    """The index of the line after a statement whose brackets do not match."""
    margin = len(lines[index]) - len(lines[index].lstrip())
    for stop in range(index + 1, len(lines)):
        if lines[stop][: margin + 1].strip()[:1] not in ("", ")"):
            return stop
    return len(lines)
