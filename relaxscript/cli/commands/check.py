"""`relaxscript check`."""

from collections import Counter
from functools import partial
from typing import Any

import click

from relaxscript.analysis import proofs
from relaxscript.cli import batch, files, settings
from relaxscript.cli.options import explicit_barriers_option, format_option, paths_argument
from relaxscript.cli.render import report
from relaxscript.messages import count
from relaxscript.sources.folders import HOST_SUFFIXES
from relaxscript.testing.checking import Checked, check_file, in_passing


@click.command("check")
@paths_argument()
@format_option
@click.option(
    "--verbose",
    "-v",
    is_flag=True,
    help="Say what was proved of each kernel, what was left open, and which values a script lacks.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE",
    type=click.Choice(proofs.CODES),
    help=f"Leave out the findings with this code; may be repeated. One of {', '.join(proofs.CODES)}.",
)
@explicit_barriers_option
@settings.set_option("paths")
def command(paths: tuple[str, ...], form: str, **options: Any) -> int:
    """Find errors in scripts, and bugs in their kernels, without running anything.

    It checks syntax, names and types, and that a dump prints and reads back unchanged. In kernels it looks
    for indices out of range, races, unwritten outputs and undefined values.

    A file may be a script, Python, a notebook, Markdown or a log, and FILE::NAME picks one of its scripts.
    A folder means the .rx, .py and .ipynb files under it, and - is stdin.
    """
    found = files.expand(paths, *HOST_SUFFIXES)
    output, failed = report.Report(form), 0
    severities, scripts = Counter[str](), Counter[str]()
    named = set(paths)
    for path, checked, errors in batch.outcomes(
        partial(_check, values=settings.given(), **options), found, "Checking"
    ):
        diagnostics, counts = checked or (errors, Counter(checked=1))
        if path not in named:
            diagnostics = [*map(in_passing, diagnostics)]
        output.add(diagnostics)
        scripts += counts
        severities.update(each.severity for each in diagnostics)
        failed += any(each.severity == "error" for each in diagnostics)
    output.close(_summary(len(found), failed, scripts, severities))
    return output.status


def _check(path: str, values: dict[str, Any], **options: Any) -> Checked:
    return check_file(*files.source_file(path, values), **options)


def _summary(file_count: int, failed: int, scripts: Counter[str], severities: Counter[str]) -> str:
    subject = count(file_count, "file")
    if scripts["checked"] != file_count:
        subject = f"{count(scripts['checked'], 'script')} in {subject}"
    verdict = f"{count(severities['error'], 'error')} in {count(failed, 'file')}" if failed else "no errors"
    if severities["warning"]:
        verdict += f", and {count(severities['warning'], 'warning')}"
    summary = f"Checked {subject}: {verdict}."
    if in_part := scripts["in part"]:
        summary += f" Checked {count(in_part, 'script')} only in part; -v says what is missing."
    if skipped := scripts["meant to fail"]:
        summary += f" Skipped {count(skipped, 'script')} meant to fail."
    return summary
