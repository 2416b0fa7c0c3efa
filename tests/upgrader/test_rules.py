"""Each old form and its edit. In these texts, `«old¦new»` stands for what changes."""

import re
from textwrap import indent

import numpy as np
import pytest
from support.cli import invoke

import relaxscript as rx
from relaxscript.formatter import canonical_text, tidied
from relaxscript.sources import SourceFile
from relaxscript.testing.checking import check_file

X = 'x: R.Tensor((4,), "float32")'
A = 'A: T.Buffer((8,), "float32")'
OLD_ATTR = 'T.func_attr({«"tir.noalias"¦"tirx.noalias"»: True})\n'


def sides(marked):
    return [re.sub("(?s)«(.*?)¦(.*?)»", side, marked) for side in (r"\1", r"\2")]


def relax(body, params=X, options=""):
    return f"@R.function{options}\ndef main({params}):\n{indent(body, '    ')}\n"


def kernel(body, params=A, options=""):
    lines = body.replace("\n", "\n    ")
    return f"@T.prim_func{options}\ndef f({params}):\n    {lines}\n"


def module(*functions):
    return "@I.ir_module\nclass M:\n" + indent("\n".join(functions), "    ")


OUTDATED = [
    relax('return R.call_dps_packed("f", (x,), «out_sinfo¦out_ty»=x.«struct_info¦ty»)'),
    relax('t = (x,)\nreturn R.call_dps_packed("f", «t¦(x,)», out_ty=x.ty)'),
    relax('y = R.exp(x)\nt = x, y\nreturn R.call_dps_packed("f", args=«t¦(x, y)», out_ty=x.ty)'),
    relax('return R.astype(R.add(x, x), «"e4m3_float8"¦"float8_e4m3fn"»)'),
    relax('return R.matmul(x, x, out_dtype=«"void"¦None»)'),
    relax("return «relax¦R».add(x, relax.op.exp(x))"),
    relax('n = «T.var("int64")¦T.int64()»\nreturn R.reshape(x, (n,))', 'x: R.Tensor(("n",), "float32")'),
    relax("return R.layout_transform(x, lambda i: (i,)«, axis_separators=[], input_axis_separators=[]¦»)"),
    relax(
        "n = «T.int64()¦T.meta_var(k)»\nreturn (k, R.reshape(x, (n, 2)))",
        'k: «R.Prim(value="n")¦T.int64», x: R.Tensor(("«n¦k» * 2",), "float32")',
    ),
    relax(
        "«¦n = T.meta_var(k)\n»return R.reshape(x, (n, m))",
        'k: «R.Prim(value="n")¦T.int64», m: «R.Prim(value="m")¦T.int64», x: R.Tensor(("«n¦k» * m",))',
    ),
    relax("return s", "s: R.Shape([]«¦, ndim=0»)"),
    kernel(
        'B = T.«alloc¦sblock_alloc»_buffer((1,))\nwith T.«block¦sblock»("b"):\n'
        '    T.«block¦sblock»_attr({"a": «T.bool(True)¦True»})\n    B[0] = A[0]',
        options="(private=True«¦, s_tir=True»)",
    ),
    kernel(OLD_ATTR + "i«¦: T.let» = 1\nv: «T.float32¦T.let[T.float32]» = A[i]\nB = A\nB[0] = v"),
    kernel(OLD_ATTR + "«i, j = 1, 2¦i: T.let = 1\nj: T.let = 2»\nA[i] = A[j]"),
    kernel(
        'p = T.«allocate¦alloc_buffer»([8], "float32", «¦scope=»"local"«, True¦»)\n'
        'B = T.«Buffer¦decl_buffer»((8,), data=p«¦.data», scope="local")\nB[0] = A[0]'
    ),
    kernel(
        "A[«0:4¦T.Ramp(0, 1, 4)»] = A[«4:8¦T.Ramp(4, 1, 4)»]", 'A: T.Buffer«[8, "float32"]¦(8, "float32")»'
    ),
    kernel("v = A[«0:2¦T.Ramp(0, 1, 2)»]\nw = v * v\nA[«2:4¦T.Ramp(2, 1, 2)»] = w"),
    kernel('T.call_extern("int32", "f", A[«0:2¦T.Ramp(0, 1, 2)»])'),
    kernel(
        OLD_ATTR + "n = T.int32(«is_size_var=True¦»)\nA = T.match_buffer(a, (n,))\nA[0] = 1.0", "a: T.handle"
    ),
    kernel(OLD_ATTR + 'v«¦: T.let» = A.vload([0], "float32x4")\nA.vstore([4], v)'),
    kernel("«T.evaluate(T.ret(0))¦return 0»"),
    kernel('T.func_attr({"t": T.target(«"c -mcpu=x"¦{"kind": "c", "mcpu": "x"}»)})\nA[0] = 1.0'),
    kernel(
        "n = T.int64(«is_size_var=True¦»)  # rows"
        '«¦\nA = T.match_buffer(A_handle, (n,), "float32")»\nA[n - 1] = 1.0',
        '«A: T.Buffer(("n",), "float32")¦A_handle: T.handle»',
    ),
    kernel(
        "A = T.match_buffer(\n    a,\n    (8,),  # flat\n«    axis_separators=[],\n¦»)\nA[0] = 1.0",
        "a: T.handle",
    ),
    module(
        kernel(
            "B[0] = A[k]",
            f'{A}, «B: T.Buffer((1,), "float32"), k: T.int64¦k: T.int64, B: T.Buffer((1,), "float32")»',
        ),
        relax(
            'return R.call_tir(«¦M.»f, (x,«¦ 3»), R.Tensor((1,), "float32")«, tir_vars=R.shape([3])¦»)',
            'x: R.Tensor((8,), "float32")',
        ),
    ),
]
OBSOLETE = [
    relax("return x", "x: «Tensor((_, _), _)¦R.Tensor(None, None, ndim=2)»"),
    "N = 4\n" + relax("return x", 'x: «Tensor[¦R.Tensor(»(N,), "float32"«]¦)»'),
    relax("«¦n = T.int64()\n»return R.reshape(x, (n, 2))", 'x: «¦R.»Tensor((«n¦"n"», 2), "float32")'),
    relax(
        'return R.call_«tir¦dps_packed»("f", (x,), «(4,), dtype="int8"¦out_ty=R.Tensor((4,), dtype="int8")»)'
    ),
    relax(
        'with R.dataflow():\n    y = R.call_«¦pure_»packed("f", x, «sinfo¦ty»_args=R.Object)\n'
        "    R.output(y)\nreturn y"
    ),
    module(
        relax('return R.call_packed("f", x, «sinfo¦ty»_args=R.Object)', options="«¦(pure=False)»"),
        relax("return M.main(x)", options="«¦(pure=False)»").replace("def main", "def caller"),
    ),
]


