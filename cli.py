"""Starts the command line from a checkout: `python cli.py check examples`."""

import sys

import grammar

# An install ships grammar/ under this name.
sys.modules.setdefault("relaxscript.grammar", grammar)

if __name__ == "__main__":
    import relaxscript
    from relaxscript.cli import main

    relaxscript.grammar = grammar
    main()
