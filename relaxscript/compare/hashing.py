"""A hash that agrees with structural equality, and is the same in every process."""

from hashlib import blake2b
from typing import Any

from relaxscript.compare.equality import lone_private_name, named_by_symbol
from relaxscript.ir import GlobalVar, Module, Node, ShapeType, TensorType, Type, Variable
from relaxscript.ir.arith import dims
from relaxscript.ir.node import roles


def structural_hash(node: Node) -> int:
    """Equal nodes hash alike."""
    parts: list[Any] = [node]
    anonymous = None
    if isinstance(node, Module):
        node = named_by_symbol(node)
        anonymous = lone_private_name(node)
        parts = [("" if anonymous else name, node.functions[name]) for name in sorted(node.functions)]
        parts += [node.attrs, node.global_infos]
    digest = blake2b(digest_size=8)
    for part in parts:
        digest.update("\0".join(_words(part, anonymous)).encode("utf-8", "backslashreplace"))
    return int.from_bytes(digest.digest(), signed=True)


class _Definition:
    def __init__(self, variables: Any) -> None:
        self.variables = (
            variables if isinstance(variables, tuple) else () if variables is None else (variables,)
        )


def _words(root: Any, anonymous: str | None) -> list[str]:
    words: list[str] = []
    numbers: dict[Variable, str] = {}
    types: dict[Type, str] = {}
    stack = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, Variable):
            words.append(numbers.get(item, "free"))
        elif isinstance(item, Type):
            words.append(types.get(item) or types.setdefault(item, _type_word(item)))
        elif isinstance(item, _Definition):
            for index, var in enumerate(item.variables):
                numbers[var] = f"{len(words)}.{index}"
                stack += [getattr(var, name) for name, _ in roles(type(var))]
            words.append("define")
        elif isinstance(item, GlobalVar):
            words.append("" if item.name == anonymous else item.name)
        elif isinstance(item, Node):
            words.append(type(item).__name__)
            for name, binder in reversed(roles(type(item))):
                stack.append(_Definition(getattr(item, name)) if binder else getattr(item, name))
        elif isinstance(item, tuple | list):
            words.append(f"({len(item)}")
            stack += reversed(item)
        elif isinstance(item, dict):
            stack += sorted(item.items(), key=lambda entry: entry[0])
        else:
            words.append(blake2b(item).hexdigest() if isinstance(item, bytes) else repr(item))
    return words


def _type_word(ty: Type) -> str:
    """Symbolic dimensions all look alike, since their spelling does not count."""
    words = [type(ty).__name__]
    for name, _ in roles(type(ty)):
        part = getattr(ty, name)
        if isinstance(ty, TensorType | ShapeType) and isinstance(part, tuple):
            words += [str(dims.difference(dim, 0)) for dim in part]
        else:
            words += _words(part, None)
    return " ".join(words)
