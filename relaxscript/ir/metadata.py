"""TVM's metadata block: a JSON graph of objects, in which each tensor is a base64 DLPack record.

The graph has had two layouts. Up to TVM 0.21 it has a "root", and since 0.22 a "root_index".
"""

import base64
import io
import json
import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from relaxscript.diagnostics import fault
from relaxscript.ir import abridging, dtypes, tensor_records
from relaxscript.ir.relax import CONSTANTS_KEY, Constant
from relaxscript.ir.text import OpaqueItem
from relaxscript.ir.types import TensorType


class Subgraph:
    """A metadata item that is neither a constant nor a string: its node, and those that it may refer to.

    Only TVM knows which numbers in a node are indices of other nodes, so all are assumed to be, and no node
    is renumbered.
    """

    def __init__(self, graph: Sequence[Any], root: int) -> None:
        import hashlib

        self.root, self.nodes, pending = root, {root: graph[root]}, [graph[root].get("data")]
        while pending:
            value = pending.pop()
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif type(value) is int and 0 <= value < root and value not in self.nodes:
                self.nodes[value] = graph[value]
                pending.append(graph[value].get("data"))
        # This also keeps alive the payloads of any stand-ins.
        self._text = abridging.holding(json.dumps(list(self.nodes.values())))
        digest = hashlib.sha256()
        for piece in abridging.pieces(self._text):
            digest.update(piece.replace("\\", "").encode())
        self.digest = digest.hexdigest()


Entry = Constant | str | Subgraph
Lists = dict[str, list[Entry]]
Payloads = Callable[[bytes], abridging.Payload | None]

_VERSION = {"tvm_version": "0.27.0"}


