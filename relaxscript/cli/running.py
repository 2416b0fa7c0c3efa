"""What the commands that run programs share: the input options, and a run with progress.

NumPy is imported inside the functions, since a plain `diff` needs the options alone.
"""

from __future__ import annotations

import io
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import click

from relaxscript.cli.externs import load_externs
from relaxscript.cli.options import PATH, explicit_barriers_option
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.escaping import escaped_lines
from relaxscript.ir import Binding, Body, ExternFunc, Function, If, Module
from relaxscript.messages import listed

if TYPE_CHECKING:
    from relaxscript.debug import Reference
    from relaxscript.debug.tracing import Trace
    from relaxscript.interpreter.kernels.registry import Array

_MISSING_SHOWN = 3
_HOW_TO_GIVE = "give it with --inputs FILE or --input NAME=FILE.npy, or pass --random"


class InputOptions(NamedTuple):
    function: str | None
    files: tuple[str, ...]
    named: dict[str, str]
    random: bool
    seed: int | None
    dims: dict[str, int]
    explicit_barriers: bool
    externs: str | None

    @property
    def running(self) -> dict[str, Any]:
        """The arguments of `Interpreter`."""
        externs = load_externs(self.externs) if self.externs else None
        return {"explicit_barriers": self.explicit_barriers, "externs": externs}

    @property
    def paths(self) -> list[str]:
        """Every file that is read, including the shards of weights."""
        from relaxscript.interpreter.inputs.array_files import files_behind

        arrays = [file for path in (*self.files, *self.named.values()) for file in files_behind(path)]
        return [*arrays, *filter(None, [self.externs])]

    @property
    def sources(self) -> dict[str, Any]:
        return {"files": self.files, "named": self.named, "dims": self.dims, "random": self.random}

    @property
    def used(self) -> bool:
        return any((self.function, self.files, self.named, self.random, self.dims, self.seed is not None))

    @property
    def needs_a_run(self) -> bool:
        """Whether any option was given, including those that say how to run and not on what."""
        return self.used or self.explicit_barriers or self.externs is not None


def _pairs(convert: Callable[[str], Any]) -> Callable[[click.Context, Any, Iterable[str]], dict[str, Any]]:
    def parse(context: click.Context, option: Any, given: Iterable[str]) -> dict[str, Any]:
        pairs = {}
        for item in given:
            name, _, value = item.partition("=")
            if name in pairs:
                raise click.BadParameter(f"{name!r} is given twice")
            try:
                if not (name and value):
                    raise ValueError
                pairs[name] = convert(value)
            except ValueError:
                raise click.BadParameter(f"expected {option.metavar}, found {item!r}") from None
        return pairs

    return parse


