"""`relaxscript check`."""

import click

from relaxscript.cli import batch, files
from relaxscript.cli.render import report
from relaxscript.cli.render.terminal import count
from relaxscript.testing.round_trip import proven_text


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--format", "form", type=click.Choice(report.FORMATS), default="full", show_default=True)
def command(paths: tuple[str, ...], form: str) -> int:
    """Parse each script, infer and check its types, and prove that it prints and parses back equal.

    A folder means the .rx files under it, and - is stdin.
    """
    scripts = files.expand(paths)
    output, failed = report.Report(form), 0
    for outcome in batch.outcomes(_check, scripts, "Checking"):
        output.add(outcome.diagnostics)
        failed += bool(outcome.diagnostics)
    found = f"{count(output.count, 'error')} in {count(failed, 'file')}" if failed else "no errors"
    output.close(f"Checked {count(len(scripts), 'file')}: {found}.")
    return output.status


def _check(path: str) -> None:
    analysis = files.load(path)
    proven_text(analysis.module, analysis.source)