def decode(text: str) -> Lists:
    """The lists of a block, by their key."""
    try:
        graph = json.loads(text)
        older = "root_index" not in graph
        renumbered = _renumbered_dtypes(text, older)
        # Our first release stored one sub-byte element per byte. Its files are recognised by their header and
        # first node.
        unpacked = graph.get("metadata") == _VERSION and graph["nodes"][0] == {"type": "None"}
        read = _lists_up_to_0_21 if older else _lists
        return read(graph, lambda record: _read_tensor(record, renumbered, unpacked))
    except json.JSONDecodeError as error:
        raise fault("bad-metadata", f"the metadata block is not JSON: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, struct.error):
        raise fault(
            "bad-metadata", "the metadata block is damaged: it is not the graph that TVM writes"
        ) from None


def _lists(graph: Any, tensor: Callable[[str], Constant]) -> Lists:
    nodes, tensors = graph["nodes"], dict[int, Constant]()

    def entry(position: int) -> Entry:
        node = nodes[position]
        if node["type"] == "ffi.String":
            return str(node["data"])
        if node["type"].endswith(".StringImm"):
            value = node["data"]["value"]
            return str(nodes[value]["data"] if isinstance(value, int) else value)
        if node["type"].endswith((".Constant", ".GenericConst")):
            index = node["data"].get("value", node["data"].get("data"))
            if index not in tensors and nodes[index]["type"].endswith(("Tensor", "NDArray")):
                tensors[index] = tensor(nodes[index]["data"])
            if index in tensors:
                return tensors[index]
        return Subgraph(nodes, position)

    pairs = nodes[graph["root_index"]]["data"]
    return {
        str(nodes[key]["data"]): list(map(entry, nodes[listed]["data"]))
        for key, listed in zip(pairs[::2], pairs[1::2], strict=True)
    }


def _lists_up_to_0_21(graph: Any, tensor: Callable[[str], Constant]) -> Lists:
    """Every field is a string here, and what is empty is left out."""
    nodes, records, tensors = graph["nodes"], graph.get("b64ndarrays"), dict[int, Constant]()

    def entry(node: Any) -> Entry:
        if node["type_key"].endswith("String"):
            # Text that is not printable comes in base64, after eight bytes that hold its length.
            return str(node.get("repr_str") or base64.b64decode(node.get("repr_b64", ""))[8:].decode())
        if node["type_key"].endswith(".StringImm"):
            # The field holds the index of a string's node or, failing that, the text itself.
            value = str(node["attrs"]["value"])
            held = nodes[int(value)] if value.isdecimal() and int(value) < len(nodes) else None
            return entry(held) if held and held["type_key"].endswith("String") else value
        if node["type_key"].endswith(".Constant"):
            # A tensor stands in the list beside the graph or, if there is none, is a node of its own.
            if (index := int(node["attrs"]["data"])) not in tensors:
                tensors[index] = tensor(records[index] if records else nodes[index]["repr_str"])
            return tensors[index]
        # TVM 0.27 cannot load this layout, but the node still tells one item from another.
        return Subgraph([{"type": node["type_key"], "data": json.dumps(node)}], 0)

    root = nodes[graph["root"]]
    return {
        str(key): [entry(nodes[index]) for index in nodes[listed].get("data", ())]
        for key, listed in zip(root.get("keys", ()), root.get("data", ()), strict=True)
    }


def _renumbered_dtypes(text: str, older_layout: bool) -> dict[tuple[int, int], str]:
    """The dtypes that had another code and width in the release that wrote this block.

    A development build's version does not tell which numbering it has, but the dtypes that it names do.
    """
    found = {} if '"uint1"' in text else {(1, 1): "bool"}
    if older_layout:
        found |= {(6, 8): "float8_e4m3fn", (8, 4): "float4_e2m1fn"}
        found |= {} if '"float8_e3m4"' in text else {(7, 8): "float8_e5m2"}
    return found


def _read_tensor(encoded: str, renumbered: Mapping[tuple[int, int], str], unpacked: bool) -> Constant:
    header, data = abridging.record_behind(encoded) or (None, None)
    # Missing padding is added so that a record that was cut short is reported by its size.
    record = io.BytesIO(header or base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    dtype, shape, size = tensor_records.read_header(record.read, renumbered)
    ty, bits = TensorType(shape, dtype), dtypes.info(dtype).bits
    data = record.read() if data is None else data
    needed = math.prod(shape) * ((bits + 7) // 8)
    if len(data) != size or size != needed:
        raise fault(
            "bad-metadata", f"a constant of type {ty} needs {needed:,} bytes, but the block has {len(data):,}"
        )
    # The first release passed TVM's packed bytes through unchanged, and those have high bits set.
    if bits < 8 and not (unpacked and max(data, default=0) >> bits == 0):
        data = tensor_records.unpack(data, bits)
    return Constant(data, ty)


def _bits(constant: Constant) -> int:
    return dtypes.info(str(constant.ty.dtype)).bits


def _write_tensor(constant: Constant, payload_of: Payloads) -> str:
    shape: Any = constant.ty.dims
    data = tensor_records.pack(constant.data, bits) if (bits := _bits(constant)) < 8 else constant.data
    header = tensor_records.write_header(tensor_records.Header(str(constant.ty.dtype), shape, len(data)))
    payload = payload_of(data)
    return abridging.stand_in(header, payload) if payload else base64.b64encode(header + data).decode()


def encode(
    constants: Sequence[Constant], payload_of: Payloads = lambda data: None, items: Iterable[OpaqueItem] = ()
) -> str:
    """The JSON of a block that TVM 0.27 loads, with a node to a line, and a stand-in for each payload."""
    stored = {(item.key, item.position): item.stored for item in items if item.stored}
    fixed = {i: node for part in stored.values() if len(part.nodes) > 1 for i, node in part.nodes.items()}
    nodes: list[dict[str, Any]] = [fixed.get(i, {"type": "None"}) for i in range(max(fixed, default=-1) + 1)]
    none = len(nodes)
    nodes.append({"type": "None"})

    def add(kind: str, data: Any) -> int:
        nodes.append({"type": kind, "data": data})
        return len(nodes) - 1

    def add_object(kind: str, **fields: Any) -> int:
        return add(kind, {"span": none, **fields})

    int64 = add_object("ir.PrimType", dtype="int64")
    entries = []
    for constant in constants:
        rank = constant.ty.ndim
        sizes = [add_object("ir.IntImm", ty=int64, value=add("int", size)) for size in constant.ty.dims or ()]
        values = add("ffi.Array", sizes)
        shape_type = add_object("relax.ShapeType", values=values, ndim=rank)
        shape = add_object("relax.expr.ShapeExpr", ty=shape_type, values=values)
        dtype = add_object("ir.PrimType", dtype=constant.ty.dtype)
        ty = add_object("relax.TensorType", shape=shape, dtype=dtype, vdevice=none, ndim=rank)
        tensor = add("ffi.Tensor", _write_tensor(constant, payload_of))
        entries.append(add_object(CONSTANTS_KEY, ty=ty, value=tensor))
    lists = {CONSTANTS_KEY: entries}
    for (key, position), part in sorted(stored.items()):
        listed, node = lists.setdefault(key, []), part.nodes[part.root]
        listed += [none] * (position - len(listed))
        listed.append(part.root if len(part.nodes) > 1 else add(node["type"], node.get("data")))
    pairs = [(add("ffi.String", key), add("ffi.Array", listed)) for key, listed in lists.items()]
    root = add("ffi.Map", [index for pair in pairs for index in pair])
    lines = ",\n    ".join(map(json.dumps, nodes))
    packed = {"packed": True} if any(_bits(constant) < 8 for constant in constants) else {}
    version = f'"metadata": {json.dumps(_VERSION | packed)}'
    return f'{{\n  "root_index": {root},\n  "nodes": [\n    {lines}\n  ],\n  {version}\n}}'
