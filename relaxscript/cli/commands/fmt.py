"""`relaxscript fmt`."""

import sys
from functools import partial
from typing import NamedTuple

import click

from relaxscript import line_ends
from relaxscript.atomic import replacing
from relaxscript.cli import batch, files, settings
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.terminal import count
from relaxscript.diagnostics import Diagnostic, Error, fault
from relaxscript.escaping import printable
from relaxscript.parser.compat.retired import inexpressible
from relaxscript.testing.round_trip import proven_text

_PATCH_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class _Formatted(NamedTuple):
    old: str
    text: str
    # The text with the old file's line ends and byte order mark.
    new: str
    encoding: str
    # What TVM 0.27 would not read in the text.
    warnings: list[Diagnostic]


@click.command("fmt")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--write", "-w", is_flag=True, help="Replace each file that would change.")
@click.option("--check", is_flag=True, help="Name each file that would change, and exit with 1 if any would.")
@click.option("--diff", is_flag=True, help="Like --check, but print the changes as a patch.")
@click.option("--no-types", is_flag=True, help="Leave out the annotations that inference gives back.")
@settings.set_option("paths")
def command(paths: tuple[str, ...], write: bool, check: bool, diff: bool, no_types: bool) -> int:
    """Print the canonical text of each script, in the spelling that TVM 0.27 reads.

    The text is used only once it has parsed back equal, with every comment.
    A folder means the .rx files under it, and - is stdin. Python files, notebooks and Markdown are never
    rewritten, but FILE::NAME prints one of their scripts.
    """
    if write and (check or diff):
        raise click.UsageError("--write cannot be combined with --check or --diff")
    if write and files.STDIN in paths:
        raise click.UsageError("--write cannot replace stdin; without it, the text goes to stdout")
    scripts = files.expand(paths)
    if settings.given() and (write or check or diff or len(scripts) > 1):
        raise click.UsageError("--set is for printing one script, and never changes a file")
    status, changed, failed = report.CLEAN, 0, 0
    job = partial(_format, types=not no_types, in_place=write or check or diff)
    for path, result, errors in batch.outcomes(job, scripts, "Formatting"):
        if result and not (write or check or diff):
            terminal.emit(result.text)
        elif result and result.new != result.old:
            if write:
                errors = batch.attempt(partial(_replace, formatted=result), path).diagnostics
            if diff:
                _show_patch(files.name_of(path), result)
            elif not errors:
                terminal.say("Reformatted " if write else "Would reformat ", files.name_of(path))
            changed += not errors
        status = max(status, report.complain([*errors, *(result.warnings if result else ())]))
        failed += report.status(errors) != report.CLEAN
    if write or check or diff:
        verb = "reformatted" if write else "would be reformatted"
        summary = f"{count(changed, 'file')} {verb}, {len(scripts) - changed - failed:,} unchanged"
        terminal.note(summary, f", {failed:,} failed." if failed else ".")
    return max(status, report.FINDINGS if changed and not write else report.CLEAN)


def _format(path: str, types: bool, in_place: bool) -> _Formatted:
    file, name = files.source_file(path)
    is_dump = file.kind in ("script", "text") or file.scripts or file.diagnostics
    if (name or file.is_host or not is_dump) and (in_place or not (name or file.scripts)):
        message = "this file was left alone: `fmt` rewrites only files that hold a script and nothing else"
        hint = "format Python with a Python formatter; `fmt FILE::NAME` prints one script"
        raise Error([Diagnostic("not-formatted", message, help=hint, severity="warning")])
    analysis = file.load(name)
    text = proven_text(analysis.module, analysis.source, types=types)
    new = "\ufeff" * file.text.startswith("\ufeff") + line_ends.restored(text, file.text)
    return _Formatted(file.text, text, new, file.encoding, inexpressible(analysis.module))


def _replace(path: str, formatted: _Formatted) -> None:
    with replacing(path) as file:
        if files.read(path) != formatted.old.encode(formatted.encoding):
            raise fault(
                "unwritable-file", "the file changed while it was being formatted, so it was left alone"
            )
        file.write(formatted.new.encode(formatted.encoding))


def _show_patch(name: str, formatted: _Formatted) -> None:
    from relaxscript.cli.render.patch import unified

    lines = unified(printable(name), formatted.old, formatted.new)
    if sys.stdout.isatty():
        terminal.show([(line.rstrip("\r\n").expandtabs(), _PATCH_STYLES.get(line[0], ""))] for line in lines)
    else:
        terminal.emit("".join(lines))
