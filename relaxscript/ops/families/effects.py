"""Printing and asserting."""

from typing import Annotated, Any

from relaxscript.diagnostics import fault
from relaxscript.ir import VOID, Expr, PrimType, StringImm, TensorType, Tuple, Type, scalar
from relaxscript.ir.text import describe
from relaxscript.ops.kinds import Kind, Str, Value, to_expr
from relaxscript.ops.record import op


def _to_condition(value: Any) -> Expr:
    return scalar.convert(value) if isinstance(value, bool) else to_expr(value)


Condition = Annotated[Expr, Kind("a bool scalar", _to_condition, True)]


@op("print", pure=False, places=False)
def print_(*values: Value, format: Str = "") -> Type:
    """Prints the values, each in the place of a `{}` if there is a format."""
    return VOID


def _gather_format_args(stored: dict[str, Any]) -> None:
    """TVM prints the values one by one, but reads them as one list, which the format may follow."""
    first, more = stored["format_args"], stored["more"].fields
    if len(more) == 1 and isinstance(more[0], StringImm) and not stored["format"]:
        stored["format"], more = more[0].value, ()
    values = first.fields if isinstance(first, Tuple) and not more else (first, *more) if first else more
    stored["format_args"], stored["more"] = Tuple(values) if values else None, Tuple(())


@op("assert_op", pure=False, places=False, complete=_gather_format_args)
def assert_op(condition: Condition, format_args: Value | None = None, *more: Value, format: Str = "") -> Type:
    """Stops the program with the formatted message unless the condition holds."""
    ty = condition.ty
    single = isinstance(ty, PrimType) or (isinstance(ty, TensorType) and ty.ndim <= 0)
    if not single or getattr(ty, "dtype", None) not in ("bool", None):
        message = f"expected a bool scalar for `condition`, found {describe(condition)}"
        raise fault("type-mismatch", message, blame=["condition"])
    return VOID
