"""The first value of a candidate that goes wrong, as data and as a diagnostic."""

from typing import Any, NamedTuple

from relaxscript.debug.steps import Step, Value
from relaxscript.diagnostics import Diagnostic, Label

_SUSPECTS_SHOWN = 4


class Cause(NamedTuple):
    """A value of the candidate, B, that is wrong although the values that led to it are right."""

    found: Value
    # What the reference, A, has in its place.
    expected: Value
    # The index of the worst element in each, which differ if the layouts do. None if the shapes do not fit.
    element: tuple[int, ...] | None
    expected_element: tuple[int, ...] | None
    # How many elements are further off than rounding explains.
    wrong: int
    # Earlier values of B that A has nothing like, so that the fault may lie in one of them.
    suspects: tuple[Value, ...] = ()
    # Whether a replay has shown that the two values correspond.
    confirmed: bool = True
    # Inputs of the step that differ from those that A uses, as pairs of B's and A's.
    other_inputs: tuple[tuple[Value, Value], ...] = ()

    @property
    def step(self) -> Step:
        """B's step, with its `binding`, `function`, `kernel` and `inputs`."""
        assert self.found.step
        return self.found.step

    @property
    def kernel(self) -> str | None:
        return self.step.kernel

    @property
    def sure(self) -> bool:
        return self.confirmed and not self.suspects

    def diagnostic(self) -> Diagnostic:
        found, expected, kernel = self.found, self.expected, self.step.definition
        lead = "the first wrong value is" if self.sure else "the first value known to be wrong is"
        lead = lead if self.confirmed else "the first wrong value may be"
        message = f"{lead} {_described(found)}, where A has {_described(expected)}: {self._difference()}"
        message = f"`{self.step.function}`: {message}"
        labels = [(kernel.span if kernel else None, "the kernel"), (expected.span, "A's value")]
        for ours, theirs in self.other_inputs:
            labels += [(ours.span, "B uses this"), (theirs.span, "A uses this")]
        labels += [(value.span, "the fault may be here") for value in self.suspects[:_SUSPECTS_SHOWN]]
        marks = dict.fromkeys(Label(span, text) for span, text in labels if span)
        return Diagnostic("results-differ", message, self.step.span, tuple(marks), self._advice())

    def _difference(self) -> str:
        a, b = self.expected.array, self.found.array
        if self.element is None or self.expected_element is None:
            return f"A has {a.dtype} {a.shape}, B has {b.dtype} {b.shape}"
        there = f" at {list(self.expected_element)}" * (self.expected_element != self.element)
        return (
            f"{self.wrong:,} of {a.size:,} elements differ; the worst is at {list(self.element)}: "
            f"A has {a[self.expected_element]!s}{there}, B has {b[self.element]!s}"
        )

    def _advice(self) -> str:
        parts = [f"B uses {_named(ours)} where A uses {_named(theirs)}" for ours, theirs in self.other_inputs]
        if not self.confirmed:
            parts.append(
                "the two look like counterparts, but A's value in B's place made no later value right"
            )
        if self.suspects:
            more = len(self.suspects) - _SUSPECTS_SHOWN
            listed = ", ".join(map(_described, self.suspects[:_SUSPECTS_SHOWN]))
            listed += f" or {more:,} more" * (more > 0)
            parts.append(f"the fault may also lie in {listed}, which could not be checked against A")
        if not parts:
            where = "this kernel or its call" if self.step.definition else "this binding"
            parts.append(f"A has the same inputs, so the fault is in {where}")
        return "; ".join(parts)


def _named(value: Value) -> str:
    if value.name:
        return f"`{value.name}`"
    if value.step:
        return f"the result of `{value.step.operation}`"
    elements: Any = value.array
    return (
        f"the constant {elements.flat[0]!s}"
        if elements.size == 1
        else f"a constant of shape {elements.shape}"
    )


def _described(value: Value) -> str:
    if not (value.step and value.name):
        return _named(value)
    return f"`{value.name}` from {'kernel ' * bool(value.step.definition)}`{value.step.operation}`"
