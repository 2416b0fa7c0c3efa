"""Name resolution: finds the variable, function or builtin that a name refers to."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from relaxscript.diagnostics import Span, fault, suggest
from relaxscript.ir import Node, SymVar, dtypes
from relaxscript.ir.text import describe
from relaxscript.ops.spellings import ELSEWHERE
from relaxscript.parser import mentions
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.scope import (
    CONSTANTS,
    MISSING,
    POISON,
    ModuleReference,
    Poisoned,
    Scope,
    TypeVariable,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.tree import Token

_COMPUTED = re.compile(
    r"R\.(emit\w*|macro|rewriter)|T\.(macro|inline)|I\.pyfunc|(np|numpy|topi|te|tvm\.(te|topi))\..*"
)
_DISTRIBUTED = re.compile(r"R\.(dist\..*|DTensor|device_mesh)")


class Resolver:
    """The names of one function, or of the top of a file."""

    builtins: Mapping[str, Any]

    def __init__(self, context: Context) -> None:
        self.context = context
        self.source = context.source
        self.scope = Scope(dict(CONSTANTS))
        self.names = self.scope.names
        self.known = context.known.setdefault(type(self), {})
        # This function's own variable for each `TypeVar` that it mentions.
        self.symbols: dict[TypeVariable, SymVar] = {}
        # While a phrase is evaluated, this collects the names that it uses, with their values.
        self._looked_up: list[tuple[str, Any]] | None = None
        # While an expression in quotes is evaluated, this is the place at which to report it.
        self._in_string: Span | None = None

    def span(self, node: Any) -> Span:
        return self._in_string or Span(self.source, node.start, node.end)

    def target_name(self, target: s.Expression) -> str:
        if (
            type(target) is not Token
            or target.type != "NAME"
            or "." in target.text
            or target.text in CONSTANTS
        ):
            raise fault("syntax", "expected a name to assign to", self.span(target))
        return target.text if target.text.isascii() else unicodedata.normalize("NFKC", target.text)

    def name(self, node: Token) -> Any:
        """The value of a plain or dotted name."""
        text = node.text
        found = self.known.get(text, MISSING) if "." in text else self.names.get(text, MISSING)
        if found is MISSING:
            return self._resolve(node)
        if self._looked_up is not None and "." not in text and text not in CONSTANTS:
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
        """The current spelling of a dotted name, or None if it is not in a namespace such as `R` or `T`."""
        parts = text.split(".", 3)
        for length in range(len(parts) - 1, 0, -1):
            if namespace := self.context.namespaces.get(".".join(parts[:length])):
                name = ".".join((namespace, *parts[length:]))
                return spellings.NAMES.get(name, name)
        imported = self.context.namespaces.get(text, "")
        return spellings.NAMES.get(imported, imported) if "." in imported else None

    def builtin(self, name: str) -> Any:
        return self.builtins.get(name)

    def builtin_names(self) -> Iterable[str]:
        return self.builtins

    def _resolve(self, node: Token) -> Any:
        """Look up a name that is neither in the current scope nor cached."""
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
        if name in ELSEWHERE:
            return f"did you mean `{ELSEWHERE[name]}`?"
        known = list(self.builtin_names())
        same_end = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
        return f"did you mean `{same_end[0]}`?" if same_end else suggest(name, known)

    def undefined(self, name: str, node: Token) -> Any:
        """Report a name that has no definition. A subclass may give it a value instead."""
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


def _other_meaning(name: str, in_phrase: bool) -> str | None:
    if name.capitalize() in CONSTANTS:
        return f"did you mean `{name.capitalize()}`?"
    if dtypes.lookup(name):
        return f'a dtype is written in quotes: "{name}"'
    return f'if it is a dimension, write `{name} = TypeVar("{name}")` at the top' if in_phrase else None
