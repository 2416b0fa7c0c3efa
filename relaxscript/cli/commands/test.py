"""`relaxscript test`."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import click

from relaxscript.cli import batch, files, running
from relaxscript.cli.render import report, terminal
from relaxscript.debug.closeness import Tolerance, Verdict, compare
from relaxscript.diagnostics import fault
from relaxscript.parser import Analysis
from relaxscript.testing import case_names, cases


@click.command("test")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--record", is_flag=True, help="Run one script, and store its inputs and outputs beside it.")
@click.option(
    "--case",
    "name",
    metavar="NAME",
    help="The case to record or replay.  [default: the function's name; all]",
)
@click.option("--force", is_flag=True, help="Record over an existing case.")
@click.option(
    "--expected", metavar="FILE", multiple=True, help="Outputs that another framework wrote. Repeatable."
)
@running.input_options
@running.rtol_option
@running.atol_option
def command(
    paths: tuple[str, ...],
    record: bool,
    name: str | None,
    force: bool,
    expected: tuple[str, ...],
    options: running.InputOptions,
    rtol: float | None,
    atol: float | None,
) -> int:
    """Replay the cases recorded for scripts, and report the worst element of each mismatch.

    A PATH is a script, a case or a folder. With --expected and no --record, compare once and store nothing.
    """
    if name is not None and not case_names.NAME.fullmatch(name):
        raise click.UsageError("expected letters, digits, _ and - in the name of a case")
    if force and not record:
        raise click.UsageError("--force needs --record")
    if not (record or expected):
        if options.used:
            raise click.UsageError(
                "a case has its own inputs; the options for inputs need --record or --expected"
            )
        if files.STDIN in paths:
            raise click.UsageError("cases lie beside their script, so it cannot come from stdin")
        return _replay_all(_cases(paths, name), Tolerance(rtol, atol))
    if len(paths) > 1 or os.path.isdir(paths[0]) or (record and paths[0] == files.STDIN):
        raise click.UsageError("--record and --expected take one script file")
    module = files.load(paths[0]).module
    function = running.choose_function(module, options.function)
    target = case_names.case_path(paths[0], name or function)
    if record:
        files.protect(target, [paths[0], *options.paths, *expected])
        if os.path.lexists(target) and not force:
            hint = "pass --force to replace it, or --case NAME to add another"
            raise fault("would-overwrite", f"the case {target} exists", help=hint)
    inputs = running.gather_inputs(module, function, options)
    found = running.execute(module, function, cases.copied(inputs))
    outputs = cases.expected_outputs(expected, found, inputs) if expected else found
    case = cases.Case(function, inputs, outputs, Tolerance(rtol, atol))
    if record:
        _record(target, case)
    return (
        _show(files.name_of(paths[0]), compare(found, outputs, case.tolerance)) if expected else report.CLEAN
    )


def _record(path: str, case: cases.Case) -> None:
    for output, problem, _ in compare(case.outputs, case.outputs, case.tolerance):
        if problem:
            raise fault("useless-case", f"nothing was recorded, since no run could pass: {output}: {problem}")
    cases.save(path, case)
    counts = f"{terminal.count(len(case.inputs), 'input')}, {terminal.count(len(case.outputs), 'output')}"
    terminal.say(f"Recorded {path}: {counts}.")


def _cases(paths: Sequence[str], name: str | None) -> list[str]:
    def cases_of(path: str) -> Iterator[str]:
        if path.endswith(case_names.SUFFIX) or os.path.isdir(path) or not os.path.exists(path):
            yield path
        else:
            yield from case_names.cases_of(path)

    found = files.find([each for path in paths for each in cases_of(path)], case_names.SUFFIX)
    found = [path for path in found if name in (None, case_names.script_and_name(path)[1])]
    if not found:
        message = f"there is no recorded case{f' `{name}`' if name else ''} for {', '.join(paths)}"
        raise fault("no-files", message, help="make one with `relaxscript test FILE --record --random`")
    for path in paths:
        if not any(cases_of(path)):
            terminal.note(f"{path} has no recorded case, and is not tested.")
    return found


def _replay_all(paths: list[str], tolerance: Tolerance) -> int:
    replay = partial(_replay, tolerance=tolerance, load=lru_cache(1)(files.load))
    statuses = []
    for path in paths:
        _, verdicts, errors = batch.attempt(replay, path)
        if verdicts is None:
            terminal.say(("error ", "bold red"), " ", path)
        statuses.append(report.complain(errors) if verdicts is None else _show(path, verdicts))
    passed = statuses.count(report.CLEAN)
    terminal.say(f"{terminal.count(len(paths), 'case')}: {passed:,} passed, {len(paths) - passed:,} failed.")
    return max(statuses)


def _replay(path: str, tolerance: Tolerance, load: Callable[[str], Analysis]) -> list[Verdict]:
    case = cases.load(path)
    module = load(case_names.script_and_name(path)[0]).module
    chosen = (own if given is None else given for given, own in zip(tolerance, case.tolerance, strict=True))
    return compare(running.execute(module, case.function, case.inputs), case.outputs, Tolerance(*chosen))


def _show(path: str, verdicts: list[Verdict]) -> int:
    problems = [[f"    {output}: {problem}"] for output, problem, _ in verdicts if problem]
    terminal.show([[("FAILED", "bold red") if problems else ("passed", "green"), " ", path], *problems])
    return report.FINDINGS if problems else report.CLEAN
