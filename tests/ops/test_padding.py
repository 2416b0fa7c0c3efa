import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, refuse_running, run_op


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("pad(x, [1, 2, 0, -1])", tensor("n", 3), 'R.Tensor((n + 3, 2), "float32")'),
        ("pad(x, [1, 2])", "R.Tensor(ndim=1)", "R.Tensor(ndim=1)"),
        ("pixel_shuffle(x, 2)", tensor(8, "h", 3), 'R.Tensor((2, h * 2, 6), "float32")'),
        ("batch_flatten(x)", tensor(2, 3, 4), tensor(2, 12)),
        ("batch_flatten(x)", "R.Tensor", "R.Tensor(ndim=2)"),
    ],
)
def test_types(call, x, expected):
    assert infer(f"R.nn.{call}", x=x) == expected


@pytest.mark.parametrize(
    ("call", "x", "message"),
    [
        ("pad(x, [1, 2])", tensor(2, 3), "expected 4 widths, two for each axis, found 2"),
        ("pad(x, [-2, -2])", tensor(3), "a size of 0 or more, found -1"),
        ("pad(x, [1, 1], 'mirror')", tensor(3), 'one of "constant", "reflect"'),
        ("pad(x, [1, 1])", "R.Tensor", "a known rank"),
        ("pixel_shuffle(x, 2)", tensor(6, 2, 2), "a multiple of 4, found 6"),
        ("pixel_shuffle(x, 0)", tensor(6, 2, 2), "a factor from 1"),
        ("pixel_shuffle(x, 2)", tensor(4, 2), "rank 3 or more"),
        ("batch_flatten(x)", tensor(3), "rank 2 or more"),
    ],
)
def test_errors(call, x, message):
    refuse(f"R.nn.{call}", message, x=x)


@pytest.mark.parametrize(
    ("mode", "numpy"),
    {
        "constant": "constant",
        "reflect": "reflect",
        "replicate": "edge",
        "edge": "edge",
        "circular": "wrap",
    }.items(),
)
def test_pad(mode, numpy):
    x = noise(1, 3, 4)
    expected = np.pad(x, [(1, 1), (7, 0), (0, 2)], numpy)[..., 1:]
    assert_close(run_op(f"R.nn.pad(x, [1, 1, 7, 0, -1, 2], '{mode}')", x=x), expected)
    assert_close(run_op(f"R.nn.pad(x, [], '{mode}')", x=noise()), noise())


@pytest.mark.parametrize(
    "arguments",
    [
        "R.const(7, 'int32'), pad_width=[1, 0], pad_mode='constant'",
        "[1, 0], 7, 'constant'",
        "[1, 0], pad_value=R.const(7.0)",
    ],
)
def test_older_ways_to_give_the_pad_value(arguments):
    assert_close(run_op(f"R.nn.pad(x, {arguments})", x=np.ones(1, "float32")), [7, 1])


def test_pad_values():
    assert_close(run_op("R.nn.pad(x, [1, 0], pad_value=-3)", x=np.zeros(0, "int8")), [-3])
    refuse_running("R.nn.pad(x, [1, 0], pad_value=300)", "fits in int8, found 300", np.zeros(1, "int8"))
    refuse_running("R.nn.pad(x, [1, 0], 'reflect')", "elements to repeat in mode reflect", noise(0))


@pytest.mark.parametrize("batch", [0, 2])
def test_pixel_shuffle_and_batch_flatten(batch):
    x = noise(batch, 8, 3, 5)
    found = run_op("R.nn.pixel_shuffle(x, 2)", x=x)
    for row, column in np.ndindex(2, 2):
        assert_close(found[..., row::2, column::2], x[:, row * 2 + column :: 4])
    assert_close(run_op("R.nn.batch_flatten(x)", x=x), x.reshape(batch, 120))
