"""Inputs that are a paged cache or a recurrent state.

Such an object holds the kernels of one module, so it cannot be drawn, stored or given to another module.
A *step array* stands for it, with a row for each sequence: how many tokens it has, and how many the call
adds. A function that is given one makes the object with its module's own function, the *maker*.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from relaxscript import limits
from relaxscript.analysis.call_graph import CallGraph, all_bindings, reachable, without_cast
from relaxscript.diagnostics import fault
from relaxscript.interpreter.inputs.sampling import Style
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import ANY, Function, Module, ShapeType, StringImm, SymVar, Var
from relaxscript.ir.traversal import walk
from relaxscript.ops.calling import call_site

# TVM's kernels are written for pages of this many tokens.
_PAGE_SIZE = 16
_HISTORY = 2
_MOST_TOKENS = 2**20
# Past lengths that test the edges: in the second page, at a page's end, empty, past a GPU tile, just short of
# a page.
_PAST_LENGTHS = (21, 16, 0, 67, 15)
PAGED, RECURRENT = "vm.builtin.paged_attention_kv_cache_create", "vm.builtin.rnn_state_create"
_PLACEHOLDERS = {f"{PAGED}_reduced": PAGED, "mlc.create_paged_kv_cache_generic": PAGED}


def state_parameters(module: Module, function: Any) -> dict[int, str]:
    """For the position of each parameter that is a state, the builtin that makes such states."""
    if not isinstance(function, Function) or all(param.ty is not ANY for param in function.params):
        return {}
    from relaxscript.interpreter.runtime.language_models import USERS

    calls, found = CallGraph(module), dict[int, str]()
    # For each variable, those that it may have its value from.
    sources: dict[Any, list[Any]] = {}
    used: dict[str, list[Any]] = {maker: [] for maker in USERS}
    for name in calls.reachable_from([function.name]):
        each = module.functions.get(name)
        for binding in all_bindings(each.body) if isinstance(each, Function) else ():
            value = without_cast(binding.value)
            if isinstance(value, Var):
                sources[binding.var] = [value]
            elif site := call_site(value):
                callee = calls.target(site.callee)
                for position, param in enumerate(callee.params if isinstance(callee, Function) else ()):
                    sources.setdefault(param, []).append(site.argument(position))
                for maker, users in USERS.items():
                    used[maker] += [site.argument(0)] * (calls.symbol(site.callee) in users)
    for maker, arguments in used.items():
        states = reachable(arguments, sources)
        found |= {position: maker for position, param in enumerate(function.params) if param in states}
    return found


def makers(module: Module) -> dict[str, str]:
    """The functions that make a state from sizes alone, each with the builtin that it calls for that."""
    found, calls = {}, None
    for name, function in module.functions.items():
        if not isinstance(function, Function) or function.ret is not ANY:
            continue
        if all(isinstance(param.ty, ShapeType) or isinstance(param, SymVar) for param in function.params):
            calls = calls or CallGraph(module)
            sites = (call_site(without_cast(binding.value)) for binding in all_bindings(function.body))
            symbols = {calls.symbol(site.callee) for site in sites if site}
            for symbol in symbols & {PAGED, RECURRENT, *_PLACEHOLDERS}:
                found[name] = str(symbol)
    return found


def cache_kernels(module: Module) -> set[str]:
    """The kernels that only a cache calls.

    They need real page tables, so they cannot run on random inputs.
    """
    used = (name for maker in makers(module) for name in CallGraph(module).references(module[maker]))
    return {name for name in used if not isinstance(module[name], Function)}


def maker_for(module: Module, builtin: str, parameter: Var) -> Any:
    found = [
        module[name] for name, used in makers(module).items() if _PLACEHOLDERS.get(used, used) == builtin
    ]
    if not found:
        message = (
            f'the input `{parameter.name}` cannot be made up: no function returns what "{builtin}" makes'
        )
        raise fault("missing-input", message, parameter.span)
    # MLC-LLM gives a module a second maker, whose kernels are in a CUDA library.
    return min(
        found, key=lambda f: any(isinstance(n, StringImm) and n.value == "flashinfer" for n in walk(f))
    )


def maker_arguments(maker: Function, builtin: str, sequences: int = 4, tokens: int = 512) -> list[Any]:
    """Arguments in MLC-LLM's order, for room for so many sequences and tokens."""
    capacity = tokens + _PAGE_SIZE * sequences
    sizes = (sequences, _HISTORY) if builtin == RECURRENT else (sequences, capacity, tokens, _PAGE_SIZE, 0)
    lengths = [len(getattr(param.ty, "values", None) or [0]) for param in maker.params]
    if sum(lengths) > len(sizes):
        raise fault("missing-input", f"`{maker.name}` takes sizes that cannot be made up", maker.span)
    remaining, arguments = iter(sizes), list[Any]()
    for param in maker.params:
        stated = getattr(param.ty, "values", None) or [None]
        shape = tuple(dim if type(dim) is int else size for dim, size in zip(stated, remaining, strict=False))
        arguments.append(shape if isinstance(param.ty, ShapeType) else shape[0])
    return arguments


