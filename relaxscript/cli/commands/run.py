"""`relaxscript run`."""

import os
import sys
from collections.abc import Mapping
from time import perf_counter

import click
import numpy as np

from relaxscript.cli import files, running, settings
from relaxscript.cli.options import file_argument
from relaxscript.cli.render import report, terminal
from relaxscript.cli.render.trace import duration, table
from relaxscript.debug.tracing import Trace, finite_elements, number, range_of
from relaxscript.diagnostics import Error, fault, whole_file
from relaxscript.interpreter.inputs.array_files import SUFFIXES, save_arrays
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Module
from relaxscript.messages import listed
from relaxscript.sources.salvage import salvage_script

_VALUES_SHOWN = 4


@click.command("run")
@file_argument
@running.input_options
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False), help="Save the outputs as npz, safetensors or npy."
)
@click.option("--trace", is_flag=True, help="List each binding, and point at the first NaN and infinity.")
@settings.set_option("path")
def command(path: str, options: running.InputOptions, output: str | None, trace: bool) -> None:
    """Run a function on NumPy, and show a table of its outputs.

    It runs main, or the only public function, unless --function names another.
    A key such as layers.0.weight in a file of inputs matches the parameter layers_0_weight.
    """
    if output is not None:
        files.protect(output, [path, *options.paths])
        if os.path.splitext(output)[1] not in SUFFIXES:
            raise click.UsageError(f"expected --output to end in one of {', '.join(SUFFIXES)}")
        # Report a missing folder now, rather than after a long run.
        if not os.path.isdir(folder := os.path.dirname(output) or os.curdir):
            raise fault("unwritable-file", f"there is no folder {folder}", whole_file(output))
    module = _sound_part(path, options.function)
    name = running.choose_function(module, options.function)
    inputs = running.gather_inputs(module, name, options)
    tracer = Trace() if trace else None
    started = perf_counter()
    try:
        outputs = running.execute(module, name, inputs, options, tracer)
        seconds = perf_counter() - started
        # Save before printing, so that a closed pipe, as with `| head`, cannot lose the file.
        if output is not None:
            save_arrays(output, outputs)
    finally:
        # The trace is also shown when the run fails, which is when it helps most.
        if tracer:
            terminal.show([*table(tracer.rows), []])
            report.show_full(list(tracer.origins.values()), sys.stdout)
    terminal.show(_table(outputs) if outputs else [[f"`{name}` returned no arrays."]])
    terminal.note(f"Ran `{name}` in {duration(seconds)}{f', and wrote {output}' if output else ''}.")
    if not trace and any(range_of(array).trouble for array in outputs.values()):
        terminal.note("An output is not finite: --trace shows where that starts.")


def _sound_part(path: str, function: str | None) -> Module:
    """The module without its broken functions. No other function is chosen in the place of one of those."""
    found = salvage_script(*files.source_file(path))
    name = function or "main"
    if name in found.left_out:
        raise Error([*found.errors, found.warning(name, "run")])
    if found.errors and not function and name not in found.module:
        raise Error(found.errors)
    if found.left_out:
        terminal.note(f"Left out because of errors, which `check` shows: {listed(found.left_out)}.")
    return found.module


def _table(outputs: Mapping[str, Array]) -> list[terminal.Line]:
    rows: list[terminal.Line] = []
    for name, array in outputs.items():
        found, finite = range_of(array), finite_elements(array)
        with np.errstate(all="ignore"):
            mean = float(finite.mean(dtype=np.float64)) if finite.size else None
        first = [number(item) for item in array.flat[:_VALUES_SHOWN].tolist()]
        statistics = map(number, (found.low, found.high, mean))
        shown = ", ".join(first + ["..."] * (array.size > _VALUES_SHOWN))
        rows.append(
            [
                (name, "cyan"),
                array.dtype.name,
                str(array.shape),
                *statistics,
                shown,
                (found.trouble, "bold red"),
            ]
        )
    heading = ["output", "dtype", "shape", "min", "max", "mean", "values", ""]
    return terminal.table(heading, rows, numeric=["min", "max", "mean"])
