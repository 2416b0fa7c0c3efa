"""Reads text into IR. `parse` raises on errors; `analyse` is for tools that carry on after them."""

from __future__ import annotations

import re
from typing import NamedTuple

from relaxscript import limits, line_ends
from relaxscript.diagnostics import Cell, Diagnostic, Error, Source, Span, fault, whole_file
from relaxscript.ir import ExternFunc, Function, GlobalVar, Module, SymVar
from relaxscript.ir.abridging import abridged, holding
from relaxscript.ir.traversal import walk
from relaxscript.parser.context import Context
from relaxscript.parser.mentions import Index
from relaxscript.parser.module import ModuleReader
from relaxscript.parser.python.unknowns import Missing, known_in_part
from relaxscript.parser.syntax.lalr import parse_file

__all__ = ["Analysis", "analyse", "parse", "read", "source_of"]

_CONFLICT = re.compile(r"^<{7}(?: .*)?$", re.MULTILINE)


class Analysis(NamedTuple):
    # As much as could be read. It is well-formed only if there are no diagnostics.
    module: Module
    diagnostics: list[Diagnostic]
    source: Source
    # What it needs from the Python around it and cannot have. If there is any, the module has placeholders
    # and lacks statements, so it may be checked but never run, compared or printed.
    missing: tuple[Missing, ...] = ()

    def require_whole(self) -> Analysis:
        """This analysis, or an `Error` if the script is wrong or is known only in part."""
        if self.diagnostics:
            raise Error(self.diagnostics)
        if self.missing:
            raise Error([self.known_in_part()])
        return self

    @property
    def provable(self) -> Module:
        """What proofs may be run on: the module, or if it is known only in part, the kernels that are whole.

        A witness must not rest on a placeholder. Nor may it rest on a size, a scalar or a callee that the
        missing code might rule out, so kernels that have any of those are left out too.
        """
        if not self.missing:
            return self.module
        in_part = {each.kernel for each in self.missing}
        kernels = {
            name: function
            for name, function in self.module.functions.items()
            if not isinstance(function, Function | ExternFunc)
            and name not in in_part
            and not any(isinstance(node, SymVar) for node in walk(function.params))
            and not any(isinstance(node, GlobalVar) for node in walk(function.body))
        }
        return Module(kernels)

    def known_in_part(self) -> Diagnostic:
        """Says what is missing, at the script's first line."""
        first_line = self.source.script.partition("\n")[0]
        end = self.source.start + len(first_line)
        place = Span(self.source, end - len(first_line.lstrip()), end)
        return known_in_part(self.missing, place).diagnostics[0]


def analyse(text: str, filename: str = "<string>", index: Index | None = None) -> Analysis:
    """Read as much of a script as its errors allow. An editor passes an `index`, which is filled in."""
    if not isinstance(text, str):
        raise TypeError(f"expected a script as a str, found a {type(text).__name__}; rx.load reads a file")
    return read(Context(source_of(text, filename)), index)


def source_of(text: str, filename: str, cell: Cell | None = None) -> Source:
    """A text as the parser needs it: without a byte order mark, and with `\\n` at the end of every line."""
    text = line_ends.normalised(text.removeprefix("\ufeff"))
    return Source(holding(text if text.endswith("\n") else text + "\n"), filename, cell)


def read(context: Context, index: Index | None = None) -> Analysis:
    """Like `analyse`, for a script whose context already holds what the code around it defines."""
    source = context.source
    if error := _not_a_script(source):
        return Analysis(Module({}), error.diagnostics, source)
    statements, comments = parse_file(source, context.errors)
    if index is not None:
        index.statements, context.mentions, context.keeps_syntax = statements, index.mentions, True
    module = ModuleReader(context, comments).module(statements)
    errors = sorted(context.errors, key=lambda d: d.span.start if d.span else 0)
    return Analysis(module, errors, source, tuple(context.missing.values()))


def parse(text: str, filename: str = "<string>") -> Module:
    """The module that a script describes, with every type inferred and checked."""
    # `analyse` says what is wrong with anything but a string.
    text = abridged(text) if isinstance(text, str) else text
    return analyse(text, filename).require_whole().module


def _not_a_script(source: Source) -> Error | None:
    text, start, end = source.text, source.start, source.end
    if len(text) > limits.FILE_CHARACTERS:
        return limits.exceeded("the length of the text", limits.FILE_CHARACTERS, whole_file(source.path))
    if (at := text.find("\0", start, end)) >= 0:
        message = "the file holds a NUL byte: it is binary, or in an encoding such as UTF-16"
        return fault("encoding", message, Span(source, at, at + 1), help="save it as UTF-8")
    if text.find("<<<<<<<", start, end) >= 0 and (mark := _CONFLICT.search(text, start, end)):
        return fault("merge-conflict", "the file has merge-conflict marks", Span(source, *mark.span()))
    return None
