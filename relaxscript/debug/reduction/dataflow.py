"""A Relax function as a graph of values, any part of which can be made a function of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from relaxscript.analysis.effects import Effects, Writer
from relaxscript.debug.reduction.bindings import as_result, edited
from relaxscript.debug.reduction.functions import reachable_part, with_functions
from relaxscript.debug.sizes import dims_of
from relaxscript.debug.steps import Value
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import Interpreter, events, undefined, values
from relaxscript.ir import (
    ANY,
    Binding,
    Expr,
    Function,
    IntImm,
    MatchCast,
    Module,
    SymVar,
    TensorType,
    Tuple,
    Type,
    Var,
)
from relaxscript.ir.traversal import walk
from relaxscript.transform.graph.substitution import substitute

_RUNNING = ("externs", "explicit_barriers")


@dataclass(eq=False)
class Version:
    """What a variable holds from one binding on. A call that writes to a tensor starts a new version."""

    var: Var
    # None for a parameter.
    binding: Binding | None
    operands: Sequence[Version] = field(default=(), repr=False)
    # Its value in the run. None unless it is a parameter, or a tensor with every element defined.
    held: Any = field(default=None, repr=False)


class Input(NamedTuple):
    """A parameter of a part, and the versions that it stands for there."""

    name: str
    versions: Sequence[Version]
    held: Any


class Dataflow:
    """The versions of one run, in order. A branch, or a call of a Relax function, is one binding."""

    def __init__(self, module: Module, name: str, arguments: Sequence[Any], options: Any) -> None:
        function = module[name]
        assert isinstance(function, Function)
        self.module, self.function = module, function
        self.versions = [Version(p, None, (), arg) for p, arg in zip(function.params, arguments, strict=True)]
        self._last = {version.var: version for version in self.versions}
        self._made: dict[Binding, list[Version]] = {}
        self._link()
        self._run(arguments, {key: options[key] for key in _RUNNING if key in options})

    def _link(self) -> None:
        effects = Effects(self.module)
        # For each variable, those that are views of the same elements. Sharing only a storage does not count.
        views = {param: [param] for param in self.function.params}
        for binding in self.function.body.bindings:
            found = effects.of_value(binding.value)
            used = (node for node in dict.fromkeys(walk(binding.value)) if isinstance(node, Var))
            operands = [self._last[var] for var in used if var in self._last]
            writes = (var for var, writer in found.written().items() if writer != Writer.PURE_HOST)
            written = dict.fromkeys(view for var in writes for view in views.get(var, ()))
            made = self._made[binding] = [Version(binding.var, binding, operands)]
            made += [Version(var, binding, [*operands, self._last[var]]) for var in written]
            self.versions += made
            self._last |= {version.var: version for version in made}
            sources = [views[v] for v in found.sources if v in views and isinstance(v.ty, TensorType)]
            views[binding.var] = sources[0] if len(sources) == 1 else []
            views[binding.var].append(binding.var)

    def _run(self, arguments: Sequence[Any], options: Any) -> None:
        """Fill in each version's value. If the run fails, the later versions have none."""
        copies = list(map(values.copied, arguments))
        live: dict[Var, Any] = dict(zip(self.function.params, copies, strict=True))
        rewritten = {version.var for made in self._made.values() for version in made[1:]}

        def keep(binding: Binding, value: Any, seconds: float) -> None:
            if binding.var in rewritten:
                live[binding.var] = value
            for version in self._made.get(binding, ()):
                array = value if version.var is binding.var else live.get(version.var)
                if isinstance(array, np.ndarray) and not undefined.holes_in(array):
                    version.held = array.copy()

        with suppress(Error), events.recording():
            Interpreter(self.module, callback=keep, protect_inputs=False, **options)[self.function.name](
                *copies
            )

    def version_of(self, value: Value) -> Version | None:
        """The version that holds a recorded value. None if that was made inside a branch or a callee."""
        made = self._made.get(value.step.binding, ()) if value.step else ()
        return next(
            (
                version
                for version in made
                if version.held is not None and version.held.tobytes() == value.array.tobytes()
            ),
            None,
        )

    def results(self) -> list[Version | None]:
        """Each item of the result, or None for one that is no variable."""

        def items(value: Expr) -> Iterable[Version | None]:
            version = self._last.get(value) if isinstance(value, Var) else None
            made = version.binding.value if version and version.binding else value
            if isinstance(made, Tuple):
                return [item for each in made.fields for item in items(each)]
            return items(made) if made is not value and isinstance(made, Var) else [version]

        return list(items(self.function.body.result))

    def cone(
        self, ends: Iterable[Version], stop: Callable[[Version], bool]
    ) -> tuple[list[Version], list[Version]]:
        """The backward slice of `ends`: the versions inside it, and its inputs, which are parameters or
        satisfy `stop`.
        """
        needed, inner, leaves = set(ends), list[Version](), list[Version]()
        for version in reversed(self.versions):
            if version in needed and (version.binding is None or stop(version)):
                leaves.append(version)
            elif version in needed:
                inner.append(version)
                needed.update(version.operands)
        return inner[::-1], leaves[::-1]

    def overwritten(self, versions: Iterable[Version], by: Iterable[Version]) -> list[Version]:
        written = {made.var for each in by if each.binding for made in self._made[each.binding][1:]}
        return [version for version in versions if version.var in written]

    def part(self, ends: Sequence[Version], inputs: Sequence[Input]) -> Module:
        """A module that computes `ends`, and has a parameter for each input."""
        given = {version for each in inputs for version in each.versions}
        inner, leaves = self.cone(ends, given.__contains__)
        params = [Var(each.name, self._type_of(each)) for each in inputs]
        renamed = {
            v.var: p for p, each in zip(params, inputs, strict=True) for v in each.versions if v in leaves
        }
        if len(renamed) < len(leaves) or any(v.binding and v.binding.var in renamed for v in inner):
            raise fault("bad-argument", "a variable cannot be both a parameter and computed")
        kept = {version.binding for version in inner}
        result = as_result([end.var for end in ends])
        body = edited(self.function.body, lambda binding: [binding] * (binding in kept), result, nested=False)
        # A scalar parameter may be a dimension too, so it stays the variable that it is.
        scalars: dict[Var, Expr] = {new: old for old, new in renamed.items() if isinstance(old, SymVar)}
        params = [scalars.get(param, param) for param in params]  # type: ignore[misc]
        defined = {dim for param in params for dim in (param, *dims_of(param.ty))}
        defined.update(
            dim
            for v in inner
            if isinstance(v.binding and v.binding.value, MatchCast)
            for dim in dims_of(v.var.ty)
        )
        sizes: dict[Var, Expr] = {v: IntImm(n, v.dtype) for v, n in self.sizes().items() if v not in defined}
        fixed = {
            param: Var(param.name, ty)
            for param in params
            if (ty := substitute(param.ty, sizes)) is not param.ty
        }
        replaced = {old: fixed.get(new, new) for old, new in renamed.items() if new not in scalars}
        function = replace(
            self.function,
            params=tuple(fixed.get(param, param) for param in params),
            body=substitute(body, sizes | replaced),
            ret=ANY,
            attrs={key: value for key, value in self.function.attrs.items() if key != "num_input"},
            comments={},
            private=False,
        )
        return reachable_part(with_functions(self.module, function), [function.name])

    @staticmethod
    def _type_of(given: Input) -> Type:
        if given.versions:
            return given.versions[0].var.ty
        if not isinstance(given.held, np.ndarray):
            raise fault("bad-argument", "only one program uses this input, and it is no tensor")
        return TensorType(given.held.shape, given.held.dtype.name)

    def sizes(self) -> dict[SymVar, int]:
        found: dict[SymVar, int] = {}
        for version in self.versions:
            shape = version.held if isinstance(version.held, tuple) else getattr(version.held, "shape", ())
            found |= {
                d: n for d, n in zip(dims_of(version.var.ty), shape, strict=False) if isinstance(d, SymVar)
            }
        return found
