"""The index that editors ask for: where each name is mentioned, and what it means there."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from relaxscript.diagnostics import Span
from relaxscript.parser.syntax.scanner import CLOSERS, OPENERS, lex
from relaxscript.parser.syntax.tree import Statement, Token

Mention = tuple[Span, Any]


@dataclass
class Index:
    mentions: list[Mention] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)


def in_strings(name: str, call: Span) -> list[Span]:
    """The places of a name inside the strings of a call, such as `R.Tensor(("n", "n * 2"))`.

    For a kernel's buffer, `call` is the buffer's name, and the call that follows it is meant.
    """
    text = call.source.text
    tokens = _next_call(call) if call.text.isidentifier() else lex(text, call.start, call.end)
    word = re.compile(rf"(?<![\w.]){re.escape(name)}(?!\w)")
    return [
        Span(call.source, *found.span())
        for token in tokens
        if token.type == "STRING"
        for found in word.finditer(text, token.start, token.end)
    ]


def _next_call(name: Span) -> Iterator[Token]:
    depth = 0
    for token in lex(name.source.text, name.end):
        yield token
        depth += (token.type in OPENERS) - (token.type in CLOSERS)
        if not depth and token.type in CLOSERS:
            return


def moved(mentions: Iterable[Mention], distance: int) -> list[Mention]:
    """Move the mentions of a phrase to another place that has the same text."""
    return [(Span(at.source, at.start + distance, at.end + distance), meaning) for at, meaning in mentions]
