"""Finds where a part of a canonical line stands in the source, which may spell it in another way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from relaxscript.diagnostics import Span
from relaxscript.differ.lcs import common
from relaxscript.differ.listing import Line
from relaxscript.differ.word_diff import Words
from relaxscript.ir import Function, Variable, tir
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, lex
from relaxscript.parser.syntax.tree import Token

_PUNCTUATION = frozenset("()[]{},:")
# A block's source may have these in any order with its regions and attributes.
_BLOCK_HEAD = (tir.Axis, tir.Allocate, tir.Match)


def place(
    lines: Sequence[Line], line: Line, part: range | None = None, keyword: str | None = None
) -> Span | None:
    """Where a part of a line stands, or else the whole line.

    An empty part is at the source's `keyword` argument, if it has that, and otherwise at the next token.
    """
    start = _start(lines, line)
    if start is None:
        return next((outer.span for outer in (line.parent, lines[0]) if outer and outer.span), None)
    words = Words(line)
    value: Span | None = getattr(line.node.value, "span", None) if line.is_binding else None
    part, own = words.value if part is None else part, words.value
    if value and part.start >= own.start and (own.start or not line.node.var.name):
        if part == own:
            return value
        source, tokens = value.source, list(lex(value.source.text, value.start, value.end))
    else:
        own = range(len(words.tokens))
        source, tokens = start.source, list(_statement(start, isinstance(line.node, Variable)))
    if tokens and part != own:
        tokens = _spelling(
            words.texts[own.start :], range(part.start - own.start, part.stop - own.start), tokens, keyword
        )
    return Span(source, tokens[0].start, tokens[-1].end) if tokens else start


def _spelling(canonical: list[str], part: range, tokens: list[Token], keyword: str | None) -> list[Token]:
    """The source's tokens for a part of the canonical text. If that is unclear, all of them."""
    texts = [token.text.replace("'", '"') for token in tokens]
    depths = _depths(texts)
    for index, pair in enumerate(pairwise(texts) if keyword else ()):
        if pair == (keyword, "="):
            ends = (j for j in range(index, len(texts)) if depths[j] < depths[index] + (texts[j] == ","))
            return tokens[index : next(ends, len(texts))]
    # Commas and brackets are too common to match freely, so their depth must agree too.
    keys = (
        [
            (text, depth) if text in _PUNCTUATION else text
            for text, depth in zip(side, _depths(side), strict=True)
        ]
        for side in (canonical, texts)
    )
    pairs = common(*keys)
    first = max((j + 1 for i, j in pairs if i < part.start), default=0)
    stop = min((j for i, j in pairs if i >= part.stop), default=len(texts))
    inside = [j for i, j in pairs if i in part]
    if not part:
        return tokens[stop : stop + 1] or tokens[-1:]
    if len(inside) == len(part):
        first, stop = inside[0], inside[-1] + 1
    elif texts[first + 1 : first + 2] == ["="] and "=" not in canonical[part.start : part.start + 2]:
        first += 2  # The source names an argument that the canonical text gives by position.
    return tokens if _PUNCTUATION.issuperset(texts[first:stop]) else tokens[first:stop]


def _depths(texts: list[str]) -> list[int]:
    """How many brackets are open around each token."""
    after = accumulate((text in ("(", "[", "{")) - (text in (")", "]", "}")) for text in texts)
    return [depth - (text in ("(", "[", "{")) for text, depth in zip(texts, after, strict=True)]


def _start(lines: Sequence[Line], line: Line) -> Span | None:
    """A span that starts where the line does. The IR has none for a line such as `T.reads(...)`."""
    if line.span and isinstance(line.node, Function | tir.PrimFunc):
        source = line.span.source
        at = max(source.text.rfind("@", source.start, line.span.start), source.start)
        return Span(source, at, at + 1)
    if line.span:
        return line.span
    before, after = (
        next(
            (lines[i].span for i in indices if lines[i].span and not isinstance(lines[i].node, _BLOCK_HEAD)),
            None,
        )
        for indices in (range(line.index, -1, -1), range(line.index, len(lines)))
    )
    if before:
        source = before.source
        end = after.start if after and after.source is source else source.end
        for token in lex(source.text, before.start, end):
            if token.text == line.label:
                return Span(source, token.start, token.end)
    return None


def _statement(start: Span, is_item: bool) -> Iterator[Token]:
    """The tokens up to the end of a statement, or of one item of a list."""
    depth = 0
    for token in lex(start.source.text, start.start, start.source.end):
        depth += (token.type in OPENERS) - (token.type in CLOSERS)
        ends = token.type == "_NEWLINE" or token.text == ";" or (is_item and token.text == ",")
        if depth < 0 or (ends and not depth):
            return
        if token.type != "_NEWLINE":
            yield token
