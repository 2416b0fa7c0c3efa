import numpy as np
import pytest

import relaxscript as rx
from relaxscript import op
from relaxscript.ir import Comments, DataTypeImm, MatchCast
from relaxscript.testing.round_trip import proven_text
from relaxscript.transform import with_function
from relaxscript.transform.graph.checking import Checker

CHAIN = '''\
@R.function
def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3,), "float32")):
    """Adds."""
    with R.dataflow():
        # above a
        a = R.add(x, w)  # beside a
        b = R.exp(a)
        c = R.multiply(b, b)
        R.output(c)
    d = R.negative(c)
    return d
'''
NESTED = """\
@R.function
def main(c: R.Tensor((), "bool"), x: R.Tensor((3,), "float32")):
    a = R.exp(x)

    # about f
    @R.function
    def f(p: R.Tensor((3,), "float32")):
        q = R.add(p, a)  # in f
        return q

    if c:  # the test
        t = f(x)
        r = R.negative(t)
    else:  # otherwise
        r = a
    s = R.abs(r)
    return s
"""
SHAPES = """\
@R.function
def main(x: R.Tensor("float32", ndim=1), s: R.Shape(ndim=2), s2: R.Shape(ndim=2)):
    m = T.int64()
    y = R.match_cast(x, R.Tensor((m,), "float32"))
    z = R.zeros(R.shape([m * 2]), "float32")
    u: R.Tensor("float32", ndim=1) = R.exp(z)
    v = R.reshape(y, s)
    e = R.exp(v)
    return (u, e)
"""
RECURSIVE = """\
@R.function
def main(x: R.Tensor((), "int32")):
    one = R.const(1, "int32")

    @R.function
    def down(i: R.Tensor((), "int32")) -> R.Tensor((), "int32"):
        if R.greater(i, one):
            j = R.subtract(i, one)
            r = R.add(down(j), i)
        else:
            r = i
        return r

    return down(x)
"""


def graph_of(text):
    return rx.Graph(rx.parse(text)["main"])


def as_module(graph):
    """The graph's function, once its text has been read back equal."""
    module = rx.Module({"main": graph.function()})
    proven_text(module)
    return module


def assert_becomes(graph, text):
    rx.assert_structural_equal(as_module(graph), rx.parse(text))


def names(bindings):
    return [binding.var.name for binding in bindings]


def tensor(name, shape, dtype="float32"):
    return rx.Var(name, rx.TensorType(shape, dtype))


@pytest.mark.parametrize("text", [CHAIN, NESTED, SHAPES, RECURSIVE])
def test_no_edit_gives_the_same_text(text):
    function = rx.parse(text)["main"]
    assert rx.Graph(function).function().script() == function.script()


@pytest.mark.parametrize(
    ("text", "name", "producer", "users"),
    [
        (CHAIN, "x", None, ["a"]),
        (CHAIN, "b", "b", ["c"]),
        (CHAIN, "d", "d", []),
        (CHAIN, "n", None, ["a", "b", "c", "d"]),
        (NESTED, "a", "a", ["q", "r"]),
        (NESTED, "c", None, ["r"]),
        (NESTED, "q", "q", ["f"]),
        (SHAPES, "m", "y", ["y", "z"]),
        (SHAPES, "s", None, ["v", "e"]),
    ],
)
def test_producer_and_users(text, name, producer, users):
    graph = graph_of(text)
    found = graph.producer(graph[name])
    assert (found and found.var.name) == producer
    assert names(graph.users(graph[name])) == users
    assert graph.is_used(graph[name])


def test_replace_input_makes_a_new_output():
    graph = graph_of(CHAIN)
    graph.replace_input(graph["d"], graph["c"], graph["a"])
    assert_becomes(graph, CHAIN.replace("output(c)", "output(a)").replace("negative(c)", "negative(a)"))
    assert graph.users(graph["c"]) == []
    assert graph.producer(graph["d"]) in graph.users(graph["a"])


def test_replace_spares_what_computes_the_replacement():
    graph = graph_of(CHAIN)
    graph.replace(graph["b"], op.abs(op.negative(graph["b"])))
    assert_becomes(graph, CHAIN.replace("c = R.multiply(b, b)", "k = R.abs(-b)\n        c = k * k"))


def test_replace_reaches_results_branches_and_captures():
    graph = graph_of(NESTED)
    graph.replace(graph["a"], graph["x"])
    graph.remove(graph["a"])
    graph.replace(graph["s"], graph["r"])
    expected = NESTED.replace("a = R.exp(x)", "").replace("p, a", "p, x").replace("r = a", "r = x")
    assert_becomes(graph, expected.replace("return s", "return r"))


def test_a_parameter_is_replaced_and_types_follow():
    function = rx.parse(CHAIN)["main"]
    before, graph = function.script(), rx.Graph(function)
    old = graph["c"]
    graph.data(old)["cost"] = 7
    graph.replace(graph["x"], tensor("image", (5, 4, 3)))
    assert_becomes(graph, CHAIN.replace('("n", 3)', "(5, 4, 3)"))
    assert [param.name for param in graph.params] == ["image", "w"]
    assert graph[old].ty.shape == (5, 4, 3)
    assert graph.data(graph["c"]) == {"cost": 7}
    assert graph.insert(op.exp(old)).ty.shape == (5, 4, 3)
    assert function.script() == before


