"""Each op's record, in `families`. `record` shows how to declare one."""

from functools import cache
from importlib import import_module

from relaxscript.ops import families
from relaxscript.ops.record import DECLARED, Helper, Op, op_of

__all__ = ["Helper", "Op", "declared", "find", "get", "op_of"]

# Tried one by one before all the rest are imported, which keeps the start short for an ordinary file.
_MOST_USED = ("binary", "linear_algebra", "activation", "manipulate", "unary", "statistical", "normalization")


@cache
def declared() -> dict[str, Op | Helper]:
    """Every op and helper, by its name after `R.`."""
    from pkgutil import iter_modules

    for family in iter_modules(families.__path__):
        import_module(f"{families.__name__}.{family.name}")
    return dict(sorted(DECLARED.items()))


def find(name: str) -> Op | Helper | None:
    for family in _MOST_USED:
        if name in DECLARED:
            return DECLARED[name]
        import_module(f"{families.__name__}.{family}")
    return DECLARED.get(name) or declared().get(name)


def get(name: str) -> Op:
    """The op of this name, which must exist."""
    found = find(name)
    if not isinstance(found, Op):
        raise KeyError(name)
    return found
