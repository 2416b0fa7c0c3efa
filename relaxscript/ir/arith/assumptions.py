"""What a caller knows about an expression, beyond what the expression says."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from relaxscript.ir.arith.intervals import Interval


class Assumptions(NamedTuple):
    # The interval that each of these variables lies in. Any other may have any value of its dtype.
    ranges: Mapping[Any, Interval] = MappingProxyType({})
    # Whether arithmetic in int32 and int64 never overflows, as TVM assumes of sizes and indices.
    # Casts, and arithmetic in other dtypes, wrap around regardless.
    no_overflow: bool = False

    def wraps(self, dtype: str) -> bool:
        return not (self.no_overflow and dtype in ("int32", "int64"))


NOTHING = Assumptions()
NO_OVERFLOW = Assumptions(no_overflow=True)
