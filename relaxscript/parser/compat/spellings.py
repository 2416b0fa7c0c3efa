"""Older and alternative spellings, and what they are today. Those of single ops are in `ops.spellings`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

# The names under which the three dialects may be written, unless a file imports them otherwise.
NAMESPACES = {
    "R": "R", "relax": "R", "tvm.script.relax": "R", "tvm.relax": "R",
    "relax.op": "R", "tvm.relax.op": "R",
    "T": "T", "tir": "T", "tirx": "T", "tvm.script.tir": "T", "tvm.script.tirx": "T",
    "tvm.tir": "T", "tvm.tirx": "T",
    "I": "I", "ir": "I", "tvm.script.ir": "I", "tvm.script": "I", "tvm.ir": "I", "tvm": "tvm",
}  # fmt: skip
IMPORTS = {"tvm.script.relax": "relax as R", "tvm.script.ir": "ir as I"} | dict.fromkeys(
    ("tvm.script.tir", "tvm.script.tirx"), "tirx as T"
)

NAMES = {
    "R.Object": "R.Any",
    "R.ShapeExpr": "R.shape",
    "R.PrimValue": "R.prim_value",
    "R.StringImm": "R.str",
    "R.DataTypeImm": "R.dtype",
    "R.extern": "R.ExternFunc",
    "I.VDevice": "I.vdevice",
    "T.meta_var": "I.meta_var",
    "T.Var": "T.var",
    "T.SizeVar": "T.var",
    "T.block": "T.sblock",
    "T.block_attr": "T.sblock_attr",
}
# Within a kernel.
KERNEL_NAMES = {
    f"T.{other}": f"T.{name}"
    for name, others in {
        "Buffer": "buffer_decl buffer", "handle": "Ptr ptr buffer_var", "bool": "boolean", "pow": "power",
        "Ramp": "ramp", "Broadcast": "broadcast", "Bind": "bind LetStmt", "alloc_shared": "smem",
        "axis.spatial": "axis.S", "axis.reduce": "axis.R", "break_loop": "Break", "continue_loop": "Continue",
        "bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor",
        "bitwise_not": "BitwiseNot", "shift_left": "LShift", "shift_right": "RShift",
        "call_packed": "tvm_call_packed", "call_packed_lowered": "tvm_call_packed_lowered",
        "call_cpacked": "tvm_call_cpacked", "call_cpacked_lowered": "tvm_call_cpacked_lowered",
        "cuda.mma_fill_legacy": "mma_fill", "cuda.mma_store_legacy": "mma_store",
        "ptx_legacy.mma": "ptx_mma", "ptx_legacy.ldmatrix": "ptx_ldmatrix",
        "float16": "f16", "float32": "f32", "float64": "f64", "bfloat16": "bf16",
        **{f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
        **{f"metal.{name}": name for name in ("make_filled_simdgroup_matrix", "simdgroup_load")},
        **{f"metal.{name}": name for name in ("simdgroup_store", "simdgroup_multiply_accumulate")},
    }.items()
    for other in others.split()
}  # fmt: skip


class KernelEra(NamedTuple):
    """What a kernel's text means, where that has changed between releases."""

    s_tir: bool
    # `x = value` binds a name once; today it makes a variable that can be assigned again.
    binds_names: bool = False
    # `T.alloc_buffer` is today's `T.sblock_alloc_buffer`.
    allocates_in_blocks: bool = False
    # `T.bool(True)` among attributes is a scalar expression, and not just how `True` was printed.
    typed_attributes: bool = True


def kernel_era(s_tir: bool, landmarks: Iterable[str]) -> KernelEra:
    """A kernel is old if it has blocks without `s_tir=True`, or has what only old kernels have.

    `landmarks` are the builtins that it calls and the keys of its attributes.
    """
    found = set() if s_tir else set(landmarks)
    blocks = not found.isdisjoint(("T.sblock", "T.sblock_alloc_buffer"))
    if not (blocks or "T.allocate" in found or any(key.startswith("tir.") for key in found)):
        return KernelEra(s_tir)
    return KernelEra(blocks, True, blocks and "T.sblock_alloc_buffer" not in found, False)


KEYWORDS = {
    "out_sinfo": "out_ty", "sinfo_args": "ty_args", "struct_info": "ty", "type_args": "ty_args",
    "dev_type": "device_type", "dev_id": "index",
}  # fmt: skip
DROPPED_KEYWORDS = {"axis_separators", "input_axis_separators", "is_size_var"}


METADATA_KEYS = {
    "relax.expr.Constant": "ir.GenericConst",
    "runtime.String": "ffi.String", "object.String": "ffi.String",
    "tir.StringImm": "ir.StringImm", "tirx.StringImm": "ir.StringImm",
    "runtime.Module": "ffi.Module",
    "runtime.NDArray": "ffi.Tensor", "object.NDArray": "ffi.Tensor", "ffi.NDArray": "ffi.Tensor",
}  # fmt: skip

# Up to 0.19. Each may be followed by its lanes, as in "e4m3_float8x4".
DTYPES = {"e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}


def dtype_name(written: Any) -> Any:
    """Today's name of a dtype. Any other value is returned as it is."""
    if type(written) is not str:
        return written
    element, x, lanes = written.partition("x")
    return DTYPES[element] + x + lanes if element in DTYPES else written


def attribute_key(key: str) -> str:
    """The key of a function's attribute."""
    return f"tirx.{key[4:]}" if key.startswith("tir.") else key
