import textwrap

import pytest

import relaxscript as rx
from relaxscript.analysis.call_graph import CallGraph
from relaxscript.analysis.effects import Effects, Writer

V = 'R.Tensor((4,), "int32")'
BUFFER = 'T.Buffer((4,), "int32")'
KERNELS = f"""
@I.ir_module
class Module:
    @T.prim_func
    def copy(A: {BUFFER}, B: {BUFFER}):
        B[0] = A[0]

    @T.prim_func
    def swapping(A: {BUFFER}, B: {BUFFER}, n: T.int32):
        if n > 0:
            Module.swapping(B.data, A.data, n - 1)
        else:
            A[0] = 0
"""


def module(header, lines):
    return rx.parse(KERNELS + textwrap.indent("\n".join([*header, *(f"    {x}" for x in lines)]), "    "))


def relax(*lines):
    return module(["@R.function(pure=False)", f"def f(a: {V}, b: {V}) -> {V}:"], lines)


@pytest.mark.parametrize(
    ("lines", "written"),
    [
        (["B[0] = A[0]"], [1]),
        (['C = T.alloc_buffer((4,), "int32")', "C[0] = A[n]"], []),
        (['C = T.decl_buffer((2, 2), "int32", data=A.data)', "C[0, 0] = B[0]"], [0]),
        (['with T.sblock("b"):', '    C = T.match_buffer(B[1:3], (2,), "int32")', "    C[0] = A[0]"], [1]),
        (['C = T.decl_buffer((2,), "int32", data=T.address_of(A[B[n]]))', "C[0] = 0"], [0]),
        (["p: T.let[T.handle] = B.data", 'C = T.decl_buffer((2,), "int32", data=p)', "C[0] = 0"], [1]),
        (["Module.copy(A.data, B.data)"], [1]),
        (["Module.copy(B.data, T.address_of(A[n]))"], [0]),
        (['Module.copy(A.access_ptr("r"), B.access_ptr("w", offset=n))'], [1]),
        (["Module.swapping(A.data, B.data, n)"], [0, 1]),
        (['T.call_extern("int32", "g", A.access_ptr("r"), B.access_ptr("rw"))'], [1]),
        (['T.call_extern("int32", "g", A.data, B[0], n)'], [0]),
        (['if T.call_extern("int32", "g", A.data) > 0:', "    T.evaluate(0)"], [0]),
        (['T.evaluate(T.call_pure_extern("int32", "g", A.data))'], []),
        (['T.call_packed("g", B)'], [1]),
        (["T.tvm_thread_allreduce(T.uint32(1), A[0], True, B[0], n)"], [1]),
    ],
)
def test_what_a_kernel_writes(lines, written):
    found = module(["@T.prim_func(s_tir=True)", f"def f(A: {BUFFER}, B: {BUFFER}, n: T.int32):"], lines)
    assert Effects(found).summary(found["f"]).writes == dict.fromkeys(written, Writer.KERNEL)


@pytest.mark.parametrize(
    ("lines", "writes", "returns"),
    [
        (["return a + b"], {}, []),
        (["R.print(a)", "return b"], {}, [1]),
        (["t = (a, b)", "u = t", "return u[1]"], {}, [1]),
        (["return R.reshape(a, (4,))"], {}, [0]),
        (["return R.flip(a, 0)"], {}, []),
        ([f"return R.call_tir(Module.copy, (a,), {V})"], {}, []),
        ([f"return R.call_tir_inplace(Module.copy, (a, b), [1], {V})"], {1: Writer.IN_PLACE}, [1]),
        (["Module.copy(a, R.memory.view(b))", "return a"], {1: Writer.KERNEL}, [0]),
        (['R.call_packed("g", a)', "return b"], {0: Writer.HOST}, [1]),
        ([f'return R.call_pure_packed("g", b, ty_args={V})'], {1: Writer.PURE_HOST}, [1]),
        (
            [
                "if R.const(True):",
                "    r = Module.f(b, a)",
                "else:",
                "    Module.copy(b, a)",
                "    r = a",
                "return r",
            ],
            {0: Writer.KERNEL, 1: Writer.KERNEL},
            [0, 1],
        ),
    ],
)
def test_what_a_relax_function_writes_and_returns(lines, writes, returns):
    found = relax(*lines)
    summary = Effects(found).summary(found["f"])
    assert (summary.writes, sorted(summary.returns)) == (writes, returns)


@pytest.mark.parametrize(("views_share", "expected"), [(True, "a r v w"), (False, "r v w")])
def test_which_variables_are_overwritten(views_share, expected):
    found = relax(
        "r = R.reshape(a, (4,))",
        "v = R.memory.view(r)",
        "s = r + b",
        f"w = R.call_tir_inplace(Module.copy, (b, v), [1], {V})",
        "return s",
    )
    effects = Effects(found, views_share)
    assert sorted(var.name for var in effects.overwritten()) == expected.split()
    r, s, w = (binding.var for binding in found["f"].body.bindings if binding.var.name in ("r", "s", "w"))
    assert effects.aliases(found["f"]).may_alias(r, w)
    assert not effects.aliases(found["f"]).may_alias(r, s)


def test_a_chain_of_calls_may_be_deeper_than_pythons_stack():
    links = (f"@T.prim_func\ndef k{i + 1}(A: {BUFFER}):\n    k{i}(A.data)\n" for i in range(1100))
    found = rx.parse(f"@T.prim_func\ndef k0(A: {BUFFER}):\n    A[0] = 0\n" + "".join(links))
    assert Effects(found).summary(found["k1100"]).writes == {0: Writer.KERNEL}


def test_the_call_graph_follows_symbols():
    found = relax(f'return R.call_dps_packed("copy", (a,), {V})')
    assert CallGraph(found).reachable_from(["f"]) == {"f", "copy"}
