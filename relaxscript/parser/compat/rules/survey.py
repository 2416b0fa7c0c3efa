"""A survey is one function's syntax tree, indexed for the rules, with the findings that they report on it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from relaxscript.diagnostics import Diagnostic, Edit, Error, Source, Span
from relaxscript.parser.compat import spellings
from relaxscript.parser.syntax import literals
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.scanner import lex
from relaxscript.parser.syntax.tree import Token

# An OUTDATED form can still be parsed. An OBSOLETE one cannot, so its edit defines what it means.
OUTDATED, OBSOLETE = "outdated", "obsolete"
INEXPRESSIBLE = "inexpressible"
# Warnings. UNREAD code could not be upgraded. A DROPPED form had an effect, but has no successor.
UNREAD, DROPPED = "not-upgraded", "dropped"
Dialect = Literal["relax", "kernel", "module"]
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*\n")
_COMMA = re.compile(r"(?:[ \t]*,)?")


class Surroundings(NamedTuple):
    """What the rules know of the file around a script."""

    namespaces: Mapping[str, str] = spellings.NAMESPACES
    # The path that each name was imported from.
    imports: Mapping[str, str] = {}
    # Whether the script is a test of an error, in which case what the readers refuse is left as it is.
    meant_to_fail: bool = False


class NeedsOffsets(Exception):
    """An old form was found in a tree with shared nodes, whose offsets cannot locate it."""


class Survey:
    """A function or a macro, or with the dialect "module", the statements between functions."""

    def __init__(
        self,
        source: Source,
        around: Surroundings,
        dialect: Dialect,
        statements: list[s.Statement],
        shared: bool,
    ) -> None:
        self.source, self.around, self.dialect = source, around, dialect
        self.statements, self._shared = statements, shared
        self.found: list[Diagnostic] = []
        self._by_type: dict[type, list[Any]] = {}
        for node in walk(statements, set() if shared else None):
            self._by_type.setdefault(type(node), []).append(node)
        # The names inside a statement that the grammar refuses can still be respelled.
        unparsed = [t for node in self.all(s.Broken) for t in lex(source.text, node.start, node.end)]
        self.names: list[Token] = [t for t in (*self.all(Token), *unparsed) if t.type == "NAME"]
        self._qualified = {t.text: spellings.qualified(t.text, around.namespaces) or "" for t in self.names}
        self._calls: dict[str, list[s.Call]] = {}
        for call in self.all(s.Call):
            self._calls.setdefault(self.builtin(call), []).append(call)

    @property
    def definition(self) -> s.Definition:
        assert isinstance(self.statements[0], s.Definition)
        return self.statements[0]

    @cached_property
    def extent(self) -> Span:
        """The definition, from its decorator to the end of its last line."""
        end = self.source.text.index("\n", s.block_end(self.definition))
        return Span(self.source, self.definition.decorators[0].start, end)

    @property
    def decorator(self) -> Any:
        return self.definition.decorators[0].value

    @cached_property
    def bindings(self) -> dict[str, list[Token]]:
        """Each place at which a name is assigned, or is a parameter."""
        targets = [node.target for kind in (s.Assign, s.Loop) for node in self.all(kind)]
        targets += [node.name for kind in (s.Parameter, s.Alias) for node in self.all(kind)]
        targets += [node.name for node in self.all(s.Definition)[1:]]
        found: dict[str, list[Token]] = {}
        while targets:
            if isinstance(target := targets.pop(), s.Display):
                targets += target.items
            elif isinstance(target, Token):
                found.setdefault(target.text, []).append(target)
        return found

    def all(self, kind: type) -> list[Any]:
        return self._by_type.get(kind, [])

    def written(self, node: Any) -> str:
        """The builtin that a node names or calls, such as "T.block", in its usual namespace."""
        return self._qualified.get(s.called_name(node) or "", "")

    def builtin(self, node: Any) -> str:
        """Like `written`, in today's spelling."""
        name = spellings.NAMES.get(name := self.written(node), name)
        return spellings.KERNEL_NAMES.get(name, name)

    def calls(self, *names: str) -> list[s.Call]:
        return [call for name in names for call in self._calls.get(name, ())]

    def builtin_calls(self) -> Iterator[tuple[str, s.Call]]:
        return ((name, call) for name, calls in self._calls.items() if name for call in calls)

    def span(self, node: Any) -> Span:
        return Span(self.source, node.start, node.end)

    def text(self, node: Any) -> str:
        return self.source.text[node.start : node.end]

    def rewritten(self, start: int, end: int) -> str:
        """The text `start:end` with the edits so far, for a rule that moves it."""
        parts = list[str]()
        for span, text in disjoint(self.edits):
            if start <= span.start and span.end <= end:
                parts += self.source.text[start : span.start], text
                start = span.end
        return "".join(parts) + self.source.text[start:end]

    @property
    def edits(self) -> list[Edit]:
        return [edit for found in self.found for edit in found.fix]

    def report(self, node: Any, message: str, *edits: Edit, code: str = OUTDATED) -> None:
        """Record an old form. Without edits, its function must be reprinted or mended by hand."""
        if code == OBSOLETE and self.around.meant_to_fail:
            return
        if self._shared:
            raise NeedsOffsets
        new = "".join(edit.text for edit in edits)
        if any(comment not in new for edit in edits for comment in _comments(edit.span)):
            edits = ()
        found = Diagnostic(code, message, self.span(node), fix=edits)
        self.found.append(found._replace(severity="warning") if code in (UNREAD, DROPPED) else found)

    def respell(self, node: Any, text: str, code: str = OUTDATED) -> None:
        self.report(node, f"`{self.text(node)}` is now `{text}`", self.replace(node, text), code=code)

    def replace(self, node: Any, text: str) -> Edit:
        return Edit(self.span(node), text)

    def edit(self, start: int, end: int, text: str) -> Edit:
        return Edit(Span(self.source, start, end), text)

    def insert(self, offset: int, text: str) -> Edit:
        return self.edit(offset, offset, text)

    def margin(self, node: Any) -> str:
        """What stands before a node on its line."""
        return self.source.text[self.source.text.rfind("\n", 0, node.start) + 1 : node.start]

    def remove(self, call: s.Call, item: Any) -> Edit:
        """Remove an argument with its comma, and its line if it has one to itself."""
        text, margin = self.source.text, self.margin(item)
        if not margin.strip() and (rest := _REST_OF_LINE.match(text, item.end)):
            return self.edit(item.start - len(margin), rest.end(), "")
        ends = [other.end for other in call.items if other.end <= item.start]
        if ends and "#" not in text[ends[-1] : item.start]:
            return self.edit(ends[-1], item.end, "")
        return self.edit(item.start, _COMMA.match(text, item.end).end(), "")  # type: ignore[union-attr]

    def add_option(self, option: str) -> Edit:
        """Give the decorator a keyword argument."""
        call = self.decorator
        if type(call) is not s.Call:
            return self.insert(call.end, f"({option})")
        return (
            self.insert(call.items[-1].end, f", {option}")
            if call.items
            else self.insert(call.end - 1, option)
        )

    def prepend(self, lines: Iterable[str]) -> Edit:
        """Start the function's body with these statements, after its docstring."""
        body = self.definition.body
        first = body[len(body) > 1 and type(body[0]) is s.Simple and type(body[0].value) is s.String]
        return self.insert(first.start, "".join(f"{line}\n{self.margin(first)}" for line in lines))


