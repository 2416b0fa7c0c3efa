import json

import pytest
from support.cli import invoke, write

import relaxscript as rx

SCRIPT = """\
@I.ir_module
class Module:
    @T.prim_func
    def double(A: T.Buffer((3,), "float32"), B: T.Buffer((3,), "float32")):
        for i in range(3):
            B[i] = A[i] * T.float32(2)

    @R.function
    def helper(x: R.Tensor((3,), "float32")):
        y = R.sin(x)
        return y

    @R.function
    def main(x: R.Tensor((3,), "float32")):
        cls = Module
        return cls.helper(x)

    @R.function
    def packed(x: R.Tensor((3,), "float32")):
        return R.call_dps_packed("double", (x,), R.Tensor((3,), "float32"))

    @R.function
    def sound(x: R.Tensor((3,), "float32")):
        helper = R.exp(x)
        return helper
"""
HELPER, KERNEL = {"helper": "helper", "main": "helper"}, {"double": "double", "packed": "double"}
FAULTS = [
    ("R.sin(x)", "R.matmul(x, R.ones((2,), 'float32'))", HELPER),
    ("R.sin(x)", "R.no_such_op(x)", HELPER),
    ("R.sin(x)", "R.sin(x", HELPER),
    ("R.sin(x)", "R.sin(x))", HELPER),
    ("R.sin(x)", 'R.sin("x)', HELPER),
    ("def helper(x: ", "def helper(x:: ", HELPER),
    ("        return y", "      return y", HELPER),
    ("T.float32(2)", "T.no_such_intrinsic(2)", KERNEL),
    ("range(3):", "range(3)", KERNEL),
]
BROKEN = SCRIPT.replace(*FAULTS[1][:2])


@pytest.mark.parametrize("path", ["a.rx", "a.py"])
@pytest.mark.parametrize(("old", "new", "causes"), FAULTS)
def test_a_broken_function_takes_only_its_callers_along(old, new, causes, path):
    found = rx.salvage(write(path, SCRIPT.replace(old, new)))
    assert {name: each.cause for name, each in found.left_out.items()} == causes
    whole = rx.parse(SCRIPT)
    assert list(found.module) == [name for name in whole if name not in causes]
    assert all(rx.structural_equal(found.module[name], whole[name]) for name in found.module)
    assert found.errors[0].path == path


def test_a_script_among_python():
    write("t.py", f"N = 3\nprint(N)\n{BROKEN.replace('(3,)', '(N,)')}\nprint(Module)\n")
    assert list(rx.salvage("t.py::Module").module) == ["double", "packed", "sound"]


def test_an_error_outside_the_functions_stops_them_all():
    write("a.rx", BROKEN.replace("class Module:", "class Module:\n    I.module_attrs(oops)"))
    with pytest.raises(rx.Error, match="a.rx:3:20: undefined-variable"):
        rx.salvage("a.rx")


def test_run():
    write("a.rx", BROKEN)
    result = invoke("run", "a.rx", "--function", "sound", "--random")
    assert (
        result.exit_code == 0
        and "Left out because of errors, which `check` shows: helper, main." in result.stderr
    )
    for options in ([], ["--function", "main"]):
        result = invoke("run", "a.rx", "--random", *options)
        assert result.exit_code == 1 and "a.rx:10:13" in result.stderr
        assert "`main` was not run: it needs `helper`, which has errors" in result.stderr


def test_no_other_function_is_run_in_place_of_a_broken_one():
    write(
        "a.rx",
        BROKEN.replace("def main", "def forward").replace(
            "    @R.function\n    def packed", "    @R.function(private=True)\n    def packed"
        ),
    )
    result = invoke("run", "a.rx", "--random")
    assert result.exit_code == 1 and not result.stdout


@pytest.mark.parametrize(
    ("other", "options", "status", "last"),
    [
        (SCRIPT, [], 1, "2 functions could not be compared. In the rest: no change."),
        (BROKEN, [], 1, "2 functions could not be compared. In the rest: no change."),
        (SCRIPT.replace("exp", "cos"), [], 1, "2 functions could not be compared. In the rest: 1 changed."),
        (SCRIPT, ["--run", "--random"], 1, "No verdict"),
        (SCRIPT.replace("exp", "cos"), ["--run", "--random"], 1, "The results do not agree."),
        (SCRIPT, ["--run", "--random", "--function", "sound"], 0, "The results agree."),
    ],
)
def test_diff_says_what_was_not_compared(other, options, status, last):
    paths = write("a.rx", BROKEN), write("b.rx", other)
    for a, b in (paths, paths[::-1]):
        result = invoke("diff", a, b, *options)
        assert result.exit_code == status and result.stdout.splitlines()[-1].startswith(last)
        records = json.loads(invoke("diff", a, b, *options, "--format=json").stdout)
        assert [(each["line"], each["message"]) for each in records if each["code"] == "broken-function"] == [
            (9, "`helper` was not compared: it has errors"),
            (14, "`main` was not compared: it needs `helper`, which has errors"),
        ]
