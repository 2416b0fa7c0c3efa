"""A bound function gives what the function would, for the arrays as they were when they were bound."""

import gc
import os
import textwrap
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter import events
from relaxscript.interpreter.inputs import gather, stored_arrays
from relaxscript.interpreter.vm import snapshots
from relaxscript.interpreter.vm.code import Do

T = 'R.Tensor((2, 2), "float32")'
B = 'T.Buffer((2, 2), "float32")'
MODULE = f"""
@I.ir_module
class Module:
    @T.prim_func
    def double(A: {B}, B: {B}):
        for i, j in T.grid(2, 2):
            B[i, j] = A[i, j] * T.float32(2)

    @T.prim_func
    def first_row(A: {B}, B: {B}):
        for j in range(2):
            B[0, j] = A[0, j]

    @T.prim_func
    def increment(A: {B}):
        A[0, 0] = A[0, 0] + T.float32(1)

    @R.function
    def doubled(w: {T}) -> {T}:
        return R.call_tir(Module.double, (w,), {T})

    @R.function
    def layer(x: {T}, w: {T}) -> {T}:
        return R.matmul(x, Module.doubled(w))

    @R.function
    def repeat(x: {T}, w: {T}, n: R.Tensor((), "int32")) -> {T}:
        if R.greater(n, R.const(0, "int32")):
            y = Module.repeat(Module.layer(x, w), x, R.subtract(n, R.const(1, "int32")))
        else:
            y = x
        return y

    @R.function(pure=False)
    def main(x: {T}, w: {T}, v: {T}):
{{}}
"""
LINEAR = """
@R.function
def main(
    x: R.Tensor(("m", "k"), "float32"), w: R.Tensor(("n", "k"), "float32"), b: R.Tensor(("n",), "float32")
):
    return R.add(R.matmul(x, R.permute_dims(w)), b)
"""
DOUBLED = f"R.call_tir(Module.double, (w,), {T})"
POSITIVE = 'R.greater(R.sum({}), R.const(0, "float32"))'


def increment(array):
    array[0, 0] += 1
    return array


def function(body, **options):
    module = rx.parse(MODULE.format(textwrap.indent(body.replace("; ", "\n"), " " * 8)))
    return rx.Interpreter(module, {"increment": increment, "same": lambda a: a}, **options)["main"]


def inputs():
    return {name: np.array([[1, 2], [3, 4]], "float32") + i for i, name in enumerate("xwv")}


def ones(*shape):
    return np.ones(shape, "float32")


def linear():
    return rx.Interpreter(rx.parse(LINEAR))["main"]


def kernels_run(call):
    names = []

    def note(kernel, args, outputs):
        names.append(kernel.function.name)
        return kernel.compiled.call(args, outputs)

    token = events.interceptor.set(note)
    try:
        call()
    finally:
        events.interceptor.reset(token)
    return names


def ops_left(bound):
    return [each.detail.call.op.name for each in bound.target.code.instructions if each.do is Do.CALL]


def failure(call, *args, **keywords):
    with pytest.raises(rx.Error) as caught:
        call(*args, **keywords)
    found = caught.value.diagnostics[0]
    return found.code, found.message, found.span.source.position(found.span.start)[0]


