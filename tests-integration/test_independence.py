"""Which evidence is admitted, and who scores it, on every store."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    ConfidenceEngine,
    ConfidencePolicy,
    HumanAssessment,
    Measure,
    Scope,
    Settings,
    UsageError,
)
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.values import Exposure
from agentexperience.core.testing import ScriptedClock
from tools.conformance._seeding import seed

REQUEST = "the refund is stuck on a database lock"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
KEY = bytes(range(32))
TRUST = "TrustHostSuppliedIdentifiers"


def machine(run, **changes):
    return {
        "event_id": uuid4(),
        "evidence_id": uuid4(),
        "kind": "Supporting",
        "source": "Machine",
        "run_id": run.source_run_id,
        "round_id": run.payload.closed_round_id,
        "reason": "reused",
        "producer": "ci",
        "occurred_at": NOON,
    } | changes


def human(run, token, **changes):
    return machine(run, source="Human", round_id=None, assessment_token=token, **changes)


def issue(mine, run, *ids, kind="Supporting"):
    return mine.confidence.issue_token(ids, run_id=run.source_run_id, kind=kind)


async def refusal(mine, id, request):
    """Apply evidence that must be refused and leave no trace."""
    before = await mine.get(id), await mine.confidence.evidence(id)
    result = await mine.confidence.apply(id, **request)
    assert (result.outcome, result.revision, result.status) == ("Unverified", before[0].revision, "Validated")
    assert (await mine.get(id), await mine.confidence.evidence(id)) == before
    return result.refusal


async def written_like(memory, run, **payload):
    """Store a copy of a run's record as another run's."""
    other = uuid4()
    record = replace(
        run, id=experience_id(other, run.scope), source_run_id=other, payload=replace(run.payload, **payload)
    )
    await seed(memory, [record])
    return record


@pytest.fixture
def under(open_memory, identity):
    def under(clock=None, **policy):
        return open_memory(Settings(confidence=ConfidencePolicy(**policy)), clock=clock).acting_as(identity)

    return under


@pytest.fixture
def memory(open_memory):
    return open_memory(Settings(confidence=ConfidencePolicy(token_key=KEY)))


@pytest.fixture
async def lesson(mine, learn):
    return await learn(mine, REQUEST, fix=True)


@pytest.fixture
async def run(mine, lesson):
    """The record of a run that was given the lesson."""
    async with mine.run("triage", task=REQUEST) as run:
        run.record_call("unlock", {}, result="ok")
        run.verdict(True)
    return await mine.get(run.stored.id)


async def test_by_default_a_real_run_counts_and_invented_ids_do_not(open_memory, identity, lesson, run):
    mine = open_memory().acting_as(identity)

    assert await refusal(mine, lesson, machine(run, run_id=uuid4())) == "UnknownRun"
    assert await refusal(mine, lesson, machine(run, round_id=uuid4())) == "UnknownRound"
    assert await refusal(mine, lesson, human(run, "x", run_id=uuid4())) == "AssessmentKeyNotConfigured"
    result = await mine.confidence.apply(lesson, **machine(run))
    assert (result.counted, result.update.admission) == (True, "Verified")
    with pytest.raises(UsageError, match="token_key"):
        issue(mine, run, lesson)


@pytest.mark.parametrize("mode", ["Verified", TRUST])
async def test_no_run_vouches_for_its_own_record(under, mine, lesson, mode):
    assert await refusal(under(mode=mode), lesson, machine(await mine.get(lesson))) == "OwnRun"


async def test_a_run_of_another_scope_is_unknown(memory, mine, identity, learn, lesson):
    theirs = memory.acting_as(replace(identity, scope=Scope("acme", "support", "refunds", user="bo")))
    foreign = await theirs.get(await learn(theirs, REQUEST))

    assert await refusal(mine, lesson, machine(foreign)) == "UnknownRun"


async def test_a_hand_written_run_proves_nothing(memory, mine, lesson, run):
    written = await written_like(memory, run, origin="HostWritten")

    assert await refusal(mine, lesson, machine(written)) == "HostWrittenRun"


async def test_the_run_must_have_been_given_the_record(memory, mine, learn, lesson, run):
    blind = await mine.get(await learn(mine, "reset my password", "reset"))
    ahead = replace(run.payload.provenance, exposed_to=(Exposure(experience_id=lesson, revision=2),))

    assert await refusal(mine, lesson, machine(blind)) == "NotExposed"
    assert await refusal(mine, lesson, human(blind, issue(mine, blind, lesson).token)) == "NotExposed"
    assert (
        await refusal(mine, lesson, machine(await written_like(memory, run, provenance=ahead)))
        == "NotExposed"
    )


async def test_human_evidence_needs_its_own_token(under, memory, mine, identity, lesson, run):
    token, ada = issue(mine, run, lesson).token, memory.acting_as(replace(identity, principal="ada"))
    later = under(ScriptedClock(datetime.now(UTC) + timedelta(days=1)), token_key=KEY)

    assert [
        await refusal(mine, lesson, human(run, None, run_id=uuid4())),
        await refusal(mine, lesson, human(run, None)),
        await refusal(ada, lesson, human(run, token)),
        await refusal(mine, lesson, human(run, token, kind="Contradicting")),
        await refusal(later, lesson, human(run, token)),
        await refusal(mine, lesson, human(run, issue(mine, run, uuid4()).token)),
    ] == [
        "UnknownRun",
        "AssessmentTokenMissing",
        "AssessmentTokenInvalid",
        "AssessmentTokenInvalid",
        "AssessmentTokenExpired",
        "AssessmentTokenNotForRecord",
    ]


async def test_a_token_is_spent_once_whether_or_not_it_counted(mine, lesson, run):
    for counted in (True, False):
        issued = issue(mine, run, lesson)
        request = human(run, issued.token)

        first, retry = [await mine.confidence.apply(lesson, **request) for _ in range(2)]

        assert (first.counted, first.update.assessment_id) == (counted, issued.assessment_id)
        assert (retry.replay, retry.update) == (True, first.update)
        assert await refusal(mine, lesson, human(run, issued.token)) == "AssessmentTokenReplayed"


async def test_of_eight_uses_of_a_token_at_once_one_lands(mine, lesson, run):
    token = issue(mine, run, lesson).token

    results = await asyncio.gather(*(mine.confidence.apply(lesson, **human(run, token)) for _ in range(8)))

    assert Counter(each.refusal for each in results) == {None: 1, "AssessmentTokenReplayed": 7}


async def test_feedback_counts_with_the_token_of_its_assessment(mine, lesson, run):
    issued = issue(mine, run, lesson)

    async def submit(assessment_id):
        return await mine.feedback.submit(
            feedback_id=uuid4(),
            run_id=run.source_run_id,
            exposed=[lesson],
            run_outcome="Verified",
            measure=Measure("calls", 1),
            observed_at=NOON,
            human=HumanAssessment(
                assessment_id=assessment_id,
                benefit="Improved",
                attributed=[lesson],
                rationale="good",
                assessed_at=NOON,
                token=issued.token,
            ),
        )

    results = [await submit(id) for id in (uuid4(), issued.assessment_id, issued.assessment_id)]

    assert [(each.benefit, each.lessons[0].disposition) for each in results] == [
        ("Unknown", "ExposureOnly"),
        ("Improved", "EvidenceApplied"),
        ("Improved", "Refused"),
    ]
    assert (await mine.get(lesson)).supporting == 2


async def test_a_rating_needs_no_key_and_is_verified_like_any_evidence(under, memory, lesson, run):
    mine, written = under(), await written_like(memory, run, origin="HostWritten")

    refused = await mine.feedback.rate(written.source_run_id, helpful=True)
    rated = await mine.feedback.rate(run.source_run_id, helpful=True)

    assert (refused.counted, "HostWrittenRun" in refused.reason, rated.counted) == (0, True, 1)
    assert [row.update.admission for row in (await mine.confidence.evidence(lesson)).items] == ["Verified"]


async def test_a_trusted_host_needs_no_proof(under, lesson, run):
    result = await under(mode=TRUST).confidence.apply(lesson, **human(run, "x", run_id=uuid4()))

    assert (result.counted, result.update.admission, result.update.assessment_id) == (
        True,
        "HostTrusted",
        None,
    )


async def test_recorded_only_moves_just_the_revision_and_leaves_the_key_to_verified_evidence(
    under, lesson, run
):
    broken = ConfidenceEngine(rule_id="broken", rule_version="1", score=lambda *_: 1 / 0)
    trusting = under(mode=TRUST, host_trusted="RecordedOnly", engine=broken)
    verifying = under(host_trusted="RecordedOnly")
    before = await verifying.get(lesson)

    results = [
        await trusting.confidence.apply(lesson, **machine(run, kind="Contradicting")) for _ in range(2)
    ]

    assert [(each.outcome, each.counted, each.revision) for each in results] == [("Applied", False, 2)] * 2
    assert await verifying.get(lesson) == replace(before, revision=2)
    assert lesson in [each.id for each in (await verifying.recall(REQUEST)).lessons]
    assert (await verifying.confidence.report(lesson)).report.confidence == 2 / 4
    assert (await verifying.confidence.apply(lesson, **machine(run))).counted


async def test_an_engine_replaces_the_score_only(under, lesson, run):
    async def tenths(record, supporting, contradictions):
        return (supporting - contradictions) / 10

    mine = under(mode=TRUST, engine=ConfidenceEngine(rule_id="tenths", rule_version="2", score=tenths))

    result = await mine.confidence.apply(lesson, **machine(run))

    assert (result.update.rule_version, (await mine.get(lesson)).confidence) == ("tenths/2", 0.2)
    assert (await mine.confidence.report(lesson, filter="VerifiedOnly")).report.confidence == 0.1


async def test_an_engines_fault_raises_and_writes_nothing(under, lesson, run):
    answers = [float("nan"), 1.01, -0.01, None, True]
    engine = ConfidenceEngine(rule_id="odd", rule_version="1", score=lambda *_: answers.pop())
    mine = under(engine=engine)

    while answers:
        with pytest.raises(UsageError, match="odd/1 must return a number from 0 to 1"):
            await mine.confidence.apply(lesson, **machine(run))
    with pytest.raises(IndexError):
        await mine.confidence.apply(lesson, **machine(run))

    assert (await mine.feedback.rate(run.source_run_id, helpful=True)).retryable
    assert ((await mine.get(lesson)).revision, (await mine.confidence.evidence(lesson)).items) == (1, ())
    assert (await under().feedback.rate(run.source_run_id, helpful=True)).counted == 1
