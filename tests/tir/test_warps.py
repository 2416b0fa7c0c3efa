"""The intrinsics of a warp give what NumPy gives, and the sanitizer sees through them."""

import numpy as np
import pytest

import relaxscript as rx

RNG = np.random.default_rng(0)
SYNC = 'T.tvm_storage_sync("shared")'


def source(lines, threads=(2, 32), **arrays):
    params = ", ".join(f'{name}: T.Buffer({x.shape}, "{x.dtype}")' for name, x in arrays.items())
    head = [
        f'{axis} = T.launch_thread("threadIdx.{axis}", {n})' for axis, n in zip("yx", threads, strict=True)
    ]
    return f"@T.prim_func\ndef main({params}):\n" + "".join(f"    {line}\n" for line in (*head, *lines))


def run(lines, threads=(2, 32), explicit=True, **arrays):
    module = rx.parse(source(lines, threads, **arrays))
    rx.Interpreter(module, explicit_barriers=explicit)["main"](**arrays)
    return arrays["C"]


def failure(lines, **options):
    with pytest.raises(rx.Error) as caught:
        run(lines, **options)
    found = caught.value.diagnostics[0]
    return found.code, found.span.text, found.message


def operands(m, n, k, dtype="float16", out="float32"):
    """For each of two warps. Small integers, so that every sum is exact."""
    a, b = (RNG.integers(-4, 5, (2, *shape)).astype(dtype) for shape in ((m, k), (k, n)))
    return {"A": a, "B": b, "C": np.zeros((2, m, n), out)}


def expected(arrays):
    return arrays["A"].astype("float64") @ arrays["B"].astype("float64")


def wmma(m, n, k, dtype="float16", out="float32", layouts=("row_major",) * 3):
    """`C[y] = 1 + A[y] @ B[y]`, where A goes through shared memory."""
    sizes = f"{m}, {n}, {k}"
    strides = [
        pair[layout == "col_major"] for pair, layout in zip([(k, m), (n, k), (n, m)], layouts, strict=True)
    ]
    return [
        f'S = T.alloc_buffer(({2 * m * k},), "{dtype}", scope="shared")',
        f'a = T.alloc_buffer(({2 * m * k},), "{dtype}", scope="wmma.matrix_a")',
        f'b = T.alloc_buffer(({k * n},), "{dtype}", scope="wmma.matrix_b")',
        f'c = T.alloc_buffer(({m * n},), "{out}", scope="wmma.accumulator")',
        f'F = T.decl_buffer(({2 * m * k},), "{dtype}", data=A.data)',
        f"for i in range({m * k // 32}):",
        "    S[i * 64 + y * 32 + x] = F[i * 64 + y * 32 + x]",
        SYNC,
        f"T.tvm_fill_fragment(c.data, {sizes}, 0, T.float32(1))",
        f'T.tvm_load_matrix_sync(a.data, {sizes}, 1, S.access_ptr("r", offset=y * {m * k}), '
        f'{strides[0]}, "{layouts[0]}")',
        f'T.tvm_load_matrix_sync(b.data, {sizes}, 0, T.address_of(B[y, 0, 0]), {strides[1]}, "{layouts[1]}")',
        "T.tvm_mma_sync(c.data, 0, a.data, 1, b.data, 0, c.data, 0)",
        f"T.tvm_store_matrix_sync(c.data, {sizes}, 0, T.address_of(C[y, 0, 0]), "
        f'{strides[2]}, "{layouts[2]}")',
    ]


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("shape", [(16, 16, 16), (32, 8, 16), (8, 32, 16)])
@pytest.mark.parametrize("dtypes", [("float16", "float32"), ("float16", "float16"), ("int8", "int32")])
def test_fragments_multiply(shape, dtypes, explicit):
    arrays = operands(*shape, *dtypes)
    np.testing.assert_array_equal(
        run(wmma(*shape, *dtypes), explicit=explicit, **arrays), expected(arrays) + 1
    )


