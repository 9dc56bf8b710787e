import tracemalloc
from collections import Counter
from uuid import UUID

import pytest

from agentexperience.core.benefit.assign import arm_of, require_provider_key
from agentexperience.core.benefit.contract import Fold
from agentexperience.core.benefit.policy import HoldoutPolicy
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Arm, AssignmentRow


def row(run, lesson=1):
    return AssignmentRow(
        run_id=UUID(int=run),
        arm=Arm.TREATMENT,
        experience_id=UUID(int=lesson),
        assigned_at=Instant(0),
        run_outcome="Verified",
    )


def test_a_run_that_was_already_folded_is_refused():
    with pytest.raises(FormatError, match="order of run ID"):
        Fold().add([row(1), row(2), row(1, lesson=2)])


def test_a_minimum_below_one_is_refused():
    with pytest.raises(UsageError, match="at least 1"):
        Fold(0)


def test_the_fold_keeps_nothing_of_past_runs():
    fold = Fold(split_by_model=True)
    tracemalloc.start()
    try:
        fold.add(row(run, run % 5) for run in range(5_000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert fold.result().overall.treatment.runs == 5_000
    assert peak < 100_000


def test_a_provider_is_randomised_apart_under_the_contracts_salt():
    policy, runs = HoldoutPolicy(rate=0.5), [UUID(int=number) for number in range(2_000)]
    salted = HoldoutPolicy(rate=0.5, salt="4:mem0/agentexperience-holdout-v1")
    pairs = Counter((arm_of(run, policy), arm_of(run, policy, "mem0")) for run in runs)

    assert all(arm_of(run, policy, "mem0") is arm_of(run, salted) for run in runs)
    assert list(pairs.values()) == pytest.approx([500] * 4, abs=70)


@pytest.mark.parametrize("key", ["", "a b", "mem0\n", "é", "x" * 101, None])
def test_a_bad_provider_key_is_refused(key):
    with pytest.raises(UsageError, match="provider's key"):
        require_provider_key(key)
