"""The call graph of a module, and the walks over Relax bindings that analyses share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from relaxscript.ir import (
    Binding,
    Body,
    Expr,
    ExternFunc,
    Function,
    GlobalVar,
    If,
    MatchCast,
    Module,
    PrimOp,
    StringImm,
    Tuple,
)
from relaxscript.ir.traversal import walk

_T = TypeVar("_T", bound=Hashable)


def reachable(roots: Iterable[_T], edges: Mapping[_T, Iterable[_T]]) -> set[_T]:
    return closure(roots, lambda node: edges.get(node, ()))


def closure(roots: Iterable[_T], successors: Callable[[_T], Iterable[_T]]) -> set[_T]:
    """The roots, and all that can be reached from them."""
    found = set(roots)
    pending = list(found)
    while pending:
        for other in successors(pending.pop()):
            if other not in found:
                found.add(other)
                pending.append(other)
    return found


def all_bindings(body: Body) -> Iterator[Binding]:
    """The bindings of a body, each after those of the branches or the local function that it holds."""
    for block in body.blocks:
        for binding in block.bindings:
            value = without_cast(binding.value)
            if type(value) is If:
                yield from all_bindings(value.then)
                yield from all_bindings(value.otherwise)
            elif type(value) is Function:
                yield from all_bindings(value.body)
            yield binding


def relax_functions(module: Module) -> dict[str, Function]:
    return {name: function for name, function in module.functions.items() if isinstance(function, Function)}


def module_bindings(module: Module) -> list[Binding]:
    return [binding for each in relax_functions(module).values() for binding in all_bindings(each.body)]


def leaves(*values: Any) -> list[Any]:
    """These values with tuples flattened. Absent operands are left out."""
    found = []
    for value in values:
        if type(value) is Tuple:
            found += leaves(*value.fields)
        elif value is not None:
            found.append(value)
    return found


def without_cast(value: Expr) -> Expr:
    return value.value if type(value) is MatchCast else value


class CallGraph:
    def __init__(self, module: Module) -> None:
        self.module = module
        # The name of each public kernel, by the symbol under which a packed call finds it.
        self.exported: dict[str, str] = {
            function.attrs.get("global_symbol", name): name
            for name, function in module.functions.items()
            if not isinstance(function, Function | ExternFunc)
            and not function.private
            and isinstance(function.attrs.get("global_symbol", name), str)
        }

    def symbol(self, callee: Expr | None) -> str | None:
        """The name under which a callee is looked up when the program runs, if it is an extern function."""
        found = self.module.functions.get(callee.name) if isinstance(callee, GlobalVar) else callee
        return found.symbol if isinstance(found, ExternFunc) else None

    def target(self, callee: Expr | None) -> Any:
        """The Relax function or kernel of the module that a callee names, or else None."""
        if (symbol := self.symbol(callee)) is not None:
            return self.module[self.exported[symbol]] if symbol in self.exported else None
        return self.module.functions.get(callee.name) if isinstance(callee, GlobalVar) else None

    def references(self, root: Any) -> set[str]:
        """The functions of the module that a node mentions. Any string counts: a packed call may take it."""
        names: set[str] = set()
        for node in walk(root):
            if isinstance(node, GlobalVar):
                names.add(node.name)
            elif isinstance(node, ExternFunc | StringImm):
                names.add(node.symbol if isinstance(node, ExternFunc) else node.value)
            elif isinstance(node, PrimOp):
                names.update(arg for arg in node.args if isinstance(arg, str))
        names.update([self.exported[name] for name in names if name in self.exported])
        return {name for name in names if name in self.module}

    def reachable_from(self, roots: Iterable[str]) -> set[str]:
        """These functions, and all that they mention, directly or not."""
        return closure(roots, lambda name: self.references(self.module.functions.get(name)))

    def reachable_part(self, roots: Iterable[str]) -> Module:
        """The module without the functions that these do not reach."""
        kept = self.reachable_from(roots)
        return replace(self.module, functions={n: f for n, f in self.module.functions.items() if n in kept})

    def referenced(self) -> set[str]:
        """The functions that some other function mentions."""
        functions = self.module.functions.items()
        return {other for name, function in functions for other in self.references(function) - {name}}
