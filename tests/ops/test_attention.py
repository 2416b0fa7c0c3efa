import numpy as np
import pytest
from support.operands import noise, tensor
from support.ops import assert_close, function_text, infer, refuse, refuse_running, run_op

import relaxscript as rx
from relaxscript.interpreter.kernels import attention

TYPES = {"q": tensor(2, "n", 4, 8), "k": tensor(2, 7, 2, 8), "v": tensor(2, 7, 2, 5), "b": tensor(1, 4, 1, 7)}
TYPES |= {"s": tensor(3, dtype="int32"), "t": tensor(3, dtype="int32"), "m": tensor(dtype="int32")}


@pytest.mark.parametrize(
    "call",
    [
        "attention(q, k, v, scale=T.float64(0.1))",
        "attention_bias(q, k, v, b, causal_mask='TopLeft', window_size=3)",
        "attention_var_len(q, k, v, s, m)",
    ],
)
def test_types(call):
    assert infer(f"R.nn.{call}", **TYPES) == 'R.Tensor((2, n, 4, 5), "float32")'


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("attention(q, k, v, b, 0.5)", "attention_bias(q, k, v, b, scale=T.float32(0.5))"),
        ("attention_var_len(q, k, v, s, m, t)", "attention_var_len(q, k, v, s, t, m, m)"),
    ],
)
def test_typed_calls_equal_their_dumps(one, other):
    rx.assert_structural_equal(*(rx.parse(function_text(f"R.nn.{call}", TYPES)) for call in (one, other)))


@pytest.mark.parametrize(
    ("extra", "changed", "message"),
    [
        ("", {"q": tensor(2, 4, 8)}, "rank 4 for `query`"),
        ("", {"k": tensor(2, 7, 2, 9)}, "feature sizes, found 8 in `query` and 9 in `key`"),
        ("", {"k": tensor(2, 7, 3, 8)}, "heads in `key` that divide the 4 of `query`, found 3"),
        ("", {"v": tensor(2, 6, 2, 5)}, "lengths, found 7 in `key` and 6 in `value`"),
        ("", {"b": tensor(1, 2, 1, 7)}, "heads, found 4 in `query` and 2 in `bias`"),
        (", causal_mask='Topleft'", {}, "did you mean `TopLeft`?"),
        (", window_size=0", {}, "a window of at least 1"),
    ],
)
def test_errors(extra, changed, message):
    refuse(f"R.nn.attention(q, k, v, b{extra})", message, **TYPES | changed)


def attended(q, k, v, bias=0, scale=None, visible=True):
    k, v = (x.astype("float64").repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * (scale or q.shape[3] ** -0.5) + bias
    weights = np.exp(scores) * visible
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(3, keepdims=True), v)


AGE = np.arange(40)[:, None] - np.arange(43)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("scores", [attention.SCORES, 64])
@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ("scale=0.25", {"scale": 0.25}),
        ("causal_mask='TopLeft'", {"visible": AGE >= 0}),
        ("causal_mask='BottomRight'", {"visible": AGE >= -3}),
        ("causal_mask='BottomRight', window_size=4", {"visible": (AGE >= -3) & (AGE < 1)}),
    ],
)
def test_values(attributes, options, scores, dtype, monkeypatch):
    monkeypatch.setattr(attention, "SCORES", scores)
    shapes = (2, 40, 4, 8), (2, 43, 2, 8), (2, 43, 1, 3), (2, 1, 40, 43)
    q, k, v, b = (noise(*shape, dtype=dtype) for shape in shapes)
    assert_close(
        run_op(f"R.nn.attention(q, k, v, {attributes})", q=q, k=k, v=v), attended(q, k, v, **options)
    )
    found = run_op(f"R.nn.attention_bias(q, k, v, b, {attributes})", q=q, k=k, v=v, b=b)
    assert_close(found, attended(q, k, v, b, **options))


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0)])
def test_empty(queries, keys):
    found = run_op("R.nn.attention(q, k, k)", q=noise(1, queries, 2, 4), k=noise(1, keys, 2, 4))
    assert_close(found, np.zeros((1, queries, 2, 4)))


def test_sequences_of_several_lengths():
    q, k, v = (noise(1, 7, 2, 4, seed=seed) for seed in range(3))
    call, arrays = "R.nn.attention_var_len(q, k, v, s, m)", {"q": q, "k": k, "v": v, "m": np.array(5)}
    sequence = np.arange(7) >= 2
    assert_close(
        run_op(call, s=np.array([0, 2, 7]), **arrays),
        attended(q, k, v, visible=sequence[:, None] == sequence),
    )
    message = "offsets from 0 to 7 in `seqstart_q`, found [0, 9]"
    refuse_running("R.nn.attention_var_len(x, x, x, y, z)", message, q, [0, 9], 5)
