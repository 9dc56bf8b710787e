"""What an estimate with no verdict tells its reader to do."""

import pytest

from agentexperience.core.benefit import words
from agentexperience.core.benefit.estimate import estimate
from agentexperience.core.record.trials import Arms, Tallies, Tally

EVEN = Tally(verified=5000, not_verified=5000)


def said(given, denied, provider=None):
    return " ".join(words.summary(estimate(Tallies(overall=Arms(given, denied)), 0), provider))


@pytest.mark.parametrize(
    ("given", "denied", "expected"),
    [
        (Tally(), Tally(), "a lesson is due"),
        (Tally(not_verified=30), Tally(not_verified=4), "Check that runs get a verdict"),
        (Tally(verified=3), Tally(), "No run has been held out yet"),
        (Tally(), Tally(verified=3), "Every run so far was held out"),
        (Tally(pending=12), Tally(verified=12), "await a verdict"),
        (EVEN, EVEN, "would probably have shown by now"),
    ],
)
def test_the_summary_names_what_keeps_a_verdict_away(given, denied, expected):
    assert expected in said(given, denied)
    assert "About 0" not in said(given, denied)


def test_an_unused_provider_key_is_named():
    assert "measured as mem0" in said(Tally(), Tally(), "mem0")
