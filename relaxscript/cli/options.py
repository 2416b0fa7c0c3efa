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
    "--format",
    "form",
    type=click.Choice(report.FORMATS),
    default="full",
    show_default=True,
    help="Show source lines, one line for each message, JSON, or annotations for GitHub Actions.",
)
no_types_option = click.option(
    "--no-types", is_flag=True, help="Leave out the type annotations that can be inferred."
)
explicit_barriers_option = click.option(
    "--explicit-barriers",
    is_flag=True,
    help="Assume no GPU barriers but those in the text. Use it for a dump from after TVM's ThreadSync.",
)


def paths_argument(metavar: str = "PATH...") -> _Decorator:
    return click.argument("paths", metavar=metavar, nargs=-1, required=True, type=PATH)


def output_option(help: str) -> _Decorator:
    """`--output FILE`, which defaults to stdout."""
    return click.option("--output", "-o", type=click.Path(dir_okay=False), default=files.STDOUT, help=help)
