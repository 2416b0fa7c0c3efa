"""Makes answers plainer for a client that has not declared what they rely on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from lsprotocol import types

_CODE_MARKS = re.compile(r"```relaxscript\n|\n```|`")


class Client:
    def __init__(self, capabilities: types.ClientCapabilities) -> None:
        self._capabilities: Any = capabilities.text_document

    def has(self, name: str) -> Any:
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), self._capabilities)

    def hover(self, hover: types.Hover | None) -> types.Hover | None:
        if hover and not self._reads_markdown("hover.content_format"):
            hover.contents = types.MarkupContent(types.MarkupKind.PlainText, _plain(hover.contents))
        return hover

    def completions(self, items: list[types.CompletionItem]) -> list[types.CompletionItem]:
        markdown = self._reads_markdown("completion.completion_item.documentation_format")
        # A client that lists its kinds copes with others too. Any other knows only the oldest.
        any_kind = self.has("completion.completion_item_kind.value_set")
        for item in items:
            if item.documentation and not markdown:
                item.documentation = _plain(item.documentation)
            if not any_kind and item.kind and item.kind > types.CompletionItemKind.Reference:
                item.kind = types.CompletionItemKind.Value
        return items

    def signature_help(self, answer: types.SignatureHelp | None, encoding: str) -> types.SignatureHelp | None:
        about = "signature_help.signature_information"
        codec, unit = {"utf-8": ("utf-8", 1), "utf-32": ("utf-32-le", 4)}.get(encoding, ("utf-16-le", 2))
        for signature in answer.signatures if answer else ():
            if signature.documentation and not self._reads_markdown(f"{about}.documentation_format"):
                signature.documentation = _plain(signature.documentation)
            if not self.has(f"{about}.parameter_information.label_offset_support"):
                for parameter in signature.parameters or ():
                    start, end = (int(offset) * unit for offset in parameter.label)
                    parameter.label = signature.label.encode(codec)[start:end].decode(codec)
        return answer

    def outline(self, symbols: list[types.DocumentSymbol], uri: str) -> list[Any]:
        nested = self.has("document_symbol.hierarchical_document_symbol_support")
        return symbols if nested else list(_flattened(symbols, uri, None))

    def diagnostic(self, diagnostic: types.Diagnostic) -> types.Diagnostic:
        if not self.has("publish_diagnostics.related_information"):
            for related in diagnostic.related_information or ():
                diagnostic.message += f"\nline {related.location.range.start.line + 1}: {related.message}"
            diagnostic.related_information = None
        return diagnostic

    def _reads_markdown(self, name: str) -> bool:
        """The client lists its formats in order of preference, and may know Markdown without wanting it."""
        return list(self.has(name) or ())[:1] == [types.MarkupKind.Markdown]


def _plain(markdown: Any) -> str:
    return _CODE_MARKS.sub("", markdown.value)


def _flattened(symbols: Any, uri: str, container: str | None) -> Iterator[types.SymbolInformation]:
    for symbol in symbols:
        location = types.Location(uri, symbol.range)
        yield types.SymbolInformation(location, symbol.name, symbol.kind, container_name=container)
        yield from _flattened(symbol.children or (), uri, symbol.name)
