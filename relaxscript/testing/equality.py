"""`assert_structural_equal`, which words a failure as `diff` does."""

from collections.abc import Iterator
from typing import Any

from relaxscript.compare import Difference, difference
from relaxscript.diagnostics import Span
from relaxscript.ir import Function, Module, Node
from relaxscript.ir.tir import PrimFunc
from relaxscript.messages import count

_CHANGES_SHOWN = 5
# A long line is cut to this width, starting this far before the underlined part.
_WIDTH, _CONTEXT = 160, 60


def assert_structural_equal(a: Node, b: Node) -> None:
    """Raise an AssertionError that shows what changed from `a` to `b`, if anything did."""
    __tracebackhide__ = True
    if first := difference(a, b):
        raise AssertionError("\n".join(_explanation(a, b, first)))


def _explanation(a: Any, b: Any, first: Difference) -> Iterator[str]:
    from relaxscript.differ import diff

    comparable = any(isinstance(a, kind) and isinstance(b, kind) for kind in (Module, Function | PrimFunc))
    changes = diff(a, b) if comparable else []
    if not changes:
        yield f"the two differ: {first.left} against {first.right}"
        yield from _underlined(first.left_span, first.right_span)
    for change in changes[:_CHANGES_SHOWN]:
        yield str(change)
        yield from _underlined(change.occurrences[0].old_span, change.occurrences[0].new_span)
    if len(changes) > _CHANGES_SHOWN:
        yield f"and {count(len(changes) - _CHANGES_SHOWN, 'more change')}, which `relaxscript.diff` lists"


def _underlined(*spans: Span | None) -> Iterator[str]:
    for span in filter(None, spans):
        line, column = span.source.position(span.start)
        skipped = max(column - 1 - _CONTEXT, 0)
        text, start = span.source.lines[line - 1][skipped : skipped + _WIDTH], column - 1 - skipped
        marks = " " * start + "^" * max(min(span.end - span.start, len(text) - start), 1)
        yield from (f"  {span!r}", f"    {text}", f"    {marks}")
