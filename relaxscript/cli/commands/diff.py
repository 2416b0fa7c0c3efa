"""`relaxscript diff`."""

import sys
from collections import Counter

import click

from relaxscript.cli import batch, files, running, settings
from relaxscript.cli.changes import Change, changes, omissions
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.snippets import Mark, snippet
from relaxscript.diagnostics import Diagnostic, Error, whole_file
from relaxscript.parser import Analysis

_STYLES = {"added": "bold green", "removed": "bold red", "changed": "bold yellow"}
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
    """Name each function that was added, removed or changed from A to B, and underline how.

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
    omitted = omissions(left, right)
    if form != "full":
        return _report([*map(_as_diagnostic, changes(left, right)), *omitted], form)
    counts: Counter[str] = Counter()
    for change in changes(left, right):
        terminal.show(_explained(change))
        counts[change.kind] += 1
    summary = ", ".join(f"{counts[kind]:,} {kind}" for kind in _STYLES if counts[kind])
    caveat = ", but their constants were omitted and not compared" * bool(omitted)
    terminal.say(f"{summary}." if counts else f"The two are structurally equal{caveat}.")
    report.complain(omitted)
    return report.FINDINGS if counts else report.CLEAN


def _as_diagnostic(change: Change) -> Diagnostic:
    kind, subject, found = change
    how = f": {found.left} became {found.right}" * (kind == "changed")
    return Diagnostic("structure-differs", f"{subject} was {kind}{how}", found.right_span or found.left_span)


def _explained(change: Change) -> list[terminal.Line]:
    kind, subject, found = change
    changed = kind == "changed"
    sides = [(found.left_span, found.left, "removed"), (found.right_span, found.right, "added")]
    marks = [Mark(span, text * changed, _STYLES[style]) for span, text, style in sides if span]
    notes = [("at", found.path)] if changed and found.path else []
    heading = [(kind, _STYLES[kind]), (f": {subject}", "bold")]
    return [heading, *snippet(marks, notes, terminal.width(sys.stdout)), []]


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
