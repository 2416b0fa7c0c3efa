"""Terms that only small tables of integers decide: masks, page addresses, the angles of rotary positions.

All the layers of a model call a kernel with the same tables, so such a term keeps its last value.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from relaxscript.interpreter.tir.statements import Frame, Step
from relaxscript.interpreter.tir.terms import Load, Lookup, Loop, Memory, Term
from relaxscript.ir import dtypes

# The most elements in a table, and in the floats that go with it, such as frequencies.
_INTEGERS, _FLOATS = 1024, 64


def tables_of(terms: Sequence[Term], axes: frozenset[Loop]) -> list[Memory] | None:
    """The memories that decide these terms, if all are small and not all have floats."""
    found = {memory for term in terms for memory in term.memories}
    if (found and not any(dtypes.is_integer(m.dtype) for m in found)) or any(x.loops - axes for x in terms):
        return None
    parts = (part for term in terms for part in term.walk() if isinstance(part, Load | Lookup))
    return list(found) if all(isinstance(part, Load) and _is_small(part) for part in parts) else None


def spreads_tables(term: Term) -> bool:
    """Whether a term has more elements than the integers that it reads, unlike plain integer arithmetic."""
    loads = (part for part in term.walk() if isinstance(part, Load) and dtypes.is_integer(part.dtype))
    return all(load.loops < term.loops for load in loads)


def _is_small(load: Load) -> bool:
    shape = load.memory.shape or [index.extent for index in load.indices if index.stride]
    return math.prod(shape) <= (_FLOATS if dtypes.is_float(load.dtype) else _INTEGERS)


def remembered(tables: list[Memory], compute: Callable[[Frame], Any]) -> Step:
    """`compute`, which is skipped while the tables stay the same. Nothing may write to its result."""
    last: tuple[Any, Any] = None, None

    def recall(frame: Frame) -> Any:
        nonlocal last
        known, value = last
        contents = [frame[table].tobytes() for table in tables]
        if contents != known:
            value = compute(frame)
            last = contents, value
        return value

    return recall
