"""What people type, and what older releases printed, against the plain way to say the same."""

import textwrap

import pytest

import relaxscript as rx
from relaxscript.printer import script

SIGNATURE = 'x: R.Tensor((2, 4), "float32"), w: R.Tensor((4,), "float32"), t: R.Tuple(R.Tensor, R.Shape)'


def function(body, signature=SIGNATURE, header=""):
    lines = textwrap.indent(body.replace("; ", "\n"), "    ")
    return f"{header}\n@R.function(pure=False)\ndef main({signature}):\n{lines}\n"


def assert_same(typed, plain):
    module = rx.parse(typed)
    rx.assert_structural_equal(module, rx.parse(plain))
    rx.assert_structural_equal(module, rx.parse(module.script()))
    assert rx.structural_hash(module) == rx.structural_hash(rx.parse(plain))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("return R.add(x, w)", "y = R.add(x, w); return y"),
        (
            "return R.add(R.exp(x), R.log(R.abs(w)))",
            "a = R.exp(x); b = R.abs(w); c = R.log(b); d = R.add(a, c); return d",
        ),
        ("x = R.exp(x); x = R.exp(x); return x", "a = R.exp(x); b = R.exp(a); return b"),
        ("x += w; return x", "return R.add(x, w)"),
        ("a, b = t; return b", "a = t[0]; b = t[1]; return b"),
        ("a, b = R.split(x, 2); return a", "s = R.split(x, 2); a = s[0]; b = s[1]; return a"),
        ("x, w = w, x; return x", "a = w; b = x; return a"),
        ("return -x + w * x", "return R.add(R.negative(x), R.multiply(w, x))"),
        ("return x - w - w", "return R.subtract(R.subtract(x, w), w)"),
        ("return x < w", "return R.less(x, w)"),
        ("return x @ w", "return R.matmul(x, w)"),
        ("return 1 - x * 0.5", "return R.subtract(R.const(1.0), R.multiply(x, R.const(0.5)))"),
        ('return x.astype("int8")', 'return R.astype(x, dtype="int8")'),
        ('return (x + w).astype("int8")', 'return R.astype(R.add(x, w), "int8")'),
        ("R.print(x); return x", "_ = R.print(x); return x"),
        ("return R.reshape(x, (2 * 2, -1))", "return R.reshape(x, R.shape([4, 2]))"),
        ("return R.sum(keepdims=True, x=x, axis=1)", "return R.sum(x, [1], True)"),
        ("y = 1; return y", 'y = R.const(1, "int32"); return y'),
        ("y = R.const(-2**2); return y", "y = R.const(-4); return y"),
        ('return R.const(float("inf"))', 'return R.const(1e999, "float32")'),
        ("k = I.meta_var(2); return R.reshape(x, (k, k, k))", "return R.reshape(x, (2, 2, 2))"),
        ("e = T.meta_var(R.exp(x)); return e + e", "e = R.exp(x); return e + e"),
        ("s = [4, 2]; return R.reshape(x, (1, *s))", "return R.reshape(x, (1, 4, 2))"),
        ("return R.zeros(x.ty.shape, x.ty.dtype)", 'return R.zeros((2, 4), "float32")'),
        ("return ()", "return R.tuple()"),
        ('return R.ExternFunc("f")(x)', 'return R.call_packed("f", x)'),
        ("return x.dtype.bits", "return R.inspect.tensor_dtype_bits(x)"),
        ("return x.strides[1]", "return R.inspect.tensor_stride_i(x, 1)"),
        ('return R.call_packed("f", True)', 'return R.call_packed("f", 1)'),
        ("return relax.exp(x)", "return R.exp(x)"),
        (
            "with R.dataflow():\n a = R.exp(x)\n R.output(a)\n"
            "with R.dataflow():\n b = a + a\n R.output(b); return b",
            "with R.dataflow():\n a = R.exp(x)\n b = a + a\n R.output(b, a); return b",
        ),
        (
            'return R.call_packed("f", x, sinfo_args=R.Object)',
            'return R.call_packed("f", x, ty_args=[R.Any])',
        ),
        (
            'return R.call_dps_packed("f", x, out_sinfo=R.Tensor((2,), "int8"))',
            'return R.call_dps_packed("f", (x,), R.Tensor((2,), "int8"))',
        ),
        ('return R.matmul(x, w, out_dtype="void")', "return R.matmul(x, w)"),
        ('y: R.Prim("int64") = R.prim_value(1); return y', "y = T.int64(1); return y"),
        ("return R.nn.rms_norm(x, w, w, axes=[1])", "return R.nn.rms_norm(x, w, axes=[1]) + w"),
    ],
)
def test_statements(typed, plain):
    assert_same(function(typed), function(plain))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("R.Tensor()", "R.Tensor"),
        ('R.Tensor("float32", ndim=2)', 'R.Tensor(None, dtype="float32", ndim=2)'),
        ('R.Tensor([2, 3], "void")', "R.Tensor((2, 3))"),
        ("R.Tensor((T.int64(2), 2 * 8))", "R.Tensor((2, 16))"),
        ('R.Tensor(("m * 2", "m"))', 'R.Tensor(("k + k", "k"))'),
        ("R.Tuple([R.Tensor, R.Object])", "R.Tuple(R.Tensor(), R.Any)"),
        ("R.Shape(ndim=0)", "R.Shape([])"),
        ("R.Shape(ndim=-1)", "R.Shape"),
        ("R.Callable(R.Tensor, R.Tensor)", "R.Callable((R.Tensor,), R.Tensor, True)"),
        ('R.Prim("float32")', "T.float32"),
    ],
)
def test_types(typed, plain):
    assert_same(function("return x", f"x: {typed}"), function("return x", f"x: {plain}"))


