"""Narrow floats stay in float32 between ops, and each op still rounds to its dtype."""

import numpy as np
import pytest

import relaxscript as rx
from relaxscript.interpreter.inputs import gather

STEPS = [
    "R.matmul({}, R.permute_dims(w))",
    "R.add({}, b)",
    "R.nn.gelu({})",
    "R.reshape(R.permute_dims({}), (64, 64))",
    "R.multiply({}, x)",
    "R.flip({}, 0)",
    "R.nn.layer_norm({}, b, b, axes=[-1])",
    'R.astype({}, "float32")',
    "R.exp({})",
    'R.astype({}, "DTYPE")',
    "R.clip({}, 0.1, 2.3)",
    'R.matmul({}, w, out_dtype="float32")',
    'R.astype({}, "DTYPE")',
    "R.nn.softmax({})",
    "R.less({}, x)",
]


def bits(array):
    return np.where(array != array, 0, array.view(f"u{array.itemsize}"))


def test_rounding_to_float16_is_numpys_at_and_around_every_value_and_tie():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    points = np.concatenate([halves, (halves[1:] + halves[:-1]) / 2, np.float32([65520, 1e5, 3e38, np.nan])])
    with np.errstate(all="ignore"):
        x = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
        x = np.concatenate([x, -x])
        expected = x.astype(np.float16).astype(np.float32)
    module = rx.parse("""
@R.function
def main(x: R.Tensor(("n",), "float32")):
    in_place = R.astype(R.negative(x), "float16")
    return (R.astype(R.astype(x, "float16"), "float32"), R.astype(in_place, "float32"))
""")
    found, negated = rx.run(module, "main", x)
    assert np.array_equal(bits(found), bits(expected))
    assert np.array_equal(bits(negated), bits(-expected))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_a_chain_of_ops_gives_what_each_would_on_its_own(dtype):
    matrix = f'R.Tensor((64, 64), "{dtype}")'
    lines = [f"    v{i} = {step.format(f'v{i - 1}' if i else 'x')}" for i, step in enumerate(STEPS)]
    signature = f'@R.function\ndef main(x: {matrix}, w: {matrix}, b: R.Tensor((64,), "{dtype}")):\n'
    module = rx.parse(signature + "\n".join(lines).replace("DTYPE", dtype) + "\n    return (v4, v13, v14)")
    given = gather(module, random=True)
    # A callback gets each value in its dtype, and the next op reads that array.
    expected = rx.Interpreter(module, callback=lambda *_: None)["main"](**given)
    main, x = rx.Interpreter(module)["main"], given.pop("x")
    for found in main(x, **given), main.bind(**given)(x):
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours.astype("float32"), theirs.astype("float32"), rtol=2e-2, atol=1e-3)


@pytest.mark.parametrize("size", [1, 5000])
def test_each_op_rounds_and_overflows(size):
    module = rx.parse("""
@R.function
def main(x: R.Tensor(("n",), "float16"), y: R.Tensor(("n",), "float16")):
    return R.subtract(R.add(x, y), y)
""")
    main = rx.Interpreter(module)["main"]
    for x, y, expected in (1, 2048, 0), (3, 2048, 4), (40000, 40000, np.inf):
        x, y = np.full(size, x, "float16"), np.full(size, y, "float16")
        assert main(x, y).tolist() == main.bind(y=y)(x).tolist() == [expected] * size


def test_a_scalar_operand_of_a_narrow_dtype():
    module = rx.parse("""
@R.function
def main(x: R.Tensor((2,), "float16"), y: T.float16):
    return R.add(R.divide(x, y), T.float16(2048))
""")
    main, x = rx.Interpreter(module)["main"], np.float16([2, 6])
    assert main(x, 2.0).tolist() == main.bind(x=x)(2.0).tolist() == [2048, 2052]
