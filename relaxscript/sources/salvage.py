"""Reads the sound functions of a script in which others have errors."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from relaxscript import parser
from relaxscript.analysis.call_graph import CallGraph
from relaxscript.diagnostics import Diagnostic, Error, Excerpt, Source, Span
from relaxscript.ir import ExternFunc, Module
from relaxscript.parser.context import Context
from relaxscript.parser.syntax.scanner import indent_width, lex
from relaxscript.parser.syntax.tree import Token
from relaxscript.sources import SourceFile, read, split_name
from relaxscript.sources.values import checked_values

# The most times that a script is read again without its broken functions, which may have hidden other errors.
_READINGS = 8


class LeftOut(NamedTuple):
    span: Span
    # The function with the errors: this one, or one that it calls, directly or not.
    cause: str


class Salvage(NamedTuple):
    """What can be used of a script."""

    # The functions that have no error and call none that has. It is well-formed.
    module: Module
    errors: list[Diagnostic]
    left_out: dict[str, LeftOut]
    source: Source

    def warning(self, name: str, undone: str) -> Diagnostic:
        """A warning that says why a function was left out. `undone` is "run" or "compared"."""
        span, cause = self.left_out[name]
        reason = "it has errors" if cause == name else f"it needs `{cause}`, which has errors"
        return Diagnostic("broken-function", f"`{name}` was not {undone}: {reason}", span, severity="warning")

    def without(self, names: Collection[str]) -> Module:
        """The module without some functions, such as those that another script has lost to errors."""
        return _only(self.module, self.module.functions.keys() - names) if names else self.module

    def runnable_without(self, names: Collection[str]) -> Module:
        """The public functions that are not among these, with all that they call."""
        public = [
            n for n, f in self.module.functions.items() if not getattr(f, "private", True) and n not in names
        ]
        return _only(self.module, CallGraph(self.module).reachable_from(public))


def _only(module: Module, names: Collection[str]) -> Module:
    return replace(module, functions={name: module[name] for name in module if name in names})


@dataclass
class _Definition:
    start: int
    end: int
    name: Token | None = None
    # The names that it might use as a function's, and those by which a packed call finds it.
    mentions: set[str] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)


def salvage(path: str | os.PathLike[str], values: Mapping[str, Any] | None = None) -> Salvage:
    """Like `load`, but it leaves out each function that has errors, or calls one that has.

    It raises `Error` only if an error is outside the functions, or if no function is left.
    """
    path, name = split_name(os.fspath(path))
    return salvage_script(read(path, checked_values(values)), name)


def salvage_script(file: SourceFile, name: str | None) -> Salvage:
    try:
        whole = file.load(name)
    except Error as error:
        if name is not None or file.is_host:
            return _sound_part(file.pick(name).context(file.values), error)
        return _sound_part(Context(file.source, values=file.values), error)
    return Salvage(whole.module, [], {}, whole.source)


def _sound_part(context: Context, failure: Error) -> Salvage:
    """Read the script again with its broken functions blanked, so that what is left gets every check."""
    source, found = context.source, failure.diagnostics
    definitions = list(_definitions(source))
    starts = [each.start for each in definitions]
    names = {each.name.text: each for each in definitions if each.name}
    users: dict[str, list[str]] = defaultdict(list)
    for name, definition in names.items():
        for mention in definition.mentions:
            users[mention].append(name)
    errors: list[Diagnostic] = []
    causes: dict[str, str] = {}
    for _ in range(_READINGS):
        for error in found:
            at = error.span.start if error.span and error.span.source.name == source.name else -1
            index = bisect_right(starts, at) - 1
            token = definitions[index].name if index >= 0 and at <= definitions[index].end else None
            if token is None:
                raise Error(errors or found)
            causes[token.text] = token.text
        errors += found
        _spread(causes, users)
        if causes.keys() >= names.keys():
            break
        rest = _blanked(source, [each for each in definitions if each.name and each.name.text in causes])
        analysis = parser.read(Context(rest, context.namespaces, context.python, context.values))
        found = analysis.diagnostics
        if analysis.missing:
            break
        if not found:
            module = analysis.module
            causes |= _packed_callers(
                module, {s: causes[name] for name in causes for s in names[name].symbols}
            )
            module = _only(module, module.functions.keys() - causes)
            left_out = {
                name: LeftOut(Span(source, each.name.start, each.name.end), causes[name])
                for name, each in names.items()
                if name in causes and each.name
            }
            if module.functions:
                return Salvage(module, errors, left_out, source)
            break
    raise Error(errors)


def _spread(causes: dict[str, str], users: dict[str, list[str]]) -> None:
    """Mark every caller of a broken function as broken, for the same cause."""
    pending = list(causes)
    while pending:
        name = pending.pop()
        for user in users.get(name, ()):
            if user not in causes:
                causes[user] = causes[name]
                pending.append(user)


def _packed_callers(module: Module, symbols: dict[str, str]) -> dict[str, str]:
    """The functions that reach a broken one through a string, as `R.call_packed` does."""
    causes = {symbol: cause for symbol, cause in symbols.items() if symbol not in module}
    graph = CallGraph(Module({**{symbol: ExternFunc(symbol) for symbol in causes}, **module.functions}))
    users: dict[str, list[str]] = defaultdict(list)
    for name in module:
        for callee in graph.references(module[name]):
            users[callee].append(name)
    _spread(causes, users)
    return {name: cause for name, cause in causes.items() if name in module}


def _definitions(source: Source) -> Iterator[_Definition]:
    """The module's functions, by indentation alone, since a broken one may not close its brackets."""
    tokens = list(lex(source.text, source.start, source.end))
    current: _Definition | None = None
    margin, in_class = 0, False
    for index, (before, token) in enumerate(pairwise([Token("_NEWLINE", "", 0, 0), *tokens])):
        if before.type == "_NEWLINE" and token.type != "_NEWLINE":
            start = source.text.rfind("\n", 0, token.start) + 1
            indent = indent_width(source.text[start : token.start])
            opens = token.text in ("@", "def")
            if current and indent <= margin and (current.name or not opens) and _is_member(tokens, index):
                yield replace(current, end=start - 1)
                current = None
            in_class |= token.text == "class" and not current
            if opens and not current:
                current, margin = _Definition(start, source.end), indent
        if current is None:
            continue
        if before.text == "def" and token.type == "NAME" and not current.name:
            current.name = token
            current.symbols.add(token.text)
        elif token.type == "NAME":
            owner, _, name = token.text.rpartition(".")
            if (
                owner not in ("R", "T", "I")
                and not owner.startswith(("R.", "T."))
                and (owner or not in_class)
            ):
                current.mentions.add(name)
        elif token.type == "STRING" and tokens[index - 2].text[1:-1] == "global_symbol":
            current.symbols.add(token.text[1:-1])
    if current:
        yield current


def _is_member(tokens: list[Token], index: int) -> bool:
    """Whether a line starts as a module's statements do. Any other belongs to the function above it."""
    first, *rest = (token.text for token in tokens[index : index + 3])
    is_extern = rest[:1] == ["="] and rest[-1].endswith("ExternFunc")
    return first in ("@", "def", "class") or ".module_" in first or is_extern


def _blanked(source: Source, definitions: list[_Definition]) -> Source:
    """The source with spaces in the place of some functions, so that all else stays where it is."""
    pieces, at = [], 0
    for each in definitions:
        lines = source.text[each.start : each.end].split("\n")
        pieces += [source.text[at : each.start], "\n".join(" " * len(line) for line in lines)]
        at = each.end
    whole = Source("".join(pieces) + source.text[at:], source.path, source.cell, source.shown)
    return Excerpt(whole, source.start, source.end)
