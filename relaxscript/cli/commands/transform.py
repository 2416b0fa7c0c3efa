"""`relaxscript transform`."""

import click

from relaxscript import transform
from relaxscript.cli import files, settings
from relaxscript.cli.options import file_argument, no_types_option, output_option
from relaxscript.cli.render import terminal
from relaxscript.diagnostics import Error
from relaxscript.escaping import printable
from relaxscript.testing.round_trip import proven_abridged_text


@click.command("transform")
@file_argument
@click.option(
    "--pass",
    "-p",
    "names",
    metavar="NAME",
    multiple=True,
    required=True,
    help="A pass; repeat it for several.",
)
@output_option("Write to this file, not to stdout.")
@no_types_option
@settings.set_option("path")
def command(path: str, names: tuple[str, ...], output: str, no_types: bool) -> None:
    """Apply passes in the order given, and print the canonical text.

    \b
    dead-code                 remove unused bindings, private functions and kernels
    fold-constants            compute what depends only on constants
    convert-layout=NHWC       run convolutions and their neighbours in this order
    convert-layout=NHWC,HWIO  and transpose their weights too
    """
    try:
        passes = list(map(transform.find, names))
    except Error as error:
        raise click.UsageError(printable(error.diagnostics[0].full_message)) from None
    files.protect(output, [path])
    module = files.load(path).module
    for run in passes:
        module = run(module)
    text = proven_abridged_text(module, types=not no_types)
    if output == files.STDOUT:
        terminal.emit(text)
    else:
        files.write(output, text)
