"""Keeps unknown values from raising false alarms.

Where a size or a dtype is unknown, a *stand-in* takes its place, so that the rest can be checked. An
operation is *in doubt* if an operand is unknown or rests on a stand-in. If it then fails in a way that
another value might have avoided, the error is excused and the result is unknown.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import BoundArguments
from typing import Any

from relaxscript.diagnostics import Diagnostic, Error, Span
from relaxscript.ir import SymVar, tir
from relaxscript.parser import arithmetic
from relaxscript.parser.context import Context
from relaxscript.parser.python.unknowns import PLAIN, Missing, Unknown, holds_unknown, known_entries, leaves

# The levels of doubt. Only the last spreads to a buffer: unknown sizes leave its elements' dtype certain.
NO_DOUBT, IN_DOUBT, DTYPE_IN_DOUBT = range(3)

_DEPEND_ON_OPERANDS = frozenset((
    "assertion-failed", "bad-argument", "bad-axis", "bad-index", "bad-layout", "bad-literal", "bad-output",
    "bad-type", "division-by-zero", "dtype-mismatch", "type-mismatch", "unknown-attribute", "unknown-device",
    "unsupported", "unsupported-dtype",
))  # fmt: skip
# An unknown shape may be what defines a dimension, and an unknown attribute may list a device.
_DEPEND_ON_THE_SCRIPT = frozenset(("undefined-dimension", "unbound-dimension", "unknown-device"))
# Both branches of an unknown condition are read, and an unknown `with` may have opened a block.
_DEPEND_ON_THE_PATH = frozenset(
    ("assertion-failed", "bad-argument", "bad-index", "division-by-zero", "duplicate-name", "misplaced")
)


class Doubting:
    """The part of an evaluator that tracks doubt."""

    # Python reads an object's attributes more slowly once its dictionary has thirty, as a reader's would.
    __slots__ = ("certain", "context", "doubt", "on_unknown_path", "purity_is_unknown", "sizes")
    size_dtype = "int64"

    def __init__(self, context: Context) -> None:
        self.context = context
        # The doubt about the operands of the expression or statement that is being read.
        self.doubt = NO_DOUBT
        # Whether unknown values decide if, or where, the code that is being read stands.
        self.on_unknown_path = False
        # The error that no doubt excuses any more, while it passes through the expressions around its own.
        self.certain: Error | None = None
        self.purity_is_unknown = False
        self.sizes: dict[Unknown, Any] = {}

    def lack(self, name: str, span: Span, reason: str, settable: bool = False) -> Unknown:
        """Record that the script needs something that is not known."""
        self.context.missing.setdefault(name, Missing(name, span, reason, settable))
        self.context.leans_on_python = True
        return self.unknown(name)

    def unknown(self, name: str = "?") -> Unknown:
        assert self.context.missing, "a script with an unknown value must be known only in part"
        self.doubt = max(self.doubt, IN_DOUBT)
        return Unknown(name)

    def doubt_about(self, value: Any) -> int:
        """The doubt about a value that is no container."""
        return IN_DOUBT if type(value) is Unknown else self.context.doubted.get(id(value), (0,))[0]

    def note(self, value: Any) -> None:
        """Count a value among the operands."""
        if self.context.missing:
            self.doubt = max(self.doubt, *map(self.doubt_about, leaves(value)), NO_DOUBT)

    def is_excused(self, error: Error) -> bool:
        """Whether an error may be due to what is unknown. If it is not, no later call excuses it."""
        if error is not self.certain and self.context.missing:
            codes = _DEPEND_ON_THE_SCRIPT | (_DEPEND_ON_OPERANDS if self.doubt else set())
            codes |= _DEPEND_ON_THE_PATH if self.on_unknown_path else set()
            if all(found.code in codes for found in error.diagnostics):
                return True
        self.certain = error
        return False

    def may_be_false(self, found: Diagnostic) -> bool:
        """Whether a finding about a whole function may be due to what is unknown."""
        if found.code == "impure-call":
            return self.purity_is_unknown
        return bool(self.context.missing) and found.code in _DEPEND_ON_THE_SCRIPT

    def spread_doubt(self, value: Any) -> None:
        """Put in doubt what the current statement defines from operands that are."""
        for leaf in leaves(value):
            if not isinstance(leaf, PLAIN) and (self.doubt == DTYPE_IN_DOUBT or type(leaf) is not tir.Buffer):
                self.context.doubted[id(leaf)] = self.doubt, leaf

    @contextmanager
    def unknown_path(self, is_unknown: bool = True) -> Iterator[None]:
        outer = self.on_unknown_path
        self.on_unknown_path |= is_unknown
        try:
            yield
        finally:
            self.on_unknown_path = outer

    def size(self, value: Any) -> Any:
        """The value, or if it is unknown, the symbolic size that stands in for it."""
        if type(value) is not Unknown:
            return value
        if value not in self.sizes:
            if value.operation:
                op, left, right = value.operation
                self.sizes[value] = arithmetic.binary(op, self.size(left), self.size(right))
            else:
                self.sizes[value] = self.new_size(value.name)
        return self.sizes[value]

    def new_size(self, name: str) -> SymVar:
        return SymVar(name, self.size_dtype)

    def shape(self, value: Any) -> Any:
        """A shape with stand-ins for its unknown sizes. One that is unknown as a whole stays so."""
        return type(value)(map(self.sizes_in, value)) if isinstance(value, tuple | list) else value

    def sizes_in(self, value: Any) -> Any:
        """A size, a slice or a tuple of them, with stand-ins."""
        if isinstance(value, slice):
            return slice(*self.shape((value.start, value.stop, value.step)))
        return self.size(self.shape(value))

    def stand_in(self, parameter: str, value: Any) -> Any:
        """What to pass for an argument with unknown values. Any that are left make the result unknown."""
        return known_entries(value)

    def with_stand_ins(self, call: BoundArguments) -> bool:
        """Replace the unknown arguments of a builtin, and tell whether it can be called then."""
        for name, value in call.arguments.items():
            # A builtin that takes `*args` and `**keywords` passes them on to another.
            if holds_unknown(value) and not {"args", "keywords"} <= call.signature.parameters.keys():
                call.arguments[name] = self.stand_in(name, value)
                if holds_unknown(call.arguments[name]):
                    return False
        return True
