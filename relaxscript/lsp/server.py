"""Connects each request of the protocol to the function that answers it."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from relaxscript.bug_reports import version
from relaxscript.diagnostics import Error, Span
from relaxscript.lsp import calls, completion, fixes, formatting, hover, outline, rename
from relaxscript.lsp.analyses import Analyses
from relaxscript.lsp.capabilities import Client
from relaxscript.lsp.document import Document
from relaxscript.lsp.snapshot import Snapshot

# The client sends whole texts, since pygls misplaces a partial edit that follows a form feed or U+2028.
server = LanguageServer("relaxscript", version(), types.TextDocumentSyncKind.Full)
analyses = Analyses(server)

_Answer = Callable[[Snapshot, Any], Any]
_handlers: dict[str, tuple[Any, Callable[[Any], Any]]] = {}
# Requests that are sent during typing. They are answered at once, even if the text has changed since.
_WHILE_TYPING = {types.TEXT_DOCUMENT_COMPLETION, types.TEXT_DOCUMENT_SIGNATURE_HELP}
# In a Python file, navigation, renaming and formatting belong to the user's Python tools.
_IN_HOSTS = {
    *_WHILE_TYPING,
    types.TEXT_DOCUMENT_HOVER,
    types.TEXT_DOCUMENT_INLAY_HINT,
    types.TEXT_DOCUMENT_CODE_ACTION,
}


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: Any) -> None:
    analyses.changed(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: Any) -> None:
    analyses.closed(params.text_document.uri)


def _answers(method: str, options: Any = None) -> Callable[[_Answer], None]:
    """Answer a request from the analysis of its script. An `Error` is a refusal, for the user to read."""

    def register(answer: _Answer) -> None:
        async def handle(params: Any) -> Any:
            document = analyses.documents.get(params.text_document.uri)
            if document is None:
                return None
            if method not in _WHILE_TYPING:
                await analyses.settled(document)
            if document.is_host and method not in _IN_HOSTS:
                return None
            try:
                found = [answer(snapshot, params) for snapshot in _snapshots(document, params)]
            except Error as error:
                raise JsonRpcException(
                    error.diagnostics[0].message, types.LSPErrorCodes.RequestFailed
                ) from None
            return [*chain(*found)] if method == types.TEXT_DOCUMENT_INLAY_HINT else next(iter(found), None)

        _handlers[method] = options, handle

    return register


def _snapshots(document: Document, params: Any) -> list[Snapshot]:
    """Those of the scripts that a request is about."""
    if hasattr(params, "range"):
        return document.snapshots_in(params.range)
    snapshot = (
        document.snapshot_at(params.position) if hasattr(params, "position") else document.snapshot(None)
    )
    return [snapshot] if snapshot else []


def _client() -> Client:
    return Client(server.client_capabilities)


@_answers(types.TEXT_DOCUMENT_HOVER)
def _hover(snapshot: Snapshot, params: types.HoverParams) -> types.Hover | None:
    return _client().hover(hover.hover(snapshot, snapshot.positions.offset(params.position)))


@_answers(types.TEXT_DOCUMENT_INLAY_HINT)
def _inlay_hints(snapshot: Snapshot, params: types.InlayHintParams) -> list[types.InlayHint]:
    start, end = map(snapshot.positions.offset, (params.range.start, params.range.end))
    return hover.inlay_hints(snapshot, max(start, snapshot.source.start), min(end, snapshot.source.end))


@_answers(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", '"']))
def _completion(snapshot: Snapshot, params: types.CompletionParams) -> list[types.CompletionItem]:
    return _client().completions(completion.complete(snapshot, snapshot.positions.offset(params.position)))


@_answers(types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(trigger_characters=["(", ",", "="]))
def _signature_help(snapshot: Snapshot, params: types.SignatureHelpParams) -> types.SignatureHelp | None:
    answer = calls.signature_help(snapshot, snapshot.positions.offset(params.position))
    return _client().signature_help(answer, snapshot.positions.codec.encoding or "utf-16")


@_answers(types.TEXT_DOCUMENT_DEFINITION)
def _definition(snapshot: Snapshot, params: types.DefinitionParams) -> types.Location | None:
    place = snapshot.place_at(snapshot.positions.offset(params.position))
    return _location(snapshot, snapshot.symbols.of(place).definition.span) if place else None


@_answers(types.TEXT_DOCUMENT_REFERENCES)
def _references(snapshot: Snapshot, params: types.ReferenceParams) -> list[types.Location]:
    place = snapshot.place_at(snapshot.positions.offset(params.position))
    if place is None:
        return []
    symbol = snapshot.symbols.of(place)
    left_out = None if params.context.include_declaration else symbol.definition
    return [_location(snapshot, other.span) for other in symbol.places if other is not left_out]


@_answers(types.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(snapshot: Snapshot, params: types.PrepareRenameParams) -> types.Range:
    return snapshot.positions.range(
        rename.renamable(snapshot, snapshot.positions.offset(params.position)).span
    )


@_answers(types.TEXT_DOCUMENT_RENAME)
def _rename(snapshot: Snapshot, params: types.RenameParams) -> types.WorkspaceEdit:
    spans = rename.rename(snapshot, snapshot.positions.offset(params.position), params.new_name)
    edits = [types.TextEdit(snapshot.positions.range(span), params.new_name) for span in spans]
    return types.WorkspaceEdit({snapshot.uri: edits})


@_answers(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(snapshot: Snapshot, params: types.DocumentSymbolParams) -> list[Any]:
    return _client().outline(outline.outline(snapshot), snapshot.uri)


@_answers(types.TEXT_DOCUMENT_FORMATTING)
def _formatting(snapshot: Snapshot, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    return formatting.edits(snapshot)


async def _code_actions(params: types.CodeActionParams) -> list[types.CodeAction] | None:
    """These concern the whole document, since an upgrade also edits its imports and macros."""
    document, only = analyses.documents.get(params.text_document.uri), params.context.only
    if document is None or (only and types.CodeActionKind.QuickFix not in only):
        return None
    await analyses.settled(document)
    return fixes.actions(document, params.range)


_handlers[types.TEXT_DOCUMENT_CODE_ACTION] = (
    types.CodeActionOptions([types.CodeActionKind.QuickFix]),
    _code_actions,
)


def _location(snapshot: Snapshot, span: Span) -> types.Location:
    return types.Location(snapshot.uri, snapshot.positions.range(span))


def serve(embedded: bool = False) -> None:
    """Answer on stdin and stdout until the editor leaves. `embedded` offers only what applies in a host."""
    for method, (options, handle) in _handlers.items():
        if method in _IN_HOSTS or not embedded:
            server.feature(method, options)(handle)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_no_refusal)
    # pygls closes the stream that it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        server.start_io(stdout=stdout)


def _is_no_refusal(record: logging.LogRecord) -> bool:
    """Keep pygls from logging a traceback for a refused rename, or for a request that an edit outdated."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))
