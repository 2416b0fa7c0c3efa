"""Tensors as a model's methods see them. Each op on one becomes a binding of the exported function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from relaxscript import ops
from relaxscript.diagnostics import fault, suggest
from relaxscript.ir import ANY, Dim, Expr, GetItem, SymVar, TensorType, TupleType, Var, const
from relaxscript.ir.arith import dims
from relaxscript.ir.text import describe
from relaxscript.ir.tir import PrimFunc
from relaxscript.nn import axes, tracing
from relaxscript.nn.axes import Axes, Axis
from relaxscript.ops import operators

# A string is a symbolic size.
Sizes: TypeAlias = Sequence[Dim | str]
Operand: TypeAlias = "Tensor | float"

# The ops whose bindings TVM names otherwise.
_BINDING_NAMES = {"multiply": "mul", "negative": "neg"}
_NARROWED = {"float64": "float32", "int64": "int32"}
AS_CONSTANT = "make a constant with nn.Tensor.from_const"


def binding_name(op: str) -> str:
    return _BINDING_NAMES.get(op) or op.rpartition(".")[2]


def _forward(op: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: elementwise(op, a, b)


def _reflected(op: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: elementwise(op, b, a)


def _equality(op: str) -> Callable[[Tensor, object], Any]:
    """Identity, except in a model's method, where `x * (x != 0)` must not be `x * True`."""

    def compare(a: Tensor, b: object) -> Any:
        traced = tracing.ACTIVE.get() and isinstance(b, Tensor | Real | np.ndarray)
        return elementwise(op, a, b) if traced else NotImplemented

    return compare


