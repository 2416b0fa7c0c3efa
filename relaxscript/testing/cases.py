"""Recorded cases: a function's inputs and expected outputs in one npz file. docs/ci.md has the format."""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.coverage import Coverage
from relaxscript.debug.differences import DROWNED, differences
from relaxscript.debug.program import Observation, Program
from relaxscript.debug.search import Search
from relaxscript.debug.tolerance import Tolerance
from relaxscript.debug.trials import Trials
from relaxscript.diagnostics import Diagnostic, Error, fault
from relaxscript.interpreter import Interpreter
from relaxscript.interpreter.events import Effect
from relaxscript.interpreter.inputs import flatten
from relaxscript.interpreter.inputs.array_files import open_arrays, restore_dtype, save_arrays
from relaxscript.interpreter.kernels.registry import Array
from relaxscript.ir import Module, dtypes
from relaxscript.sources.values import checked_values

VERSION = 1
_MANIFEST = "relaxscript_case"


class Run(NamedTuple):
    # In the order of the parameters, which is how they are passed: renaming one does not break a case.
    inputs: Mapping[str, Any]
    expected: Observation
    # The sizes and the kind of values, in words.
    description: str = ""


class Case(NamedTuple):
    function: str
    runs: Sequence[Run]
    tolerance: Tolerance = Tolerance()
    # What `--set` gave to names in the Python around the script.
    values: Mapping[str, Any] = {}


def record(trials: Trials, tolerance: Tolerance) -> tuple[Case, list[Diagnostic]]:
    """A case of the inputs that `diff --run` would try, and what it leaves unproved or skips."""
    search = Search(trials, None, lambda trial: None)
    search.run()
    if not search.kept:
        raise Error([next(search.diagnostics())._replace(severity="error")])
    _refuse_if_useless(search.coverage)
    runs = [Run(trial.inputs, trial.result, trial.description) for trial in search.kept if trial.result]
    return Case(trials.program.name, runs, tolerance), list(search.diagnostics())


def of_expected(
    program: Program, inputs: Mapping[str, Any], paths: Sequence[str], tolerance: Tolerance
) -> tuple[Case, list[str]]:
    """A case whose outputs another framework wrote, and how the program differs from it."""
    found = program.observe(inputs)
    run = Run(inputs, found._replace(outputs=_expected_outputs(paths, found.outputs, inputs)))
    coverage = Coverage([program], must_vary=False)
    coverage.add([run.expected], inputs, (), costly=True)
    _refuse_if_useless(coverage)
    problems = [*_problems(program, run, found, tolerance), *(gap.message for gap in coverage.output_gaps())]
    return Case(program.name, [run], tolerance), problems


def _refuse_if_useless(coverage: Coverage) -> None:
    if coverage.is_useless:
        gap = next(coverage.output_gaps())
        raise Error(
            [gap._replace(code="useless-case", message=f"no case was made: {gap.message}", severity="error")]
        )


def replay(module: Module, case: Case, **running: Any) -> list[str]:
    """How the first run that fails differs from the case. `running` has arguments of `Interpreter`."""
    program = Program(Interpreter(module, protect_inputs=False, **running), case.function)
    for run in case.runs:
        if problems := _problems(program, run, program.observe(run.inputs), case.tolerance):
            return (
                [f"{problem} (on {run.description})" for problem in problems] if case.runs[1:] else problems
            )
    return []


def _problems(program: Program, run: Run, found: Observation, tolerance: Tolerance) -> list[str]:
    comparisons = differences(run.inputs, found, run.expected, tolerance, ("found", "expected"), program)
    return [
        f"{each.output}: {each.problem or DROWNED}" for each in comparisons if each.problem or each.drowned
    ]


def save(path: str, case: Case) -> None:
    arrays: dict[str, Array] = {}
    # Runs share their weights, which are stored once.
    input_keys: dict[int, str] = {}

    def stored(key: str, value: Any, keys: dict[int, str] | None = None) -> Any:
        if isinstance(value, tuple):
            return [stored(f"{key}.{index}", item, keys) for index, item in enumerate(value)]
        if keys is not None and isinstance(value, np.ndarray):
            key = keys.setdefault(id(value), key)
        arrays[key] = np.asarray(value)
        return key

    def entries(prefix: str, run: Run) -> dict[str, Any]:
        outputs, changed, effects, _ = run.expected
        return {
            "inputs": {k: stored(f"{prefix}input.{k}", value, input_keys) for k, value in run.inputs.items()},
            "outputs": [stored(prefix + name, array) for name, array in outputs.items()],
            "changed": {k: stored(f"{prefix}changed.{k}", array) for k, array in (changed or {}).items()},
            "effects": [
                [kind, format, stored(f"{prefix}effect.{number}", tuple(flatten(printed).values()))]
                for number, (kind, format, printed) in enumerate(effects or ())
            ],
            "description": run.description,
        }

    first, *others = (entries(f"run{number}." * bool(number), run) for number, run in enumerate(case.runs))
    manifest = {
        "version": VERSION,
        "function": case.function,
        **case.tolerance._asdict(),
        "set": {name: repr(value) for name, value in case.values.items()},
        **first,
        "more_runs": others,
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

        @cache
        def array(key: str) -> Array:
            return restore_dtype(readers[key](), dtypes.canonical(manifest["dtypes"][key]))

        def restored(key: Any) -> Any:
            return tuple(map(restored, key)) if isinstance(key, list) else array(key)

        def run(entries: Any) -> Run:
            expected = Observation({key.rpartition(".")[2]: array(key) for key in entries["outputs"]})
            if "effects" in entries:
                expected = expected._replace(
                    changed={name: array(key) for name, key in entries["changed"].items()},
                    effects=[
                        Effect(kind, str(text), restored(keys)) for kind, text, keys in entries["effects"]
                    ],
                )
            inputs = {name: restored(key) for name, key in entries["inputs"].items()}
            return Run(inputs, expected, str(entries.get("description", "")))

        return Case(
            str(manifest["function"]),
            [run(entries) for entries in (manifest, *manifest.get("more_runs", ()))],
            Tolerance(
                *(None if manifest[key] is None else float(manifest[key]) for key in Tolerance._fields)
            ),
            checked_values({name: ast.literal_eval(text) for name, text in manifest.get("set", {}).items()}),
        )
    except (KeyError, ValueError, TypeError, AttributeError, SyntaxError, RecursionError):
        message = f"this is not a recorded case: its `{_MANIFEST}` entry is missing or damaged"
        raise fault("bad-case", message, help="make one with `relaxscript test FILE --record`") from None


def _expected_outputs(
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
