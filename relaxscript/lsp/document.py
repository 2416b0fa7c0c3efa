"""One version of an open document: a script, or a Python or Markdown file with scripts in it."""

from __future__ import annotations

from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from relaxscript.bug_reports import unexpected
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.lsp.blocks import indent_at
from relaxscript.lsp.positions import Positions
from relaxscript.lsp.snapshot import Snapshot
from relaxscript.sources import Script, SourceFile
from relaxscript.sources.files import kind_of
from relaxscript.upgrader import upgrade_file
from relaxscript.upgrader.findings import Findings

_SUFFIXES = {"python": ".py", "markdown": ".md"}


class Document:
    """Each script is analysed when it is first needed."""

    def __init__(self, uri: str, text: str, language: str | None, codec: PositionCodec) -> None:
        self.uri, self.text, self.codec = uri, text, codec
        kind = language if language in ("relaxscript", *_SUFFIXES) else kind_of(uri)
        # In a Python or Markdown file, only the scripts' types and errors are ours. The rest is left to other
        # tools.
        self.is_host = kind in _SUFFIXES
        self._suffix = _SUFFIXES.get(kind, ".rx")
        self._snapshots: dict[Script | None, Snapshot] = {}

    @cached_property
    def file(self) -> SourceFile:
        return SourceFile(self.text, f"document{self._suffix}")

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.text, self.file.source, self.codec)

    @cached_property
    def scripts(self) -> list[Script | None]:
        """None stands for the whole text, read as one module."""
        return [*self.file.scripts] if self.is_host and not self.file.whole else [None]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The diagnostics that belong to no script.

        Code in another language is not reported, unlike in `check`.
        """
        found = self.file.diagnostics if self.is_host else []
        return [each._replace(severity="note") for each in found if each.code == "other-language"]

    @cached_property
    def outdated(self) -> list[Diagnostic]:
        """The old forms. Finding them takes much less time than `upgrade`, which also proves its edits."""
        return Findings(self.file).diagnostics

    @cached_property
    def upgrade(self) -> list[Diagnostic]:
        """The changes that `relaxscript upgrade` would make."""
        try:
            return upgrade_file(self.file).changes
        except Error:
            return []

    def snapshot(self, script: Script | None) -> Snapshot:
        if script not in self._snapshots:
            try:
                snapshot = Snapshot(self.uri, self.text, self.codec, script)
            except Exception as error:
                snapshot = Snapshot(self.uri, "", self.codec)
                snapshot.diagnostics = [unexpected(error)]
            self._snapshots[script] = snapshot
        return self._snapshots[script]

    def snapshot_at(self, position: types.Position) -> Snapshot | None:
        """The analysed script at a position, or the one that an indented empty line would continue."""
        if not self.is_host:
            return self.snapshot(None)
        offset = self.positions.offset(position)
        script = next((each for each in reversed(self.file.scripts) if each.source.start <= offset), None)
        if script is None:
            return None
        source = script.source
        if offset >= source.end and (
            source.text[source.end : offset].strip() or indent_at(source, offset) <= script.statement.indent
        ):
            return None
        return self.snapshot(script if script in self.scripts else None)

    def snapshots_in(self, extent: types.Range) -> list[Snapshot]:
        start, end = map(self.positions.offset, (extent.start, extent.end))
        return [
            self.snapshot(script)
            for script in self.scripts
            if script is None or (script.source.start <= end and start < script.source.end)
        ]
