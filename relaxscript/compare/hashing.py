"""A hash that agrees with structural equality, and is the same in every process."""

from hashlib import blake2b
from typing import Any

from relaxscript.compare.equality import lone_private_name, named_by_symbol
from relaxscript.ir import GlobalVar, Module, Node, ShapeType, TensorType, Type, Variable
from relaxscript.ir.arith import dims
from relaxscript.ir.node import roles
from relaxscript.ir.sizes import sizes_of


def structural_hash(node: Node) -> int:
    """Equal nodes hash alike."""
    parts: list[Any] = [node]
    anonymous = None
    if isinstance(node, Module):
        node = named_by_symbol(node)
        anonymous = lone_private_name(node)
        names = sorted(node.functions)
        parts = [() if anonymous else names, *map(node.functions.get, names), node.attrs, node.global_infos]
    digest = blake2b(digest_size=8)
    for part in parts:
        with dims.assuming(sizes_of(part)):
            digest.update("\0".join(_tokens(part, anonymous)).encode("utf-8", "backslashreplace"))
    return int.from_bytes(digest.digest(), signed=True)


class _Definition:
    """The contents of a binder field, on the stack of `_tokens`."""

    def __init__(self, variables: Any) -> None:
        self.variables = (
            variables if isinstance(variables, tuple) else () if variables is None else (variables,)
        )


def _tokens(root: Any, anonymous: str | None) -> list[str]:
    """The structure as strings. Variables are numbered, and the function name `anonymous` is blanked."""
    tokens: list[str] = []
    numbers: dict[Variable, str] = {}
    types: dict[Type, str] = {}
    stack = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, Variable):
            tokens.append(numbers.get(item, "free"))
        elif isinstance(item, Type):
            tokens.append(types.get(item) or types.setdefault(item, _type_token(item)))
        elif isinstance(item, _Definition):
            for index, var in enumerate(item.variables):
                numbers[var] = f"{len(tokens)}.{index}"
                stack += [getattr(var, name) for name, _ in roles(type(var))]
            tokens.append("define")
        elif isinstance(item, GlobalVar):
            tokens.append("" if item.name == anonymous else item.name)
        elif isinstance(item, Node):
            tokens.append(type(item).__name__)
            for name, binder in reversed(roles(type(item))):
                stack.append(_Definition(getattr(item, name)) if binder else getattr(item, name))
        elif isinstance(item, tuple | list):
            tokens.append(f"({len(item)}")
            stack += reversed(item)
        elif isinstance(item, dict):
            stack += sorted(item.items(), key=lambda entry: entry[0])
        else:
            tokens.append(blake2b(item).hexdigest() if isinstance(item, bytes) else repr(item))
    return tokens


def _type_token(ty: Type) -> str:
    """All symbolic dimensions hash alike, because equal ones may be written differently."""
    tokens = [type(ty).__name__]
    for name, _ in roles(type(ty)):
        part = getattr(ty, name)
        if isinstance(ty, TensorType | ShapeType) and isinstance(part, tuple):
            tokens += [str(dims.difference(dim, 0)) for dim in part]
        else:
            tokens += _tokens(part, None)
    return " ".join(tokens)
