"""The builtins of Relax that are not ops: types, literals, devices and metadata."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from relaxscript import ops
from relaxscript.diagnostics import fault
from relaxscript.ir import (
    ANY,
    DataTypeImm,
    Expr,
    ExternFunc,
    FloatImm,
    FuncType,
    IndexMap,
    IntImm,
    Opaque,
    PrimType,
    ShapeExpr,
    ShapeType,
    StringImm,
    StringType,
    SymVar,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Var,
    VDevice,
    const,
    scalar,
)
from relaxscript.ir.attributes import attribute_value
from relaxscript.ir.text import describe
from relaxscript.ir.types import as_dims
from relaxscript.ops.kinds import expected, to_expr
from relaxscript.parser import scalar_builtins
from relaxscript.parser.compat.valued_scalars import ValuedScalar
from relaxscript.parser.evaluator import Builtin
from relaxscript.parser.metadata import Metadata
from relaxscript.parser.scalar_builtins import DTypeBuiltin, as_dtype, register
from relaxscript.parser.syntax import tree as s

if TYPE_CHECKING:
    from relaxscript.parser.relax.expressions import RelaxEvaluator

BUILTINS = dict(scalar_builtins.BUILTINS)
_BARE_TYPES = {
    "R.Tensor": TensorType(), "R.Shape": ShapeType(), "R.Tuple": TupleType(),
    "R.Callable": FuncType(), "R.Any": ANY, "I.StringType": StringType(),
}  # fmt: skip
# DLPack's numbers.
_DEVICES = {
    "cpu": 1, "llvm": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "vpi": 9, "rocm": 10,
    "ext_dev": 12, "webgpu": 15, "hexagon": 16,
}  # fmt: skip


def known_type(value: Any) -> Any:
    """Turn a bare type name such as `R.Tensor` into its type. Any other value is returned as it is."""
    if isinstance(value, Builtin):
        return (
            PrimType(value.dtype) if isinstance(value, DTypeBuiltin) else _BARE_TYPES.get(value.name, value)
        )
    if isinstance(value, ValuedScalar):
        return value.value.ty
    return value


def as_type(value: Any) -> Type:
    found = known_type(value)
    if isinstance(found, SymVar) and not found.name:
        return found.ty
    if not isinstance(found, Type):
        raise fault("bad-type", f"expected a type such as R.Tensor(...), found {describe(value)}")
    return found


def _checked(value: Any, cls: Any, description: str) -> Any:
    if not isinstance(value, cls):
        raise expected(description, value)
    return value


def _dims(reader: RelaxEvaluator, values: Any) -> list[Any]:
    call = reader.current
    if isinstance(values, ShapeExpr):
        return list(values.values)
    if not isinstance(values, tuple | list):
        first = call.items[0] if isinstance(call, s.Call) and call.items else call
        first = first.value if isinstance(first, s.Keyword) else first
        span = reader.span(first)
        hint = f"the comma is missing: write `{span.text[:-1]},)`" if isinstance(first, s.Grouped) else None
        raise fault("bad-type", f"expected a tuple of dimensions, found {describe(values)}", span, help=hint)
    return [
        reader.dimension(value, reader.span(call)) if isinstance(value, str) else value for value in values
    ]


@register(BUILTINS, "R.Tensor")
def _tensor(
    reader: RelaxEvaluator, shape: Any = None, dtype: Any = None, vdevice: Any = None, ndim: Any = -1
) -> Type:
    if isinstance(shape, str) and dtype is None:
        shape, dtype = None, shape
    if shape is not None and (not isinstance(shape, Var) or isinstance(shape, SymVar)):
        shape = _dims(reader, shape)
    dtype = None if dtype in (None, "", "void") else as_dtype(dtype)
    return TensorType(
        shape, dtype, reader.vdevice(vdevice), int(_checked(ndim, int, "an integer for `ndim`"))
    )


@register(BUILTINS, "R.Shape")
def _shape_type(reader: RelaxEvaluator, values: Any = None, ndim: Any = -1) -> Type:
    dims = None if values is None else _dims(reader, values)
    return ShapeType(dims, int(_checked(ndim, int, "an integer for `ndim`")))


@register(BUILTINS, "R.Tuple")
def _tuple_type(reader: RelaxEvaluator, *fields: Any) -> Type | Expr:
    listed = fields[0] if len(fields) == 1 and isinstance(fields[0], tuple | list) else fields
    # `relax.Tuple` is TVM's class of tuple values, though `relax` otherwise stands for `R`.
    written = reader.span(reader.current).text
    if written.startswith(("relax.", "tvm.relax.")) and any(isinstance(field, Expr) for field in listed):
        return to_expr(listed)
    return TupleType(map(as_type, listed))


@register(BUILTINS, "R.Callable")
def _callable(
    reader: RelaxEvaluator, params: Any = None, ret: Any = None, purity: Any = None, derive_func: Any = None
) -> Type:
    listed = params if params is None or isinstance(params, tuple | list) else [params]
    return FuncType(
        None if listed is None else map(as_type, listed),
        None if ret is None else as_type(ret),
        _checked(purity, bool | None, "True or False for `purity`"),
    )


register(BUILTINS, "R.Any")(lambda reader: ANY)
register(BUILTINS, "I.StringType")(lambda reader: StringType())


@register(BUILTINS, "R.Prim")
def _prim_type(reader: RelaxEvaluator, dtype: Any = None, value: Any = None) -> Type | ValuedScalar:
    if value is None:
        return PrimType(as_dtype(dtype))
    if isinstance(value, str):
        value = reader.dimension(value, reader.span(reader.current))
    return ValuedScalar(scalar.convert(value, "int64", "float64"))


@register(BUILTINS, "R.const")
def _const(reader: RelaxEvaluator, value: Any, dtype: Any = None) -> Expr:
    if isinstance(value, IntImm | FloatImm):
        value = value.value
    elif value in ("nan", "-nan", "inf", "-inf"):
        value = float(value)
    return const(value, None if dtype is None else as_dtype(dtype))


@register(BUILTINS, "R.shape")
def _shape(reader: RelaxEvaluator, value: Any) -> Expr:
    return ShapeExpr(as_dims(_dims(reader, value)))


@register(BUILTINS, "R.tuple")
def _tuple(reader: RelaxEvaluator, *fields: Any) -> Expr:
    return Tuple(tuple(map(to_expr, fields)))


@register(BUILTINS, "R.str")
def _string(reader: RelaxEvaluator, value: Any) -> Expr:
    return StringImm(_checked(value, str, "a string"))


@register(BUILTINS, "R.dtype")
def _dtype(reader: RelaxEvaluator, value: Any) -> Expr:
    return DataTypeImm(None if value in ("", "void") else as_dtype(value))


@register(BUILTINS, "R.prim_value")
def _prim_value(reader: RelaxEvaluator, value: Any, dtype: Any = None) -> Expr:
    if dtype is not None and isinstance(value, int | float):
        return scalar.literal(value, as_dtype(dtype))
    return scalar.convert(value, "int64", "float64")


@register(BUILTINS, "R.ExternFunc")
def _extern(reader: RelaxEvaluator, global_symbol: Any, ty: Any = None) -> Expr:
    name = _checked(global_symbol, str, "the function's name")
    stated = FuncType() if ty is None else known_type(ty)
    return ExternFunc(name, _checked(stated, FuncType, "a type such as R.Callable(...)"))


@register(BUILTINS, "R.match_cast")
def _match_cast(reader: RelaxEvaluator, value: Any, ty: Any) -> Expr:
    cast = reader.typer.match_cast(to_expr(value), as_type(ty), reader.span(reader.current))
    if isinstance(ty, ValuedScalar) and isinstance(ty.value, SymVar):
        reader.cast_values[cast] = ty.value
    return cast


@register(BUILTINS, "R.TupleGetItem")
def _get_item(reader: RelaxEvaluator, tuple_value: Any, index: Any) -> Expr:
    position = _checked(index, int, "an integer")
    return reader.typer.get_item(to_expr(tuple_value), position, reader.span(reader.current))


@register(BUILTINS, "I.Op.get")
def _op(reader: RelaxEvaluator, name: Any) -> Any:
    found = ops.find(_checked(name, str, "an op's name").removeprefix("relax."))
    if found is None:
        raise fault("unknown-op", f"unknown op {describe(name)}")
    return found


@register(BUILTINS, "R.Call")
def _call(reader: RelaxEvaluator, op: Any, args: Any, **keywords: Any) -> Any:
    if "ty_args" in keywords and "out_ty" in getattr(op, "attribute_names", ()):
        keywords["out_ty"] = keywords.pop("ty_args")
    return reader.invoke(op, list(_checked(args, tuple | list, "a list")), keywords, reader.current)


@register(BUILTINS, "T.index_map")
def _index_map(
    reader: RelaxEvaluator, mapping: Any, inverse_index_map: Any = None, index_dtype: Any = None
) -> IndexMap:
    forward: IndexMap = _checked(mapping, IndexMap, "a lambda")
    return IndexMap(forward.params, forward.results, _checked(inverse_index_map, IndexMap | None, "a lambda"))


@register(BUILTINS, "I.vdevice")
def _vdevice(
    reader: RelaxEvaluator, target: Any = "llvm", vdevice_id: Any = 0, memory_scope: Any = "global"
) -> VDevice:
    if isinstance(target, Opaque) and target.args:
        target = target.args[0]
    return VDevice(
        attribute_value(_checked(target, str | dict, "a target")),
        _checked(vdevice_id, int, "an integer"),
        _checked(memory_scope, str, "a memory scope"),
    )


register(BUILTINS, "I.dummy_global_info")(lambda reader: Opaque("I.dummy_global_info"))


@register(BUILTINS, "R.device", "tvm.device")
def _device(reader: RelaxEvaluator, device_type: Any, index: Any = 0) -> Opaque:
    number = _DEVICES.get(device_type, device_type) if isinstance(device_type, str) else device_type
    return Opaque("R.device", (_checked(number, int, "a device type"), _checked(index, int, "an integer")))


def _named_device(kind: str, reader: RelaxEvaluator, index: Any = 0) -> Any:
    return _device(reader, kind, index)


for _kind in _DEVICES.keys() - {"llvm"}:
    register(BUILTINS, f"R.{_kind}", f"tvm.{_kind}")(partial(_named_device, _kind))


@register(BUILTINS, "I.load_json")
def _load_metadata(reader: RelaxEvaluator, json_str: Any) -> Metadata:
    return Metadata.from_json(_checked(json_str, str, "a string of JSON"))


def _statement_only(name: str, place: str, reader: RelaxEvaluator, *args: Any, **keywords: Any) -> None:
    raise fault("misplaced", f"`{name}` may only stand {place}")


for _name, _place in {
    "R.dataflow": "after `with`",
    "R.output": "as the last statement of a dataflow block",
    "R.func_attr": "as a statement of a function",
    "R.function": "as a decorator",
    "I.ir_module": "as a decorator",
    "T.prim_func": "as a decorator",
    "I.module_attrs": "as a statement of a module",
    "I.module_global_infos": "as a statement of a module",
}.items():
    register(BUILTINS, _name)(partial(_statement_only, _name, _place))
