"""Two programs, with inputs on which they disagree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.program import input_arrays
from relaxscript.debug.reduction.shrinking import checked
from relaxscript.debug.tolerance import Tolerance, in_effect, varies
from relaxscript.debug.verdicts import Mismatch, Reference, Verdict
from relaxscript.diagnostics import Diagnostic
from relaxscript.interpreter.inputs.signature import runnable
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Module


@dataclass(frozen=True, eq=False)
class Draft:
    """The result of a cut, before it is type-checked and run."""

    a: Module
    b: Module
    # A's, in order.
    arguments: Sequence[Any]
    # Given the draft's run, whether the cut has added no difference of its own.
    is_faithful: Callable[[Disagreement], bool] = lambda found: True


class Disagreement(NamedTuple):
    a: Module
    b: Module
    # The name of the function in both.
    function: str
    inputs: dict[str, Any]
    # What `diff --run` reports: that results differ, or B's run-time error.
    fault: Diagnostic
    mismatch: Mismatch
    # The arguments of `Reference` that are not about inputs.
    options: Mapping[str, Any]

    @property
    def elements(self) -> int:
        return sum(array.size for array in input_arrays(self.inputs).values())

    @property
    def expected(self) -> Mapping[str, Array]:
        """A's outputs."""
        assert self.mismatch.trial.result
        return self.mismatch.trial.result.outputs

    def arguments_of_b(self) -> Sequence[Any]:
        return self.mismatch.arrange(self.inputs)

    def tolerance(self) -> Tolerance:
        """The tolerance in numbers, for the output that has the loosest."""
        given = Tolerance(self.options.get("rtol"), self.options.get("atol"))
        each = [in_effect(given, array) for array in self.expected.values()] or [(0.0, 0.0)]
        return Tolerance(*np.max(each, axis=0).tolist())

    def findings(self, path_a: str, path_b: str) -> list[Diagnostic]:
        """The errors of `diff --run`, with their places in files that hold the canonical texts."""
        a, b = checked(self.a, path_a), checked(self.b, path_b)
        verdict = _judged(a, b, self.function, list(self.inputs.values()), self.options)
        return [found for found in verdict.diagnostics if found.severity == "error"]

    def examined(self, draft: Draft) -> Disagreement | None:
        """The disagreement of a checked draft, if it has one."""
        options = {**self.options, "locate": False}
        verdict = _judged(draft.a, draft.b, self.function, draft.arguments, options)
        return disagreement_in(verdict, self.options) if verdict.mismatches else None


def disagreement_in(verdict: Verdict, options: Mapping[str, Any]) -> Disagreement:
    found = verdict.mismatches[0]
    a, b = found.reference, found.candidate
    return Disagreement(
        a.module, b.module, a.name, found.trial.inputs, verdict.diagnostics[0], found, options
    )


def _judged(a: Module, b: Module, function: str, arguments: Sequence[Any], options: Any) -> Verdict:
    names = (param.name for param in runnable(a, function).params)
    return Reference(a, given=dict(zip(names, arguments, strict=True)), **options).judge(b, function)


def tells(result: Array) -> bool:
    """Whether a result could reveal a change to the program: it is finite, and not one number throughout."""
    return bool(
        result.size and np.isfinite(result).all() and (varies(result) or (result.size == 1 and result.any()))
    )
