"""Name resolution: finds the variable, function or builtin that a name refers to."""

from __future__ import annotations

import builtins
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from relaxscript.diagnostics import Span, fault, suggest
from relaxscript.ir import Node, Opaque, SymVar, dtypes
from relaxscript.ir.text import describe
from relaxscript.ops.spellings import ELSEWHERE
from relaxscript.parser import mentions
from relaxscript.parser.compat import spellings
from relaxscript.parser.context import Context
from relaxscript.parser.python import library
from relaxscript.parser.python.origins import Imported
from relaxscript.parser.python.taint import TaintTracker
from relaxscript.parser.python.unknowns import Unknown
from relaxscript.parser.scope import (
    CONSTANTS,
    MISSING,
    POISON,
    ModuleReference,
    Namespace,
    Poisoned,
    Scope,
    TypeVariable,
)
from relaxscript.parser.syntax import tree as s
from relaxscript.parser.syntax.tree import Token

_COMPUTED = re.compile(r"R\.(emit\w*|rewriter)|I\.pyfunc|(np|numpy|topi|te|tvm\.(te|topi))\..*")
_PYTHON_TYPES = (int, float, str, tuple, list, dict)
# The instructions of particular devices, the tile-level dialect, and classes of TVM's IR builder.
_NOT_READ = re.compile(
    r"T\.((cuda|metal|nki|nvshmem|ptx|ptx_legacy|tile|tmem|webgpu|cluster|cta|thread|warp|warpgroup|wg)(\..*)?"
    r"|(cluster|cta|lane|scope|thread|warp|warpgroup)_id(_in_\w+)?|\w*Layout|[RS]|[ST]MEM\w+|alloc_\w+_frag"
    r"|call_kernel|constexpr|device_entry|hint|wg_reg_tile"
    r"|CallEffectKind|CommReducer|Else|If|IterVar|Reduce|StringImm|Then|Tuple|While|index_map|void)"
)
_DISTRIBUTED = re.compile(r"R\.(dist\..*|DTensor|device_mesh)")


class Resolver(TaintTracker):
    """The names of one function, or of the top of a file."""

    builtins: Mapping[str, Any]
    __slots__ = (
        "_in_string", "_looked_up", "is_python", "known", "names", "python", "scope", "source", "statement",
        "symbols",
    )  # fmt: skip

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.source = context.source
        # The syntax of the statement that is being read.
        self.statement: Any = None
        # Where the names that the script does not define are looked up.
        self.python = context.python
        # Whether Python's own rules hold, as in a constant or a helper function, rather than a script's.
        self.is_python = False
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
        if self.context.missing:
            self.note(found)
        return found

    def _mention(self, node: Token, meaning: Any) -> None:
        assert self.context.mentions is not None
        if self._in_string:
            self.context.mentions += [(at, meaning) for at in mentions.in_strings(node.text, self._in_string)]
        else:
            self.context.mentions.append((Span(self.source, node.start, node.end), meaning))

    def builtin_name(self, text: str) -> str | None:
        """The current spelling of a dotted name, or None if it is not in a namespace such as `R` or `T`."""
        name = spellings.qualified(text, self.context.namespaces)
        return name and spellings.NAMES.get(name, name)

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
            if members:
                self.known[node.text] = found
                return self.name(node)
            return found
        if self.is_defined(root) and text not in self.names:
            return self._members(self._named(root, node), members, node)
        is_called = self.source.text.startswith("(", node.end)
        is_taken = (
            name or text in self.names or text == "typing.TypeVar" or root in self.context.module.functions
        )
        if self.python and not is_taken and not self._is_quoted_name(node):
            start, value = self.constant(text, self.span(node), is_called)
            if value is not MISSING:
                self.names[start] = value
                found = self._named(start, node)
                return found if start == text else self._members(found, text[len(start) + 1 :], node)
        if text in self.names:
            return self._named(text, node)
        # In a kernel `range` is a loop, and in Python a list.
        if (
            is_called
            and text in library.BUILTINS
            and (text not in self.builtins or (self.is_python and text == "range"))
        ):
            return library.BUILTINS[text]
        if text in self.builtins:
            return self.builtins[text]
        if text in self.context.module.functions:
            return self._members(self.context.module, text, node)
        if self.python and self._is_python_api(name, root, is_called):
            return self.lack(text, self.span(node), "is Python that would have to be run")
        if self.python and name and (_DISTRIBUTED.fullmatch(name) or _NOT_READ.fullmatch(name)):
            return self.lack(text, self.span(node), "belongs to a part of TVM that is not read")
        if _COMPUTED.fullmatch(name or text):
            raise fault("unsupported", f"`{text}` is Python that computes the program, which is never run")
        if _DISTRIBUTED.fullmatch(name or text):
            raise fault("unsupported", f"`{text}` belongs to distributed tensors, which are not supported")
        if name:
            raise fault("unknown-op", f"unknown name `{text[:80]}`", help=self._suggest_builtin(name))
        return self.undefined(root, node)

    def _named(self, start: str, node: Token) -> Any:
        """The value of the start of a dotted name, which is in scope."""
        if "." not in start:
            return self.name(Token("NAME", start, node.start, node.start + len(node.text.partition(".")[0])))
        if self._looked_up is not None:
            self._looked_up.append((start, self.names[start]))
        self.note(self.names[start])
        return self.names[start]

    def constant(self, text: str, span: Span, is_called: bool) -> tuple[str, Any]:
        """The start of a dotted name that the Python around the script defines, and its value or MISSING."""
        raise NotImplementedError

    def _is_quoted_name(self, node: Token) -> bool:
        """Whether this is a dimension such as "n", which is a new variable even if Python defines `n`."""
        return self._in_string is not None and (
            self.source is self._in_string.source or self.source.text == node.text
        )

    def _is_python_api(self, builtin: str | None, root: str, is_called: bool) -> bool:
        """Whether a name that we do not know belongs to Python or TVM's library, and not to a dialect."""
        if builtin is None:
            return is_called and hasattr(builtins, root)
        origin = self.python and self.python.origin(root)
        is_dialect = origin.path.startswith("tvm.script.") if isinstance(origin, Imported) else len(root) == 1
        return not is_dialect or bool(_COMPUTED.fullmatch(builtin))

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
            if self.context.missing:
                self.note(base.functions[name])
            base.used_early |= base.functions[name] in base.provisional
            return base.functions[name]
        if type(base) is Unknown:
            return self.unknown()
        if isinstance(base, Namespace) and name in base.members:
            return base.members[name]
        if name == "dtype" and hasattr(base, "dtype"):
            return base.dtype
        if self.python and (
            isinstance(base, Namespace | Opaque) or (type(base) in _PYTHON_TYPES and hasattr(base, name))
        ):
            return self.lack(
                f".{name}", self.span(self.statement or self.source), "is Python that would have to be run"
            )
        raise fault("unknown-attribute", f"{describe(base)} has no attribute `{name}`")


def callee_name(reader: Resolver, node: s.Expression | None) -> str | None:
    """The current name of the builtin that a node names or calls, such as "R.function"."""
    name = s.called_name(node)
    return name and reader.builtin_name(name)


def _other_meaning(name: str, in_phrase: bool) -> str | None:
    if name.capitalize() in CONSTANTS:
        return f"did you mean `{name.capitalize()}`?"
    if dtypes.lookup(name):
        return f'a dtype is written in quotes: "{name}"'
    return f'if it is a dimension, write `{name} = TypeVar("{name}")` at the top' if in_phrase else None
