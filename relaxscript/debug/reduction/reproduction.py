"""The Python script that runs reduced programs in TVM.

Programs stay in files of their own, and every name enters the script as a literal that `repr` wrote.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.tolerance import Tolerance
from relaxscript.ir import Function, Module, ShapeType, TupleType, Type, tir

INPUTS = "inputs.npz"

_HEAD = '''\
"""{purpose}

Usage: python repro.py [TARGET]
"""

import sys
from pathlib import Path

import numpy as np
import tvm
import tvm_ffi

here = Path(__file__).parent


def build(file, target):
    module = tvm.script.from_source((here / file).read_text(encoding="utf-8"))
    if not isinstance(module, tvm.IRModule):
        module = tvm.IRModule.from_expr(module)
    return tvm.compile(module, target=target)
'''
_RUN = '''

def run(executable, function, target, arguments, is_kernel=False, results_only=False):
    """The results, and then the arguments as the call leaves them."""
    device = tvm.device(tvm.target.Target(target).get_target_device_type())

    def to_tvm(value):
        if type(value) is list:
            return [to_tvm(item) for item in value]
        return tvm.runtime.tensor(value, device) if isinstance(value, np.ndarray) else value

    def arrays(value):
        if isinstance(value, (list, tuple, tvm_ffi.Array)):
            return [array for item in value for array in arrays(item)]
        return [value.numpy() if hasattr(value, "numpy") else np.asarray(value)]

    machine = executable if is_kernel else tvm.relax.VirtualMachine(executable, device)
    arguments = to_tvm(arguments)
    result = machine[function](*arguments)
    return arrays([] if result is None else result) + arrays([] if results_only else arguments)


inputs = np.load(here / {inputs!r})
'''
_DIRTY_MEMORY = """\
if sys.platform == "linux":
    # B reads memory that nothing wrote, which is often zero by luck. This has glibc fill new memory.
    import ctypes

    ctypes.CDLL(None).mallopt(-6, 0xAA)
"""
_THREADS = """\
# B has a race, which takes several threads and some luck to show.
import os

os.environ.setdefault("TVM_NUM_THREADS", "4")
"""
_RUNS_OF_A_RACE = 200
_COMPARE = """\
# B runs first, so that the memory that it is given cannot hold the results of A.
executable = build({b.file!r}, target)
runs_of_b = [{run_b} for _ in range({runs})]
executable = build({a.file!r}, {target_a})
run_of_a = {run_a}

for run_of_b in runs_of_b:
    for found, expected in zip(run_of_b, run_of_a, strict=True):
        np.testing.assert_allclose(found, expected, rtol={rtol:.3g}, atol={atol:.3g}, strict=True)
print("In this build, the results agree.")
"""


class Run(NamedTuple):
    """A call of one function. Its arrays are those of the inputs file."""

    file: str
    module: Module
    function: str
    arguments: Sequence[Any]


def comparing_script(a: Run, b: Run, arrays: Mapping[str, Any], tolerance: Tolerance, code: str) -> str:
    """code: that of the diagnostic which says how B goes wrong."""
    head = _HEAD.format(purpose=f"{a.file} and {b.file} should give the same results, and do not.")
    target_a = "target" if _needs_gpu(a.module) else '"llvm"'
    # Arguments can be compared afterwards only if both sides take the same.
    results_only = _arguments(a, arrays) != _arguments(b, arrays)
    comparison = _COMPARE.format(
        a=a,
        b=b,
        run_a=_call(a, arrays, target_a, results_only),
        run_b=_call(b, arrays, "target", results_only),
        target_a=target_a,
        runs=_RUNS_OF_A_RACE if code == "race" else 1,
        **tolerance._asdict(),
    )
    setting = {"undefined-value": _DIRTY_MEMORY, "race": _THREADS}.get(code, "")
    return head + _RUN.format(inputs=INPUTS) + setting + _choose_target(b.module) + comparison


def building_script(file: str, module: Module, run: Run | None, arrays: Mapping[str, Any]) -> str:
    head = _HEAD.format(purpose=f"Builds {file} with TVM's default pipeline{', and runs it' * bool(run)}.")
    building = f"{_choose_target(module)}executable = build({file!r}, target)\n"
    if run is None:
        return f"{head}\n\n{building}"
    return f"{head}{_RUN.format(inputs=INPUTS)}{building}print({_call(run, arrays, 'target')})\n"


def _needs_gpu(module: Module) -> bool:
    kernels = (f for f in module.functions.values() if isinstance(f, tir.PrimFunc))
    return any(getattr(statement, "thread", None) for f in kernels for statement in tir.statements(f.body))


def _choose_target(module: Module) -> str:
    return f'target = sys.argv[1] if sys.argv[1:] else "{"cuda" if _needs_gpu(module) else "llvm"}"\n'


def _call(run: Run, arrays: Mapping[str, Any], target: str, results_only: bool = False) -> str:
    function: Any = run.module[run.function]
    symbol = str(function.attrs.get("global_symbol", run.function))
    options = ", is_kernel=True" * (not isinstance(function, Function)) + ", results_only=True" * results_only
    return f"run(executable, {symbol!a}, {target}, {_arguments(run, arrays)}{options})"


def _arguments(run: Run, arrays: Mapping[str, Any]) -> str:
    keys = {id(array): key for key, array in arrays.items()}

    def written(value: Any, ty: Type | None) -> str:
        if isinstance(value, np.ndarray):
            # NumPy's files keep bfloat16 and its kin as raw bytes.
            view = f".view({value.dtype.name!r})" * (value.dtype.type.__module__ != "numpy")
            return f"inputs[{keys[id(value)]!a}]{view}"
        if isinstance(ty, ShapeType):
            return f"tvm_ffi.Shape({[int(size) for size in value]})"
        if isinstance(value, tuple | list):
            types = ty.fields if isinstance(ty, TupleType) else [None] * len(value)
            return f"[{', '.join(map(written, value, types))}]"
        return f"float({str(value)!r})" if isinstance(value, float) else ascii(value)

    return written(run.arguments, TupleType(run.module[run.function].ty.params or ()))
