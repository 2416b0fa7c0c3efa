"""Checks that a finished kernel uses no variable that lacks a value."""

from collections.abc import Collection

from relaxscript.diagnostics import fault
from relaxscript.ir import Variable, tir
from relaxscript.ir.traversal import variables_in, walk


def check_bound(body: tir.Body, declared: set[Variable]) -> None:
    """Each of these variables was declared without a value, so the body must bind it or not use it."""
    nodes = list(walk(body))
    launched = declared & {item.var for item in nodes if isinstance(item, tir.Launch)}
    unbound = declared - launched - {item.var for item in nodes if isinstance(item, tir.LetIn)}
    # Dumps name a loop's variable in an attribute above the loop.
    unbound -= {var for item in nodes if isinstance(item, tir.Attr) for var in variables_in(item.subject)}
    place = None
    for item in nodes:
        place = item.span or place if isinstance(item, tir.Stmt) else place
        if isinstance(item, Variable) and item in unbound:
            name = f"`{item.name}`" if item.name else "a variable"
            raise fault(
                "undefined-variable",
                f"{name} is declared, but nothing gives it a value",
                place,
                labels=[(item.span, "declared here")],
                help="make it a parameter, or use it in the shape of one",
            )
    if launched:
        _check_launched(body, launched)


def _check_launched(body: tir.Body, idle: Collection[Variable]) -> None:
    """A variable of `T.env_thread` has a value only inside a `T.launch_thread` of it."""
    for statement in body:
        if isinstance(statement, tir.Launch):
            operands = [statement.extent]
        else:
            operands = [getattr(statement, name) for name in _OPERANDS if hasattr(statement, name)]
        if isinstance(statement, tir.Allocate | tir.Declare):
            operands += statement.buffer.shape
        for var in variables_in(operands):
            if var in idle:
                raise fault(
                    "undefined-variable",
                    f"the thread `{var.name}` has no value here, outside its T.launch_thread",
                    statement.span,
                    labels=[(var.span, "declared here")],
                )
        inner = {*idle} - {statement.var} if isinstance(statement, tir.Launch) else idle
        for name in _BODIES:
            _check_launched(getattr(statement, name, None) or (), inner)


_OPERANDS = ("indices", "value", "predicate", "start", "extent", "step", "condition", "data", "where")
_BODIES = ("axes", "allocations", "init", "body", "then", "otherwise")
