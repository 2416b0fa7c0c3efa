"""Other ways to write single ops: those of older releases of TVM, and those of other frameworks."""

from collections.abc import Callable
from typing import Any

from relaxscript import ops
from relaxscript.ir import Constant, Expr

# What other frameworks call an op. These are suggested, and not read.
ELSEWHERE = {
    "R.transpose": "R.permute_dims", "R.permute": "R.permute_dims", "R.cat": "R.concat", "R.cast": "R.astype",
    "R.mul": "R.multiply", "R.sub": "R.subtract", "R.div": "R.divide", "R.dot": "R.matmul",
    "R.unsqueeze": "R.expand_dims", "R.gather": "R.take", "R.slice": "R.strided_slice",
    "R.nn.dense": "R.linear",
}  # fmt: skip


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
_OLDER_CALLS: dict[str, Callable[[list[Any], dict[str, Any]], Any]] = {
    "nn.rms_norm": _rms_norm_with_bias,
    "nn.pad": _pad_value_as_operand,
}
# For the same ops: the positions at which that operand stood, and its keyword.
FORMER_OPERANDS = {"nn.rms_norm": ((2,), "bias"), "nn.pad": ((1, 2), "pad_value")}


def modernise(op: ops.Op, args: list[Any], keywords: dict[str, Any]) -> Expr | None:
    """Edit a call's arguments into today's form, or give the expression that replaces the call."""
    return _OLDER_CALLS[op.name](args, keywords) if op.name in _OLDER_CALLS else None