def test_a_parameter_becomes_a_constant():
    graph = graph_of(CHAIN)
    w = graph["w"]
    graph.replace(w, np.ones(3, "float32"))
    graph.remove(w)
    found = rx.run(as_module(graph), "main", np.zeros((2, 3), "float32"))
    np.testing.assert_allclose(found, np.full((2, 3), -np.exp(2)), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (CHAIN, "n", 8, CHAIN.replace('"n"', "8")),
        (CHAIN, "n", rx.SymVar("batch"), CHAIN),
        (SHAPES, "m", 4, SHAPES.replace("(m,)", "(4,)").replace("m * 2", "8")),
        (SHAPES, "s", "s2", SHAPES.replace("(y, s)", "(y, s2)")),
    ],
)
def test_variables_in_types_are_replaced(text, old, new, expected):
    graph = graph_of(text)
    graph.replace(graph[old], graph[new] if isinstance(new, str) else new)
    assert_becomes(graph, expected)


def test_types_flow_through_branches_and_local_functions():
    graph = graph_of(NESTED)
    graph.rebind(graph["a"], op.broadcast_to(graph["x"], (2, 3)))
    assert_becomes(graph, NESTED.replace("R.exp(x)", "R.broadcast_to(x, (2, 3))"))
    assert graph.function().ret.shape == (2, 3)
    assert graph.producer(graph["r"]).value.then.result.ty.shape == (2, 3)


def test_a_recursive_function_is_edited():
    graph = graph_of(RECURSIVE)
    graph.rebind(graph["one"], rx.const(2))
    graph.rebind(graph["j"], op.subtract(graph["i"], rx.const(3)))
    assert rx.run(as_module(graph), "main", np.int32(7)) == 7 + 4 + 1


def test_nested_calls_keep_symbolic_shapes():
    graph = graph_of(CHAIN)
    graph.result = op.abs(op.exp(graph["d"]))
    assert_becomes(graph, CHAIN.replace("return d", "return R.abs(R.exp(d))"))


def test_a_match_cast_is_inserted():
    graph, k = graph_of(SHAPES), rx.SymVar("k")
    cast = graph.insert(MatchCast(graph["u"], rx.TensorType((k,), "float32")), "cast")
    graph.result = op.concat((cast, cast))
    assert graph.producer(k).var is cast
    assert str(graph.result.ty) == 'R.Tensor((k * 2,), "float32")'
    assert as_module(graph)["main"].ret is rx.TensorType(None, "float32", ndim=1)


def test_a_branch_is_rebound_and_its_comments_stay():
    graph = graph_of(NESTED)
    graph.rebind(graph["r"], op.exp(graph["a"]))
    graph.replace_input(graph["r"], graph["a"], op.sqrt(graph["a"]))
    graph.remove(graph["f"])
    assert names(graph.bindings()) == ["a", "gv", "r", "s"]
    text = as_module(graph).script()
    assert all(comment in text for comment in ("# about f", "# in f", "# the test", "# otherwise"))


def test_a_removed_binding_leaves_its_comments():
    graph = graph_of(CHAIN)
    graph.replace(graph["a"], graph["x"])
    graph.remove(graph["a"])
    graph.comment(graph["d"], Comments(beside="# new"))
    text = graph.function().script()
    assert '"""Adds."""' in text
    assert "# above a\n        # beside a\n        b: " in text
    assert "R.negative(c)  # new" in text


def test_a_number_takes_the_dtype_of_what_it_replaces():
    graph = graph_of(CHAIN)
    graph.replace(graph["w"], 2)
    assert_becomes(graph, CHAIN.replace("R.add(x, w)", "R.add(x, R.const(2.0))"))


def test_a_statement_gets_a_name_once_it_is_used():
    graph = graph_of("@R.function(pure=False)\ndef main(x: R.Tensor):\n    R.exp(x)\n    return x\n")
    graph.result = graph.bindings()[0].var
    assert "return _" in as_module(graph).script()


def test_a_view_follows_the_dtype_that_a_variable_holds():
    text = CHAIN.replace("d = R.negative(c)", 'k = R.dtype("int32")\n    d = R.memory.view(w, dtype=k)')
    graph = graph_of(text)
    graph.rebind(graph["k"], DataTypeImm("uint32"))
    assert_becomes(graph, text.replace("int32", "uint32"))


def test_a_batch_is_checked_at_its_end():
    graph = graph_of(CHAIN)
    with graph.batch():
        for param in graph.params:
            graph.replace(param, rx.Var(param.name, param.ty.with_dtype("float16")))
    assert_becomes(graph, CHAIN.replace("float32", "float16"))


def batch_that_fails(graph):
    with graph.batch():
        graph.insert(op.exp(graph["x"]))
        graph.remove(graph["b"])


