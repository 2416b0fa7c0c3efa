import textwrap

import numpy as np
import pytest
from support.cli import function

import relaxscript as rx
from relaxscript.debug import Reference, judge


def tensors(**types):
    """`x="float32 n,4"` is a parameter of that dtype and shape."""
    written = []
    for name, ty in types.items():
        dtype, _, dims = ty.partition(" ")
        shape = tuple(int(dim) if dim.isdigit() else dim for dim in dims.split(",") if dim)
        written.append(f'{name}: R.Tensor({shape}, "{dtype}")')
    return ", ".join(written)


X, N, NM = tensors(x="float32 64"), tensors(x="float32 n"), tensors(x="float32 n,m")
SIZED = "n = T.int64(); "


def verdict(params, a, b, **options):
    return judge(rx.parse(function(a, params), "a.rx"), rx.parse(function(b, params), "b.rx"), **options)


def said(found):
    return "\n".join(map(str, found.diagnostics))


def branch(condition, then="R.exp(x)", otherwise="R.tanh(x)"):
    return f"if {condition}:;     y = {then}; else:;     y = {otherwise}; return y"


def module(*functions):
    text = "\n".join(textwrap.dedent(each).strip("\n") for each in functions)
    return rx.parse("@I.ir_module\nclass Module:\n" + textwrap.indent(text, "    "), "module.rx")


def kernel(params, body, name="k", private=True):
    head = f"@T.prim_func(private={private}, s_tir=True)\ndef {name}({params}):\n"
    return head + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")


@pytest.mark.parametrize(
    ("params", "a", "b"),
    [
        # Sizes.
        (NM, "return x", "return R.permute_dims(x)"),
        (N, "return x", "return R.strided_slice(x, [0], [0], [1000])"),
        (N, SIZED + "return x", SIZED + branch("n == 1", "-x", "x")),
        (N, SIZED + "return x", SIZED + branch("n == 100", "-x", "x")),
        (N, SIZED + "return x", SIZED + branch("n % 128 == 0", "-x", "x")),
        (N, SIZED + "return x", SIZED + branch("40 < n and n < 44", "-x", "x")),
        (N, SIZED + "return R.reshape(x, (n // 6, 6))", SIZED + "return R.reshape(-x, (n // 6, 6))"),
        (N, "return R.reshape(x, (3, 7))", "return R.reshape(-x, (3, 7))"),
        ('x: R.Tensor(dtype="float32", ndim=2)', "return R.sum(x, axis=0)", "return R.sum(x, axis=0) * 2.0"),
        # Values.
        (X, "return R.clip(x, -500, 500)", "return x"),
        (X, "return R.isnan(x)", "return R.isinf(x)"),
        (X, "return R.equal(x, R.flip(x, 0))", "return R.not_equal(x, x)"),
        (tensors(i="int64 64"), 'return R.where(R.equal(i, R.const(50256, "int64")), -i, i)', "return i"),
        (X, "return R.nn.relu(x)", "return R.nn.relu6(x)"),
        (X, "return R.tanh(x * 1000.0)", "return R.tanh(x * 2000.0)"),
        (X, "return x * 1e-30", "return x * 1.01e-30"),
        (X, 'return R.astype(R.astype(x, "bfloat16"), "float32")', "return x"),
        (X, "return x * x", 'h = R.astype(x, "float16"); return R.astype(h * h, "float32")'),
        (tensors(x="float16 64"), "return x * x", 'return x * x * R.const(1.03, "float16")'),
        (tensors(x="int64 64"), "return x", 'return R.astype(R.astype(x, "int32"), "int64")'),
        (tensors(x="int32"), "return R.abs(x)", "return x"),
        (tensors(x="int32 64", d="int32 64"), "return R.floor_mod(x, d)", "return R.mod(x, d)"),
        (
            tensors(x="uint32 64", s="uint32 64"),
            "return R.right_shift(x, s)",
            'return R.right_shift(x, R.bitwise_and(s, R.const(15, "uint32")))',
        ),
        (
            tensors(x="float32 64", i="int64 64"),
            'return R.sum(x + R.astype(i, "float32"))',
            'return R.sum(R.astype(i, "float32"))',
        ),
        ("k: T.int32", "return T.max(k, 0)", "return k"),
        # Branches.
        *(
            (
                f"{X}, {tensors(k='int32', c='bool', d='bool')}",
                branch(condition),
                branch(condition, "R.sin(x)"),
            )
            for condition in (
                'R.equal(k, R.const(77, "int32"))',
                "R.logical_and(c, R.logical_not(d))",
                "R.greater(R.min(x), R.const(0.0))",
                "R.less(R.mean(x), R.const(-500.0))",
            )
        ),
        # Effects.
        (X, "R.assert_op(R.const(True)); return x", "return x"),
        (X, "R.print(x); return x", "R.print(-x); return x"),
    ],
)
def test_a_difference_is_found_and_no_program_differs_from_itself(params, a, b):
    found = verdict(params, a, b)
    assert found.outcome == "differ" and found.diagnostics[0].path == "b.rx", said(found)
    assert (same := verdict(params, a, a)), said(same)


