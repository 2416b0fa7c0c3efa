"""Differential testing: judging a candidate program, B, by comparing its results with a reference, A.

`verdicts` is the entry point. `search` chooses the inputs and `sizes` their dimensions, `trials` caches the
reference's runs, `differences` compares two runs, and `coverage` reports what the runs left untested.

When the results differ, `locating` finds the first wrong value. `steps` and `recording` keep each run as a
dataflow graph, `matching` finds the values that both programs have, and `suspects` guesses counterparts for
the others. `bisection` and `reduction` build on verdicts.
"""

from relaxscript.debug.bisection import Bisection, Blame, bisect
from relaxscript.debug.causes import Cause
from relaxscript.debug.steps import Step, Value
from relaxscript.debug.tolerance import Tolerance
from relaxscript.debug.tracing import Trace
from relaxscript.debug.verdicts import Mismatch, Reference, Verdict, judge

__all__ = [
    "Bisection",
    "Blame",
    "Cause",
    "Step",
    "Value",
    "Mismatch",
    "Reference",
    "Tolerance",
    "Trace",
    "Verdict",
    "bisect",
    "judge",
]
