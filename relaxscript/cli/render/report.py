"""Diagnostics in each output format, and the exit status that they mean."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from relaxscript.cli.render import terminal
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.escaping import printable

CLEAN, FINDINGS, TROUBLE = 0, 1, 2
FORMATS = ("full", "concise", "json", "github")
# These codes mean that the command could not do its job, as opposed to a finding about the input.
_TROUBLE_CODES = {"unreadable-file", "unwritable-file", "no-files", "would-overwrite", "missing-graphviz"}
_TROUBLE_CODES |= {"system-error", "internal-error", "unknown-script", "ambiguous-script", "mixed-dumps"}
_TROUBLE_CODES |= {"nothing-to-reduce", "bad-test"}
_JSON_PLACE = ("path", "line", "column", "end_line", "end_column")
_JSON_FIELDS = (*_JSON_PLACE, "code", "severity")
# GitHub shows this many annotations of each severity for a step, and drops a summary of over 1 MiB.
_ANNOTATIONS, _SUMMARY_BYTES = 10, 1_000_000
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


def write(diagnostics: Sequence[Diagnostic], form: str) -> int:
    """Write a whole report in a format for programs, and return its exit status."""
    output = Report(form)
    output.add(diagnostics)
    output.close("")
    return output.status


def failure(error: Error, form: str) -> int:
    """Report the error that stopped a command: on stderr for people, or as its output for programs."""
    return complain(error.diagnostics) if form == "full" else write(error.diagnostics, form)


class Report:
    """Writes diagnostics to stdout as they come, in one of `FORMATS`."""

    def __init__(self, form: str) -> None:
        self.form = form
        self.count = 0
        self.status = CLEAN
        self._annotated: list[Diagnostic] = []

    def add(self, diagnostics: Sequence[Diagnostic]) -> None:
        if self.form == "full":
            show_full(diagnostics, sys.stdout)
        elif self.form == "concise":
            terminal.show([str(found)] for found in diagnostics)
        elif self.form == "github":
            terminal.emit("".join(map(_annotation, diagnostics)))
            self._annotated += diagnostics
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
        elif self.form == "github" and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
            _write_job_summary(path, self._annotated)


def _json(found: Diagnostic) -> str:
    import json

    record = _record(found, _JSON_FIELDS)
    # One record stands for all the occurrences of a change, so it must list them.
    if found.code == "structure-differs":
        record["related"] = [_record(Diagnostic("", text, span), _JSON_PLACE) for span, text in found.labels]
    return "\n  " + json.dumps(record).replace("##[", "##\\u005b")


def _record(found: Diagnostic, fields: Sequence[str]) -> dict[str, object]:
    record = {name: getattr(found, name) for name in fields} | {"message": found.full_message}
    if found.cell:
        record |= {"cell": found.cell.number, "in_output": found.cell.output}
    return record


def _annotation(found: Diagnostic) -> str:
    """A workflow command of GitHub Actions, which takes columns only for a place within one line."""
    # A notebook's lines count within a cell, which GitHub cannot point at.
    first, last = (1, 1) if found.cell else (found.line, found.end_line)
    place = {"file": _in_repository(found.path), "line": first, "endLine": last}
    if first == last and not found.cell:
        place |= {"col": found.column, "endColumn": found.end_column}
    properties = ",".join(
        f"{key}={_encoded(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in (place | {"title": f"relaxscript ({found.code})"}).items()
    )
    # The log shows the message without the properties, so the place is in both.
    message = [str(found), *(f"{span!r}: {text}" for span, text in found.labels)]
    level = "notice" if found.severity == "note" else found.severity
    return f"::{level} {properties}::{'%0A'.join(map(_encoded, message))}\n"


def _in_repository(path: str) -> str:
    """The path from the top of the repository that holds the file, which is what GitHub looks for."""
    from pathlib import Path

    file = Path(os.path.abspath(path))
    if not os.path.exists(file):
        return path
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", file))
    # A submodule's `.git` is a file, and its files are known by their path in the outer repository.
    tops = [folder for folder in file.parents if (folder / ".git").is_dir()]
    tops += [folder for folder in file.parents if folder == workspace or (folder / ".git").exists()]
    return file.relative_to(tops[0]).as_posix() if tops else path


def _write_job_summary(path: str, diagnostics: list[Diagnostic]) -> None:
    """List the diagnostics for which GitHub has no room among the annotations."""
    seen, rest = Counter[str](), []
    for found in diagnostics:
        seen[found.severity] += 1
        if seen[found.severity] > _ANNOTATIONS:
            rest.append(found)
    if not rest:
        return
    with open(path, "ab") as summary:
        summary.write(f"\n### relaxscript: {len(rest):,} more than the annotations show\n\n".encode())
        for index, found in enumerate(rest):
            line = (
                _in_repository(found.path) + str(found).removeprefix(found.path) if found.span else str(found)
            )
            if summary.tell() + len(line) > _SUMMARY_BYTES:
                summary.write(f"\nThe other {len(rest) - index:,} are in the log.\n".encode())
                break
            # Indented lines are code, in which Markdown and HTML have no meaning.
            summary.write(f"    {printable(line)}\n".encode(errors="backslashreplace"))


def _encoded(text: str) -> str:
    return printable(text).replace("%", "%25")