def walk(root: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Each node and leaf under the root, parents first. The name of a keyword or an attribute is no leaf.

    With `seen`, a call or a keyword that repeated phrases share is given once.
    """
    waiting = [root]
    while waiting:
        node = waiting.pop()
        kind = type(node)
        if kind is Token:
            yield node
        elif kind is list:
            waiting += reversed(node)
        elif isinstance(node, tuple) and node:
            if seen is not None and (kind is s.Call or kind is s.Keyword):
                if id(node[0]) in seen:
                    continue
                seen.add(id(node[0]))
            yield node
            if isinstance(node, s.Keyword):
                waiting.append(node.value)
            elif isinstance(node, s.Attribute):
                waiting.append(node.base)
            else:
                waiting += reversed(node)


def disjoint(edits: Iterable[Edit]) -> list[Edit]:
    """The edits in order, without those inside text that another one replaces."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda e: (e.span.start, e.span.start < e.span.end, -e.span.end)):
        if not kept or edit.span.start >= kept[-1].span.end:
            kept.append(edit)
    return kept


def positional(call: s.Call) -> list[Any]:
    return [item for item in call.items if type(item) is not s.Keyword]


def keyword(call: Any, *names: str) -> s.Keyword | None:
    items = call.items if type(call) is s.Call else ()
    return next((item for item in items if type(item) is s.Keyword and item.name.text in names), None)


def argument(call: s.Call, position: int, *names: str) -> Any:
    """The value that is passed at a position or under one of the names, or None."""
    given, named = positional(call), keyword(call, *names)
    return given[position] if position < len(given) else named and named.value


def string(node: Any) -> str | None:
    """The value of a string literal."""
    try:
        return "".join(literals.string(p.text) for p in node.pieces) if type(node) is s.String else None
    except Error:
        return None


def _comments(span: Span) -> list[str]:
    if "#" not in span.text:
        return []
    ends = [token.text for token in lex(span.text + "\n") if token.type == "_NEWLINE"]
    return re.findall(r"#.*", "".join(ends))
