"""Where each name stands and what it means there, which only editors ask for."""

import re
from collections.abc import Iterable
from typing import Any

from relaxscript.diagnostics import Span

Mention = tuple[Span, Any]

_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")


def in_strings(name: str, call: Span) -> list[Span]:
    """The places of a name inside the strings of a call, such as `R.Tensor(("n", "n * 2"))`."""
    word = re.compile(rf"(?<![\w.]){re.escape(name)}(?!\w)")
    return [
        Span(call.source, *found.span())
        for string in _QUOTED.finditer(call.source.text, call.start, call.end)
        for found in word.finditer(call.source.text, *string.span())
    ]


def moved(mentions: Iterable[Mention], distance: int) -> list[Mention]:
    """The mentions of a phrase, for another place that has the same text."""
    return [(Span(at.source, at.start + distance, at.end + distance), meaning) for at, meaning in mentions]
