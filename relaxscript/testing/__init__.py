"""Tools for the tests of projects that hold scripts. pytest imports this on every run, so it stays light."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from relaxscript.ir import Function, Module
    from relaxscript.ir.tir import PrimFunc

__all__ = ["assert_round_trip"]


def assert_round_trip(script: str | os.PathLike[str] | Module | Function | PrimFunc) -> Module:
    """Assert that a script's text, a file or a module parses, and prints to text that parses back equal,
    keeps every comment and prints the same again. Gives the module."""
    __tracebackhide__ = True
    from pathlib import Path

    from relaxscript.diagnostics import Error
    from relaxscript.ir import Function, Layout, Module
    from relaxscript.ir.tir import PrimFunc
    from relaxscript.parser import analyse, parse
    from relaxscript.sources import read, split_name
    from relaxscript.testing.round_trip import proven_text

    if not isinstance(script, str | os.PathLike | Module | Function | PrimFunc):
        raise TypeError(
            f"expected a script's text, a path, a module or a function, found {type(script).__name__}"
        )
    if (
        isinstance(script, str)
        and "\n" not in script
        and (script.lower().endswith(".rx") or os.path.isfile(split_name(script)[0]))
    ):
        script = Path(script)
    source = None
    try:
        if isinstance(script, Module):
            module = script
        elif isinstance(script, Function | PrimFunc):
            module = Module({script.name: script}, layout=Layout(None))
        elif not isinstance(script, str):
            path, name = split_name(os.fspath(script))
            module, _, source, _ = read(path).load(name)
        else:
            module, _, source, _ = analyse(script).require_whole()
        first = proven_text(module, source)
    except Error as error:
        raise AssertionError(str(error)) from None
    for before, after in zip(first.split("\n"), parse(first).script().split("\n"), strict=False):
        if before != after:
            raise AssertionError(f"the canonical text changes when printed again:\n- {before}\n+ {after}")
    return module
