"""Which names of the Python around a script are known, and what their values are."""

import pytest

import relaxscript as rx
from relaxscript.sources import SourceFile

SCRIPT = '@R.function\ndef main(x: R.Tensor({}, "float32")):\n    return x'


def analysed(python, shape="(n,)", **values):
    """Read the script that stands in place of the line `SCRIPT`."""
    lines = [
        line.replace("SCRIPT", part)
        for line in python.split("\n")
        for part in (SCRIPT.format(shape).split("\n") if "SCRIPT" in line else [""])
    ]
    (script,) = SourceFile("\n".join(lines), "t.py").scripts
    analysis = script.analyse(values=values)
    assert analysis.diagnostics == []
    return analysis


def dims(analysis):
    return analysis.require_whole().module["main"].params[0].ty.dims


@pytest.mark.parametrize(
    "python",
    [
        "n = 4\nSCRIPT",
        "n = 1\nn = 4\nSCRIPT\nn = 5",
        "m = n = 4\nSCRIPT",
        "n: int = (\n    2  # é\n    * 2\n)\nSCRIPT",
        "a, (*b, n) = 1, (2, 3, 4)\nSCRIPT",
        "n = 2\nm = n\nn = m * n\nSCRIPT",
        "n = 2\nn <<= 1\nSCRIPT",
        "n = 1\ndef f():\n    n = 4\n    SCRIPT",
        "def f():\n    SCRIPT\nn = 4",
        "n = 1\nn = 4\ndef f():\n    SCRIPT",
        "n = 4\nclass Tests:\n    n = 1\n    def test(self):\n        SCRIPT",
        "big = True\nif not big:\n    n = 1\nelif big:\n    n = 4\nelse:\n    n = 2\nSCRIPT",
        "n = 4\nif g():\n    n = 1\nelse:\n    SCRIPT",
        "for i in g():\n    n = 4\n    SCRIPT",
        "n = 4\nx = [n for n in g()]\nSCRIPT",
        "sizes = {'a': 4}\nprint(sizes)\nn = sizes['a']\nSCRIPT\nsizes.clear()",
        "from math import log2\nn = int(log2(16))\nSCRIPT",
        "def half(x):\n    return x // TWO\nTWO = 2\nn = half(8)\nSCRIPT",
        "half = lambda x: x // 2\nn = half(8)\nSCRIPT",
    ],
)
def test_known(python):
    assert dims(analysed(python)) == (4,)


@pytest.mark.parametrize(
    ("python", "missing"),
    [
        ("def f(n):\n    SCRIPT", "`n` is a parameter of `f`"),
        ("n = 1\ndef f(*, n=4):\n    SCRIPT", "`n` is a parameter of `f`, by default 4"),
        ("def f(m):\n    n = m * 2\n    SCRIPT", "`m` is a parameter of `f`"),
        ("def f(big):\n    n = 1\n    if big:\n        n = 4\n    SCRIPT", "`big` is a parameter of `f`"),
        ("def f(self):\n    n = self.size\n    SCRIPT", "`self.size` belongs to `self`, which is not known"),
        ("from sizes import n\nSCRIPT", "`n` is imported"),
        ("from sizes import *\nSCRIPT", "`n` may be imported by `*`"),
        ("n = g()\nSCRIPT", "`n` is computed by Python that would have to be run"),
        ("n = 1\nif g():\n    n = 4\nSCRIPT", "`n` is computed by Python that would have to be run"),
        ("for n in (4,):\n    SCRIPT", "`n` is assigned in a loop"),
        ("n = 4\nwhile g():\n    SCRIPT\n    n += 1", "`n` is assigned in a loop"),
        ("n = 4\ntry:\n    g()\nexcept E:\n    n = 1\nSCRIPT", "`n` is assigned in a block of `except`"),
        ("n = 4\nif g(): n = 1\nSCRIPT", "`n` is bound by Python that would have to be run"),
        ("n = 4\nprint(n := 1)\nSCRIPT", "`n` is bound by Python that would have to be run"),
        ("n = 4\nx = 1; n = 1\nSCRIPT", "`n` is bound by Python that would have to be run"),
        ("n = 4\nwith g() as n:\n    SCRIPT", "`n` is bound by Python that would have to be run"),
        ("n = 4\ndef f():\n    SCRIPT\nn = 1", "`n` is assigned again, perhaps before it is used"),
        ("n = 4\ndef g():\n    global n\n    n = 1\nSCRIPT", "`n` may be assigned by a function"),
        ("s = [4]\ns[0] = 1\nn = s[0]\nSCRIPT", "`n` is computed by Python that would have to be run"),
        (
            "s = [4]\nt = s\nt.insert(0, 1)\nn = s[0]\nSCRIPT",
            "`n` is computed by Python that would have to be run",
        ),
        (
            "s = [[4]]\ns[0].insert(0, 1)\nn = s[0][0]\nSCRIPT",
            "`n` is computed by Python that would have to be run",
        ),
        ("n = 9**9**9\nSCRIPT", "`n` is computed by Python that would have to be run"),
        ("def f():\n    return n\nn = f()\nSCRIPT", "`n` is computed by Python that would have to be run"),
    ],
)
def test_unknown(python, missing):
    assert [f"`{each.name}` {each.reason}" for each in analysed(python).missing] == [missing]


