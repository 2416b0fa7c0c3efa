"""The values that only exist while a kernel is read. They are immutable, since the evaluator caches them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relaxscript.parser.syntax import tree as s


@dataclass(frozen=True, repr=False)
class BufferType:
    """`T.Buffer(...)`, which becomes a buffer where it is given a name. Sizes may still be strings."""

    shape: tuple[Any, ...]
    dtype: str
    data: Any
    options: Mapping[str, Any]

    def __repr__(self) -> str:
        return "`T.Buffer(...)`"


@dataclass(frozen=True, repr=False)
class Loops:
    """What a `for` runs over: the start and the stop of each loop, and the other arguments of all."""

    bounds: tuple[tuple[Any, Any], ...]
    options: Mapping[str, Any]

    def __repr__(self) -> str:
        return "the range of a loop"


@dataclass(frozen=True, repr=False)
class LetType:
    """`T.let`, or `T.let[of]`."""

    of: Any = None

    def __repr__(self) -> str:
        return "`T.let`"


@dataclass(frozen=True, repr=False)
class LocalArray:
    """`T.float32[4]`, as the annotation that declares a local buffer."""

    shape: tuple[Any, ...]
    dtype: str

    def __repr__(self) -> str:
        return f"`T.{self.dtype}[...]`"


@dataclass(frozen=True, repr=False)
class Deferred:
    """A lambda, which `T.comm_reducer` reads once it knows the dtypes of its parameters."""

    node: s.Lambda

    def __repr__(self) -> str:
        return "a lambda"
