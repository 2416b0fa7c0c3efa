import pytest

import relaxscript as rx
from relaxscript.compare import difference

TEXT = """\
@R.function(private=True)
def f(x: R.Tensor(("n", "m"), "float32"), y: R.Tensor(("n", "m"), "float32")):
    R.func_attr({"a": 1, "b": 0.0})
    z = R.sum(R.subtract(x, y), axis=[0], keepdims=True)
    return z
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("z", "total"),
        ('"m"', '"k"'),
        ("def f", "def g"),
        ('"a": 1, "b": 0.0', '"b": 0.0, "a": 1'),
        ("[0]", "0"),
    ],
)
def test_what_does_not_count(old, new):
    a, b = rx.parse(TEXT), rx.parse(TEXT.replace(old, new))
    assert rx.structural_equal(a, b)
    assert rx.structural_hash(a) == rx.structural_hash(b)


@pytest.mark.parametrize(
    ("old", "new", "underlined"),
    [
        ("[0]", "[1]", "axis=[1]"),
        ("subtract", "add", "R.add"),
        ("(x, y)", "(y, x)", "y"),
        ('y: R.Tensor(("n", "m")', 'y: R.Tensor(("m", "n")', "y"),
        ("0.0", "-0.0", "f"),
        ('"a": 1', '"a": True', "f"),
        ("True)\ndef", "False)\ndef", "f"),
    ],
)
def test_the_first_difference_is_placed(old, new, underlined):
    a, b = rx.parse(TEXT), rx.parse(TEXT.replace(old, new))
    found = difference(a, b)
    assert found.right_span.text == underlined
    with pytest.raises(AssertionError, match=r"\^"):
        rx.assert_structural_equal(a, b)


def test_nodes_cannot_be_changed():
    function = rx.parse(TEXT)["f"]
    for node, field in ((function, "pure"), (function.params[0], "name"), (function.ret, "dtype")):
        with pytest.raises(AttributeError):
            setattr(node, field, None)


def test_a_failed_assertion_lists_the_changes_in_the_scripts_words():
    a, b = rx.parse(TEXT), rx.parse(TEXT.replace("subtract", "add").replace("[0]", "[1]"))
    with pytest.raises(AssertionError) as caught:
        rx.assert_structural_equal(a, b)
    assert "function `f` was changed: `R.subtract` → `R.add`" in str(caught.value)
    assert "axis=[1]" in str(caught.value)
    with pytest.raises(AssertionError, match=r"the two differ: R.Tensor.*2.* against R.Tensor.*3"):
        rx.assert_structural_equal(rx.TensorType((2,), "int8"), rx.TensorType((3,), "int8"))
