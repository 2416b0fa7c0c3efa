"""Older and alternative spellings, and what they are today. Those of single ops are in `ops.spellings`."""

import re
from collections.abc import Iterable, Mapping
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

OLD_IMPORTS = frozenset(("tvm.script.tir", "tvm.tir"))

# TVM 0.27 no longer has these names, so `upgrade` replaces them.
RENAMED = {
    "R.PrimValue": "R.prim_value", "R.StringImm": "R.str", "R.DataTypeImm": "R.dtype",
    "R.extern": "R.ExternFunc", "I.VDevice": "I.vdevice", "T.SizeVar": "T.Var",
    "T.block": "T.sblock", "T.block_attr": "T.sblock_attr", "T.LetStmt": "T.Bind", "T.power": "T.pow",
    "T.mma_fill": "T.cuda.mma_fill_legacy", "T.mma_store": "T.cuda.mma_store_legacy",
    "T.ptx_mma": "T.ptx_legacy.mma", "T.ptx_ldmatrix": "T.ptx_legacy.ldmatrix",
    "T.make_filled_simdgroup_matrix": "T.metal.make_filled_simdgroup_matrix",
    **{f"T.simdgroup_{op}": f"T.metal.simdgroup_{op}" for op in ("load", "store", "multiply_accumulate")},
}  # fmt: skip
# These cannot be read, and have no automatic replacement.
REMOVED = {
    "R.match_shape": "write `R.match_cast(x, R.Tensor(shape, dtype))`",
    "R.emit_with_sinfo": "call the op, or `tvm.relax.Call(..., ty_args=...)`",
    "T.load": "index a buffer, which `T.decl_buffer` makes of a pointer",
    "T.store": "assign to an element of a buffer, which `T.decl_buffer` makes of a pointer",
    "T.preflattened_buffer": "give the parameter its shape, and make the flat view with `T.decl_buffer`",
}
# The parser's name for each alternative spelling. TVM 0.27 still accepts those that are not in `RENAMED`.
NAMES = RENAMED | {
    "R.Object": "R.Any", "R.ShapeExpr": "R.shape", "T.meta_var": "I.meta_var",
    "T.Var": "T.var", "T.SizeVar": "T.var",
}  # fmt: skip
# Within a kernel.
KERNEL_NAMES = {
    f"T.{other}": f"T.{name}"
    for name, others in {
        "Buffer": "buffer_decl buffer", "handle": "Ptr ptr buffer_var", "bool": "boolean",
        "Ramp": "ramp", "Broadcast": "broadcast", "Bind": "bind", "alloc_shared": "smem",
        "axis.spatial": "axis.S", "axis.reduce": "axis.R", "break_loop": "Break", "continue_loop": "Continue",
        "bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor",
        "bitwise_not": "BitwiseNot", "shift_left": "LShift", "shift_right": "RShift",
        "call_packed": "tvm_call_packed", "call_packed_lowered": "tvm_call_packed_lowered",
        "call_cpacked": "tvm_call_cpacked", "call_cpacked_lowered": "tvm_call_cpacked_lowered",
        "float16": "f16", "float32": "f32", "float64": "f64", "bfloat16": "bf16",
        **{f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    }.items()
    for other in others.split()
}  # fmt: skip
MEMBERS = {"struct_info": "ty"}
# Until 2023 every op was also in `tvm.relax`. Only these still are; the rest are in `R` and `relax.op`.
STILL_IN_RELAX = re.compile(r"call_(tir\w*|dps_packed|pure_packed)|op\..*")


def qualified(text: str, namespaces: Mapping[str, str]) -> str | None:
    """A dotted name in its usual namespace, such as "T.block" for `tir.block`. None if it is in none."""
    parts = text.split(".", 3)
    for length in range(len(parts) - 1, 0, -1):
        if namespace := namespaces.get(".".join(parts[:length])):
            return ".".join((namespace, *parts[length:]))
    imported = namespaces.get(text, "")
    return imported if "." in imported else None


def module_path(path: str) -> str:
    """Today's spelling of a dotted name that starts with `tvm`."""
    return re.sub(r"^(tvm\.(?:script\.(?:\w+\.)?)?tir)\b", r"\1x", path)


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
# These laid a buffer out in memory of several dimensions. Values do not depend on them.
SEPARATOR_KEYWORDS = ("axis_separators", "input_axis_separators")
DROPPED_KEYWORDS = {*SEPARATOR_KEYWORDS, "is_size_var"}
# Dumps have these keywords, which the ops do not take.
PRINTED_ONLY = {"R.builtin.alloc_tensor": ("sinfo_args", "ty_args"), "R.grad.take_backward": ("mode",)}
DROPPED_DEFAULTS = {("buffer_type", ""), ("buffer_type", "default")}


METADATA_KEYS = {
    "relax.expr.Constant": "ir.GenericConst",
    "runtime.String": "ffi.String", "object.String": "ffi.String",
    "tir.StringImm": "ir.StringImm", "tirx.StringImm": "ir.StringImm",
    "runtime.Module": "ffi.Module",
    "runtime.NDArray": "ffi.Tensor", "object.NDArray": "ffi.Tensor", "ffi.NDArray": "ffi.Tensor",
}  # fmt: skip

# A block with one of these nodes is from a release up to 0.26.
OLD_METADATA_NODES = ("relax.expr.Constant", "tir.StringImm", "tirx.StringImm")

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
