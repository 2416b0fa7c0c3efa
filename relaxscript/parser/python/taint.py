"""Taint tracking, which keeps unknown values from raising false alarms.

Where a size or a dtype is unknown, a placeholder is used, so that the rest of the script can be checked. An
operation is tainted if an operand is unknown or derived from a placeholder. If it fails with an error that
the real value might have avoided, the error is excused (suppressed) and the result is unknown.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import BoundArguments
from typing import Any

from relaxscript.diagnostics import Diagnostic, Error, Span
from relaxscript.ir import SymVar
from relaxscript.parser import arithmetic
from relaxscript.parser.context import Context
from relaxscript.parser.python.unknowns import PLAIN, Missing, Unknown, holds_unknown, known_entries, leaves

# The levels of taint. Only the last spreads to a buffer, since unknown sizes do not affect its dtype.
UNTAINTED, TAINTED, DTYPE_TAINTED = range(3)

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


class TaintTracker:
    """The part of an evaluator that tracks taint."""

    # Slots keep a reader's dictionary under thirty entries, past which Python reads attributes more slowly.
    __slots__ = ("certain", "context", "taint", "on_unknown_path", "purity_is_unknown", "sizes")
    size_dtype = "int64"

    def __init__(self, context: Context) -> None:
        self.context = context
        # The taint of the operands of the expression or statement that is being read.
        self.taint = UNTAINTED
        # Whether the code being read is under an unknown condition, or inside an unknown `with`.
        self.on_unknown_path = False
        # An error that was found to be real. The enclosing expressions must not excuse it as it propagates.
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
        self.taint = max(self.taint, TAINTED)
        return Unknown(name)

    def taint_of(self, value: Any) -> int:
        """The taint of a value that is no container."""
        return TAINTED if type(value) is Unknown else self.context.tainted.get(id(value), (0,))[0]

    def note(self, value: Any) -> None:
        """Add an operand's taint to that of the current expression."""
        if self.context.missing:
            self.taint = max(self.taint, *map(self.taint_of, leaves(value)), UNTAINTED)

    def is_excused(self, error: Error) -> bool:
        """Whether an error may be due to what is unknown. If it is not, no later call excuses it."""
        if error is not self.certain and self.context.missing:
            codes = _DEPEND_ON_THE_SCRIPT | (_DEPEND_ON_OPERANDS if self.taint else set())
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

    def spread_taint(self, value: Any) -> None:
        """Taint a value that the current statement defines from tainted operands."""
        from relaxscript.ir.tir import Buffer

        for leaf in leaves(value):
            if not isinstance(leaf, PLAIN) and (self.taint == DTYPE_TAINTED or type(leaf) is not Buffer):
                self.context.tainted[id(leaf)] = self.taint, leaf

    @contextmanager
    def unknown_path(self, is_unknown: bool = True) -> Iterator[None]:
        outer = self.on_unknown_path
        self.on_unknown_path |= is_unknown
        try:
            yield
        finally:
            self.on_unknown_path = outer

    def size(self, value: Any) -> Any:
        """The value, or if it is unknown, a symbolic size as its placeholder."""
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
        """A shape with placeholders for its unknown sizes. One that is unknown as a whole stays so."""
        return type(value)(map(self.sizes_in, value)) if isinstance(value, tuple | list) else value

    def sizes_in(self, value: Any) -> Any:
        """A size, a slice or a tuple of them, with placeholders."""
        if isinstance(value, slice):
            return slice(*self.shape((value.start, value.stop, value.step)))
        return self.size(self.shape(value))

    def placeholder(self, parameter: str, value: Any) -> Any:
        """What to pass for an argument with unknown values. Any that are left make the result unknown."""
        return known_entries(value)

    def with_placeholders(self, call: BoundArguments) -> bool:
        """Replace the unknown arguments of a builtin, and tell whether it can be called then."""
        for name, value in call.arguments.items():
            # A builtin that takes `*args` and `**keywords` passes them on to another.
            if holds_unknown(value) and not {"args", "keywords"} <= call.signature.parameters.keys():
                call.arguments[name] = self.placeholder(name, value)
                if holds_unknown(call.arguments[name]):
                    return False
        return True
