"""Every older or alternative spelling, and what it is today. Nothing else knows of them."""

from collections.abc import Callable
from typing import Any

from relaxscript import ops
from relaxscript.ir import Constant

# The names under which the three dialects may be written, unless a file imports them otherwise.
NAMESPACES = {
    "R": "R", "relax": "R", "tvm.script.relax": "R", "tvm.relax": "R",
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
    "T.meta_var": "I.meta_var",
    "T.Var": "T.var",
    "T.block": "T.sblock",
    "T.block_attr": "T.sblock_attr",
}

KEYWORDS = {"out_sinfo": "out_ty", "sinfo_args": "ty_args", "struct_info": "ty", "type_args": "ty_args"}
DROPPED_KEYWORDS = {"axis_separators", "input_axis_separators", "is_size_var"}

# Up to 0.26, these attributes of a tensor were calls of ops.
INSPECTIONS = {
    "ndim": "inspect.tensor_ndim",
    "dtype.bits": "inspect.tensor_dtype_bits",
    "dtype.lanes": "inspect.tensor_dtype_lanes",
    "dtype.type_code": "inspect.tensor_dtype_code",
    "byte_offset": "inspect.tensor_byte_offset",
    "elem_offset": "inspect.tensor_elem_offset",
    "shape[]": "inspect.tensor_shape_i",
    "strides[]": "inspect.tensor_stride_i",
}

METADATA_KEYS = {"relax.expr.Constant": "ir.GenericConst"}


def attribute_key(key: str) -> str:
    """The key of a function's attribute."""
    return f"tirx.{key[4:]}" if key.startswith("tir.") else key


def _rms_norm_with_bias(args: list[Any], keywords: dict[str, Any]) -> Any:
    third = args[2] if len(args) > 2 else None
    bias = args.pop(2) if hasattr(third, "ty") and not hasattr(third, "dtype") else keywords.pop("bias", None)
    return None if bias is None else ops.get("add")(ops.get("nn.rms_norm")(*args, **keywords), bias)


def _pad_value_as_operand(args: list[Any], keywords: dict[str, Any]) -> None:
    """The value was once a constant, printed after the data and typed after the widths."""
    place = 1 if "pad_width" in keywords else 2
    if len(args) > place and isinstance(args[place], Constant | int | float) and "pad_value" not in keywords:
        keywords["pad_value"] = args.pop(place)
    value = keywords.get("pad_value")
    if isinstance(value, Constant) and value.ty.ndim == 0:
        keywords["pad_value"] = float(value.numpy())


# By op: edits a call's arguments in place and gives None, or gives the expression that replaces it.
CALLS: dict[str, Callable[[list[Any], dict[str, Any]], Any]] = {
    "nn.rms_norm": _rms_norm_with_bias,
    "nn.pad": _pad_value_as_operand,
}
