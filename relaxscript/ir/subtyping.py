"""Subtyping: whether one type fits another, their least upper bound, and substitution in types."""

from collections.abc import Callable, Container, Mapping, Sequence
from enum import IntEnum
from typing import Any

from relaxscript.ir.arith import dims
from relaxscript.ir.node import Var
from relaxscript.ir.scalar import SymVar
from relaxscript.ir.traversal import variables_in
from relaxscript.ir.types import ANY, Dim, FuncType, ShapeType, TensorType, TupleType, Type, VDevice


class Fit(IntEnum):
    """Whether a value of the found type also has the expected type. The worst part decides."""

    NEVER = 0
    # The found type leaves unknown something that is expected, such as the rank or the dtype.
    VAGUE = 1
    # The found type is as detailed, but some dimensions cannot be proved equal.
    UNPROVEN = 2
    ALWAYS = 3


def fit(expected: Type, found: Type) -> Fit:
    if expected is found or expected is ANY:
        return Fit.ALWAYS
    if found is ANY:
        return Fit.VAGUE
    if isinstance(expected, TensorType) and isinstance(found, TensorType):
        return min(
            _fit_part(expected.dtype, found.dtype),
            _fit_device(expected.vdevice, found.vdevice),
            _fit_shape(expected.ndim, expected.shape, found.ndim, found.shape),
        )
    if isinstance(expected, ShapeType) and isinstance(found, ShapeType):
        return _fit_shape(expected.ndim, expected.values, found.ndim, found.values)
    if isinstance(expected, TupleType) and isinstance(found, TupleType):
        return _fit_each(expected.fields, found.fields)
    if isinstance(expected, FuncType) and isinstance(found, FuncType):
        if expected.pure and not found.pure:
            return Fit.NEVER
        if expected.params is None or found.params is None:
            return min(fit(expected.ret, found.ret), Fit.ALWAYS if expected.params is None else Fit.VAGUE)
        values = match_variables(found.params, expected.params)
        params = [substitute(param, values) for param in found.params]
        # Wider parameters are sound. TVM accepts narrower ones instead, so both are allowed.
        takes = max(_fit_each(params, expected.params), _fit_each(expected.params, params))
        return min(takes, fit(expected.ret, substitute(found.ret, values)))
    return Fit.NEVER


def _fit_device(expected: VDevice | None, found: VDevice | None) -> Fit:
    if expected is None or found is None:
        return _fit_part(expected, found)
    if (expected.kind, expected.vdevice_id) != (found.kind, found.vdevice_id):
        return Fit.NEVER
    # One physical device may be listed with several scopes or targets. TVM's passes move a value
    # between those without retyping the tuples that hold it.
    same = (expected.memory_scope, expected.options) == (found.memory_scope, found.options)
    return Fit.ALWAYS if same else Fit.UNPROVEN


def _fit_part(expected: object, found: object) -> Fit:
    return Fit.ALWAYS if expected in (None, found) else Fit.VAGUE if found is None else Fit.NEVER


def _fit_each(expected: Sequence[Type], found: Sequence[Type]) -> Fit:
    return min(map(fit, expected, found), default=Fit.ALWAYS) if len(expected) == len(found) else Fit.NEVER


def _fit_shape(expected_rank: int, expected: Any, found_rank: int, found: Any) -> Fit:
    ranks = _fit_part(*(None if rank < 0 else rank for rank in (expected_rank, found_rank)))
    if expected is None or expected is found or ranks is Fit.NEVER:
        return ranks
    if ranks is Fit.VAGUE:
        return ranks
    expected, found = _known_dims(expected), _known_dims(found)
    if expected is None or found is None:
        return Fit.UNPROVEN
    gaps = list(map(dims.difference, expected, found))
    return Fit.NEVER if any(gaps) else Fit.UNPROVEN if None in gaps else Fit.ALWAYS


def _known_dims(shape: tuple[Dim, ...] | Var | None) -> tuple[Dim, ...] | None:
    if isinstance(shape, Var):
        return shape.ty.values if isinstance(shape.ty, ShapeType) else None
    return shape


