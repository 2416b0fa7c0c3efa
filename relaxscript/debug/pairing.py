"""Which functions of two modules are compared, and how the second gets the inputs of the first."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

from relaxscript.analysis.call_graph import CallGraph
from relaxscript.debug.program import Program
from relaxscript.interpreter import Interpreter
from relaxscript.interpreter.inputs import Inputs
from relaxscript.interpreter.inputs.signature import assembled, leaves_of, main_function
from relaxscript.interpreter.inputs.states import cache_kernels
from relaxscript.ir import ExternFunc, Function, Module, ShapeType

# What TVM's LiftTransformParams adds to a function's name, for the part that prepares its weights.
LIFTED = "_transform_params"


class Pair(NamedTuple):
    reference: str | None
    candidate: str | None
    # Whether it is a kernel that a Relax function calls, and so is tested even if it cannot run alone.
    called: bool = False


def public_functions(module: Module) -> list[str]:
    """The functions that a host can call, with the main one first."""
    names = [n for n, f in module.functions.items() if not isinstance(f, ExternFunc) and not f.private]
    return list(dict.fromkeys(filter(None, [main_function(module), *names])))


def called_kernels(module: Module) -> set[str]:
    """The public kernels that another function of the module calls."""
    kernels = {name for name in public_functions(module) if not isinstance(module[name], Function)}
    return kernels and kernels & CallGraph(module).referenced()


def pair_functions(reference: Module, candidate: Module) -> list[Pair]:
    """Public functions by name. Two main functions are a pair even under different names."""
    ours, theirs = public_functions(reference), public_functions(candidate)
    partners = {name: name for name in ours if name in theirs}
    a, b = main_function(reference), main_function(candidate)
    if a and b and a not in candidate and b not in reference and type(reference[a]) is type(candidate[b]):
        partners[a] = b
    called = called_kernels(reference)
    of_caches = cache_kernels(reference)
    pairs = [Pair(name, partners.get(name), name in called) for name in ours if name not in of_caches]
    used = {*partners.values(), *(name + LIFTED for name in partners.values()), *called_kernels(candidate)}
    return pairs + [Pair(None, name) for name in theirs if name not in used]


class Arguments:
    """Makes a candidate's arguments from the reference's inputs.

    They go by position, as a caller passes them, also where parameters were bundled into a tuple. If some
    were added or removed, they go by name, and `complete` supplies those that the reference lacks.
    """

    def __init__(
        self, reference: Program, candidate: Program, complete: Callable[..., Inputs], seed: int
    ) -> None:
        self._candidate, self._complete, self._seed = candidate, complete, seed
        self._interpreter = candidate.interpreter
        self._ours, self._theirs = leaves_of(reference.function), leaves_of(candidate.function)
        lifted = candidate.name + LIFTED
        self._lifted = lifted if lifted in candidate.module and lifted not in reference.module else None
        # The candidate's inputs that the reference lacks, and that were therefore generated at random.
        self.made_up: list[str] = []

    def __call__(self, inputs: dict[str, Any]) -> list[Any]:
        whole = list(inputs.values())
        items = [leaf.item_of(whole[leaf.position]) for leaf in self._ours]
        if self._lifted:
            items = self._with_prepared_weights(self._lifted, items)
        if len(items) == len(self._theirs):
            return assembled(self._candidate.function, items)
        given = {leaf.name: item for leaf, item in zip(self._ours, items, strict=False)}
        completed = self._complete(self._candidate, given)
        self.made_up = [leaf.name for leaf in completed.missing if not isinstance(leaf.ty, ShapeType)]
        return list(completed.draw(seed=self._seed + 1).values())

    def run_by(self, interpreter: Interpreter) -> "Arguments":
        """The same, with another interpreter of the candidate to prepare its weights."""
        other = copy(self)
        other._interpreter = interpreter
        return other

    def _with_prepared_weights(self, name: str, items: list[Any]) -> list[Any]:
        function: Any = self._candidate.module[name]
        first = len(items) - len(leaves_of(function))
        if first < 0:
            return items
        return [*items[:first], *self._interpreter[name](*assembled(function, items[first:]))]
