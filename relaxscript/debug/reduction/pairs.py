"""Reduces two programs while they still disagree for the same reason.

Cutting only one program would trivially make them disagree. So every cut changes both in the same way, and
has a check that the smaller pair keeps the original fault.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from relaxscript.debug.pairing import LIFTED
from relaxscript.debug.reduction import cropping, functions, isolation, shared_code, splitting
from relaxscript.debug.reduction.disagreement import Disagreement, Draft, disagreement_in
from relaxscript.debug.reduction.shrinking import Cut, checked, shrink
from relaxscript.debug.verdicts import Reference, Verdict
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.inputs.signature import runnable
from relaxscript.ir import Layout, Module
from relaxscript.ir.traversal import walk

_INPUT_OPTIONS = ("files", "named", "given", "dims", "random")


def reduce_pair(
    a: Module,
    b: Module,
    function: str | None = None,
    *,
    progress: Callable[[str, Disagreement], object] = lambda cut, best: None,
    **options: Any,
) -> Disagreement:
    """The smallest parts of two modules that were found to disagree as these do. A is the reference.

    progress: is called after each attempt, with what was cut and the best pair so far.
    options: those of `Reference`.

    Raises `Error` unless B goes wrong on inputs that A accepts.
    """
    verdict = Reference(a, locate=False, **options).judge(b, function)
    if not verdict.mismatches:
        raise _nothing_to_reduce(verdict)
    start = disagreement_in(verdict, {k: v for k, v in options.items() if k not in _INPUT_OPTIONS})
    # Two main functions are a pair even under different names.
    if (name := verdict.mismatches[0].candidate.name) != start.function:
        renamed = replace(runnable(b, name), name=start.function)
        start = start._replace(b=functions.with_functions(b, renamed))
    # TVM reads several functions only in a class, and would run the imports of a header.
    start = start._replace(a=replace(start.a, layout=Layout()), b=replace(start.b, layout=Layout()))
    progress("start", start)

    def judge(draft: Draft, cut: Cut[Any], best: Disagreement) -> Disagreement | None:
        draft = replace(draft, a=checked(draft.a), b=checked(draft.b))
        found = None if _nodes(draft) > _nodes(best) else best.examined(draft)
        if found and not (_is_smaller(found, best) and _has_same_fault(found, best, draft)):
            found = None
        progress(cut.name, found or best)
        return found

    # Keep the sizes for a race: with few elements, TVM's real threads would hardly ever collide.
    cuts = [cut for cut in _CUTS if start.fault.code != "race" or cut not in cropping.SIZES]
    return shrink(start, cuts, judge)


def _nothing_to_reduce(verdict: Verdict) -> Error:
    if verdict:
        return fault("nothing-to-reduce", "the results agree, so there is nothing to reduce")
    if verdict.outcome == "differ":
        message, hint = "A itself fails, so it is no reference", "give the right program first"
    else:
        message, hint = "nothing was found to differ, but not everything could be compared", None
    reasons = [found for found in verdict.diagnostics if found.severity != "note"]
    return Error([*reasons, *fault("nothing-to-reduce", message, help=hint).diagnostics])


def _nodes(pair: Draft | Disagreement) -> int:
    return sum(1 for _ in walk((pair.a, pair.b)))


def _is_smaller(found: Disagreement, best: Disagreement) -> bool:
    return (_nodes(found), found.elements) < (_nodes(best), best.elements)


def _has_same_fault(found: Disagreement, best: Disagreement, draft: Draft) -> bool:
    if found.fault.code != best.fault.code:
        return False
    # Outside an op's domain, two right programs may well differ.
    if _is_finite(best) and not _is_finite(found):
        return False
    return draft.is_faithful(found)


def _is_finite(pair: Disagreement) -> bool:
    return all(array.dtype.kind in "OSU" or np.isfinite(array).all() for array in pair.expected.values())


def _without_other_functions(pair: Disagreement, sites: Collection[Any]) -> Draft:
    a, b = (functions.reachable_part(m, [pair.function, pair.function + LIFTED]) for m in (pair.a, pair.b))
    return Draft(a, b, list(pair.inputs.values()))


_CUTS = (
    isolation.VALUES,
    Cut[Any]("functions", lambda pair: [None], _without_other_functions),
    splitting.CALLS,
    *cropping.SIZES,
    splitting.STAGES,
    *shared_code.CUTS,
)
