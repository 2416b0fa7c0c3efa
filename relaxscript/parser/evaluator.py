"""Evaluates the syntax of an expression to a Python value, a type or IR. Relax and TIR each extend it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Source, Span, fault, suggest
from relaxscript.ir import Var, scalar
from relaxscript.ir.text import describe
from relaxscript.parser import arithmetic
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.list_limits import CONTAINERS, require_bounded
from relaxscript.parser.phrase_cache import CachingResolver
from relaxscript.parser.scope import POISON, Poisoned
from relaxscript.parser.syntax import literals
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.lalr import expand_call, parse_items, phrase_items
from relaxscript.parser.syntax.tree import Token

_ASSIGNED = re.compile(r"^[ \t]*(?:(?:def|class) +(\w+)|(\w+(?:, *\w+)*) *[:=])", re.MULTILINE)


class Builtin:
    """A name such as `R.Tensor`. Its function takes the evaluator, then the call's arguments."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function

    def __repr__(self) -> str:
        return f"`{self.name}`"


class Evaluator(CachingResolver):
    builtins: Mapping[str, Builtin]

    def __init__(self, context: Context, comments: CommentQueue) -> None:
        super().__init__(context)
        self.comments = comments
        # Whether a statement has failed, after which checks of the whole function would be false alarms.
        self.failed = False
        # The syntax of the call whose builtin is running, and of the statement that is being read.
        self.current: Any = None
        self.statement: Any = None

    def attempt(self, read: Callable[[Any], object], statement: Any) -> bool:
        """Read a statement. If it fails, record the error and poison the names that it assigns."""
        self.statement = statement
        try:
            read(statement)
            return True
        except Error as error:
            self.context.errors += error.at(self.span(statement)).diagnostics
        except RecursionError:
            deep = limits.exceeded(
                "the depth of this expression", limits.EXPRESSION_DEPTH, self.span(statement)
            )
            self.context.errors += deep.diagnostics
        except Poisoned:
            assert self.context.errors, "a statement may be skipped only after an error"
        self.failed = True
        for name in self.assigned_names(statement):
            self.scope.define(name, POISON)
        return False

    def assigned_names(self, statement: Any) -> list[str]:
        text = self.source.text[statement.start : s.block_end(statement)]
        return [name.strip() for found in _ASSIGNED.findall(text) for name in "".join(found).split(",")]

    def define(self, target: s.Expression, value: Any) -> None:
        if type(value) is not Var and isinstance(value, CONTAINERS):
            require_bounded(value, written=self.statement.end - self.statement.start if self.statement else 0)
        self.scope.define(self.target_name(target), value)
        if self.context.mentions is not None:
            self.context.mentions.append((self.span(target), value))

    def value(self, node: s.Expression) -> Any:
        try:
            if type(node) is not Token:
                return getattr(self, _READERS[type(node)])(node)
            if node.type == "NAME":
                return self.name(node)
            return literals.number(node.text) if node.type == "NUMBER" else self.phrase(node)
        except Error as error:
            raise error.at(self.span(node)) from None

    def phrase(self, node: Token) -> Any:
        """The value of a phrase's call, or the dictionary of its keyword arguments."""
        return self.cached(node, self._read_phrase)

    def _read_phrase(self, node: Token) -> Any:
        if node.type != "KEYWORDS_PHRASE":
            return self.value(self.opened(node))
        return self.arguments(phrase_items(self.source, node), positional=False)[1]

    def opened(self, node: s.Expression) -> s.Expression:
        return expand_call(self.source, node)

    def quoted(self, text: str, span: Span) -> Any:
        """The value of an expression that is written in a string, such as the dimension "n * 2"."""
        outer = self.source, self._in_string
        self.source, self._in_string = Source(text), self._in_string or span
        try:
            items = parse_items(self.source)
            if len(items) != 1:
                raise fault("syntax", f"expected one expression, found {describe(text)}")
            return self.value(items[0])
        except Error as error:
            raise Error(d._replace(span=self._in_string) for d in error.diagnostics) from None
        finally:
            self.source, self._in_string = outer

    def arguments(self, items: Sequence[Any], positional: bool = True) -> tuple[list[Any], dict[str, Any]]:
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        for item in items:
            kind = type(item)
            if kind is Token and item.type == "KEYWORDS_PHRASE":
                more = self.phrase(item)
            elif kind is s.Keyword:
                name = spellings.KEYWORDS.get(item.name.text, item.name.text)
                more = {} if name in spellings.DROPPED_KEYWORDS else {name: self.value(item.value)}
            elif keywords or not positional:
                raise fault("syntax", "a positional argument follows a keyword argument", self.span(item))
            elif kind is s.Starred:
                args += self._spread(item, len(args))
                continue
            else:
                args.append(self.value(item))
                continue
            if keywords and (repeated := keywords.keys() & more.keys()):
                raise fault("syntax", f"the keyword `{min(repeated)}` is repeated", self.span(item))
            keywords |= more
        return args, keywords

    def _spread(self, item: s.Starred, before: int) -> Sequence[Any]:
        values = self.value(item.value)
        if not isinstance(values, tuple | list):
            raise fault(
                "type-mismatch", f"expected a list after `*`, found {describe(values)}", self.span(item)
            )
        if before + len(values) > limits.EXPRESSION_NODES:
            raise limits.exceeded("the length of this list", limits.EXPRESSION_NODES, self.span(item))
        return values

    def call(self, node: s.Call) -> Any:
        callee = self.value(node.callee)
        return self.invoke(callee, *self.arguments(node.items), node)

    def invoke(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        if not isinstance(callee, Builtin):
            raise fault("type-mismatch", f"expected something to call, found {describe(callee)}")
        self.current = node
        try:
            return callee.function(self, *args, **keywords)
        except TypeError:
            signature = inspect.signature(callee.function)
            try:
                signature.bind(self, *args, **keywords)
            except TypeError as mismatch:
                unknown = next((name for name in keywords if name not in signature.parameters), "")
                hint = suggest(unknown, signature.parameters)
                raise fault("bad-argument", f"{callee.name}: {mismatch}", help=hint) from None
            raise

    def subscript(self, node: s.Subscript) -> Any:
        base = self.value(node.base)
        parts = node.subscript.items if type(node.subscript) is s.Display else None
        index = self._index(node.subscript) if parts is None else tuple(self._indices(parts))
        return self.index(base, index, node)

    def _indices(self, parts: list[s.Expression]) -> Iterable[Any]:
        for part in parts:
            yield from self._spread(part, 0) if type(part) is s.Starred else (self._index(part),)

    def _index(self, node: s.Expression) -> Any:
        if type(node) is s.Slice:
            return slice(*(None if part is None else self.value(part) for part in node.parts))
        return self.value(node)

    def index(self, base: Any, index: Any, node: s.Subscript) -> Any:
        if isinstance(base, tuple | list | dict):
            try:
                return base[index]
            except (LookupError, TypeError, ValueError):
                raise fault("bad-index", f"{describe(base)} has no item {describe(index)}") from None
        raise fault("type-mismatch", f"expected something to index, found {describe(base)}")

    def attribute(self, node: s.Attribute) -> Any:
        return self._members(self.value(node.base), node.name.text, node)

    def string(self, node: s.String) -> str:
        return "".join([literals.string(piece.text) for piece in node.pieces])

    def display(self, node: s.Display) -> Any:
        if node.kind == "dict":
            return dict(map(self._entry, node.items))
        values, keywords = self.arguments(node.items)
        if keywords:
            raise fault("syntax", f"expected a value, found the keyword `{min(keywords)}=`")
        return tuple(values) if node.kind == "tuple" else values

    def _entry(self, item: s.Expression) -> tuple[Any, Any]:
        key, value = item.parts if type(item) is s.Slice and len(item.parts) == 2 else (None, None)
        if key is None or value is None:
            raise fault("syntax", "expected `key: value`", self.span(item))
        name = self.value(key)
        if not isinstance(name, str):
            raise fault(
                "type-mismatch", f"expected a string as the key, found {describe(name)}", self.span(key)
            )
        return name, self.value(value)

    def grouped(self, node: s.Grouped) -> Any:
        return self.value(node.inner)

    def unary(self, node: s.Unary) -> Any:
        return self.prefix(node.op, self.value(node.operand), node)

    def prefix(self, op: str, operand: Any, node: s.Unary) -> Any:
        return arithmetic.unary(op, operand)

    def binary(self, node: s.Binary) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        inner = node.left
        if (
            type(inner) is s.Binary
            and arithmetic.is_comparison(node.op)
            and arithmetic.is_comparison(inner.op)
        ):
            return self.infix("and", left, self.infix(node.op, self.value(inner.right), right, node), node)
        return self.infix(node.op, left, right, node)

    def infix(self, op: str, left: Any, right: Any, node: Any) -> Any:
        return arithmetic.binary(op, left, right)

    def conditional(self, node: s.Conditional) -> Any:
        condition = self.value(node.condition)
        if isinstance(condition, int):
            return self.value(node.then if condition else node.otherwise)
        return scalar.select(condition, self.value(node.then), self.value(node.otherwise))

    def lambda_(self, node: s.Lambda) -> Any:
        raise fault("unsupported", "a lambda is Python that computes the program, which is never run")

    def misplaced(self, node: s.Expression) -> Any:
        what = {s.Keyword: "a keyword argument", s.Starred: "`*`", s.Slice: "`:`"}
        raise fault("syntax", f"expected a value, found {what[type(node)]}")


_READERS: dict[type, str] = {
    s.Call: "call", s.Subscript: "subscript", s.Attribute: "attribute", s.String: "string",
    s.Display: "display", s.Grouped: "grouped", s.Unary: "unary", s.Binary: "binary",
    s.Conditional: "conditional", s.Lambda: "lambda_",
    **dict.fromkeys((s.Keyword, s.Starred, s.Slice), "misplaced"),
}  # fmt: skip
