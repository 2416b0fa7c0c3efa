"""The arguments and options that several commands share. Those that choose inputs are in `running`."""

from collections.abc import Callable
from typing import Any

import click

from relaxscript.cli import files
from relaxscript.cli.render import report

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# A missing or unreadable file is reported as a diagnostic, so click must not check for it.
PATH = click.Path(readable=False)

file_argument = click.argument("path", metavar="FILE", type=PATH)
format_option = click.option(
    "--format", "form", type=click.Choice(report.FORMATS), default="full", show_default=True
)
no_types_option = click.option(
    "--no-types", is_flag=True, help="Leave out the annotations that inference gives back."
)
explicit_barriers_option = click.option(
    "--explicit-barriers",
    is_flag=True,
    help="GPU threads wait for each other only where the text says, as after TVM's ThreadSync.",
)


def paths_argument(metavar: str = "PATH...") -> _Decorator:
    return click.argument("paths", metavar=metavar, nargs=-1, required=True, type=PATH)


def output_option(help: str) -> _Decorator:
    """`--output FILE`, which defaults to stdout."""
    return click.option("--output", "-o", type=click.Path(dir_okay=False), default=files.STDOUT, help=help)
