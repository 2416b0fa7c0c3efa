"""The names that are in scope, and the values that only exist while a file is read."""

from collections.abc import Callable, Mapping
from typing import Any

from relaxscript.ir import GlobalVar
from relaxscript.parser.python.unknowns import Unknown


class Poisoned(Exception):
    """Raised on using a name whose definition failed. The statement is skipped without a second error."""


POISON = Poisoned()
MISSING: Any = object()
CONSTANTS = {"True": True, "False": False, "None": None}


class Builtin:
    """A name such as `R.Tensor`. Its function takes the evaluator, then the call's arguments."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function

    def __repr__(self) -> str:
        return f"`{self.name}`"


class Namespace:
    """A module of Python's library, such as `math`."""

    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        self.name = name
        self.members = members

    def __repr__(self) -> str:
        return f"`{self.name}`"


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
        self.functions: dict[str, GlobalVar | Poisoned | Unknown] = {}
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
        self._outer_undos: list[dict[str, Any]] = []

    def closure(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the names of the blocks that are open now, with their latest values."""
        depth = len(self._outer_undos)

        def visible() -> dict[str, Any]:
            names = dict(self.names)
            for undo in reversed([*self._outer_undos, self._undo][depth + 1 :]):
                names |= undo
            return {name: value for name, value in names.items() if value is not MISSING}

        return visible

    def define(self, name: str, value: Any) -> None:
        if name not in self._undo:
            self._undo[name] = self.names.get(name, MISSING)
        self.names[name] = value

    def nested(self) -> "Scope":
        """For `with`: opens a block, and gives a dictionary that receives its names when it ends."""
        return self

    def __enter__(self) -> dict[str, Any]:
        self._outer_undos.append(self._undo)
        self._undo = {}
        return self._undo

    def __exit__(self, *error: object) -> None:
        names, defined = self.names, self._undo
        for name, previous in defined.items():
            defined[name] = names.pop(name)
            if previous is not MISSING:
                names[name] = previous
        self._undo = self._outer_undos.pop()
