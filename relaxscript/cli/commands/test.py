"""`relaxscript test`."""

import ast
import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import click

from relaxscript.cli import batch, files, running, settings
from relaxscript.cli.options import paths_argument
from relaxscript.cli.render import report, terminal
from relaxscript.debug.pairing import called_kernels, public_functions
from relaxscript.debug.tolerance import Tolerance
from relaxscript.diagnostics import Error, fault
from relaxscript.ir import Module
from relaxscript.messages import count
from relaxscript.parser import Analysis
from relaxscript.sources import split_name
from relaxscript.testing import case_names, cases


@click.command("test")
@paths_argument()
@click.option("--record", is_flag=True, help="Run one script, and store its inputs and outputs beside it.")
@click.option(
    "--case",
    "name",
    metavar="NAME",
    help="The name to record under, in place of the function's; or the only case to replay.",
)
@click.option("--force", is_flag=True, help="Record over an existing case.")
@click.option(
    "--expected", metavar="FILE", multiple=True, help="The right outputs, as from PyTorch. Repeatable."
)
@running.input_options
@running.tolerance_options
@settings.set_option("paths")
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
    """Check that functions still give their recorded results, or record them with --record.

    A case is a file beside the script that holds a function's inputs and outputs.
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
        return _replay_all(_cases(paths, name), Tolerance(rtol, atol), options.running)
    if len(paths) > 1 or os.path.isdir(paths[0]) or (record and paths[0] == files.STDIN):
        raise click.UsageError("--record and --expected take one script file")
    module = files.load(paths[0]).module
    functions = _functions(module, options.function, every=not (name or expected) and options.random)
    script = files.full_name(paths[0]) if record else paths[0]
    targets = {function: case_names.case_path(script, name or function) for function in functions}
    for target in targets.values() if record else ():
        files.protect(target, [paths[0], *options.paths, *expected])
        if os.path.lexists(target) and not force:
            hint = "pass --force to replace it, or --case NAME to add another"
            raise fault("would-overwrite", f"the case {target} exists", help=hint)
    if not expected:
        return max(_record(module, *item, options, Tolerance(rtol, atol)) for item in targets.items())
    ((function, target),) = targets.items()
    inputs = running.gather_inputs(module, function, options)
    with running.reference(module, options) as reference:
        case, problems = cases.of_expected(
            reference.program(function), inputs, expected, Tolerance(rtol, atol)
        )
    if record:
        _save(target, case)
    return _show(files.name_of(paths[0]), problems)


def _functions(module: Module, name: str | None, every: bool) -> list[str]:
    """With `every` and no name, all the public functions but the kernels that others call."""
    if every and name is None:
        called = called_kernels(module)
        if public := [function for function in public_functions(module) if function not in called]:
            return public
    return [running.choose_function(module, name)]


def _record(
    module: Module, function: str, path: str, options: running.InputOptions, tolerance: Tolerance
) -> int:
    try:
        with running.reference(module, options) as reference:
            trials = reference.trials(function)
            case, diagnostics = cases.record(trials, tolerance)
    except Error as error:
        return report.complain(error.diagnostics)
    # One set of given inputs cannot take both sides of a branch; another case can.
    gaps = [found for found in diagnostics if found.severity == "warning"]
    running.show_findings([*diagnostics, *trials.inputs.notes()] if trials.inputs.missing else gaps)
    _save(path, case)
    return report.FINDINGS if gaps and trials.inputs.missing else report.CLEAN


def _save(path: str, case: cases.Case) -> None:
    cases.save(path, case._replace(values=settings.given()))
    inputs, expected, _ = case.runs[0]
    counts = [count(len(inputs), "input"), count(len(expected.outputs), "output")]
    counts += [count(len(case.runs), "run")] * (len(case.runs) > 1)
    terminal.say(f"Recorded {path}: {', '.join(counts)}.")


def _cases(paths: Sequence[str], name: str | None) -> list[str]:
    def cases_of(path: str) -> Iterator[str]:
        if path.endswith(case_names.SUFFIX) or os.path.isdir(path) or not os.path.exists(split_name(path)[0]):
            yield path
        else:
            yield from case_names.cases_of(path if os.path.exists(path) else files.full_name(path))

    found = files.find([each for path in paths for each in cases_of(path)], case_names.SUFFIX)
    found = [path for path in found if name in (None, case_names.script_and_name(path)[1])]
    if not found:
        message = f"there is no recorded case{f' `{name}`' if name else ''} for {', '.join(paths)}"
        raise fault("no-files", message, help="make one with `relaxscript test FILE --record --random`")
    for path in paths:
        if not any(cases_of(path)):
            terminal.note(f"{path} has no recorded case, and is not tested.")
    return found


def _replay_all(paths: list[str], tolerance: Tolerance, how: dict[str, Any]) -> int:
    replay = partial(_replay, tolerance=tolerance, load=lru_cache(1)(_load), **how)
    statuses = []
    for path in paths:
        _, problems, errors = batch.attempt(replay, path)
        if problems is None:
            terminal.say(("error ", "bold red"), " ", path)
        statuses.append(report.complain(errors) if problems is None else _show(path, problems))
    passed = statuses.count(report.CLEAN)
    terminal.say(f"{count(len(paths), 'case')}: {passed:,} passed, {len(paths) - passed:,} failed.")
    return max(statuses)


def _load(script: str, values: str) -> Analysis:
    """The values come as text, so that a cache can compare them."""
    file, name = files.source_file(script, ast.literal_eval(values) | settings.given())
    return file.load(name)


def _replay(path: str, tolerance: Tolerance, load: Callable[[str, str], Analysis], **how: Any) -> list[str]:
    case = cases.load(path)
    module = load(case_names.script_and_name(path)[0], repr(case.values)).module
    chosen = (own if given is None else given for given, own in zip(tolerance, case.tolerance, strict=True))
    return cases.replay(module, case._replace(tolerance=Tolerance(*chosen)), **how)


def _show(path: str, problems: list[str]) -> int:
    status = ("FAILED", "bold red") if problems else ("passed", "green")
    terminal.show([[status, " ", path], *([f"    {problem}"] for problem in problems)])
    return report.FINDINGS if problems else report.CLEAN
