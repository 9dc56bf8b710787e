"""The verification rule: what the evidence of one closed round says of the required checks."""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import require_name
from agentexperience.core.record.runs import Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import CheckResult, Evidence, Outcome, Verification

RULE_VERSION = "1.0.0"
UNVERSIONED = "unversioned"
"""The artifact revision of a verdict that names none."""
ANY_KIND = "*"

_UNCLOSED = "No verification round has been closed by the host; verification is unclosed."
_STALE = (
    "The host-closed verification round applies to artifact revision '{}', which does not match "
    "the current artifact revision '{}'; verification is stale."
)
_NO_CHECKS = (
    "No required checks were declared for this task; "
    "an empty required set can never be conclusively verified."
)
_FAILED = (
    "Required check(s) resolved to Fail in the host-closed verification round: {}; "
    "a Fail always dominates a Pass recorded for the same check."
)
_INCONCLUSIVE = (
    "Required check(s) have no conclusive Pass/Fail evidence (missing, errored, or genuinely inconclusive) "
    "in the host-closed verification round: {}."
)
_VERIFIED = (
    "Every required check conclusively resolved to Pass in the host-closed verification round "
    "for the current artifact revision."
)


class RequiredCheck(msgspec.Struct, frozen=True):
    """A check that must pass, and the kind of evidence that counts for it."""

    id: str
    kind: str = ANY_KIND

    def __post_init__(self) -> None:
        require_name("a check ID", self.id)
        require_name("a check's kind", self.kind)


class ClosedRound(msgspec.Struct, frozen=True):
    """The round whose evidence the host has declared complete."""

    id: UUID
    revision: str

    def __post_init__(self) -> None:
        if not self.id.int:
            raise UsageError("a round ID must not be the nil UUID")


class Verdict(msgspec.Struct, frozen=True):
    """A verifier's answer: what had to pass, what was seen, and for which revision of the work."""

    checks: tuple[RequiredCheck, ...]
    evidence: tuple[Evidence, ...]
    revision: str = UNVERSIONED


def evaluate(
    *,
    closed_round: ClosedRound | None,
    checks: Sequence[RequiredCheck],
    evidence: Sequence[Evidence],
    revision: str,
    at: Instant,
) -> Evaluation:
    """Decide whether a run is verified. A Fail outweighs any Pass, and silence is never a Pass."""
    require_name("the artifact revision", revision)
    kinds = {check.id: check.kind for check in checks}
    if len(kinds) != len(checks):
        raise UsageError("two required checks have the same ID: give each its own")

    status, score = Verification.UNKNOWN, 0.0
    counted: list[Evidence] = []
    if closed_round is None:
        reason = _UNCLOSED
    elif closed_round.revision != revision:
        reason = _STALE.format(closed_round.revision, revision)
    elif not kinds:
        reason = _NO_CHECKS
    else:
        counted = [
            item
            for item in evidence
            if item.verification_round_id == closed_round.id
            and item.artifact_revision == revision
            and kinds.get(item.check_id) in (ANY_KIND, item.kind)
        ]
        status, score, reason = _resolve(list(kinds), counted)
    return Evaluation(
        outcome=Outcome(status=status, evidence=tuple(counted), reason=reason, evaluated_at=at.truncated()),
        completion_score=score,
        required_checks=tuple(kinds),
        closed_round_id=None if closed_round is None else closed_round.id,
    )


def _resolve(required: list[str], counted: list[Evidence]) -> tuple[Verification, float, str]:
    doubted = {item.check_id for item in counted if item.result != CheckResult.PASS}
    passed = {item.check_id for item in counted} - doubted
    if len(passed) == len(required):
        return Verification.VERIFIED, 1.0, _VERIFIED
    score = len(passed) / len(required)
    if failed := {item.check_id for item in counted if item.result == CheckResult.FAIL}:
        return Verification.FAILED, score, _FAILED.format(", ".join(id for id in required if id in failed))
    unknown = ", ".join(id for id in required if id not in passed)
    return Verification.UNKNOWN, score, _INCONCLUSIVE.format(unknown)
