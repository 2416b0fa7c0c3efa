"""`R.Prim(value=...)`, which existed up to 0.25. Today a scalar parameter is itself the variable."""

from relaxscript.ir import PrimExpr


class ValuedScalar:
    """A scalar type that also named its value."""

    def __init__(self, value: PrimExpr) -> None:
        self.value = value
