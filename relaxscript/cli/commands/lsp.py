"""`relaxscript lsp`."""

from importlib.util import find_spec

import click


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some editors always pass this.")
@click.option(
    "--embedded", is_flag=True, help="For Python files: leave formatting and navigation to Python's tools."
)
def command(embedded: bool) -> None:
    """Serve an editor over the Language Server Protocol, on stdin and stdout."""
    if find_spec("pygls") is None:
        remedy = 'run `pip install ".[lsp]"` in a clone of relaxscript'
        raise click.UsageError(f"the language server needs the `lsp` extra: {remedy}")
    from relaxscript.lsp.server import serve

    serve(embedded)
