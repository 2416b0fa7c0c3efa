"""One view of all the ways to call a function: directly, or through an op that declares a `Convention`."""

from typing import NamedTuple

from relaxscript.ir import Apply, Call, Expr, FuncType, MatchCast, Tuple
from relaxscript.ops.record import op_of


class CallSite(NamedTuple):
    callee: Expr | None
    # A tuple of the arguments, or a variable that holds one.
    args: Expr | None
    # Whether new tensors are passed after the arguments, and are the result.
    outputs: bool = False
    # The positions of the arguments that the call overwrites and returns.
    in_place: tuple[int, ...] = ()

    def argument(self, position: int) -> Expr | None:
        """The argument at a position, or the variable that holds them all."""
        if not isinstance(self.args, Tuple):
            return self.args
        return self.args.fields[position] if position < len(self.args.fields) else None


def call_site(value: Expr) -> CallSite | None:
    """None if the value calls no function."""
    if type(value) is Apply:
        return CallSite(value.callee, Tuple(value.args))
    if type(value) is not Call or not (convention := op_of(value).calls):
        return None
    indices = value.attributes["inplace_indices"] if convention.in_place else ()
    return CallSite(value.args[0], value.args[1], convention.outputs, tuple(i for i in indices if i >= 0))


def is_impure(value: Expr) -> bool:
    """Whether it is declared to have effects, so that it cannot stand in a dataflow block."""
    if isinstance(value, MatchCast):
        return is_impure(value.value)
    if isinstance(value, Apply):
        return isinstance(value.callee.ty, FuncType) and not value.callee.ty.pure
    return isinstance(value, Call) and not op_of(value).pure
