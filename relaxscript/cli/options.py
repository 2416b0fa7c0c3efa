"""Options that `check` shares with the commands that run programs."""

import click

explicit_barriers_option = click.option(
    "--explicit-barriers",
    is_flag=True,
    help="GPU threads wait for each other only where the text says, as after TVM's ThreadSync.",
)
