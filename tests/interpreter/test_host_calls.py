import numpy as np
import pytest

import relaxscript as rx

V = 'R.Tensor((2,), "int32")'
X = np.array([1, 2], "int32")


def with_kernel(decorator="T.prim_func", attrs="", symbol="triple"):
    return rx.parse(f"""
@{decorator}
def triple(A: T.Buffer((2,), "int32"), B: T.Buffer((2,), "int32")):
    {attrs}
    for i in range(2):
        B[i] = A[i] * 3

@R.function
def main(x: {V}):
    return R.call_dps_packed("{symbol}", (x,), out_ty={V})
""")


def test_a_packed_call_finds_a_public_kernel_by_its_symbol():
    assert rx.run(with_kernel(), "main", X).tolist() == [3, 6]
    renamed = with_kernel(attrs='T.func_attr({"global_symbol": "other"})', symbol="other")
    assert rx.run(renamed, "main", X).tolist() == [3, 6]


def test_a_private_kernel_has_no_symbol():
    with pytest.raises(rx.Error, match='the extern function "triple" was not given') as caught:
        rx.run(with_kernel("T.prim_func(private=True)"), "main", X)
    assert caught.value.diagnostics[0].line == 10


def test_a_given_extern_wins_over_a_kernel():
    externs = {"triple": lambda x, out: out.fill(7)}
    assert rx.Interpreter(with_kernel(), externs)["main"](X).tolist() == [7, 7]


def debugging(name):
    return rx.parse(f"""
@R.function
def main(x: {V}, _io: R.Any):
    io = R.call_pure_packed("vm.builtin.invoke_debug_func", _io, R.str("{name}"), R.str("a.py:3"), x)
    return x, io
""")


def test_debug_print(capsys):
    assert rx.run(debugging("vm.builtin.debug_print"), "main", X, None)[1] is None
    assert capsys.readouterr().out == "a.py:3: shape = (2,), dtype = int32, data =\n[1 2]\n"


def test_a_debug_function_may_be_an_extern():
    seen = []
    rx.Interpreter(debugging("mine"), {"mine": lambda *args: seen.extend(args)})["main"](X, None)
    assert (seen[0], seen[1].tolist()) == ("a.py:3", [1, 2])
