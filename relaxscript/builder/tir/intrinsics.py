"""The functions that a kernel can call as `T.name(...)`: their arguments, and the dtype that they give."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from relaxscript.builder.tir import buffers
from relaxscript.diagnostics import fault
from relaxscript.ir import FloatImm, IntImm, Opaque, PrimExpr, dtypes, scalar
from relaxscript.ir.buffers import data_of, index_dtype, offset_of, strides_of
from relaxscript.ir.text import describe
from relaxscript.ir.tir import Buffer, Pointer
from relaxscript.ir.traversal import walk


class Intrinsic(NamedTuple):
    # The result's dtype, or the position of an argument that has or names that dtype.
    result: str | int
    # The number of arguments, or None if it may vary.
    arguments: int | None = None
    named: bool = False


def family(names: str, *record: Any, prefix: str = "") -> dict[str, Intrinsic]:
    return dict.fromkeys((prefix + name for name in names.split()), Intrinsic(*record))


INTRINSICS = {
    **family("exp exp2 exp10 log log2 log10 log1p sqrt rsqrt erf sigmoid popcount", 0, 1),
    **family("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh", 0, 1),
    **family("likely tvm_thread_invariant", 0, 1),
    **family("atan2 hypot copysign nextafter ldexp fmod pow selector", 0, 2),
    **family("fma", 0, 3),
    **family("isnan isnullptr assume ignore_loop_partition", "bool", 1),
    **family("filter", "bool", 2),
    **family("clz", "int32", 1),
    **family("vscale undef", "int32", 0),
    **family("q_multiply_shift tvm_struct_set", "int32", 4),
    **family("q_multiply_shift_per_axis", "int32", 7),
    **family("call_packed call_cpacked call_packed_lowered call_cpacked_lowered call_ffi_kernel", "int32"),
    **family("anylist_resetitem anylist_setitem_call_packed anylist_setitem_call_cpacked", "int32"),
    **family("dp4a TVMBackendFreeWorkspace tensormap_encode_tiled", "int32"),
    **family("address_of lookup_param", "handle", 1),
    **family("handle_add_byte_offset tvm_stack_alloca anylist_getitem", "handle", 2),
    **family("ptr_byte_offset", "handle", 3),
    **family("tvm_access_ptr TVMBackendAllocWorkspace", "handle", 5),
    **family("tvm_stack_make_array", "handle", 6),
    **family("tvm_stack_make_shape", "handle"),
    **family("type_annotation", 0, 1, True),
    **family("reinterpret vectorlow vectorhigh", 0, 2, True),
    **family("vectorcombine get_active_lane_mask", 0, 3, True),
    **family("tvm_struct_get", 3, 4, True),
    **family("call_extern call_pure_extern call_intrin", 0, None, True),
    **family("call_llvm_intrin call_llvm_pure_intrin", 0, None, True),
    **family("tvm_warp_shuffle tvm_warp_shuffle_up tvm_warp_shuffle_down tvm_warp_shuffle_xor", 1, 5),
    **family("tvm_warp_activemask cuda.__activemask", "uint32", 0),
    **family("tvm_load_matrix_sync tvm_store_matrix_sync tvm_mma_sync tvm_bmma_sync", "void", 8),
    **family("tvm_fill_fragment", "void", 6),
    **family("tvm_storage_sync tvm_thread_allreduce tvm_tuple print_buffer", "void"),
    **family("tvm_throw_last_error tvm_kernel_replace_point tvm_global_barrier_kinit", "void", 0),
    **family("thread_return break_loop continue_loop", "void", 0),
    **family("start_profile_intrinsic end_profile_intrinsic ret", "void", 1),
    **family("fill load store multiply_accumulate", "void", prefix="cooperative_tensor_"),
    **family("sync up_sync down_sync xor_sync", 1, 4, prefix="cuda.__shfl_"),
    **family("atomic_add atomic_cas", 1, prefix="cuda."),
    **family("mma_fill mma_store mma_fill_legacy mma_store_legacy printf", "void", prefix="cuda."),
    **family("cta_sync warp_sync cluster_sync grid_sync thread_fence func_call", "void", prefix="cuda."),
    **family("mma ldmatrix", "void", prefix="ptx_legacy."),
    **family("simd_shuffle simd_shuffle_up simd_shuffle_down", 0, 2, prefix="metal."),
    **family("load store multiply_accumulate", "void", prefix="metal.simdgroup_"),
    **family("metal.make_filled_simdgroup_matrix", "void"),
    **family("shuffle shuffle_up shuffle_down", 0, 2, prefix="webgpu.subgroup_"),
    **family("s_tir.cp_async_raw", "void", 6),
    **family("s_tir.ldg32", 0, 4),
}
# Dumps print these as `T.name(...)`, but TVM reads them only as `T.call_intrin(dtype, "tirx.name", ...)`.
UNEXPORTED = {
    **family("prefetch texture2d_store", "void"),
    **family("tvm_static_handle nd_mem_alloc_with_scope", "handle"),
    **family("tvm_context_id tvm_call_trace_packed tvm_call_trace_packed_lowered", "int32"),
    **family("dma_copy dma_wait dma_start_group dma_end_group", "int32"),
    **family("TVMBackendAnyListSetPackedArg TVMBackendAnyListMoveFromPackedReturn", "int32"),
    **family("ctpop", 0),
    **family("atomic_add call_spirv_pure_glsl450", 1),
}
# A dump leaves out the dtype that these take first. It is that of the pointer at this position.
_TYPED_BY_POINTER = {
    "cuda.mma_fill": 1, "cuda.mma_fill_legacy": 1, "cuda.mma_store": 2, "cuda.mma_store_legacy": 2,
    "ptx_legacy.ldmatrix": 3,
}  # fmt: skip
# The suffix of an overloaded LLVM intrinsic, as in "llvm.ctpop.v8i8", only repeats the operands' types.
_OVERLOADED = re.compile(r"(llvm\.\w+)(\.(nxv\d+|v\d+)?(i|f|bf|p)\d+)+")


def intrinsic(name: str, *args: Any, **keywords: Any) -> PrimExpr:
    """A call of one of `INTRINSICS`. Keywords are kept as a last argument, which is a dict."""
    return call(name, INTRINSICS[name], args, keywords)


def unexported(name: str, *args: Any, dtype: Any = None) -> PrimExpr:
    """A call of one of `UNEXPORTED`."""
    result = UNEXPORTED[name].result
    if isinstance(result, int):
        if len(args) <= result:
            raise fault("bad-argument", f"T.{name} takes more arguments, found {len(args)}")
        result = scalar.convert(args[result]).dtype
    return intrinsic("call_intrin", result if dtype is None else dtype, f"tirx.{name}", *args)


def call(name: str, record: Intrinsic, args: tuple[Any, ...], keywords: dict[str, Any]) -> PrimExpr:
    """A call of the intrinsic that the record describes."""
    result, count, named = record
    dtype = keywords.pop("dtype", None)
    if name in _TYPED_BY_POINTER and not (args and isinstance(args[0], str)):
        element = dtype or _element_dtype(args[_TYPED_BY_POINTER[name] :][:1])
        args = (element, *args) if element else args
    elif named and dtype is not None:
        args = (*args, dtype) if result else (dtype, *args)
    if len(args) != count and (count is not None or (isinstance(result, int) and len(args) <= result)):
        wanted = f"{count} argument{'' if count == 1 else 's'}" if count is not None else "more arguments"
        raise fault("bad-argument", f"T.{name} takes {wanted}, found {len(args)}")
    if keywords and count is not None:
        raise fault("bad-argument", f"T.{name} takes no keyword `{min(keywords)}`")
    values = tuple(map(_argument, args))
    if named and result == 0 and name != "type_annotation":
        values = (_dtype_argument(values[0]), *values[1:])
    if name in _ADAPTERS:
        adapted = _ADAPTERS[name](*values)
        if isinstance(adapted, PrimExpr):
            return adapted
        values = adapted
    if isinstance(result, int):
        result = _named_dtype(values[result]) if named else scalar.convert(values[result]).dtype
    elif name == "isnan":
        result = scalar.result_dtype("!=", values[0].dtype)
    if keywords:
        values = (*values, {word: _argument(value) for word, value in keywords.items()})
    return scalar.make(name, values, result)


def _argument(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_argument, value))
    return value if isinstance(value, str | Buffer | Opaque) else scalar.convert(value)


def _named_dtype(value: Any) -> str:
    if isinstance(value, Opaque) and value.callee == "T.handle":
        return "handle"
    if not isinstance(value, str):
        raise fault("type-mismatch", f"expected a dtype, found {describe(value)}")
    return dtypes.canonical(value) or "void"


def _dtype_argument(value: Any) -> Any:
    """One spelling for each dtype: a pointer's is its type, and that of no value is "void"."""
    dtype = _named_dtype(value)
    return value if isinstance(value, Opaque) else Opaque("T.handle") if dtype == "handle" else dtype


