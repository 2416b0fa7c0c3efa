"""The nested blocks of a document, from its syntax tree. They give the outline, and the scope at a place."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from relaxscript.diagnostics import Source
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.scanner import indent_width, lex


class Block(NamedTuple):
    """A compound statement, one branch of an `if`, or the whole file, whose node is None."""

    node: s.Statement | s.Else | None
    # Its first word, such as `def`, and the name that a `def` or a `class` defines.
    keyword: str
    name: s.Token | None
    # From its first decorator to the line of the next statement that is not inside it.
    start: int
    end: int
    statements: list[s.Statement]
    children: list[Block]


def file_block(source: Source, statements: list[s.Statement]) -> Block:
    end = len(source.text)
    return Block(None, "", None, 0, end, statements, list(_blocks(source, statements, end)))


def _blocks(source: Source, statements: list[s.Statement], end: int) -> Iterator[Block]:
    for index, statement in enumerate(statements, 1):
        if isinstance(statement, s.Definition | s.Class | s.With | s.Loop | s.If | s.Broken):
            stop = line_start(source, start_of(statements[index])) if index < len(statements) else end
            yield from _branches(source, statement, stop)


def _branches(source: Source, node: s.Statement | s.Else, end: int) -> Iterator[Block]:
    """The block of a compound statement, and then those of its `elif` and `else`."""
    while True:
        header = [*islice(lex(source.text, node.start), 2)]
        named = [token.type for token in header] in (["_DEF", "NAME"], ["_CLASS", "NAME"])
        otherwise = node.otherwise if isinstance(node, s.If) else None
        stop = line_start(source, otherwise.start) if otherwise else end
        body = getattr(node, "body", [])
        # A function whose header does not parse still belongs in the outline.
        if body or named:
            children = list(_blocks(source, body, stop))
            name = header[1] if named else None
            yield Block(node, header[0].text, name, start_of(node), stop, body, children)
        if otherwise is None:
            return
        node = otherwise.body[0] if otherwise.start == otherwise.end else otherwise


def blocks_around(source: Source, root: Block, offset: int) -> list[Block]:
    """From the outermost. On an empty line, the cursor's column decides which block it is in."""
    found = [root]
    while inner := next((block for block in found[-1].children if block.start <= offset <= block.end), None):
        below_header = inner.node is not None and line_start(source, offset) > inner.node.start
        if below_header and indent_at(source, offset) <= indent_at(source, inner.start):
            break
        found.append(inner)
    return found


def statement_start(root: Block, offset: int) -> int | None:
    """Where the last statement that starts at or before `offset` starts, at any depth."""
    block, start = root, None
    while True:
        index = bisect_right(block.statements, offset, key=start_of)
        start = start_of(block.statements[index - 1]) if index else start
        inner = next((child for child in reversed(block.children) if child.start <= offset), None)
        if start is None or inner is None or inner.start < start:
            return start
        block, start = inner, inner.start


def start_of(node: s.Statement | s.Else) -> int:
    decorators = getattr(node, "decorators", None)
    return int(decorators[0].start) if decorators else node.start


def line_start(source: Source, offset: int) -> int:
    return source.text.rfind("\n", 0, offset) + 1


def indent_at(source: Source, offset: int) -> int:
    """The width of the line's indentation, up to `offset`."""
    before = source.text[line_start(source, offset) : offset]
    return indent_width(before[: len(before) - len(before.lstrip())])
