"""`relaxscript diff`."""

import sys
from collections import Counter
from typing import Any

import click

from relaxscript.cli import batch, files, running
from relaxscript.cli.changes import Change, changes, omissions
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.snippets import Mark, snippet
from relaxscript.ir import Module
from relaxscript.parser import Analysis

_STYLES = {"added": "bold green", "removed": "bold red", "changed": "bold yellow"}


@click.command("diff")
@click.argument("a", type=click.Path(readable=False))
@click.argument("b", type=click.Path(readable=False))
@click.option("--run", is_flag=True, help="Compare the results on the same inputs, not the structure.")
@running.input_options
@running.rtol_option
@running.atol_option
def command(
    a: str, b: str, run: bool, options: running.InputOptions, rtol: float | None, atol: float | None
) -> int:
    """Name each function that was added, removed or changed from A to B, and underline how.

    Names of variables, the order of functions, comments and spelling do not count. With --run, both
    get the same inputs, and the exit status is 0 when their outputs agree.
    """
    if not run and (options.used or rtol is not None or atol is not None):
        raise click.UsageError("the options for inputs and tolerances need --run")
    if a == b == files.STDIN:
        raise click.UsageError("only one of A and B can be stdin")
    left, right = (batch.attempt(files.load, path) for path in (a, b))
    if left.result is None or right.result is None:
        return report.complain(left.diagnostics + right.diagnostics)
    if run:
        return _compare_results(left.result.module, right.result.module, options, rtol, atol)
    return _compare_structure(left.result, right.result)


def _compare_structure(left: Analysis, right: Analysis) -> int:
    counts: Counter[str] = Counter()
    for change in changes(left, right):
        terminal.show(_explained(change))
        counts[change.kind] += 1
    summary = ", ".join(f"{counts[kind]:,} {kind}" for kind in _STYLES if counts[kind])
    terminal.say(f"{summary}." if counts else "The two are structurally equal.")
    report.complain(omissions(left, right))
    return report.FINDINGS if counts else report.CLEAN


def _explained(change: Change) -> list[terminal.Line]:
    kind, subject, found = change
    changed = kind == "changed"
    sides = [(found.left_span, found.left, "removed"), (found.right_span, found.right, "added")]
    marks = [Mark(span, text * changed, _STYLES[style]) for span, text, style in sides if span]
    notes = [("at", found.path)] if changed and found.path else []
    heading = [(kind, _STYLES[kind]), (f": {subject}", "bold")]
    return [heading, *snippet(marks, notes, terminal.width(sys.stdout)), []]


def _compare_results(
    left: Module, right: Module, options: running.InputOptions, rtol: float | None, atol: float | None
) -> int:
    from relaxscript.debug.closeness import Tolerance, compare
    from relaxscript.testing.cases import copied

    first, second = (running.choose_function(module, options.function) for module in (left, right))
    inputs = running.gather_inputs(left, first, options)
    given = _matched_inputs(inputs, left[first], right[second])
    others = running.gather_inputs(right, second, options._replace(named={}, dims={}), given)
    expected = running.execute(left, first, copied(inputs))
    found = running.execute(right, second, others)
    verdicts = compare(found, expected, Tolerance(rtol, atol), ("B has", "A has"))
    for output, problem, error in verdicts:
        outcome = (problem, "red") if problem else (f"agrees; the largest difference is {error:.3g}", "green")
        terminal.say((output, "cyan"), ": ", outcome)
    agree = not any(verdict.problem for verdict in verdicts)
    terminal.say("The results agree." if agree else "The results do not agree.")
    return report.CLEAN if agree else report.FINDINGS


def _matched_inputs(inputs: dict[str, Any], first: Any, second: Any) -> dict[str, Any]:
    """The first function's inputs under the second's names.

    They go by position, as a caller passes them, unless parameters were added, removed or plainly reordered.
    """
    names = [param.name for param in second.params]
    reordered = set(names) == set(inputs) and str(first.ty.params) != str(second.ty.params)
    if len(names) != len(inputs) or len(set(names)) != len(names) or reordered:
        return inputs
    return dict(zip(names, inputs.values(), strict=True))
