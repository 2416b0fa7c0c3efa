"""Maps places in an edited file back to the original file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby

from relaxscript.diagnostics import Diagnostic, Edit, Span
from relaxscript.parser.compat.rules.survey import disjoint


def moved_back(diagnostics: list[Diagnostic], edits: list[Edit]) -> list[Diagnostic]:
    """Relocate sorted diagnostics. A place inside new text maps to the text that it replaced."""
    return [
        found
        for cell, group in groupby(diagnostics, lambda found: found.cell)
        for found in _in_cell(group, disjoint(edit for edit in edits if edit.span.source.cell == cell))
    ]


def _in_cell(diagnostics: Iterator[Diagnostic], edits: list[Edit]) -> Iterator[Diagnostic]:
    growth = list(accumulate((len(text) - len(span.text) for span, text in edits), initial=0))
    starts = [edit.span.start + grown for edit, grown in zip(edits, growth, strict=False)]

    def before(offset: int) -> int:
        index = bisect_right(starts, offset)
        return max(offset - growth[index], edits[index - 1].span.start if index else 0)

    for found in diagnostics:
        if edits and found.span:
            span = Span(edits[0].span.source, before(found.span.start), before(found.span.end))
            found = found._replace(span=span, labels=())
        yield found
