"""Checks that calls with side effects stand only where they may, and that a function's flags agree."""

from collections.abc import Iterable, Iterator

from relaxscript.diagnostics import Error, fault
from relaxscript.ir import Apply, Call, Function


def effect_in_dataflow(call: Call | Apply) -> Error:
    message = f"{_callee(call)} has side effects, so it cannot stand in a dataflow block"
    return fault("impure-call", message, call.span, help="move it out of the block")


def flag_errors(function: Function, impure_calls: Iterable[Call | Apply]) -> Iterator[Error]:
    """The conflicts among `pure`, `private`, the attributes and the calls that the function makes."""
    name, span, forced = function.name, function.span, function.attrs.get("relax.force_pure")
    for call in impure_calls if function.pure and not forced else ():
        message = f"{_callee(call)} has side effects, but `{name}` is pure"
        labels, hint = [(span, "this function is pure")], "declare it @R.function(pure=False)"
        yield fault("impure-call", message, call.span, labels=labels, help=hint)
    if forced and not function.pure:
        message = f"`{name}` has the attribute relax.force_pure, but is declared pure=False"
        yield fault("impure-call", message, span)
    if function.private and "global_symbol" in function.attrs:
        yield fault("bad-argument", f"`{name}` is private, so it cannot have a global_symbol", span)


def _callee(call: Call | Apply) -> str:
    return repr(call.op) if isinstance(call, Call) else f"`{getattr(call.callee, 'name', 'this function')}`"
