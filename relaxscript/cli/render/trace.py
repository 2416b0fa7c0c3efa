"""`run --trace` as a table."""

from collections.abc import Iterable

from relaxscript.cli.render import terminal
from relaxscript.debug.tracing import Row
from relaxscript.printer.summaries import operation


def table(rows: Iterable[Row]) -> list[terminal.Line]:
    heading = ["line", "binding", "op", "shape", "range", "time", ""]
    return terminal.table(heading, [_cells(row) for row in rows], numeric=["line", "time"])


def _cells(row: Row) -> terminal.Line:
    span = row.binding.var.span or getattr(row.binding.value, "span", None)
    return [
        str(span.source.position(span.start)[0]) if span else "",
        (row.name, "cyan"),
        operation(row.binding.value),
        row.shape,
        (str(row.range), "bold red" if row.range.trouble else ""),
        duration(row.seconds),
        ("<- first" * row.first, "bold red"),
    ]


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.2f} ms"
