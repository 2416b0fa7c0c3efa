"""TVM's metadata block: a JSON graph of objects, in which each tensor is a base64 DLPack record."""

import base64
import json
import math
import struct
from collections.abc import Sequence
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import dtypes
from relaxscript.ir.relax import Constant
from relaxscript.ir.types import TensorType

KEY = "ir.GenericConst"
_MAGIC = 0xDD5E40F096B4A13F
# Magic, reserved, device type and id, rank, and the dtype's code, bits and lanes.
_HEADER = struct.Struct("<QQiiiBBH")
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
_SMALL_FLOAT_CODES = {name: code for code, name in enumerate(dtypes.SMALL_FLOATS, 7)}


def decode(text: str) -> dict[str, list[Constant | str | None]]:
    """The lists of a block by their key, with None for each entry that is neither a tensor nor a string."""
    try:
        graph = json.loads(text)
        if "root_index" not in graph and "root" in graph:
            message = "this metadata block was written by a TVM older than 0.25, whose format cannot be read"
            raise fault("bad-metadata", message, help="print the module again with TVM 0.25 or later")
        nodes = graph["nodes"]
        pairs = nodes[graph["root_index"]]["data"]
        values: dict[int, Constant | str] = {
            i: _read_tensor(node["data"]) for i, node in enumerate(nodes) if node["type"] == "ffi.Tensor"
        }
        values |= {i: str(node["data"]) for i, node in enumerate(nodes) if node["type"] == "ffi.String"}
        lists = {
            str(nodes[key]["data"]): nodes[listed]["data"]
            for key, listed in zip(pairs[::2], pairs[1::2], strict=True)
        }
        return {
            key: [values.get(i if i in values else _tensor_index(nodes[i]["data"])) for i in listed]
            for key, listed in lists.items()
        }
    except json.JSONDecodeError as error:
        raise fault("bad-metadata", f"the metadata block is not JSON: {error}") from None
    except (LookupError, TypeError, ValueError, RecursionError, struct.error):
        raise fault(
            "bad-metadata", "the metadata block is damaged: it is not the graph that TVM writes"
        ) from None


def _tensor_index(fields: Any) -> Any:
    return fields.get("value", fields.get("data")) if isinstance(fields, dict) else None


def _read_tensor(encoded: str) -> Constant:
    record = base64.b64decode(encoded, validate=True)
    magic, _, _, _, rank, code, bits, lanes = _HEADER.unpack_from(record)
    *shape, size = struct.unpack_from(f"<{rank + 1}q", record, _HEADER.size)
    kind = next((name for name, number in (_CODES | _SMALL_FLOAT_CODES).items() if number == code), None)
    if magic != _MAGIC or kind is None or lanes != 1 or min(shape, default=0) < 0:
        raise ValueError
    ty = TensorType(shape, f"{kind}{bits}" if kind in _CODES and kind != "bool" else kind)
    data = record[_HEADER.size + 8 * (rank + 1) :]
    needed = math.prod(shape) * ((bits + 7) // 8)
    if len(data) != size or size != needed:
        raise fault(
            "bad-metadata", f"a constant of type {ty} needs {needed:,} bytes, but the block has {len(data):,}"
        )
    return Constant(data, ty)


def _write_tensor(constant: Constant) -> str:
    dtype, shape = str(constant.ty.dtype), constant.ty.dims or ()
    code = _SMALL_FLOAT_CODES.get(dtype) or _CODES[dtype.rstrip("0123456789")]
    header = _HEADER.pack(_MAGIC, 0, 1, 0, len(shape), code, dtypes.info(dtype).bits, 1)
    return base64.b64encode(
        header + struct.pack(f"<{len(shape) + 1}q", *shape, len(constant.data)) + constant.data
    ).decode()


def encode(constants: Sequence[Constant]) -> str:
    """The JSON of a block that TVM 0.27 loads, with a node to a line."""
    nodes: list[dict[str, Any]] = [{"type": "None"}]

    def add(kind: str, data: Any) -> int:
        nodes.append({"type": kind, "data": data})
        return len(nodes) - 1

    def add_object(kind: str, **fields: Any) -> int:
        return add(kind, {"span": 0, **fields})

    int64 = add_object("ir.PrimType", dtype="int64")
    entries = []
    for constant in constants:
        rank = constant.ty.ndim
        sizes = [add_object("ir.IntImm", ty=int64, value=add("int", size)) for size in constant.ty.dims or ()]
        values = add("ffi.Array", sizes)
        shape_type = add_object("relax.ShapeType", values=values, ndim=rank)
        shape = add_object("relax.expr.ShapeExpr", ty=shape_type, values=values)
        dtype = add_object("ir.PrimType", dtype=constant.ty.dtype)
        ty = add_object("relax.TensorType", shape=shape, dtype=dtype, vdevice=0, ndim=rank)
        entries.append(add_object(KEY, ty=ty, value=add("ffi.Tensor", _write_tensor(constant))))
    root = add("ffi.Map", [add("ffi.String", KEY), add("ffi.Array", entries)])
    lines = ",\n    ".join(map(json.dumps, nodes))
    version = '"metadata": {"tvm_version": "0.27.0"}'
    return f'{{\n  "root_index": {root},\n  "nodes": [\n    {lines}\n  ],\n  {version}\n}}'
