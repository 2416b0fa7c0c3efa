"""What older releases of TVM printed in kernels is read as today's form, or kept with a warning."""

import numpy as np
import pytest
from support.kernel_text import assert_same, canonical, error, in_block, kernel

import relaxscript as rx
from relaxscript.parser.compat.retired import inexpressible

MMA = '"m16n8k16", "row", "col", "fp16", "fp16", "fp16", A.data, 0, A.data, 0, B.data, 0, False'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            'c = T.allocate_const([5, 6], "int32", [1, 2])\nC = T.Buffer((2,), "int32", data=c)\nB[0] = C[1]',
            'c = T.alloc_buffer((2,), "int32")\nc[0] = 5\nc[1] = 6\n'
            'C = T.decl_buffer((2,), "int32", data=c.data)\nB[0] = C[1]',
        ),
        (
            'C = T.Buffer((4,))\nT.realize(B[0:2], "")\nwith T.realize(C[0:2], "local"):\n    C[0] = B[0]',
            'C = T.alloc_buffer((4,), scope="local")\nC[0] = B[0]',
        ),
        ('c = T.allocate([4], "float32", "local", A[0] > 0)', 'c = T.alloc_buffer((4,), scope="local")'),
        (
            "T.prefetch(T.address_of(A[0]), 0, 3, 1)",
            'T.call_intrin("void", "tirx.prefetch", T.address_of(A[0]), 0, 3, 1)',
        ),
        ('T.Call("", "tir.prefetch", [A.data, 0])', 'T.call_intrin("void", "tirx.prefetch", A.data, 0)'),
        ('T.mma_fill(8, A.data, 0, dtype="float32")', 'T.cuda.mma_fill_legacy("float32", 8, A.data, 0)'),
        (f'T.ptx_mma("float32", {MMA})', f"T.ptx_legacy.mma({MMA})"),
        (
            'T.ptx_ldmatrix("float32", False, 4, ".b16", A.data, 0, B.data, 0)',
            'T.ptx_legacy.ldmatrix(False, 4, ".b16", A.data, 0, B.data, 0)',
        ),
        (
            "m = T.meta_var(T.Broadcast(True, 2))\n"
            "B.vstore([T.Ramp(0, 1, 2)], A.vload([T.Ramp(0, 1, 2)], predicate=m), predicate=m)",
            "m = T.meta_var(T.Broadcast(True, 2))\n"
            'T.masked_store(B, T.masked_load("float32x2", A, T.Ramp(0, 1, 2), m), T.Ramp(0, 1, 2), m)',
        ),
        ("B[0] = T.large_uint_imm(T.uint32(1), T.uint32(2147483648))", "B[0] = T.uint64(2**63 + 1)"),
        ("p: T.let[T.Ptr[T.float32]] = A.data", 'p: T.let[T.handle("float32")] = A.data'),
        (
            'T.func_attr({"target": T.target("llvm -keys=cpu -mattr=+avx,+sse -num-cores=4 -fast-math")})',
            'T.func_attr({"target": T.target('
            '{"kind": "llvm", "keys": ["cpu"], "mattr": ["+avx", "+sse"], '
            '"num-cores": 4, "fast-math": True})})',
        ),
    ],
)
def test_an_old_form_is_printed_as_todays(old, new):
    assert_same(kernel(old), kernel(new))
    assert canonical(kernel(old)) == canonical(kernel(new))
    assert "predicate" not in canonical(kernel(old))
    assert not inexpressible(rx.parse(kernel(old)))


def test_constant_data_is_there_when_the_kernel_runs():
    body = 'c = T.allocate_const([1.5, 2.5], "float32", [2])\nC = T.Buffer((2,), data=c)\n'
    body += "B[0] = C[1]\nB[1] = C[0]"
    result = np.zeros(2, "float32")
    rx.Interpreter(rx.parse(kernel(body, 'B: T.Buffer((2,), "float32")')))["f"](result)
    assert result.tolist() == [2.5, 1.5]


def test_a_view_that_a_blocks_regions_mention_is_declared_above_the_block():
    text = canonical(in_block("C = T.Buffer((8,), data=A.data)\nT.reads(C[0:2])\nB[0] = C[1]"))
    assert text.index("C = T.decl_buffer") < text.index('T.sblock("b")') < text.index("T.reads(C[0:2])")


def test_constant_data_must_fill_its_extents():
    found = error(kernel('c = T.allocate_const([1, 2], "int32", [3])'))
    assert (found.line, found.message) == (3, "the extents hold 3 elements, but the list has 2")


@pytest.mark.parametrize(
    ("body", "what", "line"),
    [
        ('C = T.decl_buffer((8,), data=A.data, buffer_type="auto")', "a buffer that broadcasts", 3),
        ("T.prefetch(A, [T.Range(0, 4)])", "`T.prefetch`", 3),
        ("T.ptx_wait_group(0)\nT.ptx_wait_group(1)", "`T.ptx_wait_group`", 3),
        ('B[0] = T.call_llvm_pure_intrin("float32", T.uint32(62), T.uint32(1), A[0])', "by the number", 3),
        ('i = T.int32()\nT.attr(i, "pragma_unroll", 1)\nB[0] = 1', "not defined yet", 4),
        ("C = T.Buffer((4,))\nC[0] = 1", "an access to `C`", 4),
    ],
)
def test_a_form_that_is_gone_is_kept_with_a_warning(body, what, line):
    assert canonical(kernel(body))
    [warning] = inexpressible(rx.parse(kernel(body)))
    assert (warning.severity, warning.line) == ("warning", line)
    assert what in warning.message
