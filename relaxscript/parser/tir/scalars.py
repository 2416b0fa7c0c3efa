"""The builtins that make scalars in a kernel, beyond those that it shares with Relax."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from relaxscript.builder.tir import buffers, intrinsics
from relaxscript.diagnostics import fault
from relaxscript.ir import IntImm, Opaque, PrimExpr, SymVar, dtypes, scalar, tir
from relaxscript.ir.attributes import attribute_value
from relaxscript.ir.text import describe
from relaxscript.ops.kinds import expected
from relaxscript.parser import arithmetic, scalar_builtins
from relaxscript.parser.compat import spellings
from relaxscript.parser.evaluator import Builtin, Evaluator
from relaxscript.parser.scalar_builtins import DTypeBuiltin, as_dtype, register
from relaxscript.parser.tir.values import Deferred

BUILTINS: dict[str, Builtin] = dict(scalar_builtins.BUILTINS)
# CUDA's description of a tensor, which a kernel only ever points to.
_TENSOR_MAP = "tensormap"


class HandleBuiltin(DTypeBuiltin):
    """`T.handle` is a type. `T.handle(dtype, scope)` is an unnamed pointer, which can serve as a type too."""

    def _make(self, reader: Evaluator, dtype: Any = None, storage_scope: Any = "global") -> tir.Pointer:
        element = None if dtype in (None, "", "void") else dtype if dtype == _TENSOR_MAP else as_dtype(dtype)
        return tir.Pointer("", element, text(storage_scope, "a scope") or "global")


BUILTINS["T.handle"] = HandleBuiltin("handle")
register(BUILTINS, "T.TensorMap")(lambda reader: tir.Pointer("", _TENSOR_MAP))


def text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise expected(f"{what} in quotes", value)
    return value


def _intrinsic(name: str, reader: Evaluator, /, *args: Any, **keywords: Any) -> PrimExpr:
    if not args and "x" in keywords:
        args = tuple(keywords.pop(operand) for operand in "xyz" if operand in keywords)
    if "dtype" in keywords:
        keywords["dtype"] = _dtype_text(keywords["dtype"])
    return intrinsics.intrinsic(name, *map(_dtype_text, args), **keywords)


def _unexported(name: str, reader: Evaluator, /, *args: Any, dtype: Any = None) -> PrimExpr:
    return intrinsics.unexported(name, *args, dtype=_dtype_text(dtype))


@register(BUILTINS, "T.Call")
def _call_node(reader: Evaluator, *parts: Any, ret_ty: Any = "void") -> PrimExpr:
    """`T.Call(op, args, ret_ty=dtype)`, which up to 0.25 was `T.Call(dtype, op, args)`."""
    if len(parts) not in (2, 3) or not isinstance(parts[-1], tuple | list):
        raise fault("bad-argument", "T.Call takes an intrinsic's name and a list of arguments")
    return _intrinsic("call_intrin", reader, parts[0] if len(parts) == 3 else ret_ty, parts[-2], *parts[-1])


@register(BUILTINS, "T.large_uint_imm")
def _large_literal(reader: Evaluator, low: Any, high: Any, dtype: Any = None) -> PrimExpr:
    """A uint64 past the range of int64, as its two halves."""
    halves = [scalar.cast(half, "uint32") for half in (low, high)]
    if not (isinstance(halves[0], IntImm) and isinstance(halves[1], IntImm)):
        raise fault("bad-argument", "T.large_uint_imm takes two constants")
    return IntImm(halves[0].value + (halves[1].value << 32), "uint64")


def _dtype_text(value: Any) -> Any:
    return value.dtype if isinstance(value, DTypeBuiltin) else spellings.dtype_name(value)


def _extreme(which: str, reader: Evaluator, dtype: Any) -> PrimExpr:
    return intrinsics.extreme(as_dtype(dtype), which)


for _name in intrinsics.INTRINSICS:
    register(BUILTINS, f"T.{_name}")(partial(_intrinsic, _name))
for _name in intrinsics.UNEXPORTED:
    register(BUILTINS, f"T.{_name}")(partial(_unexported, _name))
for _name in ("min_value", "max_value", "infinity"):
    register(BUILTINS, f"T.{_name}")(partial(_extreme, _name))
register(BUILTINS, "T.isinf")(lambda reader, x: intrinsics.isinf(x))
register(BUILTINS, "T.isfinite")(lambda reader, x: intrinsics.isfinite(x))
register(BUILTINS, "T.bitwise_not")(lambda reader, x: arithmetic.unary("~", scalar.convert(x)))
register(BUILTINS, "T.Ramp")(lambda reader, base, stride, lanes: buffers.ramp(base, stride, lanes))
register(BUILTINS, "T.Broadcast")(lambda reader, value, lanes: intrinsics.broadcast(value, lanes))
register(BUILTINS, "T.Shuffle")(lambda reader, vectors, indices: intrinsics.shuffle(vectors, indices))


@register(BUILTINS, "T.const")
def _constant(reader: Evaluator, value: Any, dtype: Any = None) -> PrimExpr:
    return scalar.convert(value) if dtype is None else DTypeBuiltin(as_dtype(dtype)).function(reader, value)


def _chain(op: str, reader: Evaluator, first: Any, *rest: Any) -> PrimExpr:
    result = scalar.convert(first)
    for operand in rest:
        result = scalar.apply(op, result, operand)
    return result


register(BUILTINS, "T.all")(partial(_chain, "and"))
register(BUILTINS, "T.any")(partial(_chain, "or"))


def _python_extreme(choose: Callable[..., Any], reader: Evaluator, first: Any, *rest: Any) -> Any:
    """Python's `min` and `max`: a Python number if all operands are, and otherwise a scalar expression."""
    values = first if not rest and first and isinstance(first, tuple | list) else (first, *rest)
    if all(isinstance(value, int | float) for value in values):
        return choose(values)
    return _chain(choose.__name__, reader, *values)


