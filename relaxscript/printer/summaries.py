"""Values in a few words, for tables and pictures."""

from relaxscript.ir import (
    Apply,
    Call,
    Constant,
    Expr,
    ExternFunc,
    Function,
    GetItem,
    GlobalVar,
    If,
    MatchCast,
    OmittedConstant,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
)
from relaxscript.ir.text import Names

_WORDS: dict[type, str] = {
    If: "if",
    MatchCast: "match_cast",
    Tuple: "tuple",
    Function: "function",
    Constant: "constant",
    OmittedConstant: "constant",
}


def operation(value: Expr) -> str:
    """What a binding does: `nn.relu`, `call_tir matmul`, `[0]`."""
    if isinstance(value, Call):
        return f"{value.op.name} {callee(value)}".rstrip()
    if isinstance(value, Apply):
        return f"call {callee(value)}"
    if isinstance(value, GetItem):
        return f"[{value.index}]"
    return _WORDS.get(type(value)) or value.script()


def callee(value: Expr) -> str:
    """The name of the function that a value calls, or nothing."""
    target = value.args[0] if isinstance(value, Call) and value.args else None
    if isinstance(value, Apply):
        target = value.callee
        if isinstance(target, Var):
            return target.name
    if isinstance(target, ExternFunc):
        return target.symbol
    return target.name if isinstance(target, GlobalVar) else ""


def brief(ty: Type) -> str:
    """A tensor's type as `float32[n, 8]`, or `float32[?, ?]` if only its rank is known."""
    if isinstance(ty, TupleType):
        return f"({', '.join(map(brief, ty.fields[:4]))}{', ...' * (len(ty.fields) > 4)})"
    if isinstance(ty, TensorType) and ty.dims is not None and ty.dtype:
        return f"{ty.dtype}[{', '.join(map(Names().dim, ty.dims))}]"
    if isinstance(ty, TensorType) and ty.shape is None and ty.dtype:
        return f"{ty.dtype}[{', '.join('?' * ty.ndim) if ty.ndim >= 0 else '...'}]"
    return str(ty)
