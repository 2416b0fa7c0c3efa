"""The symbolic sizes of a finished function, and the ranges that may be assumed for them."""

from collections.abc import Mapping
from typing import Any

from relaxscript.ir.arith.dims import SIZE
from relaxscript.ir.arith.intervals import Interval
from relaxscript.ir.node import Var
from relaxscript.ir.relax import Function, If, MatchCast
from relaxscript.ir.scalar import SymVar
from relaxscript.ir.subtyping import defined_variables


def sizes_of(function: Any) -> dict[Var, Interval]:
    """The range of each variable that takes its value from a shape, for `dims.assuming`.

    Anything but a Relax function has none.
    """
    sizes: set[Var] = set()
    # These have a value before any shape mentions them, and it may be negative.
    scalars: set[Var] = set()
    pending: list[Function | If] = [function] if isinstance(function, Function) else []
    while pending:
        owner = pending.pop()
        if isinstance(owner, Function):
            own = {var for param in owner.params for var in defined_variables(param.ty)}
            sizes |= own
            scalars.update(param for param in owner.params if param not in own)
        for body in (owner.body,) if isinstance(owner, Function) else (owner.then, owner.otherwise):
            for binding in body.bindings:
                value: Any = binding.value
                if type(binding.var) is SymVar:
                    scalars.add(binding.var)
                if type(value) is MatchCast:
                    sizes.update(defined_variables(value.ty))
                    value = value.value
                if type(value) is Function or type(value) is If:
                    pending.append(value)
    return dict.fromkeys(sizes - scalars, SIZE)


def stated_bounds(attrs: Mapping[str, Any], name: str | None, default: Interval) -> Interval:
    """The default range of a size, narrowed by the bounds that a function's attributes state."""

    def stated(key: str, otherwise: int) -> int:
        table = attrs.get(key)
        bound = table.get(name) if isinstance(table, Mapping) else None
        bound = getattr(bound, "value", bound)
        return bound if isinstance(bound, int) else otherwise

    low, high = default
    return max(stated("tir_var_lower_bound", low), low), min(stated("tir_var_upper_bound", high), high)
