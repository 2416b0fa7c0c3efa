"""Limits the size of named values. Sixty lines of `t = [t, t]` would make a list too large to walk."""

from typing import Any

from relaxscript import limits
from relaxscript.ir import Opaque, Tuple

CONTAINERS = (tuple, list, dict, str, Tuple, Opaque)


def require_bounded(value: Any, copies: int = 1, written: int = 0) -> None:
    """Refuse a value if `copies` of it pass the limit. The limit grows by its `written` length."""
    budget = limits.NAMED_VALUE_PARTS + written
    level = [value]
    for _ in range(limits.TYPE_DEPTH):
        below: list[Any] = []
        for item in level:
            if isinstance(item, CONTAINERS):
                parts = (
                    item.fields
                    if isinstance(item, Tuple)
                    else item.args
                    if isinstance(item, Opaque)
                    else item
                )
                budget -= len(parts) * copies
                if budget < 0:
                    raise limits.exceeded("the number of parts in this value", limits.NAMED_VALUE_PARTS)
                if not isinstance(parts, str):
                    below += parts.values() if isinstance(parts, dict) else parts
        if not below:
            return
        level = below
    raise limits.exceeded("the nesting of this value", limits.TYPE_DEPTH)