def _tolerance(context: click.Context, option: Any, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter(f"expected a finite number, 0 or more, found {value}")
    return value


# fmt: off
_INPUT_OPTIONS = [
    click.option("--function", "-f", metavar="NAME", help="Run only this function."),
    click.option("--inputs", "files", metavar="PATH", multiple=True, type=PATH,
                 help="A file or folder of inputs or weights. Repeatable; later ones win."),
    click.option("--input", "named", metavar="NAME=FILE.npy", multiple=True, callback=_pairs(str),
                 help="One input, or the weights for one tuple. Repeatable."),
    click.option("--random", is_flag=True, help="Make up the inputs that are not given."),
    click.option("--seed", type=int, help="The seed of --random.  [default: 0]"),
    click.option("--dim", "dims", metavar="NAME=INTEGER", multiple=True, callback=_pairs(int),
                 help="The value of a symbolic dimension or an integer parameter. Repeatable."),
    explicit_barriers_option,
    click.option("--externs", metavar="FILE.py", type=click.Path(exists=True, dir_okay=False),
                 help="Run this Python file, and let R.call_packed call its functions."),
]
_TOLERANCE_OPTIONS = [
    click.option("--rtol", type=float, callback=_tolerance,
                 help="Relative tolerance.  [default: by dtype; 1e-4 for float32]"),
    click.option("--atol", type=float, callback=_tolerance,
                 help="Absolute tolerance.  [default: rtol times the outputs' typical size]"),
]
# fmt: on


def _with_options(command: Callable[..., Any], options: list[Any]) -> Callable[..., Any]:
    for option in reversed(options):
        command = option(command)
    return command


def tolerance_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return _with_options(command, _TOLERANCE_OPTIONS)


def input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options that say what to run on, gathered in its parameter `options`."""

    @wraps(command)
    def gathered(**given: Any) -> Any:
        options = InputOptions(*(given.pop(field) for field in InputOptions._fields))
        return command(options=options, **given)

    return _with_options(gathered, _INPUT_OPTIONS)


def choose_function(module: Module, name: str | None) -> str:
    """The function that was named. The default is `main`, or else the module's only entry point."""
    from relaxscript.interpreter.inputs.signature import entry_candidates

    functions = [key for key, value in module.functions.items() if not isinstance(value, ExternFunc)]
    if name is not None and name not in functions:
        raise click.UsageError(terminal.unknown("function", name, functions))
    candidates = [name] if name else entry_candidates(module)
    if len(candidates) != 1:
        choose = "; choose with --function" * bool(candidates)
        raise click.UsageError(terminal.unknown("function", "main", candidates) + choose)
    return candidates[0]


def gather_inputs(module: Module, name: str, options: InputOptions) -> dict[str, Any]:
    from relaxscript.interpreter.inputs import Inputs

    with explaining_missing_inputs(options):
        inputs = Inputs(module, name, **options.sources)
    for found in inputs.notes():
        terminal.note(found.message)
    return inputs.draw(seed=options.seed or 0)


@contextmanager
def explaining_missing_inputs(options: InputOptions) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if options.random or any(found.code != "missing-input" for found in error.diagnostics):
            raise
        raise Error(_abridged(error.diagnostics, options.files)) from None


@contextmanager
def reference(module: Module, options: InputOptions, **tolerance: Any) -> Iterator[Reference]:
    """A module to compare with or to record, whose runs show their progress."""
    from relaxscript.debug import Reference

    with terminal.progress("Running", None) as progress, explaining_missing_inputs(options):
        running: dict[str, Any] = {"callback": _advancing(progress), **options.running}
        yield Reference(module, **options.sources, **tolerance, seed=options.seed or 0, **running)


def _advancing(progress: terminal.Progress) -> Callable[[Binding, Any, float], None] | None:
    """The interpreter's callback for a progress bar. None without a bar, since callbacks slow a run."""
    return (lambda binding, value, seconds: progress.advance(binding.var.name)) if progress.wanted else None


def show_findings(diagnostics: list[Diagnostic]) -> None:
    """Errors and warnings with their source lines, and then a line for each note."""
    report.show_full([found for found in diagnostics if found.severity != "note"], sys.stdout)
    terminal.show([found.full_message] for found in diagnostics if found.severity == "note")


def _abridged(missing: list[Diagnostic], files: Iterable[str]) -> list[Diagnostic]:
    from relaxscript.interpreter.inputs.array_files import array_names

    held = [f"{file} has {listed(array_names(file), 4) or 'no arrays'}" for file in files]
    hint = "; ".join([*held, _HOW_TO_GIVE])
    shown = [found._replace(help=hint) for found in missing[:_MISSING_SHOWN]]
    if rest := missing[_MISSING_SHOWN:]:
        names = listed(found.span.text for found in rest if found.span)
        shown.append(Diagnostic("missing-input", f"{len(rest):,} more not given: {names}"))
    return shown


def execute(
    module: Module,
    name: str,
    inputs: Mapping[str, Any],
    options: InputOptions,
    trace: Trace | None = None,
) -> dict[str, Array]:
    """Run a function, and return its outputs by name."""
    from relaxscript.debug.program import named_outputs
    from relaxscript.interpreter import Interpreter

    function = module.functions.get(name)
    total = _binding_count(function.body) if isinstance(function, Function) else None
    with (
        terminal.progress(f"Running {name}", total) as progress,
        redirect_stdout(_EscapingStream(sys.stdout)),
    ):
        interpreter = Interpreter(module, callback=_advancing(progress), **options.running)
        call = partial(trace.run, interpreter, name) if trace else interpreter[name]
        return named_outputs(function, inputs, call(*inputs.values()))


def _binding_count(body: Body) -> int:
    """Estimate how many bindings a run executes, for the progress bar. Recursion may exceed it."""
    choices = [binding.value for binding in body.bindings if isinstance(binding.value, If)]
    inner = sum(max(_binding_count(choice.then), _binding_count(choice.otherwise)) for choice in choices)
    return sum(len(block.bindings) for block in body.blocks) + inner


class _EscapingStream(io.TextIOBase):
    """Replaces stdout while a program runs, to escape control sequences in what R.print writes."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        terminal.Progress.hide()
        self.stream.write(escaped_lines(text))
        self.stream.flush()
        return len(text)
