"""The rules of a thread's state, and its withdrawal notices."""

from datetime import timedelta
from uuid import UUID

import pytest

from agentexperience.core import BlockPolicy, ThreadPolicy, UsageError
from agentexperience.core.block import thread as rules
from agentexperience.core.block.frame import END, HINT_BEGIN, render, without_blocks
from agentexperience.core.block.thread import Held, Ledger, Stage
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.text import utf8_size

NOW = Instant.parse("2027-01-01T00:00:00+00:00")
A, B = UUID(int=1), UUID(int=2)
POLICY = ThreadPolicy(max_deliveries=10, max_bytes=1000)


def showing(name, id=A):
    held = Held(id=id, updated_at=NOW, lesson=str(id.int), scope="ours")
    return Stage(id=name, at=NOW, deliveries=1, bytes=100, shown=(held,))


def covers(ledger, id=A, at=NOW, lesson=1, *, scope="ours", fold=True):
    return rules.holdings(ledger, scope, (), fold=fold).cover(id, at, lesson)


@pytest.mark.parametrize(
    ("end", "covered", "watched", "left"),
    [
        (lambda ledger, _: ledger, True, [A], (9, 900)),
        (rules.charged, True, [A], (9, 900)),
        (rules.doubted, False, [A], (9, 900)),
        (rules.discarded, False, [], (10, 1000)),
    ],
)
def test_how_a_stage_ends_decides_what_is_held_and_spent(end, covered, watched, left):
    ledger = end(rules.staged(Ledger(), showing("one")), "one")

    assert (covers(ledger), rules.watched(ledger, "ours")) == (covered, watched)
    assert rules.remaining(ledger, POLICY) == left
    assert (covers(ledger, scope="theirs"), rules.watched(ledger, "theirs")) == (False, [])


@pytest.mark.parametrize("fold", [True, False])
def test_copies_and_later_revisions_are_new_only_without_folding(fold):
    ledger = rules.staged(Ledger(), showing("one"))

    assert covers(ledger, fold=fold)
    assert covers(ledger, B, fold=fold) is covers(ledger, at=NOW + 1, fold=fold) is fold


def test_an_old_stage_becomes_unsure_until_its_invocation_completes():
    ledger, limit = rules.staged(Ledger(), showing("one")), NOW + Duration.of(timedelta(minutes=5))
    late = rules.aged(ledger, limit + 1)

    assert (rules.aged(ledger, limit), covers(late)) == (ledger, False)
    assert rules.charged(late, "one") == rules.charged(ledger, "one")


def test_a_ninth_stage_makes_the_oldest_unsure():
    ledger = Ledger()
    for n in range(1, 10):
        ledger = rules.staged(ledger, showing(str(n), UUID(int=n)))

    assert (len(ledger.stages), covers(ledger), covers(ledger, B, lesson=2)) == (8, False, True)
    assert rules.remaining(ledger, POLICY) == (1, 100)


@pytest.mark.parametrize(("end", "owed"), [(rules.charged, []), (rules.discarded, [A]), (rules.doubted, [A])])
def test_a_notice_is_owed_until_it_is_known_to_have_arrived(end, owed):
    ledger = rules.staged(rules.staged(Ledger(), showing("one")), Stage(id="two", at=NOW, notices=(A,)))

    assert rules.watched(ledger, "ours") == []
    assert rules.watched(rules.charged(end(ledger, "two"), "one"), "ours") == owed


def test_notices_take_the_block_in_order_whatever_the_budget():
    block = render((), BlockPolicy(layout="verbose", max_bytes=951), withdrawn=[A, B], budget=(0, 0))

    assert (block.withdrawn, utf8_size(block.text)) == ((A,), 951)
    assert block.text.endswith(
        f".\n\n--- WITHDRAWN ---\nWithdrawn: experience {A}, delivered earlier in this conversation, is "
        f"withdrawn and is no longer valid reference material.\n--- END WITHDRAWN ---\n{END}\n"
    )
    assert render((), BlockPolicy(layout="verbose", max_bytes=950), withdrawn=[A]).text == ""


def test_a_pasted_hint_is_no_part_of_a_request():
    assert without_blocks(f"before\n{HINT_BEGIN}\nFix: refund\n{END}\nafter") == "before\nafter"


@pytest.mark.parametrize("limits", [{"max_deliveries": 0}, {"max_deliveries": 201}, {"max_bytes": "1"}])
def test_a_budget_out_of_range_is_refused(limits):
    with pytest.raises(UsageError, match=next(iter(limits))):
        ThreadPolicy(**limits)
