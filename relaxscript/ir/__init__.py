"""The typed IR. TIR's statements are in `relaxscript.ir.tir`, which is imported only when needed."""

from relaxscript.ir.constants import const
from relaxscript.ir.node import Comments, Expr, Node, Var, Variable
from relaxscript.ir.relax import (
    Apply,
    Binding,
    Block,
    Body,
    Call,
    Constant,
    DataTypeImm,
    ExternFunc,
    Function,
    GetItem,
    GlobalVar,
    If,
    IndexMap,
    Layout,
    MatchCast,
    Module,
    OmittedConstant,
    Opaque,
    ShapeExpr,
    StringImm,
    Tuple,
)
from relaxscript.ir.scalar import FloatImm, IntImm, PrimExpr, PrimOp, SymVar
from relaxscript.ir.types import (
    ANY,
    VOID,
    AnyType,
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

__all__ = [
    "ANY", "VOID", "AnyType", "Apply", "Binding", "Block", "Body", "Call", "Comments", "Constant",
    "DataTypeImm", "Dim", "Expr", "ExternFunc", "FloatImm", "FuncType", "Function", "GetItem", "GlobalVar",
    "If", "IndexMap", "IntImm", "Layout", "MatchCast", "Module", "Node", "OmittedConstant", "Opaque",
    "PrimExpr", "PrimOp", "PrimType", "ShapeExpr", "ShapeType", "StringImm", "StringType", "SymVar",
    "TensorType", "Tuple", "TupleType", "Type", "VDevice", "Var", "Variable", "const",
]  # fmt: skip
