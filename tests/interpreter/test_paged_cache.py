"""The page tables, against plain lists of tokens."""

from itertools import accumulate
from random import Random

import numpy as np
import pytest
from support.language_models import DECODER, PAGE, attend, builtin, summing_cache

import relaxscript as rx

CACHE = "attention_kv_cache_"


def step(cache, tokens, parents=None):
    builtin("kv_state_begin_forward", cache, tuple(tokens), tuple(map(len, tokens.values())), parents)
    found = attend(cache, [value for values in tokens.values() for value in values])
    builtin("kv_state_end_forward", cache)
    return found


def started(**options):
    cache = summing_cache(**options)
    builtin("kv_state_add_sequence", cache, 0)
    step(cache, {0: [1, 2, 4, 8, 16]})
    return cache


@pytest.mark.parametrize("slides", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_random_uses_see_the_right_tokens(seed, slides):
    random, cache, held, windows = Random(seed), summing_cache(slides, tokens=4000), {}, {}
    pages = builtin(CACHE + "get_num_available_pages", cache)
    for new in range(80):
        action, old = random.choice("affffkkppwr"), random.choice([*held] or [None])
        if old is None or action == "a":
            builtin("kv_state_add_sequence", cache, new)
            held[new] = []
        elif action == "k":
            at = random.randint(0, min(len(held[old]), windows.get(old, (0, 999))[1]))
            builtin("kv_state_fork_sequence", cache, old, new, at)
            held[new] = held[old][:at]
        elif action == "p":
            count = random.randint(0, len(held[old]))
            builtin("kv_state_popn", cache, old, count)
            del held[old][len(held[old]) - count :]
        elif action == "r":
            builtin("kv_state_remove_sequence", cache, old)
            del held[old]
        elif action == "w" and slides and old not in windows:
            sink = len(held[old]) + random.randint(0, 5)
            windows[old] = sink + random.randint(1, 9), sink
            builtin(CACHE + "enable_sliding_window_for_seq", cache, old, *windows[old])
        elif action == "f":
            longest = random.choice([1, PAGE, 13])
            batch = random.sample([*held], min(len(held), 3))
            tokens = {i: random.sample(range(10**6), random.randint(1, longest)) for i in batch}
            assert step(cache, tokens) == [sum(held[i]) + x for i in batch for x in accumulate(tokens[i])]
            for i in batch:
                held[i] += tokens[i]
                window, sink = windows.get(i, (10**6, 0))
                del held[i][sink : sink + max(len(held[i]) - window, 0)]
        assert builtin(CACHE + "get_total_sequence_length", cache) == sum(map(len, held.values()))
    for seq_id in held:
        builtin("kv_state_remove_sequence", cache, seq_id)
    assert builtin(CACHE + "empty", cache)
    assert builtin(CACHE + "get_num_available_pages", cache) == pages


def test_a_token_tree_grows_in_rounds_and_keeps_one_path():
    cache = started()
    assert step(cache, {0: [100, 200, 400]}, (-1, 0, 0)) == [131, 331, 531]
    builtin("kv_state_begin_forward", cache, (0,), (2,), (2, 1))
    assert builtin(CACHE + "get_query_positions", cache).tolist() == [7, 7]
    assert attend(cache, [1000, 2000]) == [1531, 2331]
    builtin(CACHE + "commit_accepted_token_tree_nodes", cache, (0,), (3,))
    assert step(cache, {0: [0]}) == [1531]


def test_a_sliding_layer_sees_only_its_window():
    cache = started(kinds=(3,))
    assert [step(cache, {0: [value]}) for value in (32, 64, 128, 256, 512)] == [
        [63],
        [126],
        [252],
        [504],
        [1008],
    ]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("kv_state_add_sequence", (0,), "there is already a sequence 0"),
        ("kv_state_add_sequence", ("one",), "expected an integer for `seq_id`, found 'one'"),
        ("kv_state_remove_sequence", (1,), "there is no sequence 1"),
        ("kv_state_fork_sequence", (0, 1, 6), "expected -1 to 5 for `position`, found 6"),
        ("kv_state_popn", (0, 6), "expected 0 to 5 for `count`, found 6"),
        ("kv_state_begin_forward", ((0, 1), (1, 1)), "there is no sequence 1"),
        ("kv_state_begin_forward", ((0, 0), (1, 1)), "the sequence 0 is in `seq_ids` twice"),
        ("kv_state_begin_forward", ((0,), (1, 1)), "`seq_ids` has 1 items, but `lengths` has 2"),
        ("kv_state_begin_forward", ((0,), (0,)), "expected 1 or more for `lengths`, found 0"),
        ("kv_state_begin_forward", ((0,), (65,)), "`prefill_chunk_size` is 64"),
        (
            "kv_state_begin_forward",
            ((0,), (20,)),
            "the cache is full: this needs 5 pages, and 1 of 3 are free",
        ),
        (
            "kv_state_begin_forward",
            ((0,), (2,), (-1, 1)),
            "token 1 of the sequence 0 comes before its parent",
        ),
        (CACHE + "enable_sliding_window_for_seq", (0, 4, 0), "made without support for a sliding window"),
        (CACHE + "commit_accepted_token_tree_nodes", ((0,), (0,)), "0 tokens to commit, and no token 0"),
        (CACHE + "get_query_positions", (), "no step is open"),
        (CACHE + "attention_with_fused_qkv", (1, 1.0, None, None), "the layers 0 to 0, and no layer 1"),
        (CACHE + "append_mla_kv", (0, None), "layer 0, which has no latent attention"),
        ("rnn_state_debug_get", (0, 0, 0), "expected a recurrent state for `state`, found a paged cache"),
    ],
)
def test_bad_use_is_refused_and_changes_nothing(name, args, message):
    cache = started(tokens=8)
    with pytest.raises(rx.Error, match=message):
        builtin(name, cache, *args)
    assert builtin(CACHE + "get_num_available_pages", cache) == 1
    assert step(cache, {0: [32]}) == [63]


def test_tokens_whose_step_never_ran_are_not_read():
    cache = started()
    builtin("kv_state_begin_forward", cache, (0,), (2,))
    with pytest.raises(rx.Error, match="layer 0 has no keys for token 5 of the sequence 0"):
        step(cache, {0: [1]})
    builtin("kv_state_popn", cache, 0, 3)
    assert step(cache, {0: [32]}) == [63]


def test_a_call_with_more_tokens_than_its_step_fails_at_the_call():
    machine = rx.Interpreter(rx.parse(DECODER))
    with pytest.raises(rx.Error, match="the step has 2 tokens, but `qkv` has 3") as caught:
        machine["prefill"](np.ones((1, 3, 12), "float32"), np.array([[0, 2]]))
    assert "attention_with_fused_qkv" in caught.value.diagnostics[0].span.text


def test_kernels_that_are_not_tir_are_refused_by_name():
    with pytest.raises(rx.Error, match="cannot run with the kernels of flashinfer"):
        summing_cache(backend="flashinfer")
