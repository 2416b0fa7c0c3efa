import json

import numpy as np
import pytest
from support.cli import BROKEN, CLEAN, UNTIDY, function, invoke, write

PAIR = 'x: R.Tensor((3,), "float32"), w: R.Tensor((3,), "float32")'


def module(attrs, **bodies):
    functions = (function(body).replace("main", name) for name, body in bodies.items())
    lines = [f"I.module_attrs({attrs})", *"".join(functions).splitlines()]
    return "@I.ir_module\nclass Module:\n" + "".join(f"    {line}\n" for line in lines)


def diff(a, b, *options):
    return invoke("diff", write("a.rx", a), write("b.rx", b), *options)


def test_spelling_and_names_do_not_count():
    result = diff(CLEAN, UNTIDY.replace("y", "other"))
    assert (result.exit_code, result.output) == (0, "The two are structurally equal.\n")


def test_nor_does_a_lone_private_functions_name():
    private = CLEAN.replace("@R.function", "@R.function(private=True)")
    assert diff(private, private.replace("main", "other")).exit_code == 0
    assert (
        "changed: function `main`" in diff(private, private.replace("main", "f").replace("exp", "log")).stdout
    )


def test_the_difference_is_underlined_in_both():
    result = diff(CLEAN, UNTIDY.replace("exp", "tanh"))
    assert result.exit_code == 1
    assert result.stdout == (
        "changed: function `main`: `R.exp` → `R.tanh`\n"
        " --> a.rx:3:38\n  |\n"
        '3 |     y: R.Tensor((2, 3), "float32") = R.exp(x)  # café\n'
        "  |                                      ^^^^^\n"
        " --> b.rx:3:7\n  |\n"
        "3 |   y = R.tanh( x ) # café\n"
        "  |       ^^^^^^\n\n"
        "1 changed.\n"
    )


def test_every_function_and_attribute_is_named():
    a = module({"k": 1, "old": 1}, same="return x", gone="return x", f="return R.exp(x)", g="return x")
    b = module({"k": 2}, g="return R.abs(x)", f="return R.log(x)", same="return x", new="return R.sin(x)")
    lines = diff(a, b).stdout.splitlines()
    assert [line for line in lines if line[:1].isalnum() and "|" not in line] == [
        "removed: function `gone`",
        "changed: function `f`: `R.exp` → `R.log`",
        "changed: function `g`: added R.abs; `gv` replaces `x` in 1 use",
        "added: function `new`",
        "changed: module attribute `k`: `1` → `2`",
        "removed: module attribute `old`",
        "1 added, 2 removed, 3 changed.",
    ]
    assert [line for line in lines if "-->" in line][-3:] == [
        " --> a.rx:3:21",
        " --> b.rx:3:21",
        " --> a.rx:3:29",
    ]


def test_errors_in_both_files_are_reported():
    result = diff(BROKEN, BROKEN)
    assert result.exit_code == 1 and "a.rx:3:9" in result.stderr and "b.rx:3:9" in result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["a.rx", "gone.rx"], "cannot be read"),
        (["a.rx", "a.rx", "--random"], "need --run"),
        (["a.rx", "a.rx", "--explicit-barriers"], "need --run"),
        (["a.rx", "a.rx", "--externs", "a.rx"], "need --run"),
        (["-", "-"], "only one"),
        (["a.rx", "a.rx", "--run", "--atol=nan"], "expected a finite number"),
    ],
)
def test_misuse(args, message):
    write("a.rx", CLEAN)
    result = invoke("diff", *args)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("a", "b", "options", "status", "message"),
    [
        ("return x + x", "return x * 2.0", [], 0, "output: agrees; the largest difference is 0"),
        ("return x", "return x * 1.01", [], 1, "3 of 3 elements differ; the worst is at ["),
        ("return x", "return x * 1.01", ["--rtol=0.02"], 0, "agrees"),
        ("return x", "return x + 0.5", ["--atol=0.6"], 0, "agrees"),
        ("return x * 1e-12", "return x * 2e-12", [], 1, "3 of 3 elements differ"),
        (
            "return (x - x) / (x - x)",
            "return (x - x) / (x - x)",
            [],
            1,
            "all NaN or infinite, which proves nothing",
        ),
        ("return R.tuple()", "return R.tuple()", [], 1, "no array to compare"),
        ("return x", "return (x, x)", [], 1, "A has output; B has output_0, output_1"),
        ("return x", "return R.sum(x)", [], 1, "A has float32 (3,), B has float32 ()"),
    ],
)
def test_run_compares_results(a, b, options, status, message):
    result = diff(function(a), function(b), "--run", "--random", *options)
    assert result.exit_code == status and message in result.stdout


