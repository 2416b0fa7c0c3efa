"""Structural equality, from the roles that fields declare, with the path to the first difference."""

from __future__ import annotations

import math
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from relaxscript.ir import (
    ExternFunc,
    GlobalVar,
    IntImm,
    Module,
    Node,
    PrimExpr,
    SymVar,
    Type,
    Var,
    Variable,
    subtyping,
)
from relaxscript.ir.arith import dims
from relaxscript.ir.node import roles
from relaxscript.ir.sizes import sizes_of
from relaxscript.ir.traversal import rewrite, variables_in, walk


class Step(NamedTuple):
    """A field's name, an index or a key, and what the two sides have there."""

    key: str | int
    left: Any
    right: Any


class Absent:
    def __repr__(self) -> str:
        return "nothing"


ABSENT = Absent()
# The steps from the first difference up to the roots. It is empty if the roots themselves differ.
Path = list[Step]


def lone_private_name(module: Module) -> str | None:
    """The name of a module's only function, if it is private. Such a name does not count in equality."""
    if len(module.functions) != 1:
        return None
    ((name, function),) = module.functions.items()
    return name if getattr(function, "private", False) else None


def named_by_symbol(module: Module) -> Module:
    """Name a module's only function after its `global_symbol`, as TVM does when it prints one function."""
    if len(module.functions) != 1:
        return module
    (function,) = module.functions.values()
    if isinstance(function, ExternFunc) or "global_symbol" not in function.attrs:
        return module
    attrs = dict(function.attrs)
    symbol = str(attrs.pop("global_symbol"))
    renamed = replace(function, name=symbol, attrs=attrs)
    if any(isinstance(node, GlobalVar) for node in walk(renamed)):  # It calls itself.
        renamed = rewrite(
            renamed, lambda node: replace(node, name=symbol) if type(node) is GlobalVar else None
        )
    return replace(module, functions={symbol: renamed})


def first_difference(left: Any, right: Any, renamed: dict[str, str] | None = None) -> Path | None:
    """The path to the first difference, or None if the two are structurally equal.

    Between two functions, `renamed` gives the right side's names for the functions that the left one calls.
    """
    if isinstance(left, Module) and isinstance(right, Module):
        return _modules(named_by_symbol(left), named_by_symbol(right))
    return _compare(left, right, renamed)


def _compare(left: Any, right: Any, renamed: dict[str, str] | None = None) -> Path | None:
    # Dimensions are compared in the variables of the right side.
    with dims.assuming(sizes_of(right)):
        return Matcher(renamed).same(left, right)


def _modules(left: Module, right: Module) -> Path | None:
    a, b = lone_private_name(left), lone_private_name(right)
    renamed = {a: b} if a and b else {}
    for name in {**left.functions, **({} if renamed else right.functions)}:
        x, y = left.functions.get(name, ABSENT), right.functions.get(renamed.get(name, name), ABSENT)
        if (path := _compare(x, y, renamed)) is not None:
            return [*path, Step(name, x, y), Step("functions", left.functions, right.functions)]
    for field in ("attrs", "global_infos"):
        x, y = getattr(left, field), getattr(right, field)
        if (path := _compare(x, y)) is not None:
            return [*path, Step(field, x, y)]
    return None


