import random

from support import fuzzing


def test_a_changed_program_is_refused_with_a_place_or_survives_a_round_trip():
    seeds, source = fuzzing.seeds(), random.Random(0)
    texts = (fuzzing.mutate(source.choice(seeds), source.choice(seeds), source) for _ in range(1000))
    assert {fuzzing.check(text) for text in texts} == {True, False}
