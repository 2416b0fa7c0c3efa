import numpy as np
import pytest
from support.ops import function_text, infer, refuse, run_op

import relaxscript as rx

T = 'R.Tensor((2, 3), "int32")'
X = np.arange(6, dtype="int32").reshape(2, 3)
STORAGE = 'R.memory.alloc_storage(R.shape([16]), 0, "global", "int32")'
VM_STORAGE = 'R.vm.alloc_storage(R.shape([4]), 0, "int32")'


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.shape_of(x)", (2, 3)),
        ("R.size(x)", 6),
        ("R.tensor_to_shape(R.shape_to_tensor(R.shape_of(x)))", (2, 3)),
        ("R.inspect.tensor_ndim(x)", 2),
        ("R.inspect.tensor_dtype_code(x)", 0),
        ("R.inspect.tensor_dtype_bits(x)", 32),
        ("R.inspect.tensor_dtype_lanes(x)", 1),
        ("R.inspect.tensor_byte_offset(x)", 0),
        ("R.inspect.tensor_elem_offset(x)", 0),
        ("R.inspect.tensor_shape_i(x, 1)", 3),
        ("R.inspect.tensor_stride_i(x, 0)", 3),
        ("R.null_value()", None),
        ("R.stop_lift_params(x)", X),
        ("R.memory.ensure_zero_offset(x)", X),
        ("R.memory.view(x, (2,), relative_byte_offset=8)", [2, 3]),
        ('R.memory.view(x, dtype="uint32")', X),
        ("R.memory.kill_tensor(x)", ()),
        (f"R.memory.kill_storage({STORAGE})", ()),
        ("R.vm.kill_object(x)", ()),
        ("R.ccl.allgather(x, 1)", X),
        ("R.assert_op(True, [x, x])", ()),
        ('R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (2,), ty_args=R.Tensor)', [0, 0]),
        ('R.invoke_closure(R.make_closure(R.ExternFunc("vm.builtin.shape_of"), (x,)), (), R.Shape)', (2, 3)),
        ('R.invoke_pure_closure(R.make_closure(R.ExternFunc("vm.builtin.copy"), ()), x, R.Tensor)', X),
    ],
)
def test_values(call, expected):
    assert np.array_equal(run_op(call, x=X), expected)


@pytest.mark.parametrize(
    "call",
    [
        'R.builtin.alloc_tensor(R.shape([2]), "int8", 0)',
        f'R.memory.alloc_tensor({STORAGE}, 8, R.shape([2]), "int32")',
        f'R.vm.alloc_tensor({VM_STORAGE}, 8, R.shape([2]), "int32")',
    ],
)
def test_a_new_tensor_has_a_shape_but_no_values(call):
    assert run_op(f"R.shape_of({call})", x=X) == (2,)
    with pytest.raises(rx.Error, match="nothing writes to this tensor") as raised:
        run_op(call, x=X)
    assert "alloc_tensor" in raised.value.diagnostics[0].span.text


@pytest.mark.parametrize(
    ("call", "extern"),
    [
        (f'R.call_packed("f", x, ty_args={T})', np.negative),
        (f'R.call_pure_packed("f", x, ty_args={T})', np.negative),
        (f'R.call_py_func("f", x, out_ty={T})', np.negative),
        (f'R.call_dps_packed("f", x, {T})', np.negative),
        (f'R.call_inplace_packed("f", x, inplace_indices=0, ty_args={T})', lambda x: np.negative(x, x)),
    ],
)
def test_externs(call, extern):
    main = rx.Interpreter(rx.parse(function_text(call, {"x": T})), externs={"f": extern})["main"]
    assert np.array_equal(main(X.copy()), -X)


def test_print_fills_in_only_plain_fields(capsys):
    run_op('R.print(R.size(x), 2, format="{} {1} {{}} {0.shape}")', x=X)
    assert capsys.readouterr().out == "6 2 {} {0.shape}\n"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("R.ccl.allgather(x, 2)", 'R.Tensor((4, 3), "int32")'),
        ("R.ccl.scatter_from_worker0(x, 3, axis=1)", 'R.Tensor((2, 1), "int32")'),
        ("R.ccl.broadcast_from_worker0(x)", T),
        ('R.call_packed("f", x, flag=True)', "R.Any"),
    ],
)
def test_types(call, expected):
    assert infer(call, x=T) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("R.assert_op(x)", "a bool scalar"),
        ("R.tensor_to_shape(x)", "rank 1"),
        ("R.memory.view(x, (7,))", "within the 24 bytes"),
        ("R.ccl.scatter_from_worker0(x, 4)", "a multiple of 4"),
        ('R.call_dps_packed("f", x, R.Tensor(ndim=2))', "with their dimensions"),
        (f'R.call_inplace_packed("f", x, inplace_indices=-1, ty_args={T})', "other than -1"),
    ],
)
def test_refusals(call, message):
    refuse(call, message, x=T)


KERNELS = f"""
@I.ir_module
class Module:
    @T.prim_func
    def double(a: T.Buffer((2, 3), "int32"), b: T.Buffer((2, 3), "int32")):
        for i, j in T.grid(2, 3):
            b[i, j] = a[i, j] * 2
            a[i, j] = 0

    @R.function(pure=False)
    def main(x: {T}, y: {T}):
        z = CALL
        return z
"""


@pytest.mark.parametrize(
    ("call", "in_place"),
    [
        (f"R.call_tir(Module.double, x, {T})", False),
        (f'R.call_tir_with_grad(Module.double, x, {T}, "gradient")', False),
        (f"R.call_tir_inplace(Module.double, (x, y), 1, {T})", True),
    ],
)
def test_kernel_calls(call, in_place):
    x, y = X.copy(), np.zeros_like(X)
    result = rx.run(rx.parse(KERNELS.replace("CALL", call)), "main", x, y)
    assert np.array_equal(y if in_place else result, 2 * X)
    assert in_place or np.array_equal(x, X)


@pytest.mark.parametrize(
    "call", ["R.vm.call_tir_dyn(Module.double, (x, y, R.shape([])))", "Module.double(x, y)"]
)
def test_direct_kernel_calls_write_to_a_copy_of_an_input(call):
    y = np.zeros_like(X)
    result = rx.run(rx.parse(KERNELS.replace("CALL", call).replace("return z", "return y")), "main", X, y)
    assert np.array_equal(result, 2 * X)
    assert not y.any()


def test_a_scatter_sees_the_dimensions_of_a_shape_variable():
    found = infer("R.ccl.scatter_from_worker0(x, 2)", s="R.Shape([4, 3])", x='R.Tensor(s, "int32")')
    assert found == 'R.Tensor((2, 3), "int32")'
