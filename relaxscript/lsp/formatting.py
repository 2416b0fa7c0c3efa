"""Formatting, which gives what `relaxscript fmt --write` would."""

from lsprotocol import types

from relaxscript.cli.files import with_line_ends
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.testing.round_trip import proven_text


def edits(snapshot: Snapshot) -> list[types.TextEdit]:
    """Nothing for a file with errors: they are shown already, and saving it should not bring up more."""
    if snapshot.diagnostics:
        return []
    text = proven_text(snapshot.module, snapshot.source)
    end = snapshot.positions.end
    if text == snapshot.source.text[:end]:
        return []
    return [types.TextEdit(snapshot.positions.between(0, end), with_line_ends(text, snapshot.text))]