@pytest.mark.parametrize("which", "ABC")
def test_a_fragment_is_loaded_or_stored_by_columns(which):
    arrays = operands(32, 8, 16)
    want = expected(arrays) + 1
    arrays[which] = arrays[which].swapaxes(1, 2).copy()
    found = run(
        wmma(32, 8, 16, layouts=["col_major" if x == which else "row_major" for x in "ABC"]), **arrays
    )
    np.testing.assert_array_equal(found.swapaxes(1, 2) if which == "C" else found, want)


def test_a_product_in_float16_rounds_once():
    arrays = operands(16, 16, 16, out="float16")
    arrays["A"][:], arrays["B"][:] = 1, 1
    arrays["B"][:, 0] = 2048
    # Step by step, 2048 + 1 would stay 2048.
    assert (run(wmma(16, 16, 16, out="float16"), **arrays) == 2064).all()


@pytest.mark.parametrize(
    ("old", "new", "code", "place", "message"),
    [
        (
            "T.tvm_fill_fragment(c",
            "#",
            "undefined-value",
            "T.tvm_mma_sync",
            "`c[0]` is read before it is written",
        ),
        ("a.data, 1, b", "a.data, 0, b", "undefined-value", "T.tvm_mma_sync", "`a[0]` is read before"),
        ("a.data, 1, b", "a.data, 2, b", "index-out-of-range", "T.tvm_mma_sync", "the memory of `a`"),
        (SYNC, "#", "race", "T.tvm_load_matrix_sync(a", "reads `S["),
        ("C[y, 0, 0]", "C[0, 0, 0]", "race", "T.tvm_store_matrix_sync", "write different values to `C[0]`"),
        (
            "(c.data, 16, 16, 16, 0, T.f",
            "(c.data, 8, 32, 16, 0, T.f",
            "shape-mismatch",
            "T.tvm_mma",
            "8×32×16",
        ),
        ("T.tvm_fill_fragment(c", "T.tvm_fill_fragment(S", "bad-argument", "T.tvm_fill", 'one of "shared"'),
        (SYNC, "c[0] = 1", "cannot-run", "T.tvm_fill", "both matrix intrinsics and indices"),
    ],
)
def test_a_wrong_use_of_fragments_is_reported(old, new, code, place, message):
    found = failure([line.replace(old, new) for line in wmma(16, 16, 16)], **operands(16, 16, 16))
    assert (found[0], found[1][: len(place)]) == (code, place)
    assert message in found[2]


@pytest.mark.parametrize("transposed", [False, True])
def test_simdgroup_matrices_multiply(transposed):
    arrays = operands(8, 8, 8)
    lines = [
        'm = T.alloc_buffer((128,), "float16", scope="metal.simdgroup")',
        'c = T.alloc_buffer((128,), "float32", scope="metal.simdgroup")',
        "T.metal.make_filled_simdgroup_matrix(c.data, 0, T.float32(2), 8, 8)",
        "T.metal.simdgroup_load(m.data, 0, T.address_of(A[y, 0, 0]), 8, 8, 8, False)",
        f"T.metal.simdgroup_load(m.data, 1, T.address_of(B[y, 0, 0]), 8, 8, 8, {transposed})",
        "T.metal.simdgroup_multiply_accumulate(c.data, 1, m.data, 0, m.data, 1, c.data, 0)",
        "T.metal.simdgroup_store(c.data, 1, T.address_of(C[y, 0, 0]), 8, 8, 8, False)",
    ]
    want = expected(arrays | {"B": arrays["B"].swapaxes(1, 2)} if transposed else arrays)
    np.testing.assert_array_equal(run(lines, **arrays), want + 2)


