"""Recorded cases: a function's inputs and expected outputs in one npz file. docs/ci.md has the format."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.closeness import Tolerance, Verdict, compare
from relaxscript.diagnostics import Error, fault
from relaxscript.interpreter import Interpreter, values
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.inputs.array_files import open_arrays, restore_dtype, save_arrays
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Function, Module, dtypes

VERSION = 1
_MANIFEST = "relaxscript_case"


class Case(NamedTuple):
    function: str
    # In the order of the parameters, which is how they are passed: renaming one does not break a case.
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Array]
    tolerance: Tolerance = Tolerance()


def outputs_of(interpreter: Interpreter, name: str, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """Run a function. A T.prim_func's outputs are its buffers, as it leaves them."""
    result = interpreter[name](*inputs.values())
    function = interpreter.module[name]
    if isinstance(function, Function):
        return flatten(result, ty=function.ret)
    buffers = [value for value in inputs.values() if isinstance(value, np.ndarray)]
    return flatten(tuple(buffers)) | flatten(result, "returned", function.ty.ret)


def copied(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """For a run whose inputs are needed again, as kernels and the in-place ops overwrite theirs."""
    return {name: values.copied(value) for name, value in inputs.items()}


def replay(module: Module, case: Case) -> list[Verdict]:
    return compare(outputs_of(Interpreter(module), case.function, case.inputs), case.outputs, case.tolerance)


def save(path: str, case: Case) -> None:
    arrays: dict[str, Array] = {}

    def stored(key: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return [stored(f"{key}.{index}", item) for index, item in enumerate(value)]
        arrays[key] = np.asarray(value)
        return key

    manifest = {
        "version": VERSION,
        "function": case.function,
        **case.tolerance._asdict(),
        "inputs": {name: stored(f"input.{name}", value) for name, value in case.inputs.items()},
        "outputs": [stored(name, array) for name, array in case.outputs.items()],
        # The npy format has no name for bfloat16 and its kin.
        "dtypes": {key: array.dtype.name for key, array in arrays.items()},
    }
    save_arrays(path, {_MANIFEST: np.array(json.dumps(manifest).encode()), **arrays})


def load(path: str) -> Case:
    with ExitStack() as opened:
        return _read_case(open_arrays(path, opened))


def _read_case(readers: Mapping[str, Callable[[], Array]]) -> Case:
    try:
        manifest = json.loads(readers[_MANIFEST]().item())
        if manifest["version"] != VERSION:
            message = f"expected a case of version {VERSION}, found version {manifest['version']}"
            raise fault("bad-case", message, help="upgrade relaxscript, or record it again with --force")

        def restored(key: Any) -> Any:
            if isinstance(key, list):
                return tuple(map(restored, key))
            return restore_dtype(readers[key](), dtypes.canonical(manifest["dtypes"][key]))

        return Case(
            str(manifest["function"]),
            {name: restored(key) for name, key in manifest["inputs"].items()},
            {key: restored(key) for key in manifest["outputs"]},
            Tolerance(
                *(None if manifest[key] is None else float(manifest[key]) for key in Tolerance._fields)
            ),
        )
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
        message = f"this is not a recorded case: its `{_MANIFEST}` entry is missing or damaged"
        raise fault("bad-case", message, help="make one with `relaxscript test FILE --record`") from None


def expected_outputs(
    paths: Sequence[str], found: Mapping[str, Array], inputs: Mapping[str, Any]
) -> dict[str, Array]:
    """What another framework wrote, as the outputs that `found` names: by name, or else in order."""
    with ExitStack() as opened:
        files = [(path, open_arrays(path, opened)) for path in paths]
        readers = {key: read for _, arrays in files for key, read in arrays.items()}
        if not found.keys() <= readers.keys():
            # One file may hold both the inputs and the outputs.
            files = [
                (path, {key: read for key, read in arrays.items() if key not in inputs or len(arrays) == 1})
                for path, arrays in files
            ]
            listed = [read for _, arrays in files for read in arrays.values()]
            unordered = any(path.endswith(".safetensors") and len(arrays) > 1 for path, arrays in files)
            if len(listed) != len(found) or unordered:
                raise _unmatched(list(found), list(readers))
            readers = dict(zip(found, listed, strict=True))
        return {name: _in_dtype(readers[name](), array.dtype, name) for name, array in found.items()}


def _unmatched(outputs: list[str], keys: list[str]) -> Error:
    message = (
        f"expected values for {', '.join(outputs[:8]) or 'no output'}, found {', '.join(keys[:8]) or 'none'}"
    )
    hint = "name the arrays like the outputs, or give one for each in order, in an npz file or in npy files"
    return fault("unmatched-outputs", message, help=hint)


def _in_dtype(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    """References are often computed in float64 or int64."""
    array = restore_dtype(array, dtype.name)
    if dtypes.lookup(array.dtype.name):
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if dtypes.is_float(dtype.name) or np.array_equal(cast, array):
            return cast
    raise fault("dtype-mismatch", f"expected values that {dtype} can hold for `{name}`, found {array.dtype}")
