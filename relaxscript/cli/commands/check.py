"""`relaxscript check`."""

from collections import Counter
from functools import partial
from typing import Any

import click

from relaxscript.analysis import proofs
from relaxscript.cli import batch, files
from relaxscript.cli.render import report
from relaxscript.cli.render.terminal import count
from relaxscript.diagnostics import Diagnostic
from relaxscript.testing.round_trip import proven_text


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--format", "form", type=click.Choice(report.FORMATS), default="full", show_default=True)
@click.option(
    "--verbose", "-v", is_flag=True, help="Say what was proved of each kernel, and what was left open."
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE",
    type=click.Choice(proofs.CODES),
    help=f"Leave out the findings with this code; may be repeated. One of {', '.join(proofs.CODES)}.",
)
@click.option(
    "--explicit-barriers",
    is_flag=True,
    help="GPU threads wait for each other only where the text says, as after TVM's ThreadSync.",
)
def command(paths: tuple[str, ...], form: str, **options: Any) -> int:
    """Check each script's syntax, types and round trip, and prove its kernels without running them.

    A folder means the .rx files under it, and - is stdin.
    """
    scripts = files.expand(paths)
    output, failed = report.Report(form), 0
    severities: Counter[str] = Counter()
    for outcome in batch.outcomes(partial(_check, **options), scripts, "Checking"):
        diagnostics = outcome.result or outcome.diagnostics
        output.add(diagnostics)
        severities.update(found.severity for found in diagnostics)
        failed += any(found.severity == "error" for found in diagnostics)
    found = f"{count(severities['error'], 'error')} in {count(failed, 'file')}" if failed else "no errors"
    if severities["warning"]:
        found += f", and {count(severities['warning'], 'warning')}"
    output.close(f"Checked {count(len(scripts), 'file')}: {found}.")
    return output.status


def _check(path: str, **options: Any) -> list[Diagnostic]:
    analysis = files.load(path)
    proven_text(analysis.module, analysis.source)
    return proofs.check(analysis.module, **options)