def join(a: Type, b: Type) -> Type:
    """The most precise type that holds the values of both."""
    if fit(a, b) is Fit.ALWAYS:
        return a
    if fit(b, a) is Fit.ALWAYS:
        return b
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        same_shape = _fit_shape(a.ndim, a.shape, b.ndim, b.shape) is Fit.ALWAYS
        return TensorType(
            a.shape if same_shape else None,
            a.dtype if a.dtype == b.dtype else None,
            a.vdevice if _fit_device(a.vdevice, b.vdevice) is Fit.ALWAYS else None,
            a.ndim if a.ndim == b.ndim else -1,
        )
    if isinstance(a, ShapeType) and isinstance(b, ShapeType):
        return ShapeType(ndim=a.ndim if a.ndim == b.ndim else -1)
    if isinstance(a, TupleType) and isinstance(b, TupleType) and len(a.fields) == len(b.fields):
        return TupleType(map(join, a.fields, b.fields))
    if isinstance(a, FuncType) and isinstance(b, FuncType):
        return FuncType(a.params if a.params == b.params else None, join(a.ret, b.ret), a.pure and b.pure)
    return ANY


def defined_variables(ty: Type) -> list[SymVar]:
    """The variables that stand alone as a dimension, which matching a value against the type defines."""
    if isinstance(ty, TupleType):
        return [var for item in ty.fields if item.variables for var in defined_variables(item)]
    shape = ty.dims if isinstance(ty, TensorType) else ty.values if isinstance(ty, ShapeType) else None
    return [dim for dim in shape or () if isinstance(dim, SymVar)]


def match_variables(patterns: Sequence[Type], found: Sequence[Type]) -> dict[Var, Any]:
    """Binds each variable that is a whole dimension in `patterns` to its first counterpart in `found`."""
    values: dict[Var, Any] = {}
    pending = list(zip(patterns, found, strict=False))[::-1]
    while pending:
        pattern, actual = pending.pop()
        if isinstance(pattern, TupleType) and isinstance(actual, TupleType):
            pending += list(zip(pattern.fields, actual.fields, strict=False))[::-1]
            continue
        if isinstance(pattern, TensorType) and isinstance(actual, TensorType):
            wanted, given = pattern.dims, _known_dims(actual.shape)
            if isinstance(pattern.shape, Var) and actual.shape is not None:
                values.setdefault(pattern.shape, actual.shape)
        elif isinstance(pattern, ShapeType) and isinstance(actual, ShapeType):
            wanted, given = pattern.values, actual.values
        else:
            continue
        if wanted and given and len(wanted) == len(given):
            for dim, value in zip(wanted, given, strict=True):
                if isinstance(dim, SymVar):
                    values.setdefault(dim, value)
    return values


def substitute(ty: Type, values: Mapping[Var, Any]) -> Type:
    """The type with dimension variables replaced by dimensions, and shape variables by shapes."""

    def change(shape: Any) -> Any:
        if isinstance(shape, Var):
            return values.get(shape, shape)
        changed = [dims.substitute(dim, values) for dim in shape]
        return [old if new is old else dims.simplify(new) for old, new in zip(shape, changed, strict=True)]

    return _map_shapes(ty, change) if values else ty


def erase(ty: Type, visible: Container[Var]) -> Type:
    """The type without the shapes that mention a variable which is not `visible`."""

    def change(shape: Any) -> Any:
        return shape if all(var in visible for var in variables_in(shape)) else None

    return _map_shapes(ty, change, functions=False)


def _map_shapes(ty: Type, change: Callable[[Any], Any], functions: bool = True) -> Type:
    if not ty.variables:
        return ty
    if isinstance(ty, TensorType):
        return TensorType(change(ty.shape), ty.dtype, ty.vdevice, ty.ndim)
    if isinstance(ty, ShapeType):
        return ShapeType(change(ty.values), ty.ndim)
    if isinstance(ty, TupleType):
        return TupleType([_map_shapes(item, change, functions) for item in ty.fields])
    if isinstance(ty, FuncType) and functions:
        params = ty.params and [_map_shapes(param, change) for param in ty.params]
        return FuncType(params, _map_shapes(ty.ret, change), ty.pure)
    return ty