BODY = "return R.reshape(x, (n * m,))"


@pytest.mark.parametrize(
    "typed",
    [
        function(f"m, n = T.int64(), T.int64(); {BODY}", 'x: R.Tensor(("m", "n"))'),
        function(f'm = T.var("int64"); n = T.int64(is_size_var=True); {BODY}', 'x: R.Tensor(("m", "n"))'),
        function(BODY, 'x: R.Tensor(("m", "n"))'),
        function(BODY, "x: R.Tensor((m, n))").replace("main(", "main[m, n: int]("),
        function(BODY, "x: R.Tensor((m, n))", "m, n = T.int64(), T.int64()"),
        function(BODY, 'x: R.Tensor(("m", "n"))', "from tvm.script import relax as X").replace("R.", "X."),
    ],
)
def test_ways_to_declare_dimensions(typed):
    assert_same(typed, function(BODY, "x: R.Tensor((m, n))", 'm = TypeVar("m")\nn = TypeVar("n")'))


def test_a_scalar_that_named_its_value_is_that_dimension():
    old = function('n = T.int64(); return R.zeros((n,), "int8")', 'size: R.Prim(value="n")')
    assert_same(old, function('return R.zeros((n,), "int8")', "n: T.int64"))


def test_a_return_annotation_is_narrowed_and_a_bindings_stands():
    text = '@R.function\ndef f(x: R.Tensor((2,), "int8")) -> R.Tensor:\n y: R.Tensor = R.abs(x)\n return x'
    function = rx.parse(text)["f"]
    assert str(function.ret) == 'R.Tensor((2,), "int8")'
    assert str(next(function.body.bindings).var.ty) == "R.Tensor"


def test_a_call_puts_the_arguments_dimensions_in_the_result():
    module = rx.parse("""
import tvm
@tvm.script.ir_module
class M:
    @R.function
    def twice(x: R.Tensor(("n",), "int8")):
        return R.concat((x, x))
    @R.function
    def main(x: R.Tensor((3,), "int8")):
        return M.twice(x)
""")
    assert str(module["main"].ret) == 'R.Tensor((6,), "int8")'


def test_imports_are_kept_and_respelled():
    header = "import numpy as np\nfrom tvm.script import tir as T, relax as Rx\nimport tvm.script.ir as I"
    assert rx.parse(function("return x", header=header)).script().splitlines()[:3] == [
        "import numpy as np",
        "from tvm.script import tirx as T, relax as R",
        "from tvm.script import ir as I",
    ]


def test_names_that_clash_are_changed():
    text = function("R = R.exp(x); cls = R.exp(R); cls = R.exp(cls); return cls")
    names = [binding.var.name for binding in rx.parse(rx.parse(text).script())["main"].body.bindings]
    assert names == ["R_1", "cls_1", "cls_2"]


def test_a_comment_is_kept_wherever_it_stands():
    text = """
import tvm
n = TypeVar("n")
@I.ir_module
class Module:
    I.module_attrs({})
    f = R.ExternFunc("f")
    @R.function
    def main(
        x: R.Tensor((n,
            2), "float32"),
        c: T.bool
    ):
        R.func_attr({})
        cls = Module
        m = T.int64()
        with R.dataflow():
            R.output()
        with R.dataflow():
            a, b = R.split(
                R.exp(x),
                2, axis=1)
            R.output(a)
        with R.dataflow():
            d = a
            R.output(d)
        @R.function
        def local():
            return d
        if R.const(True):
            pass
            y = a
        elif R.less(R.const(1), R.const(2)):
            y = -a
        else:
            y = d
        return R.exp(
            y)
"""
    text = text.split("\n")
    lines = [f"# above {number}\n{line}  # beside {number}" for number, line in enumerate(text)]
    printed = rx.parse("\n".join(lines)).script()
    found = [line.partition("# ")[2] for line in printed.splitlines() if "#" in line]
    assert sorted(found) == sorted(f"{place} {n}" for n in range(len(text)) for place in ("above", "beside"))
    assert rx.parse(printed).script() == printed


