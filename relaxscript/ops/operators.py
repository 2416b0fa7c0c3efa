"""The ops that Python's operators stand for on tensors."""

from numbers import Real
from typing import Any

from relaxscript import ops
from relaxscript.diagnostics import fault
from relaxscript.ir import Expr, TensorType, const, dtypes
from relaxscript.ir.text import describe

_BINARY = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "floor_divide", "%": "mod",
    "**": "power", "@": "matmul", "<<": "left_shift", ">>": "right_shift",
    "&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "==": "equal", "!=": "not_equal",
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
}  # fmt: skip


def binary(symbol: str, left: Any, right: Any) -> tuple[ops.Op, tuple[Any, Any]]:
    """The op and its operands. A Python number becomes a constant of the other operand's dtype."""
    if symbol not in _BINARY:
        raise fault("type-mismatch", f"`{symbol}` does not apply to tensors", help=f"use R.logical_{symbol}")
    return ops.get(_BINARY[symbol]), (constant_like(left, right), constant_like(right, left))


def unary(symbol: str, operand: Expr) -> ops.Op:
    if symbol == "not":
        raise fault("type-mismatch", "`not` does not apply to tensors", help="use R.logical_not")
    is_bool = isinstance(operand.ty, TensorType) and operand.ty.dtype == "bool"
    return ops.get("negative" if symbol == "-" else "logical_not" if is_bool else "bitwise_not")


def constant_like(value: Any, other: Any) -> Any:
    if not isinstance(value, Real):
        return value
    dtype = other.ty.dtype if isinstance(other.ty, TensorType) else None
    if dtype is None:
        message = f"a number takes the dtype of the tensor beside it, but that is {describe(other)}"
        raise fault("dtype-mismatch", message, help=f'write R.const({value}, "float32")')
    if not dtypes.is_float(dtype) and (value % 1 or (dtype == "bool" and value not in (0, 1))):
        message = f"expected a number that {dtype} can hold, found {value}"
        raise fault("dtype-mismatch", message, help="convert the tensor with R.astype")
    return const(value, dtype)
