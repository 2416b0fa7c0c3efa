"""`relaxscript diff`."""

import sys

import click

from relaxscript.cli import batch, files, running, settings
from relaxscript.cli.options import PATH, format_option
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.changes import explained, tally
from relaxscript.diagnostics import Diagnostic, Error, by_severity, whole_file
from relaxscript.differ import diff, omissions
from relaxscript.messages import count
from relaxscript.sources.salvage import Salvage, salvage_script

_SUMMARIES = {
    "agree": "The results agree.",
    "differ": "The results do not agree.",
    "unproved": "No verdict: nothing was found to differ, but not everything could be compared.",
}


@click.command("diff")
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@click.option("--run", is_flag=True, help="Compare the results on the same inputs, not the structure.")
@format_option
@running.input_options
@running.tolerance_options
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
    if not run and (options.needs_a_run or rtol is not None or atol is not None):
        raise click.UsageError("the options for inputs and tolerances need --run")
    if a == b == files.STDIN:
        raise click.UsageError("only one of A and B can be stdin")
    left, right = (
        batch.attempt(lambda path: salvage_script(*files.source_file(path)), path) for path in (a, b)
    )
    try:
        if left.result is None or right.result is None:
            raise Error(
                found
                for side in (left, right)
                for found in (side.result.errors if side.result else side.diagnostics)
            )
        if run:
            return _compare_results(left.result, right.result, form, options, rtol=rtol, atol=atol)
        return _compare_structure(left.result, right.result, form)
    except Error as error:
        return report.failure(error, form)


def _gaps(left: Salvage, right: Salvage) -> list[Diagnostic]:
    """The errors of both scripts, and a warning for each function that they keep from being compared."""
    sides = {name: side for side in (left, right) for name in side.left_out}
    return [*left.errors, *right.errors, *(side.warning(name, "compared") for name, side in sides.items())]


def _compare_structure(left: Salvage, right: Salvage, form: str) -> int:
    left_out, gaps = {*left.left_out, *right.left_out}, _gaps(left, right)
    omitted = omissions(*(side.module for side in (left, right) if "metadata" in side.source.text))
    changes = diff(left.without(left_out), right.without(left_out))
    if form != "full":
        return report.write([*(change.diagnostic() for change in changes), *gaps, *omitted], form)
    report.complain(gaps)
    terminal.show(line for change in changes for line in explained(change, terminal.width(sys.stdout)))
    if left_out:
        rest = tally(changes) if changes else "no change"
        terminal.say(f"{count(len(left_out), 'function')} could not be compared. In the rest: {rest}.")
    else:
        caveat = ", but their constants were omitted and not compared" * bool(omitted)
        terminal.say(f"{tally(changes)}." if changes else f"The two are structurally equal{caveat}.")
    report.complain(omitted)
    return report.FINDINGS if changes or gaps else report.CLEAN


def _compare_results(
    left: Salvage, right: Salvage, form: str, options: running.InputOptions, **tolerance: float | None
) -> int:
    left_out, gaps = {*left.left_out, *right.left_out}, _gaps(left, right)
    a, b = left.module, right.module
    if options.function:
        if options.function in left_out:
            raise Error(gaps)
        for module in (a, b):
            running.choose_function(module, options.function)
        # The other functions were not asked about, so they do not spoil the verdict.
        gaps = [found._replace(severity="note") for found in gaps if found.code == "broken-function"]
    elif left_out:
        a, b = left.runnable_without(left_out), right.runnable_without(left_out)
        if not (a.functions and b.functions):
            raise Error(gaps)
    with running.reference(a, options, **tolerance) as reference:
        verdict = reference.judge(b, options.function)
    outcome = "unproved" if verdict and left_out and not options.function else verdict.outcome
    found = Error(verdict.diagnostics).at(whole_file(right.source.path)).diagnostics
    found = by_severity(found + gaps)
    if form == "full":
        running.show_findings(found)
        terminal.say(_SUMMARIES[outcome])
    else:
        report.write(found, form)
    return report.CLEAN if outcome == "agree" else report.FINDINGS