LATER = """
@R.function
def main(x: R.Tensor((2,), "int8")):
    y{} = later(x)
    return y

@R.function
def later(x: R.Tensor((2,), "int8")):
    return x
"""


def test_a_call_of_a_later_function_sees_only_its_signature():
    module = rx.parse(LATER.format(""))
    assert str(module["main"].ret) == "R.Any"
    rx.assert_structural_equal(module, rx.parse(script(module, types=False)))


def test_a_call_of_a_later_function_is_still_held_against_its_result():
    with pytest.raises(rx.Error) as caught:
        rx.parse(LATER.format(": R.Tensor((3,))"))
    assert str(caught.value).startswith(
        "<string>:4:5: annotation-mismatch: the annotation says R.Tensor((3,))"
    )


def test_a_function_may_return_itself():
    text = "@R.function\ndef main():\n    return main"
    assert_same(text, rx.parse(text).script())


@pytest.mark.parametrize(("held", "dtype"), [('R.dtype("int32")', "int32"), ("R.null_value()", "float32")])
def test_a_view_knows_the_dtype_that_a_variable_holds(held, dtype):
    module = rx.parse(function(f"d = {held}; e = d; return R.memory.view(w, R.shape([2]), e)"))
    assert str(module["main"].ret) == f'R.Tensor((2,), "{dtype}")'


def test_a_target_equals_the_long_form_of_its_dump():
    def module(target):
        return rx.parse(
            f'@I.ir_module\nclass M:\n I.module_global_infos({{"vdevice": [I.vdevice({target})]}})'
        )

    dumped = '{"arch": "sm_80", "keys": ["cuda", "gpu"], "kind": "cuda", "max_num_threads": 1024, "tag": ""}'
    assert rx.structural_equal(module('"cuda -arch=sm_80"'), module(dumped))
    assert not rx.structural_equal(module('"cuda"'), module(dumped))
    assert dumped in module(dumped).script()


@pytest.mark.parametrize("dimension", ['"n"', "n"])
def test_a_local_function_makes_its_own_dimension_only_from_a_name_in_quotes(dimension):
    local = f"@R.function\ndef g(a: R.Tensor(({dimension},))):\n return a"
    main = rx.parse(function(f"{local}; return g", 'x: R.Tensor(("n",))'))["main"]
    assert (main.ret.params[0] is main.params[0].ty) == (dimension == "n")


def test_a_dimension_may_use_math_functions():
    size = 'T.Cast("int64", T.ceil(T.log2(T.Cast("float32", n))))'
    module = rx.parse(function(f'return R.zeros(({size},), "int8")', "n: T.int64"))
    assert rx.run(rx.parse(module.script()), "main", 100).shape == (7,)


def test_a_body_never_declares_the_name_of_a_type_variable():
    cast = function("n = T.int64(); return R.match_cast(x, R.Tensor((n,)))", "x: R.Tensor")
    text = rx.parse(cast + function("return x", 'x: R.Tensor(("n",))').replace("main", "other")).script()
    assert 'n = TypeVar("n")' in text and "    n_1 = T.int64()" in text
    assert rx.parse(text).script() == text


def test_a_function_in_a_signature_is_an_error_and_drops_no_parameter():
    with pytest.raises(rx.Error, match="^<string>:3:23: misplaced: the function `main` can only be used in"):
        rx.parse(function("return x", "x: R.Tensor((main,))"))


def test_types_in_a_list_are_printed_with_the_functions_own_names():
    outputs = '[R.Tensor((T,), "int8", "cuda:1"), R.Tensor((T,), "int8", "cuda:1")]'
    module = rx.parse(f"""
@I.ir_module
class M:
    I.module_global_infos({{"vdevice": [I.vdevice("cuda"), I.vdevice("cuda", 0, "shared")]}})
    @R.function
    def main(x: R.Tensor(("T",))):
        return R.call_dps_packed("f", x, {outputs})
""")
    assert 'out_ty=[R.Tensor((T_1,), "int8", vdevice="cuda:1:shared"), ' in module.script()
    rx.assert_structural_equal(module, rx.parse(module.script()))
