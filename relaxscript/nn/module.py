"""Models, and the containers of their parts."""

from __future__ import annotations

from collections import UserDict, UserList
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, TypeVar

from relaxscript import ir
from relaxscript.diagnostics import fault
from relaxscript.nn import exporting
from relaxscript.nn.effects import Effect, IOEffect
from relaxscript.nn.parameter import Parameter

_T = TypeVar("_T")
# The modules whose `to` is under way. Subclasses override `to`, so this cannot be passed down.
_converting: set[int] = set()


class Module:
    """A model or a layer. Its parameters are those in its attributes, and in theirs."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not hasattr(self, "forward"):
            raise fault("undefined-function", f"{type(self).__name__} has no method `forward`")
        return self.forward(*args, **keywords)

    def _members(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def _find(self, kind: Any, prefix: str, outer: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
        outer = (*outer, id(self))
        for name, member in self._members():
            if isinstance(member, kind):
                yield f"{prefix}{name}", member
            elif isinstance(member, Module) and id(member) not in outer:  # A layer may refer to its model.
                yield from member._find(kind, f"{prefix}{name}.", outer)

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        """Each parameter under its path, such as `layers.0.weight`."""
        return self._find(Parameter, prefix)

    def parameters(self) -> Iterator[Parameter]:
        return (param for _, param in self.named_parameters())

    def state_dict(self, *, prefix: str = "") -> dict[str, Parameter]:
        return dict(self.named_parameters(prefix))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Set each parameter's `data` from an array or another parameter, or on a fault set none.

        Gives the names that are missing and those that are unexpected; with `strict`, either is a fault.
        """
        own = self.state_dict()
        missing = [name for name in own if name not in state_dict]
        unexpected = [name for name in state_dict if name not in own]
        if strict and (missing or unexpected):
            raise fault("bad-argument", f"the state does not fit: missing {missing}, unexpected {unexpected}")
        arrays = {
            name: own[name].checked(value.data if isinstance(value, Parameter) else value, f"`{name}`")
            for name, value in state_dict.items()
            if name in own
        }
        for name, array in arrays.items():
            own[name].data = array
        return missing, unexpected

    def to(self, dtype: str | None = None) -> Self:
        """Give the parameters another dtype, in place."""
        _converting.add(id(self))
        try:
            for _, member in self._members():
                converts = isinstance(member, Module | Parameter | Effect) and hasattr(member, "to")
                if converts and id(member) not in _converting:
                    member.to(dtype)
        finally:
            _converting.discard(id(self))
        if dtype is not None and isinstance(vars(self).get("dtype"), str):
            vars(self)["dtype"] = dtype
        return self

    def export(
        self, spec: Mapping[str, Mapping[str, Any]], debug: bool = False
    ) -> tuple[ir.Module, list[tuple[str, Parameter]]]:
        """A module with a function for each method in `spec`, and the parameters that follow their inputs.

        With `debug`, each function also takes the effect `_io`, and returns `(result, (_io,))`.
        """
        params = list(self.named_parameters())
        effects = [*([("_io", IOEffect())] if debug else []), *self._find(Effect, "")]
        return exporting.export(self, spec, params, effects), params

    export_tvm = export


class _List(Module, UserList[_T]):
    def _members(self) -> Iterable[tuple[Any, Any]]:
        yield from enumerate(self.data)
        yield from super()._members()


class _Dict(Module, UserDict[str, _T]):
    def _members(self) -> Iterable[tuple[Any, Any]]:
        yield from self.data.items()
        yield from super()._members()

    def keys(self) -> KeysView[str]:
        return self.data.keys()

    def values(self) -> ValuesView[_T]:
        return self.data.values()

    def items(self) -> ItemsView[str, _T]:
        return self.data.items()

    def clear(self) -> None:
        self.data.clear()


class ModuleList(_List[Module]):
    """Layers in a list. Calling it calls each on the result of the one before."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class ModuleDict(_Dict[Module]):
    """Layers by name. As in TVM, a loop over it gives the layers."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data.values())


class ParameterList(_List[Parameter]):
    """Parameters in a list."""


class ParameterDict(_Dict[Parameter]):
    """Parameters by name."""
