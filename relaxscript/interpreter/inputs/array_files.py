"""Reading and writing files of arrays, and folders of weights. Nothing is ever unpickled."""

import fnmatch
import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from relaxscript.atomic import replacing
from relaxscript.diagnostics import fault
from relaxscript.interpreter.free_memory import free_memory
from relaxscript.interpreter.inputs import weight_formats
from relaxscript.interpreter.inputs.stored_arrays import MAPPED_BYTES, reading, size_of, unreadable
from relaxscript.interpreter.inputs.weight_formats import Readers
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir.constants import numpy_dtype

PathLike = str | os.PathLike[str]
SUFFIXES = (".npz", ".safetensors", ".npy")
# What stands for a folder: the first of these patterns that anything in it matches.
_FOLDER_PATTERNS = (
    *("tensor-cache.json", "ndarray-cache.json", "model.safetensors.index.json", "model.safetensors"),
    *("*.safetensors.index.json", "*.safetensors", "*.params", "*.npz"),
)
_PICKLE_HELP = "pickles are never loaded, PyTorch's checkpoints among them: save the arrays as safetensors"


def open_arrays(file: PathLike, opened: ExitStack) -> Readers:
    """For each array in a file or a folder, a function that reads it until `opened` is closed.

    The array of an npy file is named like the file.
    """
    path = Path(file)
    with reading(path):
        if not path.is_dir():
            return _open_file(path, opened)
        readers = _open_file(_weights_in(path), opened)
        return readers | weight_formats.tied_by_config(path / "config.json", readers)


def main_file(file: PathLike) -> Path:
    """The file itself, or the one that stands for a folder."""
    path = Path(file)
    with reading(path):
        return _weights_in(path) if path.is_dir() else path


def files_behind(file: PathLike) -> list[str]:
    """The file, or the index and the shards, that reading this path opens."""
    path = main_file(file)
    with reading(path):
        return list(
            map(os.fspath, [path, *(weight_formats.shards_of(path) if path.suffix == ".json" else ())])
        )


def _weights_in(folder: Path) -> Path:
    for pattern in _FOLDER_PATTERNS:
        # A name that starts with a dot is a system's or an editor's own, such as macOS's `._model`.
        names = sorted(name for name in fnmatch.filter(os.listdir(folder), pattern) if name[0] != ".")
        if len(names) > 1:
            reason = f"it has {len(names):,} files like {names[0]}, and no index of them"
            raise unreadable(folder, reason, "name the file that you mean")
        if names:
            return folder / names[0]
    reason = "it has no tensor-cache.json, ndarray-cache.json, safetensors, params or npz file"
    raise unreadable(folder, reason, _PICKLE_HELP if any(folder.glob("pytorch_model*")) else None)


def _open_file(path: Path, opened: ExitStack) -> Readers:
    with reading(path):
        size = size_of(path)
        with path.open("rb") as file:
            start = file.read(64)
        if start.startswith(b"version https://git-lfs"):
            raise unreadable(path, "it is a Git LFS pointer, and not the data", "run `git lfs pull`")
        if start.startswith(weight_formats.PARAM_DICT_MAGIC):
            return weight_formats.open_param_dict(path)
        if start.startswith(b"\x93NUMPY"):
            array = np.load(path, mmap_mode="c" if size >= MAPPED_BYTES else None, allow_pickle=False)
            return {path.stem: partial(np.asarray, array)}
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _open_npz(path, opened)
        if path.suffix == ".json":
            return weight_formats.open_index(path)
        if path.suffix == ".safetensors" or start[8:10] == b'{"':
            return weight_formats.open_safetensors(path)
    if not start:
        raise unreadable(path, "it is empty")
    reason = "expected safetensors, a JSON index of shards, a TVM parameter dict, npz or npy"
    hint = _PICKLE_HELP if start.startswith(b"\x80") else None
    raise unreadable(path, reason, "name the folder that holds it" if "_shard_" in path.name else hint)


def _open_npz(path: Path, opened: ExitStack) -> Readers:
    archive = opened.enter_context(ZipFile(path))
    if any(member.endswith("/data.pkl") for member in archive.namelist()):
        raise unreadable(path, "it is a PyTorch checkpoint", _PICKLE_HELP)

    @cache
    def read(name: str, member: str) -> Array:
        with reading(path, name), archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    members = {member.removesuffix(".npy"): member for member in archive.namelist()}
    return {name: partial(read, name, member) for name, member in members.items()}


def restore_dtype(array: Array, dtype: str | None = None) -> Array:
    """NumPy's formats keep bfloat16 and its kin as raw bytes: give those their dtype back."""
    if array.dtype.type is not np.void or array.dtype.names:
        return array
    wanted = numpy_dtype(dtype or "bfloat16")
    return array.view(wanted) if _is_extension(wanted) and wanted.itemsize == array.itemsize else array


def load_weights(path: PathLike) -> dict[str, Array]:
    """The arrays in a file or a folder of weights, by name and in the order stored.

    Large files are mapped into memory. Writing to an array never changes its file.
    """
    with ExitStack() as opened:
        return {key: restore_dtype(read()) for key, read in open_arrays(path, opened).items()}


def array_names(file: PathLike) -> list[str]:
    with ExitStack() as opened:
        return list(open_arrays(file, opened))


def _is_extension(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ != "numpy"


def _portable(array: Array) -> Array:
    return array.view(f"V{array.itemsize}") if _is_extension(array.dtype) else array


def save_arrays(file: PathLike, arrays: Mapping[str, Array]) -> None:
    """Write the arrays in the format that the suffix names. A file that is there stays whole until then."""
    suffix = Path(file).suffix
    if suffix not in SUFFIXES:
        raise fault("bad-argument", f"expected a name that ends in {', '.join(SUFFIXES)}, found {file}")
    if suffix == ".npy" and len(arrays) != 1:
        message = f"an npy file holds one array, and there are {len(arrays)}"
        raise fault("bad-argument", message, help="name an .npz or .safetensors file")
    with replacing(file) as stream:
        _write(stream, suffix, arrays)


def _write(stream: Any, suffix: str, arrays: Mapping[str, Array]) -> None:
    if suffix == ".safetensors":
        from safetensors import SafetensorError
        from safetensors.numpy import save

        # The library makes two copies, and panics if either fails.
        if (
            size := 2 * sum(array.nbytes for array in arrays.values())
        ) > MAPPED_BYTES and size > free_memory():
            message = f"writing safetensors needs {size:,} more bytes, which are not available"
            raise fault("out-of-memory", message, help="name an .npz file")
        try:
            # It would save a transposed array's memory as it lies.
            stream.write(save({key: np.asarray(array, order="C") for key, array in arrays.items()}))
        except SafetensorError as error:
            raise fault("unsupported-dtype", str(error), help="name an .npz file") from None
    elif suffix == ".npy":
        np.save(stream, _portable(*arrays.values()), allow_pickle=False)
    else:
        # `np.savez` takes some names, such as `file`, for its own parameters.
        with ZipFile(stream, "w") as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, _portable(array), allow_pickle=False)
