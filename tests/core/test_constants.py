import base64
import json
import re
import struct

import ml_dtypes
import numpy as np
import pytest

import relaxscript as rx
from relaxscript.ir import const


def returning(value, header=""):
    return f"{header}\n@R.function\ndef main():\n    return {value}\n"


def with_block(array):
    from relaxscript.ir.metadata import encode

    block = f'metadata = tvm.ir.load_json("""{encode([const(array)])}""")'
    return returning('metadata["ir.GenericConst"][0]', block)


@pytest.mark.parametrize(
    ("array", "inline"),
    [
        (
            np.array([0.1, -0.0, np.inf, np.nan, 1e-45], "float32"),
            '[0.1, -0.0, float("inf"), float("nan"), 1e-45]',
        ),
        (np.array(0.1, "float16"), "0.1"),
        (np.array([0.1, 3e38], ml_dtypes.bfloat16), "[0.1, 3e+38]"),
        (np.array([1, 2**64 - 1], "uint64"), "[1, 18446744073709551615]"),
        (np.array([[True], [False]]), "[[True], [False]]"),
        (np.full(99, -1.5, ml_dtypes.float4_e2m1fn), str([-1.5] * 99)),
        (np.full(2**16 + 1, -1.5, ml_dtypes.float4_e2m1fn), None),
        (np.zeros((2, 0), "int8"), "[[], []]"),
        (np.zeros((0, 2), "int8"), None),
        (np.array([0x7FC00001], "uint32").view("float32"), None),
        (np.arange(300).astype(ml_dtypes.float8_e4m3fn), None),
        (np.arange(300.0).reshape(3, 100).T, None),
    ],
)
def test_a_constant_keeps_its_bits(array, inline):
    text = rx.parse(with_block(array)).script()
    assert (f'R.const({inline}, "{array.dtype.name}")' if inline else "load_json") in text
    found = rx.parse(text)["main"].body.result.numpy()
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_the_block_of_older_releases_is_read():
    new = with_block(np.arange(100))
    old = new.replace("ir.GenericConst", "relax.expr.Constant").replace('"value"', '"data"')
    rx.assert_structural_equal(rx.parse(old), rx.parse(new))


def claim_a_terabyte(text):
    record = bytearray(base64.b64decode(found := re.search(r'Tensor", "data": "(.*?)"', text)[1]))
    struct.pack_into("<qq", record, 32, 2**37, 2**40)
    return text.replace(found, base64.b64encode(record).decode())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (claim_a_terabyte, "needs 1,099,511,627,776 bytes, but the block has 800"),
        (lambda text: text.replace('"nodes"', '"edges"'), "is damaged"),
        (lambda text: text.replace('"nodes"', "nodes"), "is not JSON"),
        (lambda text: re.sub(r'(?s)""".*"""', repr(json.dumps({"root": 1})), text), "is damaged"),
    ],
)
def test_a_bad_block_is_one_error(change, message):
    with pytest.raises(rx.Error) as caught:
        rx.parse(change(with_block(np.arange(100))))
    (found,) = caught.value.diagnostics
    assert (found.code, found.line, found.column) == ("bad-metadata", 1, 12)
    assert message in found.message


def test_omitted_constants_stay_omitted_beside_large_ones():
    module = rx.parse(returning(f'(metadata["relax.expr.Constant"][0], R.const({list(range(100))}))'))
    assert "load_json" not in module.script()
    rx.assert_structural_equal(module, rx.parse(module.script()))


def record(code, bits, data):
    """A vector as TVM saves it."""
    size = len(data) // ((bits + 7) // 8)
    header = struct.pack("<QQiiiBBHqq", 0xDD5E40F096B4A13F, 0, 1, 0, 1, code, bits, 1, size, len(data))
    return base64.b64encode(header + data).decode()


def graph_of_0_22(tensor, key="relax.expr.Constant"):
    kinds = ("ffi.String", "ffi.NDArray", key, "ffi.Array", "ffi.Map")
    data = (key, tensor, {"data": 1}, [2], [0, 3])
    return {"root_index": 4, "nodes": [{"type": t, "data": d} for t, d in zip(kinds, data, strict=True)]}


def old_graph(key, *nodes, tensors=()):
    head = [{"type_key": ""}, {"type_key": "Map", "keys": [key], "data": [2]}]
    return {"root": 1, "nodes": [*head, {"type_key": "Array", "data": [3]}, *nodes], "b64ndarrays": tensors}


def graph_of_0_19(tensor, key="relax.expr.Constant"):
    return old_graph(key, {"type_key": key, "attrs": {"data": "0"}}, tensors=[tensor])


def graph_of_0_21(tensor, key="relax.expr.Constant"):
    holder = {"type_key": "ffi.NDArray", "repr_str": tensor}
    return old_graph(key, {"type_key": key, "attrs": {"data": "4"}}, holder)


def loading(graph):
    return f"metadata = tvm.ir.load_json({json.dumps(graph)!r})"


