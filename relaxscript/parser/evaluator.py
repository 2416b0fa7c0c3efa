"""Works out what an expression stands for: a Python value, a type, or IR. Relax and TIR extend it."""

from __future__ import annotations

import inspect
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from relaxscript import limits
from relaxscript.diagnostics import Diagnostic, Error, Source, Span, fault, suggest
from relaxscript.ir import Node, SymVar, Var, Variable, dtypes, scalar
from relaxscript.ir.text import describe
from relaxscript.parser import arithmetic, mentions
from relaxscript.parser.compat import spellings
from relaxscript.parser.compat.tir_vars import Reorderings
from relaxscript.parser.list_limits import CONTAINERS, require_bounded
from relaxscript.parser.scope import MISSING, POISON, ModuleReference, Poisoned, Scope, TypeVariable
from relaxscript.parser.syntax import literals
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.comments import CommentQueue
from relaxscript.parser.syntax.lalr import parse_phrase
from relaxscript.parser.syntax.tree import Token

_COMPUTED = re.compile(
    r"R\.(emit\w*|macro|rewriter)|T\.(macro|inline)|I\.pyfunc|(np|numpy|topi|te|tvm\.(te|topi))\..*"
)
_DISTRIBUTED = re.compile(r"R\.(dist\..*|DTensor|device_mesh)")
_ASSIGNED = re.compile(r"^[ \t]*(?:(?:def|class) +(\w+)|(\w+(?:, *\w+)*) *[:=])", re.MULTILINE)


class Builtin:
    """A name such as `R.Tensor`. Its function takes the evaluator, then the call's arguments."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function

    def __repr__(self) -> str:
        return f"`{self.name}`"


class Context:
    """What all the readers of one file share."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.errors: list[Diagnostic] = []
        self.namespaces = dict(spellings.NAMESPACES)
        # The file's own names, which each function copies as it meets them.
        self.names: dict[str, Any] = dict(_CONSTANTS)
        self.module = ModuleReference()
        self.definitions: dict[str, s.Definition] = {}
        self.reorderings = Reorderings()
        self.global_infos: dict[str, tuple[Any, ...]] = {}
        # For each kind of evaluator: what each dotted name, and each phrase without variables, stands for.
        self.known: dict[type, dict[str, Any]] = {}
        # When this is a list, each mention of a variable, a function or a builtin is added to it.
        self.mentions: list[tuple[Span, Any]] | None = None


