"""The builtins that a host calls by name, other than the paged cache's."""

import numpy as np
import pytest
from support.language_models import RECURRENT, builtin

import relaxscript as rx

PROBABILITIES = np.array([[0.1, 0.5, 0.15, 0.25]], "float32")


@pytest.mark.parametrize(
    ("top_p", "uniform", "token"), [(1, 0.4, 1), (1, 0.8, 2), (1, 1, 0), (0.7, 0.9, 3), (0, 0.9, 1)]
)
def test_top_p_samples_among_the_likeliest(top_p, uniform, token):
    assert builtin("sample_top_p_from_prob", PROBABILITIES, top_p, uniform) == token
    assert builtin("sample_top_p_from_logits", 2 * np.log(PROBABILITIES), 2, top_p, uniform) == token


def test_sampling_from_probabilities_favours_the_likeliest_as_tvm_does():
    assert builtin("sample_top_p_from_prob", PROBABILITIES, 0.7, 0.7) == 1
    assert builtin("sample_top_p_from_logits", np.log(PROBABILITIES), 1, 0.7, 0.7) == 3


def test_multinomial_takes_tokens_in_their_order():
    uniform = np.array([[0.05], [0.7], [1]], "float32")
    assert builtin("multinomial_from_uniform", PROBABILITIES.repeat(3, 0), uniform).tolist() == [
        [0],
        [2],
        [3],
    ]


def test_logits_change_in_place():
    logits, ids = np.array([[8, -1, 3]], "float32"), np.array([0, 1, 0], "int32")
    builtin("apply_repetition_penalty", logits, ids, 2)
    assert logits.tolist() == [[2, -2, 3]]
    builtin("apply_presence_and_frequency_penalty", logits, ids[:2], ids[:2] + 1, 1, 0.5)
    assert logits.tolist() == [[0.5, -4, 3]]
    logits = np.array([-1000, -1000], "float32")
    builtin("apply_softmax_with_temperature", logits, 0.5)
    assert logits.tolist() == [0.5, 0.5]


def test_a_window_of_the_plain_cache_spares_its_sinks():
    cache = builtin("attention_kv_cache_create", np.zeros(0, int), (4,), 0)
    for rows in [1, 2, 3], [4, 5], [6]:
        builtin("attention_kv_cache_window_override_with_sinks", cache, np.array(rows), 4, 1)
    builtin("attention_kv_cache_array_popn", (cache,), 1)
    assert builtin("attention_kv_cache_view", cache).tolist() == [1, 5, 6]


def test_a_recurrent_state_forks_and_goes_back():
    machine = rx.Interpreter(rx.parse(RECURRENT))
    state = machine["create"]((2,), (3,))

    def step(*ids):
        builtin("kv_state_begin_forward", state, ids, [1] * len(ids))
        found, _ = machine["decode"](np.ones((len(ids), 1, 3), "float32"), state)
        builtin("kv_state_end_forward", state)
        return found[:, 0].tolist()

    builtin("kv_state_add_sequence", state, 0)
    assert [step(0), step(0), step(0)] == [[2], [3], [4]]
    builtin("kv_state_fork_sequence", state, 0, 1)
    builtin("kv_state_popn", state, 0, 2)
    with pytest.raises(rx.Error, match="can go back 0 tokens, and not 1"):
        builtin("kv_state_popn", state, 0, 1)
    with pytest.raises(rx.Error, match="made for 2 sequences"):
        builtin("kv_state_add_sequence", state, 2)
    assert step(1, 0) == [5, 3]
    assert builtin("rnn_state_debug_get", state, 0, 0, 1).tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("check_string_info", (1, "context"), "expected a string, found 1"),
        ("sample_top_p_from_prob", (PROBABILITIES * np.nan, 1, 0), "`prob`, which has NaN"),
        (
            "apply_repetition_penalty",
            (PROBABILITIES, np.array([4], "int32"), 2),
            "tokens from 0 to 3, found 4",
        ),
        ("kv_cache_disagg_mark_send", (), '"vm.builtin.kv_cache_disagg_mark_send" is not built in: it moves'),
        ("kv_state_pop", (), "there is no builtin `vm.builtin.kv_state_pop`"),
    ],
)
def test_errors(name, args, message):
    with pytest.raises(rx.Error, match=message):
        builtin(name, *args)
