"""`relaxscript diff`."""

import sys

import click

from relaxscript.cli import batch, files, running, settings
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.changes import explained, tally
from relaxscript.diagnostics import Diagnostic, Error, whole_file
from relaxscript.differ import diff, omissions
from relaxscript.parser import Analysis

_SUMMARIES = {
    "agree": "The results agree.",
    "differ": "The results do not agree.",
    "unproved": "No verdict: nothing was found to differ, but not everything could be compared.",
}


@click.command("diff")
@click.argument("a", type=click.Path(readable=False))
@click.argument("b", type=click.Path(readable=False))
@click.option("--run", is_flag=True, help="Compare the results on the same inputs, not the structure.")
@click.option("--format", "form", type=click.Choice(report.FORMATS), default="full", show_default=True)
@running.input_options
@running.rtol_option
@running.atol_option
@settings.set_option("a", "b")
def command(
    a: str,
    b: str,
    run: bool,
    form: str,
    options: running.InputOptions,
    rtol: float | None,
    atol: float | None,
) -> int:
    """Show every change from A to B, underlined in both. Equal changes are counted together.

    Names of variables, the order of functions, comments and spelling do not count. With --run, every public
    function of both gets the same inputs, and the exit status is 0 only when their results agree.
    """
    if not run and (options.used or rtol is not None or atol is not None):
        raise click.UsageError("the options for inputs and tolerances need --run")
    if a == b == files.STDIN:
        raise click.UsageError("only one of A and B can be stdin")
    left, right = (batch.attempt(files.load, path) for path in (a, b))
    try:
        if left.result is None or right.result is None:
            raise Error(left.diagnostics + right.diagnostics)
        if run:
            return _compare_results(left.result, right.result, form, options, rtol=rtol, atol=atol)
        return _compare_structure(left.result, right.result, form)
    except Error as error:
        return report.complain(error.diagnostics) if form == "full" else _report(error.diagnostics, form)


def _report(diagnostics: list[Diagnostic], form: str, summary: str = "") -> int:
    output = report.Report(form)
    output.add(diagnostics)
    output.close(summary)
    return output.status


def _compare_structure(left: Analysis, right: Analysis, form: str) -> int:
    omitted = omissions(*(side.module for side in (left, right) if "metadata" in side.source.text))
    changes = diff(left.module, right.module)
    if form != "full":
        return _report([*(change.diagnostic() for change in changes), *omitted], form)
    terminal.show(line for change in changes for line in explained(change, terminal.width(sys.stdout)))
    caveat = ", but their constants were omitted and not compared" * bool(omitted)
    terminal.say(f"{tally(changes)}." if changes else f"The two are structurally equal{caveat}.")
    report.complain(omitted)
    return report.FINDINGS if changes else report.CLEAN


def _compare_results(
    left: Analysis, right: Analysis, form: str, options: running.InputOptions, **tolerance: float | None
) -> int:
    for side in (left, right) if options.function else ():
        running.choose_function(side.module, options.function)
    with running.reference(left.module, options, **tolerance) as reference:
        verdict = reference.judge(right.module, options.function)
    found = Error(verdict.diagnostics).at(whole_file(right.source.path)).diagnostics
    if form == "full":
        running.show_findings(found)
        terminal.say(_SUMMARIES[verdict.outcome])
    else:
        _report(found, form)
    return report.CLEAN if verdict else report.FINDINGS
