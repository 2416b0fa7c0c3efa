"""A script as its author typed it equals what TVM prints for it, and differs from other programs."""

import textwrap

import pytest

import relaxscript as rx
from relaxscript.compare import difference
from relaxscript.parser.compat.retired import inexpressible

VECTOR = 'R.Tensor((8,), "float32")'
KERNEL = """
@T.prim_func(private=True)
def k(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    B[0] = A[0]
"""


def function(body, name="main", header=""):
    signature = f'v: {VECTOR}, t: R.Tuple({VECTOR}), c: R.Tensor((), "bool"), p: T.int64'
    lines = textwrap.indent(body.replace("; ", "\n"), "    ")
    return f"@R.function(pure=False)\ndef {name}({signature}):\n{lines}\n{header}"


def assert_same(typed, dumped):
    module, other = rx.parse(typed), rx.parse(dumped)
    rx.assert_structural_equal(module, other)
    rx.assert_structural_equal(module, rx.parse(module.script()))
    assert rx.structural_hash(module) == rx.structural_hash(other)


@pytest.mark.parametrize(
    ("typed", "dumped"),
    [
        ("a: R.Any = v; return a", "a = v; return a"),
        ("a: R.Tensor = t[0]; return a", "a = t[0]; return a"),
        ("a: R.Tuple(R.Any, R.Tensor) = (v, v); return a", "a = (v, v); return a"),
        ("a: R.Any = R.const(1); return a", "a = R.const(1); return a"),
        ("a = R.print(v); return a", "R.print(v); return R.tuple()"),
        ("a = R.print(v); b = (a, v); return b", "R.print(v); b = (R.tuple(), v); return b"),
        ("return R.print(v)", "R.print(v); gv: R.Tuple; return gv"),
        (
            "if c:;  R.print(v); else:;  R.print(c); return v",
            "if c:;  R.print(v);  _ = R.tuple(); else:;  R.print(c);  _ = R.tuple(); return v",
        ),
        (
            "return R.memory.view(v, R.shape([4]))",
            "n = R.null_value(); return R.memory.view(v, R.shape([4]), n, R.tuple())",
        ),
        ("return R.memory.view(v)", "return R.memory.view(v, R.tuple(), R.tuple(), R.tuple())"),
        (
            f"a = (v,); return R.call_tir(k, a, out_ty={VECTOR})",
            f"a = (v,); return R.call_tir(k, (v,), out_ty={VECTOR})",
        ),
        (
            f"return R.call_dps_packed('f', t, out_ty={VECTOR})",
            f"a = t[0]; return R.call_dps_packed('f', (a,), out_ty={VECTOR})",
        ),
        (
            'return relax.Call(tvm.ir.Op.get("relax.call_tir"), [k, relax.Tuple([v])], sinfo_args=[v.ty])',
            f"return R.call_tir(k, (v,), out_ty={VECTOR})",
        ),
        (
            "n = T.int64(); _ = R.match_cast(p, R.Prim(value=n)); return R.shape([n])",
            "n = R.match_cast(p, T.int64); return R.shape([n])",
        ),
        (
            'return R.to_vdevice(v, tvm.ir.VDevice("llvm", 0, "global"))',
            'return R.to_vdevice(v, dst_vdevice="llvm:-1:global")',
        ),
        (
            "return R.hint_on_device(v, R.device(dev_type=2, dev_id=1))",
            "return R.hint_on_device(v, R.cuda(1))",
        ),
        (
            'a: R.Tensor((8,), "e4m3_float8") = R.astype(v, dtype="e4m3_float8"); return a',
            'return R.astype(v, "float8_e4m3fn")',
        ),
        ('return R.const("-nan", "float32")', 'return R.const(float("-nan"), "float32")'),
    ],
)
def test_a_script_equals_its_dump(typed, dumped):
    module, other = (rx.parse(function(body, header=KERNEL)) for body in (typed, dumped))
    rx.assert_structural_equal(module, other)
    rx.assert_structural_equal(module["main"], rx.parse(module.script())["main"])


def test_a_looser_annotation_on_a_call_stands():
    assert rx.parse(function("a: R.Any = R.exp(v); return a"))["main"].ret is rx.ir.ANY


