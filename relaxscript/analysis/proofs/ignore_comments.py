"""Reads `# relaxscript: ignore[CODE]` comments."""

import re

from relaxscript.diagnostics import Span

_IGNORE = re.compile(r"#\s*relaxscript:\s*ignore\[([^\]]*)\]")


def ignored_at(span: Span | None) -> set[str]:
    """The codes in comments on the lines of a span, or alone on the line above."""
    if span is None:
        return set()
    first, last = (span.source.position(offset)[0] for offset in (span.start, span.end))
    lines = span.source.lines[first - 1 : last]
    if first > 1 and (above := span.source.lines[first - 2]).lstrip().startswith("#"):
        lines.append(above)
    return {code.strip() for line in lines for codes in _IGNORE.findall(line) for code in codes.split(",")}