STORAGE = 's = R.vm.alloc_storage(R.shape([{}]), 0, R.dtype("uint8"), R.str("global"))'
IN_STORAGE = 'R.vm.alloc_tensor(s, 0, R.shape([2, 2]), R.dtype("float32"), 0)'
ALLOCATED = 'R.builtin.alloc_tensor(R.shape([2, 2]), "float32", 0)'
ONCE = [
    f"a = {ALLOCATED}; Module.double(w, a); b = {ALLOCATED}; Module.double(a, b); return R.add(x, b)",
    f"{STORAGE.format(16)}; a = {IN_STORAGE}; Module.double(w, a); y = R.add(x, a); R.vm.kill_object(a); "
    f"b = {IN_STORAGE}; Module.double(v, b); return R.add(y, b)",
    f"return R.matmul(x, R.permute_dims({DOUBLED}))",
    f"d = {DOUBLED}; return (w, d, d, R.permute_dims(d), R.reshape(w, (4,)), x)",
    "t = (x, w); return Module.layer(t[0], t[1])",
    "return Module.layer(Module.layer(x, w), v)",
    "return R.add(x, Module.layer(w, v))",
    f"if {POSITIVE.format('x')}:;     y = R.add(x, {DOUBLED}); else:;     y = w; return R.exp(y)",
    f"if {POSITIVE.format('R.negative(w)')}:;     y = x; else:;     y = {DOUBLED}; return R.add(y, y)",
    f'return R.add(x, R.call_pure_packed("same", {DOUBLED}, ty_args={T}))',
    f'n = T.int64(); d = R.match_cast({DOUBLED}, R.Tensor((n, 2), "float32")); return R.reshape(d, (n * 2,))',
    f"d = {DOUBLED}; @R.function; def inner(a: {T}) -> {T}:;     return R.add(a, d); return inner(x)",
]
EACH_CALL = [
    f"a = {ALLOCATED}; Module.double(w, a); y = R.add(x, a); Module.increment(a); return R.add(y, a)",
    f"y = R.call_tir_inplace(Module.increment, (w,), [0], {T}); return (y, R.exp(w), v)",
    f"d = {DOUBLED}; return R.call_tir_inplace(Module.increment, (d,), [0], {T})",
    "a = R.exp(w); Module.increment(w); return (a, R.exp(w))",
    "d = Module.doubled(w); Module.increment(d); return d",
    "t = R.permute_dims(w); Module.increment(t); return (t, w)",
    'a = R.exp(w); R.call_packed("increment", w); return (a, R.exp(w))',
    f'return R.call_inplace_packed("increment", R.exp(w), inplace_indices=[0], ty_args={T})',
    f'a = R.call_pure_packed("same", w, ty_args={T}); Module.increment(a); return w',
    "a = R.memory.view(w); Module.increment(a); return w",
    f"if {POSITIVE.format('x')}:;     y = w; else:;     y = v; Module.increment(y); return (w, v)",
    'o = R.builtin.alloc_tensor(R.shape([2, 2]), "float32", 0); Module.double(w, o); return o',
    'return Module.repeat(x, w, R.const(3, "int32"))',
    "c = R.make_closure(Module.layer, (w,)); return R.invoke_closure(c, (x,), ty_args=" + T + ")",
    f"return R.strided_slice(R.call_tir(Module.first_row, (w,), {T}), [0], [0], [1])",
]


@pytest.mark.parametrize("body", ONCE + EACH_CALL)
@pytest.mark.parametrize("steps", [["w"], ["wv"], ["v", "w"], ["x", "", "wv"]])
def test_each_call_is_as_the_first_unbound_one(body, steps):
    bound = function(body)
    expected, given = bound(**inputs()), inputs()
    for names in steps:
        bound = bound.bind(**{name: given[name] for name in names})
    for name in "".join(steps):
        assert np.array_equal(given[name], inputs()[name])
        given.pop(name)[...] = -9
    for _ in range(2):
        result = bound(*(inputs()[name] for name in given))
        np.testing.assert_equal(result, expected)
        for array in result if type(result) is tuple else [result]:
            array[...] = -7


@pytest.mark.parametrize("body", ONCE)
def test_what_depends_only_on_bound_inputs_is_not_computed_again(body):
    main, given = function(body), inputs()
    bound = main.bind(w=given["w"]).bind(v=given["v"])
    assert "double" in kernels_run(lambda: main(**given))
    assert kernels_run(lambda: bound(given["x"])) == []


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_that_bound_inputs_rule_out_is_not_computed(sign):
    inner = f"if {POSITIVE.format('x')}:;         y = {DOUBLED};     else:;         y = x"
    after = f"if {POSITIVE.format('y')}:;     z = y; else:;     z = w; return z"
    main = function(f"if {POSITIVE.format('v')}:;     {inner}; else:;     y = R.negative(x); {after}")
    x, w, v = inputs().values()
    assert kernels_run(lambda: main.bind(w=w, v=sign * v)) == ["double"] * (sign > 0)
    with events.recording() as expected:
        result = main(x, w, sign * v)
    with events.recording() as found:
        assert np.array_equal(main.bind(v=sign * v).bind(w=w)(x), result)
    assert found.branches == expected.branches


