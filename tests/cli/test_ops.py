import pytest
from support.cli import invoke

from relaxscript.ops import declared


def test_the_list_has_every_op_with_a_meaning():
    rows = [line.split(maxsplit=1) for line in invoke("ops").stdout.splitlines()]
    assert [name for name, _ in rows] == list(declared())


@pytest.mark.parametrize("name", ["nn.conv2d", "R.nn.conv2d", "relax.nn.conv2d", "conv2d"])
def test_one_op(name):
    words = " ".join(invoke("ops", name).stdout.split())
    assert words.startswith("R.nn.conv2d(data, weight, strides=[1, 1],")
    assert (
        "groups attribute an integer 1" in words and "out_layout attribute a string as data_layout" in words
    )


def test_every_op_can_be_explained():
    assert [name for name in declared() if not invoke("ops", name).stdout.startswith(f"R.{name}(")] == []


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("nn.sofmax", "did you mean `nn.softmax`?"),
        ("filters", "nn.conv2d"),
        ("qqq", "`relaxscript ops` lists"),
    ],
)
def test_an_unknown_op(name, hint):
    result = invoke("ops", name)
    assert result.exit_code == 2 and hint in result.stderr


def test_the_reference_is_current(pytestconfig):
    written = (pytestconfig.rootpath / "docs/ops.md").read_text("utf-8")
    assert written == invoke("ops", "--markdown").stdout, "run: relaxscript ops --markdown > docs/ops.md"
