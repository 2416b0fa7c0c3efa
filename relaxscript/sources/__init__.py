"""Finds scripts where people keep them: in `.rx` files, Python files, notebooks, Markdown and logs."""

from __future__ import annotations

import os

from relaxscript import limits
from relaxscript.ir import Module
from relaxscript.sources.files import SourceFile
from relaxscript.sources.script import Script

__all__ = ["Script", "SourceFile", "load", "read", "scripts", "split_name"]


def load(path: str | os.PathLike[str]) -> Module:
    """Parse the script in a file, or the one that `FILE::NAME` picks. An unreadable file raises OSError."""
    file, name = split_name(os.fspath(path))
    return read(file).load(name).module


def scripts(path: str | os.PathLike[str]) -> list[Script]:
    """All the scripts in a file, in order. Each has a `name`, and `load()` parses it."""
    return read(os.fspath(path)).scripts


def read(path: str) -> SourceFile:
    with open(path, "rb") as file:
        return SourceFile(file.read(limits.FILE_CHARACTERS + 1), path)


def split_name(argument: str) -> tuple[str, str | None]:
    """The file and the script's name in `FILE::NAME`. The name of a file that exists is never split."""
    file, name = argument, None
    while "::" in file and not os.path.lexists(file):
        file = file.rpartition("::")[0]
        name = argument[len(file) + 2 :]
    return file, name
