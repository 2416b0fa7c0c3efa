"""The one home of algebra on scalar expressions.

    assumed = Assumptions({i: (0, 15)})
    bounds(i * 2 + 1, assumed)              # (1, 31)
    simplify((j * 16 + i) // 16, assumed._replace(no_overflow=True))  # j

These functions hold for every integer dtype, and rely only on the assumptions that they are given.
`dims` applies them to the dimensions of types, `indices` to a kernel's indices, and `ranges` gives bounds
that are themselves expressions.
"""

from relaxscript.ir.arith.analyzer import bounds, difference, non_negative, simplify
from relaxscript.ir.arith.assumptions import Assumptions
from relaxscript.ir.arith.evaluation import evaluate, substitute

__all__ = ["Assumptions", "bounds", "difference", "evaluate", "non_negative", "simplify", "substitute"]