def ptx(dtype, out, transposed):
    """`C[y] = A[y] @ B[y]` in two halves of 8 columns. If `transposed`, B is stored by columns."""
    k, count = (16, 8) if dtype == "float16" else (32, 16)
    rows = f"x % 16 * {k} + x // 16 * {k // 2}"
    other = f"(x // 16 * 8 + x % 8) * {k} + x % 16 // 8 * {k // 2}" if transposed else rows if k == 16 else 16
    return [
        *(f'{name} = T.alloc_local(({count},), "{dtype}")' for name in "ab"),
        f'c = T.alloc_buffer((256,), "{out}", scope="warp")',
        "T.cuda.mma_fill_legacy(8, c.data, 0)",
        f'T.ptx_legacy.ldmatrix(False, 4, ".b16", a.data, 0, T.address_of(A[y, 0, 0]), {rows})',
        f'T.ptx_legacy.ldmatrix({not transposed}, 4, ".b16", b.data, 0, T.address_of(B[y, 0, 0]), {other})',
        "for h in range(2):",
        f'    T.ptx_legacy.mma("m16n8k{k}", "row", "col", "{dtype}", "{dtype}", "{out}", '
        f"a.data, 0, b.data, h * {count // 2}, c.data, x * 8 + h * 4, False)",
        "T.cuda.mma_store_legacy(16, 16, T.address_of(C[y, 0, 0]), c.data, 0, 16)",
    ]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "out", "k"), [("float16", "float32", 16), ("int8", "int32", 32)])
def test_ptx_instructions_multiply(dtype, out, k, transposed):
    arrays = operands(16, 16, k, dtype, out)
    stored = {"B": arrays["B"].swapaxes(1, 2).copy()} if transposed else {}
    np.testing.assert_array_equal(run(ptx(dtype, out, transposed), **arrays | stored), expected(arrays))


@pytest.mark.parametrize(
    ("old", "new", "code", "message"),
    [
        ("T.cuda.mma_fill", "#", "undefined-value", "`c[0]` is read before it is written"),
        ("m16n8k16", "m8n8k4", "cannot-run", "runs only with the shapes m16n8k*"),
    ],
)
def test_a_wrong_use_of_ptx_is_reported(old, new, code, message):
    found = failure(
        [line.replace(old, new) for line in ptx("float16", "float32", False)], **operands(16, 16, 16)
    )
    assert (found[0], found[1][:16]) == (code, "T.ptx_legacy.mma")
    assert message in found[2]


def lanes():
    return {"A": np.arange(64, dtype="uint32").reshape(2, 32), "C": np.zeros((2, 32), "uint32")}


