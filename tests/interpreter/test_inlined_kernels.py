"""A kernel that its caller's plan takes over gives what a call of it gives, errors included.

A run with a callback inlines nothing, so it is the reference. RELAXSCRIPT_NESTS=20000 tries that many.
"""

import math
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter import copying
from relaxscript.interpreter.tir import Kernel

BATCH = 100
COUNT = int(os.environ.get("RELAXSCRIPT_NESTS", 300))
EXTENTS = {"i": 3, "j": 4, "k": 3, "m": 2, "n": 1}


@pytest.fixture
def calls(monkeypatch):
    """The names of the kernels that were really called."""
    names, call = [], Kernel.call

    def counted(self, args, outputs):
        names.append(self._function.name)
        return call(self, args, outputs)

    monkeypatch.setattr(Kernel, "call", counted)
    return names


def outcome(function, args):
    try:
        result = function(*args)
    except rx.Error as error:
        return str(error)
    results = result if isinstance(result, tuple) else (result,)
    for number, array in enumerate(results):
        assert array.flags.c_contiguous and array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in (*args, *results[:number]))
    return [(array.dtype, array.shape, array.tolist()) for array in results]


def agree(text, args, calls):
    """The outcome of both ways, and the kernels that were not inlined."""
    module, before = rx.parse(text), [arg.copy() for arg in args]
    expected = outcome(rx.Interpreter(module, callback=lambda *_: None)["main"], args)
    main = rx.Interpreter(module)["main"]
    bound = main.bind(**{module["main"].params[-1].name: args[-1]})
    assert outcome(bound, args[:-1]) == expected, text
    for _ in range(2):
        calls.clear()
        assert outcome(main, args) == expected, text
    np.testing.assert_equal(list(args), before)
    return expected, list(calls)


def shape_of(axes):
    return tuple(EXTENTS[axis] for axis in axes)


class NearlySimple:
    """A kernel of a few stages, each elementwise or a reduction. Now and then it has a flaw."""

    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.dtype = r.choice(["float32", "float32", "float64", "int32", "int8", "float16"])
        self.buffers = {name: self.some_axes() for name in "abc"}
        self.inputs, self.lines, self.open = dict(self.buffers), [], []
        stages = [f"t{number}" for number in range(r.randint(1, 3))]
        for name in stages:
            self.stage(name)
        self.outputs = stages[-r.choice([1, 1, 2]) :]

    def flaw(self):
        return self.random.random() < 0.025

    def some_axes(self):
        return self.random.sample(list(EXTENTS), self.random.choice([0, 1, 2, 2, 2, 3]))

    def element(self, name):
        indices = []
        for axis in self.buffers[name]:
            odd = ["0", f"{axis} + 1", f"{EXTENTS[axis] - 1} - {axis}", f"{axis} // 2"]
            indices.append(self.random.choice(odd) if self.flaw() else axis)
        if {"i", "k"} <= set(indices) and self.random.random() < 0.3:
            indices = [{"i": "k", "k": "i"}.get(index, index) for index in indices]
        return f"{name}[{', '.join(indices) or '()'}]"

    def stage(self, name):
        r = self.random
        read = [r.choice(list(self.buffers)) for _ in range(r.choice([1, 2, 2, 3]))]
        used = sorted({axis for each in read for axis in self.buffers[each]} | set(self.some_axes()[2:]))
        value = self.element(read[0])
        for other in map(self.element, read[1:]):
            forms = [
                "{} * {}",
                "{} * {}",
                "({} - {})",
                "T.max({}, {})",
                "T.Select({0} > {1}, {0}, {1} + {1})",
            ]
            value = r.choice(forms).format(value, other)
        if used and r.random() < 0.15:
            value = f'({value} + T.Cast("{self.dtype}", {r.choice(used)}))'
        r.shuffle(used)
        self.buffers[name] = kept = r.sample(used, r.choice([len(used), r.randint(0, len(used))]))
        summed = [axis for axis in used if axis not in kept]
        # It may go on in some of the loops of the stage before.
        shared = self.open[: r.randint(0, len(self.open))] if r.random() < 0.4 else []
        self.open = shared + [axis for axis in used if axis not in shared]
        for depth, axis in list(enumerate(self.open))[len(shared) :]:
            loop = "T.parallel" if self.flaw() or (axis in kept and r.random() < 0.1) else "range"
            self.lines.append("    " * depth + f"for {axis} in {loop}({EXTENTS[axis] - self.flaw()}):")
        target, body = self.element(name), []
        if summed and not self.flaw():
            first = " and ".join(f"{axis} == {int(self.flaw())}" for axis in summed)
            body += [f"if {first}:", f"    {target} = T.{self.dtype}({r.choice([0, 0, 0, 2])})"]
        if summed:
            value = r.choice(["{} + {}", "{} + {}", "T.max({}, {})"]).format(target, value)
        self.lines += ["    " * len(self.open) + line for line in (*body, f"{target} = {value}")]

    def text(self):
        def typed(kind, name):
            return f'{kind}({shape_of(self.buffers[name])}, "{self.dtype}")'

        params = ", ".join(f"{name}: {typed('T.Buffer', name)}" for name in (*self.inputs, *self.outputs))
        own = [name for name in self.buffers if name not in (*self.inputs, *self.outputs)]
        body = [f"{name} = {typed('T.alloc_buffer', name)}" for name in own] + self.lines
        results = ", ".join(typed("R.Tensor", name) for name in self.outputs)
        return "\n".join(
            [
                "@I.ir_module\nclass Module:\n    @T.prim_func",
                f"    def kernel({params}):",
                *[f"        {line}" for line in body],
                "    @R.function",
                f"    def main({', '.join(name + ': ' + typed('R.Tensor', name) for name in self.inputs)}):",
                f"        y = R.call_tir(Module.kernel, (a, b, c), out_ty=[{results}])\n        return y\n",
            ]
        )

    def arguments(self):
        """Small whole numbers add up exactly in any order. Some arrays are read-only, or not in C's order."""
        arrays = []
        for shape in map(shape_of, self.inputs.values()):
            numbers = [self.random.randint(-1, 1) for _ in range(math.prod(shape))]
            array = np.array(numbers, self.dtype).reshape(shape, order=self.random.choice("CCF"))
            array.flags.writeable = self.random.random() < 0.5
            arrays.append(array)
        return arrays


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_kernels(first, calls):
    kernels = map(NearlySimple, range(first, first + BATCH))
    found = [agree(kernel.text(), kernel.arguments(), calls) for kernel in kernels]
    assert sum(not called for _, called in found) > BATCH * 0.4
    assert any(isinstance(result, str) for result, _ in found)


