"""The syntax tree. `start` and `end` are offsets into the source.

A statement's `end` is where its line, or its header's line, ends before any comment.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias


class Token:
    """What the scanner hands to Lark. Names, numbers and phrases are also the leaves of the tree."""

    __slots__ = ("end", "inside", "start", "text", "type")

    # Set only on the first of the phrases with one text: its items, as parsed when it was checked.
    inside: list[Expression]

    def __init__(self, type: str, text: str, start: int, end: int) -> None:
        self.type = type
        self.text = text
        self.start = start
        self.end = end


class String(NamedTuple):
    pieces: list[Token]
    start: int
    end: int


class Call(NamedTuple):
    callee: Expression
    # May hold Keyword and Starred items, and may end with a KEYWORDS_PHRASE token.
    items: list[Expression]
    start: int
    end: int


class Subscript(NamedTuple):
    base: Expression
    subscript: Expression
    start: int
    end: int


class Attribute(NamedTuple):
    base: Expression
    name: Token
    start: int
    end: int


class Display(NamedTuple):
    kind: str  # tuple, list or dict; a dict's items are slices
    items: list[Expression]
    start: int
    end: int


class Grouped(NamedTuple):
    """`(x)`, which is kept so that a missing comma can be pointed out."""

    inner: Expression
    start: int
    end: int


class Unary(NamedTuple):
    op: str
    operand: Expression
    start: int
    end: int


class Binary(NamedTuple):
    op: str
    left: Expression
    right: Expression
    start: int
    end: int


class Conditional(NamedTuple):
    then: Expression
    condition: Expression
    otherwise: Expression
    start: int
    end: int


class Lambda(NamedTuple):
    names: list[Token]
    body: Expression
    start: int
    end: int


class Keyword(NamedTuple):
    name: Token
    value: Expression
    start: int
    end: int


class Starred(NamedTuple):
    value: Expression
    start: int
    end: int
    stars: str = "*"


class Comprehension(NamedTuple):
    """`element for target in values if condition`, as the one item of a list or a call."""

    element: Expression
    target: Expression
    values: Expression
    condition: Expression | None
    start: int
    end: int


class Slice(NamedTuple):
    parts: list[Expression | None]
    start: int
    end: int


Expression: TypeAlias = (
    "Token | String | Call | Subscript | Attribute | Display | Grouped | Unary | Binary | Conditional"
    " | Lambda | Keyword | Starred | Comprehension | Slice"
)


class Assign(NamedTuple):
    target: Expression
    annotation: Expression | None
    value: Expression
    start: int
    end: int


class Declaration(NamedTuple):
    """`target: annotation`, without a value."""

    target: Token
    annotation: Expression
    start: int
    end: int


class AugmentedAssign(NamedTuple):
    target: Expression
    op: str
    value: Expression
    start: int
    end: int


class Simple(NamedTuple):
    keyword: str  # return, assert, pass, break, continue, @ for a decorator, or "" for an expression
    value: Expression | None
    start: int
    end: int


class Alias(NamedTuple):
    value: Expression
    name: Expression | None


class Import(NamedTuple):
    package: str | None
    aliases: list[Alias]
    start: int
    end: int


class Broken(NamedTuple):
    """Stands for a statement with a syntax error, and for the block under it."""

    start: int
    end: int
    decorators: Sequence[Simple] = ()


class Parameter(NamedTuple):
    name: Token
    annotation: Expression | None
    end: int
    # Only macros and helper functions take these. A lone `*` is its own name.
    default: Expression | None = None
    stars: str = ""


class Definition(NamedTuple):
    name: Token
    type_parameters: list[Parameter]
    parameters: list[Parameter]
    returns: Expression | None
    decorators: list[Simple]
    body: list[Statement]
    start: int
    end: int


class Class(NamedTuple):
    name: Token
    decorators: list[Simple]
    body: list[Statement]
    start: int
    end: int


class With(NamedTuple):
    items: list[Alias]
    body: list[Statement]
    start: int
    end: int


class Loop(NamedTuple):
    """`for target in value`, or without a target, `while value`."""

    target: Expression | None
    value: Expression
    body: list[Statement]
    start: int
    end: int


class Else(NamedTuple):
    """An `elif` is an `else` whose body is one `if`, and which ends where it starts."""

    body: list[Statement]
    start: int
    end: int


class If(NamedTuple):
    condition: Expression
    body: list[Statement]
    otherwise: Else | None
    start: int
    end: int


Statement: TypeAlias = (
    "Assign | Declaration | AugmentedAssign | Simple | Import | Broken | Definition | Class | With | Loop"
    " | If"
)


def called_name(node: Expression | None) -> str | None:
    """The dotted name that a node is, or that it calls."""
    return dotted_name(node.callee if type(node) is Call else node)


def dotted_name(node: Expression | None) -> str | None:
    return node.text if type(node) is Token and node.type == "NAME" else None


def block_end(statement: Statement) -> int:
    """The `end` of the last statement inside this one, or else its own."""
    last: Statement | Else = statement
    while isinstance(last, Definition | Class | With | Loop | If | Else):
        last = last.otherwise if isinstance(last, If) and last.otherwise else last.body[-1]
    return last.end
