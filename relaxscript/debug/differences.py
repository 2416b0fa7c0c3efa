"""Whether two runs on the same inputs agree: in their outputs, changed inputs and effects."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from relaxscript.debug import rounding
from relaxscript.debug.program import Observation, Program, input_arrays
from relaxscript.debug.tolerance import Comparison, Tolerance, compare, typical_size
from relaxscript.interpreter.events import Effect
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import dtypes
from relaxscript.ir.text import quote

# An allowance for rounding that is more than this share of the typical element would hide real errors.
_MOST_ROUNDING = 0.4
DROWNED = "it differs, but rounding alone moves it as far, which proves nothing"


def differences(
    inputs: Mapping[str, Any],
    found: Observation,
    expected: Observation,
    tolerance: Tolerance,
    sides: tuple[str, str],
    candidate: Program,
    reference: Program | None = None,
) -> list[Comparison]:
    """A comparison for each value that either run shows. `sides` is what the messages call the two.

    If rounding may explain a difference, the reference runs again, or for a recorded case the candidate.
    """
    if found.outputs.keys() != expected.outputs.keys():
        return compare(found.outputs, expected.outputs, tolerance, sides)
    if expected.effects is None:
        found = Observation(found.outputs)
    for number, (got, wanted) in enumerate(zip_longest(found.effects or (), expected.effects or ()), 1):
        if _described(got) != _described(wanted):
            return [
                Comparison(
                    f"effect {number}", f"{sides[1]} {_described(wanted)}, {sides[0]} {_described(got)}"
                )
            ]
    changed = [*(expected.changed or ()), *(found.changed or ())]
    # A kernel's buffers are already compared as its outputs.
    originals = input_arrays(inputs) if candidate.is_relax else {}
    originals = {name: originals[name] for name in changed if name in originals}

    def arrays(run: Observation) -> dict[str, Array]:
        named = dict(run.outputs)
        named |= {f"the input `{k}` afterwards": (run.changed or {}).get(k, v) for k, v in originals.items()}
        for number, effect in enumerate(run.effects or (), 1):
            printed = enumerate(flatten(effect.values).values(), 1)
            named |= {f"value {position} of effect {number}": array for position, array in printed}
        return named

    got_arrays, wanted_arrays = arrays(found), arrays(expected)
    comparisons = compare(got_arrays, wanted_arrays, tolerance, sides)
    wrong = sum(comparison.wrong for comparison in comparisons)
    misshapen = any(comparison.problem and not comparison.wrong for comparison in comparisons)
    if not wrong or misshapen or tolerance != Tolerance():
        return comparisons
    probed = reference or candidate
    given = [*input_arrays(inputs).values()]
    # A recorded case gets the allowance for narrow floats only if some of its arrays are that narrow.
    narrow = bool(reference) or any(
        dtypes.is_narrow_float(a.dtype.name) for a in (*given, *wanted_arrays.values())
    )
    largest = max((size for array in given for size in array.shape), default=1)
    level = rounding.noise_level(probed, candidate, largest) if narrow else rounding.FLOAT32_NOISE
    baseline = wanted_arrays if reference else got_arrays
    for allowed in rounding.allowances(lambda moved: arrays(probed.observe(moved)), inputs, baseline, level):
        drowned = {name for name, array in wanted_arrays.items() if _drowns(allowed[name], array)}
        # When noise dominates an output, its estimate is rough, so widen it. Such an output is never reported
        # as agreeing.
        allowed |= {name: 4 * allowed[name] for name in drowned}
        retried = compare(got_arrays, wanted_arrays, tolerance, sides, allowed)
        wrong, before = sum(comparison.wrong for comparison in retried), wrong
        if not wrong:
            return [
                new._replace(drowned=old.wrong > 0 and new.output in drowned)
                for old, new in zip(comparisons, retried, strict=True)
            ]
        if wrong > max(before // 2, 4):
            break
    return retried


def _drowns(allowance: Array, values: Array) -> bool:
    usual = typical_size(np.abs(values.astype(np.float64)))
    return bool(values.size and np.median(allowance) > _MOST_ROUNDING * usual)


def _described(effect: Effect | None) -> str:
    if effect is None:
        return "none"
    kind = "a print" if effect.kind == "print" else "an assertion"
    return f"{kind} with the format {quote(effect.format)}"
