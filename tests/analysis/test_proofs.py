"""What `rx.check` finds, what it leaves alone, and how it is silenced."""

import json
import subprocess
import sys
from textwrap import dedent, indent

import pytest
from support.cli import invoke, write

import relaxscript as rx
from relaxscript import limits
from relaxscript.analysis.proofs import CODES, solver
from relaxscript.analysis.proofs.kernels import PROPERTIES

pytest.importorskip("islpy")

VECTORS = 'A: T.Buffer((n,), "float32"), C: T.Buffer((n,), "float32")'
STATIC = 'A: T.Buffer((32,), "float32"), C: T.Buffer((32,), "float32")'
CALL = 'y = R.call_tir(Module.f, (x,), out_ty=R.Tensor(({size},), "float32"))\nreturn y'
ALLOCATE = 'y = R.builtin.alloc_tensor(R.shape([n]), R.dtype("float32"), R.prim_value(0))\n'
FIRST_32 = "for i in range(32):\n    if i < n:\n        C[i] = A[i]"
SHIFTED = "for i in range(n):\n    C[i] = A[i + 1]"


def script(body, params=VECTORS, main=None, size="n"):
    """The kernel's body starts on line 7."""
    text = 'n = TypeVar("n")\nm = TypeVar("m")\n@I.ir_module\nclass Module:\n    @T.prim_func(s_tir=True)\n'
    text += f"    def f({params}):\n{indent(dedent(body).strip(), ' ' * 8)}\n"
    if main:
        text += f'    @R.function(pure=False)\n    def main(x: R.Tensor(({size},), "float32")):\n'
        text += indent(main.replace("{size}", size), " " * 8) + "\n"
    return text


def findings(text, **options):
    return [(found.code, found.line, found.message) for found in rx.check(rx.parse(text), **options)]


def places(text, **options):
    return [found[:2] for found in findings(text, **options)]


def left_open(text, **options):
    return " ".join(
        message for code, _, message in findings(text, verbose=True, **options) if code == "left-open"
    )


def test_a_witness_has_the_smallest_sizes():
    assert findings(script(FIRST_32, main=CALL)) == [
        ("unwritten-output", 9, "with n = 33, the output `C[32]` is never written")
    ]


@pytest.mark.parametrize(
    "text",
    [
        script(FIRST_32),
        script(FIRST_32, main=CALL, size="32"),
        script(FIRST_32, main='R.func_attr({"tir_var_upper_bound": {"n": 32}})\n' + CALL),
        script(FIRST_32, main="R.assert_op(R.prim_value(n <= 32))\n" + CALL),
        script(FIRST_32, main=CALL.replace("return y", "return x")),
        script('assert n <= 32, "too long"\n' + FIRST_32, main=CALL),
        script("T.assume(n % 4 == 0)\nfor i, j in T.grid(n // 4, 4):\n    C[i * 4 + j] = A[j]", main=CALL),
        script("for i, j in T.grid(n // 4, 4):\n    C[i * 4 + j] = A[j]", VECTORS, CALL, "8"),
        script("for i in range(n):\n    C[i] = A[i]", VECTORS.replace("(n,)", "(m,)", 1)),
        script("C[0] = A[offset]", STATIC + ", offset: T.int32"),
        script("C[0] = A[7]", main='y = R.call_packed("keep", Module.f)\nreturn y'),
        script("for i in range(64):\n    if i == 32:\n        break\n    C[i] = A[i]", STATIC),
        script("for i in range(33):\n    C[0] = T.if_then_else(i < 32 and A[i] > 0.0, A[i], 0.0)", STATIC),
        script("for i in T.parallel(32):\n    C[0] = A[1]", STATIC),
        script("for i in range(1, 64, 2):\n    C[i // 2] = A[i // 2]", STATIC, CALL, "32"),
    ],
)
def test_what_the_program_rules_out_is_no_finding(text):
    assert findings(text) == []


def test_two_sizes_of_one_buffer_are_independent():
    params = 'A: T.Buffer((n, m), "float32"), C: T.Buffer((n, m), "float32")'
    assert findings(script("for i, j in T.grid(n, m):\n    C[i, j] = A[j, i]", params)) == [
        (
            "out-of-bounds",
            8,
            "with n = 1 and m = 2, `A[1, 0]` is read at i = 0 and j = 1, outside the shape (1, 2)",
        )
    ]