@pytest.mark.parametrize(
    ("body", "params"),
    [
        ("return p - q", PAIR.replace("x:", "p:").replace("w:", "q:")),
        ("return w - x", 'w: R.Tensor((3,), "float32"), x: R.Tensor((3,), "float32")'),
        ("return w - x", 'w: R.Tensor(("n",), "float32"), x: R.Tensor((3,), "float32")'),
        ("return p[0] - p[1]", 'p: R.Tuple(R.Tensor((3,), "float32"), R.Tensor((3,), "float32"))'),
        ("return x - w", f'unused: R.Tensor((5,), "int8"), {PAIR}'),
    ],
)
def test_run_feeds_both_the_same_inputs(body, params):
    np.save("x.npy", np.float32([1, 2, 3]))
    result = diff(
        function("return x - w", PAIR), function(body, params), "--run", "--random", "--input=x=x.npy"
    )
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("name", ["main", "matmul"])
def test_run_finds_one_operator_changed_in_a_kernel(pytestconfig, name):
    kernel = (pytestconfig.rootpath / "examples/kernel.rx").read_text("utf-8")
    changed = kernel.replace("A[vi, vk] * B", "A[vi, vk] + B")
    statuses = [diff(kernel, other, "--run", "--random", "-f", name).exit_code for other in (kernel, changed)]
    assert statuses == [0, 1]


def test_omitted_constants_are_said_not_to_be_compared():
    text = function('return R.add(x, metadata["ir.GenericConst"][0])')
    result = diff(text, text)
    assert result.exit_code == 0
    assert "warning[omitted-constant]" in result.stderr and "were not compared" in result.stderr


@pytest.mark.parametrize(
    ("b", "status", "first", "last"),
    [
        ("return R.exp(x)", 0, ("note", "inputs-tried", "a.rx", 2), "The results agree."),
        ("y = -x; return y", 1, ("error", "results-differ", "b.rx", 3), "The results do not agree."),
        (
            'return R.call_dps_packed("f", x, R.Tensor((3,), "float32"))',
            1,
            ("warning", "missing-extern", "b.rx", 3),
            "No verdict",
        ),
    ],
)
def test_each_outcome_in_words_and_in_json(b, status, first, last):
    args = function("return R.exp(x)"), function(b), "--run", "--random"
    assert diff(*args).stdout.splitlines()[-1].startswith(last)
    result = diff(*args, "--format=json")
    found = json.loads(result.stdout)[0]
    assert (result.exit_code, tuple(found[key] for key in ("severity", "code", "path", "line"))) == (
        status,
        first,
    )


@pytest.mark.parametrize(
    ("b", "options", "code"),
    [
        (CLEAN.replace("exp", "tanh"), [], "structure-differs"),
        (BROKEN, [], "shape-mismatch"),
        (CLEAN, ["--run"], "missing-input"),
    ],
)
def test_all_else_is_json_too(b, options, code):
    result = diff(CLEAN, b, "--format=json", *options)
    assert (result.exit_code, json.loads(result.stdout)[0]["code"]) == (1, code)


def test_what_a_program_prints_stays_out_of_the_json():
    script = function('R.print(x, format="{}"); return x')
    assert json.loads(diff(script, script, "--run", "--random", "--format=json").stdout)


def test_equal_changes_are_one_record_with_every_place():
    script = function("y = R.exp(x); z = R.exp(R.abs(y)); return z")
    (record,) = json.loads(diff(script, script.replace("exp", "log"), "--format=json").stdout)
    assert record["message"] == "function `main` was changed: 2 times: `R.exp` → `R.log`"
    places = [(each["path"], each["line"], each["column"]) for each in (record, *record["related"])]
    assert places == [("b.rx", 3, 9), ("a.rx", 3, 9), ("b.rx", 4, 9)]
