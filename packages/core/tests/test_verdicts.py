import statistics
from math import lgamma, log, pi
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.benefit import sequence
from agentexperience.core.benefit.estimate import estimate
from agentexperience.core.benefit.results import Verdict
from agentexperience.core.record.trials import Arms, Measured, Sums, Tallies, Tally
from tools.bench.verdicts import CONTRACT, first_verdicts, means_missed, ours, striking

counts = st.integers(0, 12) | st.integers(0, 400) | st.integers(0, 10_000_000)
small = st.integers(1, 300)


def arm(verified, failed, pending=0):
    return Tally(verified=verified, not_verified=failed, pending=pending)


def scope(arms, lessons=0):
    each = (Measured(lesson=n, id=UUID(int=n), task_id="task", arms=arms) for n in range(lessons))
    return Tallies(overall=arms, lessons=tuple(each))


@pytest.mark.parametrize(("base", "holdout"), [(0.5, 0.5), (0.9, 0.1)])
def test_a_useless_memory_seldom_gets_a_verdict_however_often_it_is_read(base, holdout):
    assert len(list(first_verdicts(ours(), runs=4_000, base=base, holdout=holdout))) <= 50


def test_fifty_useless_lessons_seldom_get_any_verdict():
    assert len(list(first_verdicts(ours(50), runs=2_000, lessons=50))) <= 50


def test_the_same_simulations_catch_the_contracts_estimate_out():
    assert len(list(first_verdicts(CONTRACT, runs=4_000, trials=100))) > 25
    assert len(list(first_verdicts(CONTRACT, runs=2_000, lessons=50, trials=20))) > 15


@pytest.mark.parametrize(("base", "gain", "right"), [(0.3, 0.4, Verdict.HELPS), (0.7, -0.4, Verdict.HURTS)])
def test_forty_points_are_found_within_400_runs(base, gain, right):
    found = [verdict for _, verdict in first_verdicts(ours(), runs=400, base=base, gain=gain)]

    assert found.count(right) >= 900
    assert set(found) == {right}


@given(counts, counts, counts, counts)
def test_the_simulations_judge_as_the_estimate_does_and_skip_no_verdict(a, b, c, d):
    found = estimate(scope(Arms(arm(a, b), arm(c, d)), lessons=50), 0.5)

    assert ours().verdict(a, b, c, d) is found.verdict
    assert ours(50).verdict(a, b, c, d) is found.lessons[0].verdict
    for judge in (ours(), ours(50), CONTRACT):
        if judge.verdict(a, b, c, d) is not Verdict.NO_EVIDENCE:
            assert striking(np.array([a, b, c, d]), judge.floor)


@given(small, st.integers(0, 300), st.integers(0, 300), small)
def test_the_bounds_are_those_of_a_search_over_all_rates(a, b, c, d):
    rates = np.linspace(1e-9, 1 - 1e-9, 501)

    def evidence(hits, misses):
        mixture = lgamma(hits + 0.5) + lgamma(misses + 0.5) - lgamma(hits + misses + 1) - log(pi)
        return mixture - hits * np.log(rates) - misses * np.log1p(-rates)

    plausible = evidence(a, b)[:, None] + evidence(c, d) < log(20)
    differences = (rates[:, None] - rates)[plausible]
    found = sequence.difference(arm(a, b), arm(c, d), 0.05)
    alone = sequence.rate(arm(a, b), 0.05)

    assert 0 <= differences.min() - found.lower + 1e-9 < 0.005
    assert 0 <= found.upper - differences.max() + 1e-9 < 0.005
    assert (alone.lower, alone.upper) == pytest.approx(rates[evidence(a, b) < log(20)][[0, -1]], abs=0.003)


@given(counts, counts, counts, counts, counts, counts, st.sampled_from([0.05, 1e-9]))
def test_an_interval_holds_its_value_and_mirrors_when_the_arms_swap(a, b, c, d, e, f, alpha):
    one, other = arm(a + 1, b, c), arm(d, e + 1, f)
    found, swapped = sequence.difference(one, other, alpha), sequence.difference(other, one, alpha)

    assert -1 <= found.lower <= found.value <= found.upper <= 1
    assert (found.lower, found.upper) == pytest.approx((-swapped.upper, -swapped.lower), abs=1e-9)


@given(small, small, small, small, st.tuples(*[st.integers(0, 100)] * 4))
def test_the_bounds_cover_every_way_that_pending_runs_can_end(a, b, c, d, late):
    now = sequence.difference(arm(a, b, late[0] + late[1]), arm(c, d, late[2] + late[3]), 0.05)
    then = sequence.difference(arm(a + late[0], b + late[1]), arm(c + late[2], d + late[3]), 0.05)

    assert now.lower - 1e-6 <= then.lower <= then.upper <= now.upper + 1e-6


def test_an_arm_whose_successes_come_late_does_not_look_worse():
    assert estimate(scope(Arms(arm(100, 100), arm(0, 100))), 0.5).verdict is Verdict.HELPS
    assert estimate(scope(Arms(arm(100, 100), arm(0, 100, pending=100))), 0.5).verdict is Verdict.NO_EVIDENCE


def test_lessons_that_keep_coming_never_overspend_the_error_rate():
    assert sum(map(sequence.shared, range(1, 100_000))) < sequence.ALPHA


def test_lessons_and_models_are_corrected_for_their_number():
    arms = Arms(arm(68, 32), arm(32, 68))
    few = estimate(Tallies(lessons=scope(arms, 1).lessons, by_model={"a": scope(arms, 1)}), 0.5)
    many = estimate(
        Tallies(lessons=scope(arms, 500).lessons, by_model={str(n): scope(arms, 1) for n in range(500)}), 0.5
    )

    for found, verdict in ((few, Verdict.HELPS), (many, Verdict.NO_EVIDENCE)):
        model = found.models[0]
        assert [found.lessons[0].verdict, model.verdict, model.lessons[0].verdict] == [verdict] * 3


def test_the_runs_needed_are_about_those_that_a_simulation_takes():
    took = [runs for runs, _ in first_verdicts(ours(), runs=10_000, gain=0.1, trials=100)]

    assert estimate(Tallies(), 0.5).runs_needed == pytest.approx(statistics.median(took), rel=0.25)


def test_the_runs_needed_fall_as_runs_come_and_follow_the_holdout():
    def needed(each, rate):
        return estimate(scope(Arms(arm(each, each), arm(each, each))), rate).runs_needed

    assert needed(0, 0.1) > needed(0, 0.5) > needed(100, 0.5) > needed(10_000, 0.5) == 0
    assert needed(100, 0) == needed(100, 0.5)
    assert needed(0, 0) is None
    assert needed(100, 1) is None


def test_the_interval_of_a_skewed_count_holds_at_every_look():
    assert means_missed(lambda rng: int(rng.expovariate(log(2))), 1.0, trials=300) <= 15


def test_a_mean_claims_nothing_from_few_runs_and_no_certainty_from_equal_ones():
    assert sequence.mean(Sums(9, 18, 36), 0.05) is None
    found = sequence.mean(Sums(10, 20, 40), 0.05)
    assert found.lower < found.value == 2 < found.upper
