"""The library changes nothing in the process that hosts it, and threads may use it at once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from support.fuzzing import ROOT

import relaxscript as rx
from relaxscript.diagnostics import Source
from relaxscript.ir import TensorType
from relaxscript.parser.context import Context
from relaxscript.parser.module import ModuleReader
from relaxscript.parser.syntax.lalr import parse_file

THREADS = 6

# In a fresh process, so that the imports and the first use of every cache happen under threads too.
HOST = """
import gc, logging, os, random, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# NumPy adds warning filters of its own when it is imported.
import numpy as np

def state():
    return {
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "limits": (sys.getrecursionlimit(), sys.get_int_max_str_digits(), threading.stack_size()),
        "warnings": list(warnings.filters),
        "numpy": (np.geterr(), np.getbufsize(), np.get_printoptions(), np.random.get_state()[1].tobytes()),
        "random": random.getstate(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "streams": (sys.stdin, sys.stdout, sys.stderr, sys.excepthook, list(logging.root.handlers)),
        "environment": (dict(os.environ), os.getcwd(), list(sys.path)),
    }

before = state()
# A change that is undone afterwards would still reach other threads.
gc.disable = gc.enable = gc.set_threshold = sys.setrecursionlimit = None
import relaxscript as rx

def work(path):
    getattr(rx, ("Graph", "transform", "BlockBuilder")[len(path.stem) % 3])
    module = rx.load(path)
    rx.assert_structural_equal(module, rx.parse(module.script()))
    return rx.transform.fold_constants(module).script()

sys.setswitchinterval(1e-5)
paths = sorted(Path(sys.argv[1]).glob("*.rx")) * 2
with ThreadPoolExecutor(len(paths)) as pool:
    assert list(pool.map(work, paths)) == list(map(work, paths))
module = rx.parse('@R.function\\ndef main(x: R.Tensor((2,), "float32")):\\n    return R.log(x)')
assert rx.Interpreter(module)["main"](np.float32([0, 1])).tolist() == [-np.inf, 0]
print([name for name, value in state().items() if value != before[name]])
"""


def test_the_host_process_is_left_as_it_was():
    command = [sys.executable, "-c", HOST, ROOT / "examples"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stderr, done.stdout) == ("", "[]\n")


@pytest.fixture
def in_threads():
    """Runs a function in several threads at once, which Python switches between as often as it can."""
    barrier, interval = Barrier(THREADS), sys.getswitchinterval()

    def run(function):
        def start(_):
            barrier.wait()
            return function()

        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))

    sys.setswitchinterval(1e-6)
    yield run
    sys.setswitchinterval(interval)


def test_threads_that_make_one_type_get_one_object(in_threads):
    made = in_threads(lambda: [TensorType((size, 7919), "int8") for size in range(2000)])
    assert all(len(set(map(id, same))) == 1 for same in zip(*made, strict=True))


def test_threads_print_and_compare_one_module(in_threads):
    module = rx.load(ROOT / "examples/attention.rx")
    expected = module.script(), rx.structural_hash(module), True

    def work():
        text = module.script()
        return text, rx.structural_hash(module), rx.structural_equal(module, rx.parse(text))

    assert in_threads(work) == [expected] * THREADS


def test_syntax_is_freed_as_it_is_read():
    """Otherwise the collector, which stays on, would scan the whole syntax tree again and again."""
    lines = "".join(f"    v{index + 1} = R.add(v{index}, v0)\n" for index in range(50))
    source = Source(f'@R.function\ndef main(v0: R.Tensor((2,), "int8")):\n{lines}    return v50\n')
    context = Context(source)
    [function], comments = parse_file(source, context.errors)
    module = ModuleReader(context, comments).module([function])
    assert module.script().count("R.add") == 50
    assert {statement.keyword for statement in function.body} == {"return"}