class Tensor:
    """A value whose shape and dtype are known, though a size may be symbolic. Its axes may have names."""

    # NumPy's scalars then leave `np.float32(2) * x` to us.
    __array_ufunc__ = None

    def __init__(self, expr: Expr, order: str | None = None) -> None:
        if not isinstance(expr, Expr):
            message = f"expected a Relax value, found {describe(expr)}"
            raise fault("type-mismatch", message, help=AS_CONSTANT)
        if not isinstance(expr.ty, TensorType) or expr.ty.dims is None or expr.ty.dtype is None:
            raise fault("bad-type", f"expected a tensor of known dimensions and dtype, found {expr.ty}")
        self._expr = expr
        self.order = axes.checked(order, expr.ty.ndim)

    @staticmethod
    def from_const(data: Any, dtype: str | None = None, order: str | None = None) -> Tensor:
        """A constant. As in TVM, 64-bit elements become float32 or int32 unless `dtype` says otherwise."""
        if dtype is None and isinstance(data, np.ndarray | np.generic):
            dtype = _NARROWED.get(data.dtype.name)
        return Tensor(const(data, dtype), order)

    @staticmethod
    def from_scalar(data: float, dtype: str) -> Tensor:
        return Tensor(const(data, dtype))

    @staticmethod
    def placeholder(shape: Sizes, dtype: str, name: str = "tensor", order: str | None = None) -> Tensor:
        """A tensor that only stands for its type, such as the `out` of `extern`."""
        return Tensor(Var(name, tensor_type(shape, dtype)), order)

    @property
    def expr(self) -> Expr:
        """The variable or constant, for use with `rx.op`."""
        return self._expr

    @property
    def ty(self) -> TensorType:
        return self.expr.ty  # type: ignore[return-value]

    @property
    def shape(self) -> list[Dim]:
        return list(self.ty.dims or ())

    @property
    def ndim(self) -> int:
        return self.ty.ndim

    @property
    def dtype(self) -> str:
        return str(self.ty.dtype)

    @property
    def shape_dict(self) -> dict[str, Dim]:
        return dict(zip(axes.required(self.order, "shape_dict"), self.shape, strict=True))

    def __repr__(self) -> str:
        order = "" if self.order is None else f', order="{self.order}"'
        return f'Tensor({self.shape}, "{self.dtype}"{order})'

    def __bool__(self) -> bool:
        # `if self.bias:` is common in models, while `if x > 0:` would silently take one branch.
        if self.dtype == "bool":
            raise fault("type-mismatch", f"{self} has no value until the model runs", help="use nn.where")
        return True

    # As in TVM, the tensor stays the first operand of `1 + x` and `2 * x`.
    __add__ = __radd__ = _forward("add")
    __mul__ = __rmul__ = _forward("multiply")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("floor_mod"), _reflected("floor_mod")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")
    __hash__ = object.__hash__
    __and__ = __rand__ = _forward("bitwise_and")
    __or__ = __ror__ = _forward("bitwise_or")
    __xor__ = __rxor__ = _forward("bitwise_xor")
    maximum, minimum = _forward("maximum"), _forward("minimum")

    def __neg__(self) -> Tensor:
        return elementwise("negative", self)

    def __invert__(self) -> Tensor:
        return elementwise(operators.unary("~", self.expr).name, self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return elementwise("abs", self)

    def matmul(self, other: Tensor, out_dtype: str | None = None, name: str = "matmul") -> Tensor:
        """By position. Names survive a product with a plain matrix, as in a Linear layer."""
        keeps = isinstance(other, Tensor) and other.order is None and other.ndim == 2
        return call("matmul", self, other, out_dtype, name=name, order=self.order if keeps else None)

    __matmul__ = matmul

    def astype(self, dtype: str, name: str = "astype") -> Tensor:
        return self if dtype == self.dtype else call("astype", self, dtype, name=name, order=self.order)

    def reshape(self, *shape: Any, order: str | None = None, name: str = "reshape") -> Tensor:
        """`x.reshape(2, 3)` or `x.reshape([2, 3])`. The elements keep their sequence in memory."""
        return call("reshape", self, _listed(shape), name=name, order=order)

    def permute_dims(self, *permutation: Any, name: str = "permute_dims") -> Tensor:
        """The axes in the given sequence, or else reversed."""
        places = axes.positions(self.order, _listed(permutation)) or None
        result = call("permute_dims", self, places, name=name)
        return result.named(self.order and (axes.names(self.order, places) if places else self.order[::-1]))

    def repeat(self, repeats: int, axis: Axis | None = None, name: str = "repeat") -> Tensor:
        order = None if axis is None else self.order
        return call("repeat", self, repeats, axes.position(self.order, axis), name=name, order=order)

    def named(self, order: str | None) -> Tensor:
        """The same tensor under other names, or none. Nothing moves."""
        return Tensor(self.expr, order)

    def transpose(self, order: str) -> Tensor:
        """The axes moved into this order."""
        own = axes.required(self.order, f"transpose({order!r})")
        axes.require_same_axes(axes.letters(order), own, "transpose")
        return self if order == own else self.permute_dims(order)

    def transpose_like(self, other: Tensor) -> Tensor:
        if not isinstance(other, Tensor):
            raise fault("type-mismatch", f"transpose_like: expected a tensor, found {describe(other)}")
        return self.transpose(axes.required(other.order, "transpose_like"))

    def squeeze(self, axis: Axes | None = None, name: str = "squeeze") -> Tensor:
        """Without these axes, which have size 1; by default, without all such axes."""
        order = self.order
        if order is not None:
            sizes = self.shape_dict
            axis = "".join(a for a in order if sizes[a] == 1) if axis is None else axes.names(order, axis)
            for dropped in axis:
                if sizes[dropped] != 1:
                    message = (
                        f"squeeze: expected size 1 for the axis {dropped} of {order}, found {sizes[dropped]}"
                    )
                    raise fault("shape-mismatch", message)
            if not axis:
                return self
            order = axes.without(order, axis)
        return call("squeeze", self, axes.positions(self.order, axis), name=name, order=order)

    def expand_dims(self, axis: str, index: int = -1) -> Tensor:
        """With a new axis of size 1, which comes last or at `index`."""
        order = axes.required(self.order, f"expand_dims({axis!r})")
        if axes.checked(axes.letters(axis), 1) in list(order):
            raise fault("bad-axis", f"expand_dims: the order {order} has the axis {axis} already")
        result = call("expand_dims", self, index)
        index %= result.ndim
        return result.named(order[:index] + axis + order[index:])

    def combine_axes(self, parts: Axes, axis: str) -> Tensor:
        """The axes `parts`, outermost first, as one. It stands where the earliest of them stood."""
        order = axes.required(self.order, f"combine_axes({parts!r}, {axis!r})")
        parts = axes.names(order, parts)
        rest = axes.without(order, parts)
        if axes.checked(axes.letters(axis), 1) in list(rest):
            raise fault("bad-axis", f"combine_axes: the order {order} has the axis {axis} outside {parts}")
        start = min(map(order.index, parts), default=len(rest))
        groups = [*rest[:start], parts, *rest[start:]]
        return grouped(self, groups).named(rest[:start] + axis + rest[start:])


def tensor_type(shape: Sizes, dtype: str) -> TensorType:
    if not isinstance(shape, Collection) or isinstance(shape, str) or not isinstance(dtype, str):
        message = f"expected a list of sizes and a dtype's name, found {shape!r} and {dtype!r}"
        raise fault("bad-type", message)
    ty = TensorType([_symbolic(size) if isinstance(size, str) else size for size in shape], dtype)
    if any(isinstance(size, int) and size < 0 for size in ty.dims or ()):
        raise fault("bad-type", f"expected no negative size, found {list(shape)}", help='name it, as "n"')
    return ty


def _symbolic(name: str) -> SymVar:
    if not name.isidentifier():
        hint = 'a formula is written as rx.SymVar("n") * 2'
        raise fault("bad-type", f"expected a name as a symbolic size, found {describe(name)}", help=hint)
    return SymVar(name)


def _listed(values: tuple[Any, ...]) -> Any:
    """The arguments of a method that takes them one by one, or as one sequence."""
    return values[0] if len(values) == 1 and isinstance(values[0], list | tuple | str | None) else values


def unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(unwrap, value))
    if isinstance(value, PrimFunc):
        return tracing.current().kernel(value, value.name)
    return value.expr if isinstance(value, Tensor) else value


