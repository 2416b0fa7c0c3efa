import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.cli import CLEAN, function, invoke, write
from support.engines import require

import relaxscript as rx
from relaxscript.cli.commands import graph

needs_dot = pytest.mark.usefixtures("graphviz_installed")


@pytest.fixture
def graphviz_installed():
    require(shutil.which("dot"), "Graphviz")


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


PLANNED = """
@I.ir_module
class Module:
    @T.prim_func
    def double(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32")):
        for i in range(4):
            b[i] = a[i] + a[i]

    @T.prim_func
    def root(a: T.Buffer((4,), "float32")):
        for i in range(4):
            a[i] = T.sqrt(a[i])

    @R.function(pure=False)
    def main(x: R.Tensor((4,), "float32")):
        storage = R.memory.alloc_storage(R.shape([16]), 0, "global", "float32")
        a = R.memory.alloc_tensor(storage, 0, R.shape([4]), "float32")
        alias = a
        Module.double(x, a)
        Module.root(alias)
        b = R.exp(a)
        R.memory.kill_tensor(a)
        c = R.memory.alloc_tensor(storage, 0, R.shape([4]), "float32")
        Module.double(b, c)
        return c
"""


def test_arrows_follow_values_through_planned_memory():
    assert edges(PLANNED) == [
        ("x", "call double"),
        ("call double", "call root"),
        ("call root", "exp"),
        ("exp", "call double"),
        ("call double", "return"),
    ]
    assert "alloc_" not in rx.draw(rx.parse(PLANNED)).source


def test_trace_shows_what_kernels_write():
    np.save("x.npy", np.float32([2, -1, 8, 0]))
    output = invoke("run", write("a.rx", PLANNED), "--input=x=x.npy", "--trace").stdout
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert rows[2].startswith("17 a memory.alloc_tensor float32[4] 4 undefined")
    assert rows[5].startswith("20 alias call root float32[4] 0 to 4, 1 NaN") and rows[5].endswith("<- first")
    assert "`alias` is the first value with a NaN" in output and "`a` holds -2 to 16" in output


def layers(count, odd=None):
    """Layers with weights of their own, which all use `mask`. The `odd` one skips a step."""
    body = ["h0 = R.abs(x)"]
    for i in range(count):
        body += [f"w{i} = weights[{i}]", f"a{i} = h{i} * w{i}", f"b{i} = a{i} + mask", f"c{i} = R.tanh(b{i})"]
        body += [f"h{i + 1} = c{i} - {'a' if i == odd else 'h'}{i}"]
    ty = 'R.Tensor((4,), "float32")'
    params = f"x: {ty}, mask: {ty}, weights: R.Tuple({', '.join([ty] * count)})"
    return function("; ".join([*body, f"return h{count}"]), params)


def test_layers_are_drawn_once():
    assert edges(layers(30)) == [
        ("x", "abs"),
        ("abs", "input of the layer"),
        ("subtract", "input of the layer"),
        ("input of the layer", "multiply"),
        ("w0", "multiply"),
        ("multiply", "add"),
        ("mask", "add"),
        ("add", "tanh"),
        ("tanh", "subtract"),
        ("input of the layer", "subtract"),
        ("subtract", "return"),
    ]
    source = rx.draw(rx.parse(layers(30))).source
    assert "30 times" in source and source.count("and 29 more") == 1
    assert edges(layers(30), "--no-fold").count(("add", "tanh")) == 30


def test_a_layer_that_is_wired_otherwise_is_not_folded_away():
    assert ("multiply", "subtract") in edges(layers(30, odd=12))


def test_draw_names_a_function_that_is_missing():
    with pytest.raises(rx.Error, match="no Relax function `mian`; did you mean `main`"):
        rx.draw(rx.parse(CLEAN), "mian")
