"""Settings and strategies for property tests.

They are quick and seeded by default. RELAXSCRIPT_LONG=50 runs fifty times as many examples, and fresh ones.
"""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from support import lowered, programs

LONG = int(os.environ.get("RELAXSCRIPT_LONG", 0))


def examples(count):
    return settings(
        max_examples=count * (LONG or 1),
        derandomize=not LONG,
        database=None,
        deadline=None,
        print_blob=bool(LONG),
        suppress_health_check=list(HealthCheck),
    )


def generated(write, **options):
    """What `write` makes of a random source: Hypothesis's own, which shrinks, or an even one from a seed."""
    return (st.randoms(use_true_random=True) | st.randoms()).map(lambda random: write(random, **options))


PROGRAMS = st.one_of(
    generated(programs.module, awkward=True),
    generated(programs.module),
    generated(lowered.module, awkward=True),
    generated(programs.loop_nest),
)
