"""The Python script that runs reduced programs in TVM.

Programs stay in files of their own, and every name enters the script as a literal that `repr` wrote.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from relaxscript.debug.closeness import Tolerance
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
    return tvm.compile(module, target=target)
'''
_RUN = '''

def run(executable, function, target, arguments, is_kernel=False):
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
    return arrays([] if result is None else result), arrays(arguments)


inputs = np.load(here / {inputs!r})
'''
_DIRTY_MEMORY = """\
if sys.platform == "linux":
    # B reads memory that nothing wrote, which is often zero by luck. This has glibc fill new memory.
    import ctypes

    ctypes.CDLL(None).mallopt(-6, 0xAA)
"""
_COMPARE = """\
for found, expected in zip({b}, {a}, strict=True):
    np.testing.assert_allclose(found, expected, rtol={rtol:.3g}, atol={atol:.3g}, strict=True)
print("The results agree.")
"""


class Run(NamedTuple):
    """A call of one function. Its arrays are those of the inputs file."""

    file: str
    module: Module
    function: str
    arguments: Sequence[Any]


def comparing_script(a: Run, b: Run, arrays: Mapping[str, Any], tolerance: Tolerance, undefined: bool) -> str:
    """undefined: whether B's fault is that it reads memory that nothing wrote."""
    purpose = f"{a.file} and {b.file} should give the same results, and do not."
    same_arguments = _arguments(a, arrays) == _arguments(b, arrays)
    sides = {name: f"{name}[0] + {name}[1]" if same_arguments else f"{name}[0]" for name in "ab"}
    return "".join(
        [
            _HEAD.format(purpose=purpose),
            _RUN.format(inputs=INPUTS),
            _DIRTY_MEMORY * undefined,
            _choose_target(b.module),
            _call("a", a, arrays, "target" if _needs_gpu(a.module) else '"llvm"'),
            _call("b", b, arrays, "target"),
            _COMPARE.format(**sides, **tolerance._asdict()),
        ]
    )


def building_script(file: str, module: Module, run: Run | None, arrays: Mapping[str, Any]) -> str:
    purpose = f"Builds {file} with TVM's default pipeline{', and runs it' * bool(run)}."
    if run is None:
        return f"{_HEAD.format(purpose=purpose)}\n\n{_choose_target(module)}build({file!r}, target)\n"
    parts = _HEAD.format(purpose=purpose), _RUN.format(inputs=INPUTS), _choose_target(module)
    return (
        "".join(parts) + _call("results, arguments", run, arrays, "target") + "print(results or arguments)\n"
    )


def _needs_gpu(module: Module) -> bool:
    kernels = (f for f in module.functions.values() if isinstance(f, tir.PrimFunc))
    return any(getattr(statement, "thread", None) for f in kernels for statement in tir.statements(f.body))


def _choose_target(module: Module) -> str:
    return f'target = sys.argv[1] if sys.argv[1:] else "{"cuda" if _needs_gpu(module) else "llvm"}"\n'


def _call(result: str, run: Run, arrays: Mapping[str, Any], target: str) -> str:
    function: Any = run.module[run.function]
    symbol = function.attrs.get("global_symbol", run.function)
    kernel = "" if isinstance(function, Function) else ", is_kernel=True"
    call = f"run(build({run.file!r}, {target}), {str(symbol)!a}, {target}, arguments{kernel})"
    return f"arguments = {_arguments(run, arrays)}\n{result} = {call}\n"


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
