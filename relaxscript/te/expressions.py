"""The tensors and scalars that a kernel's Python function works on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from relaxscript.builder.tir import intrinsic, load, new_buffer
from relaxscript.builder.tir.intrinsics import extreme
from relaxscript.diagnostics import fault
from relaxscript.ir import Dim, PrimExpr, SymVar, scalar
from relaxscript.ir.arith import dims
from relaxscript.ir.tir import Buffer
from relaxscript.ir.types import as_dims


def _operator(symbol: str, name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    operation = partial(scalar.apply, symbol)
    return lambda a, b: lift(operation, name, *((b, a) if reflected else (a, b)))


def _both(symbol: str, name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _operator(symbol, name), _operator(symbol, name, reflected=True)


class _Operators:
    """IR nodes compare by identity, so what a kernel's function handles are these wrappers."""

    __array_ufunc__ = None

    __add__, __radd__ = _both("+", "add")
    __sub__, __rsub__ = _both("-", "subtract")
    __mul__, __rmul__ = _both("*", "multiply")
    __truediv__, __rtruediv__ = _both("/", "divide")
    __floordiv__, __rfloordiv__ = _both("//", "floor_divide")
    __mod__, __rmod__ = _both("%", "floor_mod")
    __and__, __rand__ = _both("and", "logical_and")
    __or__, __ror__ = _both("or", "logical_or")
    __lt__, __le__ = _operator("<", "less"), _operator("<=", "less_equal")
    __gt__, __ge__ = _operator(">", "greater"), _operator(">=", "greater_equal")

    def __eq__(self, other: object) -> Any:
        return lift(partial(scalar.apply, "=="), "equal", self, other)

    def __ne__(self, other: object) -> Any:
        return lift(partial(scalar.apply, "!="), "not_equal", self, other)

    def __pow__(self, other: Any) -> Any:
        return power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return power(other, self)

    def __neg__(self) -> Any:
        return lift(lambda x: -x, "multiply", self)

    def __invert__(self) -> Any:
        return lift(scalar.logical_not, "logical_not", self)

    def __bool__(self) -> bool:
        hint = "use te.if_then_else, and & and | between conditions"
        raise fault("type-mismatch", "a condition has no value until the kernel runs", help=hint)

    def astype(self, dtype: str) -> Any:
        return lift(lambda x: scalar.cast(x, dtype), "cast", self)


class Scalar(_Operators):
    """An index, an element, or a formula of them."""

    def __init__(self, expr: PrimExpr) -> None:
        self.expr = expr

    @property
    def dtype(self) -> str:
        return self.expr.dtype

    def __repr__(self) -> str:
        return f'te.Scalar("{self.dtype}")'


class Axis(Scalar):
    """An index with its range."""

    expr: SymVar

    def __init__(self, name: str, start: Dim, stop: Dim) -> None:
        super().__init__(SymVar(name))
        self.start, self.stop = as_dims((start, stop))


class ReduceAxis(Axis):
    """An index that a reduction runs over."""


class Tensor(_Operators):
    """An input of the kernel, or what `compute` gives. Operators work on each element, and broadcast."""

    __iter__ = None

    def __init__(self, name: str, shape: Sequence[Dim], dtype: str) -> None:
        self.name, self.shape, self.dtype, self.ndim = name, as_dims(shape), dtype, len(shape)
        self.buffer = new_buffer(name, [scalar.convert(size, "int64") for size in self.shape], dtype)

    def __repr__(self) -> str:
        return f'te.Tensor({list(self.shape)}, "{self.dtype}")'

    def __getitem__(self, indices: Any) -> Scalar:
        listed = indices if isinstance(indices, tuple | list) else (indices,)
        return Scalar(load(self.buffer, [scalar.convert(_plain(index), "int64") for index in listed]))

    def __call__(self, *indices: Any) -> Scalar:
        return self[indices]


@dataclass(frozen=True, eq=False)
class Reduction(_Operators):
    """The operator of `scalar.BINARY` that folds `value` over `axes`, starting from `identity`."""

    operator: str
    value: PrimExpr
    axes: tuple[Axis, ...]
    identity: PrimExpr


class Stage(NamedTuple):
    """How a tensor's elements are computed."""

    axes: tuple[Axis, ...]
    body: PrimExpr | Reduction


# The stages of the kernel whose function is running.
STAGES: ContextVar[dict[Buffer, Stage]] = ContextVar("stages")


