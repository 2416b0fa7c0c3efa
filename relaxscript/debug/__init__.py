"""Judging programs by their results.

`verdicts` compares a candidate with a reference. It runs each `program` on the inputs that a `search` finds,
at the `sizes` that the programs suggest. `trials` keeps the reference's runs, `coverage` says what they
leave unproved, and `differences` says whether two runs agree. If not, `causes` finds the first wrong
value, by `matching` the values of the `steps` that each side ran.
"""

from relaxscript.debug.bisection import Bisection, Blame, bisect
from relaxscript.debug.causes import Cause
from relaxscript.debug.closeness import Tolerance
from relaxscript.debug.steps import Step, Value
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
