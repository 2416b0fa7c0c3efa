"""What a run does besides computing values: what it prints and asserts, and which branches it takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from relaxscript.ir import If


class Effect(NamedTuple):
    kind: Literal["print", "assertion"]
    format: str
    values: tuple[Any, ...] = ()


@dataclass
class Events:
    effects: list[Effect] = field(default_factory=list)
    # Each `if` that ran, with the value of its condition.
    branches: set[tuple[If, bool]] = field(default_factory=set)


current: ContextVar[Events | None] = ContextVar("events", default=None)
# If set, it makes each call of a kernel, given the `LoopNest` and the arguments of its `call`.
interceptor: ContextVar[Callable[..., Any] | None] = ContextVar("interceptor", default=None)


@contextmanager
def recording() -> Iterator[Events]:
    """Collect the events of the runs in this block. What they print is collected instead of written."""
    events = Events()
    token = current.set(events)
    try:
        yield events
    finally:
        current.reset(token)