def _element_dtype(pointers: tuple[Any, ...]) -> str | None:
    """What the first of these points to, if that is known."""
    for item in walk(pointers):
        if isinstance(item, Buffer):
            return item.dtype
        if isinstance(item, Pointer) and item.element:
            return item.element
    return None


def _by_name(dtype: Any, op: Any = None, *args: Any) -> Any:
    """`T.call_intrin` of an intrinsic that has a name of its own is a call of that."""
    if not isinstance(op, str):
        raise fault("bad-argument", f"expected an intrinsic's name in quotes, found {describe(op)}")
    name = op.removeprefix("tirx.").removeprefix("tir.")
    word = name.replace("tvm_call_", "call_")
    if word in INTRINSICS and name != op and word not in (*_TYPED_BY_POINTER, "reinterpret"):
        known = intrinsic(word, *args, dtype=dtype)
        if known.dtype in (_named_dtype(dtype), "void"):
            return known
    return dtype, op if name == op else f"tirx.{name}", *args


def _llvm(*args: Any) -> tuple[Any, ...]:
    overloaded = len(args) > 1 and isinstance(args[1], str) and _OVERLOADED.fullmatch(args[1])
    return (args[0], overloaded[1], *args[2:]) if overloaded else args


def _mma(*args: Any) -> tuple[Any, ...]:
    """Without the result's dtype, which older releases put before the shape."""
    return args[1:] if args and isinstance(args[0], str) and dtypes.lookup(args[0]) else args


