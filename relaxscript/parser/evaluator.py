"""Evaluates the syntax of an expression to a Python value, a type or IR. Relax and TIR each extend it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Error, Source, Span, fault, suggest
from relaxscript.ir import PrimExpr, Var, scalar
from relaxscript.ir.text import describe
from relaxscript.parser import arithmetic
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.list_limits import CONTAINERS, require_bounded
from relaxscript.parser.phrase_cache import CachingResolver
from relaxscript.parser.python import expressions, macros
from relaxscript.parser.python.constants import Constants
from relaxscript.parser.python.macros import Macro
from relaxscript.parser.python.origins import Place
from relaxscript.parser.python.unknowns import PLAIN, Unknown, holds_unknown, leaves
from relaxscript.parser.scope import POISON, Poisoned, Scope
from relaxscript.parser.scope import Builtin as Builtin
from relaxscript.parser.syntax import literals
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.lalr import expand_call, parse_items, phrase_items
from relaxscript.parser.syntax.tree import Token

_ASSIGNED = re.compile(r"^[ \t]*(?:(?:def|class) +(\w+)|(\w+(?:, *\w+)*) *[:=])", re.MULTILINE)
# What `*values` spreads to if the values are unknown.
_ANY_NUMBER = Unknown()
# The fields that depend on which text is being read. `elsewhere` saves and restores them.
_TEXT_FIELDS = (
    "source", "python", "is_python", "scope", "names", "comments", "statement", "current", "_looked_up",
    "_in_string",
)  # fmt: skip


class Evaluator(CachingResolver):
    __slots__ = ("comments", "constants", "current", "expanding", "failed")
    builtins: Mapping[str, Builtin]

    def __init__(self, context: Context, comments: CommentQueue) -> None:
        super().__init__(context)
        self.comments = comments
        # Whether a statement has failed, after which checks of the whole function would be false alarms.
        self.failed = False
        # The syntax of the call whose builtin is running.
        self.current: Any = None
        self.constants = Constants(self) if context.python else None
        # The macros and helper functions whose bodies are being read, from the outermost.
        self.expanding: list[Macro] = []

    def constant(self, text: str, span: Span, is_called: bool) -> tuple[str, Any]:
        assert self.constants and self.python
        return self.constants.dotted(text, span, self.python, is_called)

    @contextmanager
    def elsewhere(
        self, source: Source, python: Place | None, names: dict[str, Any], is_python: bool
    ) -> Iterator[None]:
        """Read text that is not the current statement's, such as a macro's body, with names of its own."""
        outer = {field: getattr(self, field) for field in _TEXT_FIELDS}
        keeps_syntax, self.context.keeps_syntax = self.context.keeps_syntax, True
        mentions, self.context.mentions = self.context.mentions, None
        self.source, self.python, self.is_python = source, python, is_python
        self.scope, self.names, self.comments = Scope(names), names, CommentQueue([])
        self._looked_up = self._in_string = None
        try:
            yield
        finally:
            for field, value in outer.items():
                setattr(self, field, value)
            self.context.keeps_syntax, self.context.mentions = keeps_syntax, mentions

    @contextmanager
    def as_python(self) -> Iterator[None]:
        outer, self.is_python = self.is_python, True
        try:
            yield
        finally:
            self.is_python = outer

    def macro_body(self, macro: Macro) -> Any:
        """Read a macro's statements, and give its result."""
        raise fault("misplaced", f"{macro} is an {macro.decorator}, which cannot be called here")

    def attempt(self, read: Callable[[Any], object], statement: Any) -> bool:
        """Read a statement. If it fails, record the error and poison the names that it assigns."""
        self.statement, self.taint = statement, 0
        try:
            read(statement)
            return True
        except Error as error:
            if self.is_excused(error):
                self.skipped(statement)
                return True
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

    def skipped(self, statement: Any) -> None:
        """Define as unknown the names of a statement that unknown values kept from being read."""
        for name in self.assigned_names(statement):
            self.scope.define(name, Unknown(name))

    def assigned_names(self, statement: Any) -> list[str]:
        text = self.source.text[statement.start : s.block_end(statement)]
        return [name.strip() for found in _ASSIGNED.findall(text) for name in "".join(found).split(",")]

    def define(self, target: s.Expression, value: Any) -> None:
        if type(value) is not Var and isinstance(value, CONTAINERS):
            require_bounded(value, written=self.statement.end - self.statement.start if self.statement else 0)
        self.scope.define(self.target_name(target), value)
        if self.taint:
            self.spread_taint(value)
        if self.context.mentions is not None:
            self.context.mentions.append((self.span(target), value))

    def value(self, node: s.Expression) -> Any:
        if self.taint:
            return self._without_taint(node)
        try:
            if type(node) is not Token:
                return getattr(self, _READERS[type(node)])(node)
            if node.type == "NAME":
                return self.name(node)
            return literals.number(node.text) if node.type == "NUMBER" else self.phrase(node)
        except Error as error:
            if self.is_excused(error):
                return self.unknown()
            raise error.at(self.span(node)) from None

    def _without_taint(self, node: s.Expression) -> Any:
        """Evaluate an operand, without letting the taint of earlier operands suppress its errors."""
        before, self.taint = self.taint, 0
        try:
            return self.value(node)
        finally:
            self.taint = max(before, self.taint)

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
            items = parse_items(Span(self.source, 0, len(text)))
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
            elif kind is s.Starred and item.stars == "**":
                more = self._spread_entries(item)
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
        if self.taint:
            self._require_counted(args)
        return args, keywords

    def _require_counted(self, values: Iterable[Any]) -> None:
        """Give up on a list of unknown length. The taint suppresses this."""
        if any(value is _ANY_NUMBER for value in values):
            raise fault("type-mismatch", "the number of items is not known")

    def _spread_entries(self, item: s.Starred) -> dict[str, Any]:
        entries = self.value(item.value)
        if not isinstance(entries, dict):
            message = f"expected a dict after `**`, found {describe(entries)}"
            raise fault("type-mismatch", message, self.span(item))
        return entries

    def _spread(self, item: s.Starred, before: int) -> Sequence[Any]:
        if item.stars == "**":
            raise fault("syntax", "expected a value, found `**`", self.span(item))
        values = self.value(item.value)
        if type(values) is Unknown:
            return [_ANY_NUMBER]
        if not isinstance(values, tuple | list):
            raise fault(
                "type-mismatch", f"expected a list after `*`, found {describe(values)}", self.span(item)
            )
        if before + len(values) > limits.EXPRESSION_NODES:
            raise limits.exceeded("the length of this list", limits.EXPRESSION_NODES, self.span(item))
        return values

    def call(self, node: s.Call) -> Any:
        callee = self.value(node.callee)
        if self.context.leans_on_python and type(callee) in (Macro, Unknown):
            return self.call_python(callee, node)
        args, keywords = self.arguments(node.items)
        if self.context.leans_on_python:
            self.lack_helpers((args, keywords), node)
        return self.invoke(callee, args, keywords, node)

    def call_python(self, callee: Macro | Unknown, node: s.Call) -> Any:
        with self.unknown_path(type(callee) is Unknown):
            args, keywords = self.arguments(node.items)
        if isinstance(callee, Unknown):
            return self.unknown()
        if self.taint:
            self.spread_taint((args, keywords))
        return macros.expand(self, callee, args, keywords, self.span(node))

    def lack_helpers(self, arguments: Any, node: s.Call) -> None:
        """Refuse a helper function as a builtin's argument, since the builtin would have to run it."""
        for leaf in leaves(arguments):
            if type(leaf) is Macro and self.python:
                self.lack(leaf.name, self.span(node), "is a function that would have to be run")
                raise fault("unsupported", f"{leaf} cannot be an argument here")

    def invoke(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        if not isinstance(callee, Builtin):
            raise fault("type-mismatch", f"expected something to call, found {describe(callee)}")
        self.current = node
        try:
            if self.taint and holds_unknown((args, keywords)) and callee.name != "I.meta_var":
                call = inspect.signature(callee.function).bind(self, *args, **keywords)
                if not self.with_placeholders(call):
                    return self.unknown()
                return callee.function(*call.args, **call.kwargs)
            return callee.function(self, *args, **keywords)
        except TypeError:
            signature = inspect.signature(callee.function)
            try:
                signature.bind(self, *args, **keywords)
            except TypeError as mismatch:
                unknown = next((name for name in keywords if name not in signature.parameters), "")
                hint = suggest(unknown, signature.parameters)
                self.certain = fault("bad-argument", f"{callee.name}: {mismatch}", help=hint)
                raise self.certain from None
            raise

    def subscript(self, node: s.Subscript) -> Any:
        base = self.value(node.base)
        parts = node.subscript.items if type(node.subscript) is s.Display else None
        index = self._index(node.subscript) if parts is None else tuple(self._indices(parts))
        return self.index(base, index, node)

    def _indices(self, parts: list[s.Expression]) -> list[Any]:
        found: list[Any] = []
        for part in parts:
            found += self._spread(part, 0) if type(part) is s.Starred else (self._index(part),)
        if self.taint:
            self._require_counted(found)
        return found

    def _index(self, node: s.Expression) -> Any:
        if type(node) is s.Slice:
            return slice(*(None if part is None else self.value(part) for part in node.parts))
        return self.value(node)

    def index(self, base: Any, index: Any, node: s.Subscript) -> Any:
        if isinstance(base, tuple | list | dict | str):
            try:
                return base[index]
            except (LookupError, TypeError, ValueError):
                raise fault("bad-index", f"{describe(base)} has no item {describe(index)}") from None
        raise fault("type-mismatch", f"expected something to index, found {describe(base)}")

    def attribute(self, node: s.Attribute) -> Any:
        return self._members(self.value(node.base), node.name.text, node)

    def string(self, node: s.String) -> str:
        return "".join([literals.string(piece.text) for piece in node.pieces])

    def text(self, node: s.String) -> Any:
        if len(node.pieces) == 1 and (text := node.pieces[0].text)[0] in "\"'":
            return literals.string(text)
        return expressions.joined(self, node)

    def comprehension(self, node: s.Comprehension) -> Any:
        return expressions.comprehension(self, node)

    def display(self, node: s.Display) -> Any:
        if node.kind == "dict":
            return {key: value for item in node.items for key, value in self._entries(item).items()}
        if len(node.items) == 1 and type(node.items[0]) is s.Comprehension:
            return self.value(node.items[0])
        values, keywords = self.arguments(node.items)
        if keywords:
            raise fault("syntax", f"expected a value, found the keyword `{min(keywords)}=`")
        return tuple(values) if node.kind == "tuple" else values

    def _entries(self, item: s.Expression) -> dict[str, Any]:
        if type(item) is s.Starred and item.stars == "**":
            return self._spread_entries(item)
        if type(item) is s.Comprehension:
            raise fault("unsupported", "a comprehension can only make a list", self.span(item))
        key, value = item.parts if type(item) is s.Slice and len(item.parts) == 2 else (None, None)
        if key is None or value is None:
            raise fault("syntax", "expected `key: value`", self.span(item))
        name = self.value(key)
        if not isinstance(name, str) and (self.on_unknown_path or type(name) is Unknown):
            self.value(value)
            return {"": self.unknown()}
        if not isinstance(name, str):
            raise fault(
                "type-mismatch", f"expected a string as the key, found {describe(name)}", self.span(key)
            )
        return {name: self.value(value)}

    def grouped(self, node: s.Grouped) -> Any:
        return self.value(node.inner)

    def unary(self, node: s.Unary) -> Any:
        return self.prefix(node.op, self.value(node.operand), node)

    def prefix(self, op: str, operand: Any, node: s.Unary) -> Any:
        return arithmetic.unary(op, operand)

    def binary(self, node: s.Binary) -> Any:
        left = self.value(node.left)
        if self.is_python and node.op in ("and", "or") and isinstance(left, PLAIN):
            return self.value(node.right) if bool(left) == (node.op == "and") else left
        right, inner = self.value(node.right), node.left
        if (
            type(inner) is s.Binary
            and arithmetic.is_comparison(node.op)
            and arithmetic.is_comparison(inner.op)
        ):
            second = self.combine(node.op, self.value(inner.right), right, node)
            return self.combine("and", left, second, node)
        if self.taint:
            return self.combine(node.op, left, right, node)
        return self.infix(node.op, left, right, node)

    def combine(self, op: str, left: Any, right: Any, node: Any) -> Any:
        """`infix`, for operands that may be unknown."""
        operands = left, right
        if Unknown not in map(type, operands):
            return self.infix(op, left, right, node)
        if op not in arithmetic.PYTHON_TESTS and any(isinstance(operand, PrimExpr) for operand in operands):
            return self.infix(op, self.size(left), self.size(right), node)
        if op in ("+", "-", "*", "//", "%") and all(type(operand) in (int, Unknown) for operand in operands):
            return Unknown(operation=(op, left, right))
        return self.unknown()

    def infix(self, op: str, left: Any, right: Any, node: Any) -> Any:
        return arithmetic.binary(op, left, right)

    def conditional(self, node: s.Conditional) -> Any:
        condition = self.value(node.condition)
        if isinstance(condition, PLAIN | tuple | list | dict):
            return self.value(node.then if condition else node.otherwise)
        if type(condition) is Unknown:
            with self.unknown_path():
                self.value(node.then)
                self.value(node.otherwise)
            return self.unknown()
        return scalar.select(condition, self.value(node.then), self.value(node.otherwise))

    def lambda_(self, node: s.Lambda) -> Any:
        raise fault("unsupported", "a lambda is Python that computes the program, which is never run")

    def misplaced(self, node: s.Expression) -> Any:
        what = {s.Keyword: "a keyword argument", s.Starred: "`*`", s.Slice: "`:`"}
        raise fault("syntax", f"expected a value, found {what[type(node)]}")


_READERS: dict[type, str] = {
    s.Call: "call", s.Subscript: "subscript", s.Attribute: "attribute", s.String: "text",
    s.Display: "display", s.Grouped: "grouped", s.Unary: "unary", s.Binary: "binary",
    s.Conditional: "conditional", s.Lambda: "lambda_", s.Comprehension: "comprehension",
    **dict.fromkeys((s.Keyword, s.Starred, s.Slice), "misplaced"),
}  # fmt: skip