register(BUILTINS, "min")(partial(_python_extreme, min))
register(BUILTINS, "max")(partial(_python_extreme, max))


@register(BUILTINS, "abs")
def _python_abs(reader: Evaluator, x: Any) -> Any:
    return abs(x) if isinstance(x, int | float) else BUILTINS["T.abs"].function(reader, x)


@register(BUILTINS, "T.static_assert")
def _static_assert(reader: Evaluator, x: Any, message: Any = "") -> None:
    holds = x.value if isinstance(x, IntImm) else x
    if not isinstance(holds, int):
        raise expected("a constant condition", x)
    if not holds:
        raise fault("assertion-failed", text(message, "a message") or "this assertion does not hold")


register(BUILTINS, "I.Op.get")(lambda reader, name: text(name, "a name"))
# The numbers differ between versions of LLVM, and the calls take the name as well.
register(BUILTINS, "T.llvm_lookup_intrinsic_id")(lambda reader, name: text(name, "a name"))


@register(BUILTINS, "T.comm_reducer")
def _reducer(reader: Evaluator, combiner: Any, identity: Any) -> tir.Reducer:
    if not isinstance(combiner, Deferred) or not isinstance(identity, tuple | list):
        raise fault("bad-argument", "T.comm_reducer takes a lambda and a list of identities")
    identities, names = tuple(map(scalar.convert, identity)), combiner.node.names
    if len(names) != 2 * len(identities):
        raise fault(
            "bad-argument", f"expected a lambda of {2 * len(identities)} parameters, found {len(names)}"
        )
    params = tuple(
        SymVar(reader.target_name(name), like.dtype, reader.span(name))
        for name, like in zip(names, identities * 2, strict=True)
    )
    with reader.scope.nested():
        for name, param in zip(names, params, strict=True):
            reader.define(name, param)
        result = reader.value(combiner.node.body)
    results = result if isinstance(result, tuple | list) else (result,)
    return tir.Reducer(params, tuple(map(scalar.convert, results)), identities)


@register(BUILTINS, "T.Range")
def _range(reader: Evaluator, begin: Any, end: Any) -> Opaque:
    return Opaque("T.Range", (buffers.integer(begin, "a start"), buffers.integer(end, "an end")))


@register(BUILTINS, "T.iter_var")
def _iter_var(reader: Evaluator, v: Any, dom: Any, iter_type: Any, thread_tag: Any) -> Opaque:
    if not isinstance(v, SymVar | str):
        raise expected("a variable", v)
    return Opaque(
        "T.iter_var", (v, attribute_value(dom), text(iter_type, "a kind"), text(thread_tag, "a thread"))
    )


def kept_attributes(value: Any, typed: bool) -> dict[str, Any]:
    """Attributes or annotations. With `typed`, `T.int64(1)` stays distinct from `1`, as it does in TVM."""

    def kept(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return tuple(map(kept, item))
        if isinstance(item, dict) and all(isinstance(key, str) for key in item):
            return {key: kept(part) for key, part in item.items()}
        return item if typed and isinstance(item, PrimExpr) else attribute_value(item)

    if not isinstance(value, dict):
        raise fault("bad-argument", f"expected a dict of attributes, found {describe(value)}")
    return dict(kept(value))


def scalar_dtype(value: Any) -> str:
    """The dtype that an annotation such as `T.int32` or `T.int32()` names."""
    if isinstance(value, DTypeBuiltin) or (isinstance(value, SymVar | tir.Pointer) and not value.name):
        return value.dtype
    if isinstance(value, str) and dtypes.lookup(value):
        return value
    raise fault(
        "bad-type", f"expected a type such as T.int32, T.handle or T.Buffer(...), found {describe(value)}"
    )