@pytest.mark.parametrize(
    ("python", "values"),
    [
        ("def f(n=1):\n    SCRIPT", {"n": 4}),
        ("def f(n):\n    n = n * 2\n    SCRIPT", {"n": 2}),
        ("def f(m):\n    n = m * 2\n    SCRIPT", {"m": 2}),
        ("def f(m):\n    n = m * 2\n    SCRIPT", {"n": 4}),
        ("def f(n):\n    if n is None:\n        n = 4\n    SCRIPT", {"n": None}),
        ("def f(x):\n    _, n = x.shape\n    SCRIPT", {"x.shape": (1, 4)}),
        ("for n in g():\n    SCRIPT", {"n": 4}),
        ("n = 1\nSCRIPT", {"n": 4}),
    ],
)
def test_a_value_is_supplied(python, values):
    assert dims(analysed(python, **values)) == (4,)


def test_a_tuple_that_doubles_is_cut_off():
    assert analysed("t = 1,\n" + "t = t, t\n" * 30 + "n = len(t)\nSCRIPT").missing


def test_a_list_that_is_appended_to_is_unknown():
    (missing,) = analysed("s = [4]\ns.append(1)\nSCRIPT", "s").missing
    assert (missing.name, missing.reason) == ("s", "may be changed by other code")


@pytest.mark.parametrize(
    ("python", "shape"),
    [
        ("def f(n):\n    SCRIPT", '("n",)'),
        ("from typing import TypeVar\nn = TypeVar('n')\nrun()\nSCRIPT", "(n,)"),
        ("from tvm import tir\nn = tir.Var('n', 'int64')\nrun()\nSCRIPT", "(n,)"),
    ],
)
def test_a_symbolic_size_is_whole(python, shape):
    assert [size.name for size in dims(analysed(python, shape))] == ["n"]


def test_each_script_sees_the_constants_above_it():
    text = f"n = 1\n{SCRIPT.format('(n,)')}\nn = 2\n{SCRIPT.format('(n,)').replace('main', 'other')}\n"
    file = SourceFile(text, "t.py")
    assert file.whole is None
    assert file.load("main").module["main"].params[0].ty.dims == (1,)


def test_a_module_takes_a_script_from_above():
    kernel = '@T.prim_func(private=True)\ndef k(A: T.Buffer((n,), "int32")):\n    A[0] = 1\n'
    file = SourceFile(f"n = 4\n{kernel}n = 5\n@I.ir_module\nclass M:\n    fill = k\n", "t.py")
    expected = rx.parse(kernel.replace("(n,)", "(4,)").replace("def k", "def fill"))
    rx.assert_structural_equal(file.load("M").module, expected)
