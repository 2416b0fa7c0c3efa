"""The text of types and scalar expressions, which errors need as well as the printer."""

from __future__ import annotations

import json
import keyword
import math
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from relaxscript.ir import dtypes, scalar
from relaxscript.ir.node import Expr, Var, Variable
from relaxscript.ir.scalar import FloatImm, IntImm, PrimExpr, PrimOp
from relaxscript.ir.types import (
    Dim,
    FuncType,
    PrimType,
    ShapeType,
    StringType,
    TensorType,
    TupleType,
    Type,
    VDevice,
)

if TYPE_CHECKING:
    from relaxscript.ir.metadata import Subgraph

_FLOAT32_MAX = 3.4028234663852886e38
_LARGEST_SINGLE = 3.4028234663852886e38
# Python's operator precedence; a higher number binds tighter.
PRECEDENCE = {
    "or": 1, "and": 2, "not": 3, **dict.fromkeys(scalar.COMPARISONS, 4),
    "|": 5, "^": 6, "&": 7, "<<": 8, ">>": 8, "+": 9, "-": 9,
    "*": 10, "/": 10, "//": 10, "%": 10, "@": 10, "unary": 11, "**": 12,
}  # fmt: skip
# The constructors that build an operator without folding it.
UNFOLDED = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "//": "FloorDiv", "%": "FloorMod", "truncmod": "Mod",
    "<": "LT", "<=": "LE", ">": "GT", ">=": "GE", "==": "EQ", "!=": "NE",
    "and": "And", "or": "Or", "min": "Min", "max": "Max",
}  # fmt: skip


class OpaqueItem(str):
    """`metadata[key][index]` for an item that is not read, such as a compiled module. It is printed as it is.

    If the block has the item, a digest of it follows the reference, so that its content is compared.
    """

    key: str
    position: int
    # What the block has for it, or None if it was omitted.
    stored: Subgraph | None

    @classmethod
    def at(cls, key: str, index: int, stored: Subgraph | None) -> OpaqueItem:
        item = cls(f"metadata[{quote(key)}][{index}]{stored.digest if stored else ''}")
        item.key, item.position, item.stored = key, index, stored
        return item

    def __str__(self) -> str:
        return self  # So that `str(item)` does not turn it into a plain string.


def quote(text: str) -> str:
    """A Python string literal in double quotes, with whatever is not printable escaped."""
    if type(text) is OpaqueItem:
        return text[: text.rindex("]") + 1]
    quoted = json.dumps(text, ensure_ascii=False)
    return (
        quoted if quoted.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in quoted)
    )


def is_name(text: object) -> bool:
    """Whether a script can hold this name. Python reads `ﬁ` as `fi`, so only the latter is one."""
    plain = isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)
    return plain and unicodedata.is_normalized("NFKC", str(text))