@pytest.mark.parametrize(
    ("params", "a", "b"),
    [
        (X, "return R.zeros_like(x)", 'return R.zeros((64,), "float32")'),
        (N, "return (x, R.shape_of(x))", SIZED + "return (x, R.shape([n]))"),
        (X, "return R.argmax(x)", "return R.argmin(-x)"),
        (X, branch("R.const(True)"), "return R.exp(x)"),
        (X, "R.print(x + x + x); return R.tuple()", "R.print(x * 3.0); return R.tuple()"),
        (tensors(x="float32 64,512"), "return R.sum(x * 1e6, axis=1)", "return R.sum(x, axis=1) * 1e6"),
        (
            tensors(x="float32 100000"),
            'return R.astype(R.astype(x / 3.0, "float16"), "float32")',
            'return R.astype(R.astype(x * 0.33333334, "float16"), "float32")',
        ),
        (
            tensors(x="float32 500000"),
            'return R.astype(x / 0.003, "int32")',
            'return R.astype(x * 333.33334, "int32")',
        ),
        (tensors(s="int64 2"), "t = R.tensor_to_shape(s); return (s, t)", "return (s, R.tensor_to_shape(s))"),
        (
            tensors(x="float32 64", i="int64 8"),
            'return R.take(x, i * R.const(2, "int64"))',
            "return R.take(x, i + i)",
        ),
        (
            N,
            "R.assert_op(R.greater(R.min(x), R.const(0.0))); return x",
            "R.assert_op(R.const(True)); return x",
        ),
    ],
)
def test_agreement(params, a, b):
    assert (found := verdict(params, a, b)), said(found)


@pytest.mark.parametrize(
    ("params", "a", "b", "message"),
    [
        (X, "return R.nn.relu(x - 1e12)", "return R.nn.relu(x - 2e12)", "is constant"),
        (X, "return R.tanh(x) * 1e-7 + 1.0", "return R.tanh(x) * 2e-7 + 1.0", "is constant"),
        (X, "return (x, R.exp(x + 1e9))", None, "output_1 of `main` is all NaN or infinite"),
        (X, "return R.strided_slice(x, [0], [5], [5])", None, "has no elements"),
        (
            tensors(x="float32 50,60"),
            "return R.sum(x - R.mean(x, 1, True), 1)",
            "return R.sum(x, 1) - R.mean(x, 1) * 60.0",
            "rounding alone",
        ),
        (X, branch("R.isnan(R.sum(x))"), None, "a.rx:3:5: proves-nothing: this condition was always False"),
        (X, 'R.assert_op(R.const(False), format="no"); return x', None, "refused all the inputs"),
        ("x: R.Any", "return x", None, "cannot be made up"),
    ],
)
def test_what_proves_nothing_is_no_agreement(params, a, b, message):
    found = verdict(params, a, b or a)
    assert found.outcome == "unproved" and not found and message in said(found), said(found)
    assert "agree" not in said(found)


def test_sizes_keep_to_the_bounds_that_either_program_states():
    bounded = 'R.func_attr({"tir_var_upper_bound": {"n": 20}}); return R.strided_slice(x, [0], [0], [20])'
    found = verdict(N, "return x", bounded)
    assert found and "n = 20" in said(found)


def test_refused_sizes_are_skipped_and_said():
    body = SIZED + "R.assert_op(n % 4 == 0); return x"
    found = verdict(N, body, body)
    assert found and "refuses these sizes, which were skipped: n = 7; n = 1" in said(found)
    assert verdict(N, "return x", body).diagnostics[0].code == "assertion-failed"


