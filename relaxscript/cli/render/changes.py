"""The changes between two modules, for a terminal."""

from collections import Counter
from collections.abc import Sequence

from relaxscript.cli.render import terminal
from relaxscript.cli.render.snippets import Mark, snippet
from relaxscript.differ import Change
from relaxscript.messages import listed

_STYLES = {"added": "bold green", "removed": "bold red", "renamed": "bold cyan", "changed": "bold yellow"}


def explained(change: Change, width: int) -> list[terminal.Line]:
    """A heading, the first place in both sources, and the lines of the other places."""
    first, *others = change.occurrences
    sides = [(first.old_span, "removed"), (first.new_span, "added")]
    marks = [Mark(span, style=_STYLES[kind]) for span, kind in sides if span]
    spans = [span for each in others if (span := each.new_span or each.old_span)]
    numbers = [str(span.source.position(span.start)[0]) for span in spans]
    notes = [("also", f"{spans[0].source.name}:{listed(numbers, 12)}")] if spans else []
    summary = f": {change.summary}" * bool(change.summary)
    heading = [(change.kind, _STYLES[change.kind]), (f": {change.subject}{summary}", "bold")]
    return [heading, *snippet(marks, notes, width), []]


def tally(changes: Sequence[Change]) -> str:
    counts = Counter[str](change.kind for change in changes)
    places = sum(len(change.occurrences) for change in changes)
    kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in _STYLES if counts[kind])
    return kinds + f", in {places:,} places" * (places > len(changes))