def test_a_read_only_view_of_an_array_that_changes_is_copied_too():
    w, b = ones(4, 3), ones(4)
    bound = linear().bind(w=np.broadcast_to(w, w.shape), b=np.broadcast_to(b[:1], 4))
    w[...], b[...] = 5, 5
    assert bound(ones(2, 3)).tolist() == [[4] * 4] * 2


def test_effects_happen_in_each_call_and_not_in_bind(capsys):
    bound = function('R.print(R.sum(w), format="{}"); return x').bind(**inputs())
    assert capsys.readouterr().out == ""
    bound(), bound()
    assert capsys.readouterr().out == "14.0\n" * 2


def test_a_fault_is_reported_by_the_calls_that_reach_it():
    taken = 'R.take(w, R.astype(R.sum(v, axis=0), "int32"), axis=0)'
    main = function(f"if {POSITIVE.format('x')}:;     y = {taken}; else:;     y = x; return y")
    x, w, v = inputs().values()
    bound = main.bind(w=w, v=v)
    assert np.array_equal(bound(-x), -x)
    assert failure(bound, x) == failure(main, x, w, v)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (f"a = R.call_tir(Module.first_row, (w,), {T})", "undefined-value"),
        (f"a = {ALLOCATED}; Module.first_row(w, a)", "undefined-value"),
        (
            f"{STORAGE.format(16)}; a = {IN_STORAGE}; Module.double(w, a); "
            f"b = {IN_STORAGE}; Module.double(v, b)",
            "undefined-value",
        ),
        (f"{STORAGE.format(12)}; a = {IN_STORAGE}; Module.double(w, a)", "out-of-bounds"),
    ],
)
def test_an_undefined_value_or_a_wrong_memory_plan_is_reported_by_each_call(body, code):
    main = function(f"{body}; return R.add(x, a)")
    bound, expected = main.bind(**inputs()), failure(main, **inputs())
    assert expected[0] == code
    assert failure(bound) == failure(bound) == expected


def test_a_callback_sees_every_binding_in_each_call():
    seen = []
    main = function(ONCE[3], callback=lambda binding, value, _: seen.append((binding, value.tolist())))
    main(**inputs())
    expected, bound = seen.copy(), main.bind(w=inputs()["w"], v=inputs()["v"])
    bound(inputs()["x"])
    assert seen == expected * 2


def test_sizes_of_the_other_inputs_may_differ_from_call_to_call_and_between_threads():
    bound = linear().bind(w=ones(4, 3), b=ones(4))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda m: bound(x=m * ones(m, 3)).tolist(), range(50)))
    assert results == [[[3 * m + 1] * 4] * m for m in range(50)]


def test_a_size_that_only_an_unbound_input_defines_is_checked_in_the_call():
    text = """
@R.function
def main(w: R.Tensor(("n + 1",), "float32"), x: R.Tensor(("n",), "float32")):
    return R.concat((R.exp(w), x))
"""
    bound = rx.Interpreter(rx.parse(text))["main"].bind(w=np.zeros(3, "float32"))
    assert bound(ones(2)).tolist() == [1] * 5
    assert failure(bound, ones(3))[0] == "shape-mismatch"


