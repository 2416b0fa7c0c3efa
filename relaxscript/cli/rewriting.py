"""What the commands that rewrite files share: `--write`, `--check` and `--diff`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import click

from relaxscript.atomic import replacing
from relaxscript.cli import batch, files
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Diagnostic, fault
from relaxscript.escaping import printable
from relaxscript.ir import abridging
from relaxscript.messages import count

_PATCH_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for names, text in (
        (["--diff"], "Like --check, but print the changes as a patch."),
        (["--check"], "Name each file that would change, and exit with 1 if any would."),
        (["--write", "-w"], "Replace each file that would change."),
    ):
        command = click.option(*names, is_flag=True, help=text)(command)
    return command


class Rewritten(NamedTuple):
    # Both have the file's own line ends and byte order mark.
    old: str
    new: str
    encoding: str


class Rewriter:
    """Writes, names or shows the changes to each file, and counts them. `verb` is such as "upgrade"."""

    def __init__(
        self, paths: Sequence[str], verb: str, done: str, write: bool, check: bool, diff: bool
    ) -> None:
        if write and (check or diff):
            raise click.UsageError("--write cannot be combined with --check or --diff")
        if write and files.STDIN in paths:
            raise click.UsageError("--write cannot replace stdin; without it, the text goes to stdout")
        self.verb, self.done, self.write, self.diff = verb, done, write, diff
        # Without an option, a command prints the new text.
        self.in_place = write or check or diff
        self.changed = self.unchanged = self.failed = 0
        self._status = report.CLEAN

    def take(self, path: str, result: Rewritten | None, errors: list[Diagnostic]) -> bool:
        """Deal with one file, and report its errors. Returns whether it is free of them."""
        changes = self.in_place and result is not None and result.new != result.old
        if result and changes:
            if self.write:
                errors = batch.attempt(partial(_replace, result=result), path).diagnostics
            if self.diff:
                _show_patch(files.name_of(path), result)
            elif not errors:
                said = self.done.capitalize() if self.write else f"Would {self.verb}"
                terminal.say(f"{said} ", files.name_of(path))
        status = report.complain(errors)
        self._status = max(self._status, status)
        self.failed += status != report.CLEAN
        self.changed += changes and status == report.CLEAN
        self.unchanged += not changes and status == report.CLEAN
        return status == report.CLEAN

    def finish(self) -> int:
        """Print the summary, and return the exit status."""
        if self.in_place:
            done = self.done if self.write else f"would be {self.done}"
            summary = f"{count(self.changed, 'file')} {done}, {self.unchanged:,} unchanged"
            terminal.note(summary, f", {self.failed:,} failed." if self.failed else ".")
        return max(self._status, report.FINDINGS if self.changed and not self.write else report.CLEAN)


def _replace(path: str, result: Rewritten) -> None:
    with replacing(path) as file:
        if files.read(path) != result.old.encode(result.encoding):
            raise fault(
                "unwritable-file", "the file changed while it was being rewritten, so it was left alone"
            )
        file.writelines(piece.encode(result.encoding) for piece in abridging.pieces(result.new))


def _show_patch(name: str, result: Rewritten) -> None:
    from relaxscript.cli.render.patch import unified

    lines = unified(printable(name), result.old, result.new)
    if sys.stdout.isatty():
        terminal.show([(line.rstrip("\r\n").expandtabs(), _PATCH_STYLES.get(line[0], ""))] for line in lines)
    else:
        terminal.emit(abridging.holding("".join(lines)))