def test_products_of_sizes_are_sampled_and_never_proved():
    params = 'A: T.Buffer((n, m), "float32")'
    right = "for i in range(n * m):\n    A[i // m, i % m] = 0.0"
    assert findings(script(right, params)) == []
    assert "whether indices are in range" in left_open(script(right, params))
    ((code, line, message),) = findings(script(right.replace("n * m", "n * m + 1"), params))
    assert (code, line) == ("out-of-bounds", 8)
    assert message.startswith("with n = 131 and m = 67, `A[131, 0]` is written")


def test_a_lowered_program_hands_over_what_it_allocates():
    assert places(script(FIRST_32, main=ALLOCATE + "Module.f(x, y)\nreturn y")) == [("unwritten-output", 9)]
    filled_later = ALLOCATE + 'Module.f(x, y)\nR.call_packed("fill", y)\nreturn y'
    workspace = ALLOCATE + "Module.f(x, y)\nR.memory.kill_tensor(y)\nreturn x"
    assert places(script(FIRST_32, main=filled_later)) == places(script(FIRST_32, main=workspace)) == []


def test_a_kernel_without_a_body_is_a_placeholder():
    (found,) = rx.check(rx.parse(script("T.evaluate(0)", main=CALL)))
    assert (found.severity, found.code, found.line) == ("warning", "unwritten-output", 6)


PADDED = """
tile = T.alloc_buffer((40,), "float32")
twice = T.alloc_buffer((40,), "float32")
for i in range({filled}):
    tile[i] = A[i]
for i in range(40):
    value: T.let[T.float32] = tile[i]
    twice[i] = value * 2.0
for i in range(32):
    {use}
"""


@pytest.mark.parametrize(
    "use, reached",
    [
        ("C[i] = twice[i]", "the output `C[31]`"),
        ("if twice[i] > 0.0:\n        C[i] = 1.0", "a condition"),
        ('C[i] = A[T.Cast("int32", twice[i])]', "an index"),
    ],
)
def test_an_undefined_value_matters_only_where_it_is_used(use, reached):
    assert findings(script(PADDED.format(filled=32, use=use), STATIC)) == []
    ((code, line, message),) = findings(script(PADDED.format(filled=31, use=use), STATIC))
    assert (code, line) == ("undefined-value", 12)
    assert message.startswith("`tile[31]` is read at i = 31") and message.endswith(reached)


REDUCTION = """
total = T.sblock_alloc_buffer((1,), scope="{scope}")
for k in T.thread_binding(32, thread="threadIdx.x"):
    with T.sblock("sum"):
        v = T.axis.reduce(32, k)
        with T.init():
            total[0] = 0.0
        total[0] = total[0] + A[v]
    C[k] = total[0]
"""


@pytest.mark.parametrize("scope", ["shared", "local"])
def test_a_reduction_across_threads_is_no_race(scope):
    text = script(REDUCTION.format(scope=scope), STATIC, CALL, "32")
    assert findings(text) == [] and left_open(text) == ""


EXCHANGE = """
tile = T.alloc_buffer((32,), "float32", scope="{scope}")
for tx in T.thread_binding(32, thread="threadIdx.x"):
    for step in range(2):
        {before}
        for again in T.thread_binding(32, thread="threadIdx.x"):
            tile[again] = A[again] + T.Cast("float32", step)
        {between}
        C[tx] = C[tx] + tile[31 - tx]
"""
BARRIER, NOTHING = 'T.tvm_storage_sync("shared")', "T.evaluate(0)"


@pytest.mark.parametrize("before, between", [(NOTHING, BARRIER), (BARRIER, NOTHING)])
def test_barriers_are_needed_only_once_they_are_explicit(before, between):
    body = EXCHANGE.format(scope="shared", before=before, between=between)
    assert places(script(body, STATIC)) == []
    assert places(script(body, STATIC), explicit_barriers=True) == [("race", 14)]
    assert places(script('T.func_attr({"calling_conv": 2})' + body, STATIC)) == [("race", 15)]
    both = EXCHANGE.format(scope="shared", before=BARRIER, between=BARRIER)
    assert places(script(both, STATIC), explicit_barriers=True) == []