def test_mistakes_are_named():
    main = linear()
    bound = main.bind(w=ones(4, 3))
    assert failure(main.bind, W=ones(4, 3)) == ("unknown-input", "`main` has no input `W`", 3)
    again = "bad-argument", "the input `w` of `main` is already bound", 3
    assert failure(bound.bind, w=ones(4, 3)) == failure(bound, ones(1, 3), ones(4), w=ones(4, 3)) == again
    assert failure(bound, ones(1, 3), ones(4, 3), ones(4))[1] == "`main` takes 2 inputs, found 3"
    assert "missing the input `b`" in failure(bound, ones(1, 3))[1]
    assert failure(main.bind, w=np.ones((4, 3)))[::2] == ("dtype-mismatch", 4)
    assert failure(main.bind, w="weights.npy")[::2] == ("type-mismatch", 4)
    blamed = "(with n = 4 from the input `w`) for the input `b`"
    assert blamed in failure(main.bind, w=ones(4, 3), b=ones(5))[1]
    assert blamed in failure(bound.bind, b=ones(5))[1]
    assert "k = 3 from the input `w`) for the input `x`" in failure(bound, ones(1, 2), ones(4))[1]


def test_a_kernel_can_have_its_inputs_bound_and_not_its_outputs():
    double, w, out = (
        rx.Interpreter(rx.parse(MODULE.format("        return x")))["double"],
        ones(2, 2),
        ones(2, 2),
    )
    bound = double.bind(A=w)
    w[...] = 5
    bound(out)
    assert out.tolist() == [[2, 2], [2, 2]]
    assert failure(double.bind, B=out) == ("bad-argument", "`double` writes to `B`, so it cannot be bound", 5)
    assert failure(double.bind, A=ones(3))[::2] == ("shape-mismatch", 5)


def test_a_kernel_with_vectors_and_scalars_can_be_bound():
    text = """
@I.ir_module
class Module:
    @T.prim_func
    def shift(A: T.Buffer((1,), "float32x4"), by: T.float32, B: T.Buffer((1,), "float32x4")):
        B[0] = A[0] + T.Broadcast(by, 4)
"""
    out = ones(1, 4)
    rx.Interpreter(rx.parse(text))["shift"].bind(A=ones(1, 4), by=2)(out)
    assert out.tolist() == [[3] * 4]


def convolution(dtype="float32", layouts=("NCHW", "OIHW"), groups=1, bias="", axis=None, also="", norm=""):
    sizes = {"N": 2, "C": 4, "O": 4, "I": 4 // groups, "H": 4, "W": 4}
    data, kernel = layouts
    shapes = {"x": [sizes[a] + 3 * (a in "HW") for a in data], "w": [sizes[a] for a in kernel]}
    shapes |= {"b": [sizes[a] if a in bias else 1 for a in data]} | {
        name: [4] for name in ("g", "h", "mean", "var")
    }
    module = rx.parse(f"""
@R.function
def main({", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items())}):
    c = R.nn.conv2d(x, w, groups={groups}, data_layout="{data}", kernel_layout="{kernel}")
    n = R.nn.batch_norm({"R.add(b, c)" if bias else "c"}, g, h, mean, var,
                        axis={data.index("C") if axis is None else axis}, {norm or "training=False"})
    return (n[0], n[1], n[2], {also})
""")
    return rx.Interpreter(module)["main"], gather(module, random=True)


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ({}, True),
        ({"bias": "C"}, True),
        ({"layouts": ("NHWC", "HWIO"), "bias": "C", "axis": -1}, True),
        ({"layouts": ("NHWC", "OHWI"), "groups": 2}, True),
        ({"bias": "NC"}, True),
        ({"layouts": ("NHWC", "HWIO"), "bias": "HWC"}, True),
        ({"groups": 4, "dtype": "float64"}, True),
        ({"norm": "training=False, center=False, scale=False"}, True),
        ({"norm": "training=True"}, False),
        ({"axis": 2}, False),
        ({"also": "c"}, False),
        ({"also": "c", "bias": "C"}, False),
        ({"dtype": "float16"}, False),
    ],
)
def test_a_batch_norm_is_folded_into_its_convolution(options, folds):
    main, given = convolution(**options)
    x = given.pop("x")
    for bound in (
        main.bind(**given),
        main.bind(w=given["w"]).bind(**{k: given[k] for k in given.keys() - "w"}),
    ):
        assert ("nn.batch_norm" not in ops_left(bound)) == folds
        for found, expected in zip(bound(x), main(x, **given), strict=True):
            np.testing.assert_allclose(
                found, expected, rtol=2e-3 if x.dtype == "float16" else 1e-5, atol=1e-5
            )


