"""Where each name stands and what it means there, which only editors ask for."""

import re
from collections.abc import Iterable
from typing import Any

from relaxscript.diagnostics import Span

Mention = tuple[Span, Any]

_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_BRACKET = re.compile(rf"[][()]|#.*|{_QUOTED.pattern}")


def in_strings(name: str, call: Span) -> list[Span]:
    """The places of a name inside the strings of a call, such as `R.Tensor(("n", "n * 2"))`.

    A kernel knows only the place of the buffer's name, and the call is the one that follows it.
    """
    if call.text.isidentifier():
        call = _next_call(call)
    word = re.compile(rf"(?<![\w.]){re.escape(name)}(?!\w)")
    return [
        Span(call.source, *found.span())
        for string in _QUOTED.finditer(call.source.text, call.start, call.end)
        for found in word.finditer(call.source.text, *string.span())
    ]


def _next_call(name: Span) -> Span:
    depth = 0
    for found in _BRACKET.finditer(name.source.text, name.end):
        depth += (found[0] in "([") - (found[0] in ")]")
        if not depth and found[0] in ")]":
            return Span(name.source, name.end, found.end())
    return name


def moved(mentions: Iterable[Mention], distance: int) -> list[Mention]:
    """The mentions of a phrase, for another place that has the same text."""
    return [(Span(at.source, at.start + distance, at.end + distance), meaning) for at, meaning in mentions]