def test_a_lone_function_goes_by_its_symbol():
    body = 'R.func_attr({"global_symbol": "exported"}); return main(v, t, c, p)'
    typed = function(body)
    assert_same(typed, function("return exported(v, t, c, p)", "exported"))
    assert not rx.structural_equal(rx.parse(typed), rx.parse(typed.replace("exported", "other")))


def test_an_extern_keeps_its_stated_type():
    body = f'f = R.ExternFunc("f", R.Callable(ret={VECTOR}, purity=True)); return f(v)'
    assert_same(function(body), function(body))
    assert rx.parse(function(body))["main"].ret.script() == VECTOR


def test_two_targets_of_one_device_are_two_result_types():
    text = """
@I.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("cuda"), I.vdevice({"kind": "cuda", "arch": "sm_80"})]})

    @R.function
    def main(x: R.Tensor((2,), "int8", "cuda:0")) -> R.Tensor((2,), "int8", "cuda:%d"):
        return x
"""
    assert not rx.structural_equal(rx.parse(text % 0), rx.parse(text % 1))
    assert_same(text % 1, text % 1)


@pytest.mark.parametrize(
    ("body", "place", "message"),
    [
        ("a: R.Tensor; return v", (3, 5), "expected `=` and a value for `a`"),
        ("if c:;  a = v; else:;  R.print(v); return v", (6, 6), "found `a` and a statement"),
    ],
)
def test_what_tvm_refuses_is_a_located_error(body, place, message):
    with pytest.raises(rx.Error) as caught:
        rx.parse(function(body, header=KERNEL))
    (found,) = caught.value.diagnostics
    assert (found.line, found.column) == place
    assert message in found.full_message


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (function('a = R.const([1], "int4"); return a'), 3, "a constant of int4"),
        (
            '@R.function\ndef f(x: R.Tensor(("n * 2",)), m: R.Prim(value="n")):\n    return x',
            2,
            "mentions `n` before that scalar parameter",
        ),
    ],
)
def test_what_tvm_cannot_read_is_a_warning(text, line, message):
    (found,) = inexpressible(rx.parse(text))
    assert (found.severity, found.line) == ("warning", line)
    assert message in found.message


def test_a_difference_is_placed_at_the_use_that_differs():
    text = "@T.prim_func\ndef f(A: T.Buffer((4, 4))):\n  for i, j in T.grid(4, 4):\n    A[i, j] = A[%s]\n"
    found = difference(rx.parse(text % "i, j"), rx.parse(text % "j, i"))
    assert found.left_span.start == found.right_span.start == text.index("%")


def test_an_output_without_a_dtype_is_read_and_is_a_finding_of_check():
    module = rx.parse(function("return R.call_tir(k, (v,), out_ty=R.Tensor((8,)))", header=KERNEL))
    (found,) = [each for each in rx.check(module) if each.code == "bad-type"]
    assert (found.line, found.column) == (3, 12)
    assert found.message == "R.call_tir can never run: its output R.Tensor((8,)) has no dtype"


def test_a_type_variable_gives_each_local_function_a_dimension_of_its_own():
    local = "@R.function; def {}(y: R.Tensor(({},))):;     return y; "
    quoted = local.format("f", '"n"') + local.format("g", '"n"')
    declared = 'n = TypeVar("n"); ' + local.format("f", "n") + local.format("g", "n")
    assert_same(function(quoted + "return (f, g)"), function(declared + "return (f, g)"))


@pytest.mark.parametrize("listed", ["", 'I.vdevice("cuda", 1)', 'I.vdevice("cuda")'])
def test_a_device_that_the_module_does_not_list_is_added_once(listed):
    move = 'R.to_vdevice(v, I.vdevice("cuda"))'
    main = textwrap.indent(function(f"return ({move}, {move})"), "    ")
    module = rx.parse(f'@I.ir_module\nclass M:\n    I.module_global_infos({{"vdevice": [{listed}]}})\n{main}')
    assert [device.vdevice_id for device in module.global_infos["vdevice"]] == [1] * ("1" in listed) + [0]
    rx.assert_structural_equal(module, rx.parse(module.script()))
