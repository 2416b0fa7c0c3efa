"""`relaxscript graph`."""

import os

import click
import graphviz

from relaxscript.analysis.call_graph import relax_functions
from relaxscript.cli import files, settings
from relaxscript.cli.options import file_argument, output_option
from relaxscript.cli.render import terminal
from relaxscript.diagnostics import fault
from relaxscript.drawing.dot import Drawing

_FORMATS = {".svg": "svg", ".png": "png", ".dot": None, ".gv": None}
# Graphviz takes minutes to lay out a larger graph, and the picture would be unreadable.
_NODES_IN_A_PICTURE = 5_000
_INSTALL = "install it with `apt install graphviz`, `brew install graphviz` or `winget install graphviz`"


@click.command("graph")
@file_argument
@click.option("--function", "-f", "name", metavar="NAME", help="Draw this function alone.")
@output_option("Write a .svg, .png or .dot file.")
@click.option("--fold/--no-fold", default=True, help="Draw layers that repeat only once.  [default: fold]")
@settings.set_option("path")
def command(path: str, name: str | None, output: str, fold: bool) -> None:
    """Draw the dataflow graph of each Relax function, with its ops and shapes.

    Without --output, it goes to stdout as DOT. SVG and PNG need Graphviz.
    """
    suffix = ".dot" if output == files.STDOUT else os.path.splitext(output)[1].lower()
    files.protect(output, [path])
    if suffix not in _FORMATS:
        raise click.UsageError("expected --output to end in .svg, .png or .dot")
    module = files.load(path).module
    functions = relax_functions(module)
    if name is not None and name not in functions:
        raise click.UsageError(terminal.unknown("Relax function", name, functions))
    if not functions:
        raise fault("unknown-function", f"{files.name_of(path)} has no Relax function to draw")
    drawing = Drawing(module, name, fold)
    if output == files.STDOUT:
        terminal.emit(drawing.graph.source)
    else:
        form = _FORMATS[suffix]
        files.write(output, _picture(drawing, form) if form else drawing.graph.source.encode())


def _picture(drawing: Drawing, form: str) -> bytes:
    if drawing.count > _NODES_IN_A_PICTURE:
        message = f"a picture of {drawing.count:,} nodes is past the limit of {_NODES_IN_A_PICTURE:,}"
        raise fault("limit", message, help="choose one function with --function, or write DOT")
    try:
        return bytes(drawing.graph.pipe(format=form, quiet=True))
    except graphviz.ExecutableNotFound:
        message = f"{form.upper()} needs Graphviz, whose `dot` program is not on the PATH"
        raise fault("missing-graphviz", message, help=_INSTALL) from None
    except graphviz.CalledProcessError as error:
        raise fault("system-error", f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None