class Matcher:
    """Compares two functions, pairing each variable of one with one of the other."""

    def __init__(self, renamed: dict[str, str] | None = None) -> None:
        self.renamed = renamed or {}
        self.forward: dict[Any, Any] = {}
        self.backward: dict[Any, Any] = {}
        # The variables that were paired at their first use, such as dimensions, which have no binder.
        self.unbound: set[Variable] = set()
        self.equal_types: set[tuple[Type, Type]] = set()

    def same(self, a: Any, b: Any) -> Path | None:
        """The path to the first difference, or None if the two are equal."""
        kind = type(a)
        if kind is not type(b):
            return []
        how, parts, names, binders = _KINDS[kind]
        if how is _NODE or how is _SEQUENCE:
            left, right = (a, b) if how is _SEQUENCE else (parts(a), parts(b))
            forward, index = self.forward, -1
            # Most parts are leaves. Comparing those inline saves a call each.
            for x, y in zip(left, right):  # noqa: B905 (a keyword doubles the cost of zip)
                index += 1
                inner = type(x)
                if x is y and inner in _LEAF_TYPES:
                    continue
                if binders and index in binders:
                    path = self.bind(x, y)
                elif (inner in _VARIABLES and forward.get(x) is y) or (
                    inner is IntImm and type(y) is IntImm and x.value == y.value and x.dtype == y.dtype
                ):
                    continue
                else:
                    path = self.same(x, y)
                if path is not None:
                    path.append(Step(names[index] if names else index, x, y))
                    return path
            return None if len(left) == len(right) else [_first_extra_item(a, b)]
        if how is _VARIABLE:
            return None if self.forward.get(a) is b else self._pair_free(a, b)
        if how is _PLAIN:
            return None if a == b else []
        if how is _TYPE:
            return None if (a is b and not a.variables) or (a, b) in self.equal_types else self._types(a, b)
        if kind is float:
            return (
                None if (a == b and math.copysign(1, a) == math.copysign(1, b)) or (a != a and b != b) else []
            )
        if kind is GlobalVar:
            return None if self.renamed.get(a.name, a.name) == b.name else []
        for key in sorted({*a, *b}):
            x, y = a.get(key, ABSENT), b.get(key, ABSENT)
            if (path := self.same(x, y)) is not None:
                return [*path, Step(key, x, y)]
        return None

    def bind(self, a: Any, b: Any) -> Path | None:
        if type(a) is not type(b):
            return []
        if a is None:
            return None
        if type(a) is tuple:
            if a and isinstance(a[0], Var):
                self._pair_dimensions(
                    [getattr(x, "ty", None) for x in a], [getattr(y, "ty", None) for y in b]
                )
            for index, (x, y) in enumerate(zip(a, b, strict=False)):
                if (path := self.bind(x, y)) is not None:
                    return [*path, Step(index, x, y)]
            return None if len(a) == len(b) else [_first_extra_item(a, b)]
        if self.unbound and (a in self.unbound or self.backward.get(b) in self.unbound):
            return self.same(a, b)
        return self._pair(a, b)

    def _pair(self, a: Variable, b: Variable) -> Path | None:
        if b in self.backward:  # `b` is being redefined, so its earlier partner no longer matches it.
            self.forward[self.backward[b]] = None
        self.forward[a], self.backward[b] = b, a
        _, parts, names, _ = _KINDS[type(a)]
        left, right = parts(a), parts(b)
        if type(a) is SymVar and left == right:
            return None
        path = self.same(left, right)
        return path and [*path[:-1], path[-1]._replace(key=names[int(path[-1].key)])]

    def _pair_free(self, a: Variable, b: Variable) -> Path | None:
        if a in self.forward or b in self.backward:
            return []
        self.unbound.add(a)
        return self._pair(a, b)

    def _pair_dimensions(self, left: list[Any], right: list[Any]) -> None:
        """First pair the variables that are whole dimensions, since `n * 2` may come before `n`."""
        if any(isinstance(ty, Type) and ty.variables for ty in left):
            for a, b in subtyping.match_variables(left, right).items():
                if type(a) is type(b) is SymVar and a.ty is b.ty:
                    self._pair_free(a, b)

    def _types(self, a: Type, b: Type) -> Path | None:
        self._pair_dimensions([a], [b])
        for name, _ in roles(type(a)):
            x, y = getattr(a, name), getattr(b, name)
            dimensions = name in ("shape", "values") and type(x) is type(y) is tuple and len(x) == len(y)
            if (path := self._dimensions(x, y) if dimensions else self.same(x, y)) is not None:
                return [*path, Step(name, x, y)]
        self.equal_types.add((a, b))
        return None

    def _dimensions(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Path | None:
        for index, (a, b) in enumerate(zip(left, right, strict=True)):
            if self.same(a, b) is not None and not self._same_value(a, b):
                return [Step(index, a, b)]
        return None

    def _same_value(self, a: Any, b: Any) -> bool:
        if not isinstance(a, PrimExpr):
            return dims.equal(a, b)
        partners = {var: self.forward[var] for var in variables_in(a) if self.forward.get(var)}
        return dims.equal(dims.substitute(a, partners), b)


def _first_extra_item(a: tuple[Any, ...], b: tuple[Any, ...]) -> Step:
    index = min(len(a), len(b))
    return Step(index, *(side[index] if len(side) > index else ABSENT for side in (a, b)))


_NODE, _VARIABLE, _TYPE, _SEQUENCE, _PLAIN, _SPECIAL = range(6)
_LEAF_TYPES = frozenset((str, int, bool, type(None)))
_VARIABLES: set[type] = set()


class _Kinds(dict[type, tuple[int, Any, tuple[str, ...], frozenset[int]]]):
    """A cache by class of: how to compare it, a getter of its fields, their names, the binders' indices."""

    def __missing__(self, kind: type) -> tuple[int, Any, tuple[str, ...], frozenset[int]]:
        bases = {tuple: _SEQUENCE, list: _SEQUENCE, float: _SPECIAL, dict: _SPECIAL, GlobalVar: _SPECIAL}
        bases |= {Variable: _VARIABLE, Type: _TYPE, Node: _NODE, object: _PLAIN}
        how = next(how for base, how in bases.items() if issubclass(kind, base))
        fields = roles(kind) if how in (_NODE, _VARIABLE) else ()
        names = tuple(name for name, _ in fields)
        parts = (
            attrgetter(*names) if len(names) > 1 else lambda node: (getattr(node, names[0]),) if names else ()
        )
        if how is _VARIABLE:
            _VARIABLES.add(kind)
        self[kind] = how, parts, names, frozenset(index for index, (_, binder) in enumerate(fields) if binder)
        return self[kind]


_KINDS = _Kinds()
