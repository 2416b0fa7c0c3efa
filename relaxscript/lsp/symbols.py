"""Groups the mentions of names into symbols: the places that must all be spelled alike."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

from relaxscript.diagnostics import Span
from relaxscript.ir import GlobalVar
from relaxscript.parser.mentions import Mention

_CONSTANTS = ("True", "False", "None")


class Symbol:
    def __init__(self, name: str) -> None:
        self.name = name
        self.places: list[Place] = []

    @property
    def definition(self) -> Place:
        """Only a function of the module can be used above its definition."""
        first = self.places[0]
        if isinstance(first.meaning, GlobalVar) and first.meaning.span:
            start = first.meaning.span.start
            return next((place for place in self.places if place.span.start == start), first)
        return first


class Place:
    """A name in the text. It may mean several things at once, as `x` does in `x += y`."""

    __slots__ = ("meanings", "span", "symbol")
    symbol: Symbol

    def __init__(self, span: Span) -> None:
        self.span = span
        self.meanings: list[Any] = []

    @property
    def meaning(self) -> Any:
        return self.meanings[-1]


class Symbols:
    """Two places are one symbol if they have the same name and share a meaning, directly or through others.

    That joins a `TypeVar` to its dimension in each function, and the branches of an `if` to its value.
    """

    def __init__(self, mentions: Iterable[Mention]) -> None:
        places: dict[int, Place] = {}
        for span, meaning in mentions:
            if span.start not in places:
                places[span.start] = Place(span)
            places[span.start].meanings.append(meaning)
        self.places: list[Place] = []
        known: dict[tuple[str, int], Symbol] = {}
        for _, place in sorted(places.items()):
            name = normalize("NFKC", place.span.text)
            # What has dots is a builtin, which nobody defines.
            if "." not in name and name not in _CONSTANTS:
                self._add(place, name, known)
        self._starts = [place.span.start for place in self.places]
        self.all = list(dict.fromkeys(place.symbol for place in self.places))
        for symbol in self.all:
            symbol.places.sort(key=lambda place: place.span.start)
        self.builtins = {
            place.span.text: place.meaning for place in places.values() if "." in place.span.text
        }

    def _add(self, place: Place, name: str, known: dict[tuple[str, int], Symbol]) -> None:
        keys = [(name, id(meaning)) for meaning in place.meanings]
        symbol, *others = dict.fromkeys(known[key] for key in keys if key in known) or [Symbol(name)]
        for joined in (place, *(moved for other in others for moved in other.places)):
            joined.symbol = symbol
            symbol.places.append(joined)
            for meaning in joined.meanings:
                known[name, id(meaning)] = symbol
        self.places.append(place)

    def at(self, offset: int) -> Place | None:
        """The name that the cursor is in, or just after."""
        index = bisect_right(self._starts, offset) - 1
        return self.places[index] if index >= 0 and offset <= self.places[index].span.end else None

    def between(self, start: int, end: int) -> list[Place]:
        return self.places[bisect_left(self._starts, start) : bisect_right(self._starts, end)]