@pytest.mark.parametrize(
    ("call", "partner"),
    [
        ("T.cuda.__shfl_xor_sync(T.uint32(0xFFFFFFFF), A[y, x], 5, 32)", lambda x: x ^ 5),
        ("T.cuda.__shfl_sync(T.uint32(0xFFFFFFFF), A[y, x], 3, 8)", lambda x: x // 8 * 8 + 3),
        ("T.metal.simd_shuffle_up(A[y, x], 2)", lambda x: np.where(x < 2, x, x - 2)),
        ("T.webgpu.subgroup_shuffle_down(A[y, x], 4)", lambda x: np.where(x < 28, x + 4, x)),
    ],
)
def test_each_target_spells_its_shuffles(call, partner):
    np.testing.assert_array_equal(
        run([f"C[y, x] = {call}"], **lanes()), lanes()["A"][:, partner(np.arange(32))]
    )


def test_a_shuffle_from_an_idle_thread_is_undefined():
    shuffle = "v = T.tvm_warp_shuffle_down(T.tvm_warp_activemask(), A[y, x], 4, 32, 32)"
    found = run(["if x < 8:", f"    {shuffle}", "    if x < 4:", "        C[y, x] = v"], **lanes())
    np.testing.assert_array_equal(found[:, :4], lanes()["A"][:, 4:8])
    code, place, message = failure(["if x < 8:", f"    {shuffle}", "    C[y, x] = v"], **lanes())
    assert (code, place) == ("undefined-value", shuffle)
    assert "an idle thread" in message


def test_the_active_mask_has_the_threads_at_the_statement():
    found = run(["if x < 3 + y:", "    C[y, x] = T.tvm_warp_activemask()"], **lanes())
    assert found[:, :4].tolist() == [[7, 7, 7, 0], [15, 15, 15, 15]]
    assert run(["C[y, x] = T.tvm_warp_activemask()"], threads=(1, 4), **lanes())[0, 0] == 15


def dots(a, b, count):
    return (a.astype("int64") * b).reshape(-1, count).sum(1)


@pytest.mark.parametrize(
    ("call", "signs", "oracle"),
    [
        ("'llvm.aarch64.neon.sdot', C[0:4], A[0:16], B[0:16]", "ii", lambda a, b: dots(a, b, 4) + 1),
        ("'llvm.aarch64.neon.udot', C[0:4], A[0:16], B[0:16]", "uu", lambda a, b: dots(a, b, 4) + 1),
        (
            "'llvm.x86.avx512.vpdpbusd.128', C[0:4], T.reinterpret('int32x4', A[0:16]), "
            "T.reinterpret('int32x4', B[0:16])",
            "ui",
            lambda a, b: dots(a, b, 4) + 1,
        ),
        (
            "'llvm.x86.avx512.pmaddw.d.512', T.call_llvm_pure_intrin('int16x8', "
            "'llvm.x86.avx512.pmaddubs.w.512', A[0:16], B[0:16]), T.Broadcast(T.int16(1), 8)",
            "ui",
            lambda a, b: dots(dots(a, b, 2).clip(-(2**15), 2**15 - 1), 1, 2),
        ),
        (
            "'llvm.aarch64.neon.addp', "
            + ", ".join(
                "T.call_llvm_pure_intrin('int32x4', 'llvm.aarch64.neon.saddlp', "
                f"T.call_llvm_pure_intrin('int16x8', 'llvm.aarch64.neon.smull', A[{half}], B[{half}]))"
                for half in ("0:8", "8:16")
            ),
            "ii",
            lambda a, b: dots(a, b, 4),
        ),
    ],
)
def test_vector_dot_products(call, signs, oracle):
    a, b = (RNG.integers(0, 256, 16).astype(f"{sign}1") for sign in signs)
    a[:2], b[:2] = np.iinfo(a.dtype).max, 127
    line = f"C[0:4] = T.call_llvm_pure_intrin('int32x4', {call})"
    np.testing.assert_array_equal(run([line], (1, 1), A=a, B=b, C=np.ones(4, "int32")), oracle(a, b))


@pytest.mark.parametrize(
    "call",
    [
        "T.dp4a(A[x, 0:4], B[x, 0:4], 5)",
        "T.call_pure_extern('int32', '__dp4a', A[x, 0:4], B[x, 0:4], 5)",
        "T.call_llvm_pure_intrin('int32', 'llvm.amdgcn.sdot4', T.reinterpret('int32', A[x, 0:4]), "
        "T.reinterpret('int32', B[x, 0:4]), 5, T.bool(True))",
    ],
)
def test_dot_products_of_four_bytes(call):
    a, b = RNG.integers(-128, 128, (2, 8, 4)).astype("int8")
    found = run([f"C[x] = {call}"], (1, 8), A=a, B=b, C=np.zeros(8, "int32"))
    np.testing.assert_array_equal(found, dots(a, b, 4) + 5)


def test_a_vector_longer_than_a_row_goes_on_in_memory():
    a = np.arange(12, dtype="int32").reshape(3, 4)
    assert run(["C[0:8] = A[1, T.Ramp(0, 1, 8)]"], (1, 1), A=a, C=np.zeros(8, "int32")).tolist() == [
        *range(4, 12)
    ]
    found = failure(["C[0:8] = A[2, T.Ramp(0, 1, 8)]"], threads=(1, 1), A=a, C=np.zeros(8, "int32"))
    assert found[:2] == ("index-out-of-range", "C[0:8] = A[2, T.Ramp(0, 1, 8)]")
