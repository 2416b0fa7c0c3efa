"""`relaxscript ops`, and the op reference in docs/."""

import sys
import textwrap
from itertools import groupby

import click

from relaxscript.cli.render import terminal
from relaxscript.diagnostics import suggest
from relaxscript.escaping import printable
from relaxscript.messages import listed
from relaxscript.ops import Helper, Op, declared
from relaxscript.ops.reference import default, meaning, sentence, signature, starred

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
    """One line for each op, to suit `grep`. On a terminal, long summaries are wrapped."""
    records, rows = declared(), list[terminal.Line]()
    room = terminal.width(sys.stdout) - max(map(len, records)) - 2 if sys.stdout.isatty() else sys.maxsize
    for name, record in records.items():
        for index, part in enumerate(textwrap.wrap(sentence(record), max(room, 20)) or [""]):
            rows.append([("" if index else name, "cyan"), part])
    return terminal.table(["op", "meaning"], rows)[1:]


def _find(name: str) -> Op | Helper:
    records, bare = declared(), name.removeprefix("R.").removeprefix("relax.")
    matches = [bare] if bare in records else [key for key in records if key.endswith(f".{bare}")]
    if not matches and not suggest(bare, records):
        # The name may come from another framework, so search the ops' names and summaries for it.
        word = bare.lower()
        matches = [key for key, record in records.items() if word in f"{key} {meaning(record)}".lower()]
        hint = f"see {listed(matches)}" if matches else "`relaxscript ops` lists them"
        raise click.UsageError(printable(f"there is no op `{bare}`; {hint}"))
    if len(matches) != 1:
        raise click.UsageError(terminal.unknown("op", bare, matches or records))
    return records[matches[0]]


def _explained(record: Op | Helper) -> list[terminal.Line]:
    width = min(terminal.width(sys.stdout), 100)
    heading = textwrap.wrap(signature(record), width, subsequent_indent="    ")
    lines: list[terminal.Line] = [[(line, "bold")] for line in heading]
    lines += [[], *([line] for line in textwrap.wrap(meaning(record), width))]
    if isinstance(record, Op) and record.params:
        rows: list[terminal.Line] = [
            [
                (starred(param), "cyan"),
                "operand" if param.kind.operand else "attribute",
                param.kind.description,
                f"as {record.follows[param.name]}" if param.name in record.follows else default(param) or "",
            ]
            for param in record.params
        ]
        lines += [[], *terminal.table(["parameter", "role", "takes", "default"], rows)]
    return lines


def reference() -> str:
    sections = [_INTRODUCTION]
    for prefix, records in groupby(sorted(declared().values(), key=_namespace), _namespace):
        sections.append(f"## `R.{prefix}`\n" if prefix else "## `R`\n")
        rows = (f"`{signature(record)}` | {meaning(record).replace('|', '&#124;')}" for record in records)
        sections.append("| Op | Meaning |\n|---|---|\n" + "".join(f"| {row} |\n" for row in rows))
    return "\n".join(sections)


def _namespace(record: Op | Helper) -> str:
    return record.name.rpartition(".")[0]
