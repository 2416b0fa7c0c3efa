"""Writers of weight files, in the layouts that TVM and Hugging Face use."""

import json
import struct

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from relaxscript.ir import tensor_records

WEIGHTS = {
    "up.w": np.arange(6, dtype="f").reshape(2, 3),
    "gate.w": np.ones((2, 3), "f"),
    "q": np.uint8([1, 2, 3]),
}
# What TVM 0.27's `save_param_dict` gives for {"a": int16 [1, -2], "b": float4_e2m1fn [0.5, 6, -1]}.
TVM_PARAMS = bytes.fromhex(
    "b79c04054f8de5f7000000000000000002000000000000000100000000000000610100000000000000620200000000000000"
    "3fa1b496f0405edd000000000000000001000000000000000100000000100100020000000000000004000000000000000100"
    "feff3fa1b496f0405edd00000000000000000100000000000000010000001104010003000000000000000300000000000000"
    "17a0da"
)


def write_cache(folder, *shards, name="tensor-cache.json", format="raw", **more):
    folder.mkdir(exist_ok=True)
    listed = []
    for number, shard in enumerate(shards):
        data, records = b"", []
        for key, array in shard.items():
            halved = format != "raw" and array.dtype == "float32"
            raw = (array.astype(ml_dtypes.bfloat16) if halved else array).tobytes()
            record = {"name": key, "shape": array.shape, "dtype": array.dtype.name, "format": format}
            records.append(record | {"nbytes": len(raw), "byteOffset": len(data)})
            data += raw
        place = f"params_shard_{number}.bin"
        (folder / place).write_bytes(data)
        listed.append(
            {"dataPath": place, "format": "raw-shard", "nbytes": len(data), "records": records, **more}
        )
    (folder / name).write_text(json.dumps({"metadata": {}, "records": listed}))
    return folder / name


def write_params(path, arrays):
    data = TVM_PARAMS[:16] + struct.pack("<Q", len(arrays))
    data += b"".join(struct.pack("<Q", len(key)) + key.encode() for key in arrays) + struct.pack(
        "<Q", len(arrays)
    )
    for array in arrays.values():
        data += tensor_records.write_header((array.dtype.name, array.shape, array.nbytes)) + array.tobytes()
    path.write_bytes(data)
    return path


def write_sharded(folder, arrays):
    places = {key: f"model-{number}.safetensors" for number, key in enumerate(arrays)}
    for key, place in places.items():
        save_file({key: arrays[key]}, folder / place)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder / "model.safetensors.index.json"


WRITERS = {
    "tensor cache": write_cache,
    "ndarray cache": lambda folder, arrays: write_cache(folder, arrays, name="ndarray-cache.json"),
    "bfloat16 encoding": lambda folder, arrays: write_cache(folder, arrays, format="f32-to-bf16"),
    "parameter dict": lambda folder, arrays: write_params(folder / "a.params", arrays),
    "sharded safetensors": write_sharded,
    "npz": lambda folder, arrays: np.savez(folder / "a.npz", **arrays) or folder / "a.npz",
}
