"""Source lines with their spans underlined."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from relaxscript.cli.render.terminal import Line, cells
from relaxscript.diagnostics import Span
from relaxscript.escaping import printable

_GUTTER = "bold blue"
_LINES_OF_A_SPAN = 3
_CUT = "..."


class Mark(NamedTuple):
    span: Span
    message: str = ""
    style: str = "bold red"
    underline: str = "^"


def snippet(marks: Sequence[Mark], notes: Sequence[tuple[str, str]], width: int) -> list[Line]:
    """Each mark under its line, and then the notes, such as ("help", "did you mean...")."""
    digits = max((len(str(mark.span.source.position(mark.span.end)[0])) for mark in marks), default=0)
    margin = " " * digits
    bar = (f"{margin} |", _GUTTER)
    lines: list[Line] = []
    source, previous = None, None
    for mark in marks:
        if source is None or mark.span.source.text is not source.text or mark.span.source.name != source.name:
            source, previous = mark.span.source, None
            # A diagnostic about a whole file has no source text, so only the path is shown.
            lines.append([(f"{margin}--> ", _GUTTER), repr(mark.span) if source.text else source.path])
        rows = list(_rows(mark.span, width - digits - 3)) if source.text not in ("", "\n") else []
        for index, (number, text, indent, length) in enumerate(rows):
            if (number, text) != previous:
                if not previous or number != previous[0] + 1:
                    lines.append([bar])
                lines.append([(f"{number:{digits}} | ", _GUTTER), text])
            previous = number, text
            underline = mark.underline * length
            message = mark.message if index == len(rows) - 1 else ""
            if message and indent + length + cells(message) + digits + 4 > width:
                lines.append([bar, " " * (indent + 1), (underline, mark.style)])
                indent, underline = max(min(indent, width - digits - 3 - cells(message)), 0), ""
            lines.append([bar, " " * (indent + 1), (f"{underline} {message}".strip(), mark.style)])
    return lines + [[(f"{margin} = ", _GUTTER), (f"{kind}: ", "bold"), text] for kind, text in notes]


def _rows(span: Span, width: int) -> Iterator[tuple[int, str, int, int]]:
    """For a span's first lines: the number, the text shown, and the underline's indent and length."""
    source = span.source
    first, column = source.position(min(span.start, len(source.text) - 1))
    last = max(source.position(min(span.end, len(source.text)) - 1)[0], first)
    for number in range(first, min(last, first + _LINES_OF_A_SPAN - 1) + 1):
        line = source.lines[number - 1]
        start = column - 1 if number == first else len(line) - len(line.lstrip())
        end = max(min(span.end - source.line_starts[number - 1], len(line)), start)
        if number == first or start < end:
            yield number, *_window(line, start, end, width)


def _window(line: str, start: int, end: int, width: int) -> tuple[str, int, int]:
    """Cut a line to fit around `start:end`. Returns the text, and that part's column and width."""
    # No more than `width` characters of any part can show, however long the line is.
    before = _shown(line[max(start - width - 1, 0) : start])
    marked = _shown(line[start : min(end, start + width + 1)])
    after = _shown(line[end : end + width + 1]).rstrip()
    if cells(before + marked + after) > width:
        room = max(width - cells(marked) - min(cells(after), width // 4), width // 4)
        if cells(before) > room:
            before = _CUT + _fitting(before[::-1], room - len(_CUT))[::-1]
        if cells(before + marked + after) > width:
            rest = _fitting(marked + after, width - cells(before) - len(_CUT))
            marked, after = rest[: len(marked)], rest[len(marked) :] + _CUT
    return before + marked + after, cells(before), max(cells(marked), 1)


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _fitting(text: str, room: int) -> str:
    """The longest start of a text that takes no more than `room` columns."""
    if text.isascii():
        return text[:room]
    return text[: len(list(takewhile(room.__ge__, accumulate(map(cells, text)))))]
