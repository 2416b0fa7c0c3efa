"""The proof that a module's canonical or formatted text loses nothing."""

import re
from collections import Counter

from relaxscript.compare import difference
from relaxscript.diagnostics import Error, Source, Span, fault
from relaxscript.ir import Module, abridging
from relaxscript.parser import Analysis, analyse
from relaxscript.printer import abridged_script

# Comments are found independently of the parser, so that one which the parser overlooks is noticed.
_STRING_OR_COMMENT = re.compile(
    r"""("{3}|'{3})(?:[^"'\\]++|\\.|(?!\1)["'])*+\1|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|(\#[^\n]*)""",
    re.DOTALL,
)


def proven_text(module: Module, source: Source | None = None) -> str:
    """The canonical text, once it has parsed back equal and with every comment of the module's source."""
    return abridging.whole(proven_abridged_text(module, source))


def proven_abridged_text(module: Module, source: Source | None = None, *, types: bool = True) -> str:
    text = abridged_script(module, types=types)
    if not source or text != source.script:
        prove(text, "canonical text", module, source)
    return text


def prove(text: str, what: str, module: Module, source: Source | None) -> Analysis:
    """Read a text, and raise unless it is the module that it was made from, with the source's comments."""
    start = Span(source, source.start, source.start) if source else None
    again = analyse(text, f"<{what}>")
    if again.diagnostics:
        first = again.diagnostics[0]
        raise _broken(f"the {what} does not parse: {first.message}", start, first.span)
    if found := difference(module, again.module):
        problem = f"the {what} has {found.right} in place of {found.left}"
        raise _broken(problem, found.left_span or start, found.right_span)
    if source and (lost := lost_comment(source, again.source)):
        raise _broken(f"the {what} lacks this comment", lost, None)
    return again


def lost_comment(old: Source, new: Source) -> Span | None:
    """The first comment of the old text that the new one lacks."""
    if "#" not in old.script:
        return None
    kept = Counter(span.text.rstrip() for span in _comments(new))
    for span in _comments(old):
        kept[span.text.rstrip()] -= 1
        if kept[span.text.rstrip()] < 0:
            return span
    return None


def _comments(source: Source) -> list[Span]:
    matches = _STRING_OR_COMMENT.finditer(source.text, source.start, source.end)
    return [Span(source, *found.span()) for found in matches if found[2]]


def _broken(problem: str, span: Span | None, printed: Span | None) -> Error:
    hint = "this is a bug in relaxscript, not in the script"
    labels = [(printed, "as it was printed")]
    return fault("round-trip", problem, span, labels=labels, help=hint)