def wrap(value: Var, name: str, order: str | None = None) -> Any:
    """A variable as a tensor, or as nested tuples of them. An object stays a variable."""
    if value.ty is ANY:
        return value
    if not isinstance(value.ty, TupleType):
        return Tensor(value, order)
    emit = tracing.current().emit
    labels = [f"{name}_{index}" for index in range(len(value.ty.fields))]
    return tuple(wrap(emit(GetItem(value, index), label), label, order) for index, label in enumerate(labels))


def call_any(op: str, *args: Any, name: str | None = None, order: str | None = None, **attrs: Any) -> Any:
    """Bind a call of a Relax op, whose result may be a tuple."""
    trace, name, record = tracing.current(), name or binding_name(op), ops.find(op)
    if record is None:
        raise fault("unknown-op", f"there is no op `{op}`", help=suggest(op, ops.declared()))
    value = record(*unwrap(args), **{key: unwrap(attr) for key, attr in attrs.items()})
    return wrap(trace.emit(value, name), name, order)


call: Callable[..., Tensor] = call_any


def grouped(x: Tensor, groups: Sequence[str]) -> Tensor:
    """A named tensor with one unnamed axis for each group of its axes."""
    sizes = x.shape_dict
    return reshaped(x.transpose("".join(groups)), [dims.product(map(sizes.__getitem__, g)) for g in groups])


def reshaped(x: Tensor, shape: list[Dim], order: str | None = None) -> Tensor:
    """Like `reshape`, but binds nothing if the shape stays."""
    stays = x.ndim == len(shape) and all(map(dims.equal, x.shape, shape))
    return x.named(order) if stays else x.reshape(shape, order=order)


def operands(op: str, *values: Any) -> list[Tensor]:
    """The values as tensors. A number takes the dtype of the first tensor."""
    first = next((value for value in values if isinstance(value, Tensor)), None)
    for value in values:
        if first is None or not isinstance(value, Tensor | Real):
            message = f"{op}: expected a tensor, or a number beside one, found {describe(value)}"
            raise fault("type-mismatch", message, help=AS_CONSTANT)
    return [
        value if isinstance(value, Tensor) else Tensor(operators.constant_like(value, first))
        for value in values
    ]


def elementwise(op: str, *values: Any, name: str | None = None, **attrs: Any) -> Tensor:
    """Named operands meet by name: in the first one's order, and then any axes that only others have."""
    tensors = operands(op, *values)
    named = [x for x in tensors if x.order is not None]
    if not named:
        return call(op, *tensors, name=name, **attrs)
    sizes: dict[str, Dim] = {}
    for x in named:
        for axis, size in x.shape_dict.items():
            if sizes.setdefault(axis, size) == 1:
                sizes[axis] = size
            elif size != 1 and not dims.equal(size, sizes[axis]):
                message = f"{op}: the axis {axis} has size {sizes[axis]} in one operand and {size} in {x}"
                raise fault("shape-mismatch", message)
    order = "".join(sizes)
    for x in tensors:
        if x.ndim > len(order):
            raise fault("rank-mismatch", f"{op}: {x} has more axes than {order}, and no names for them")
    return call(op, *(_aligned(x, order) for x in tensors), name=name, order=order, **attrs)


def _aligned(x: Tensor, order: str) -> Tensor:
    """The tensor as it must be to broadcast by position into `order`."""
    if not x.order:
        return x
    missing = axes.without(order, x.order)
    x = x.transpose(axes.without(order, missing))
    gaps = [place for place, axis in enumerate(order.lstrip(missing)) if axis in missing]
    return call("expand_dims", x, gaps) if gaps else x
