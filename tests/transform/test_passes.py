import numpy as np
import pytest
from support.cli import function, invoke

import relaxscript as rx
from relaxscript import transform
from relaxscript.testing.round_trip import proven_text

X = np.array([1, -2, 3], "float32")
VECTOR = 'R.Tensor((3,), "float32")'
ONES = 'R.ones((3,), "float32")'
KERNELS = f"""\
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def bump(a: T.Buffer((3,), "float32")):
        for i in range(3):
            a[i] = a[i] + T.float32(1)

    @T.prim_func(private=True)
    def twice(a: T.Buffer((3,), "float32"), b: T.Buffer((3,), "float32")):
        for i in range(3):
            b[i] = a[i] * T.float32(2)

    @T.prim_func
    def public(a: T.Buffer((3,), "float32")):
        a[0] = T.float32(0)

    @R.function(private=True)
    def bumped(x: {VECTOR}) -> {VECTOR}:
        return R.call_tir_inplace(Module.bump, (x,), [0], {VECTOR})

    @R.function(private=True)
    def doubled(x: {VECTOR}) -> {VECTOR}:
        return R.call_tir(Module.twice, (x,), {VECTOR})

    @R.function(pure=False)
    def main(x: {VECTOR}):
        cls = Module
"""


def with_kernels(body):
    return rx.parse(KERNELS + "".join(f"        {line}\n" for line in body.split("; ")))


def transformed(module, name):
    """The pass's result as it is read back, once that has given the same values."""
    result = rx.parse(proven_text(transform.apply(module, name)))
    np.testing.assert_allclose(rx.run(result, "main", X.copy()), rx.run(module, "main", X.copy()), rtol=1e-6)
    return result


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = R.exp(x); b = R.abs(a); return x", "return x"),
        ("with R.dataflow():;   a = R.exp(x);   R.output(a); return x", "return x"),
        (
            "with R.dataflow():;   a = -x;   b = R.abs(a);   R.output(a, b); c = a + b; return a",
            "with R.dataflow():;   a = -x;   R.output(a); return a",
        ),
        ("if R.const(True):;   r = R.exp(x); else:;   r = x; return x", "return x"),
        (
            "if R.const(True):;   a = -x;   r = R.exp(x); else:;   r = x; return r",
            "if R.const(True):;   r = R.exp(x); else:;   r = x; return r",
        ),
        (f"a = -x; @R.function; def f(p: {VECTOR}) -> {VECTOR}:;   return f(a); return x", "return x"),
        (f"a = R.match_cast(x, {VECTOR}); return x", "return x"),
        ("a = R.exp(x); R.print(a); return x", None),
        ("if R.const(True):;   R.print(x);   r = x; else:;   r = x; return x", None),
        (f"a = R.unique(x); b = R.match_cast(a, {VECTOR}); return x", None),
        ('n = T.int64(); a = R.match_cast(x, R.Tensor((n,))); return R.ones((n,), "int8")', None),
    ],
)
def test_dead_code(before, after):
    result = transformed(rx.parse(function(before)), "dead-code")
    rx.assert_structural_equal(result, rx.parse(function(after or before)))


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("a = cls.doubled(x); return x", ""),
        ("return cls.doubled(x)", "twice doubled"),
        ("y = -x; a = cls.bumped(y); return y", "bump bumped"),
        (f"y = -x; a = R.call_tir_inplace(cls.bump, (y,), [0], {VECTOR}); return y", "bump"),
    ],
)
def test_dead_functions(body, kept):
    assert set(transformed(with_kernels(body), "dead-code")) == {"main", "public", *kept.split()}


def test_a_lone_private_function_stays():
    text = function("return x").replace("pure=False", "private=True").replace("main", "f")
    assert list(transform.dead_code(rx.parse(text))) == ["f"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"a = {ONES}; b = a + a; return x * b", "b = R.const([2.0, 2.0, 2.0]); return x * b"),
        (
            "p = R.split(R.const([1.0, 2.0]), 2); q = p; b = q[1]; return x * b",
            "b = R.const([2.0]); return x * b",
        ),
        ("s = R.shape_of(x); b = R.shape_to_tensor(s); return b", "b = R.const([3], 'int64'); return b"),
        (
            f"a = R.unique(R.const([3.0, 1.0, 2.0])); b = R.match_cast(a, {VECTOR}); return x * b",
            "b = R.const([1.0, 2.0, 3.0]); return x * b",
        ),
        (
            "if R.const(True):;   r = R.exp(R.const([0.0])); else:;   r = R.sum(x, 0, True); return r",
            "if R.const(True):;   r = R.const([1.0]); else:;   r = R.sum(x, 0, True); return r",
        ),
        ('return R.ones((2000,), "float32")', None),
        ("R.print(R.const(1)); return x", None),
        ("a = R.nn.dropout(R.const([1.0])); return a[0]", None),
        ("a = R.builtin.stop_lift_params(R.const([1.0])); return a", None),
    ],
)
def test_fold_constants(before, after):
    result = transformed(rx.parse(function(before)), "fold-constants")
    rx.assert_structural_equal(result, rx.parse(function(after or before)))


