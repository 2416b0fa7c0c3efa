"""Converts between offsets into a source, and lines and columns in the client's encoding."""

from lsprotocol import types
from pygls.workspace import PositionCodec

from relaxscript.diagnostics import Source, Span


class Positions:
    """Replaces pygls's conversions, which end a line at a form feed or U+2028 where editors do not."""

    def __init__(self, text: str, source: Source, codec: PositionCodec) -> None:
        self.source = source
        self.codec = codec
        # The source has lost the text's byte-order mark, and may have gained a final newline.
        self.mark_units = codec.client_num_units("\ufeff") if text.startswith("\ufeff") else 0
        self.end = len(source.text) - (not text.endswith(("\n", "\r")))

    def position(self, offset: int) -> types.Position:
        line, column = self.source.position(min(offset, self.end))
        text = self.source.lines[line - 1]
        units = column - 1 if text.isascii() else self.codec.client_num_units(text[: column - 1])
        return types.Position(line - 1, units + (self.mark_units if line == 1 else 0))

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self.source.lines):
            return self.end
        text = self.source.lines[position.line]
        column = max(0, position.character - (self.mark_units if position.line == 0 else 0))
        if not text.isascii():
            column = self.codec.position_from_client_units([text + "\n"], types.Position(0, column)).character
        return min(self.source.line_starts[position.line] + min(column, len(text)), self.end)

    def between(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def range(self, span: Span) -> types.Range:
        return self.between(span.start, span.end)
