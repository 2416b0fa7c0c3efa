"""Reads text into IR. `parse` and `load` raise on errors; `analyse` is for tools that carry on after them."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from relaxscript import limits, line_ends
from relaxscript.diagnostics import Diagnostic, Error, Source, Span, fault, whole_file
from relaxscript.ir import Module
from relaxscript.parser.context import Context
from relaxscript.parser.mentions import Index
from relaxscript.parser.module import ModuleReader
from relaxscript.parser.syntax.lalr import parse_file

__all__ = ["Analysis", "analyse", "decode", "load", "parse"]

_CONFLICT = re.compile(r"^<{7}(?: .*)?$", re.MULTILINE)


class Analysis(NamedTuple):
    # As much as could be read. It is well-formed only if there are no diagnostics.
    module: Module
    diagnostics: list[Diagnostic]
    source: Source


def analyse(text: str, filename: str = "<string>", index: Index | None = None) -> Analysis:
    """Read as much of a script as its errors allow. An editor passes an `index`, which is filled in."""
    if not isinstance(text, str):
        raise TypeError(f"expected a script as a str, found a {type(text).__name__}; rx.load reads a file")
    text = line_ends.normalised(text.removeprefix("\ufeff"))
    source = Source(text if text.endswith("\n") else text + "\n", filename)
    if error := _not_a_script(source):
        return Analysis(Module({}), error.diagnostics, source)
    context = Context(source)
    statements, comments = parse_file(source, context.errors)
    if index is not None:
        index.statements, context.mentions, context.keeps_syntax = statements, index.mentions, True
    module = ModuleReader(context, comments).module(statements)
    return Analysis(module, sorted(context.errors, key=lambda d: d.span.start if d.span else 0), source)


def parse(text: str, filename: str = "<string>") -> Module:
    """The module that a script describes, with every type inferred and checked."""
    module, diagnostics, _ = analyse(text, filename)
    if diagnostics:
        raise Error(diagnostics)
    return module


def load(path: str | os.PathLike[str]) -> Module:
    """Parse a UTF-8 file. One that cannot be opened raises OSError."""
    with Path(path).open("rb") as file:
        return parse(decode(file.read(limits.FILE_CHARACTERS + 1), str(path)), str(path))


def decode(data: bytes, filename: str) -> str:
    """A file's text, with its line ends as they are."""
    if len(data) > limits.FILE_CHARACTERS:
        raise limits.exceeded("the size of the file in bytes", limits.FILE_CHARACTERS, whole_file(filename))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        span = Span(Source(before + "\ufffd", filename), len(before), len(before) + 1)
        message = "the file is not UTF-8 text: it is binary, or in an encoding such as UTF-16 or Latin-1"
        raise fault("encoding", message, span, help="save it as UTF-8") from None


def _not_a_script(source: Source) -> Error | None:
    text = source.text
    if len(text) > limits.FILE_CHARACTERS:
        return limits.exceeded("the length of the text", limits.FILE_CHARACTERS, whole_file(source.path))
    if (at := text.find("\0")) >= 0:
        message = "the file holds a NUL byte: it is binary, or in an encoding such as UTF-16"
        return fault("encoding", message, Span(source, at, at + 1), help="save it as UTF-8")
    if "<<<<<<<" in text and (mark := _CONFLICT.search(text)):
        return fault("merge-conflict", "the file has merge-conflict marks", Span(source, *mark.span()))
    return None
