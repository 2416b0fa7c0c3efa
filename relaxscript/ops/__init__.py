"""Each op's signature and type rule, in a file for each family. `record` shows how to declare one."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from relaxscript.ops.record import DECLARED, Helper, Op

__all__ = ["Helper", "Op", "declared", "find", "get"]


@cache
def declared() -> dict[str, Op | Helper]:
    """Every op and helper, by its name after `R.`."""
    for family in iter_modules(__path__):
        import_module(f"{__name__}.{family.name}")
    return dict(sorted(DECLARED.items()))


def find(name: str) -> Op | Helper | None:
    return DECLARED.get(name) or declared().get(name)


def get(name: str) -> Op:
    """The op of this name, which must exist."""
    found = find(name)
    if not isinstance(found, Op):
        raise KeyError(name)
    return found
