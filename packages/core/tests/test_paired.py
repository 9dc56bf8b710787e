import math
import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentexperience.core.benefit.paired import shift, success_difference
from agentexperience.core.trial import split


@cache
def interval(wins, losses, pairs):
    return success_difference([1] * wins + [-1] * losses + [0] * (pairs - wins - losses))


@pytest.mark.parametrize("pairs", [1, 5, 24])
def test_the_interval_for_success_covers_at_every_rate(pairs):
    def coverage(win, loss):
        return sum(
            math.comb(pairs, w)
            * math.comb(pairs - w, k)
            * (win / 20) ** w
            * (loss / 20) ** k
            * ((20 - win - loss) / 20) ** (pairs - w - k)
            for w in range(pairs + 1)
            for k in range(pairs + 1 - w)
            if interval(w, k, pairs).lower <= (win - loss) / 20 <= interval(w, k, pairs).upper
        )

    assert min(coverage(win, loss) for win in range(21) for loss in range(21 - win)) >= 0.95


def test_seven_wins_are_the_fewest_that_show_a_gain():
    assert interval(6, 0, 30).lower < 0 < interval(7, 0, 30).lower
    assert interval(0, 7, 30).upper < 0


def test_a_large_trial_has_a_narrow_interval():
    found = interval(3000, 1000, 10_000)
    assert 0.16 < found.lower < found.value == 0.2 < found.upper < 0.24


def test_skewed_counts_that_memory_leaves_alone_rarely_seem_to_move():
    draw = random.Random(1)
    trials = [[draw.lognormvariate(0, 2) - draw.lognormvariate(0, 2) for _ in range(8)] for _ in range(200)]
    wrong = sum(not found.lower <= 0 <= found.upper for found in map(shift, trials))
    assert wrong <= 16  # 10 are expected, with a deviation of 3.


def test_five_pairs_bound_nothing_however_well_they_agree():
    assert shift([-1] * 5) is None
    assert shift([-1] * 6).upper == -1


@settings(derandomize=True, max_examples=50)
@given(st.integers(2, 200), st.floats(0, 1, exclude_min=True, exclude_max=True), st.integers())
def test_a_split_puts_each_task_in_one_part_and_leaves_neither_empty(count, learn, seed):
    learning, held_out = split(count, learn, seed)
    assert sorted(learning + held_out) == list(range(count))
    assert min(len(learning), len(held_out)) >= 1
    assert split(count, learn, seed) == (learning, held_out)