def _pow(x: Any, y: Any) -> tuple[PrimExpr, PrimExpr]:
    base, exponent = scalar.unify(x, y)
    if not dtypes.is_float(base.dtype):
        raise fault("dtype-mismatch", f"T.pow expects floats, found {base.dtype}")
    return base, exponent


def _isnan(x: Any) -> Any:
    value = scalar.convert(x)
    if isinstance(value, FloatImm):
        return IntImm(int(value.value != value.value), "bool")
    if not dtypes.is_float(value.dtype):
        return scalar.cast(False, scalar.result_dtype("!=", value.dtype))
    return (scalar.cast(value, "float32") if value.dtype == "float16" else value,)


def _reinterpret(target: Any, x: Any) -> Any:
    value, dtype = scalar.convert(x), _named_dtype(target)
    if dtype == "handle":
        return target, value
    old, new = dtypes.info(value.dtype), dtypes.info(dtype)
    if old.bits * old.lanes != new.bits * new.lanes and "float4_e2m1fn" not in (old.element, new.element):
        raise fault("dtype-mismatch", f"T.reinterpret cannot read {value.dtype} as {dtype}: the sizes differ")
    return value if dtype == value.dtype else (dtype, value)


def _address_of(target: Any) -> tuple[Any]:
    return (buffers.load(target, [0] * len(target.shape)) if isinstance(target, Buffer) else target,)


def _access_ptr(element: Any, *rest: Any) -> tuple[Any, ...]:
    return intrinsic("type_annotation", element) if isinstance(element, str) else element, *rest


def _storage_sync(*args: Any) -> tuple[Any, ...]:
    """Drops the defaults `is_load=False` and `num_blocks=-1`, which only some releases print."""
    return args[:1] if [getattr(arg, "value", None) for arg in args[1:]] in ([0], [0, -1]) else args


def _dp4a(*args: Any) -> tuple[Any, ...]:
    """Dumps print the result's dtype first, and the accumulator may be left out."""
    operands = tuple(arg for arg in args if not isinstance(arg, str))
    return (*operands, IntImm(0, "int32")) if len(operands) == 2 else operands


def _packed(*args: Any) -> tuple[Any, ...]:
    return tuple(_as_array(arg) if isinstance(arg, Buffer) else arg for arg in args)


def _as_array(buffer: Buffer) -> PrimExpr:
    strides = strides_of(buffer)
    return intrinsic(
        "tvm_stack_make_array",
        data_of(buffer),
        intrinsic("tvm_stack_make_shape", *buffer.shape),
        intrinsic("tvm_stack_make_shape", *strides) if strides else 0,
        len(buffer.shape),
        scalar.cast(0, buffer.dtype),
        offset_of(buffer),
    )


