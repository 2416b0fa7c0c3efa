"""Forms that TVM prints, some of which it cannot read back itself."""

import json

import pytest
from support.kernel_text import assert_same, canonical, error, in_block, kernel

import relaxscript as rx


@pytest.mark.parametrize("header", ["T.reads(A[0:n[0]])", 'T.sblock_attr({"size": n[0]})'])
def test_a_header_mentions_a_buffer_before_its_allocation(header):
    allocation, rest = 'n = T.sblock_alloc_buffer((1,), "int32")', "n[0] = 4\nB[0] = A[n[0] - 1]"
    dump = in_block(f'n = T.Buffer((1,), "int32")  # kept\n{header}\n{allocation}\n{rest}')
    assert_same(dump, in_block(f"{allocation}\n{header}\n{rest}"))
    assert "n = T.Buffer" not in canonical(dump)


def test_a_header_mentions_a_buffer_of_an_inner_block():
    inner = 'with T.sblock("c"):\n    n = T.sblock_alloc_buffer((1,), "int32")\n    B[0] = A[n[0]]'
    text = canonical(in_block(f'n = T.Buffer((1,), "int32")\nT.reads(A[0:n[0]])\n{inner}'))
    assert text.index("n = T.Buffer") < text.index('T.sblock("b")')


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", "(3, 2)"), ("uint8", "(3, 8)"), ("int16", "(3, 4)")]
)
def test_a_view_as_another_dtype_scales_the_last_dimension(dtype, shape):
    text = canonical(kernel(f'C = T.alloc_buffer((3, 4), "float16")\nV = C.view("{dtype}")\nV[0, 0] = 1'))
    assert f'V = T.decl_buffer({shape}, "{dtype}", data=C.data)' in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('V = A.view(4, "float32")', "expected a scalar"),
        ('V = A.view("n")', "unknown dtype"),
        ('V = T.decl_buffer("float32", data=A.data)', "found the dtype 'float32'"),
        ('V = T.alloc_buffer((4, "float16"))', "found the dtype 'float16'"),
        ("T.evaluate(T.sblock_alloc_buffer((1,))[0])", "on a line of its own"),
    ],
)
def test_an_argument_in_the_wrong_place_is_refused(line, message):
    found = error(kernel(line))
    assert message in found.message
    assert found.line == 3


def test_a_root_block_that_hands_out_a_pointer_keeps_its_empty_regions():
    body = 'with T.sblock("b"):\n    T.reads()\n    T.writes(B[0:2])\n    T.call_extern("int32", "g", B.data)'
    assert "T.reads()" in canonical(kernel(body, flags="(s_tir=True)"))


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("B[t] = 0\nT.launch_thread(t, 2)\nB[t] = 1", 4),
        ("with T.launch_thread(t, 2):\n    B[t] = 1\nB[t] = 0", 6),
    ],
)
def test_a_thread_has_no_value_outside_its_launch(body, line):
    found = error(kernel(f't = T.env_thread("threadIdx.x")\n{body}'))
    assert (found.line, found.message) == (
        line,
        "the thread `t` has no value here, outside its T.launch_thread",
    )


def test_one_with_of_many_blocks_survives_a_round_trip():
    blocks = ", ".join(['T.sblock("b")'] * 95)
    module = rx.parse(kernel(f"with {blocks}:\n    B[0] = 0", flags="(s_tir=True)"))
    rx.assert_structural_equal(module, rx.parse(module.script()))


def test_text_that_would_be_indented_past_the_limit_is_refused():
    blocks = ", ".join(['T.sblock("b")'] * 99)
    found = error(kernel(f"with {blocks}:\n    B[0] = 0", flags="(s_tir=True)"))
    assert (found.code, found.line) == ("limit", 2)
    assert "indentation" in found.message


def with_target(target):
    return f'T.func_attr({{"target": {target}}})\nB[0] = 0'


LLVM = '{"keys": ["cpu"], "kind": "llvm", "mtriple": "x86_64-conda-linux-gnu", "tag": ""}'


@pytest.mark.parametrize(
    ("typed", "dumped"),
    [
        (with_target('T.target("llvm")'), with_target(f"T.target({LLVM})")),
        (
            with_target('T.target("c", host="llvm")'),
            with_target(f'T.target({{"host": {LLVM}, "keys": ["cpu"], "kind": "c", "tag": ""}})'),
        ),
        ('T.call_extern("g", dtype="")', 'T.call_extern("void", "g")'),
        ('T.call_extern("handle", "g")', 'T.call_extern(T.handle().ty, "g")'),
        ('T.call_intrin("int32", "tirx.tvm_storage_sync", "shared")', 'T.tvm_storage_sync("shared")'),
        ('T.Call("int32", "tirx.tvm_call_packed", ["g"])', 'T.call_packed("g")'),
        ('T.Call("tirx.call_extern", ["g"], ret_ty="int8")', 'T.call_extern("int8", "g")'),
        ('T.call_llvm_intrin("int8", "llvm.ctpop.i8", 1)', 'T.call_llvm_intrin("int8", "llvm.ctpop", 1)'),
        (
            "B[T.ramp(0, 1, 4 * T.vscale())] = A[0 : 4 * T.vscale()]",
            "B[0 : T.vscale() * 4] = A[0 : T.vscale() * 4]",
        ),
        ("j = T.int32()\nT.bind(1, var=j)\nB[j] = 0", "j: T.let[T.int32] = 1\nB[j] = 0"),
        ("for i in range(T.ceildiv(n, 8)):\n    B[i] = 0", "for i in range((n + 7) // 8):\n    B[i] = 0"),
        ("B[0:2] = T.broadcast(1, 2)", "B[0:2] = T.Broadcast(T.float32(1.0), 2)"),
        ("B[0] = T.int8(n) == 4", "B[0] = T.int8(n) == T.int8(4)"),
        ("B[0] = T.float16(n) < 0.5", "B[0] = T.float16(n) < T.float16(0.5)"),
        (
            "x = T.int32()\nfor i in range(T.Let(x + x, where={x: n})):\n    B[i] = 0",
            "for i in range(T.Let(x + x, where={x: n})):\n    x = T.int32()\n    B[i] = 0",
        ),
    ],
)
def test_a_script_equals_its_dump(typed, dumped):
    params = "A: T.Buffer((8,)), B: T.Buffer((2,)), n: T.int32"
    assert_same(kernel(typed, params), kernel(dumped, params))


