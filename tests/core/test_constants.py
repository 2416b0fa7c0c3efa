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
        (lambda text: re.sub(r'(?s)""".*"""', repr(json.dumps({"root": 1})), text), "older than 0.25"),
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
