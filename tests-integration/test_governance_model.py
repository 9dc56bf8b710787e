"""Random transitions, evidence, feedback and replays: each store agrees with one simple model."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from uuid import UUID, uuid4

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agentexperience.core import (
    ConfidencePolicy,
    HumanAssessment,
    Identity,
    Measure,
    Memory,
    Scope,
    Settings,
    Timeouts,
)

TRUSTING = Settings(
    confidence=ConfidencePolicy(mode="TrustHostSuppliedIdentifiers"),
    timeouts=Timeouts(recall=30, finalize=30),
)
REQUEST = "the refund is stuck on a database lock"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
LIVE = ("Validated", "Reinforced")
EXITS = ("Contested", "Stale", "Superseded", "Revoked")
MOVES = {"Validated": ("Reinforced", *EXITS), "Reinforced": EXITS, "Revoked": ()}

# Few values each, so that operations meet on one record and one independence key.
picks = st.integers(0, 7)
runs = st.sampled_from([UUID(int=1), UUID(int=2), UUID(int=3)])
mostly = st.sampled_from([True, True, True, False])


@dataclass
class Lesson:
    status: str
    supporting: int
    contradictions: int = 0
    revision: int = 1
    keys: set = field(default_factory=set)

    @property
    def state(self):
        score = (1 + self.supporting) / (2 + self.supporting + self.contradictions) if self.supporting else 0
        return self.status, self.revision, self.supporting, self.contradictions, score


class Model:
    def __init__(self):
        self.lessons, self.answers = {}, {}

    def commit(self, id, event, prior, to, revision, replacement):
        lesson = self.lessons[id]
        if to not in MOVES.get(prior, ("Revoked",)):
            return "TransitionNotAllowed", 0
        if event in self.answers:
            return self.answers[event]
        if replacement and (replacement == id or self.lessons[replacement].status not in LIVE):
            return "ReplacementNotAllowed", 0
        if (revision, prior) != (lesson.revision, lesson.status):
            return "StaleRevision" if revision != lesson.revision else "StatusMismatch", lesson.revision
        lesson.status, lesson.revision = to, revision + 1
        return self.answers.setdefault(event, ("Committed", lesson.revision))

    def weigh(self, id, evidence, key, supports):
        lesson = self.lessons[id]
        if lesson.status not in (*LIVE, "Contested"):
            return "Ineligible", False
        if evidence in self.answers:
            return self.answers[evidence]
        if counted := key not in lesson.keys:
            lesson.keys.add(key)
            lesson.revision += 1
            lesson.supporting += supports
            lesson.contradictions += not supports
            lesson.status = lesson.status if supports else "Contested"
        return self.answers.setdefault(evidence, ("Applied", counted))


def rebuilt(events):
    status, supporting = "Candidate", int(events[0].current_status == "Validated")
    contradictions, score = 0, supporting * 2 / 3
    for revision, event in enumerate(events, 1):
        assert (event.prior_status, event.applied_revision) == (status, revision)
        status = event.current_status
        if update := event.confidence:
            supporting += update.kind == "Supporting"
            contradictions += update.kind == "Contradicting"
            score = update.new_reuse_confidence
    return status, len(events), supporting, contradictions, score


class Governance(RuleBasedStateMachine):
    def __init__(self, memory, wait, learn, seen):
        super().__init__()
        self.mine = memory.acting_as(
            Identity(principal="svc", scope=Scope(uuid4().hex, "support", "refunds"))
        )
        self.wait, self.teach, self.seen = wait, learn, seen
        self.model, self.sent = Model(), []

    def pick(self, number):
        return list(self.model.lessons)[number % len(self.model.lessons)]

    def send(self, request):
        self.sent.append(request)
        request()

    def agree(self, actual, expected):
        assert actual == expected
        self.seen.add(expected)

    @initialize()
    def start(self):
        for _ in range(3):
            self.learn(True)

    @precondition(lambda self: len(self.model.lessons) < 6)
    @rule(passed=mostly)
    def learn(self, passed):
        id = self.wait(self.teach(self.mine, REQUEST, f"tool_{len(self.model.lessons)}", passed=passed))
        self.model.lessons[id] = Lesson("Validated" if passed else "Quarantined", int(passed))

    @rule(which=picks, to=st.sampled_from(MOVES["Validated"]), other=picks, fresh=mostly, informed=mostly)
    def commit(self, which, to, other, fresh, informed):
        id, event = self.pick(which), uuid4()
        lesson, replacement = self.model.lessons[id], self.pick(other) if to == "Superseded" else None
        prior, revision = lesson.status if informed else "Validated", lesson.revision - (not fresh)

        def request():
            committing = self.mine.lifecycle.commit(
                id,
                event_id=event,
                prior_status=prior,
                current_status=to,
                expected_revision=revision,
                replacement=replacement,
                reason="reviewed",
                producer="test",
                occurred_at=NOON,
            )
            result = self.wait(committing)
            outcome, at = self.model.commit(id, event, prior, to, revision, replacement)
            self.agree(result.outcome, outcome)
            assert result.revision == at

        self.send(request)

    @rule(which=picks, other=picks)
    def supersede(self, which, other):
        id, replacement = self.pick(which), self.pick(other)
        lesson = self.model.lessons[id]
        result = self.wait(self.mine.lifecycle.supersede(id, replacement, reason="newer"))
        outcome, _ = self.model.commit(id, uuid4(), lesson.status, "Superseded", lesson.revision, replacement)
        self.agree(result.outcome, "ReplacementNotAllowed" if id == replacement else outcome)

    @rule(which=picks, run=runs, human=st.booleans(), supports=mostly)
    def evidence(self, which, run, human, supports):
        id, event, evidence = self.pick(which), uuid4(), uuid4()

        def request():
            applying = self.mine.confidence.apply(
                id,
                event_id=event,
                evidence_id=evidence,
                kind="Supporting" if supports else "Contradicting",
                source="Human" if human else "Machine",
                run_id=run,
                round_id=None if human else run,
                reason="reused",
                producer="test",
                occurred_at=NOON,
            )
            result = self.wait(applying)
            self.agree(
                (result.outcome, result.counted), self.model.weigh(id, evidence, (human, run), supports)
            )

        self.send(request)

    @rule(which=picks, other=picks, run=runs, attributed=mostly, supports=mostly)
    def feedback(self, which, other, run, attributed, supports):
        id, feedback, exposed = self.pick(which), uuid4(), {self.pick(which), self.pick(other)}
        assessment = HumanAssessment(
            assessment_id=uuid4(),
            benefit="Improved" if supports else "Harmed",
            attributed=[id],
            rationale="seen",
            assessed_at=NOON,
        )

        def request():
            submitting = self.mine.feedback.submit(
                feedback_id=feedback,
                run_id=run,
                exposed=exposed,
                run_outcome="Verified",
                measure=Measure("tool-calls", 7),
                observed_at=NOON,
                human=assessment if attributed else None,
            )
            result = self.wait(submitting)
            self.agree(result.outcome, self.model.answers.get(feedback, "Recorded"))
            self.model.answers[feedback] = "AlreadyRecorded"
            assert result.counted == (
                attributed and self.model.weigh(id, (feedback, id), (True, run), supports)[1]
            )

        self.send(request)

    @precondition(lambda self: self.sent)
    @rule(which=picks)
    def replay(self, which):
        self.sent[-1 - which % len(self.sent)]()

    @invariant()
    def records_and_their_histories_match_the_model(self):
        for id, lesson in self.model.lessons.items():
            r = self.wait(self.mine.get(id))
            assert (r.status, r.revision, r.supporting, r.contradictions, r.confidence) == lesson.state
            assert rebuilt(self.wait(self.mine.lifecycle.history(id)).events) == lesson.state

    @invariant()
    def recall_gives_only_live_lessons_and_as_many_as_fit(self):
        live = {id for id, lesson in self.model.lessons.items() if lesson.status in LIVE}
        found = {lesson.id for lesson in self.wait(self.mine.recall(REQUEST)).lessons}
        assert (found - live, len(found)) == (set(), min(len(live), TRUSTING.block.max_records))


def test_a_store_agrees_with_the_model_and_with_its_own_history(url, learn):
    memory, seen = Memory(url, settings=TRUSTING), set()

    with asyncio.Runner() as runner:
        try:
            machine = partial(Governance, memory, runner.run, learn, seen)
            run_state_machine_as_test(machine, settings=settings(max_examples=20, stateful_step_count=25))
        finally:
            runner.run(memory.close())

    assert seen >= {
        "Committed",
        "ReplacementNotAllowed",
        "AlreadyRecorded",
        ("Applied", True),
        ("Applied", False),
    }
