import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, infer, refuse, refuse_running, run_op

TYPES = {"p": tensor(3, 5, 2), "t": tensor(3, 2, dtype="int64"), "w": tensor(5)}


@pytest.mark.parametrize(
    ("call", "changed", "expected"),
    [
        ("cross_entropy_with_logits(p, p)", {}, tensor()),
        ("nll_loss(p, t, w)", {}, tensor()),
        ("nll_loss(p, t)", {"t": tensor(3, 2, dtype="bool")}, tensor()),
        ("nll_loss(p, t, reduction='none')", {}, tensor(3, 2)),
        ("nll_loss(p, t, reduction='none')", {"p": "R.Tensor(ndim=3)"}, "R.Tensor(ndim=2)"),
    ],
)
def test_types(call, changed, expected):
    assert infer(f"R.nn.{call}", **TYPES | changed) == expected


@pytest.mark.parametrize(
    ("call", "changed", "message"),
    [
        ("cross_entropy_with_logits(p, w)", {}, "rank 3 for `labels`"),
        ("cross_entropy_with_logits(p, w)", {"p": tensor(4)}, "found 4 in `predictions` and 5 in `labels`"),
        ("nll_loss(p, t)", {"t": tensor(3, 2)}, "an integer dtype for `targets`"),
        ("nll_loss(p, t)", {"p": tensor()}, "an axis of classes"),
        ("nll_loss(p, t)", {"p": tensor(3, 5)}, "rank 1 for `targets`"),
        ("nll_loss(p, t)", {"p": tensor(3, 5, 4)}, "found 4 in `predictions` and 2 in `targets`"),
        ("nll_loss(p, t, w)", {"w": tensor(4)}, "numbers of classes"),
        ("nll_loss(p, t, reduction='all')", {}, 'one of "none", "sum", "mean"'),
    ],
)
def test_errors(call, changed, message):
    refuse(f"R.nn.{call}", message, **TYPES | changed)


@pytest.mark.parametrize(("shape", "batch"), [((), 1), ((5,), 1), ((3, 5), 3)])
def test_cross_entropy(shape, batch):
    p, y = noise(*shape), noise(*shape, seed=1)
    assert_close(run_op("R.nn.cross_entropy_with_logits(p, y)", p=p, y=y), -(p * y).sum() / batch)


@pytest.mark.parametrize(
    ("arguments", "targets", "expected"),
    [
        ("", [2, 0], -(3 + 4) / 2),
        ("", [True, False], -(2 + 4) / 2),
        (", w", [2, 0], -(3 * 30 + 4 * 10) / 40),
        (", w, 'sum'", [2, -100], -3 * 30),
        (", w, 'none', 1", [0, 1], [-10, 0]),
        ("", [-100, -100], np.nan),
    ],
)
def test_nll_loss(arguments, targets, expected):
    p, w = np.array([[1, 2, 3], [4, -np.inf, 6]], "float32"), np.array([10, 20, 30], "float32")
    assert_close(run_op(f"R.nn.nll_loss(p, t{arguments})", p=p, t=np.array(targets), w=w), expected)


def test_nll_loss_of_one_sample():
    p = noise(4)
    assert_close(run_op("R.nn.nll_loss(p, t, reduction='none')", p=p, t=np.array(2)), -p[2])


@pytest.mark.parametrize("target", [3, -1])
def test_a_target_out_of_range(target):
    message = f"targets from 0 to 2, or the ignored -100, found {target}"
    refuse_running("R.nn.nll_loss(x, y)", message, noise(1, 3), [target])
