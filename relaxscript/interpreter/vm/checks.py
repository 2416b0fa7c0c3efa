"""Matches abstract values against the types that a program states for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from relaxscript.diagnostics import Error, Span, fault
from relaxscript.interpreter.values import describe
from relaxscript.ir import (
    ANY,
    Dim,
    FuncType,
    PrimType,
    ShapeType,
    StringType,
    SymVar,
    TensorType,
    TupleType,
    Type,
    Var,
    dtypes,
)
from relaxscript.ir.arith import dims


class Expectation(NamedTuple):
    ty: Type
    # What messages call the value: "the input `x`".
    subject: str
    span: Span | None


def match(expectations: Sequence[Expectation], abstracts: Sequence[Any], known: dict[Var, Any]) -> None:
    """Check each abstract value, and add to `known` the dimension variables that the types define."""
    origins: dict[Var, str] = {}
    pairs = [(e, found) for e, found in zip(expectations, abstracts, strict=True) if e.ty is not found]
    # A dimension such as `n + 1` may come before the one that defines `n`.
    for expectation, found in pairs:
        for var, size in _definitions(expectation.ty, found):
            if var not in known:
                known[var], origins[var] = size, expectation.subject
    errors = [_mismatch(e, found, known, origins) for e, found in pairs if not _fits(e.ty, found, known)]
    if errors:
        raise Error(diagnostic for error in errors for diagnostic in error.diagnostics)


def _sizes(ty: Type, found: Any) -> tuple[Any, tuple[Any, ...] | None]:
    """The shape that a tensor or shape type states, and the one found, if the value is of that kind."""
    if isinstance(ty, TensorType):
        return ty.shape, found.dims if isinstance(found, TensorType) else None
    if isinstance(ty, ShapeType):
        return ty.values, found if type(found) is tuple and all(type(n) is int for n in found) else None
    return None, None


def _definitions(ty: Type, found: Any) -> list[tuple[SymVar, int]]:
    if not ty.variables:
        return []
    if isinstance(ty, TupleType) and type(found) is tuple:
        return [
            pair for field, item in zip(ty.fields, found, strict=False) for pair in _definitions(field, item)
        ]
    stated, sizes = _sizes(ty, found)
    if not isinstance(stated, tuple) or sizes is None or len(stated) != len(sizes):
        return []
    return [(dim, size) for dim, size in zip(stated, sizes, strict=True) if isinstance(dim, SymVar)]


def _fits(ty: Type, found: Any, known: dict[Var, Any]) -> bool:
    if ty is found or ty is ANY:
        return True
    if isinstance(ty, TensorType | ShapeType):
        stated, sizes = _sizes(ty, found)
        if sizes is None or ty.ndim not in (-1, len(sizes)):
            return False
        if isinstance(ty, TensorType) and ty.dtype not in (None, found.dtype):
            return False
        if isinstance(stated, Var):
            return bool(known.get(stated, sizes) == sizes)
        return stated is None or all(_has_size(dim, n, known) for dim, n in zip(stated, sizes, strict=True))
    if isinstance(ty, TupleType):
        same_length = type(found) is tuple and len(found) == len(ty.fields)
        return same_length and all(_fits(f, item, known) for f, item in zip(ty.fields, found, strict=True))
    if isinstance(ty, PrimType):
        if dtypes.is_integer(ty.dtype):
            return type(found) is int and found in dtypes.integer_range(ty.dtype)
        return ty.dtype == "handle" or type(found) is (bool if ty.dtype == "bool" else float)
    if isinstance(ty, StringType):
        return isinstance(found, str)
    return isinstance(ty, FuncType) and found is ANY


def _has_size(dim: Dim, size: int, known: dict[Var, Any]) -> bool:
    value = dims.substitute(dim, known)
    # A variable stays unknown only when the value that defines it is wrong, which is reported.
    return not isinstance(value, int) or value == size


def _mismatch(expectation: Expectation, found: Any, known: dict[Var, Any], origins: dict[Var, str]) -> Error:
    ty, subject, span = expectation
    while isinstance(ty, TupleType) and type(found) is tuple and len(found) == len(ty.fields):
        index = next(i for i, field in enumerate(ty.fields) if not _fits(field, found[i], known))
        ty, found, subject = ty.fields[index], found[index], f"item {index} of {subject}"
    values = [
        f"{var.name} = {known[var]}" + (f" from {origins[var]}" if var in origins else "")
        for var in ty.variables
        if var in known
    ]
    where = f" (with {', '.join(values)})" if values else ""
    code, hint = "type-mismatch", None
    if isinstance(ty, TensorType) and isinstance(found, TensorType) and ty.dtype not in (None, found.dtype):
        code, hint = "dtype-mismatch", f"convert it to {ty.dtype}"
    elif _sizes(ty, found)[1] is not None:
        code = "shape-mismatch"
    return fault(code, f"expected {ty}{where} for {subject}, found {describe(found)}", span, help=hint)