def parenthesise(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({listed[0]},)" if len(listed) == 1 else f"({', '.join(listed)})"


def describe(value: Any) -> str:
    """A short description of any value, for the "found ..." part of an error."""
    if isinstance(value, Var):
        return f"`{value.name}` of type {value.ty}"
    if isinstance(value, Expr):
        return f"a value of type {value.ty}"
    if isinstance(value, Type):
        return f"the type {value}"
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of length {len(value)}"
    if getattr(value, "ndim", 0) and hasattr(value, "__array__"):
        return f"an array of shape {value.shape}"
    text = quote(value) if isinstance(value, str) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class Names:
    """Writes types and scalars, with variables under their own names. The printer renames them."""

    def name(self, var: Variable) -> str:
        return var.name

    def vdevice(self, device: VDevice) -> str:
        return f"{device.kind}:{device.vdevice_id}:{device.memory_scope}"

    def dim(self, dim: Dim) -> str:
        return str(dim) if isinstance(dim, int) else self.scalar(dim, "int64")

    def type(self, ty: Type) -> str:
        if isinstance(ty, TensorType):
            return self._tensor(ty)
        if isinstance(ty, TupleType):
            return f"R.Tuple({', '.join(map(self.inner_type, ty.fields))})" if ty.fields else "R.Tuple"
        if isinstance(ty, ShapeType):
            if ty.values is None:
                return f"R.Shape(ndim={ty.ndim})" if ty.ndim >= 0 else "R.Shape"
            # TVM 0.27 would read a bare `[]` as an unknown rank.
            return f"R.Shape([{', '.join(map(self.dim, ty.values))}]{'' if ty.values else ', ndim=0'})"
        if isinstance(ty, PrimType):
            return f"T.{ty.dtype}"
        if isinstance(ty, FuncType):
            if ty.params is not None:
                params = parenthesise(map(self.inner_type, ty.params))
                return f"R.Callable({params}, {self.inner_type(ty.ret)}, {ty.pure})"
            return (
                "R.Callable"
                if ty is FuncType()
                else f"R.Callable(ret={self.inner_type(ty.ret)}, purity={ty.pure})"
            )
        return "I.StringType()" if isinstance(ty, StringType) else "R.Any"

    def inner_type(self, ty: Type) -> str:
        """A type nested in another or in an attribute. There TVM would read `T.int64` as a variable."""
        return f'R.Prim("{ty.dtype}")' if isinstance(ty, PrimType) else self.type(ty)

    def _tensor(self, ty: TensorType) -> str:
        parts = []
        if isinstance(ty.shape, tuple):
            parts.append(parenthesise(map(self.dim, ty.shape)))
        elif ty.shape is not None:
            parts.append(self.name(ty.shape))
        if ty.dtype:
            parts.append(f'"{ty.dtype}"' if parts else f'dtype="{ty.dtype}"')
        if ty.shape is None and ty.ndim >= 0:
            parts.append(f"ndim={ty.ndim}")
        if ty.vdevice:
            parts.append(f"vdevice={quote(self.vdevice(ty.vdevice))}")
        return f"R.Tensor({', '.join(parts)})" if parts else "R.Tensor"

    def scalar(self, expr: PrimExpr, bare: str | None = "int32", context: int = 0) -> str:
        """The text of a scalar expression.

        `bare` is the dtype that a plain integer literal would get at this place, and `context` is the
        precedence of the enclosing operator.
        """
        if isinstance(expr, Var):
            return self.name(expr)
        if isinstance(expr, IntImm):
            if expr.dtype == "bool":
                return f"T.bool({bool(expr.value)})"
            return str(expr.value) if expr.dtype == bare else f"T.{expr.dtype}({expr.value})"
        if isinstance(expr, FloatImm):
            value = repr(expr.value) if math.isfinite(expr.value) else f'"{expr.value}"'
            if expr.dtype == "float64" and _FLOAT32_MAX < abs(expr.value) < math.inf:
                return f'T.FloatImm("float64", {value})'  # TVM's T.float64 passes it through a float32.
            if _LARGEST_SINGLE < abs(expr.value) < math.inf:  # TVM's `T.float64` goes through float32.
                return f'T.FloatImm("{expr.dtype}", {value})'
            return f"T.{expr.dtype}({value})"
        if isinstance(expr, PrimOp) and expr.op in UNFOLDED:
            return self._binary(expr, context)
        if isinstance(expr, PrimOp) and expr.op == "not":
            if isinstance(expr.args[0], IntImm):
                return f"T.Not({self.scalar(expr.args[0])})"
            text = f"not {self.scalar(expr.args[0], context=PRECEDENCE['not'])}"
            return f"({text})" if context > PRECEDENCE["not"] else text
        return self.function(expr)

    def function(self, expr: PrimExpr) -> str:
        """A scalar that is no variable, literal or operator. The TIR printer knows more of them."""
        if not isinstance(expr, PrimOp):
            return expr.script()
        args = [self.scalar(a) if isinstance(a, PrimExpr) else describe(a) for a in expr.args]
        if expr.op == "Cast":
            args.insert(0, f'"{expr.dtype}"')
        return f"T.{expr.op}({', '.join(args)})"

    def _binary(self, expr: PrimOp, context: int) -> str:
        op, (a, b) = expr.op, expr.args
        constants = isinstance(a, IntImm | FloatImm) + isinstance(b, IntImm | FloatImm)
        integers = op == "/" and not dtypes.is_float(a.dtype)
        if integers or (
            (constants or a is b)
            and (op in scalar.DIVISIONS and _is_zero(b) or constants == 2 or scalar.fold(op, a, b))
        ):
            return f"T.{UNFOLDED[op]}({self.scalar(a)}, {self.scalar(b)})"
        # A plain integer takes the dtype of the other operand, unless that is a literal too.
        bare = "int64" if a.dtype == "int64" else "int32"
        if op not in PRECEDENCE:
            return f"T.{op}({self.scalar(a, bare)}, {self.scalar(b, bare)})"
        level = PRECEDENCE[op]
        # Python would turn `1 < n` around into `n > 1`.
        compared = op in scalar.COMPARISONS
        left = self.scalar(a, None if compared else bare, level + compared)
        text = f"{left} {op} {self.scalar(b, bare, level + 1)}"
        return f"({text})" if context > level else text


def _is_zero(expr: PrimExpr) -> bool:
    return isinstance(expr, IntImm | FloatImm) and expr.value == 0