SQUARE = 'T.Buffer((4, 4), "float32")'
TENSOR = 'R.Tensor((4, 4), "float32")'
KERNELS = f"""\
@I.ir_module
class Module:
    @T.prim_func
    def copy(a: {SQUARE}, y: {SQUARE}):
        for i, j in T.grid(4, 4):
            y[i, j] = a[i, j]
    @T.prim_func
    def transpose(a: {SQUARE}, y: {SQUARE}):
        for i, j in T.grid(4, 4):
            y[i, j] = a[j, i]
    @T.prim_func
    def subtract(a: {SQUARE}, b: {SQUARE}, y: {SQUARE}):
        for i, j in T.grid(4, 4):
            y[i, j] = a[i, j] - b[i, j] * T.float32(2)
    @T.prim_func
    def roll(a: {SQUARE}, y: {SQUARE}):
        for i, j in T.grid(4, 4):
            y[i, j] = a[(i + 1) % 4, j]
    @T.prim_func
    def most(a: {SQUARE}, y: {SQUARE}):
        for i, j in T.grid(3, 4):
            y[i, j] = a[i, j]
    @T.prim_func
    def bump(y: {SQUARE}):
        for i in range(4):
            y[0, i] = y[0, i] + T.float32(100)
    @R.function(pure=False)
    def main(v0: {TENSOR}):
        cls = Module
"""
X = np.arange(16, dtype="float32").reshape(4, 4)


def program(*lines):
    return KERNELS + "".join(f"        {line}\n" for line in lines)


def storage(name, size=64):
    return f'{name} = R.memory.alloc_storage(R.shape([{size}]), 0, "global", "float32")'


def tensor(name, within, offset=0):
    return f'{name} = R.memory.alloc_tensor({within}, {offset}, R.shape([4, 4]), "float32")'


def builtin(name, args, result="R.Tuple"):
    return f'R.call_packed("vm.builtin.{name}", {args}, ty_args=({result},))'


def random_program(seed):
    r = random.Random(seed)
    lines = [storage(f"s{number}") for number in range(4)]
    for number in range(1, 8):
        a, b = (f"v{max(number - r.choice([1, 1, 1, 2, 3]), 0)}" for _ in "ab")
        kernel = r.choices(["copy", "transpose", "subtract", "roll", "most"], [3, 6, 6, 2, 0.4])[0]
        new, args = f"v{number}", f"{a}, {b}" if kernel == "subtract" else a
        if (kind := r.random()) < 0.5:
            lines += [
                tensor(new, f"s{number % 4 if r.random() < 0.85 else 0}"),
                f"cls.{kernel}({args}, {new})",
            ]
        elif kind < 0.85:
            lines.append(f"{new} = R.call_tir(cls.{kernel}, ({args},), out_ty={TENSOR})")
        else:
            forms = [
                a,
                f"R.permute_dims({a})",
                f"R.reshape({a}, (4, 4))",
                f"R.add({a}, {b})",
                f"({a}, {b})[0]",
            ]
            forms += [f"R.memory.view({a})", *[builtin("reshape", f"{a}, R.shape([4, 4])", TENSOR)] * 3]
            lines.append(f"{new} = {r.choice(forms)}")
        if r.random() < 0.15:
            lines.append(r.choice([f"cls.bump({a})", f"cls.bump({new})", f"cls.transpose({new}, {a})"]))
    return program(*lines, f"return (v7, v{r.choice([7, 6, 6, 5, 2])})")


