"""The commands. To add one, write a module beside this with a click `command`, and list it below."""

import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from relaxscript.bug_reports import unexpected, version
from relaxscript.cli import INTERRUPTED, PIPE_CLOSED
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Error

# Each is imported only when it is called, so that no command pays for another's libraries.
COMMANDS = {
    "check": "Find errors in scripts and bugs in kernels, without running.",
    "fmt": "Tidy the layout and the spelling of scripts.",
    "upgrade": "Make the smallest edits that TVM 0.27 needs.",
    "diff": "Show what changed, or whether two scripts give equal results.",
    "bisect": "Find the pass that broke a program, from TVM's dumps.",
    "reduce": "Shrink a failing program until it fits in a bug report.",
    "run": "Run a function on NumPy.",
    "test": "Record a function's results, or check that they still hold.",
    "transform": "Apply passes to a script, and print the result.",
    "graph": "Draw the dataflow graph.",
    "ops": "List the ops, or explain one.",
    "lsp": "Run the language server for an editor.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__package__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(terminal.unknown("command", args[0], COMMANDS))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> NoReturn:
        """A command returns its exit status. This is where every failure becomes a message."""
        try:
            try:
                status = super().invoke(ctx)
            except Error as error:
                status = report.complain(error.diagnostics)
            sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            status = INTERRUPTED
        except BrokenPipeError:
            status = PIPE_CLOSED
        except Exception as error:
            status = report.complain([unexpected(error)])
        ctx.exit(status or 0)


def _show_version(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(f"relaxscript {version()}")
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version", "-V", is_flag=True, expose_value=False, callback=_show_version, help="Show the version."
)
def group() -> None:
    """Check, upgrade, debug and run Apache TVM's Relax and TIR scripts, without TVM.

    Scripts may be in .rx files, Python, notebooks, Markdown or logs. FILE::NAME picks one of a file's
    scripts.

    Exit status: 0 clean, 1 findings, 2 misuse or a file that cannot be read or written.
    """
