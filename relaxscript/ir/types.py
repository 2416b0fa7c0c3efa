"""Types. They are interned, so two with the same parts are one object.

Dimensions stay as written, so `n + 1` and `1 + n` give two objects. `subtyping` compares their values.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, cast, dataclass_transform
from weakref import WeakValueDictionary

from relaxscript import limits
from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes
from relaxscript.ir.node import Expr, Node, Trivia, Var, node
from relaxscript.ir.targets import chosen_options, without_flags

if TYPE_CHECKING:
    from relaxscript.ir.scalar import PrimExpr

    Dim: TypeAlias = int | PrimExpr
else:
    Dim = int | Expr  # `scalar` imports this module.

_T = TypeVar("_T")
_interned: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_intern_lock = RLock()


@dataclass_transform(frozen_default=True, eq_default=False)
def _interned_node(cls: type[_T]) -> type[_T]:
    cls.__doc__ = cls.__doc__ or cls.__name__
    return dataclass(frozen=True, slots=True, eq=False, repr=False, match_args=False, init=False)(cls)


@node
class VDevice(Node):
    """A virtual device. The target is a string such as "llvm", or a mapping with a "kind"."""

    target: Trivia[str | Mapping[str, Any]] = "llvm"
    vdevice_id: int = 0
    memory_scope: str = "global"
    # The target's kind and non-default options, which equality compares. Always derived from `target`.
    options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", without_flags(self.target))
        object.__setattr__(self, "options", chosen_options(self.target))

    @property
    def kind(self) -> str:
        return str(self.options["kind"])


class Type(Node):
    __slots__ = ("__weakref__", "depth", "size", "variables")

    # The dimension and shape variables in the type, in order. Without any, `is` decides equality.
    variables: tuple[Var, ...]
    size: int
    depth: int
    # The class that `Var(name, this_type)` creates. For `PrimType`, `scalar` sets it to `SymVar`.
    variable_class: ClassVar[type[Var]] = Var

    @classmethod
    def _intern(cls, *parts: Any) -> Self:
        key = (cls, *parts)
        found: Self | None = _interned.get(key)
        if found is None:
            flat = [item for part in parts for item in (part if isinstance(part, tuple) else (part,))]
            inner = [item for item in flat if isinstance(item, Type)]
            size, depth = 1 + sum(t.size for t in inner), 1 + max((t.depth for t in inner), default=0)
            if depth > limits.TYPE_DEPTH:
                raise limits.exceeded("the nesting of this type", limits.TYPE_DEPTH)
            if size > limits.TYPE_NODES:
                raise limits.exceeded("the number of parts in this type", limits.TYPE_NODES)
            found = object.__new__(cls)
            for slot, part in zip(fields(found), parts, strict=True):  # type: ignore[arg-type]
                object.__setattr__(found, slot.name, part)
            variables = tuple({var: None for item in flat for var in _variables(item)})
            for name, value in (("variables", variables), ("size", size), ("depth", depth)):
                object.__setattr__(found, name, value)
            # Another thread may have made the same type meanwhile, and only one of the two may be used.
            with _intern_lock:
                found = cast("Self", _interned.setdefault(key, found))
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return self._intern, tuple(getattr(self, slot.name) for slot in fields(self))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        from relaxscript.ir.text import Names

        return Names().type(self)


@_interned_node
class AnyType(Type):
    def __new__(cls) -> Self:
        return cls._intern()

    def __init__(self) -> None: ...


@_interned_node
class StringType(Type):
    def __new__(cls) -> Self:
        return cls._intern()

    def __init__(self) -> None: ...


@_interned_node
class PrimType(Type):
    """A scalar, as opposed to a tensor of rank 0."""

    dtype: str

    def __new__(cls, dtype: str) -> Self:
        dtypes.info(dtype)
        return cls._intern(dtype)

    def __init__(self, dtype: str) -> None: ...


@_interned_node
class ShapeType(Type):
    """A shape as a value. `ndim` is -1 when the rank is unknown."""

    values: tuple[Dim, ...] | None
    ndim: int

    def __new__(cls, values: Iterable[Dim] | None = None, ndim: int = -1) -> Self:
        dims = as_dims(values or ()) if values is not None or ndim == 0 else None
        return cls._intern(dims, _rank(ndim, -1 if dims is None else len(dims)))

    def __init__(self, values: Iterable[Dim] | None = None, ndim: int = -1) -> None: ...


@_interned_node
class TensorType(Type):
    """A tensor. Its shape is dimensions, a variable that holds a shape, or None when unknown."""

    shape: tuple[Dim, ...] | Var | None
    dtype: str | None
    vdevice: VDevice | None
    ndim: int

    def __new__(
        cls,
        shape: Iterable[Dim] | Var | None = None,
        dtype: str | None = None,
        vdevice: VDevice | None = None,
        ndim: int = -1,
    ) -> Self:
        if not (vdevice is None or isinstance(vdevice, VDevice)):
            raise TypeError(f"expected a VDevice, found {vdevice!r}")
        if isinstance(shape, Var):
            if not isinstance(shape.ty, ShapeType):
                raise fault("bad-type", f"expected a shape, found `{shape.name}` of type {shape.ty}")
            known = shape.ty.ndim
        elif shape is None:
            known = -1
        else:
            shape = as_dims(shape)
            known = len(shape)
        return cls._intern(shape, dtypes.canonical(dtype), vdevice, _rank(ndim, known))

    def __init__(
        self,
        shape: Iterable[Dim] | Var | None = None,
        dtype: str | None = None,
        vdevice: VDevice | None = None,
        ndim: int = -1,
    ) -> None: ...

    @property
    def dims(self) -> tuple[Dim, ...] | None:
        """The dimensions, when they are written out in the type."""
        return self.shape if isinstance(self.shape, tuple) else None

    def with_dtype(self, dtype: str | None) -> TensorType:
        return TensorType(self.shape, dtype, self.vdevice, self.ndim)

    def with_vdevice(self, vdevice: VDevice | None) -> TensorType:
        return TensorType(self.shape, self.dtype, vdevice, self.ndim)


@_interned_node
class TupleType(Type):
    fields: tuple[Type, ...]

    def __new__(cls, fields: Iterable[Type] = ()) -> Self:
        return cls._intern(_types(fields))

    def __init__(self, fields: Iterable[Type] = ()) -> None: ...


@_interned_node
class FuncType(Type):
    """A callable. Without `params` it is opaque: it takes anything, and is impure by default."""

    params: tuple[Type, ...] | None
    ret: Type
    pure: bool

    def __new__(
        cls, params: Iterable[Type] | None = None, ret: Type | None = None, pure: bool | None = None
    ) -> Self:
        listed = None if params is None else _types(params)
        return cls._intern(listed, *_types([ret or ANY]), listed is not None if pure is None else pure)

    def __init__(
        self, params: Iterable[Type] | None = None, ret: Type | None = None, pure: bool | None = None
    ) -> None: ...


def as_dims(values: Iterable[Any]) -> tuple[Dim, ...]:
    """Checked dimensions: a constant is a Python int, and anything else an int64 expression."""
    dims = tuple(values)
    if all(type(dim) is int and -(2**63) <= dim < 2**63 for dim in dims):
        return dims
    from relaxscript.ir.scalar import as_dim

    return tuple(map(as_dim, dims))


def _types(values: Iterable[Any]) -> tuple[Type, ...]:
    listed = tuple(values)
    for value in listed:
        if not isinstance(value, Type):
            raise TypeError(f"expected a type such as TensorType(...), found {value!r}")
    return listed


def _variables(part: Any) -> tuple[Var, ...]:
    if isinstance(part, Type):
        return part.variables
    if not isinstance(part, Expr):
        return ()
    from relaxscript.ir.traversal import variables_in

    return variables_in(part)


def _rank(stated: int, known: int) -> int:
    if stated < -1:
        raise fault("bad-type", f"expected a rank of -1 (unknown) or more, found ndim={stated}")
    if stated != -1 and known not in (-1, stated):
        raise fault("bad-type", f"ndim={stated} contradicts a shape of rank {known}")
    if max(stated, known) > limits.RANK:
        raise limits.exceeded(f"a rank of {max(stated, known)}", limits.RANK)
    return max(stated, known)


ANY = AnyType()
VOID = TupleType()