def test_a_batch_norm_that_divides_by_zero_gives_the_same_infinities():
    main, given = convolution(norm="training=False, epsilon=0.0")
    given["var"][0], given["mean"][0] = 0, -1
    np.testing.assert_allclose(
        main.bind(w=given["w"], var=given["var"]).bind(
            **{name: given[name] for name in ("b", "g", "h", "mean")}
        )(given["x"])[0],
        main(**given)[0],
        atol=1e-5,
    )


def held_by(make):
    """What a call gives, and the bytes that it leaves allocated."""
    gc.collect()
    tracemalloc.start()
    try:
        made = make()
        gc.collect()
        return made, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_only_what_calls_need_is_kept_and_equal_weights_are_kept_once():
    main, w = linear(), np.random.default_rng(0).random((1024, 1024), "float32")
    main.bind(w=ones(1024, 512))
    first, size = held_by(lambda: main.bind(w=w))
    second, more = held_by(lambda: main.bind(w=w.copy()))
    assert w.nbytes < size < 1.1 * w.nbytes
    assert more < 0.1 * w.nbytes
    w[1, 1] += 1024
    third = main.bind(w=w)
    sums = [bound(ones(1, 1024), ones(1024))[0, 1] for bound in (first, second, third)]
    assert sums == pytest.approx([sums[0], sums[0], sums[0] + 1024])


def test_the_originals_are_let_go_and_the_copies_end_with_the_function():
    main, w = linear(), ones(1024, 1024)
    bound, original = main.bind(w=w), weakref.ref(w)
    del w
    assert original() is None
    assert bound(ones(1, 1024), ones(1024))[0, 0] == 1025
    _, size = held_by(lambda: main.bind(w=2 * ones(1024, 1024))(ones(1, 1024), ones(1024)))
    assert size < 2**20


def test_what_would_not_fit_is_left_to_each_call(monkeypatch):
    text = """
@R.function
def main(x: R.Tensor((1, 1024), "float32"), w: R.Tensor((1024, 1024), "int8")):
    return R.matmul(x, R.astype(w, "float32"))
"""
    main, w = rx.Interpreter(rx.parse(text))["main"], np.ones((1024, 1024), "int8")
    assert ops_left(main.bind(w=w)) == ["matmul"]
    monkeypatch.setattr(snapshots, "free_memory", lambda: 4 * w.nbytes)
    bound = main.bind(w=w)
    assert ops_left(bound) == ["astype", "matmul"]
    assert bound(ones(1, 1024)).tolist() == [[1024] * 1024]
    monkeypatch.setattr(snapshots, "free_memory", lambda: 0)
    assert failure(main.bind, w=2 * w)[::2] == ("out-of-memory", 3)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    from safetensors.numpy import save_file

    monkeypatch.setattr(snapshots, "LARGE_FILE", stored_arrays.MAPPED_BYTES)
    path = tmp_path / "weights.safetensors"
    save_file({"w": ones(2**20, 1), "b": ones(2**20)}, path)
    return path


def test_a_large_file_is_not_copied_and_later_writes_to_its_arrays_are_not_seen(mapped):
    main, weights = linear(), rx.load_weights(mapped)
    main.bind(w=ones(1, 1))
    bound, size = held_by(lambda: main.bind(**weights))
    assert size < 2**20
    weights["b"][-1] = 5
    assert bound(ones(1, 1))[0, -1] == 2
    assert main.bind(**weights)(ones(1, 1))[0, -1] == 6


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let a mapped file change")
def test_a_large_file_may_be_replaced_and_is_refused_once_it_is_overwritten(mapped):
    bound = linear().bind(**rx.load_weights(mapped))
    moved = mapped.rename(mapped.with_suffix(".old"))
    mapped.write_bytes(b"")
    assert bound(ones(1, 1))[0, -1] == 2
    moved.write_bytes(b"")
    with pytest.raises(rx.Error, match=r"weights\.safetensors was overwritten after its weights were bound"):
        bound(ones(1, 1))