# Normalisers by intrinsic. Each returns the arguments to store, or an expression to replace the call.
_ADAPTERS: dict[str, Callable[..., Any]] = {
    "pow": _pow,
    "call_intrin": _by_name,
    "call_llvm_intrin": _llvm,
    "call_llvm_pure_intrin": _llvm,
    "ptx_legacy.mma": _mma,
    "isnan": _isnan,
    "likely": lambda condition: condition if isinstance(condition, IntImm) else (condition,),
    "reinterpret": _reinterpret,
    "address_of": _address_of,
    "tvm_storage_sync": _storage_sync,
    "dp4a": _dp4a,
    "isnullptr": lambda pointer: (scalar.convert(pointer),),
    "vectorcombine": lambda dtype, *vectors: (dtype, *map(scalar.convert, vectors)),
    "tvm_access_ptr": _access_ptr,
    **dict.fromkeys(("call_packed", "call_cpacked", "call_packed_lowered", "call_cpacked_lowered"), _packed),
}


def isinf(x: Any) -> PrimExpr:
    value = scalar.convert(x)
    if not dtypes.is_float(value.dtype):
        return IntImm(0, "bool")
    if isinstance(value, FloatImm):
        return IntImm(int(abs(value.value) == float("inf")), "bool")
    infinite = scalar.apply(
        "==", scalar.make("fabs", (value,), value.dtype), extreme(value.dtype, "infinity")
    )
    return scalar.apply("and", infinite, scalar.logical_not(intrinsic("isnan", value)))


def isfinite(x: Any) -> PrimExpr:
    return scalar.apply("and", scalar.logical_not(isinf(x)), scalar.logical_not(intrinsic("isnan", x)))


_LARGEST = {
    "float64": 1.7976931348623157e308, "float32": 3.4028234663852886e38, "float16": 65504.0,
    "bfloat16": 3.3895313892515355e38, "float8_e5m2": 57344.0, "float8_e4m3fn": 448.0, "float4_e2m1fn": 6.0,
}  # fmt: skip


def extreme(dtype: str, which: str) -> PrimExpr:
    """A dtype's "min_value", "max_value" or "infinity"."""
    element = dtypes.info(dtype).element
    value: float
    if which == "infinity" and dtypes.is_float(dtype):
        value = float("inf")
    elif which != "infinity" and element in _LARGEST:
        value = _LARGEST[element] * (1 if which == "max_value" else -1)
    elif which != "infinity" and dtypes.info(dtype).kind in ("int", "uint", "bool"):
        value = dtypes.integer_range(dtype)[-1 if which == "max_value" else 0]
    else:
        raise fault("dtype-mismatch", f"T.{which} is not known for {dtype}")
    return scalar.cast(scalar.literal(value, element), dtype)


def access_pointer(buffer: Buffer, mask: int, offset: Any = 0, extent: Any = None) -> PrimExpr:
    """`buffer.access_ptr(...)`. Bit 0 of the mask is for reading and bit 1 for writing."""
    strides, shape = strides_of(buffer), buffer.shape
    if extent is None:
        size: Any = strides[0] * shape[0] if strides else IntImm(1, index_dtype(shape))
        for dim in () if strides else shape:
            size = size * dim
        extent = scalar.apply("-", size, offset)
    start = scalar.apply("+", offset_of(buffer), offset)
    return intrinsic("tvm_access_ptr", buffer.dtype, data_of(buffer), start, extent, mask)


def shuffle(vectors: Any, indices: Any) -> PrimExpr:
    if not (vectors and indices and isinstance(vectors, tuple | list) and isinstance(indices, tuple | list)):
        raise fault("bad-argument", "T.Shuffle takes a list of vectors and a list of indices")
    sources = tuple(map(scalar.convert, vectors))
    picks = tuple(buffers.integer(index, "an index") for index in indices)
    return scalar.make("Shuffle", (sources, picks), dtypes.with_lanes(sources[0].dtype, len(picks)))


def broadcast(value: Any, lanes: Any) -> PrimExpr:
    element, count = scalar.convert(value), buffers.lane_count(lanes)
    return scalar.make("Broadcast", (element, count), buffers.vector_dtype(element, count))
