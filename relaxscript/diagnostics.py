"""Places in a source text, and what is wrong there."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple


class Cell(NamedTuple):
    """A notebook's cell, or what it printed. Cells of every type count, from 1."""

    number: int
    output: bool = False

    def __str__(self) -> str:
        return f"cell {self.number}{' output' * self.output}"


class Source:
    """A text, with `\\n` line ends, and the name that it is reported under."""

    def __init__(
        self, text: str, path: str = "<string>", cell: Cell | None = None, shown: str | None = None
    ) -> None:
        self.text = text
        self.path = path
        self.cell = cell
        # The text as the user sees it. It differs where a margin, such as Markdown's `> `, was blanked.
        self.shown = text if shown is None else shown
        # The part of the text that is read. Offsets always count from the start of the whole text.
        self.start, self.end = 0, len(text)

    @property
    def name(self) -> str:
        return f"{self.path}:{self.cell}" if self.cell else self.path

    @property
    def script(self) -> str:
        return self.text[self.start : self.end]

    @cached_property
    def lines(self) -> list[str]:
        return self.shown.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0))

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1, in code points."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1


class Excerpt(Source):
    """The whole lines `start:end` of a source, such as one script of a Python file."""

    def __init__(self, whole: Source, start: int, end: int) -> None:
        super().__init__(whole.text, whole.path, whole.cell, whole.shown)
        self.whole, self.start, self.end = whole, start, end

    @cached_property
    def lines(self) -> list[str]:
        return self.whole.lines

    @cached_property
    def line_starts(self) -> list[int]:
        return self.whole.line_starts


class Span:
    """The characters `start:end` of a source."""

    __slots__ = ("end", "source", "start")

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source = source
        self.start = start
        self.end = end

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __repr__(self) -> str:
        line, column = self.source.position(self.start)
        return f"{self.source.name}:{line}:{column}"


def whole_file(path: str) -> Span:
    """The place of a problem that concerns a file as a whole."""
    return Span(Source("", path), 0, 0)


class Label(NamedTuple):
    """Another place that a diagnostic involves."""

    span: Span
    message: str


class Edit(NamedTuple):
    """New text for a span. It has `\\n` line ends, and is indented as the span's `source.text` is."""

    span: Span
    text: str


class Diagnostic(NamedTuple):
    """One fault. Without a span (a program built in Python) it reports line 1, column 1."""

    code: str
    message: str
    span: Span | None = None
    labels: tuple[Label, ...] = ()
    help: str | None = None
    # An error is a finding, a warning is something that could not be judged, and a note is the rest.
    severity: Literal["error", "warning", "note"] = "error"
    # The parameters of an op that are at fault; whoever holds the call's text underlines them.
    blame: tuple[str, ...] = ()
    # The edits that mend it.
    fix: tuple[Edit, ...] = ()

    @property
    def path(self) -> str:
        return self.span.source.path if self.span else "<python>"

    @property
    def cell(self) -> Cell | None:
        """In a notebook, the cell within which the lines count."""
        return self.span.source.cell if self.span else None

    @property
    def line(self) -> int:
        return self.span.source.position(self.span.start)[0] if self.span else 1

    @property
    def column(self) -> int:
        return self.span.source.position(self.span.start)[1] if self.span else 1

    @property
    def end_line(self) -> int:
        return self.span.source.position(self.span.end)[0] if self.span else 1

    @property
    def end_column(self) -> int:
        return self.span.source.position(self.span.end)[1] if self.span else 1

    @property
    def full_message(self) -> str:
        """The message with its help, for formats that have one line."""
        return f"{self.message}; {self.help}" if self.help else self.message

    def __str__(self) -> str:
        place = f"{self.span!r}: " if self.span else ""
        return f"{place}{self.code}: {self.full_message}"


class Error(Exception):
    """Any fault of the input. `diagnostics` lists each independent one."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def at(self, span: Span | None) -> Error:
        """This error, with `span` given to the diagnostics that have no place yet."""
        self.diagnostics[:] = [d if d.span else d._replace(span=span) for d in self.diagnostics]
        return self


def fault(
    code: str,
    message: str,
    span: Span | None = None,
    *,
    labels: Iterable[tuple[Span | None, str]] = (),
    help: str | None = None,
    blame: Iterable[str] = (),
) -> Error:
    """An error with one diagnostic. Labels that have no span are dropped."""
    placed = tuple(Label(place, text) for place, text in labels if place)
    return Error([Diagnostic(code, message, span, placed, help, blame=tuple(blame))])


def by_severity(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Errors, then warnings, then notes, each in the order given."""
    return sorted(diagnostics, key=lambda found: ("error", "warning", "note").index(found.severity))


def suggest(word: str, known: Iterable[str]) -> str | None:
    """A "did you mean" for a misspelt word, if anything is close."""
    from difflib import get_close_matches

    close = get_close_matches(word[:80], list(known), n=1, cutoff=0.65)
    return f"did you mean `{close[0]}`?" if close else None