def test_a_fixed_dimension_and_the_seed_hold_for_every_trial():
    found = verdict(NM, "return x", "return -x", dims={"n": 3}, seed=5)
    other = verdict(NM, "return x", "return -x", dims={"n": 3})
    x, y = (each.mismatches[0].trial.inputs["x"] for each in (found, other))
    assert x.shape == y.shape == (3, 7) and not np.array_equal(x, y)


def test_a_size_that_costs_too_much_is_said():
    body = "return R.strided_slice(x, [0], [0], [100000])"
    found = verdict(tensors(x="float32 n,4096"), body, body)
    assert found and "sizes past 100000 cost too much" in said(found)


COPY = """
    n = T.int64()
    A = T.match_buffer(a, (n,))
    B = T.match_buffer(b, (n,))
    for i, j in T.grid({tiles}, 256):
        if i * 256 + j < n:
            B[i * 256 + j] = A[{index}]
"""


@pytest.mark.parametrize(
    ("tiles", "index", "outcome"),
    [
        ("(n + 255) // 256", "i * 256 + j", "agree"),
        ("(n + 255) // 256", "j", "differ"),
        ("3", "i * 256 + j", "differ"),
    ],
)
def test_sizes_go_past_the_tiles_of_a_kernel(tiles, index, outcome):
    main = function(SIZED + 'return R.call_tir(Module.k, (x,), R.Tensor((n,), "float32"))', N)
    tiled = module(kernel("a: T.handle, b: T.handle", COPY.format(tiles=tiles, index=index)), main)
    assert judge(rx.parse(function("return x", N)), tiled).outcome == outcome


def test_an_access_out_of_bounds_on_either_side_is_located():
    main = function(SIZED + 'return R.call_tir(Module.k, (x,), R.Tensor((n,), "float32"))', N)
    body = COPY.format(tiles="(n + 255) // 256", index="i * 257 + j")
    broken, right = module(kernel("a: T.handle, b: T.handle", body), main), rx.parse(function("return x", N))
    for pair in (broken, right), (right, broken):
        first = judge(*pair).diagnostics[0]
        assert (first.severity, first.code, first.path, first.line) == (
            "error",
            "index-out-of-range",
            "module.rx",
            10,
        )


def test_integers_suit_their_use_in_flat_kernels_after_memory_planning():
    params = tensors(ids="int32 200", ends="int32 200", packed="uint32 200", table="float32 50,4")
    buffers = params.replace("R.Tensor", "T.Buffer") + ', out: T.Buffer((200,), "float32")'
    gather = """
        flat = T.decl_buffer((200,), data=table.data)
        for i in range(200):
            row: T.let[T.int32] = ids[i] * 4
            out[i] = T.Cast("float32", T.shift_right(packed[i], T.uint32(28)))
            for j in range(ends[i]):
                out[i] = out[i] + flat[row + j % 4]
    """
    alloc = 'R.builtin.alloc_tensor(R.shape([200]), R.dtype("float32"), 0)'
    main = function(f"out = {alloc}; Module.k(ids, ends, packed, table, out); return out", params)
    a, b = (module(kernel(buffers, body), main) for body in (gather, gather.replace("28", "29")))
    inputs = judge(a, b).mismatches[0].trial.inputs
    assert (inputs["ids"].min(), inputs["ids"].max(), inputs["ends"].max()) == (0, 49, 4)
    assert (inputs["packed"].min(), inputs["packed"].max()) == (0, 2**32 - 1)


def test_a_changed_input_is_compared():
    double = kernel('A: T.Buffer((64,), "float32")', "for i in range(64):\n    A[i] = A[i] * T.float32(2)")
    in_place = 'return R.call_tir_inplace(Module.k, (x,), [0], R.Tensor((64,), "float32"))'
    asked, lowered = (module(double, function(body, X)) for body in (in_place, "Module.k(x); return x"))
    assert judge(asked, lowered)
    assert "the input `x` afterwards: 64 of 64" in said(judge(rx.parse(function("return x + x", X)), lowered))


