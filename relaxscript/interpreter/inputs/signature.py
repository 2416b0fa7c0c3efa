"""The inputs that a function takes, with each tuple taken apart into its items."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from relaxscript.diagnostics import Span, fault
from relaxscript.interpreter.inputs.domains import Path
from relaxscript.interpreter.vm.functions import find_function
from relaxscript.ir import ExternFunc, Function, Module, SymVar, TupleType, Type
from relaxscript.ir.tir import PrimFunc


class Leaf(NamedTuple):
    """A parameter, or an item of a tuple parameter, which is named like `params_0`."""

    name: str
    ty: Type
    param: Any
    position: int
    path: Path
    span: Span | None

    def item_of(self, value: Any) -> Any:
        """Its part of the parameter's value."""
        for index in self.path:
            if not isinstance(value, tuple | list) or index >= len(value):
                message = f"expected a tuple with an item {index} for the input `{self.param.name}`"
                raise fault("type-mismatch", message, self.span)
            value = value[index]
        return value


def runnable(module: Module, name: str) -> Function | PrimFunc:
    function = find_function(module, name)
    if isinstance(function, ExternFunc):
        raise fault("cannot-run", f"`{name}` is an extern function, which has no signature")
    return function


def entry_candidates(module: Module) -> list[str]:
    """`main`, or else the public Relax functions, or else the private ones, or else the kernels."""
    functions = {name: f for name, f in module.functions.items() if not isinstance(f, ExternFunc)}
    relax = {name: f for name, f in functions.items() if isinstance(f, Function)}
    public = [name for name, function in relax.items() if not function.private]
    return ["main"] if "main" in functions else public or list(relax or functions)


def main_function(module: Module) -> str | None:
    """The function to run when none is named, if that is clear."""
    candidates = entry_candidates(module)
    return candidates[0] if len(candidates) == 1 else None


def leaves_of(function: Function | PrimFunc) -> list[Leaf]:
    return [
        Leaf("_".join(map(str, (param.name, *path))), ty, param, position, path, param.span or function.span)
        for position, (param, whole) in enumerate(zip(function.params, function.ty.params or (), strict=True))
        for path, ty in _leaf_types(whole)
    ]


def _leaf_types(ty: Type, path: Path = ()) -> Iterator[tuple[Path, Type]]:
    if isinstance(ty, TupleType):
        for index, field in enumerate(ty.fields):
            yield from _leaf_types(field, (*path, index))
    else:
        yield path, ty


def assembled(function: Function | PrimFunc, items: Iterable[Any]) -> list[Any]:
    """The arguments of a function, from a value for each leaf."""
    remaining = iter(items)

    def value(ty: Type) -> Any:
        return tuple([value(field) for field in ty.fields]) if isinstance(ty, TupleType) else next(remaining)

    return [value(ty) for ty in function.ty.params or ()]


def scalar_variables(leaves: Iterable[Leaf]) -> list[SymVar]:
    """The symbolic dimensions and the scalar parameters, each once."""
    found = (var for leaf in leaves for var in (*leaf.ty.variables, leaf.param) if isinstance(var, SymVar))
    return list(dict.fromkeys(found))


def identifier(key: str) -> str:
    """The name of the input that a key such as `layers.0.weight` is for."""
    return re.sub(r"\W", "_", key)