def test_targets_with_other_options_differ():
    a, b = (rx.parse(kernel(with_target(f'T.target("cuda", host="{host}")'))) for host in ("llvm", "c"))
    assert not rx.structural_equal(a, b)


def test_the_extent_of_a_grid_stays_as_written():
    assert "T.grid(2 * n)" in canonical(kernel("for i in T.grid(2 * n):\n    T.evaluate(i)", "n: T.int32"))


@pytest.mark.parametrize(
    ("typed", "dumped"),
    [
        ("B[0] = A[0] + 1", "B = A + 1"),
        ("x = A[0]\nB[0] = x", "x: T.int32 = A\nB = x"),
        ("C = A\nC[0] = 3", "A = 3"),
        ('T.call_extern("int32", "g", A.data, A[0])', 'T.call_extern("int32", "g", A.source.data, A)'),
        ('T.call_packed("g", A)\nA[0] = 1', 'T.call_packed("g", A)\nA = 1'),
        (
            'C = T.decl_buffer((1,), "int32", data=A.data)\nC[0] = 2',
            'C = T.decl_scalar(T.int32, data=A.source.data, elem_offset=0, scope="global")\nC = 2',
        ),
    ],
)
def test_buffers_of_one_element_are_dumped_as_scalars(typed, dumped):
    params = 'A: T.Buffer((1,), "int32"), B: T.Buffer((1,), "int32")'
    assert_same(kernel(typed, params), kernel(dumped, params))


def test_a_message_in_the_metadata_is_the_text_that_it_refers_to():
    nodes = [
        {"type": "ffi.String", "data": "ir.StringImm"},
        {"type": "ffi.String", "data": "a\nb"},
        {"type": "ir.StringImm", "data": {"value": 1}},
        {"type": "ffi.Array", "data": [2]},
        {"type": "ffi.Map", "data": [0, 3]},
    ]
    block = f"metadata = tvm.ir.load_json({json.dumps({'root_index': 4, 'nodes': nodes})!r})\n"
    text = block + kernel('assert A[0] > 0, metadata["ir.StringImm"][0]')
    assert rx.parse(text)["f"].body[0].message == ("a\nb",)


def test_a_block_reads_what_the_ranges_of_its_axes_load():
    text = canonical(in_block("v = T.axis.spatial(T.int32(A[7]), i)\nif v > 0:\n    B[v] = 0"))
    assert "T.reads(A[7])" in text


@pytest.mark.parametrize("definition", ["T.alloc_buffer((8,))", "T.decl_buffer((8,), data=A.data)"])
def test_a_buffer_that_is_defined_inside_its_attribute_outlives_it(definition):
    dump = (
        f'C = T.Buffer((8,))\nwith T.attr(C, "a", 1):\n    T.attr(C, "b", 2)\n    C = {definition}\nC[0] = 1'
    )
    meant = f'C = {definition}\nwith T.attr(C, "a", 1):\n    T.attr(C, "b", 2)\n    T.evaluate(0)\nC[0] = 1'
    assert_same(kernel(dump), kernel(meant))


def test_a_signed_bit_can_be_one():
    assert "T.int1(1)" in canonical(kernel('T.call_llvm_intrin("int32", "llvm.ctlz", 4, T.int1(1))'))


def test_a_parameters_dimension_may_be_named_like_a_dtype():
    text = '@T.prim_func\ndef f(A: T.Buffer((2, "{}"), "int8")):\n    A[0, 0] = 1\n'
    rx.assert_structural_equal(rx.parse(text.format("int64")), rx.parse(text.format("n")))


@pytest.mark.parametrize("size", ["4", "T.int64(4)"])
def test_a_whole_slice_under_the_buffers_own_name_is_that_buffer(size):
    start = f"C = T.alloc_buffer(({size},))\n"
    assert_same(kernel(f"{start}C_1 = C[0:{size}]\nC_1[1] = 2"), kernel(f"{start}C[1] = 2"))
    assert "float32x4" in canonical(kernel(f"{start}v = C[0:{size}]\nC[0:4] = v"))
    assert "float32x2" in canonical(kernel(f"{start}C_1 = C[0:2]\nC[2:4] = C_1"))


@pytest.mark.parametrize(
    ("plain", "wrapped"),
    [
        ('T.sblock("a")', '(\n    T.sblock("a")\n)'),
        ('T.attr(0, "a", 1), T.sblock("a")', '(T.attr(0, "a", 1), T.sblock("a"),)'),
        ('T.launch_thread("threadIdx.x", 1) as t', '(T.launch_thread("threadIdx.x", 1)) as t'),
    ],
)
def test_the_header_of_a_with_may_stand_in_parentheses(plain, wrapped):
    assert_same(*(kernel(f"with {header}:\n    B[0] = A[0]") for header in (plain, wrapped)))