def maker_sizes(maker: Any, builtin: str) -> dict[Any, int]:
    """Values for the variables in a maker's signature. Random ones would not suit its kernels."""
    found: dict[Any, int] = {}
    for param, value in zip(maker.params, maker_arguments(maker, builtin), strict=True):
        is_shape = isinstance(param.ty, ShapeType)
        pairs = zip(param.ty.values or (), value, strict=False) if is_shape else [(param, value)]
        found |= {var: size for var, size in pairs if isinstance(var, SymVar)}
    return found


def made_up_step(inputs: Sequence[Any], seed: int, style: Style) -> Array:
    """The step for a function's other inputs. The first tensor is taken for tokens or their embeddings."""
    first = next((value for value in inputs if isinstance(value, np.ndarray)), np.zeros(1, int))
    axes = first.shape if first.dtype.kind in "iu" else first.shape[:-1]
    sequences, length = (1, *axes[:2])[-2:] if axes else (1, 1)
    if not math.prod(axes):
        raise fault(
            "shape-mismatch", f"a step needs a token, but the first input has the shape {first.shape}"
        )
    variant = seed + style.draw + 3 * (style.integers == "bits") + (length == _PAGE_SIZE)
    pasts = np.resize(np.roll(_PAST_LENGTHS, -variant % len(_PAST_LENGTHS)), sequences)
    return np.stack([pasts, np.full(sequences, length)], axis=1)


class StateInputs:
    """Makes the states that step arrays stand for. `find` gives a function of the module by its name."""

    def __init__(self, module: Module, function: Any, find: Callable[[str], Callable[..., Any]]) -> None:
        self._module, self._function, self._find = module, function, find
        self._builtins = state_parameters(module, function)

    def prepared(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            self._state(i, value) if i in self._builtins and isinstance(value, np.ndarray) else value
            for i, value in enumerate(inputs)
        )

    def _state(self, position: int, step: Array) -> Any:
        from relaxscript.interpreter.runtime import made_up

        builtin, parameter = self._builtins[position], self._function.params[position]
        if step.shape[1:] != (2,) or step.dtype.kind not in "iu" or not step.size or (step < (0, 1)).any():
            message = f"expected for `{parameter.name}` a state, or rows of past and new tokens"
            hint = "[[20, 1]] is one sequence of 20 tokens, to which the call adds 1"
            raise fault("bad-argument", message, parameter.span, help=hint)
        maker, (pasts, lengths) = maker_for(self._module, builtin, parameter), step.T.tolist()
        if sum(pasts) + sum(lengths) > _MOST_TOKENS:
            raise limits.exceeded("the number of made-up tokens", _MOST_TOKENS, parameter.span)
        sizes = maker_arguments(maker, builtin, len(pasts), sum(pasts) + sum(lengths))
        state = self._find(maker.name)(*sizes)
        made_up.begin(state, pasts, lengths)
        return state
