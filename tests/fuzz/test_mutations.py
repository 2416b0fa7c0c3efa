import random

import pytest
from support import fuzzing, host_fuzzing, weight_fuzzing


def test_a_changed_program_is_refused_with_a_place_or_survives_a_round_trip():
    seeds, source = fuzzing.seeds(), random.Random(0)
    texts = (fuzzing.mutate(source.choice(seeds), source.choice(seeds), source) for _ in range(1000))
    assert {fuzzing.check(text) for text in texts} == {True, False}


@pytest.mark.parametrize(
    ("mutate", "filename"), [(host_fuzzing.python_file, "a.py"), (host_fuzzing.notebook, "a.ipynb")]
)
def test_a_changed_host_file_is_refused_with_a_place_or_upgraded_without_loss(mutate, filename):
    seed, source = host_fuzzing.SEED, random.Random(0)
    assert {host_fuzzing.check(mutate(seed, seed, source), filename) for _ in range(60)} == {True, False}


def test_a_damaged_weight_file_loads_or_is_refused_by_name():
    assert set(map(weight_fuzzing.check, range(200))) == {True, False}
