"""Upgrades the `tir_vars=` argument of `R.call_tir` and its variants.

Up to 0.26 a kernel took its inputs, its outputs and then these scalars. Today the scalars are the last
items of `args`, so they come before the outputs, and the kernel's parameters must be reordered to match.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from relaxscript.builder.function import FunctionBuilder
from relaxscript.diagnostics import fault
from relaxscript.ir import (
    Expr,
    FuncType,
    GlobalVar,
    Node,
    PrimExpr,
    PrimType,
    ShapeType,
    SymVar,
    Tuple,
    Type,
    scalar,
)
from relaxscript.ir.text import describe
from relaxscript.ir.traversal import rewrite, walk
from relaxscript.ops import Op
from relaxscript.ops.kinds import to_shape

Order = tuple[int, ...]


def take_scalars(op: Op, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Remove `tir_vars`, which was the last parameter, from a call's arguments."""
    by_position = len(args) == len(op.params) + 1 and "tir_vars" not in keywords
    return args.pop() if by_position else keywords.pop("tir_vars", None)


class Reorderings:
    """The kernels that calls need with their parameters in another order."""

    def __init__(self) -> None:
        self._references: dict[tuple[str, Order], GlobalVar] = {}

    def operands(
        self, op: Op, operands: Sequence[Any], attrs: Sequence[Any], written: Any, builder: FunctionBuilder
    ) -> tuple[GlobalVar, Tuple]:
        """The kernel to call, and its arguments with the `written` scalars at their end."""
        kernel, fields = operands[0], _fields(operands[1], builder)
        settings = dict(zip(op.attribute_names, attrs, strict=True))
        in_place = settings.get("inplace_indices")
        inputs = len(fields)
        buffers = inputs + (len(settings["out_ty"]) if in_place is None else in_place.count(-1))
        params = kernel.ty.params or ()
        values = _dimensions(written, max(len(params) - buffers, 0), builder)
        if kernel.params and values and len(params) == buffers + len(values):
            values = tuple(map(_narrowed, values, params[buffers:]))
            if inputs < buffers:
                order = (*range(inputs), *range(buffers, len(params)), *range(inputs, buffers))
                kernel = self._reference(kernel, order)
        return kernel, Tuple((*fields, *values))

    def _reference(self, kernel: GlobalVar, order: Order) -> GlobalVar:
        if (kernel.name, order) not in self._references:
            ty = FuncType(_ordered(kernel.ty.params, order), kernel.ty.ret, kernel.ty.pure)
            self._references[kernel.name, order] = replace(
                kernel, ty=ty, params=_ordered(kernel.params, order)
            )
        return self._references[kernel.name, order]

    def applied(self, functions: dict[str, Any]) -> dict[str, Any]:
        """The functions with their kernels reordered. One that is called in several orders is copied."""
        if not self._references:
            return functions
        ours = set(map(id, self._references.values()))
        orders = Counter(name for name, _ in self._references)
        orders.update(x.name for x in walk(functions) if isinstance(x, GlobalVar) and id(x) not in ours)
        result, renamed, numbers = dict(functions), dict[int, Node](), count(1)
        for (name, order), reference in self._references.items():
            kernel = functions[name]
            notes = {order.index(k) if isinstance(k, int) else k: note for k, note in kernel.comments.items()}
            kernel = replace(kernel, params=_ordered(kernel.params, order), comments=notes)
            if orders[name] > 1:
                name = next(free for number in numbers if (free := f"{name}_{number}") not in result)
                attrs = {key: value for key, value in kernel.attrs.items() if key != "global_symbol"}
                kernel = replace(kernel, name=name, private=True, attrs=attrs)
                renamed[id(reference)] = replace(reference, name=name)
            result[name] = kernel
        return dict(rewrite(result, lambda item: renamed.get(id(item)))) if renamed else result


def _ordered(items: Any, order: Order) -> tuple[Any, ...]:
    return tuple(items[position] for position in order)


def _narrowed(value: PrimExpr, param: Type) -> PrimExpr:
    """Cast a scalar to its parameter's dtype, as older releases did implicitly."""
    return scalar.cast(value, param.dtype) if isinstance(param, PrimType) else value


def _fields(args: Expr, builder: FunctionBuilder) -> tuple[Expr, ...]:
    written = builder.spelled_out(args)
    return written.fields if isinstance(written, Tuple) else (args,)


def _dimensions(written: Any, wanted: int, builder: FunctionBuilder) -> tuple[PrimExpr, ...]:
    shape = to_shape(written) if isinstance(written, tuple | list | int | PrimExpr) else written
    ty = shape.ty if isinstance(shape, Expr) else None
    if not isinstance(ty, ShapeType):
        message = f"expected a shape for `tir_vars`, found {describe(shape)}"
        raise fault("type-mismatch", message, blame=["tir_vars"])
    if ty.values is None:
        ty = ShapeType([SymVar("scalar", "int64") for _ in range(wanted if ty.ndim < 0 else ty.ndim)])
        builder.emit(builder.typer.match_cast(shape, ty, None), "scalars")
    return tuple(scalar.convert(value, "int64") for value in ty.values or ())