def _plain(value: Any) -> Any:
    if isinstance(value, Reduction):
        hint = "give it a te.compute of its own"
        raise fault("misplaced", "a reduction must be the whole body of a te.compute", help=hint)
    return value.expr if isinstance(value, Scalar) else value


def compute(shape: Dim | Sequence[Dim], fcompute: Callable[..., Any], name: str = "compute") -> Tensor:
    """The tensor whose element at some indices is `fcompute(*indices)`."""
    stages = STAGES.get(None)
    if stages is None:
        raise fault("misplaced", "te.compute may only be called by a function given to nn.tensor_expr_op")
    sizes = shape if isinstance(shape, Sequence) else [shape]
    signature = inspect.signature(fcompute)
    try:
        signature.bind(*sizes)
    except TypeError:
        message = f"te.compute: expected a function of {len(sizes)} indices, found one of {signature}"
        raise fault("rank-mismatch", message) from None
    names = [p.name for p in signature.parameters.values() if p.kind is not p.VAR_POSITIONAL]
    names += (f"i{number}" for number in range(len(sizes)))
    axes = tuple(Axis(index, 0, size) for index, size in zip(names, sizes, strict=False))
    body = fcompute(*axes)
    if not isinstance(body, Reduction):
        body = scalar.convert(_plain(body))
    tensor = Tensor(name, sizes, (body.value if isinstance(body, Reduction) else body).dtype)
    stages[tensor.buffer] = Stage(axes, body)
    return tensor


def lift(operation: Callable[..., PrimExpr], name: str, *operands: Any) -> Any:
    """An operation on scalar expressions, applied to scalars or to each element of tensors."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors:
        return Scalar(operation(*map(_plain, operands)))
    backwards: dict[int, Dim] = {}
    for tensor in tensors:
        for place, size in enumerate(reversed(tensor.shape)):
            if backwards.setdefault(place, size) == 1:
                backwards[place] = size
            elif size != 1 and not dims.equal(size, backwards[place]):
                raise fault("shape-mismatch", f"cannot broadcast {' with '.join(map(str, tensors))}")
    shape = list(backwards.values())[::-1]

    def element(operand: Any, indices: Sequence[Axis]) -> Any:
        if not isinstance(operand, Tensor):
            return operand
        own = zip(operand.shape, indices[len(shape) - operand.ndim :], strict=True)
        return operand[[0 if size == 1 and index.stop != 1 else index for size, index in own]]

    return compute(shape, lambda *at: lift(operation, name, *(element(x, at) for x in operands)), f"T_{name}")


def power(x: Any, y: Any) -> Any:
    return lift(partial(intrinsic, "pow"), "power", x, y)


def reduce_axis(dom: tuple[Dim, Dim], name: str = "rv") -> ReduceAxis:
    """An index for `sum`, `max` or `min`, from `dom[0]` up to `dom[1]`."""
    if not isinstance(dom, Sequence) or len(dom) != 2:
        raise fault("bad-argument", f"te.reduce_axis: expected (start, stop), found {dom!r}")
    return ReduceAxis(name, *dom)


def _reduction(operator: str, expr: Any, axis: Any, start: str | None) -> Reduction:
    axes = tuple(axis) if isinstance(axis, list | tuple) else (axis,)
    if not axes or len({item.expr for item in axes if isinstance(item, ReduceAxis)}) < len(axes):
        raise fault("bad-axis", f"expected what te.reduce_axis gives, each once, as `axis`, found {axis!r}")
    value = scalar.convert(_plain(expr))
    return Reduction(
        operator, value, axes, extreme(value.dtype, start) if start else scalar.cast(0, value.dtype)
    )


def sum(expr: Any, axis: Axis | Sequence[Axis]) -> Reduction:
    """The sum over one reduce axis or several."""
    return _reduction("+", expr, axis, None)


def max(expr: Any, other: Any = None, *, axis: Axis | Sequence[Axis] | None = None) -> Any:
    """The largest value over `axis`, or the larger of two values."""
    return _extreme("max", expr, other, axis)


def min(expr: Any, other: Any = None, *, axis: Axis | Sequence[Axis] | None = None) -> Any:
    """The smallest value over `axis`, or the smaller of two values."""
    return _extreme("min", expr, other, axis)


def _extreme(operator: str, expr: Any, other: Any, axis: Any) -> Any:
    if axis is None and not isinstance(other, ReduceAxis | list | tuple | None):
        return lift(partial(scalar.apply, operator), f"{operator}imum", expr, other)
    start = "min_value" if operator == "max" else "max_value"
    return _reduction(operator, expr, other if axis is None else axis, start)
