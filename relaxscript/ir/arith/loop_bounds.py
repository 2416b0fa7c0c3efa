"""The part of TVM's simplification of a loop's extent that hand-written kernels commonly meet."""

from typing import Any

from relaxscript.ir.scalar import IntImm, PrimOp, apply, literal


def with_one_constant(expr: Any) -> Any:
    """The extent with each constant on the right, and `n + 8 - 1`, as `T.ceildiv` gives it, as `n + 7`.

    Any other value is returned as it is. The full simplifier would also reorder sums that TVM leaves alone.
    """
    if (
        type(expr) is not PrimOp
        or expr.op not in ("+", "-", "*", "//")
        or expr.dtype not in ("int32", "int64")
    ):
        return expr
    op, (left, right) = expr.op, map(with_one_constant, expr.args)
    if op in ("+", "*") and type(left) is IntImm:
        left, right = right, left
    if op in _SIGNS and type(right) is IntImm and type(left) is PrimOp and left.op in _SIGNS:
        base, inner = left.args
        if type(inner) is IntImm:
            total = _SIGNS[left.op] * inner.value + _SIGNS[op] * right.value
            if abs(total) < 2**31:
                return apply("-" if total < 0 else "+", base, literal(abs(total), expr.dtype))
    return expr if left is expr.args[0] and right is expr.args[1] else apply(op, left, right)


_SIGNS = {"+": 1, "-": -1}
