"""Formatting, which gives what `relaxscript fmt --write` would."""

from lsprotocol import types

from relaxscript import line_ends
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.testing.round_trip import proven_text


def edits(snapshot: Snapshot) -> list[types.TextEdit]:
    """A file with errors gets no edits and no message, since the editor shows its errors already."""
    if snapshot.diagnostics:
        return []
    text = proven_text(snapshot.module, snapshot.source)
    end = snapshot.positions.end
    if text == snapshot.source.text[:end]:
        return []
    return [types.TextEdit(snapshot.positions.between(0, end), line_ends.restored(text, snapshot.text))]
