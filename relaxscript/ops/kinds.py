"""What an op's parameter may be. A type rule annotates each of its parameters with one of these.

The Python type is what the rule receives; `Kind` says how a user's value gets there and is printed.
Add `| None` to make a parameter optional. A family may declare kinds of its own.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple

from relaxscript.diagnostics import Error, fault, suggest
from relaxscript.ir import (
    DataTypeImm,
    Expr,
    ExternFunc,
    FloatImm,
    IntImm,
    PrimExpr,
    ShapeExpr,
    ShapeType,
    StringImm,
    TensorType,
    Tuple,
    TupleType,
    Type,
    VDevice,
    const,
    dtypes,
    scalar,
)
from relaxscript.ir.text import describe
from relaxscript.ir.types import as_dims


class Kind(NamedTuple):
    # For messages and the op reference: "a tensor", "2 integers".
    description: str
    # From what a user wrote (a number, string, tuple, list, Expr, Type, ...) to what the call stores:
    # an Expr for an operand, and a hashable value with one spelling for an attribute.
    convert: Callable[[Any], Any]
    operand: bool = False
    # From the stored operand, once it has a type, to what the rule receives.
    view: Callable[[Any], Any] | None = None
    # From the stored value to the one to print, where TVM's function takes another form than is stored.
    written: Callable[[Any], Any] | None = None


class Unexpected(Exception):
    """A value is not of its kind. `Op` turns this into an error that quotes the kind's description."""


def expected(description: str, value: Any) -> Error:
    return fault("bad-argument", f"expected {description}, found {describe(value)}")


def to_expr(value: Any) -> Expr:
    """Convert any Python value to an expression. A number becomes a scalar, and True is 1, as in TVM."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, tuple | list):
        return Tuple(tuple(map(to_expr, value)))
    if isinstance(value, str):
        return StringImm(value)
    if isinstance(value, Real):
        return scalar.convert(int(value) if isinstance(value, bool) else value, "int64", "float64")
    raise expected("a value", value)


def to_tensor(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Real) or hasattr(value, "__array__"):
        return const(value)
    raise Unexpected


def to_tuple(value: Any) -> Expr:
    """Convert to a tuple expression. A single value becomes a tuple of one."""
    expr = to_expr(value)
    return expr if isinstance(expr, Tuple) or isinstance(expr.ty, TupleType) else Tuple((expr,))


def to_shape(value: Any) -> Expr:
    if isinstance(value, int | PrimExpr):
        value = (value,)
    if isinstance(value, tuple | list):
        return ShapeExpr(as_dims(value))
    return instance(Expr)(value)  # type: ignore[no-any-return]


def to_int(value: Any) -> int:
    value = value.value if isinstance(value, IntImm) else value
    if not isinstance(value, int | Integral) or not -(2**63) <= int(value) < 2**63:
        raise Unexpected
    return int(value)


def to_float(value: Any) -> float:
    if isinstance(value, str) and value in ("inf", "-inf", "nan", "-nan"):  # As TVM prints them.
        return float(value)
    value = value.value if isinstance(value, IntImm | FloatImm) else value
    if not isinstance(value, float | Real):
        raise Unexpected
    return float(scalar.literal(value, "float64").value)  # type: ignore[arg-type]


def to_bool(value: Any) -> bool:
    if to_int(value) not in (0, 1):
        raise Unexpected
    return bool(to_int(value))


def to_dtype(value: Any) -> str | None:
    return dtypes.canonical(value.value if isinstance(value, DataTypeImm) else to_str(value))


def to_str(value: Any) -> str:
    return str(value.value if isinstance(value, StringImm) else instance(str)(value))


def instance(cls: Any) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, cls):
            raise Unexpected
        return value

    return check


def sequence(item: Callable[[Any], Any], length: int | None = None) -> Callable[[Any], tuple[Any, ...]]:
    """A converter for a list of items. A single item is repeated to fill `length`."""

    def convert(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list):
            return (item(value),) * (length or 1)
        if length is not None and len(value) != length:
            raise Unexpected
        return tuple(map(item, value))

    return convert


def choice(*options: str) -> Kind:
    """The kind of a string from a fixed set: `Annotated[str, choice("sum", "mean")]`."""
    description = "one of " + ", ".join(f'"{option}"' for option in options)

    def convert(value: Any) -> str:
        word = to_str(value)
        if word not in options:
            raise fault(
                "bad-argument", f"expected {description}, found {describe(word)}", help=suggest(word, options)
            )
        return word

    return Kind(description, convert)


def _tensor_types(value: Expr) -> tuple[TensorType, ...]:
    return tuple(map(instance(TensorType), instance(TupleType)(value.ty).fields))


def _shape(value: Expr) -> Expr:
    instance(ShapeType)(value.ty)
    return value


def _to_extern(value: Any) -> Expr:
    return ExternFunc(value) if isinstance(value, str) else to_expr(value)


def _to_dtype_value(value: Any) -> Expr:
    return DataTypeImm(to_dtype(value)) if isinstance(value, str) else to_expr(value)


# Operands
Tensor = Annotated[TensorType, Kind("a tensor", to_tensor, True, lambda x: instance(TensorType)(x.ty))]
Tensors = Annotated[tuple[TensorType, ...], Kind("a tuple of tensors", to_expr, True, _tensor_types)]
# A ShapeExpr, or a variable of shape type: `rules.shaped` makes a tensor type from either.
Shape = Annotated[Expr, Kind("a shape", to_shape, True, _shape)]
Scalar = Annotated[PrimExpr, Kind("a scalar", to_expr, True, instance(PrimExpr))]
Value = Annotated[Expr, Kind("any value", to_expr, True)]
Arguments = Annotated[Expr, Kind("a tuple", to_tuple, True)]
DTypeValue = Annotated[Expr, Kind("a dtype", _to_dtype_value, True)]
Extern = Annotated[
    Expr,
    Kind("a function or its name", _to_extern, True, written=lambda f: getattr(f, "symbol", f)),
]

# Attributes
Int = Annotated[int, Kind("an integer", to_int)]
Float = Annotated[float, Kind("a number", to_float)]
Bool = Annotated[bool, Kind("True or False", to_bool)]
Str = Annotated[str, Kind("a string", to_str)]
DType = Annotated[str, Kind("a dtype", to_dtype)]
Ints = Annotated[tuple[int, ...], Kind("an integer or a list of integers", sequence(to_int))]
Types = Annotated[tuple[Type, ...], Kind("a type or a list of types", sequence(instance(Type)))]
# In a script it is written as a name, such as "cuda:0", which the parser looks up in the module.
VIRTUAL_DEVICE = Kind("a virtual device", instance(VDevice))
VirtualDevice = Annotated[VDevice, VIRTUAL_DEVICE]
