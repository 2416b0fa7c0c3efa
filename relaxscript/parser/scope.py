"""The names that are in scope, and the values that only exist while a file is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from relaxscript.ir import GlobalVar


class Poisoned(Exception):
    """Raised on using a name whose definition failed. The statement is skipped without a second error."""


POISON = Poisoned()
MISSING: Any = object()
CONSTANTS = {"True": True, "False": False, "None": None}


class TypeVariable:
    """`n = TypeVar("n")`: each function that mentions it gets a dimension variable of its own."""

    def __init__(self, dtype: str = "int64") -> None:
        self.dtype = dtype


class MetaValue:
    """`I.meta_var(x)`: assigning it names the value, and binds nothing."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return "`I.meta_var(...)`"


class ModuleReference:
    """The class's name, or `cls`."""

    def __init__(self) -> None:
        self.functions: dict[str, GlobalVar | Poisoned] = {}
        # References that carry only a function's signature, as its body has not been read yet.
        self.provisional: set[GlobalVar] = set()
        # Whether a call has used one of those, and so must be checked again at the end.
        self.used_early = False

    def __repr__(self) -> str:
        return "the module"


class Scope:
    """Nested scopes as one dictionary, with an undo log that restores it when a block ends."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names
        self._undo: dict[str, Any] = {}

    def define(self, name: str, value: Any) -> None:
        if name not in self._undo:
            self._undo[name] = self.names.get(name, MISSING)
        self.names[name] = value

    @contextmanager
    def nested(self) -> Iterator[dict[str, Any]]:
        """Open a block. When it ends, the yielded dictionary receives the names that it defined."""
        outer, self._undo = self._undo, {}
        defined: dict[str, Any] = {}
        try:
            yield defined
        finally:
            for name, previous in self._undo.items():
                defined[name] = self.names.pop(name)
                if previous is not MISSING:
                    self.names[name] = previous
            self._undo = outer
