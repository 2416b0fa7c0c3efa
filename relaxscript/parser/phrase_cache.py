"""Evaluates a repeated phrase, such as a type annotation, once for as long as its names keep their values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from relaxscript.ir import Variable
from relaxscript.parser import mentions
from relaxscript.parser.context import Context
from relaxscript.parser.resolver import Resolver
from relaxscript.parser.syntax.tree import Token


class _Entry(NamedTuple):
    value: Any
    # The entry holds while each of these names has this value.
    names: list[tuple[str, Any]]
    # Where the phrase was evaluated, and the mentions that were recorded there.
    start: int
    mentions: list[mentions.Mention]


class CachingResolver(Resolver):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The phrases that use variables. The others go into `known`, which all functions share.
        self._phrases: dict[str, _Entry] = {}

    def cached(self, phrase: Token, evaluate: Callable[[Token], Any]) -> Any:
        """`evaluate(phrase)`, or the value that the same text had earlier if that still holds."""
        found = self.known.get(phrase.text)
        if found is not None:
            return found
        entry = self._phrases.get(phrase.text)
        if entry is None or not self._holds(entry):
            entry = self._evaluate_and_store(phrase, evaluate)
        elif self.context.mentions is not None:
            if self._in_string:
                evaluate(phrase)  # Offsets in a string are not the file's, so mentions cannot be moved there.
            else:
                self.context.mentions += mentions.moved(entry.mentions, phrase.start - entry.start)
        if self._looked_up is not None:
            self._looked_up += entry.names
        return entry.value

    def _holds(self, entry: _Entry) -> bool:
        for name, value in entry.names:  # noqa: SIM110, since a generator would take three times as long
            if self.names.get(name) is not value:
                return False
        return True

    def _evaluate_and_store(self, phrase: Token, evaluate: Callable[[Token], Any]) -> _Entry:
        recorded = self.context.mentions if self.context.mentions is not None else []
        before = len(recorded)
        outer, self._looked_up = self._looked_up, []
        try:
            value = evaluate(phrase)
        finally:
            names, self._looked_up = self._looked_up, outer
        entry = _Entry(value, names, phrase.start, recorded[before:])
        if self.taint:
            return entry  # The cache would give the value without the taint of it.
        if not names and not isinstance(value, Variable):
            self.known[phrase.text] = value
        elif names and not self._in_string:
            self._phrases[phrase.text] = entry
        return entry
