"""Cuts of whole functions, of their parameters, and of attributes."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from relaxscript.analysis.call_graph import CallGraph
from relaxscript.debug.reduction.shrinking import Cut
from relaxscript.ir import ExternFunc, Module
from relaxscript.ir.traversal import walk


def uncalled(module: Module) -> list[str]:
    """The functions that no other mentions. Only their signatures are free to change."""
    called = CallGraph(module).referenced()
    return [name for name in module if name not in called]


def reachable_part(module: Module, roots: Iterable[str]) -> Module:
    return CallGraph(module).reachable_part(roots)


def with_functions(module: Module, *functions: Any) -> Module:
    return replace(module, functions={**module.functions, **{each.name: each for each in functions}})


def with_params(function: Any, params: Iterable[Any]) -> Any:
    """The function with other parameters.

    `num_input`, the count of those that are not weights, is updated.
    """
    params, attrs = tuple(params), dict(function.attrs)
    if isinstance(count := getattr(attrs.get("num_input"), "value", attrs.get("num_input")), int):
        weights = set(function.params[count:])
        params = tuple(sorted(params, key=weights.__contains__))
        attrs["num_input"] = sum(param not in weights for param in params)
    comments = {key: found for key, found in function.comments.items() if isinstance(key, str)}
    return replace(function, params=params, attrs=attrs, comments=comments)


def unused_params(function: Any) -> list[Any]:
    used = set(walk(function.body))
    return [param for param in function.params if param not in used]


def _remove_functions(module: Module, names: Collection[str]) -> Module:
    return reachable_part(module, (name for name in uncalled(module) if name not in names))


def _called(module: Module) -> list[str]:
    roots = uncalled(module)
    return [name for name in module if name not in roots and not isinstance(module[name], ExternFunc)]


def _keep_only(module: Module, dropped: Collection[str]) -> Module:
    """Remove the callers, and make public what they called, so that a compiler still builds it."""
    kept: list[Any] = [module[name] for name in _called(module) if name not in dropped]
    module = reachable_part(module, (function.name for function in kept))
    roots = [function for function in kept if function.name in uncalled(module)]
    return with_functions(module, *(replace(function, private=False) for function in roots))


def _all_unused_params(module: Module) -> list[Any]:
    functions = (module[name] for name in uncalled(module))
    return [param for f in functions if not isinstance(f, ExternFunc) for param in unused_params(f)]


def _remove_params(module: Module, params: Collection[Any]) -> Module:
    functions = (f for f in module.functions.values() if not isinstance(f, ExternFunc))
    changed = (f for f in functions if any(param in params for param in f.params))
    return with_functions(
        module, *(with_params(f, (p for p in f.params if p not in params)) for f in changed)
    )


def _attributes(module: Module) -> list[tuple[Any, str]]:
    holders = (module, *module.functions.values())
    return [(holder, key) for holder in holders for key in getattr(holder, "attrs", ())]


def _remove_attributes(module: Module, sites: Collection[tuple[Any, str]]) -> Module:
    def stripped(holder: Any) -> Any:
        return replace(holder, attrs={k: v for k, v in holder.attrs.items() if (holder, k) not in sites})

    functions = (f for f in module.functions.values() if not isinstance(f, ExternFunc))
    return with_functions(stripped(module), *map(stripped, functions))


FUNCTIONS = Cut("functions", uncalled, _remove_functions)
# The extra site stands for cutting the callers alone.
CALLERS = Cut[Module]("callers", lambda module: [*_called(module), ""], _keep_only)
PARAMETERS = Cut("parameters", _all_unused_params, _remove_params)
ATTRIBUTES = Cut("attributes", _attributes, _remove_attributes)
