"""Arrays in npy, npz and safetensors files. Nothing is ever unpickled."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from relaxscript.atomic import replacing
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir.constants import numpy_dtype

PathLike = str | os.PathLike[str]
SUFFIXES = (".npz", ".safetensors", ".npy")
_FLOAT8 = {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu"}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if "pickle" in reason:
            reason = "expected plain arrays in an npz, npy or safetensors file; pickles are never loaded"
        raise fault("unreadable-file", f"cannot read {path}: {reason}") from None


def open_arrays(file: PathLike, opened: ExitStack) -> dict[str, Callable[[], Array]]:
    """For each array in a file, a function that reads it until `opened` is closed.

    The array of an npy file is named like the file.
    """
    path = Path(file)
    with _reading(path):
        if path.suffix == ".safetensors":
            readers = _open_safetensors(path, opened)
        elif isinstance(
            loaded := np.load(opened.enter_context(path.open("rb")), allow_pickle=False), np.ndarray
        ):
            readers = {path.stem: lambda: loaded}
        else:
            readers = {key: partial(loaded.__getitem__, key) for key in loaded.files}

    def read(reader: Callable[[], Any]) -> Array:
        with _reading(path):
            return np.asarray(reader())

    return {key: partial(read, reader) for key, reader in readers.items()}


def _open_safetensors(path: Path, opened: ExitStack) -> dict[str, Callable[[], Any]]:
    import safetensors

    tensors: Any = opened.enter_context(safetensors.safe_open(path, framework="numpy"))

    def read(key: str) -> Any:
        dtype = tensors.get_slice(key).get_dtype()
        if dtype in _FLOAT8:
            raw = dict(safetensors.deserialize(path.read_bytes()))[key]  # type: ignore[no-untyped-call]
            return np.frombuffer(raw["data"], numpy_dtype(_FLOAT8[dtype])).reshape(raw["shape"])
        if dtype == "BF16":
            numpy_dtype("bfloat16")  # NumPy knows the name only once it is loaded.
        return tensors.get_tensor(key)

    keys: list[str] = tensors.keys()
    return {key: partial(read, key) for key in keys}


def restore_dtype(array: Array, dtype: str | None = None) -> Array:
    """NumPy's formats keep bfloat16 and its kin as raw bytes: give those their dtype back."""
    if array.dtype.type is not np.void or array.dtype.names:
        return array
    wanted = numpy_dtype(dtype or "bfloat16")
    return array.view(wanted) if _is_extension(wanted) and wanted.itemsize == array.itemsize else array


def load_arrays(file: PathLike) -> dict[str, Array]:
    """Every array in a file, by name."""
    with ExitStack() as opened:
        return {key: restore_dtype(read()) for key, read in open_arrays(file, opened).items()}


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