@pytest.mark.parametrize("first", range(0, COUNT // 3, BATCH))
def test_random_programs_with_planned_memory_and_later_writes(first, calls):
    found = [agree(random_program(seed), [X.copy()], calls) for seed in range(first, first + BATCH)]
    assert any(not called for _, called in found)
    assert 0 < sum(isinstance(result, str) for result, _ in found) < BATCH * 0.6


def test_a_correct_memory_plan_needs_no_call(calls):
    text = program(
        *(storage("s"), storage("t"), tensor("a", "s"), "cls.transpose(v0, a)"),
        *(tensor("b", "t"), "cls.subtract(a, v0, b)", "R.memory.kill_tensor(a)"),
        *(tensor("c", "s"), "cls.transpose(b, c)", "return c"),
    )
    assert agree(text, [X], calls) == ([(X.dtype, X.shape, (X - 2 * X.T).tolist())], [])


def test_simple_kernels_are_inlined_on_both_sides_of_another(calls):
    names = ["transpose", "roll", "transpose", "copy"]
    lines = [f"v{i + 1} = R.call_tir(cls.{name}, (v{i},), out_ty={TENSOR})" for i, name in enumerate(names)]
    expected = [(X.dtype, X.shape, np.roll(X, -1, 1).tolist())]
    assert agree(program(*lines, "return v4"), [X], calls) == (expected, ["roll"])


def test_two_live_tensors_in_one_storage_are_still_found(calls):
    text = program(
        *(storage("s"), tensor("a", "s"), "cls.transpose(v0, a)", tensor("b", "s"), "cls.copy(v0, b)"),
        "return (a, b)",
    )
    message, _ = agree(text, [X], calls)
    assert "overwrites a tensor that is still in use" in message and ":34:" in message


@pytest.mark.parametrize(("size", "offset"), [(60, 0), (64, 4)])
def test_a_tensor_must_still_fit_its_storage(size, offset, calls):
    text = program(storage("s", size), tensor("a", "s", offset), "cls.copy(v0, a)", "return a")
    message, _ = agree(text, [X], calls)
    assert f"within {size} bytes, found one of 64 from byte {offset}" in message and ":31:" in message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (builtin("check_tensor_info", 'v0, 3, R.dtype("float32"), "here"'), "expected rank 3"),
        (builtin("match_shape", 'v0, R.null_value(), 2, 0, 4, 0, 5, "here"'), "expected the size 5"),
        (builtin("reshape", "v0, R.shape([3, 5])", "R.Tensor"), "cannot reshape"),
    ],
)
def test_a_builtin_that_fails_does_so_at_its_call(call, message, calls):
    found, _ = agree(program(f"y = {call}", "return v0"), [X], calls)
    assert message in found and ":30:" in found


def test_a_host_function_replaces_a_builtin_that_plans_know():
    text = program(f"y = {builtin('reshape', 'v0, R.shape([4, 4])', TENSOR)}", "return y")
    main = rx.Interpreter(rx.parse(text), {"vm.builtin.reshape": lambda x, shape: -x})["main"]
    np.testing.assert_equal(main(X), -X)


@pytest.mark.parametrize("shape", [(300, 200), (1, 130, 1, 256), (3, 100, 70)])
def test_a_large_transpose_is_copied_in_blocks(shape):
    x = np.arange(math.prod(shape), dtype="float32").reshape(shape)
    for view in x.T, x[::-1].swapaxes(-1, -2), np.broadcast_to(x.T[:1], x.T.shape):
        copy = copying.copy(view)
        assert copy.flags.c_contiguous and np.array_equal(copy, view)


def test_threads_share_an_inlined_plan():
    text = program(
        f"a = R.call_tir(cls.transpose, (v0,), out_ty={TENSOR})",
        f"b = R.call_tir(cls.subtract, (a, v0), out_ty={TENSOR})",
        "return b",
    )
    main, inputs = rx.Interpreter(rx.parse(text))["main"], [X + number for number in range(200)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(main, inputs)), [x.T - 2 * x for x in inputs])
