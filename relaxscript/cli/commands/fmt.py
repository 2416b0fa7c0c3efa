"""`relaxscript fmt`."""

import sys
from functools import partial
from typing import NamedTuple

import click

from relaxscript.atomic import replacing
from relaxscript.cli import batch, files, settings
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.terminal import count
from relaxscript.diagnostics import Diagnostic, Error, fault
from relaxscript.escaping import printable
from relaxscript.formatter import canonical_text, tidied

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
@click.option(
    "--canonical", is_flag=True, help="Print the program afresh, with a line and a type for each op."
)
@click.option("--no-types", is_flag=True, help="Leave out the annotations that inference gives back.")
@settings.set_option("paths")
def command(
    paths: tuple[str, ...], write: bool, check: bool, diff: bool, canonical: bool, no_types: bool
) -> int:
    """Tidy the layout of each script, and respell what TVM 0.27 no longer reads.

    Names, literals, comments and line breaks stay, and so do the lines under `# fmt: off`.
    The text is used only once it has parsed back equal, with every comment.
    A folder means the .rx files under it, and - is stdin. Python files, notebooks and Markdown are never
    rewritten, but FILE::NAME prints the canonical text of one of their scripts.
    """
    if write and (check or diff):
        raise click.UsageError("--write cannot be combined with --check or --diff")
    if write and files.STDIN in paths:
        raise click.UsageError("--write cannot replace stdin; without it, the text goes to stdout")
    scripts = files.expand(paths)
    if settings.given() and (write or check or diff or len(scripts) > 1):
        raise click.UsageError("--set is for printing one script, and never changes a file")
    status, changed, failed = report.CLEAN, 0, 0
    job = partial(
        _format,
        canonical=canonical or bool(settings.given()),
        types=not no_types,
        in_place=write or check or diff,
    )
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


def _format(path: str, canonical: bool, types: bool, in_place: bool) -> _Formatted:
    file, name = files.source_file(path)
    is_dump = file.kind in ("script", "text") or file.scripts or file.diagnostics
    if (name or file.is_host or not is_dump) and (in_place or not (name or file.scripts)):
        message = "this file was left alone: `fmt` rewrites only files that hold a script and nothing else"
        hint = "format Python with a Python formatter; `fmt FILE::NAME` prints one script"
        raise Error([Diagnostic("not-formatted", message, help=hint, severity="warning")])
    analysis = file.load(name)
    # A script from among other code stands alone only once the values that it names are written out.
    is_excerpt = bool(name) or analysis is not file.whole
    result = canonical_text(analysis, types=types) if canonical or is_excerpt else tidied(file, types=types)
    return _Formatted(file.text, result.text, result.like(file.text), file.encoding, result.warnings)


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
