"""The only maker of typed IR: inference (`typer`), normal form and well-formedness (`function`).

Programs are built through `block_builder`, and edited through `incremental`.
"""
