import dataclasses
from pathlib import Path

import pytest

import relaxscript as rx
from relaxscript.compare import difference
from relaxscript.ir import GlobalVar, IntImm, Node, PrimOp, SymVar, Type
from relaxscript.ir.node import roles
from relaxscript.ir.traversal import walk

ROOT = Path(__file__).parents[2]
SAMPLES = sorted([*ROOT.glob("tests/fixtures/canonical/*.rx"), *ROOT.glob("examples/*.rx")])
TEXT = """\
@R.function(private=True)
def f(x: R.Tensor(("n", "m"), "float32"), y: R.Tensor(("n", "m"), "float32")):
    R.func_attr({"a": 1, "b": 0.0})
    z = R.sum(R.subtract(x, y), axis=[0], keepdims=True)
    return z
"""


def another(node, field):
    """A different value for the field; a valid one where dimensions are worked out with it."""
    if isinstance(node, PrimOp) and field in ("op", "args"):
        return "max" if field == "op" else (node.args[0] * 3, *node.args[1:])
    if field == "shape":
        return (*node.shape, IntImm(2, "int32"))
    if field == "dtype":
        return "uint16"
    return 987 if isinstance(node, IntImm) else "something else"


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_every_field_counts_unless_it_is_trivia(path):
    original, changed = rx.load(path), rx.load(path)
    tried = set()
    for node in walk(changed):
        # Types are shared by both modules, and a scalar variable's type is only its dtype.
        if isinstance(node, Type | SymVar):
            continue
        for field in dataclasses.fields(node):
            if (type(node), field.name) in tried or any(node is other for other in walk(original)):
                continue
            tried.add((type(node), field.name))
            counts = field.name in dict(roles(type(node)))
            value = getattr(node, field.name)
            if isinstance(node, rx.Module) and field.name == "functions":
                continue
            object.__setattr__(node, field.name, another(node, field.name))
            try:
                assert rx.structural_equal(original, changed) is not counts, (type(node), field.name)
            finally:
                object.__setattr__(node, field.name, value)
    assert len(tried) > 15


def test_only_names_places_comments_and_derived_fields_are_trivia():
    import relaxscript.ir.tir  # noqa: F401

    def kinds(base):
        return [kind for child in base.__subclasses__() for kind in (child, *kinds(child))]

    trivia = {
        field.name
        for kind in filter(dataclasses.is_dataclass, kinds(Node))
        if kind.__module__.startswith("relaxscript.ir.")
        for field in dataclasses.fields(kind)
        if field.name not in dict(roles(kind)) and not (field.name == "name" and kind is not GlobalVar)
    }
    assert {name for name in trivia if not name.endswith(("comments", "notes", "span"))} <= {
        *("docstring", "layout"),
        *("ty", "size", "depth", "dtype", "params", "target"),
    }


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
    ("old", "new", "path", "underlined"),
    [
        ("[0]", "[1]", '.value.attrs["axis"]', "axis=[1]"),
        ("subtract", "add", ".value.op", "R.add"),
        ("(x, y)", "(y, x)", ".value.args[0]", "y"),
        ('y: R.Tensor(("n", "m")', 'y: R.Tensor(("m", "n")', ".params[1].ty.shape[0]", "y"),
        ("0.0", "-0.0", '.attrs["b"]', "f"),
        ('"a": 1', '"a": True', '.attrs["a"]', "f"),
        ("True)\ndef", "False)\ndef", ".private", "f"),
    ],
)
def test_the_first_difference_is_placed(old, new, path, underlined):
    a, b = rx.parse(TEXT), rx.parse(TEXT.replace(old, new))
    found = difference(a, b)
    assert found.path.endswith(path)
    assert found.right_span.text == underlined
    with pytest.raises(AssertionError, match=r"\^"):
        rx.assert_structural_equal(a, b)


def test_nodes_cannot_be_changed():
    function = rx.parse(TEXT)["f"]
    for node, field in ((function, "pure"), (function.params[0], "name"), (function.ret, "dtype")):
        with pytest.raises(AttributeError):
            setattr(node, field, None)
