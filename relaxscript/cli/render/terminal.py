"""Terminal output. A user's text is escaped, so that no terminal or CI log takes it for a command.

rich is imported only when colour, wide characters or a progress bar need it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, TextIO

from relaxscript.diagnostics import suggest
from relaxscript.escaping import escaped_line, escaped_lines, printable
from relaxscript.ir import abridging
from relaxscript.messages import listed

if TYPE_CHECKING:
    import rich.progress

# A text, or a text and its rich style.
Piece = str | tuple[str, str]
Line = Sequence[Piece]

_PLAIN_WIDTH = 120


def cells(text: str) -> int:
    """The columns that a printable text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def width(stream: TextIO) -> int:
    columns = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
    return max(columns, 40) if columns else _PLAIN_WIDTH


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name on the command line that is not among the known ones."""
    names = list(known)
    hint = suggest(name, names) or f"expected one of {listed(names, 12)}"
    return printable(f"there is no {what} `{name}`{f'; {hint}' * bool(names)}")


def say(*pieces: Piece) -> None:
    show([pieces])


def note(*pieces: Piece) -> None:
    """A line on stderr, for people only."""
    show([pieces], sys.stderr)


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    """Write lines, in colour if the stream is a terminal."""
    stream = stream or sys.stdout
    segments: list[tuple[str, str]] = []
    for line in lines:
        pieces = [(printable(text), style) for text, style in map(_styled, line)]
        whole = "".join(text for text, _ in pieces)
        if (safe := escaped_line(whole)) != whole:
            pieces = [(safe, "")]
        segments += [*pieces, ("\n", "")]
    if not segments:
        return
    Progress.hide()
    if (stream.isatty() or os.environ.get("FORCE_COLOR")) and any(style for _, style in segments):
        from rich.console import Console
        from rich.segment import Segment, Segments
        from rich.style import Style

        styled = Segments(Segment(text, Style.parse(style) if style else None) for text, style in segments)
        Console(file=stream).print(styled, crop=False, end="")
    else:
        stream.write("".join(text for text, _ in segments))
    stream.flush()


def emit(text: str) -> None:
    """Write a command's result: unchanged to a pipe or a file, and escaped on a terminal."""
    Progress.hide()
    sys.stdout.flush()
    for piece in abridging.pieces(text):
        if sys.stdout.isatty():
            sys.stdout.write(escaped_lines(piece))
        else:
            sys.stdout.buffer.write(piece.encode(errors="surrogateescape"))
    sys.stdout.flush()


def table(heading: Sequence[str], rows: Iterable[Line], numeric: Sequence[str] = ()) -> list[Line]:
    """Rows in columns, which are never wrapped or cut. The `numeric` ones are aligned to the right."""
    grid = [[(name, "bold") for name in heading]]
    grid += [[(printable(text), style) for text, style in map(_styled, row)] for row in rows]
    # Widths are capped, so that one very long cell shifts only its own row.
    widths = [min(max(cells(text) for text, _ in column), 64) for column in zip(*grid, strict=True)]
    lines: list[Line] = []
    for row in grid:
        line: list[Piece] = []
        for name, size, (text, style) in zip(heading, widths, row, strict=True):
            gap = " " * (size - cells(text))
            line += [gap, (text, style), "  "] if name in numeric else [(text, style), gap, "  "]
        while line and not _styled(line[-1])[0].strip():
            line.pop()
        lines.append(line)
    return lines


def _styled(piece: Piece) -> tuple[str, str]:
    return (piece, "") if isinstance(piece, str) else piece


class Progress:
    """A progress bar on a terminal's stderr. It appears after a delay, and is erased at the end."""

    _shown: rich.progress.Progress | None = None

    def __init__(self, title: str, total: int | None) -> None:
        self.title, self.total, self.done = title, total, 0
        self.wanted = sys.stderr.isatty()
        self._due = monotonic() + 0.4

    def advance(self, note: str = "") -> None:
        self.done += 1
        if self.wanted and monotonic() >= self._due:
            bar = Progress._shown = Progress._shown or self._start()
            total = self.total if self.total and self.done <= self.total else None
            task = bar.tasks[0]
            task.total = total
            bar.update(task.id, completed=self.done, note=printable(note[-40:]), refresh=True)
            self._due = monotonic() + 0.1

    def _start(self) -> rich.progress.Progress:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[note]}", "dim", markup=False),
            console=Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task(printable(self.title), total=self.total, completed=self.done, note="")
        bar.start()
        return bar

    @classmethod
    def hide(cls) -> None:
        """Erase the bar before other output. The next `advance` brings the bar back."""
        if cls._shown:
            cls._shown.stop()
            cls._shown = None


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Progress]:
    try:
        yield Progress(title, total)
    finally:
        Progress.hide()
