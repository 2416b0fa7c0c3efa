"""The base of every IR node, and the roles that its fields declare.

A field is part of the structure unless it is annotated `Binder[...]` or `Trivia[...]`. Equality, hashing and
traversal follow from these roles, so no node class implements them. `==` on nodes is identity.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from functools import cache
from inspect import get_annotations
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
    """Makes a class an immutable node with the fields that it annotates."""
    # Without a docstring, `dataclass` builds one from the signature, which is slow.
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(frozen=True, slots=True, eq=False, repr=False, match_args=False)(cls)


def _read_roles(cls: type[Any]) -> tuple[tuple[str, bool], ...]:
    """The name of each field that counts, in order, and whether it is a binder."""
    found = ((field.name, _role(cls, field)) for field in fields(cls))
    return tuple((name, "binder" in role) for name, role in found if "trivia" not in role)


def _role(cls: type[Any], field: Field[Any]) -> tuple[Any, ...]:
    """The metadata of a field's annotation, whether Python has evaluated that or kept it as a string."""
    annotation: Any = field.type
    if isinstance(annotation, str):
        # Only the name before the brackets is looked up. Evaluating the rest would slow every start,
        # and it may mention names that are imported only for type checking.
        text = annotation.strip("'\"")
        name = text.partition("[")[0] if text.endswith("]") else text
        owner = next(base for base in cls.__mro__ if field.name in get_annotations(base))
        annotation = sys.modules[owner.__module__]
        for part in name.split("."):
            annotation = getattr(annotation, part, None)
    return getattr(annotation, "__metadata__", ())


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

    __iter__ = None  # Otherwise Python would iterate with `__getitem__`, which never stops.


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