@pytest.mark.parametrize("marked", OUTDATED + OBSOLETE)
def test_the_edit_is_the_smallest_and_is_made_once(marked):
    old, new = sides(marked)
    upgrade = rx.upgrade(old)
    assert (upgrade.text, upgrade.left, upgrade.proved) == (new, [], 1)
    assert rx.upgrade(new).changes == []


@pytest.mark.parametrize("marked", OUTDATED)
def test_an_outdated_form_means_what_its_edit_does(marked):
    rx.assert_structural_equal(*map(rx.parse, sides(marked)))


@pytest.mark.parametrize(
    ("marked", "spelling"),
    list(
        zip(
            OBSOLETE,
            ["R.Tensor"] * 3 + ["out_ty=R.Tensor((4,)", "R.call_pure_packed", "pure=False"],
            strict=True,
        )
    ),
)
def test_check_names_todays_spelling(marked, spelling):
    first = check_file(SourceFile(sides(marked)[0], "a.rx")).diagnostics[0]
    assert spelling in first.help


def test_what_tvm_still_reads_stays():
    text = relax("n = T.int64()\nreturn (x, R.prim_value(n))", 'x: R.Tensor(("n",)), o: R.Object')
    assert rx.upgrade(text).changes == []


def test_a_host_call_in_a_new_dataflow_block_is_a_mistake_and_is_not_made_pure():
    text = relax(
        'with R.dataflow():\n    y = R.call_packed("f", x, ty_args=R.Any)\n    R.output(y)\nreturn y'
    )
    upgrade = rx.upgrade(text)
    assert (upgrade.text, [(found.code, found.line) for found in upgrade.left]) == (
        text,
        [("impure-call", 4)],
    )


