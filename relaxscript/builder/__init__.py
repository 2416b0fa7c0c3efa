"""The only maker of typed IR: inference (`typer`), normal form and well-formedness (`function`)."""