def test_local_memory_is_a_threads_own():
    body = EXCHANGE.format(scope="local", before=BARRIER, between=BARRIER)
    assert places(script(body, STATIC)) == [("undefined-value", 14)]


@pytest.mark.parametrize("value", ["A[i]", 'T.Cast("float32", i)'])
def test_writes_of_different_values_race(value):
    ((code, line, message),) = findings(script(f"for i in T.parallel(32):\n    C[i // 2] = {value}", STATIC))
    assert (code, line) == ("race", 8)
    assert message.startswith("`C[15]` is given different values at i = 31 and at i = 30")


def test_each_lane_of_a_vector_is_checked():
    body = "for i in range(8):\n    C[T.Ramp(i * 4, 1, 4)] = A[T.Ramp(i * 4 + 1, 1, 4)]"
    assert findings(script(body, STATIC, CALL, "32")) == [
        ("out-of-bounds", 8, "`A[32]` is read at i = 7, outside the shape (32,)")
    ]


def test_overflow_needs_a_bound_on_the_sizes():
    body = 'for i in range(n):\n    C[i] = A[T.Cast("int32", i)]'
    assert places(script(body, main=CALL)) == []
    bounded = 'R.func_attr({"tir_var_upper_bound": {"n": 4294967296}})\n' + CALL
    ((code, line, message),) = findings(script(body, main=bounded))
    assert (code, line) == ("index-overflow", 8) and message.startswith("with n = 2147483649,")


@pytest.mark.parametrize(
    "call, wrong",
    [
        ('R.take(x, R.const([3, -4], "int64"), axis=0)', None),
        ('R.take(x, R.const([9], "int64"), axis=0, mode="wrap")', None),
        ('R.take(x, R.const([-5], "int64"), axis=0)', "index -5 is outside axis 0, of size 4"),
        ("R.take(x, R.prim_value(8), axis=-1)", "index 8 is outside axis -1, of size 8"),
        ("R.take(x, nine, axis=1)", "index 9 is outside axis 1, of size 8"),
        ('R.gather_nd(x, R.const([[3, 7]], "int64"))', None),
        ('R.gather_nd(x, R.const([[7, 3]], "int64"))', "index 7 is outside axis 0, of size 4"),
        ('R.gather_elements(x, R.const([[8]], "int64"), axis=1)', "index 8 is outside axis 1, of size 8"),
        ("R.index_tensor(x, (nine,))", "index 9 is outside axis 0, of size 4"),
    ],
)
def test_a_constant_index(call, wrong):
    text = '@R.function\ndef main(x: R.Tensor((4, 8), "float32")):\n'
    text += f'    nine = R.const([9], "int64")\n    return {call}\n'
    expected = [("out-of-bounds", 4, f"{call.partition('(')[0]} can never run: {wrong}")] if wrong else []
    assert findings(text) == expected


@pytest.mark.parametrize("other, expected", [("x", [("use-after-kill", 9)]), ("c", [])])
def test_a_kill_counts_if_it_is_on_every_path(other, expected):
    text = f"""\
@R.function(pure=False)
def main(x: R.Tensor((4,), "float32"), c: R.Tensor((), "bool")):
    if c:
        R.memory.kill_tensor(x)
        r = R.const(0)
    else:
        R.memory.kill_tensor({other})
        r = R.const(1)
    y = R.exp(x)
    return y
"""
    assert places(text) == expected


@pytest.mark.parametrize(
    "old, new, silenced",
    [
        ("+ 1]", "+ 1]  # relaxscript: ignore[race, out-of-bounds]", True),
        ("C[i] =", "# relaxscript: ignore[out-of-bounds]\n            C[i] =", True),
        ('"float32")):', '"float32")):  # relaxscript: ignore[out-of-bounds]', True),
        ("+ 1]", "+ 1]  # relaxscript: ignore[race]", False),
        ("+ 1]", "+ 1]  # relaxscript: ignore[out-of-bounds]\n            C[i] = A[i + 2]", False),
    ],
)
def test_a_comment_silences_one_statement_or_function(old, new, silenced):
    assert (findings(script(SHIFTED).replace(old, new)) == []) == silenced


