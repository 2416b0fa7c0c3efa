"""Diagnostics in each output format, and the exit status that they mean."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TextIO

from relaxscript.cli.render import terminal
from relaxscript.diagnostics import Diagnostic
from relaxscript.escaping import printable

CLEAN, FINDINGS, TROUBLE = 0, 1, 2
FORMATS = ("full", "concise", "json", "github")
# These codes mean that the command could not do its job, as opposed to a finding about the input.
_TROUBLE_CODES = {"unreadable-file", "unwritable-file", "no-files", "would-overwrite", "missing-graphviz"}
_TROUBLE_CODES |= {"system-error", "internal-error"}
_JSON_FIELDS = ("path", "line", "column", "end_line", "end_column", "code", "severity")
_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}


def status(diagnostics: Sequence[Diagnostic]) -> int:
    """The exit status. Only errors count; warnings and notes leave it clean."""
    codes = {found.code for found in diagnostics if found.severity == "error"}
    return TROUBLE if codes & _TROUBLE_CODES else FINDINGS if codes else CLEAN


def complain(diagnostics: Sequence[Diagnostic]) -> int:
    """Show diagnostics on stderr, leaving stdout to the command's result, and return their exit status."""
    show_full(diagnostics, sys.stderr)
    return status(diagnostics)


def show_full(diagnostics: Sequence[Diagnostic], stream: TextIO) -> None:
    if not diagnostics:
        return
    import textwrap

    from relaxscript.cli.render.snippets import Mark, snippet

    width = terminal.width(stream)
    lines: list[terminal.Line] = []
    for found in diagnostics:
        style = _STYLES[found.severity]
        marks = [Mark(found.span, style=style)] if found.span else []
        marks += [Mark(span, message, "bold blue", "-") for span, message in found.labels]
        title = f"{found.severity}[{found.code}]"
        parts = [printable(f": {found.message}")]
        if stream.isatty():
            parts = textwrap.wrap(title + parts[0], width, subsequent_indent="    ", break_on_hyphens=False)
        lines += [[(title, style), (parts[0].removeprefix(title), "bold")]]
        lines += [[(part, "bold")] for part in parts[1:]]
        lines += [*snippet(marks, [("help", found.help)] if found.help else [], width), []]
    terminal.show(lines, stream)


class Report:
    """Writes diagnostics to stdout as they come, in one of `FORMATS`."""

    def __init__(self, form: str) -> None:
        self.form = form
        self.count = 0
        self.status = CLEAN

    def add(self, diagnostics: Sequence[Diagnostic]) -> None:
        if self.form == "full":
            show_full(diagnostics, sys.stdout)
        elif self.form == "concise":
            terminal.show([str(found)] for found in diagnostics)
        elif self.form == "github":
            terminal.emit("".join(map(_annotation, diagnostics)))
        elif diagnostics:
            terminal.emit(("," if self.count else "[") + ",".join(map(_json, diagnostics)))
        self.count += len(diagnostics)
        self.status = max(self.status, status(diagnostics))

    def close(self, summary: str) -> None:
        """Only the full format has a summary, since programs read the others."""
        if self.form == "full":
            terminal.say(summary)
        elif self.form == "json":
            terminal.emit("\n]\n" if self.count else "[]\n")


def _json(found: Diagnostic) -> str:
    import json

    record = {name: getattr(found, name) for name in _JSON_FIELDS} | {"message": found.full_message}
    return "\n  " + json.dumps(record).replace("##[", "##\\u005b")


def _annotation(found: Diagnostic) -> str:
    """A workflow command of GitHub Actions, which takes columns only for a place within one line."""
    place = {"file": found.path, "line": found.line, "endLine": found.end_line}
    if found.line == found.end_line:
        place |= {"col": found.column, "endColumn": found.end_column}
    properties = ",".join(
        f"{key}={_encoded(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (place | {"title": f"relaxscript ({found.code})"}).items()
    )
    # The log shows the message without the properties, so the place is in both.
    message = [str(found), *(f"{span!r}: {text}" for span, text in found.labels)]
    level = "notice" if found.severity == "note" else found.severity
    return f"::{level} {properties}::{'%0A'.join(map(_encoded, message))}\n"


def _encoded(text: str) -> str:
    return printable(text).replace("%", "%25")