@pytest.mark.parametrize(
    ("depth", "terms", "outcome"), [(4096, 4096, "agree"), (4096, 4064, "differ"), (64, 63, "differ")]
)
def test_a_float16_accumulator_gets_room_to_round_and_no_more(depth, terms, outcome):
    params = tensors(x=f"float16 8,{depth}", w=f"float16 {depth},32")
    loops = f"""
        for i, j in T.grid(8, 32):
            y[i, j] = T.float16(0)
            for k in range({terms}):
                y[i, j] = y[i, j] + x[i, k] * w[k, j]
    """
    product = kernel(params.replace("R.Tensor", "T.Buffer") + ', y: T.Buffer((8, 32), "float16")', loops)
    main = function('return R.call_tir(Module.k, (x, w), R.Tensor((8, 32), "float16"))', params)
    assert (
        judge(rx.parse(function("return R.matmul(x, w)", params)), module(product, main)).outcome == outcome
    )


def named(name, body, params=X):
    return function(body, params).replace("main", name)


def test_every_public_function_runs():
    a = module(named("main", "return x"), named("decode", "return x", N))
    b = module(named("main", "return x"), named("decode", "return -x", N))
    assert judge(a, b, dims={"n": 4}).diagnostics[1].message.startswith("`decode`: output: 4 of 4")
    assert judge(a, b, "main")
    alone = module(named("main", "return x"))
    assert judge(a, alone).outcome == "unproved" and judge(alone, a)
    assert judge(module(named("f", "return x")), module(named("g", "return x")))


def test_a_parameter_that_only_the_candidate_has_is_not_blamed():
    a, b = (
        rx.parse(function("return x + x", X)),
        rx.parse(function("return x + w", f"{X}, {tensors(w='float32 64')}")),
    )
    assert "only B has the input `w`" in said(judge(a, b))
    ramp = np.arange(64, dtype="float32")
    assert judge(a, b, given={"x": ramp, "w": ramp})


def test_lifted_weights_are_prepared_first():
    params = tensors(x="float32 4,6", w="float32 5,6")
    a = rx.parse(function("return R.linear(x, w)", params))
    prepare = named(
        "main_transform_params", "return (R.permute_dims(p[0]),)", 'p: R.Tuple(R.Tensor((5, 6), "float32"))'
    )
    assert judge(a, module(function("return R.matmul(x, w)", params.replace("5, 6", "6, 5")), prepare))


def test_the_reference_runs_once_for_many_candidates():
    calls = []
    source = function('return R.call_packed("f", x, ty_args=R.Tensor(dtype="float32", ndim=1))', N)
    reference = Reference(rx.parse(source), externs={"f": lambda x: calls.append(1) or -x})
    assert reference.judge(rx.parse(function("return -x", N)))
    count = len(calls)
    assert reference.judge(rx.parse(function("return x * -1.0", N))) and len(calls) == count


def test_large_values_do_not_overflow_a_float16_sum():
    a = "return R.mean(x * x, axis=1)"
    b = 'return R.sum(x * x, axis=1) / R.const(2048, "float16")'
    assert verdict(tensors(x="float16 4,2048"), a, b)


def copying(body, result="y"):
    buffers = 'A: T.Buffer(("n",), "float32"), B: T.Buffer(("n",), "float32")'
    call = 'y = R.call_tir(Module.k, (x,), out_ty=R.Tensor((n,), "float32"))'
    main = function(f"{SIZED}{call}; return {result}", N)
    return module(kernel(buffers, f"n = T.int64()\nfor i in range(n):\n    {body}"), main)


@pytest.mark.parametrize("index", ["T.bitwise_and(i, T.int64(255))", 'T.Cast("uint8", i)'])
def test_sizes_go_past_an_index_that_wraps(index):
    assert judge(copying("B[i] = A[i]"), copying(f"B[i] = A[{index}]")).outcome == "differ"


def test_an_input_that_is_overwritten_and_used_again_rules_out_agreement():
    right, wrong = "B[i] = A[i]", "B[i] = A[i]\n    A[i] = T.float32(0)"
    assert judge(copying(right), copying(wrong)) and not rx.check(copying(wrong))
    broken = copying(wrong, "R.add(x, y)")
    found = judge(copying(right, "R.add(x, y)"), broken)
    assert found.outcome == "unproved" and found.diagnostics[:1] == rx.check(broken)
    assert found.diagnostics[0].message == "the kernel `k` writes to its input `x`, which is used again"
    assert found.diagnostics[0].line == 12 and judge(broken, broken)
