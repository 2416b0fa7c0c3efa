"""`relaxscript ops`, and the op reference in docs/."""

import inspect
import sys
import textwrap
from itertools import groupby
from typing import Any

import click

from relaxscript.cli import terminal
from relaxscript.ir.text import quote
from relaxscript.ops import Helper, Op, declared
from relaxscript.ops.record import REQUIRED, Param

_IMPURE = "It has effects, so it cannot stand in a dataflow block or a pure function."
_HELPER = "It is shorthand, and is printed as the ops that it expands to."
_INTRODUCTION = """\
# Op reference

Every name after `R.` that makes a call. `relaxscript ops NAME` also says what each parameter takes.
Any argument may be given by position or by keyword, unless it follows a `*`.

This page is generated from the op records by `relaxscript ops --markdown > docs/ops.md`.
"""


@click.command("ops")
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")
def command(name: str | None, markdown: bool) -> None:
    """List the ops, or explain the one called NAME, such as nn.conv2d."""
    if markdown and name is not None:
        raise click.UsageError("--markdown prints every op, and takes no NAME")
    if markdown:
        terminal.emit(reference())
    elif name is None:
        terminal.show(_listing())
    else:
        terminal.show(_explained(_find(name)))


def _listing() -> list[terminal.Line]:
    """A line to an op for `grep`, and on a terminal wrapped under its column."""
    records, rows = declared(), list[terminal.Line]()
    room = terminal.width(sys.stdout) - max(map(len, records)) - 2 if sys.stdout.isatty() else sys.maxsize
    for name, record in records.items():
        for index, part in enumerate(textwrap.wrap(_sentence(record), max(room, 20)) or [""]):
            rows.append([("" if index else name, "cyan"), part])
    return terminal.table(["op", "meaning"], rows)[1:]


def _find(name: str) -> Op | Helper:
    records, bare = declared(), name.removeprefix("R.").removeprefix("relax.")
    matches = [bare] if bare in records else [key for key in records if key.endswith(f".{bare}")]
    if len(matches) != 1:
        raise click.UsageError(terminal.unknown("op", bare, matches or records))
    return records[matches[0]]


def _explained(record: Op | Helper) -> list[terminal.Line]:
    width = min(terminal.width(sys.stdout), 100)
    heading = textwrap.wrap(_signature(record), width, subsequent_indent="    ")
    lines: list[terminal.Line] = [[(line, "bold")] for line in heading]
    lines += [[], *([line] for line in textwrap.wrap(_meaning(record), width))]
    if isinstance(record, Op) and record.params:
        rows: list[terminal.Line] = [
            [
                (_starred(param), "cyan"),
                "operand" if param.kind.operand else "attribute",
                param.kind.description,
                f"as {record.follows[param.name]}" if param.name in record.follows else _default(param) or "",
            ]
            for param in record.params
        ]
        lines += [[], *terminal.table(["parameter", "role", "takes", "default"], rows)]
    return lines


def reference() -> str:
    sections = [_INTRODUCTION]
    for prefix, records in groupby(sorted(declared().values(), key=_namespace), _namespace):
        sections.append(f"## `R.{prefix}`\n" if prefix else "## `R`\n")
        rows = (f"`{_signature(record)}` | {_meaning(record).replace('|', '&#124;')}" for record in records)
        sections.append("| Op | Meaning |\n|---|---|\n" + "".join(f"| {row} |\n" for row in rows))
    return "\n".join(sections)


def _namespace(record: Op | Helper) -> str:
    return record.name.rpartition(".")[0]


def _sentence(record: Op | Helper) -> str:
    return " ".join(record.summary.split())


def _meaning(record: Op | Helper) -> str:
    note = _HELPER if isinstance(record, Helper) else "" if record.pure else _IMPURE
    return f"{_sentence(record)} {note}".rstrip()


def _signature(record: Op | Helper) -> str:
    if isinstance(record, Helper):
        stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        parts = [
            stars.get(p.kind, "") + p.name + ("" if p.default is p.empty else f"={_literal(p.default)}")  # type: ignore[call-overload]
            for p in inspect.signature(record.expand).parameters.values()
        ]
    else:
        parts = []
        for param in record.params:
            if param.keyword_only and not any(part.startswith("*") for part in parts):
                parts.append("*")
            parts.append("=".join(filter(None, [_starred(param), _default(param)])))
    return f"{record}({', '.join(parts)})"


def _starred(param: Param) -> str:
    return ("*" if param.kind.operand else "**") * param.variadic + param.name


def _default(param: Param) -> str | None:
    if param.default is REQUIRED or param.variadic:
        return None
    written = param.kind.written
    return _literal(written(param.default) if written and param.default is not None else param.default)


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_literal, value))}]"
    return quote(value) if isinstance(value, str) else repr(value)
