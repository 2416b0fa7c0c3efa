"""Finds scripts where people keep them: in `.rx` files, Python files, notebooks, Markdown and logs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from relaxscript.diagnostics import fault, whole_file
from relaxscript.ir import Module
from relaxscript.ir.abridging import read_abridged
from relaxscript.sources.files import SourceFile
from relaxscript.sources.script import Script
from relaxscript.sources.values import checked_values

__all__ = ["Script", "SourceFile", "load", "read", "scripts", "split_name"]


def load(path: str | os.PathLike[str], values: Mapping[str, Any] | None = None) -> Module:
    """Parse the script in a file, or the one that `FILE::NAME` picks. An unreadable file raises OSError.

    `values` are for names in the Python around the script, such as the parameters of a factory function.
    """
    path, name = split_name(os.fspath(path))
    file = read(path, checked_values(values))
    if unused := [each for each in file.values if not file.mentions(each)]:
        raise fault(
            "bad-argument", f"the file has no name `{unused[0]}` to give a value to", whole_file(path)
        )
    return file.load(name).module


def scripts(path: str | os.PathLike[str]) -> list[Script]:
    """All the scripts in a file, in order. Each has a `name`, and `load()` parses it."""
    return read(os.fspath(path)).scripts


def read(path: str, values: Mapping[str, Any] | None = None) -> SourceFile:
    with open(path, "rb") as file:
        return SourceFile(read_abridged(file.read), path, values)


def split_name(argument: str) -> tuple[str, str | None]:
    """The file and the script's name in `FILE::NAME`. The name of a file that exists is never split."""
    file, name = argument, None
    while "::" in file and not os.path.lexists(file):
        file = file.rpartition("::")[0]
        name = argument[len(file) + 2 :]
    return file, name
