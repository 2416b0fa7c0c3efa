"""Sets of inputs for one function of the reference, and its results on them."""

import math
from typing import Any, NamedTuple

from relaxscript.analysis.call_graph import all_bindings
from relaxscript.debug.program import Observation, Program
from relaxscript.debug.sizes import Sizes, element_count
from relaxscript.diagnostics import Diagnostic, Error
from relaxscript.interpreter.inputs import Inputs
from relaxscript.interpreter.inputs.sampling import Style
from relaxscript.ir import Function, TensorType, dtypes

# Costs are counted in tensor elements, not in seconds, so that a verdict is the same on every machine.
_CHEAP = 2**19
_EXTRA_FOR_SIZES = 2**24
# The longest step for a model with a cache. Its cost is quadratic, and the types do not show it.
_LONGEST_STEP = 48
_INTEGERS = {
    "whole": "integers over their whole range",
    "small": "small integers",
    "bits": "integers 0 and 1",
    "counts": "integers from 1 to 4",
}


class Trial(NamedTuple):
    """One set of inputs, and what the reference did with it: a `result` or an `error`."""

    sizes: Sizes
    style: Style
    # The sizes and the kind of values, in words.
    description: str
    inputs: dict[str, Any]
    result: Observation | None
    error: Diagnostic | None


class Trials:
    """The runs of one function of the reference. Each is made once, for any number of candidates."""

    def __init__(self, program: Program, inputs: Inputs, seed: int) -> None:
        self.program, self.inputs, self._seed = program, inputs, seed
        self._trials: dict[tuple[Sizes, Style], Trial] = {}
        self._costs: dict[Sizes, int] = {}

    def run(self, sizes: Sizes, style: Style) -> Trial:
        if (sizes, style) not in self._trials:
            inputs, result, error = {}, None, None
            try:
                inputs = self.inputs.draw(sizes, self._seed, style)
                result = self.program.observe(inputs)
            except Error as failure:
                error = failure.diagnostics[0]
            self._trials[sizes, style] = Trial(
                sizes, style, self._describe(sizes, style), inputs, result, error
            )
        return self._trials[sizes, style]

    def cost(self, sizes: Sizes) -> int:
        if sizes not in self._costs:
            function = self.program.function
            bindings = all_bindings(function.body) if isinstance(function, Function) else ()
            sampler = self.inputs.sampler(sizes)
            given = sum(
                math.prod(sampler.shape(leaf.ty))
                for leaf in self.inputs.leaves
                if isinstance(leaf.ty, TensorType)
            )
            self._costs[sizes] = given + element_count((b.var.ty for b in bindings), sampler.size)
        return self._costs[sizes]

    def is_cheap(self, sizes: Sizes) -> bool:
        """Whether a run is cheap enough to repeat many times."""
        return not self.inputs.states and self.cost(sizes) <= _CHEAP

    def is_affordable(self, sizes: Sizes, slowdown: int) -> bool:
        if self.inputs.states and max(sizes, default=0) > _LONGEST_STEP:
            return False
        return self.cost(sizes) <= self.cost((1,) * len(sizes)) + _EXTRA_FOR_SIZES // slowdown

    def describe_sizes(self, sizes: Sizes) -> str:
        names = (getattr(key, "name", None) or f"unstated axis {key}" for key in self.inputs.free_sizes)
        return ", ".join(f"{name} = {size}" for name, size in zip(names, sizes, strict=True))

    def _describe(self, sizes: Sizes, style: Style) -> str:
        kinds = {dtypes.info(dtype).kind for dtype, _ in self.inputs.free_values}
        words = [self.describe_sizes(sizes)]
        if style.float_centre is not None:
            words.append(f"values around {style.float_centre:g}")
        elif style.integer_centre is not None:
            words.append(f"integers around {style.integer_centre}")
        elif style.floats != "normal":
            words.append("whole numbers" if style.floats == "rounded" else "NaN and infinities")
        elif style.sign:
            words.append("positive or true values" if style.sign > 0 else "negative or false values")
        else:
            words.append(f"floats scaled by {style.scale:g}" * (style.scale != 1 and "float" in kinds))
            words.append(_INTEGERS[style.integers] * bool(kinds & {"int", "uint"}))
        words.append(f"draw {style.draw + 1}" * bool(style.draw))
        return ", ".join(filter(None, words)) or (
            "random inputs" if self.inputs.missing else "the given inputs"
        )
