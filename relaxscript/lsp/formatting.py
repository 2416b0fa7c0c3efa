"""Formatting, which gives what `relaxscript fmt --write` would."""

import re

from lsprotocol import types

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
    line_end = re.search(r"\r\n?|\n", snapshot.text)
    return [
        types.TextEdit(
            snapshot.positions.between(0, end), text.replace("\n", line_end[0] if line_end else "\n")
        )
    ]
