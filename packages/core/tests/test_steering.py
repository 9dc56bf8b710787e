"""The pure parts of acting on verdicts: the order of lessons, the cache, and the exported file."""

from datetime import timedelta
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core import Authorization, BenefitPolicy, Scope, SelectionPolicy, Status, Sync
from agentexperience.core.benefit import markdown
from agentexperience.core.benefit.cache import Cached, ViewCache
from agentexperience.core.benefit.export import ExportedLesson
from agentexperience.core.benefit.results import Effect
from agentexperience.core.benefit.view import View
from agentexperience.core.recall.selection import select
from agentexperience.core.recall.steering import Steering
from agentexperience.core.record.index import Candidate
from agentexperience.core.record.time import Duration, Instant

SCOPE = Scope("acme", "support", "refunds")


def choose(matches, steering, limit=1):
    """Select from pairs of a relevance and a lesson number."""
    scored = [
        (match, Candidate(0, UUID(int=n), "", lesson, False, Status.VALIDATED, 0.7, 0, 0, False, "{}", 1, 0))
        for n, (match, lesson) in enumerate(matches)
    ]
    found = select(
        scored,
        limit=limit,
        excluded=lambda _: None,
        rank=lambda *_: (),
        policy=SelectionPolicy(),
        steering=steering,
    )
    return [each.candidate.lesson for each in found.chosen], [each.reason for each in found.omitted]


@pytest.mark.parametrize(("match", "first"), [(0.97, 2), (0.9, 1), (0.5, 1)])
def test_a_helpful_lesson_leads_only_among_near_equals(match, first):
    assert choose([(1, 1), (match, 2)], Steering(helpful=frozenset({2})))[0] == [first]


def test_a_harmful_lesson_takes_no_slot_and_sets_no_bar():
    chosen = choose([(1, 1), (1, 1), (0.7, 2)], Steering(harmful=frozenset({1})))

    assert chosen == ([2], ["MeasuredHarmful", "MeasuredHarmful"])


@given(
    st.lists(st.tuples(st.floats(0.1, 1), st.integers(0, 5)), max_size=12),
    st.frozensets(st.integers(0, 5)),
    st.integers(1, 4),
)
def test_harmful_lessons_are_as_good_as_absent(matches, harmful, limit):
    others = [(match if lesson not in harmful else 0, lesson) for match, lesson in matches]

    assert choose(matches, Steering(harmful=harmful), limit)[0] == choose(others, None, limit)[0]


@pytest.mark.parametrize(
    ("runs", "new_runs", "minutes", "due"),
    [(0, 9, 9, False), (0, 10, 0, True), (0, 0, 10, True), (5000, 499, 0, False), (5000, 500, 0, True)],
)
def test_a_refresh_is_due_by_age_or_by_growth(runs, new_runs, minutes, due):
    entry = Cached(View(runs=runs), Instant(0), new_runs)

    assert entry.due(Instant(Duration.of(timedelta(minutes=minutes))), BenefitPolicy()) is due


def test_a_full_cache_evicts_the_entry_refreshed_longest_ago():
    cache = ViewCache(2)
    first, second, third = ((SCOPE, Authorization.of(name, SCOPE)) for name in "abc")
    for key in (first, second, first, third):
        cache.refreshed(key, Instant(1))

    assert [cache.entry(key).refreshed_at for key in (first, second)] == [1, None]


@given(
    st.lists(st.sampled_from(["\n", "\r", "\r\n", " ", "# x", "<b>", f"## Lesson {UUID(int=9)}"])).map(
        "".join
    )
)
def test_no_text_escapes_its_code_block(text):
    def document(text):
        lesson = ExportedLesson(
            id=UUID(int=1), revision=1, task_id=text, text=text, measured_benefit=Effect()
        )
        return markdown.document(SCOPE, [lesson], Instant(0))

    def outside(document):
        return [line for line in document.splitlines() if line and not line.startswith("    ")]

    assert outside(document(text)) == outside(document("plain"))
    assert markdown.changes("", document(text)) == Sync(1, 0, 0)
    assert markdown.changes("\ufeff" + document(text), document(text)) == Sync(0, 0, 0)
