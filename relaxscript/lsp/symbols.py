"""Groups the mentions of names into symbols: the places that must all be spelled alike."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

from relaxscript.diagnostics import Span
from relaxscript.ir import GlobalVar
from relaxscript.parser.mentions import Mention
from relaxscript.parser.scope import CONSTANTS


class Place:
    """A name in the text. It may mean several things at once, as `x` does in `x += y`.

    It has no reference to its symbol, since collecting that many cycles would delay each edit.
    """

    __slots__ = ("meanings", "name", "span")

    def __init__(self, name: str, span: Span, meaning: Any) -> None:
        self.name = name if name.isascii() else normalize("NFKC", name)
        self.span = span
        self.meanings = [meaning]

    @property
    def meaning(self) -> Any:
        return self.meanings[-1]


class Symbol:
    __slots__ = ("name", "places")

    def __init__(self, name: str) -> None:
        self.name = name
        self.places: list[Place] = []

    @property
    def definition(self) -> Place:
        """The first place, except for a function of the module, which may be called above its definition."""
        first = self.places[0]
        if isinstance(first.meaning, GlobalVar) and first.meaning.span:
            start = first.meaning.span.start
            return next((place for place in self.places if place.span.start == start), first)
        return first


class Symbols:
    """Two places are one symbol if they have the same name and share a meaning, directly or through others.

    That joins a `TypeVar` to its dimension in each function, and the branches of an `if` to its value.
    """

    def __init__(self, text: str, mentions: Iterable[Mention]) -> None:
        # The op or builtin that each dotted name stands for. These have no definition in the file.
        self.builtins: dict[str, Any] = {}
        places: dict[int, Place] = {}
        for span, meaning in mentions:
            if span.start in places:
                places[span.start].meanings.append(meaning)
            elif "." in (name := text[span.start : span.end]):
                self.builtins[name] = meaning
            elif name not in CONSTANTS:
                places[span.start] = Place(name, span, meaning)
        self._starts = sorted(places)
        self.places = [places[start] for start in self._starts]
        self._known: dict[tuple[str, int | str], Symbol] = {}
        for place in self.places:
            self._add(place)
        self.all = list(dict.fromkeys(self._known.values()))

    def _add(self, place: Place) -> None:
        symbol = None
        for meaning in place.meanings:
            key = _key(place, meaning)
            other = self._known.get(key)
            if other is None:
                symbol = self._known[key] = symbol or Symbol(place.name)
            else:
                symbol = self._joined(other, symbol, place) if symbol and symbol is not other else other
        assert symbol is not None
        symbol.places.append(place)

    def _joined(self, kept: Symbol, dropped: Symbol, through: Place) -> Symbol:
        for place in (*dropped.places, through):
            for meaning in place.meanings:
                if self._known.get(key := _key(place, meaning)) is dropped:
                    self._known[key] = kept
        if dropped.places:
            kept.places = sorted(kept.places + dropped.places, key=lambda place: place.span.start)
        return kept

    def of(self, place: Place) -> Symbol:
        return self._known[_key(place, place.meaning)]

    def at(self, offset: int) -> Place | None:
        """The name that the cursor is in, or just after."""
        index = bisect_right(self._starts, offset) - 1
        return self.places[index] if index >= 0 and offset <= self.places[index].span.end else None

    def between(self, start: int, end: int) -> list[Place]:
        return self.places[bisect_left(self._starts, start) : bisect_right(self._starts, end)]


def _key(place: Place, meaning: Any) -> tuple[str, int | str]:
    """A global function is keyed by name, since it gets a new node whenever its type is refined."""
    return place.name, meaning.name if isinstance(meaning, GlobalVar) else id(meaning)
