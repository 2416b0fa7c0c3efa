"""Keeps each open document analysed, and its errors published."""

from __future__ import annotations

import asyncio
import time

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from relaxscript.analysis.proofs import check_each_function
from relaxscript.bug_reports import unexpected
from relaxscript.diagnostics import Diagnostic
from relaxscript.lsp.capabilities import Client
from relaxscript.lsp.document import Document
from relaxscript.lsp.snapshot import Snapshot

# Analysis waits for a pause in typing. It blocks the server, so a larger file waits for a longer pause.
_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.3
_PAUSE_PER_CHARACTER = 2e-7
_PAUSE_BEFORE_PROOFS_SECONDS = 0.1
# Long enough for the thread that reads messages to hand one over.
_SHORTEST_PAUSE_SECONDS = 0.001
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


class Analyses:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.documents: dict[str, Document] = {}
        # For each document, the task that publishes its ordinary errors, and the one for its proofs.
        self._tasks: dict[str, tuple[asyncio.Task[None], asyncio.Task[None]]] = {}

    def changed(self, uri: str) -> None:
        self._forget(uri)
        workspace = self.server.workspace
        opened = workspace.get_text_document(uri)
        document = Document(uri, opened.source, opened.language_id, workspace.position_codec)
        first = asyncio.create_task(self._start(document, opened.version))
        self.documents[uri] = document
        self._tasks[uri] = first, asyncio.create_task(self._finish(first, document, opened.version))

    def closed(self, uri: str) -> None:
        self._forget(uri)
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    async def settled(self, document: Document) -> None:
        """Wait for a pause in typing. Raises if the document changes first."""
        # Unlike awaiting the task, this lets it go on if the client withdraws its request.
        await asyncio.wait(self._tasks[document.uri][:1])
        if document is not self.documents.get(document.uri):
            raise JsonRpcContentModified

    def _forget(self, uri: str) -> None:
        self.documents.pop(uri, None)
        for task in self._tasks.pop(uri, ()):
            task.cancel()

    async def _start(self, document: Document, version: int | None) -> None:
        """Publish the ordinary errors, and give way to edits between a file's scripts."""
        pause = _PAUSE_SECONDS + len(document.text) * _PAUSE_PER_CHARACTER
        await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        try:
            resumed = time.monotonic()
            for script in document.scripts:
                document.snapshot(script)
                if time.monotonic() - resumed > _PAUSE_SECONDS and script is not document.scripts[-1]:
                    await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
                    resumed = time.monotonic()
            self._publish(document, _errors(document), version)
        except Exception as error:
            # The previous diagnostics no longer hold, so the failure is published in their place.
            self._publish(document, [unexpected(error)], version)

    async def _finish(self, first: asyncio.Task[None], document: Document, version: int | None) -> None:
        """Proofs come after the ordinary errors, and give way to requests and edits between functions."""
        await first
        await asyncio.sleep(_PAUSE_BEFORE_PROOFS_SECONDS)
        found: list[Diagnostic] = []
        for snapshot in _checked(document):
            try:
                for step in () if snapshot.diagnostics else check_each_function(snapshot.analysis.provable):
                    found += step
                    await asyncio.sleep(_SHORTEST_PAUSE_SECONDS)
            except Exception as error:
                found.append(unexpected(error))
        if found:
            self._publish(document, _errors(document) + found, version)

    def _publish(self, document: Document, diagnostics: list[Diagnostic], version: int | None) -> None:
        client = Client(self.server.client_capabilities)
        found = [client.diagnostic(_published(document, diagnostic)) for diagnostic in diagnostics]
        self.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(document.uri, found, version)
        )


def _checked(document: Document) -> list[Snapshot]:
    return [document.snapshot(script) for script in document.scripts if not (script and script.meant_to_fail)]


def _errors(document: Document) -> list[Diagnostic]:
    return document.diagnostics + [found for snapshot in _checked(document) for found in snapshot.diagnostics]


def _published(document: Document, diagnostic: Diagnostic) -> types.Diagnostic:
    positions = document.positions
    related = [
        types.DiagnosticRelatedInformation(types.Location(document.uri, positions.range(span)), message)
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
