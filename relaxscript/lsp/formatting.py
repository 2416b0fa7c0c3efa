"""Formatting, which gives what `relaxscript fmt --write` would."""

from lsprotocol import types

from relaxscript import line_ends
from relaxscript.formatter import format_script
from relaxscript.lsp.snapshot import Snapshot


def edits(snapshot: Snapshot) -> list[types.TextEdit]:
    """A file with errors gets no edits and no message, since the editor shows its errors already."""
    if snapshot.diagnostics:
        return []
    text = format_script(snapshot.source.text)
    end = snapshot.positions.end
    if text == snapshot.source.text[:end]:
        return []
    return [types.TextEdit(snapshot.positions.between(0, end), line_ends.restored(text, snapshot.text))]
