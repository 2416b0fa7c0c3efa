"""The headers of weight files: safetensors and their index, TVM's tensor cache, and its parameter dicts."""

import json
import os
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from relaxscript import limits
from relaxscript.interpreter.inputs.stored_arrays import DataFile, Stored, reading, size_of, unreadable
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import dtypes, tensor_records

# For each name, in the order stored, a function that gives the array. Tied weights have the same function.
Readers = dict[str, Callable[[], Array]]
T = TypeVar("T")

PARAM_DICT_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_SAFETENSORS_DTYPES = {
    "BOOL": "bool", "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64",
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz",
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}  # fmt: skip
# Older releases of TVM numbered or named these otherwise.
_OLDER_CODES = {(1, 1): "bool", (6, 8): "bool"}
_OLDER_NAMES = {"e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}
_EMBEDDING = re.compile(r"(?:^|\.)(?:embed_tokens|wte|shared)\.weight$")
_OUTPUT_LAYER = "lm_head.weight"
_JSON_KINDS = {str: "a string", int: "a whole number that is not negative", list: "a list", dict: "an object"}


def open_safetensors(path: Path) -> Readers:
    size = size_of(path)
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            reason = f"its header would end at byte {start:,}, but the file has {size:,}"
            raise unreadable(path, reason, "it was cut short, or is not a safetensors file")
        _require_small(path, start)
        header = _json_object(path, file.read(start - 8))
    notes = header.pop("__metadata__", None)
    tensors = []
    for name, entry in header.items():
        owner = f"`{name}`"
        dtype, offsets = _field(path, owner, entry, "dtype", str), _sizes(path, owner, entry, "data_offsets")
        if len(offsets) != 2 or offsets[0] > offsets[1]:
            raise unreadable(path, f'the "data_offsets" of {owner} are not a start and an end')
        # Quote an unknown dtype, so that it cannot be mistaken for one of TVM's.
        dtype, shape = _SAFETENSORS_DTYPES.get(dtype, f'"{dtype}"'), _sizes(path, owner, entry, "shape")
        tensors.append(Stored(name, dtype, shape, start + offsets[0], offsets[1] - offsets[0]))
    tensors.sort(key=lambda tensor: (tensor.offset, tensor.nbytes))
    readers = _readers(path, [DataFile(path, tensors)])
    if (end := max((tensor.offset + tensor.nbytes for tensor in tensors), default=start)) != size:
        raise unreadable(path, f"its tensors end at byte {end:,}, but the file has {size:,}")
    return readers | _tied(notes, readers)


def _tied(notes: Any, readers: Readers) -> Readers:
    """`save_model` keeps one of the weights that share memory, and notes its name under the others."""
    pairs = notes.items() if isinstance(notes, dict) else ()
    return {
        name: readers[kept]
        for name, kept in pairs
        if isinstance(kept, str) and kept in readers and name not in readers and name != "format"
    }


def tied_by_config(config: Path, readers: Readers) -> Readers:
    """A Hugging Face checkpoint leaves out the output layer if that shares the token embedding's weights."""
    embeddings = [name for name in readers if _EMBEDDING.search(name)]
    if len(embeddings) != 1 or any(name.endswith(_OUTPUT_LAYER) for name in readers) or not config.is_file():
        return {}
    with reading(config):
        settings = read_json(config)
    # `transformers` leaves a setting out where it has its default.
    is_tied = settings.get("tie_word_embeddings", "model_type" in settings)
    return {_OUTPUT_LAYER: readers[embeddings[0]]} if is_tied is True else {}


def shards_of(path: Path) -> list[Path]:
    """The files that an index lists. `open_index` says what is wrong with one that is damaged."""
    index = read_json(path)
    with suppress(LookupError, TypeError, AttributeError):
        if "weight_map" in index:
            return [path.parent / place for place in set(index["weight_map"].values())]
        return [path.parent / shard["dataPath"] for shard in index["records"]]
    return []


def open_index(path: Path) -> Readers:
    """A JSON file that lists shards."""
    index = read_json(path)
    if "weight_map" in index:
        return _open_safetensors_index(path, index)
    if "records" in index:
        return _readers(path, _cache_shards(path, index))
    raise unreadable(path, 'it is no index of weights, which has "records" or a "weight_map"')


def _open_safetensors_index(path: Path, index: Any) -> Readers:
    places = _field(path, "the index", index, "weight_map", dict)
    shards: dict[str, Readers] = {}
    for name in places:
        if (place := _field(path, 'the "weight_map"', places, name, str)) not in shards:
            shard = _shard_path(path, place, name)
            if shard.suffix != ".safetensors":
                raise unreadable(path, f"`{name}` is in {place}, which is not a safetensors file")
            with reading(shard, name):
                shards[place] = open_safetensors(shard)
        if name not in shards[place]:
            raise unreadable(path, f"it puts `{name}` in {place}, which has no such tensor")
    readers = {name: shards[place][name] for name, place in places.items()}
    listed = set(readers.values())
    tied = {name: read for shard in shards.values() for name, read in shard.items() if read in listed}
    tied |= _tied(index.get("metadata"), readers)
    return readers | {name: read for name, read in tied.items() if name not in readers}


def shards_cut_by_tvm(path: Path) -> list[Sequence[Stored]]:
    """The tensors of each shard, if this is a tensor cache with the checksums that TVM's writer adds."""
    index = read_json(path) if path.suffix == ".json" else {}
    if "weight_map" in index or not all("md5sum" in shard for shard in index.get("records", [{}])):
        return []
    return [shard.tensors for shard in _cache_shards(path, index)]


def _cache_shards(path: Path, index: Any) -> list[DataFile]:
    shards = _field(path, "the index", index, "records", list)
    return [_cache_shard(path, f"shard {i}", shard) for i, shard in enumerate(shards)]


def _cache_shard(path: Path, owner: str, shard: Any) -> DataFile:
    place = _field(path, owner, shard, "dataPath", str)
    if shard.get("format", "raw-shard") != "raw-shard":
        raise unreadable(path, f'{place} has the format "{shard["format"]}", and only "raw-shard" is known')
    tensors = [_cache_record(path, place, record) for record in _field(path, place, shard, "records", list)]
    first = tensors[0].name if tensors else None
    shard_path = _shard_path(path, place, first)
    with reading(shard_path, first):
        file = DataFile(shard_path, tensors)
    if (stated := _field(path, place, shard, "nbytes", int)) != file.size:
        reason = f"it has {file.size:,} bytes, but {path.name} says {stated:,}"
        raise unreadable(shard_path, reason, "it may belong to another copy of the weights")
    return file


def _cache_record(path: Path, place: str, record: Any) -> Stored:
    name = _field(path, f"a tensor of {place}", record, "name", str)
    owner = f"`{name}`"
    dtype, encoding = (_field(path, owner, record, key, str) for key in ("dtype", "format"))
    if encoding not in ("raw", "f32-to-bf16"):
        raise unreadable(path, f'{owner} has the format "{encoding}", and not "raw" or "f32-to-bf16"')
    offset, nbytes = (_field(path, owner, record, key, int) for key in ("byteOffset", "nbytes"))
    stored = Stored(
        name, _OLDER_NAMES.get(dtype, dtype), _sizes(path, owner, record, "shape"), offset, nbytes
    )
    # TVM marks every tensor of a cache with this format, but encodes only those of float32.
    return stored._replace(encoding="bfloat16") if (encoding, dtype) == ("f32-to-bf16", "float32") else stored


def _shard_path(index: Path, place: str, tensor: str | None) -> Path:
    """A shard lies in its index's folder or below. A link may lead elsewhere only in a download cache."""
    # Windows' rules know both kinds of slash, and drives.
    written = PureWindowsPath(place)
    shard = index.parent / place
    if not (written.anchor or ".." in written.parts or "\0" in place):
        folder, target = Path(os.path.realpath(index.parent)), Path(os.path.realpath(shard))
        # Hugging Face's cache has MODEL/snapshots/REVISION/NAME, each a link into MODEL/blobs.
        blobs = [above.parent / "blobs" for above in folder.parents if above.name == "snapshots"]
        if any(target.is_relative_to(home) for home in (folder, *blobs)):
            return shard
    reason = f"the shard {place}{f', which holds `{tensor}`,' * bool(tensor)} lies outside the index's folder"
    raise unreadable(index, reason, "copy the shards into that folder")


def open_param_dict(path: Path) -> Readers:
    """What `tvm.runtime.save_param_dict` writes: a list of names, then a list of tensor records."""
    size, place = size_of(path), "the list of names"
    with path.open("rb") as file:

        def read(count: int) -> bytes:
            if count > size - file.tell():
                raise unreadable(path, f"it ends inside {place}", "it was cut short: copy it again")
            return file.read(count)

        def number() -> int:
            return int.from_bytes(read(8), "little")

        file.seek(16)
        _require_few(path, count := number())
        names, tensors = [], []
        try:
            for _ in range(count):
                _require_small(path, file.tell() + min(length := number(), size))
                names.append(read(length).decode())
            if number() != count:
                raise ValueError
            for name in names:
                place = f"`{name}`"
                dtype, shape, nbytes = tensor_records.read_header(read, _OLDER_CODES)
                is_narrow = (known := dtypes.lookup(dtype)) and known.bits < 8
                tensors.append(
                    Stored(name, dtype, shape, file.tell(), nbytes, "packed" if is_narrow else "raw")
                )
                if nbytes > size - file.tell():
                    read(nbytes)
                file.seek(nbytes, os.SEEK_CUR)
        except ValueError:
            raise unreadable(path, f"it is damaged at {place}") from None
    return _readers(path, [DataFile(path, tensors)])


def _readers(path: Path, files: Iterable[DataFile]) -> Readers:
    readers: Readers = {}
    for file in files:
        for tensor in file.tensors:
            if tensor.name in readers:
                raise unreadable(path, f"it has two tensors called `{tensor.name}`")
            readers[tensor.name] = partial(file.array, tensor)
        _require_few(path, len(readers))
    return readers


def read_json(path: Path) -> dict[str, Any]:
    _require_small(path, size_of(path))
    return _json_object(path, path.read_bytes())


def _json_object(path: Path, text: bytes) -> dict[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise unreadable(path, f"it lists `{key}` twice")
            found[key] = value
        return found

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"expected JSON: {error}") from None
    if not isinstance(value, dict):
        raise unreadable(path, "expected a JSON object")
    return value


def _field(path: Path, owner: str, entry: Any, key: str, kind: type[T]) -> T:
    value = entry.get(key) if isinstance(entry, dict) else None
    if type(value) is not kind or (isinstance(value, int) and not _is_size(value)):
        raise unreadable(path, f'expected {_JSON_KINDS[kind]} for the "{key}" of {owner}')
    return value


def _sizes(path: Path, owner: str, entry: Any, key: str) -> tuple[int, ...]:
    sizes = tuple(_field(path, owner, entry, key, list))
    if not all(map(_is_size, sizes)):
        raise unreadable(path, f'expected whole numbers that are not negative in the "{key}" of {owner}')
    return sizes


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _require_small(path: Path, size: int) -> None:
    if size > limits.WEIGHT_HEADER_BYTES:
        raise limits.exceeded(
            f"the size in bytes of the list of tensors in {path}", limits.WEIGHT_HEADER_BYTES
        )


def _require_few(path: Path, count: int) -> None:
    if count > limits.WEIGHT_TENSORS:
        raise limits.exceeded(f"the number of tensors in {path}", limits.WEIGHT_TENSORS)