@pytest.mark.parametrize(
    ("text", "edit", "code", "line", "words"),
    [
        (CHAIN, lambda g: g.replace(g["w"], tensor("w", (4,))), "shape-mismatch", 6, "R.add"),
        (CHAIN, lambda g: g.remove(g["a"]), "undefined-variable", 7, "`a` is used here"),
        (CHAIN, lambda g: g.remove(g["w"]), "undefined-variable", 6, "`w` is used here"),
        (CHAIN, batch_that_fails, "undefined-variable", 8, "`b` is used here"),
        (CHAIN, lambda g: g.replace_input(g["b"], g["a"], g["c"]), "undefined-variable", 7, "`c` is not in"),
        (CHAIN, lambda g: g.rebind(g["b"], op.exp(g["b"])), "undefined-variable", 7, "`b` is not in"),
        (CHAIN, lambda g: g.replace_input(g["b"], g["x"], g["w"]), "bad-argument", 7, "does not use `x`"),
        (CHAIN, lambda g: g.insert(op.print(g["a"]), after=g["a"]), "impure-call", 6, "dataflow block"),
        (CHAIN, lambda g: g.insert(op.print(g["a"])), "impure-call", 11, "`main` is pure"),
        (CHAIN, lambda g: g.insert(op.exp(tensor("k", ())), after=g["b"]), "undefined-variable", 7, "`k`"),
        (CHAIN, lambda g: g.rebind(g["x"], g["w"]), "bad-argument", 2, "a parameter"),
        (CHAIN, lambda g: g.replace(g["n"], g["w"]), "type-mismatch", 2, "for `n`"),
        (CHAIN, lambda g: g.comment(g["b"], Comments(("x = 1",))), "bad-argument", 7, "starts with #"),
        (NESTED, lambda g: g.replace_input(g["s"], g["r"], g["t"]), "undefined-variable", 16, "`t` is not"),
        (NESTED, lambda g: g.replace(g["c"], g["x"]), "type-mismatch", 11, "one truth value"),
        (NESTED, lambda g: g.replace(g["x"], tensor("x", (1,))), "type-mismatch", 12, "argument 1 of `f`"),
        (NESTED, lambda g: g.insert(g.producer(g["f"]).value), "duplicate-name", 7, "`p` is already"),
        (SHAPES, lambda g: g.rebind(g["y"], g["x"]), "undefined-dimension", 5, "`m`"),
        (SHAPES, lambda g: g.rebind(g["z"], op.zeros((2, 2), "float32")), "annotation-mismatch", 6, "ndim=1"),
    ],
)
def test_a_bad_edit_is_located_and_changes_nothing(text, edit, code, line, words):
    graph = graph_of(text)
    before = graph.function().script()
    with pytest.raises(rx.Error) as caught:
        edit(graph)
    (found,) = caught.value.diagnostics
    assert (found.code, found.line) == (code, line)
    assert words in found.message
    assert graph.function().script() == before
    graph.result = graph["x"]
    assert as_module(graph)["main"].body.result.name == "x"


def test_bad_arguments():
    with pytest.raises(rx.Error, match="expected a Relax function, found Module"):
        rx.Graph(rx.parse(CHAIN))
    with pytest.raises(rx.Error, match="`k` is not defined in this graph"):
        graph_of(CHAIN).users(tensor("k", ()))
    with pytest.raises(rx.Error, match="no variable `downn`; did you mean `down`"):
        graph_of(RECURSIVE)["downn"]


def test_many_insertions_at_one_place_stay_in_order():
    graph = graph_of(CHAIN)
    b, d = graph["b"], graph["d"]
    last = graph["a"]
    for _ in range(300):
        last = graph.insert(op.abs(last), before=b)
        graph.insert(op.abs(graph["x"]), after=d)
    graph.replace_input(b, graph["a"], last)
    assert len(list(as_module(graph)["main"].body.bindings)) == 604


def test_an_edit_checks_only_what_it_touches(monkeypatch):
    lines = "    x = R.exp(x)\n" * 500
    graph = graph_of(f'@R.function\ndef main(x: R.Tensor(("n",), "float32")):\n{lines}    return x\n')
    checked, check = [], Checker._checked
    monkeypatch.setattr(Checker, "_checked", lambda self, step: checked.append(step) or check(self, step))
    middle = graph.bindings()[250]
    graph.replace(middle, middle.value.args[0])
    graph.remove(middle)
    assert len(checked) == 1


def test_with_function_protects_callers():
    caller = '\n@R.function\ndef top(x: R.Tensor((2, 3), "float32"), w: R.Tensor((3,), "float32")):\n'
    module = rx.parse(f"{CHAIN}{caller}    return main(x, w)\n")
    graph = rx.Graph(module["main"])
    graph.result = graph["x"]
    x = np.ones((2, 3), "float32")
    np.testing.assert_array_equal(rx.run(with_function(module, graph.function()), "top", x, x[0]), x)
    graph.result = graph["w"]
    with pytest.raises(rx.Error, match="<string>:2:5: type-mismatch: `top` uses `main` as"):
        with_function(module, graph.function())