def test_codes_can_be_ignored():
    assert set(PROPERTIES) < set(CODES)
    assert findings(script(SHIFTED), ignore=["out-of-bounds"]) == []
    with pytest.raises(ValueError, match="cannot ignore 'syntax'"):
        findings(script(SHIFTED), ignore=["syntax"])


def test_the_command(tmp_path):
    path = write(str(tmp_path / "shifted.rx"), script(SHIFTED))
    found = invoke("check", path, "--verbose")
    assert (found.exit_code, found.stdout.splitlines()[-1]) == (1, "Checked 1 file: 1 error in 1 file.")
    (record,) = json.loads(invoke("check", path, "--format", "json").stdout)
    assert (record["code"], record["line"], record["column"]) == ("out-of-bounds", 8, 13)
    assert invoke("check", path, "--ignore", "out-of-bounds").stdout == "Checked 1 file: no errors.\n"
    assert invoke("check", path, "--ignore", "nothing").exit_code == 2
    assert invoke("fmt", path).exit_code == invoke("diff", path, path).exit_code == 0


def test_a_missing_solver_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "_isl", lambda: None)
    found = invoke("check", write(str(tmp_path / "shifted.rx"), script(SHIFTED)))
    assert "warning[no-solver]: kernels were not checked in full" in found.stdout
    assert (found.exit_code, found.stdout.splitlines()[-1]) == (
        0,
        "Checked 1 file: no errors, and 1 warning.",
    )


@pytest.mark.parametrize("limit", ["SOLVER_STEPS_A_QUESTION", "SOLVER_QUESTIONS_A_KERNEL"])
def test_a_question_past_a_limit_is_left_open(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    assert findings(script(SHIFTED)) == []
    assert "the solver's limit on work was reached" in left_open(script(SHIFTED))


def test_a_plain_kernel_needs_no_solver():
    text = script(
        """
        for i, k in T.grid(n, 8):
            with T.sblock("sum"):
                v, r = T.axis.remap("SR", [i, k])
                with T.init():
                    C[v] = 0.0
                C[v] = C[v] + A[v]
        """,
        main=CALL,
    )
    code = (
        "import sys, relaxscript as rx; print(rx.check(rx.parse(sys.stdin.read())), 'islpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True)
    assert done.stdout == "[] False\n"


@pytest.mark.parametrize("row, expected", [(0, []), (1, [("out-of-bounds", 7)])])
def test_a_vector_longer_than_a_row_runs_on(row, expected):
    params = 'A: T.Buffer((8, 4), "float32"), C: T.Buffer((32,), "float32")'
    assert places(script(f"C[0:32] = A[{row}, T.Ramp(0, 1, 32)]", params)) == expected


@pytest.mark.parametrize("result", ["total[0]", "total.data"])
def test_an_allreduce_writes_its_result(result):
    body = f"""
        total = T.alloc_local((1,), "float32")
        tx = T.launch_thread("threadIdx.x", 32)
        T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0)]), "reduce_scope", 0)
        T.tvm_thread_allreduce(T.uint32(1), A[tx], True, {result}, tx)
        C[tx] = total[0]
    """
    assert findings(script(body, STATIC)) == []


@pytest.mark.parametrize("scope, expected", [("shared", []), ("local", [("undefined-value", 11)])])
def test_virtual_threads_may_share_shared_memory(scope, expected):
    body = f"""
        tile = T.sblock_alloc_buffer((32,), scope="{scope}")
        for v in T.thread_binding(2, thread="vthread.x"):
            for tx in T.thread_binding(16, thread="threadIdx.x"):
                tile[v * 16 + tx] = A[v * 16 + tx]
                C[v * 16 + tx] = tile[31 - v * 16 - tx]
    """
    assert places(script(body, STATIC)) == expected


def test_nothing_is_claimed_of_memory_that_is_handed_to_a_call():
    text = script('T.call_extern("int32", "fill", C.data)', main=CALL)
    assert findings(text) == []
    assert "indices are in range is left open: a pointer to `C` is handed on" in left_open(text)
    assert "outputs are wholly written is left open" in left_open(text)
