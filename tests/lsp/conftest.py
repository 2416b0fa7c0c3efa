"""A real client, connected over stdio to `relaxscript lsp`. In a test's text, `$` marks the cursor."""

import asyncio
import re
import sys
from itertools import count

import pytest
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
LINE_END = re.compile(r"\r\n?|\n")


class Editor:
    """Holds one document, and counts its columns for itself."""

    def __init__(self, encoding, capabilities=None, options=()):
        self.loop = asyncio.new_event_loop()
        self.codec, self.unit = CODECS[encoding]
        self.numbers = count()
        self.client = self.wait(
            ClientServerConfig([sys.executable, "-m", "relaxscript", "lsp", *options]).start()
        )
        capabilities = capabilities or client_capabilities("neovim@v0.11.0")
        capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
        self.offered = self.wait(
            self.client.initialize_session(types.InitializeParams(capabilities))
        ).capabilities

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 60))

    def quit(self):
        self.wait(self.client.shutdown_session())
        self.wait(self.client.stop())
        self.loop.close()
        assert self.client._server.returncode == 0

    def open(self, marked, language="relaxscript"):
        self.document = types.TextDocumentIdentifier(f"untitled:{next(self.numbers)}.rx")
        item = types.TextDocumentItem(self.document.uri, language, next(self.numbers), self.hold(marked))
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return self

    def change(self, marked):
        version = types.VersionedTextDocumentIdentifier(next(self.numbers), self.document.uri)
        whole = types.TextDocumentContentChangeWholeDocument(self.hold(marked))
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(version, [whole]))

    def hold(self, marked):
        self.text = marked.replace("$", "")
        lines = LINE_END.split(marked.partition("$")[0])
        self.cursor = types.Position(len(lines) - 1, len(lines[-1].encode(self.codec)) // self.unit)
        return self.text

    def offset(self, position):
        start = [0, *(found.end() for found in LINE_END.finditer(self.text))][position.line]
        line = LINE_END.split(self.text[start:], 1)[0].encode(self.codec)
        assert position.character * self.unit <= len(line)
        return start + len(line[: position.character * self.unit].decode(self.codec))

    def under(self, extent):
        return self.text[self.offset(extent.start) : self.offset(extent.end)]

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            text = text[: self.offset(edit.range.start)] + edit.new_text + text[self.offset(edit.range.end) :]
        return text

    def ask(self, request, **more):
        method = f"textDocument/{request}"
        params = types.METHOD_TO_TYPES[method][2]
        if hasattr(params, "position"):
            more["position"] = self.cursor

        async def send():
            return await self.client.protocol.send_request_async(
                method, params(text_document=self.document, **more)
            )

        return self.wait(send())

    def diagnostics(self):
        """Those of the text as it is now: they are published before any question about it is answered."""
        self.ask("documentSymbol")
        return list(self.client.diagnostics[self.document.uri])


@pytest.fixture(scope="session")
def editors():
    started = {}
    yield lambda encoding: started.get(encoding) or started.setdefault(encoding, Editor(encoding))
    for editor in started.values():
        editor.quit()


@pytest.fixture
def editor(editors):
    return editors("utf-16")


@pytest.fixture
def start_editor():
    started = []

    def start(**settings):
        started.append(Editor("utf-16", **settings))
        return started[-1]

    yield start
    for editor in started:
        editor.quit()
