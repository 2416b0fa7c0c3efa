"""The proofs against a brute-force run of every iteration and thread of small, random kernels."""

import itertools
import os
import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

import relaxscript as rx
from relaxscript.analysis.proofs.kernels import PROPERTIES

pytest.importorskip("islpy")

KERNELS = int(os.environ.get("RELAXSCRIPT_RANDOM_KERNELS", "100"))
SHAPES = {"A": "2 * n + 12", "C": "n", "tmp": "2 * n + 12", "S": "8", "L": "3"}
UNDEFINED = "undefined"


class Loop(NamedTuple):
    var: str
    extent: str
    kind: str
    body: list


class Store(NamedTuple):
    guard: str
    target: tuple
    sources: list


def random_body(rng, names, buffers, gpu, depth=0):
    def index():
        a, b = (rng.choice(names or ["0"]) for _ in range(2))
        last = (names or ["0"])[-1]
        forms = [last] * 6 + [a] * 3 + ["0", "1", f"{a} + 1", f"{a} // 2", f"{a} % 2", f"2 * {a} + {b}"]
        return rng.choice([*forms, f"T.max({a} - 1, 0)", f"({a} + {b}) % 3"])

    body = []
    for _ in range(rng.randint(1, 3)):
        if depth < 2 and rng.random() < (0.3 if names else 0.9):
            var = f"v{depth}"
            kind = rng.choice(["serial", "serial", "vectorized" if gpu else "parallel"])
            extent = rng.choice(["2", "3"] if gpu else ["n", "n", "n", "2", "n - 1", "(n + 1) // 2"])
            inner = random_body(rng, [*names, var], buffers, gpu and kind == "serial", depth + 1)
            body.append(Loop(var, extent, kind, inner))
        elif gpu and rng.random() < 0.25:
            body.append("barrier")
        else:
            var = rng.choice(names or ["n"])
            guard = rng.choice(["True"] * 5 + [f"{var} == 0", f"{var} < n", f"{var} % 2 != 0 or {var} > 1"])
            target = rng.choice(buffers), index()
            sources = [(rng.choice(["A", "A", *buffers]), index()) for _ in range(rng.randint(0, 2))]
            body.append(Store(guard, target, sources + [target] * (rng.random() < 0.2)))
    return body


def lines_of(body, indent):
    for item in body:
        if item == "barrier":
            yield f'{indent}T.tvm_storage_sync("shared")'
        elif isinstance(item, Loop):
            yield f"{indent}for {item.var} in T.{item.kind}({item.extent}):"
            yield from lines_of(item.body, indent + "    ")
        else:
            value = " + ".join([f"{name}[{at}]" for name, at in item.sources] + ["T.float32(1)"])
            yield f"{indent}if {item.guard}:"
            yield f"{indent}    {item.target[0]}[{item.target[1]}] = {value}"


def script_of(body, gpu):
    launch = [
        'bx = T.launch_thread("blockIdx.x", (n + 3) // 4)',
        'S = T.alloc_shared((8,), "float32")',
        'L = T.alloc_local((3,), "float32")',
        'tx = T.launch_thread("threadIdx.x", 4)',
    ]
    lines = ['tmp = T.alloc_buffer((2 * n + 12,), "float32")', *launch * gpu, *lines_of(body, "")]
    kernel = "\n        ".join(lines)
    return f"""\
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func
    def kernel(A: T.Buffer((2 * n + 12,), "float32"), C: T.Buffer((n,), "float32")):
        {kernel}

    @R.function
    def main(x: R.Tensor((2 * n + 12,), "float32"), like: R.Tensor((n,), "float32")):
        return R.call_tir(Module.kernel, (x,), out_ty=R.Tensor((n,), "float32"))
"""


class Event(NamedTuple):
    # None for a read.
    value: object
    thread: tuple
    step: int
    barriers: int
    iterations: tuple
    updates: bool


