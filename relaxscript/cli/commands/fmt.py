"""`relaxscript fmt`."""

from functools import partial
from typing import NamedTuple

import click

from relaxscript.cli import batch, files, rewriting, settings
from relaxscript.cli.options import no_types_option, paths_argument
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.formatter import canonical_text, tidied


class _Formatted(NamedTuple):
    rewritten: rewriting.Rewritten
    text: str
    # What TVM 0.27 would not read in the text.
    warnings: list[Diagnostic]


@click.command("fmt")
@paths_argument()
@rewriting.options
@click.option(
    "--canonical", is_flag=True, help="Rewrite the whole program, with a line and a type for each op."
)
@no_types_option
@settings.set_option("paths")
def command(
    paths: tuple[str, ...], write: bool, check: bool, diff: bool, canonical: bool, no_types: bool
) -> int:
    """Tidy the layout of each script, and respell what TVM 0.27 no longer reads.

    Names, literals, comments and line breaks stay, and so do the lines under `# fmt: off`.
    The text is used only once it is proved to be the same program, with every comment.
    A folder means the .rx files under it, and - is stdin. Python files, notebooks and Markdown are never
    rewritten, but FILE::NAME prints the canonical text of one of their scripts.
    """
    rewriter = rewriting.Rewriter(paths, "reformat", "reformatted", write, check, diff)
    scripts = files.expand(paths)
    if settings.given() and (rewriter.in_place or len(scripts) > 1):
        raise click.UsageError("--set is for printing one script, and never changes a file")
    job = partial(
        _format,
        canonical=canonical or bool(settings.given()),
        types=not no_types,
        in_place=rewriter.in_place,
    )
    for path, result, errors in batch.outcomes(job, scripts, "Formatting"):
        rewriter.take(path, result.rewritten if result else None, errors)
        if result:
            if not rewriter.in_place:
                terminal.emit(result.text)
            report.complain(result.warnings)
    return rewriter.finish()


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
    return _Formatted(
        rewriting.Rewritten(file.text, result.like(file.text), file.encoding), result.text, result.warnings
    )
