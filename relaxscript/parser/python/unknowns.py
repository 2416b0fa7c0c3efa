"""Values that only running the Python around a script would give, and what a script lacks without them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from relaxscript import limits
from relaxscript.diagnostics import Error, Span, fault
from relaxscript.messages import first_of

PLAIN = int | float | str | None
_NAMES_LISTED = 8


class Unknown:
    """Fits anything. It remembers integer arithmetic, so that the sizes `n` and `n + 1` stay related."""

    __slots__ = ("name", "operation", "parts")

    def __init__(self, name: str = "?", operation: tuple[str, Any, Any] | None = None) -> None:
        self.name = name
        self.parts: int = 1 + sum(getattr(operand, "parts", 0) for operand in operation or ())
        self.operation = operation if self.parts < limits.TYPE_DEPTH else None

    def __repr__(self) -> str:
        return "a value that is not known"


class Missing(NamedTuple):
    """A value without which a script is known only in part."""

    name: str
    span: Span
    # Continues the name, as in "is a parameter of `make_kernel`".
    reason: str
    # Whether it is a name that `--set` can give a value.
    settable: bool = True
    # Whether it is an input of the code around the script, rather than something computed there.
    is_parameter: bool = False
    # The kernel that needs it, if one does.
    kernel: str | None = None


def leaves(value: Any) -> Iterator[Any]:
    """The value itself, or for a tuple, a list, a dictionary or a slice, all that is inside it."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part)
    else:
        yield value


def holds_unknown(value: Any) -> bool:
    return any(type(leaf) is Unknown for leaf in leaves(value))


def known_entries(value: Any) -> Any:
    """A dictionary of attributes without those that are unknown. Any other value is returned as it is."""
    if not isinstance(value, dict):
        return value
    return {key: entry for key, entry in value.items() if not holds_unknown(entry)}


def known_in_part(missing: Iterable[Missing], script: Span) -> Error:
    """The error of using a script as if it were whole."""
    listed = list({each.name: each for each in missing}.values())
    names = first_of([f"`{each.name}`" for each in listed], _NAMES_LISTED)
    settings = " ".join(f"--set {each.name}=VALUE" for each in listed[:_NAMES_LISTED] if each.settable)
    hint = f"give {settings}, or `values=` in Python" if settings else ""
    if not all(each.settable for each in listed):
        hint += f"{hint and '; '}for what Python computes, run it and save the module's script()"
    return fault(
        "known-in-part",
        f"the script is known only in part: it needs {names}",
        script,
        labels=[(each.span, f"`{each.name}` {each.reason}") for each in listed[:_NAMES_LISTED]],
        help=hint,
    )
