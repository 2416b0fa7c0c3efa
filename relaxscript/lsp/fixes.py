"""Quick fixes: the name that an error suggests, and the edits of `relaxscript upgrade`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from lsprotocol import types

from relaxscript import line_ends
from relaxscript.diagnostics import Diagnostic, Edit, Span
from relaxscript.lsp.document import Document
from relaxscript.parser.compat.rules.survey import disjoint

_SUGGESTION = re.compile(r"did you mean `([\w.]+)`\?")


def actions(document: Document, extent: types.Range) -> list[types.CodeAction]:
    """The fixes for the lines of a range."""
    lines = range(extent.start.line + 1, extent.end.line + 2)
    errors = [found for snapshot in document.snapshots_in(extent) for found in snapshot.diagnostics]
    fixes = [fix for found in errors if _touches(found, lines) and (fix := _correction(found))]
    offered = [(f"Change `{fix.span.text}` to `{fix.text}`", [fix]) for fix in fixes]
    if any(_touches(found, lines) for found in document.outdated):
        offered = [*_upgrades(document, lines), *offered]
    return [_action(document, title, edits) for title, edits in offered]


def _touches(found: Diagnostic, lines: range) -> bool:
    return found.line < lines.stop and lines.start <= found.end_line


def _correction(found: Diagnostic) -> Edit | None:
    """An error may underline a whole call, so the misspelt word is the one in it that the message quotes."""
    suggested, span = _SUGGESTION.fullmatch(found.help or ""), found.span
    if not suggested or not span:
        return None
    word = r"[\w.]+" if "." in suggested[1] else r"\w+"
    quoted = set(re.findall(word, found.message)) - {suggested[1]}
    places = {each[0]: each.span() for each in re.finditer(word, span.text) if each[0] in quoted}
    for misspelt in get_close_matches(suggested[1], places, n=1, cutoff=0):
        start, end = places[misspelt]
        return Edit(Span(span.source, span.start + start, span.start + end), suggested[1])
    return None


def _upgrades(document: Document, lines: range) -> Iterator[tuple[str, list[Edit]]]:
    """A script is upgraded as a whole, since one edit such as `s_tir=True` changes what other lines mean."""
    changes, source = document.upgrade, document.file.source
    edits = disjoint(edit for change in changes for edit in change.fix)
    # New lines in a Markdown quote would lack its `>`.
    if not edits or any("\n" in text and span.source.shown != span.source.text for span, text in edits):
        return
    for script in [] if None in document.scripts else document.file.scripts:
        start, end = script.source.start, script.source.end
        own = [edit for edit in edits if start <= edit.span.start < end]
        if own and source.position(start)[0] < lines.stop and lines.start < source.position(end)[0]:
            yield f"Upgrade `{script.name}` to TVM 0.27", own
    yield "Upgrade the file to TVM 0.27", edits


def _action(document: Document, title: str, edits: Iterable[Edit]) -> types.CodeAction:
    changes = [
        types.TextEdit(document.positions.range(span), line_ends.restored(text, document.text))
        for span, text in edits
    ]
    return types.CodeAction(
        title, types.CodeActionKind.QuickFix, edit=types.WorkspaceEdit({document.uri: changes})
    )