@pytest.mark.parametrize(
    "body",
    [
        "return R.divide(R.const(1), R.const(0))",
        "return R.take(R.const([1.0]), R.const([5]), axis=0)",
        'return R.exp(metadata["relax.expr.Constant"][0])',
        f'return R.call_pure_packed("f", R.const(1), ty_args={VECTOR})',
        'return R.zeros((1000000, 1000000), "float32")',
    ],
)
def test_what_cannot_be_computed_is_left(body):
    module = rx.parse(function(body))
    assert transform.fold_constants(module).script() == module.script()


def test_folds_do_not_compound():
    doubling = "; c = R.concat((a, b)); b = R.concat((b, a)); a = c" * 12
    module = rx.parse(function(f"a = R.const([1.0]); b = R.const([2.0]){doubling}; return a"))
    assert transformed(module, "fold-constants").script().count("R.concat") >= 4


@pytest.mark.parametrize(
    ("body", "folded"),
    [
        (f"a = {ONES}; b = R.call_tir(cls.twice, (a,), {VECTOR}); return b", True),
        (f"a = {ONES}; b = R.call_tir_inplace(cls.bump, (a,), [0], {VECTOR}); return a + a", False),
        (f"a = {ONES}; t = (a, x); b = cls.bumped(t[0]); return a + a", False),
    ],
)
def test_kernels_fold_unless_they_write_in_place(body, folded):
    assert ("R.ones" not in transformed(with_kernels(body), "fold-constants").script()) == folded


@pytest.mark.parametrize("name", ["dead-code", "fold-constants", "convert-layout=NHWC"])
def test_a_pass_takes_a_function_and_keeps_comments(name):
    main = rx.parse(function(f'"Doc."; a = {ONES}  # one; b = -a  # two; c = -x  # three; return b'))["main"]
    result = transform.apply(main, name)
    assert isinstance(result, rx.Function)
    assert all(words in result.script() for words in ('"Doc."', "# one", "# two", "# three"))


def test_the_command_applies_passes_in_order(tmp_path):
    text = function(f"a = {ONES}; b = a + a; c = R.exp(x); return b")
    passes = "--pass", "fold-constants", "--pass", "dead-code"
    result = invoke("transform", "-", *passes, "--no-types", stdin=text)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[2:] == ['    b = R.const([2.0, 2.0, 2.0], "float32")', "    return b"]
    assert invoke("transform", "-", *passes, "-o", tmp_path / "out.rx", stdin=text).stdout == ""
    rx.assert_structural_equal(rx.load(tmp_path / "out.rx"), rx.parse(result.stdout))


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "Missing option '--pass'"),
        (["-p", "dead_code"], "did you mean `dead-code`?"),
        (["-p", "dead-code=1"], "takes no argument"),
        (["-p", "convert-layout"], "needs a layout, as in convert-layout=NHWC"),
        (["-p", "convert-layout=NHHC"], "expected an order of NCW, NCHW or NCDHW"),
        (["-p", "convert-layout=NHWC,HWC"], "expected an order of OIHW for weights"),
    ],
)
def test_the_command_refuses_misuse(args, words):
    result = invoke("transform", "-", *args, stdin=function("return x"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_the_command_reports_a_bad_script_and_spares_its_input(tmp_path):
    result = invoke("transform", "-", "-p", "dead-code", stdin=function("return y"))
    assert result.exit_code == 1
    assert "<stdin>:3:12" in result.stderr
    path = tmp_path / "a.rx"
    path.write_text(function("return x"))
    assert "would overwrite the input" in invoke("transform", path, "-p", "dead-code", "-o", path).stderr
    assert path.read_text() == function("return x")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_kernel_can_be_replaced_by_one_with_the_same_signature(dtype):
    text = f"""
@T.prim_func
def fill(a: T.handle, b: T.handle):
    n = T.{dtype}()
    A = T.match_buffer(a, (n,), "int32")
    B = T.match_buffer(b, (n + 1,), "int32")
    B[0] = 1

@R.function
def main(x: R.Tensor((1,), "int32")):
    return R.call_tir(fill, (x,), R.Tensor((2,), "int32"))
"""
    module, other = rx.parse(text), rx.parse(text.replace("B[0] = 1", "B[0] = 1\n    B[1] = 2"))
    rx.assert_structural_equal(transform.with_function(module, rx.parse(text)["fill"]), module)
    assert rx.run(transform.with_function(module, other["fill"]), "main", [0]).tolist() == [1, 2]
    wider = rx.parse(text.replace("n + 1", "n + 2").replace("(2,)", "(3,)"))["fill"]
    with pytest.raises(rx.Error, match="`main` uses `fill` as"):
        transform.with_function(module, wider)