class Simulation:
    """Runs a body for one size, with all threads in step. A value is the expression that made it."""

    class T:
        max = max

    def __init__(self, body, gpu, explicit, n):
        self.n, self.explicit = n, explicit
        self.threads = list(itertools.product(range((n + 3) // 4), range(4))) if gpu else [(0, 0)]
        self.memory, self.events, self.mistakes = {}, defaultdict(list), set()
        self.step = self.barriers = 0
        self.reads_undefined = False
        self.run(body, {}, ())
        if any(("C", at) not in self.memory for at in range(n)):
            self.mistakes.add("unwritten-output")
        if any(cell[0] == "C" and UNDEFINED in values for cell, values in self.memory.items()):
            self.mistakes.add("undefined-value")
        if any(
            self.race(*pair) for events in self.events.values() for pair in itertools.combinations(events, 2)
        ):
            self.mistakes.add("race")

    def value(self, text, variables):
        return eval(text, {"n": self.n, "T": self.T, **variables})

    def cell(self, name, index, variables):
        at = self.value(index, variables)
        if not 0 <= at < self.value(SHAPES[name], {}):
            self.mistakes.add("out-of-bounds")
        return (name, at, *(variables["bx"], variables["tx"])[: {"S": 1, "L": 2}.get(name, 0)])

    def run(self, body, variables, iterations):
        for item in body:
            if item == "barrier":
                self.barriers += 1
            elif isinstance(item, Loop):
                self.step += 1
                entered = self.step
                for at in range(self.value(item.extent, {})):
                    self.run(item.body, {**variables, item.var: at}, (*iterations, (entered, item.kind, at)))
            else:
                self.store(item, variables, iterations)

    def store(self, store, variables, iterations):
        self.step += 1
        results = defaultdict(set)
        for thread in self.threads:
            own = {**variables, "bx": thread[0], "tx": thread[1]}
            if self.value(store.guard, own):
                target, value = self.cell(*store.target, own), []
                place = thread, self.step, self.barriers, iterations
                for source in store.sources:
                    cell = self.cell(*source, own)
                    value.append({cell} if cell[0] == "A" else self.memory.get(cell, {UNDEFINED}))
                    self.reads_undefined |= cell[0] != "A" and cell not in self.memory
                    self.events[cell].append(Event(None, *place, source == store.target))
                made = hash(tuple(map(frozenset, value)))
                results[target] |= {made, *(UNDEFINED for part in value if UNDEFINED in part)}
                self.events[target].append(Event(made, *place, False))
        self.memory.update(results)

    def race(self, a, b):
        if a.value == b.value:
            return False
        if a.thread[0] != b.thread[0]:
            return True
        if a.thread != b.thread:
            if self.explicit:
                return a.barriers == b.barriers
            return a.step == b.step and all(event.value is not None or event.updates for event in (a, b))
        parted = next(((x, y) for x, y in zip(a.iterations, b.iterations, strict=False) if x != y), None)
        return bool(parted) and parted[0][0] == parted[1][0] and parted[0][1] != "serial"


@pytest.mark.parametrize("gpu, explicit", [(False, False), (True, False), (True, True)])
def test_findings_are_real_and_proofs_hold(gpu, explicit):
    seen = Counter()
    for seed in range(KERNELS):
        rng = random.Random(seed)
        buffers = ["C", "C", "S", "S", "L", "tmp"] if gpu else ["C", "tmp"]
        body = random_body(rng, ["bx", "(4 * bx + tx)", "tx"] * gpu, buffers, gpu)
        text = script_of(body, gpu)
        diagnostics = rx.check(rx.parse(text), explicit_barriers=explicit, verbose=True)
        runs = [Simulation(body, gpu, explicit, n) for n in (1, 2, 5)]
        for found in diagnostics:
            if found.severity == "error":
                n = int(re.match(r"with n = (\d+)", found.message)[1])
                assert found.code in Simulation(body, gpu, explicit, n).mistakes, f"{found}\n{text}"
                seen["found", found.code] += 1
            elif found.code == "proved":
                for code in (code for code, what in PROPERTIES.items() if what.claim in found.message):
                    assert not any(code in run.mistakes for run in runs), f"{code} was ruled out in\n{text}"
                    assert code != "undefined-value" or not any(run.reads_undefined for run in runs), text
                    seen["proved", code] += 1
        for code in ("out-of-bounds", "unwritten-output"):
            if any(code in run.mistakes for run in runs):
                assert code in [found.code for found in diagnostics], f"{code} was missed in\n{text}"
    for code in ("out-of-bounds", "unwritten-output", "race", "undefined-value"):
        assert seen["found", code] and seen["proved", code], seen
