"""`relaxscript reduce`."""

import itertools
import math
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from relaxscript.analysis.call_graph import module_bindings
from relaxscript.cli import INTERRUPTED, files, running, settings
from relaxscript.cli.options import paths_argument
from relaxscript.cli.render import report, terminal
from relaxscript.debug.reduction import Disagreement, Folder, ShellTest, reduce_failing, reduce_pair
from relaxscript.debug.reduction.dimensions import fixed_sizes
from relaxscript.debug.reduction.folder import A, B
from relaxscript.debug.reduction.reproduction import INPUTS
from relaxscript.debug.reduction.shrinking import text_of
from relaxscript.debug.reduction.statements import kernels
from relaxscript.ir import Module, tir
from relaxscript.ir.abridging import whole
from relaxscript.messages import count
from relaxscript.sources import split_name

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@click.command("reduce")
@paths_argument("A [B]")
@click.option("--output", "-o", metavar="DIR", help="Where to write.  [default: a new folder `reduced`]")
@click.option("--test", metavar="COMMAND", help="A shell command that fails on A.")
@click.option("--match", metavar="TEXT", help="Count only the failures whose output holds this text.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    help="Kill a test after this long.  [default: five times the first test, plus 10]",
)
@running.input_options
@running.tolerance_options
@settings.set_option("paths")
def command(
    paths: tuple[str, ...],
    output: str | None,
    test: str | None,
    match: str | None,
    timeout: float | None,
    options: running.InputOptions,
    **tolerance: float | None,
) -> int:
    """Shrink two programs whose results differ, or one on which a command fails.

    \b
    relaxscript reduce A B
    relaxscript reduce A --test COMMAND

    Of two programs, A is the right one. The output folder gets the small programs, their inputs, and a
    script that shows the fault in TVM.

    COMMAND gets the path of each candidate in place of {}, or else as its last argument. It fails when it
    exits with a status other than 0, or is killed. Ctrl-C keeps the best so far.
    """
    if len(paths) != (2 if test is None else 1):
        raise click.UsageError("give either two files, or one file and --test")
    if test is None and (match is not None or timeout is not None):
        raise click.UsageError("--match and --timeout need --test")
    if test is not None and (options.needs_a_run or set(tolerance.values()) != {None}):
        raise click.UsageError("the options for inputs and tolerances need two files")
    if test is not None and not test.strip():
        raise click.UsageError("--test needs a command")
    if timeout is not None and not 0 < timeout < math.inf:
        raise click.UsageError(f"--timeout expects a number of seconds over 0, found {timeout:g}")
    if paths == (files.STDIN, files.STDIN):
        raise click.UsageError("only one of A and B can be stdin")
    names = (f"reduced-{number}" if number > 1 else "reduced" for number in itertools.count(1))
    folder = Folder(output or next(name for name in names if not os.path.lexists(name)))
    if test is None:
        return _reduce_pair(paths, folder, options, tolerance)
    return _reduce_failing(paths[0], folder, test, match, timeout)


class _Watcher:
    """Keeps the best case so far, and reports each improvement."""

    def __init__(self) -> None:
        self.best: Any = None
        self.interrupted = False
        self._bar = terminal.Progress("Reducing", None)

    def __call__(self, cut: str, best: Any) -> None:
        if best is not self.best:
            self.best = best
            terminal.note((f"{cut}: ", "bold"), _described(best))
        self._bar.advance(cut)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A request to stop ends the block. Further ones are ignored, so that the result is saved whole."""

        def stop(*_: Any) -> None:
            ignore_stops()
            raise KeyboardInterrupt

        def ignore_stops() -> None:
            for number in _STOPS:
                signal.signal(number, signal.SIG_IGN)

        previous = {number: signal.getsignal(number) for number in _STOPS}
        for number, handler in previous.items():
            # Under `nohup`, a hang-up stays ignored.
            signal.signal(number, handler if handler is signal.SIG_IGN else stop)
        click.get_current_context().call_on_close(lambda: [signal.signal(*item) for item in previous.items()])
        try:
            yield
            ignore_stops()
        except KeyboardInterrupt:
            if self.best is None:
                raise
            self.interrupted = True
        finally:
            terminal.Progress.hide()

    def conclude(self, folder: Folder, again: str) -> int:
        start = "Stopped early, with" if self.interrupted else "Reduced to"
        terminal.say(f"{start} {_described(self.best)}.")
        terminal.say(f"Wrote {', '.join(folder.files)} to {folder.path}. To see the fault again:")
        terminal.say(f"  {again}")
        return INTERRUPTED if self.interrupted else report.CLEAN


def _reduce_pair(
    paths: tuple[str, ...], folder: Folder, options: running.InputOptions, tolerance: Any
) -> int:
    modules = [files.load(path).module for path in paths]
    for module in modules if options.function else ():
        running.choose_function(module, options.function)
    choices = options.sources | tolerance | options.running | {"random": True}
    watcher = _Watcher()
    with watcher.watching():
        reduce_pair(
            modules[0], modules[1], options.function, progress=watcher, seed=options.seed or 0, **choices
        )
    pair: Disagreement = watcher.best
    folder.save_pair(pair)
    if not watcher.interrupted:
        running.show_findings(pair.findings(*(str(folder.path / name) for name in (A, B))))
    again = [
        "relaxscript",
        "diff",
        folder.path / A,
        folder.path / B,
        "--run",
        "--inputs",
        folder.path / INPUTS,
    ]
    again += ["--function", pair.function] * (pair.function != "main")
    again += ["--explicit-barriers"] * options.explicit_barriers
    again += ["--externs", options.externs] if options.externs else []
    again += [f"--{name}={value}" for name, value in tolerance.items() if value is not None]
    return watcher.conclude(folder, shlex.join(map(str, again)))


def _reduce_failing(path: str, folder: Folder, command: str, match: str | None, timeout: float | None) -> int:
    analysis = files.load(path)
    # A script among other code reaches the test by itself, as every candidate will.
    is_whole = split_name(path)[1] is None and analysis.source.script.strip() == analysis.source.text.strip()
    watcher = _Watcher()

    def progress(cut: str, best: Module) -> None:
        if best is not watcher.best:
            folder.save_program(best, with_script=False)
        watcher(cut, best)

    with watcher.watching():
        test = ShellTest(
            command, whole(analysis.source.text) if is_whole else text_of(analysis.module), match, timeout
        )
        terminal.note(f"The test {test.failure}")
        reduce_failing(analysis.module, test, progress)
    folder.save_program(watcher.best)
    return watcher.conclude(folder, test.command_for(str(folder.path / folder.files[0])))


def _described(case: Module | Disagreement) -> str:
    if isinstance(case, Disagreement):
        elements = count(case.elements, "input element")
        return f"A: {_contents(case.a)}; B: {_contents(case.b)}; {elements}"
    largest = max(fixed_sizes(case), default=0)
    return (
        f"{_contents(case)}, {count(len(text_of(case)), 'character')}"
        + f", sizes up to {largest:,}" * bool(largest)
    )


def _contents(module: Module) -> str:
    counts = {
        "binding": len(module_bindings(module)),
        "kernel": len(kernels(module)),
        "statement": sum(1 for kernel in kernels(module) for _ in tir.statements(kernel.body)),
    }
    return ", ".join(count(number, noun) for noun, number in counts.items() if number) or "no code"
