"""`relaxscript lsp`."""

from importlib.util import find_spec

import click


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some editors always pass this.")
def command() -> None:
    """Serve an editor over the Language Server Protocol, on stdin and stdout."""
    if find_spec("pygls") is None:
        remedy = 'run `pip install ".[lsp]"` in a clone of relaxscript'
        raise click.UsageError(f"the language server needs the `lsp` extra: {remedy}")
    from relaxscript.lsp.server import serve

    serve()
