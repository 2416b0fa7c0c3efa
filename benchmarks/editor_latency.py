"""Times the language server over stdio, as an editor sees it: `python benchmarks/editor_latency.py FILE`."""

import asyncio
import re
import statistics
import sys
from pathlib import Path
from time import perf_counter

from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

URI = "untitled:timed.rx"
EDITS = 20


async def measure(lines):
    client = await ClientServerConfig([sys.executable, "-m", "relaxscript", "lsp"]).start()
    await client.initialize_session(types.InitializeParams(client_capabilities("neovim")))
    item = types.TextDocumentItem(URI, "relaxscript", 0, "\n".join(lines))
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    bindings = [number for number, line in enumerate(lines) if re.match(r" +\w+(: .*)? = R\.", line)]
    times = {"errors after an edit": [], "hover": []}
    for version, number in enumerate(bindings[:: max(1, len(bindings) // EDITS)][:EDITS], 1):
        # By turns, an unknown op and a bracket that is left open.
        edited = lines[number].replace(" = R.", " = R.no_" if version % 2 else " = (R.")
        text = "\n".join([*lines[:number], edited, *lines[number + 1 :]])
        change = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(version, URI),
            [types.TextDocumentContentChangeWholeDocument(text)],
        )
        start = perf_counter()
        client.text_document_did_change(change)
        await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        times["errors after an edit"].append(perf_counter() - start)
        assert client.diagnostics[URI]
        for other in [other for other in bindings if other < number][-10:]:
            position = types.Position(other, len(lines[other]) - len(lines[other].lstrip()))
            start = perf_counter()
            assert await client.text_document_hover_async(
                types.HoverParams(types.TextDocumentIdentifier(URI), position)
            )
            times["hover"].append(perf_counter() - start)
    await client.shutdown_session()
    await client.stop()
    return times


if __name__ == "__main__":
    for name, seconds in asyncio.run(measure(Path(sys.argv[1]).read_text("utf-8").split("\n"))).items():
        median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
        print(f"{name}: median {median:.1f} ms, slowest {worst:.1f} ms, of {len(seconds)}")
