"""Damages weight files. Each must load, or be refused with a short error that names it."""

import json
import random
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from support.weights import WEIGHTS, WRITERS, write_cache

import relaxscript as rx
from relaxscript.interpreter.inputs import gather
from relaxscript.interpreter.inputs.array_files import files_behind

MODULE = rx.parse("""
@R.function
def main(p: R.Tuple(R.Tensor(("n", 3), "float32"), R.Tensor((2, 3), "float32"), R.Tensor((3,), "uint8"))):
    return p
""")
MORE_WRITERS = [
    lambda folder, arrays: write_cache(folder, *({key: array} for key, array in arrays.items()), md5sum=""),
    lambda folder, arrays: (
        save_file(arrays, folder / "a.safetensors", {"b": "q"}) or folder / "a.safetensors"
    ),
    lambda folder, arrays: np.save(folder / "a.npy", arrays["up.w"]) or folder / "a.npy",
    lambda folder, arrays: np.savez_compressed(folder / "a.npz", **arrays) or folder / "a.npz",
]
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    24,
    2.5,
    2**31,
    2**62,
    2**64,
    "",
    "q",
    ".",
    "\0",
    "\ud800",
    "a" * 999,
    [],
    {},
    [[]],
]
VALUES += [
    [0, 2**62, 2**62],
    [1] * 70,
    [0],
    "int4",
    "float32x2",
    "handle",
    "bool",
    "F4",
    "C64",
    "f32-to-bf16",
]
NUMBERS = [number.to_bytes(8, "little") for number in (0, 1, 255, 2**31, 2**40, 2**63, 2**64 - 1)]


def with_other_value(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.08:
        del value[key]
    else:
        value[key] = with_other_value(value[key], rng)
    return value


def damaged(path, rng):
    data = path.read_bytes()
    if rng.random() < 0.6 and path.suffix == ".json":
        return json.dumps(with_other_value(json.loads(data), rng)).encode()
    if rng.random() < 0.6 and path.suffix == ".safetensors":
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.dumps(with_other_value(json.loads(data[8:end]), rng)).encode()
        return len(header).to_bytes(8, "little") + header + data[end:]
    for _ in range(rng.randint(1, 3)):
        at, new = (
            rng.randint(0, len(data)),
            rng.choice([rng.randbytes(1), rng.choice(NUMBERS), b"9" * 12, b""]),
        )
        data = data[:at] + new + data[at + rng.choice([len(new), len(new), len(new), 0, 1, len(data)]) :]
    return data


def check(seed):
    """Whether the files that this seed damages still load."""
    rng, loaded = random.Random(seed), True
    with tempfile.TemporaryDirectory() as folder:
        path = rng.choice([*WRITERS.values(), *MORE_WRITERS])(Path(folder), WEIGHTS)
        victim = rng.choice([path, rng.choice(sorted(Path(folder).iterdir()))])
        victim.write_bytes(damaged(victim, rng))
        for read in files_behind, lambda path: gather(MODULE, files=[path], random=True), rx.load_weights:
            try:
                read(path)
            except rx.Error as error:
                first, loaded = error.diagnostics[0], False
                assert folder in first.message or first.span, error
                assert len(first.message) < 3000, error
    return loaded
