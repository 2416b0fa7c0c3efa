import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cli import CLEAN, function, invoke, write

from relaxscript.cli.commands import graph

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def edges(script, *options):
    """The graph as pairs of the first lines of its labels."""
    dot = invoke("graph", write("a.rx", script), *options).stdout
    titles = dict(re.findall(r'(n\d+) \[label="(.*?)(?:\\n|" )', dot))
    return [(titles[tail], titles[head]) for tail, head in re.findall(r"(n\d+) -> (n\d+)", dot)]


def test_ops_shapes_and_edges():
    assert r'label="exp\ny: float32[2, 3]"' in invoke("graph", "-", stdin=CLEAN).stdout
    found = edges(function("a = R.split(x, 3); b = a[0]; c = b; return R.concat((c, x))"))
    assert found == [
        ("x", "split"),
        ("split", "[0]"),
        ("[0]", "concat"),
        ("x", "concat"),
        ("concat", "return"),
    ]


def test_branches():
    script = function(
        "if c:;     y = R.exp(x); else:;     y = R.log(x); return y", 'c: R.Tensor((), "bool"), x: R.Tensor'
    )
    assert {("c", "if"), ("x", "exp"), ("exp", "if"), ("log", "if"), ("if", "return")} <= set(edges(script))


def test_one_function_or_all():
    script = function("return R.exp(x)").replace("main", "f") + function("return f(x)")
    assert edges(script, "--function=main") == [("x", "call f"), ("call f", "return")]
    assert len(edges(script)) == 4


@needs_dot
def test_a_users_text_stays_text_in_the_picture():
    name = r"a\"];<b>&lt;\\N"
    script = function(f'return R.call_packed("{name}", x, ty_args=R.Any)')
    assert invoke("graph", write("a.rx", script), "--output=g.svg").exit_code == 0
    assert r'call_packed a"];<b>&lt;\N' in ElementTree.parse("g.svg").getroot().itertext()


@needs_dot
def test_png():
    invoke("graph", write("a.rx", CLEAN), "--output=g.png")
    assert Path("g.png").read_bytes().startswith(b"\x89PNG")


def test_without_graphviz_a_picture_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = invoke("graph", write("a.rx", CLEAN), "--output=g.svg")
    assert result.exit_code == 2 and "apt install graphviz" in result.stderr and not Path("g.svg").exists()
    assert invoke("graph", "a.rx", "--output=g.dot").exit_code == 0


def test_a_huge_picture_is_refused(monkeypatch):
    monkeypatch.setattr(graph, "_NODES_IN_A_PICTURE", 2)
    assert "past the limit of 2" in invoke("graph", write("a.rx", CLEAN), "--output=g.png").stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--output=a.dot", "would overwrite"),
        ("--output=a.rx", "to end in .svg"),
        ("-fmian", "did you mean `main`"),
    ],
)
def test_misuse(option, message):
    result = invoke("graph", write("a.dot", CLEAN), option)
    assert result.exit_code == 2 and message in result.stderr and Path("a.dot").read_text("utf-8") == CLEAN