class Evaluator:
    builtins: Mapping[str, Builtin]

    def __init__(self, context: Context, comments: CommentQueue) -> None:
        self.context = context
        self.source = context.source
        self.comments = comments
        self.scope = Scope(dict(_CONSTANTS))
        self.names = self.scope.names
        self.known = context.known.setdefault(type(self), {})
        self.symbols: dict[TypeVariable, SymVar] = {}
        self.failed = False
        # The call whose builtin is running.
        self.current: Any = None
        self.statement: Any = None
        # Phrases with variables in them: their value, and the names and values that it rests on.
        self._phrases: dict[str, tuple[Any, list[tuple[str, Any]]]] = {}
        # For each of those, if mentions are kept: where it was read, and the mentions in it.
        self._phrase_mentions: dict[str, tuple[int, list[mentions.Mention]]] = {}
        self._looked_up: list[tuple[str, Any]] | None = None
        self._in_string: Span | None = None

    def span(self, node: Any) -> Span:
        return self._in_string or Span(self.source, node.start, node.end)

    def attempt(self, read: Callable[[Any], object], statement: Any) -> bool:
        """Read a statement. If it fails, report that once, and silence the uses of what it assigns."""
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

    def target_name(self, target: s.Expression) -> str:
        if (
            type(target) is not Token
            or target.type != "NAME"
            or "." in target.text
            or target.text in _CONSTANTS
        ):
            raise fault("syntax", "expected a name to assign to", self.span(target))
        return target.text if target.text.isascii() else unicodedata.normalize("NFKC", target.text)

    def value(self, node: s.Expression) -> Any:
        try:
            if type(node) is not Token:
                return getattr(self, _READERS[type(node)])(node)
            if node.type == "NAME":
                return self.name(node)
            return literals.number(node.text) if node.type == "NUMBER" else self.phrase(node)
        except Error as error:
            raise error.at(self.span(node)) from None

    def name(self, node: Token) -> Any:
        text = node.text
        found = self.known.get(text, MISSING) if "." in text else self.names.get(text, MISSING)
        if found is MISSING:
            return self._resolve(node)
        if self._looked_up is not None and "." not in text and text not in _CONSTANTS:
            self._looked_up.append((text, found))
        if type(found) is TypeVariable:
            if found not in self.symbols:
                self.symbols[found] = SymVar(text, found.dtype, self.span(node))
            if self.context.mentions is not None:
                self._mention(node, found)
            found = self.symbols[found]
        elif found is POISON:
            raise Poisoned
        if self.context.mentions is not None:
            self._mention(node, found)
        return found

    def _mention(self, node: Token, meaning: Any) -> None:
        assert self.context.mentions is not None
        if self._in_string:
            self.context.mentions += [(at, meaning) for at in mentions.in_strings(node.text, self._in_string)]
        else:
            self.context.mentions.append((Span(self.source, node.start, node.end), meaning))

    def builtin_name(self, text: str) -> str | None:
        """Today's spelling of a dotted name in one of the dialects' namespaces."""
        parts = text.split(".", 3)
        for length in range(len(parts) - 1, 0, -1):
            if namespace := self.context.namespaces.get(".".join(parts[:length])):
                name = ".".join((namespace, *parts[length:]))
                return spellings.NAMES.get(name, name)
        return None

    def builtin(self, name: str) -> Any:
        return self.builtins.get(name)

    def builtin_names(self) -> Iterable[str]:
        return self.builtins

    def _resolve(self, node: Token) -> Any:
        text = unicodedata.normalize("NFKC", node.text)
        root, _, members = text.partition(".")
        name = self.builtin_name(text)
        if name and (found := self.builtin(name)) is not None:
            self.known[node.text] = found
            return self.name(node)
        if self.is_defined(root):
            found = self.name(Token("NAME", root, node.start, node.start + len(node.text.partition(".")[0])))
            return self._members(found, members, node) if members else found
        if text in self.builtins:
            return self.builtins[text]
        if text in self.context.module.functions:
            return self._members(self.context.module, text, node)
        if _COMPUTED.fullmatch(name or text):
            raise fault("unsupported", f"`{text}` is Python that computes the program, which is never run")
        if _DISTRIBUTED.fullmatch(name or text):
            raise fault("unsupported", f"`{text}` belongs to distributed tensors, which are not supported")
        if name:
            raise fault("unknown-op", f"unknown name `{text[:80]}`", help=self._suggest_builtin(name))
        return self.undefined(root, node)

    def is_defined(self, name: str) -> bool:
        if name not in self.names and name in self.context.names:
            self.names[name] = self.context.names[name]
        return name in self.names

    def _suggest_builtin(self, name: str) -> str | None:
        if name in spellings.ELSEWHERE:
            return f"did you mean `{spellings.ELSEWHERE[name]}`?"
        known = list(self.builtin_names())
        same_end = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
        return f"did you mean `{same_end[0]}`?" if same_end else suggest(name, known)

    def undefined(self, name: str, node: Token) -> Any:
        nearby = islice(chain(reversed(self.names.items()), self.context.names.items()), 500)
        many = len(self.context.errors) > 100
        known = [] if many else [other for other, value in nearby if isinstance(value, Node | TypeVariable)]
        self.names[name] = POISON  # Later uses are the same mistake.
        hint = suggest(name, known) or _other_meaning(name, in_phrase=self._looked_up is not None)
        raise fault("undefined-variable", f"undefined variable `{name}`", help=hint)

    def _members(self, base: Any, members: str, node: Any) -> Any:
        for name in members.split("."):
            base = self.member(base, name)
        if self.context.mentions is not None:
            self._mention(Token("NAME", name, node.end - len(name), node.end), base)
        return base

    def member(self, base: Any, name: str) -> Any:
        if isinstance(base, ModuleReference):
            if name not in base.functions:
                hint = suggest(name, base.functions)
                raise fault("undefined-function", f"the module has no function `{name}`", help=hint)
            if base.functions[name] is POISON:
                if self.context.errors:
                    raise Poisoned
                raise fault("misplaced", f"the function `{name}` can only be used in a function's body")
            base.used_early |= base.functions[name] in base.provisional
            return base.functions[name]
        if name == "dtype" and hasattr(base, "dtype"):
            return base.dtype
        raise fault("unknown-attribute", f"{describe(base)} has no attribute `{name}`")

    def phrase(self, node: Token) -> Any:
        """The value of a TERM or ANNOTATION, or the keywords in SETTINGS. Each text is read once."""
        text = node.text
        found = self.known.get(text)
        if found is not None:
            return found
        found, looked_up = self._phrases.get(text, (None, []))
        kept = self.context.mentions
        if found is None or any(self.names.get(name) is not value for name, value in looked_up):
            before = 0 if kept is None else len(kept)
            outer, self._looked_up = self._looked_up, []
            try:
                found = self._read_phrase(node)
            finally:
                looked_up, self._looked_up = self._looked_up, outer
            if not looked_up and not isinstance(found, Variable):
                self.known[text] = found
            elif looked_up and not self._in_string:
                self._phrases[text] = found, looked_up
                if kept is not None:
                    self._phrase_mentions[text] = node.start, kept[before:]
        elif kept is not None:
            start, inside = self._phrase_mentions[text]
            if self._in_string:
                self._read_phrase(node)
            else:
                kept += mentions.moved(inside, node.start - start)
        if self._looked_up is not None:
            self._looked_up += looked_up
        return found

    def _read_phrase(self, node: Token) -> Any:
        if node.type != "SETTINGS":
            return self.value(self.opened(node))
        return self.arguments(parse_phrase(self.source, node.start + 1, node.end), positional=False)[1]

    def opened(self, node: s.Expression) -> s.Expression:
        """The call that a TERM or ANNOTATION token holds; any other node as it is."""
        if type(node) is not Token or node.type not in ("TERM", "ANNOTATION"):
            return node
        trim = 2 if node.type == "ANNOTATION" else 0
        start, bracket, end = node.start + trim, node.start + node.text.index("("), node.end - trim
        callee = Token("NAME", self.source.text[start:bracket], start, bracket)
        return s.Call(callee, parse_phrase(self.source, bracket + 1, end - 1), start, end)

    def quoted(self, text: str, span: Span) -> Any:
        """The value of an expression that is written in a string, such as the dimension "n * 2"."""
        outer = self.source, self._in_string
        self.source, self._in_string = Source(text), self._in_string or span
        try:
            items = parse_phrase(self.source, 0, len(text))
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
            if kind is Token and item.type == "SETTINGS":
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


def _other_meaning(name: str, in_phrase: bool) -> str | None:
    if name.capitalize() in _CONSTANTS:
        return f"did you mean `{name.capitalize()}`?"
    if dtypes.lookup(name):
        return f'a dtype is written in quotes: "{name}"'
    return f'if it is a dimension, write `{name} = TypeVar("{name}")` at the top' if in_phrase else None


_CONSTANTS = {"True": True, "False": False, "None": None}
_READERS: dict[type, str] = {
    s.Call: "call", s.Subscript: "subscript", s.Attribute: "attribute", s.String: "string",
    s.Display: "display", s.Grouped: "grouped", s.Unary: "unary", s.Binary: "binary",
    s.Conditional: "conditional", s.Lambda: "lambda_",
    **dict.fromkeys((s.Keyword, s.Starred, s.Slice), "misplaced"),
}  # fmt: skip
