"""The one place that calls isl, which decides linear formulas over the integers exactly."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from relaxscript import limits
from relaxscript.analysis.proofs.forms import names_in

Point = dict[str, int]
_TOO_MUCH_WORK = "the solver's limit on work was reached"


class Undecided(Exception):
    """The question was not answered. The message says why."""


class SolverMissing(Undecided):
    pass


@cache
def _isl() -> Any:
    try:
        import islpy
    except ImportError:
        return None
    return islpy


class Solver:
    """Works with sets of named integers, and caches its answers.

    Each name is a parameter to isl, which aligns parameters by name. Work is limited in isl's own steps and
    not in seconds, so a verdict is the same on every machine.
    """

    def __init__(self) -> None:
        self._context: Any = None
        self._sets: dict[str, Any] = {}
        self._remainders: dict[tuple[str, tuple[str, ...]], Any] = {}
        self._questions_left = limits.SOLVER_QUESTIONS_A_MODULE
        self._kernel_questions_left = 0

    def start_kernel(self) -> None:
        self._kernel_questions_left = limits.SOLVER_QUESTIONS_A_KERNEL

    @contextmanager
    def _question(self) -> Iterator[None]:
        isl = _isl()
        if isl is None:
            raise SolverMissing("islpy is not installed")
        if min(self._questions_left, self._kernel_questions_left) <= 0:
            raise Undecided(_TOO_MUCH_WORK)
        if self._context is None:
            self._context = isl.Context()
            self._context.set_max_operations(limits.SOLVER_STEPS_A_QUESTION)
        self._context.reset_operations()
        cost = 1
        try:
            yield
        except isl.Error:
            cost = limits.SOLVER_QUESTIONS_A_KERNEL // 4
            raise Undecided(_TOO_MUCH_WORK) from None
        finally:
            self._context.reset_operations()
            self._questions_left -= cost
            self._kernel_questions_left -= cost

    def _parse(self, formula: str, hidden: Collection[str] = ()) -> Any:
        if len(names_in(formula)) > limits.SOLVER_VARIABLES:
            raise Undecided(_TOO_MUCH_WORK)
        named = sorted(names_in(formula).difference(hidden))
        text = f"[{', '.join(named)}] -> {{ [{', '.join(hidden)}] : {formula} }}"
        return _isl().Set.read_from_str(self._context, text).params()

    def _projected(self, formula: str) -> Any:
        """The formula's solutions, with the other access's variables existentially quantified."""
        if formula not in self._sets:
            hidden = sorted(name for name in names_in(formula) if name[0] == "x")
            self._sets[formula] = self._parse(formula, hidden).detect_equalities().compute_divs().coalesce()
        return self._sets[formula]

    def solutions(self, formula: str, excluding: Sequence[str] = ()) -> Any:
        """The set that meets the formula and none of `excluding`, or None if it is empty."""
        key = formula, tuple(excluding)
        if key not in self._remainders:
            with self._question():
                found = self._parse(formula)
                for other in excluding:
                    if found.is_empty():
                        break
                    found = found.subtract(self._projected(other))
                self._remainders[key] = None if found.is_empty() else found
        return self._remainders[key]

    def restricted(self, solutions: Any, formula: str) -> Any:
        with self._question():
            found = solutions.intersect(self._parse(formula))
            return None if found.is_empty() else found

    def deciding(self, solutions: Any, given: str, names: Collection[str]) -> set[str]:
        """Which of `names` affect whether there is a solution, assuming `given`."""
        parameter = _isl().dim_type.param
        with self._question():
            found = _only(solutions, names).compute_divs().coalesce()
            context = _only(self._parse(given), names)
            if context.is_subset(found):
                return set()
            for name in names:
                # A size is irrelevant if projecting it out adds no solution that the context allows.
                wider = _only(found, set(found.get_var_names(parameter)) - {name})
                if wider.intersect(context).is_subset(found):
                    found = wider
            return set(found.get_var_names(parameter))

    def least(self, solutions: Any, order: Sequence[str] = (), greatest: Collection[str] = ()) -> Point:
        """The lexicographically least solution, ordered by the sizes, then `order`, then the rest.

        An unbounded variable gets an arbitrary value. The variables in `greatest` are maximised instead.
        """
        isl = _isl()
        with self._question():
            present = solutions.get_var_names(isl.dim_type.param)
            sizes = sorted(name for name in present if name[0] in "p")
            names = list(dict.fromkeys([*sizes, *(name for name in order if name in present), *present]))
            found = isl.Set.from_params(solutions)
            for position, name in enumerate(names):
                at = found.find_dim_by_name(isl.dim_type.param, name)
                found = found.move_dims(isl.dim_type.set, position, isl.dim_type.param, at, 1)
            point = {}
            for position, name in enumerate(names):
                value = found.dim_max_val(position) if name in greatest else found.dim_min_val(position)
                if not value.is_int():
                    value = found.sample_point().get_coordinate_val(isl.dim_type.set, position)
                found = found.fix_val(isl.dim_type.set, position, value)
                point[name] = int(value.to_str())
            return point


def _only(solutions: Any, names: Collection[str]) -> Any:
    parameter = _isl().dim_type.param
    for position, name in reversed(list(enumerate(solutions.get_var_names(parameter)))):
        if name not in names:
            solutions = solutions.project_out(parameter, position, 1)
    return solutions
