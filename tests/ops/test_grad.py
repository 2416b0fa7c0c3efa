import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, refuse_running, run_op


@pytest.mark.parametrize("name", ["no_grad", "start_checkpoint", "end_checkpoint"])
def test_marks_give_their_operand(name):
    assert infer(f"R.grad.{name}(x)", x="R.Shape([2])") == "R.Shape([2])"
    assert_close(run_op(f"R.grad.{name}(x)", x=noise(2)), noise(2))


def test_a_checkpoint_marks_a_variable():
    refuse("R.grad.start_checkpoint(R.const(1))", "expected a variable")


def test_the_mode_that_tvm_prints_is_read():
    types = {"g": tensor(2), "x": tensor(5), "i": tensor(2, dtype="int64")}
    assert infer('R.grad.take_backward(g, x, i, axis=0, mode="")', **types) == tensor(5)


@pytest.mark.parametrize(
    ("forward", "arguments", "others"),
    [
        ("nn.max_pool2d", "(3, 2), (2, 1), (1, 0)", {}),
        ("nn.max_pool2d", "(2, 2), dilation=(1, 2), layout='NHWC'", {}),
        ("nn.avg_pool2d", "(3, 3), (2, 2), (1, 1), ceil_mode=True", {}),
        ("nn.avg_pool2d", "(3, 3), (2, 2), (1, 1), ceil_mode=True, count_include_pad=True", {}),
        ("nn.nll_loss", "t", {"t": np.arange(40).reshape(2, 4, 5) % 3}),
        ("nn.nll_loss", "t, w, 'sum', 1", {"t": np.arange(40).reshape(2, 4, 5) % 3, "w": np.arange(3.0)}),
        ("nn.nll_loss", "t, reduction='none'", {"t": np.arange(40).reshape(2, 4, 5) % 2 * -100}),
        ("take", "i, axis=1", {"i": np.array([2, 0, 2])}),
        ("take", "i, axis=-1", {"i": np.array([[1, 1], [4, 0]])}),
    ],
)
def test_against_finite_differences(forward, arguments, others):
    x, step = (noise(2, 3, 4, 5, dtype="float64", seed=seed) for seed in (0, 1))
    ahead, behind = (run_op(f"R.{forward}(x, {arguments})", x=x + h * step, **others) for h in (1e-6, -1e-6))
    g = noise(*ahead.shape, dtype="float64", seed=2)
    found = run_op(f"R.grad.{forward.removeprefix('nn.')}_backward(g, x, {arguments})", g=g, x=x, **others)
    assert_close((found * step).sum(), (g * (ahead - behind)).sum() / 2e-6, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("max_pool2d_backward(x, x, (2, 2))", "the forward result's shape (1, 1, 2, 2) for `output_grad`"),
        ("avg_pool2d_backward(x, x, strides=(0, 0))", "at least 1"),
        ("take_backward(x, x, y, 2)", "an index from -3 to 2 for axis 2 of size 3, found 3"),
    ],
)
def test_faults_when_running(call, message):
    refuse_running(f"R.grad.{call}", message, noise(1, 1, 3, 3), [0, 1, 3])
