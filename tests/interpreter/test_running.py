import numpy as np
import pytest

import relaxscript as rx

V = 'R.Tensor(("n",), "float32")'
X = np.array([1, -2, 3], "float32")
COUNTDOWN = """
@I.ir_module
class Module:
    @R.function
    def main(i: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
        done = R.equal(i, R.const(0))
        if done:
            total = i
        else:
            total = R.add(Module.main(R.subtract(i, R.const(1))), i)
        return total
"""


def module(*lines, params=f"x: {V}"):
    return rx.parse(f"@R.function(pure=False)\ndef main({params}):\n" + "".join(f"    {x}\n" for x in lines))


def failure(function, *args, **keywords):
    with pytest.raises(rx.Error) as caught:
        function(*args, **keywords)
    (found,) = caught.value.diagnostics
    return found


@pytest.mark.parametrize(
    ("args", "keywords", "code", "message"),
    [
        ((X,), {}, "missing-input", "`y`"),
        ((X, X, X), {}, "bad-argument", "takes 2 inputs"),
        ((X,), {"x": X}, "bad-argument", "twice"),
        ((X,), {"z": X}, "unknown-input", "`z`"),
        ((X, X[:2]), {}, "shape-mismatch", "n = 3 from the input `x`"),
        ((X, X.astype("float64")), {}, "dtype-mismatch", "the input `y`"),
        ((X, "text"), {}, "type-mismatch", "the input `y`"),
    ],
)
def test_inputs_are_checked(args, keywords, code, message):
    found = failure(
        rx.Interpreter(module("return x + y", params=f"x: {V}, y: {V}"))["main"], *args, **keywords
    )
    assert (found.code, found.line) == (code, 2)
    assert message in found.message


@pytest.mark.parametrize("x", [X[::-1], X.astype(">f4"), np.broadcast_to(X[:1], (5,)), [1.0, 2.0]])
def test_any_array_will_do(x):
    assert rx.run(module("return x + x"), "main", x=x).tolist() == [2 * item for item in x]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["a = x + x", "b = a * a", "return a + b"], 2 * X + 4 * X * X),
        (["a = x + x", "v = R.flip(a, 0)", "b = a * a", "return b + v"], 4 * X * X + 2 * X[::-1]),
        (["a = x + x", "t = (a, x)", "b = a * a", "return b + t[0]"], 4 * X * X + 2 * X),
        (["a = R.broadcast_to(R.sum(x), R.shape_of(x))", "b = R.match_cast(a, x.ty)", "return b + x"], X + 2),
        (
            ["a = x + x", "r = R.reshape(a, (1, -1))", "b = r * r", "return R.flatten(b) + a"],
            4 * X * X + 2 * X,
        ),
    ],
)
def test_only_dead_buffers_are_overwritten(lines, expected):
    main, x = rx.Interpreter(module(*lines))["main"], X.copy()
    for _ in range(2):
        assert main(x).tolist() == expected.tolist()
    assert x.tolist() == X.tolist()


def test_results_are_the_callers_own():
    main = rx.Interpreter(module("a = x + x", "return (x, a, a, R.const([1.0]))"))["main"]
    arrays = [X, *main(X), *main(X)]
    assert all(array.flags.writeable for array in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_shapes_that_depend_on_data():
    lines = ["m = T.int64()", 'u = R.match_cast(R.unique(x), R.Tensor((m,), "float32"))']
    main = rx.Interpreter(module(*lines, "return (u + u, R.shape([m * 2]))"))["main"]
    for x, distinct in (X, 3), (abs(X) // 2, 2), (X, 3):
        doubled, shape = main(x)
        assert (doubled.tolist(), shape) == ((2 * np.unique(x)).tolist(), (2 * distinct,))


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ('y = R.match_cast(x, R.Tensor((2,), "float32"))', "shape-mismatch", "R.match_cast"),
        ('y: R.Tensor((2,), "float32") = R.unique(x)', "shape-mismatch", "`y`"),
        ('y = R.zeros((2**25, 2**25), "float32")', "out-of-memory", "bytes"),
        ('y = metadata["relax.expr.Constant"][0]', "omitted-constant", "show_meta=True"),
        ('y = R.call_packed("absent", x)', "missing-extern", '"absent"'),
        ('y = R.call_packed("vm.builtin.copy", x, ty_args=R.Shape)', "type-mismatch", "R.call_packed"),
        ('y = R.assert_op(R.const(False), [x], "bad {}")', "assertion-failed", "bad [ 1. -2.  3.]"),
        ("y = R.ccl.allreduce(x)", "cannot-run", "workers"),
    ],
)
def test_faults_are_at_their_binding(line, code, message):
    found = failure(rx.run, module(line, "return y"), "main", X)
    assert (found.code, found.line) == (code, 3)
    assert message in found.full_message


def test_recursion_is_deep_but_not_endless():
    main = rx.Interpreter(rx.parse(COUNTDOWN))["main"]
    assert main(np.int32(5000)) == 5000 * 5001 // 2
    assert failure(main, np.int32(-1)).code == "limit"


def test_local_functions_capture():
    inner = ["@R.function", f"def shift(y: {V}) -> {V}:", "    return y + a"]
    assert rx.run(module("a = x * x", *inner, "return shift(a + a)"), "main", X).tolist() == [3, 12, 27]


def test_the_callback_sees_values_that_stay_as_they_were():
    seen = []
    program = module("a = x + x", "b = a * a", "return b")
    rx.Interpreter(program, callback=lambda binding, value, _: seen.append((binding.var.name, value)))[
        "main"
    ](X)
    assert [(name, value.tolist()) for name, value in seen] == [("a", [2, -4, 6]), ("b", [4, 16, 36])]
