"""`relaxscript bisect`."""

from __future__ import annotations

import os
import sys
from time import monotonic
from typing import TYPE_CHECKING

import click

from relaxscript.cli import running, settings
from relaxscript.cli.options import format_option, paths_argument
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Error

if TYPE_CHECKING:
    from relaxscript.debug import Bisection

# In a log, where no bar can be drawn, a long search says this often where it is.
_LOG_SECONDS = 5
_OUTCOMES = {
    "reference": ("the reference", ""),
    "agree": ("agrees", "green"),
    "agree in part": ("agrees in part", ""),
    "differ": ("is wrong", "bold red"),
    "unproved": ("not judged", "bold yellow"),
    "not run": ("not run", "dim"),
}


@click.command("bisect")
@paths_argument("DIR | FILE...")
@click.option("--all", "every", is_flag=True, help="Run and list every stage, and go on past a fault.")
@format_option
@running.input_options
@running.tolerance_options
@settings.set_option("paths")
def command(
    paths: tuple[str, ...],
    every: bool,
    form: str,
    options: running.InputOptions,
    rtol: float | None,
    atol: float | None,
) -> int:
    """Name the first pass after which a program's results differ or are undefined.

    DIR is a folder that TVM's DumpIR wrote. Files are taken in the order given. Each stage is run and
    compared with the first, so give inputs or --random. The exit status is 0 only when every stage before
    MakePackedAPI could be compared, and agrees.
    """
    try:
        found = _search(paths, every, options, rtol, atol)
    except Error as error:
        return report.failure(error, form)
    if form == "full":
        terminal.show([*_table(found), []] if every else [])
        shown = [each for each in found.diagnostics if each.code != "packed-stage" or every]
        brief = [each for each in shown if each.severity == "note" and each.code != "structure-differs"]
        report.show_full([each for each in shown if each not in brief], sys.stdout)
        terminal.show([each.full_message] for each in brief)
        terminal.say(_summary(found))
    else:
        report.write(found.diagnostics, form)
    return report.CLEAN if found.outcome == "agree" else report.FINDINGS


def _search(
    paths: tuple[str, ...], every: bool, options: running.InputOptions, rtol: float | None, atol: float | None
) -> Bisection:
    from relaxscript.debug import bisect

    seen: set[str] = set()
    due = monotonic() + _LOG_SECONDS
    with terminal.progress("Judging", None) as bar, running.explaining_missing_inputs(options):

        def progress(name: str, total: int) -> None:
            nonlocal due
            seen.add(name)
            bar.total, bar.done = total, len(seen) - 1
            bar.advance(name)
            if not bar.wanted and monotonic() >= due:
                terminal.note(f"Judging {name}, after {len(seen) - 1} of at most {total} stages")
                due = monotonic() + _LOG_SECONDS

        return bisect(
            paths,
            options.function,
            every=every,
            progress=progress,
            values=settings.given(),
            **options.running,
            seed=options.seed or 0,
            rtol=rtol,
            atol=atol,
            **options.sources,
        )


def _table(found: Bisection) -> list[terminal.Line]:
    rows: list[terminal.Line] = [
        [os.path.basename(stage.path), _OUTCOMES[stage.outcome], str(len(stage.repeats) or "")]
        for stage in found.stages
    ]
    return terminal.table(["stage", "verdict", "repeats"], rows, numeric=["repeats"])


def _summary(found: Bisection) -> str:
    if found.blame:
        return f"The first wrong stage{' found' * _has_gap(found)} is {found.blame.path}."
    if found.outcome == "unproved":
        return "No verdict: no stage was found to be wrong, but not everything could be judged."
    is_packed = any(each.code == "packed-stage" for each in found.diagnostics)
    if is_packed:
        return "Every stage before MakePackedAPI agrees. The later ones cannot be judged in full."
    return "Every stage agrees."


def _has_gap(found: Bisection) -> bool:
    """Whether a stage before the blamed one may be wrong too."""
    paths = [stage.path for stage in found.stages]
    earlier = found.stages[: paths.index(found.blames[0].path)]
    return any(stage.outcome in ("unproved", "not run") for stage in earlier)
