"""Where a name gets its value in the Python around a script, as `sources` tells the parser."""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeAlias

from relaxscript.diagnostics import Source, Span


class Place(Protocol):
    """A point in the Python around a script, from which names are looked up."""

    def origin(self, name: str) -> Origin | None:
        """What has given the name its value by then, or None if nothing has."""

    def may_mutate(self, name: str, nested: bool) -> bool:
        """Whether code may have changed this list or dictionary, or with `nested`, one inside it."""


class Parameter(NamedTuple):
    span: Span
    function: str
    # As it is written. A caller may override it, so it is only quoted in messages.
    default: str | None


class Imported(NamedTuple):
    span: Span
    path: str


class Assigned(NamedTuple):
    span: Span
    value: Span
    place: Place
    # The subscripts that pick the name's part of the value, where the target is a tuple.
    path: tuple[int | slice, ...] = ()
    # For `name += value` and its kin, the operator.
    op: str | None = None


class Defined(NamedTuple):
    """A `def` or a `class`, with its decorators. `place` is where the names in its body are looked up."""

    span: Span
    source: Source
    place: Place


class Branch(NamedTuple):
    span: Span
    condition: Span
    place: Place
    then: Origin | None
    otherwise: Origin | None


class Uncertain(NamedTuple):
    span: Span
    # Continues the name, as in "is assigned in a loop".
    reason: str


Origin: TypeAlias = "Parameter | Imported | Assigned | Defined | Branch | Uncertain"