@pytest.mark.parametrize(
    ("graph", "code", "bits", "data", "dtype", "values"),
    [
        (graph_of_0_22, 17, 4, b"\x2c\x52\x20\x7e\x42", "float4_e2m1fn", [1, -2, 3, 1, 1]),
        (graph_of_0_22, 0, 4, b"\x1f\x80\xff", "int4", [1, -1, -8]),
        (graph_of_0_22, 1, 4, b"\x1f\xff", "uint4", [1, 15]),
        (graph_of_0_22, 1, 2, b"\x1b\xff\xff\xff", "uint2", [0, 1, 2, 3]),
        (graph_of_0_22, 15, 6, b"\x21\x00", "float6_e2m3fn", [1, 2]),
        (graph_of_0_22, 1, 1, b"\1\0\1", "bool", [True, False, True]),
        (graph_of_0_21, 2, 32, struct.pack("<2f", 1, 2), "float32", [1, 2]),
        (graph_of_0_19, 1, 1, b"\0\1", "bool", [False, True]),
        (graph_of_0_19, 6, 8, b"\x38\x40", "float8_e4m3fn", [1, 2]),
        (graph_of_0_19, 7, 8, b"\x3c\x40", "float8_e5m2", [1, 2]),
    ],
)
def test_the_values_that_tvm_saved_are_read(graph, code, bits, data, dtype, values):
    text = returning('metadata["relax.expr.Constant"][0]', loading(graph(record(code, bits, data))))
    found = rx.parse(text)["main"].body.result.numpy()
    assert (found.dtype.name, found.tolist()) == (dtype, values)


def test_sub_byte_elements_are_written_packed():
    array = np.tile([0, 1], 40).astype(ml_dtypes.int4)
    text = rx.parse(with_block(array)).script()
    assert record(0, 4, b"\x01" * 40 + bytes(40)) in text
    assert rx.parse(text)["main"].body.result.numpy().tobytes() == array.tobytes()


def test_a_string_with_a_line_break_is_read_from_an_old_block():
    stored = base64.b64encode(struct.pack("<Q", 3) + b"a\nb").decode()
    block = loading(old_graph("runtime.String", {"type_key": "runtime.String", "repr_b64": stored}))
    body = 'R.func_attr({"c": metadata["runtime.String"][0]})\n    return 1'
    assert rx.parse(f"{block}\n@R.function\ndef f():\n    {body}")["f"].attrs == {"c": "a\nb"}


@pytest.mark.parametrize("key", ["ffi.Module", "ffi.String", "ir.StringImm", "some.Object"])
@pytest.mark.parametrize(
    "template",
    [
        '@I.ir_module\nclass M:\n    I.module_attrs({"a": [ITEM]})',
        f'@R.function\ndef f():\n    R.func_attr({{"a": ITEM}})\n    return R.const({list(range(99))})',
        "@R.function\ndef f():\n    return R.call_pure_packed('g', ITEM, ty_args=R.Any)",
        "@R.function(pure=False)\ndef f():\n    return R.print(format=ITEM)",
        '@T.prim_func\ndef f():\n    T.func_attr({"a": ITEM})\n    T.evaluate(0)',
        '@T.prim_func\ndef f():\n    T.attr(0, "pragma_import_c", ITEM)\n    T.evaluate(0)',
        '@T.prim_func\ndef f():\n    for i in T.serial(2, annotations={"a": ITEM}):\n        T.evaluate(0)',
        '@T.prim_func\ndef f():\n    T.call_extern("int32", "g", ITEM)',
    ],
)
def test_an_omitted_item_is_opaque(template, key):
    item = f'metadata["{key}"][1]'
    module = rx.parse(template.replace("ITEM", item))
    assert item in module.script()
    rx.assert_structural_equal(module, rx.parse(module.script()))
    for other in (item.replace("1", "2"), repr(item)):
        assert not rx.structural_equal(module, rx.parse(template.replace("ITEM", other)))


def with_item(data, body='R.func_attr({"a": [ITEM]})\n    return R.const(list(range(99)))'):
    nodes = [{"type": "ffi.String", "data": "ffi.Module"}, {"type": "ffi.String", "data": 'a\n"b"'}]
    nodes += [{"type": "ffi.Module", "data": data}, {"type": "ffi.Array", "data": [2, 2]}]
    graph = json.dumps({"root_index": 4, "nodes": [*nodes, {"type": "ffi.Map", "data": [0, 3]}]})
    body = body.replace("ITEM", 'metadata["ffi.Module"][1]').replace("list(range(99))", str([*range(99)]))
    return rx.parse(f"metadata = tvm.ir.load_json({graph!r})\n@R.function\ndef f():\n    {body}")


@pytest.mark.parametrize("data", ["AgAA", {"code": 1}])
def test_a_stored_item_is_opaque_and_is_kept_and_compared(data):
    module = with_item(data)
    again = rx.parse(module.script())
    rx.assert_structural_equal(module, again)
    assert again.script() == module.script()
    assert rx.run(again, "f").tolist() == [*range(99)]
    assert not rx.structural_equal(module, with_item("AwAA"))


def test_an_opaque_item_has_no_value_to_run_with():
    module = with_item("AgAA", "return R.call_pure_packed('g', ITEM, ty_args=R.Any)")
    with pytest.raises(rx.Error, match=r'4:.*metadata\["ffi.Module"\]\[1\] is an object of TVM'):
        rx.Interpreter(module, externs={"g": len})["f"]()