def test_a_form_without_an_edit_prints_only_its_function_again():
    kept = kernel("A[ 0 ]=1.0")
    old = relax(
        "# why\nn, m = T.int64(), T.int64()\nreturn R.reshape(x, (n,))  # flat",
        'k: R.Prim(value="n"), x: R.Tensor(("n", 1))',
    )
    text = module(kept, "# above\n" + old)
    new = rx.upgrade(text).text
    assert new.startswith(module(kept, "# above\n"))
    assert 'def main(n: T.int64, x: R.Tensor(("n", 1)))' in new
    assert [new.count(comment) for comment in ("# above", "# why", "# flat")] == [1, 1, 1]
    rx.assert_structural_equal(rx.parse(text), rx.parse(new))


def test_a_kernel_that_is_called_in_two_orders_is_copied():
    calls = "y = R.call_tir(M.f, (x,), x.ty, tir_vars=R.shape([3]))\nM.f(x, y, 2)\nreturn y"
    text = module(
        kernel("B[0] = A[k]", f'{A}, B: T.Buffer((8,), "float32"), k: T.int64'),
        relax(calls, 'x: R.Tensor((8,), "float32")', "(pure=False)"),
    )
    new = rx.upgrade(text).text
    assert "tir_vars" not in new
    assert set(rx.parse(new).functions) == {"f", "f_1", "main"}
    rx.assert_structural_equal(rx.parse(text), rx.parse(new))


def test_an_old_metadata_block_keeps_its_constants():
    values = np.arange(100, dtype="float32")
    new = rx.parse(relax(f'return R.const({values.tolist()}, "float32")', "")).script()
    upgraded = rx.upgrade(new.replace("ir.GenericConst", "relax.expr.Constant")).text
    assert upgraded == new
    np.testing.assert_array_equal(rx.run(rx.parse(upgraded), "main"), values)


def test_a_dropped_intrinsic_is_listed_once_and_the_rest_is_upgraded():
    old, new = sides(kernel(OLD_ATTR + "T.ptx_commit_group()"))
    upgrade = rx.upgrade(old, "a.rx")
    assert upgrade.text == new
    assert list(map(str, upgrade.left)) == [
        "a.rx:4:5: inexpressible: TVM 0.27 has no way to say `T.ptx_commit_group`"
    ]


def test_a_script_with_a_syntax_error_is_refused():
    with pytest.raises(rx.Error, match=r"a\.rx:3:\d+: syntax"):
        rx.upgrade(kernel('with T.block("b")\n    A[0] = 1.0'), "a.rx")


def test_axis_separators_are_dropped_with_a_warning():
    old, new = sides(
        kernel("A = T.match_buffer(a, (2, 4)«, axis_separators=[1]¦»)\nA[0, 0] = 1.0", "a: T.handle")
    )
    upgrade, file = rx.upgrade(old, "a.rx"), SourceFile(old, "a.rx")
    assert (upgrade.text, upgrade.left) == (new, [])
    for warnings in (upgrade.dropped, tidied(file).warnings, canonical_text(file.load()).warnings):
        assert [(found.severity, str(found)) for found in warnings] == [
            (
                "warning",
                "a.rx:3:35: dropped: `axis_separators=` is dropped: "
                "TVM 0.27 flattens every buffer to one dimension",
            )
        ]
    assert not rx.upgrade(old.replace("[1]", "[]")).dropped


def test_a_phrase_that_is_outdated_only_where_it_repeats_is_found():
    old, new = sides(
        relax('y = x.astype("int8", out_dtype="void")\nreturn R.matmul(x, x, out_dtype=«"void"¦None»)')
    )
    assert rx.upgrade(old).text == new


def test_a_type_that_is_assigned_to_keeps_its_brackets():
    assert not rx.upgrade(kernel("T.handle[0] = 1")).changes


def test_check_names_the_op_that_now_calls_a_host_function(tmp_path):
    head = '@R.function\ndef f(x: R.Tensor((2,), "float32")):\n'
    (tmp_path / "a.rx").write_text(
        head + '    return R.call_tir("g", (x,), out_ty=R.Tensor((2,), "float32"))\n'
    )
    said = invoke("check", str(tmp_path), "--format", "concise").stdout
    assert "a.rx:3:23: bad-argument" in said and "now called with `R.call_dps_packed`" in said


def test_check_explains_an_old_form_that_spans_lines(tmp_path):
    call = 'R.call_tir(\n"g", x, (2,), dtype="float32")'
    (tmp_path / "a.rx").write_text(f"@R.function\ndef f(x: R.Tensor((2,))):\n    return {call}\n")
    said = invoke("check", str(tmp_path), "--format", "concise").stdout
    assert "a.rx:4:15: unknown-attribute" in said and "the shape and the dtype are now" in said
