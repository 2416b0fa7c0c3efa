"""Keeps each open document analysed, and its errors published."""

from __future__ import annotations

import asyncio

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from relaxscript.analysis.proofs import check_each_function
from relaxscript.bug_reports import unexpected
from relaxscript.diagnostics import Diagnostic
from relaxscript.lsp.snapshot import Snapshot

# Analysis waits for a pause in typing. It blocks the server, so a larger file waits for a longer pause.
_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.3
_PAUSE_PER_CHARACTER = 2e-7
_PAUSE_BEFORE_PROOFS_SECONDS = 0.1
# Long enough for the thread that reads messages to hand one over.
_PAUSE_BETWEEN_PROOFS_SECONDS = 0.001
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Analyses:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self._latest: dict[str, asyncio.Task[Snapshot]] = {}
        self._proofs: dict[str, asyncio.Task[None]] = {}

    def changed(self, uri: str) -> None:
        self._stop_proofs(uri)
        if earlier := self._latest.get(uri):
            earlier.cancel()
        self._latest[uri] = asyncio.create_task(self._analyse(uri))

    def closed(self, uri: str) -> None:
        self._stop_proofs(uri)
        if task := self._latest.pop(uri, None):
            task.cancel()
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    async def current(self, uri: str) -> Snapshot | None:
        """The analysis of the text as it is now, or None for a document that is not open."""
        if (task := self._latest.get(uri)) is None:
            return None
        # Unlike awaiting the task, this lets it go on if the client withdraws its request.
        await asyncio.wait([task])
        if task is not self._latest.get(uri):
            raise JsonRpcContentModified
        return task.result()

    async def _analyse(self, uri: str) -> Snapshot:
        document = self.server.workspace.get_text_document(uri)
        pause = _PAUSE_SECONDS + len(document.source) * _PAUSE_PER_CHARACTER
        await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        try:
            snapshot = Snapshot(uri, document.source, self.server.workspace.position_codec)
        except Exception as error:
            # The previous diagnostics no longer hold, so the failure is published in their place.
            snapshot = Snapshot(uri, "", self.server.workspace.position_codec)
            snapshot.diagnostics = [unexpected(error)]
        self._publish(snapshot, snapshot.diagnostics, document.version)
        if not snapshot.diagnostics:
            self._proofs[uri] = asyncio.create_task(self._prove(snapshot, document.version))
        return snapshot

    async def _prove(self, snapshot: Snapshot, version: int | None) -> None:
        """Proofs come after the ordinary errors, and give way to requests and edits between functions."""
        found: list[Diagnostic] = []
        await asyncio.sleep(_PAUSE_BEFORE_PROOFS_SECONDS)
        try:
            for step in check_each_function(snapshot.module):
                found += step
                await asyncio.sleep(_PAUSE_BETWEEN_PROOFS_SECONDS)
        except Exception as error:
            found.append(unexpected(error))
        if found:
            self._publish(snapshot, found, version)

    def _stop_proofs(self, uri: str) -> None:
        if task := self._proofs.pop(uri, None):
            task.cancel()

    def _publish(self, snapshot: Snapshot, diagnostics: list[Diagnostic], version: int | None) -> None:
        found = [_published(snapshot, diagnostic) for diagnostic in diagnostics]
        self.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(snapshot.uri, found, version)
        )


def _published(snapshot: Snapshot, diagnostic: Diagnostic) -> types.Diagnostic:
    positions = snapshot.positions
    related = [
        types.DiagnosticRelatedInformation(types.Location(snapshot.uri, positions.range(span)), message)
        for span, message in diagnostic.labels
    ]
    return types.Diagnostic(
        range=positions.range(diagnostic.span) if diagnostic.span else positions.between(0, 0),
        message=diagnostic.full_message,
        severity=_SEVERITIES[diagnostic.severity],
        code=diagnostic.code,
        source="relaxscript",
        related_information=related or None,
    )
