"""The base of every IR node, and the roles that its fields declare.

A field is structure unless its annotation says otherwise. Equality, hashing and traversal follow
from the roles, so no node writes its own. `==` on nodes is identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast, dataclass_transform

from relaxscript.diagnostics import Span

if TYPE_CHECKING:
    from relaxscript.ir.types import Type

_T = TypeVar("_T")

# Holds the variable, or the tuple of variables, that the node defines.
Binder = Annotated[_T, "binder"]
# Left out of equality and traversal: names, spans, comments, and what the other fields imply.
Trivia = Annotated[_T, "trivia"]


@dataclass_transform(frozen_default=True, eq_default=False)
def node(cls: type[_T]) -> type[_T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # dataclass is slow to invent one
    return dataclass(frozen=True, slots=True, eq=False, repr=False, match_args=False)(cls)


def _read_roles(cls: type[Any]) -> tuple[tuple[str, bool], ...]:
    """The name of each field that counts, in order, and whether it is a binder."""
    # Annotations stay strings: resolving them would slow every start.
    written = ((field.name, str(field.type)) for field in fields(cls))
    return tuple((name, kind.startswith("Binder[")) for name, kind in written if "Trivia[" not in kind)


roles = cast("Callable[[type[Any]], tuple[tuple[str, bool], ...]]", cache(_read_roles))


class Comments(NamedTuple):
    """The comment lines above a statement, and the one that ends its line. Each starts with `#`."""

    above: tuple[str, ...] = ()
    beside: str | None = None


def merge_comments(*parts: Comments | None) -> Comments | None:
    """The comments of several statements, for when they become one."""
    present = [part for part in parts if part]
    if not present:
        return None
    above = [line for part in present[:-1] for line in (*part.above, part.beside) if line]
    merged = Comments((*above, *present[-1].above), present[-1].beside)
    return merged if any(merged) else None


class Node:
    __slots__ = ()

    def script(self) -> str:
        """The canonical text."""
        from relaxscript.printer import script

        return script(self)

    def show(self) -> None:
        """Display the canonical text, highlighted."""
        from relaxscript.printer.highlight import show

        show(self.script())

    def __repr__(self) -> str:
        return self.script()


class Expr(Node):
    """Anything that has a value."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def ty(self) -> Type: ...

    def __getitem__(self, index: int) -> Expr:
        """An item of a tuple, for a builder to type."""
        from relaxscript.ir.relax import GetItem

        return GetItem(self, index)

    __iter__ = None  # Python would otherwise ask for items without end.


class Variable(Node):
    """A node that is defined once and then referred to; equality is up to renaming these."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...

        @property
        def span(self) -> Span | None: ...


@node
class Var(Variable, Expr):
    """A named value. One of scalar type is always a `SymVar`."""

    name: Trivia[str]
    ty: Type
    span: Trivia[Span | None] = None

    def __new__(cls, name: str = "", ty: Any = None, *rest: Any, **keywords: Any) -> Any:
        if cls is Var:
            cls = getattr(ty, "variable_class", None)  # type: ignore[assignment]
            if cls is None or type(name) is not str:
                raise TypeError(
                    f"expected a name and a type such as TensorType(...), found {name!r} and {ty!r}"
                )
        return object.__new__(cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return Var, (self.name, self.ty, self.span)
