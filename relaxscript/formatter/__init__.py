"""Formats scripts. The layout and outdated spellings change, and everything that the author chose stays."""

from __future__ import annotations

from typing import NamedTuple

from relaxscript import line_ends
from relaxscript.diagnostics import Diagnostic, Source
from relaxscript.formatter.annotations import without_inferable_types
from relaxscript.formatter.layout import laid_out
from relaxscript.formatter.respelling import respelled
from relaxscript.formatter.tokens import has_same_tokens
from relaxscript.ir import abridging
from relaxscript.parser import Analysis
from relaxscript.parser.compat.retired import inexpressible
from relaxscript.parser.compat.rules import dropped_in
from relaxscript.printer import abridged_script
from relaxscript.sources import SourceFile
from relaxscript.testing.round_trip import prove, proven_abridged_text

__all__ = ["Formatted", "canonical_text", "format_script", "tidied"]


class Formatted(NamedTuple):
    """A script's new text, which is proved to be the same program, with every comment."""

    # It has `\n` line ends and no byte order mark, and is abridged if it is large.
    text: str
    # What TVM 0.27 would not read in the text.
    warnings: list[Diagnostic]

    def like(self, original: str) -> str:
        """The text with the line ends and the byte order mark of another."""
        text = "\ufeff" * original.startswith("\ufeff") + line_ends.restored(self.text, original)
        return abridging.holding(text)


def format_script(text: str, *, canonical: bool = False, types: bool = True) -> str:
    """What `relaxscript fmt --write` makes of an `.rx` file with this text. Raises the script's errors.

    `canonical=True` is `--canonical`, and `types=False` is `--no-types`.
    """
    file = SourceFile(abridging.abridged(text), "script.rx")
    formatted = canonical_text(file.load(), types=types) if canonical else tidied(file, types=types)
    return abridging.whole(formatted.like(text))


def tidied(file: SourceFile, *, types: bool = True) -> Formatted:
    """Respell and lay out a file that is one script."""
    original = file.load()
    # Fast path: canonical text needs no change, and printing is much faster than laying out.
    if types and abridged_script(original.module) == original.source.text:
        return Formatted(abridging.holding(original.source.text), inexpressible(original.module))
    current, warnings = respelled(file, original)
    text = laid_out(current.source.text if types else without_inferable_types(current))
    if text != current.source.text and not has_same_tokens(current.source, Source(text)):
        prove(text, "formatted text", original.module, original.source)
    text = abridging.holding(text)
    return Formatted(text, warnings + inexpressible(original.module))


def canonical_text(analysis: Analysis, *, types: bool = True) -> Formatted:
    """Print a script afresh, as `module.script()` does."""
    module = analysis.module
    text = proven_abridged_text(module, analysis.source, types=types)
    return Formatted(text, dropped_in(analysis.source) + inexpressible(module))
