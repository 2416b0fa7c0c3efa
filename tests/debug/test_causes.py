"""The first wrong value is found by its elements, whatever the two programs call it or leave out."""

import numpy as np
import pytest
from support.cli import function, invoke, write

import relaxscript as rx
from relaxscript.debug import Reference, judge, recording


def tensors(dtype="float32", **shapes):
    return ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items())


SQUARE = tensors(x=(16, 16), w=(16, 16), v=(16, 16))
TAIL = "p = R.matmul(y, v); q = R.tanh(p); return q"


def cause_of(a, b, params=SQUARE, **options):
    a, b = (rx.parse(side if "def " in side else function(side, params)) for side in (a, b))
    verdict = judge(a, b, **options)
    assert verdict.diagnostics[0].span is verdict.cause.step.span
    return verdict.cause


def names(cause):
    return cause.found.name, cause.expected.name


SOFTMAX = "m = R.max(x, axis=1, keepdims=True); d = x - m; e = R.exp(d); s = R.sum(e, axis=1, keepdims=True)"
CASES = {
    "renamed": ("a = x * w; y = R.sin(a)", "y0 = x + w; y = R.sin(y0)", "y0", "a"),
    "argument order": (
        "a = R.sin(x); b = a - w; y = R.exp(b)",
        "a = R.sin(x); c = w - a; y = R.exp(c)",
        "c",
        "b",
    ),
    "constant": ("a = x * 2.0; y = R.sin(a)", "b = x * 2.01; y = R.sin(b)", "b", "a"),
    "a right decomposition first": (
        "a = R.nn.softmax(x); b = a * w; y = R.sin(b)",
        f"{SOFTMAX}; f = e / s; c = f + w; y = R.sin(c)",
        "c",
        "b",
    ),
    "a right decomposition beside it": (
        "a = R.nn.softmax(x); b = R.cos(w); c = R.exp(b); y = a + c",
        f"{SOFTMAX}; k = R.sin(w); l = R.exp(k); f = e / s; y = f + l",
        "k",
        "b",
    ),
    "only A has the steps between": (
        "s = R.sigmoid(x); a = x * s; y = R.matmul(a, w)",
        "b = R.nn.gelu(x); y = R.matmul(b, w)",
        "b",
        "a",
    ),
    "reshaped": (
        "a = R.sin(x); b = R.exp(a); y = b * w",
        "f = R.flatten(x); g = R.cos(f); h = R.exp(g); k = R.reshape(h, (16, 16)); y = k * w",
        "g",
        "a",
    ),
    "transposed": (
        "a = R.sin(x); b = R.exp(a); y = b * w",
        "t = R.permute_dims(x); g = R.sin(t); h = R.square(g); k = R.permute_dims(h); y = k * w",
        "h",
        "b",
    ),
    "a wrong order of axes": (
        "a = R.reshape(x, (4, 4, 16)); t = R.permute_dims(a, [1, 0, 2]); y = R.reshape(t, (16, 16))",
        "a = R.reshape(x, (4, 16, 4)); u = R.permute_dims(a, [0, 2, 1]); y = R.reshape(u, (16, 16))",
        "u",
        "t",
    ),
    "padded": (
        "a = R.sin(x); b = R.exp(a); y = b * w",
        "t = R.nn.pad(x, [0, 0, 0, 4]); g = R.sin(t); h = R.square(g); "
        "k = R.strided_slice(h, [1], [0], [16]); y = k * w",
        "h",
        "b",
    ),
    "an item of a tuple": (
        "s = R.split(x, 2); a = R.sin(s[1]); y = R.concat((a, s[0]))",
        "s = R.split(x, 2); b = R.sin(s[0]); y = R.concat((b, s[0]))",
        "b",
        "a",
    ),
    "a difference that does no harm": (
        "a = R.negative(x); b = R.abs(a); c = R.sin(b); y = c * w",
        "a = x * 3.0; b = R.abs(x); d = R.cos(b); y = d * w",
        "d",
        "c",
    ),
    "equal-looking values": (
        "z = x - x; o = R.zeros_like(w); a = R.exp(z); b = a + o; y = b * w",
        "z = x - x; o = R.zeros_like(w); c = R.sin(z); b = c + o; y = b * w",
        "c",
        "a",
    ),
    "slightly off before it is wrong": (
        "a = x * 1.0; b = R.sin(a); c = b * w; y = R.cos(c)",
        "a = x * 1.0002; b = R.sin(a); d = b + w; y = R.cos(d)",
        "d",
        "c",
    ),
    "a condition": (
        "s = R.sum(x); c = s > s - 1.0; if c:;     y = R.sin(x); else:;     y = R.cos(x)",
        "s = R.sum(x); d = s < s - 1.0; if d:;     y = R.sin(x); else:;     y = R.cos(x)",
        "d",
        "c",
    ),
    "in a branch": (
        "s = R.sum(x); c = s > s - 1.0; if c:;     a = R.sin(x);     y = a * w; else:;     y = x",
        "s = R.sum(x); c = s > s - 1.0; if c:;     b = R.cos(x);     y = b * w; else:;     y = x",
        "b",
        "a",
    ),
    "integers": (
        'i = R.argmax(x, axis=1); j = i + R.const(0, "int64"); y = R.take(w, j, axis=0)',
        'k = R.argmin(x, axis=1); j = k + R.const(0, "int64"); y = R.take(w, j, axis=0)',
        "k",
        "i",
    ),
    "NaN": (
        "a = R.abs(x); b = R.sqrt(a); y = b * w",
        "c = R.negative(x); b = R.sqrt(c); y = b * w",
        "c",
        "a",
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("case", CASES)
def test_the_first_wrong_value(case, dtype):
    a, b, found, expected = CASES[case]
    if dtype == "float16":
        b = b.replace("2.01", "2.5")
    cause = cause_of(f"{a}; {TAIL}", f"{b}; {TAIL}", SQUARE.replace("float32", dtype))
    assert names(cause) == (found, expected) and cause.confirmed
    assert cause.found.array[cause.element] != cause.expected.array[cause.expected_element]
    assert cause.sure or case == "padded"


def test_within_a_decomposition_it_says_which_values_it_could_not_check():
    wrong = SOFTMAX.replace("R.exp(d)", "R.sigmoid(d)")
    cause = cause_of(f"y = R.nn.softmax(x); {TAIL}", f"{wrong}; y = e / s; {TAIL}")
    assert names(cause) == ("y", "y") and not cause.sure
    assert [value.name for value in cause.suspects] == ["m", "d", "e", "s"]
    found = cause.diagnostic()
    assert "the first value known to be wrong is `y`" in found.message and "`e` from `sigmoid`" in found.help


def test_a_wrong_operand_is_named():
    start = "a = R.sin(x); b = R.cos(x)"
    cause = cause_of(f"{start}; y = a * w; {TAIL}", f"{start}; y = b * w; {TAIL}")
    assert names(cause) == ("y", "y") and "B uses `b` where A uses `a`" in cause.diagnostic().help


def test_a_missing_transpose_is_named():
    cause = cause_of(f"t = R.permute_dims(x); y = R.matmul(t, w); {TAIL}", f"y = R.matmul(x, w); {TAIL}")
    assert names(cause) == ("y", "y") and "B uses `x` where A uses `t`" in cause.diagnostic().help


def test_with_a_second_fault_right_behind_the_first_it_says_that_it_guesses():
    cause = cause_of(f"a = x - w; y = R.cos(a); {TAIL}", f"b = w - x; y = R.exp(b); {TAIL}")
    assert names(cause) == ("b", "a") and not cause.sure
    assert "the first wrong value may be `b`" in cause.diagnostic().message


def test_values_past_the_limit_leave_the_verdict_and_a_note(monkeypatch):
    monkeypatch.setattr(recording, "_MOST_BYTES", 100)
    verdict = judge(*(rx.parse(function(f"y = R.{op}(x); {TAIL}", SQUARE)) for op in ("sin", "cos")))
    assert verdict.outcome == "differ" and verdict.cause is None
    assert "was not found: the values of a run are past the limit of 100" in verdict.diagnostics[-1].message


def test_a_wrong_constant_is_named():
    cause = cause_of(f"y = x * 2.0; {TAIL}", f"y = x * 3.0; {TAIL}")
    assert cause.sure and "B uses the constant 3.0 where A uses the constant 2.0" in cause.diagnostic().help


def test_a_folded_constant_is_named():
    numbers = np.linspace(0.1, 2, 16, dtype="float32")
    a = f'c = R.exp(R.const({numbers.tolist()}, "float32")); y = x * c; {TAIL}'
    b = f'y = x * R.const({np.square(numbers).tolist()}, "float32"); {TAIL}'
    assert "B uses a constant of shape (16,) where A uses `c`" in cause_of(a, b).diagnostic().help


BUFFER = 'T.Buffer((16, 16), "float32")'
PLANNED = f"""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def fused(a: {BUFFER}, b: {BUFFER}, c: {BUFFER}):
        for i, j in T.grid(16, 16):
            c[i, j] = T.sin(a[i, j] * b[i, j])

    @T.prim_func(private=True)
    def in_place(a: T.Buffer((16, 16), "float32")):
        for i, j in T.grid(16, 16):
            a[i, j] = T.exp(a[i, j])

    @R.function(private=True, pure=False)
    def helper(t: R.Tensor((16, 16), "float32")):
        Module.in_place(t)
        return t

    @R.function(pure=False)
    def main({SQUARE}):
        storage = R.memory.alloc_storage(R.shape([1024]), 0, "global", "float32")
        first = R.memory.alloc_tensor(storage, 0, R.shape([16, 16]), "float32")
        Module.fused(x, w, first)
        same = Module.helper(first)
        other = R.matmul(same, v)
        second = R.memory.alloc_tensor(storage, 0, R.shape([16, 16]), "float32")
        Module.fused(other, w, second)
        return second
"""
SOURCE = "a = x * w; b = R.sin(a); c = R.exp(b); d = R.matmul(c, v); e = d * w; f = R.sin(e); return f"
ONE_ELEMENT = "T.exp(a[i, j]) + T.Select(i == 3 and j == 5, T.float32(1), T.float32(0))"


def test_a_kernel_that_works_in_place_within_another_function():
    cause = cause_of(SOURCE, PLANNED.replace("T.exp(a[i, j])", ONE_ELEMENT))
    assert (names(cause), cause.kernel, cause.step.function) == (("t", "c"), "in_place", "helper")
    assert (cause.wrong, cause.element, cause.sure) == (1, (3, 5), True)
    [before] = cause.step.inputs
    np.testing.assert_allclose(np.exp(before.array), cause.expected.array, rtol=1e-5)


@pytest.mark.parametrize("in_memory", [2**28, 0])
def test_a_fused_kernel_whose_storage_is_reused(in_memory, monkeypatch):
    monkeypatch.setattr(recording, "_IN_MEMORY", in_memory)
    monkeypatch.setattr(recording, "_SMALL", 1)
    cause = cause_of(SOURCE, PLANNED.replace("] * b[", "] + b["))
    assert (names(cause), cause.kernel, cause.sure) == (("first", "b"), "fused", True)
    x, w = (value.array for value in cause.step.inputs)
    np.testing.assert_allclose(cause.found.array, np.sin(x + w), atol=1e-6)


def test_a_fault_in_the_function_that_prepares_the_weights():
    ty = 'R.Tensor((16, 16), "float32")'
    lifted = f"""
@I.ir_module
class Module:
    @R.function
    def main_transform_params(params: R.Tuple({ty}, {ty})):
        prepared = R.cos(params[0])
        return (prepared, params[1])

    @R.function
    def main({SQUARE}):
        y = R.matmul(x, w)
        return y * v
"""
    cause = cause_of("a = R.sin(w); y = R.matmul(x, a); return y * v", lifted)
    assert (names(cause), cause.step.function, cause.sure) == (
        ("prepared", "a"),
        "main_transform_params",
        True,
    )


def test_a_view_that_only_one_side_takes_is_no_suspect():
    ty = 'R.Tensor((16, 16), "float32")'
    view = f'R.call_pure_packed("vm.builtin.reshape", a, R.shape([16, 16]), ty_args={ty})'
    cause = cause_of(f"a = R.exp(x); y = R.sin(a); {TAIL}", f"a = R.exp(x); b = {view}; y = R.cos(b); {TAIL}")
    assert names(cause) == ("y", "y") and cause.sure


def test_a_tiled_layout_gives_the_element_on_both_sides():
    tiled = "t = R.permute_dims(R.reshape(x, (16, 4, 4)), [1, 0, 2]); m = R.maximum(t, R.const(-1.5))"
    back = "y = R.reshape(R.permute_dims(R.sin(m), [1, 0, 2]), (16, 16))"
    cause = cause_of(f"a = R.maximum(x, R.const(-2.0)); y = R.sin(a); {TAIL}", f"{tiled}; {back}; {TAIL}")
    (outer, row, inner), x = cause.element, cause.expected.inputs[0].array
    assert names(cause) == ("m", "a") and cause.expected_element == (row, 4 * outer + inner)
    assert cause.wrong == np.count_nonzero(x < -1.5)


def test_recursion_and_a_closure():
    text = f"""
@I.ir_module
class Module:
    @R.function(private=True)
    def loop(h: R.Tensor((16, 16), "float32"), n: R.Tensor((), "int64")) -> R.Tensor((16, 16), "float32"):
        if n > R.const(0, "int64"):
            inner = Module.loop(R.sin(h), n - R.const(1, "int64"))
            out = inner * h
        else:
            out = R.exp(h)
        return out

    @R.function
    def main({SQUARE}):
        @R.function
        def shifted(t: R.Tensor((16, 16), "float32")):
            moved = t + w
            return moved

        return R.tanh(shifted(Module.loop(x, R.const(3, "int64"))))
"""
    cause = cause_of(text, text.replace("inner * h", "inner + h"))
    assert (names(cause), cause.step.function, cause.step.operation) == (("out", "out"), "loop", "add")
    cause = cause_of(text, text.replace("t + w", "t - w"))
    assert names(cause) == ("moved", "moved") and [value.name for value in cause.step.inputs][1] == "w"


def test_a_faulty_kernel_that_is_called_twice_in_a_row():
    right = PLANNED.replace("Module.in_place(t)", "Module.in_place(t)\n        Module.in_place(t)")
    cause = cause_of(right, right.replace("T.exp(", "T.cos("))
    assert (cause.kernel, cause.sure, cause.step.inputs[0].name) == ("in_place", True, "first")


def test_rounding_that_grows_over_many_layers_is_not_blamed():
    def layers(last, product):
        body = [
            f"a{i} = {product.format(i)}; h{i + 1} = R.{'sin' if i != 9 else last}(a{i})" for i in range(12)
        ]
        return "; ".join(["h0 = x", *body, "return h12"])

    a, b = layers("sin", "R.matmul(h{}, w)"), layers("tanh", "R.matmul(h{} * 3.0, w) / 3.0")
    assert names(cause_of(a, b)) == ("h10", "h10")


def test_what_is_printed_and_a_result_of_another_shape():
    a, b = (function(f"a = R.{op}(x); y = a * w; R.print(y); return x", SQUARE) for op in ("sin", "cos"))
    assert names(cause_of(a, b)) == ("a", "a")
    cause = cause_of("y = R.sum(x, axis=0); return y", "y = R.sum(x); return y")
    assert cause.element is None and "A has float32 (16,), B has float32 ()" in cause.diagnostic().message


def test_it_can_be_left_for_later():
    a, b = (rx.parse(function(f"y = R.{op}(x); {TAIL}", SQUARE)) for op in ("sin", "cos"))
    verdict = Reference(a, locate=False).judge(b)
    assert verdict.cause is None and names(verdict.mismatches[0].locate()) == ("y", "y")


def test_the_command_points_into_both_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = write("a.rx", function(SOURCE, SQUARE)), write("b.rx", PLANNED.replace("] * b[", "] + b["))
    output = invoke("diff", a, b, "--run", "--random").stdout
    assert "the first wrong value is `first` from kernel `fused`, where A has `b` from `sin`" in output
    assert output.index("--> b.rx:23:9") < output.index("a.rx:4:9")


def test_a_fault_that_recurs_is_blamed_where_it_first_occurs():
    body = "a = R.sin(x); b = a + w; c = b + v; d = c + x; y = R.matmul(d, w); return y"
    assert names(cause_of(body, body.replace("+", "-"))) == ("b", "b")
