"""Whether evidence comes from a real run that was given the record, and how far a host is trusted."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Literal
from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError, require_choice
from agentexperience.core.governance import tokens
from agentexperience.core.governance.engine import ConfidenceEngine
from agentexperience.core.governance.tokens import LONGEST_LIFETIME, Assessment, TokenFault
from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Admission
from agentexperience.core.record.values import Record

type Mode = Literal["Verified", "TrustHostSuppliedIdentifiers"]
type HostTrusted = Literal["Counted", "RecordedOnly"]

_SHORTEST_KEY = 32


class ConfidencePolicy(msgspec.Struct, frozen=True, kw_only=True):
    mode: Mode = "Verified"
    """Trusting the host checks only that a run does not vouch for its own record: invented IDs count."""
    host_trusted: HostTrusted = "Counted"
    """What evidence does when it was taken on trust. `RecordedOnly` moves no score and no status."""
    engine: ConfidenceEngine | None = None
    token_key: bytes | None = None
    """The secret that signs assessment tokens, of at least 32 bytes."""
    token_lifetime: float = 86_400
    """In seconds."""

    def __post_init__(self) -> None:
        require_choice("ConfidencePolicy.mode", self.mode, Mode)
        require_choice("ConfidencePolicy.host_trusted", self.host_trusted, HostTrusted)
        if not isinstance(self.engine, ConfidenceEngine | None):
            raise UsageError("ConfidencePolicy.engine must be a ConfidenceEngine")
        key, lifetime = self.token_key, self.token_lifetime
        if key is not None and not (isinstance(key, bytes) and len(key) >= _SHORTEST_KEY):
            raise UsageError(f"ConfidencePolicy.token_key must be bytes, at least {_SHORTEST_KEY} of them")
        if not (isinstance(lifetime, int | float) and 0 < lifetime <= LONGEST_LIFETIME):
            raise UsageError(
                "ConfidencePolicy.token_lifetime is a positive number of seconds, at most 30 days"
            )

    @property
    def verifies(self) -> bool:
        return self.mode == "Verified"

    @property
    def counts(self) -> bool:
        """Whether admitted evidence moves a record."""
        return self.verifies or self.host_trusted == "Counted"

    def signing_key(self) -> bytes:
        if self.token_key is None:
            raise UsageError("issuing a token needs ConfidencePolicy.token_key")
        return self.token_key

    def __rich_repr__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        return ((name, getattr(self, name)) for name in self.__struct_fields__ if name != "token_key")

    def __repr__(self) -> str:
        return f"ConfidencePolicy({', '.join(f'{name}={each!r}' for name, each in self.__rich_repr__())})"


class Refusal(StrEnum):
    """Why evidence could not be shown to be independent."""

    OWN_RUN = "OwnRun"
    KEY_NOT_CONFIGURED = "AssessmentKeyNotConfigured"
    UNKNOWN_RUN = "UnknownRun"
    HOST_WRITTEN_RUN = "HostWrittenRun"
    UNKNOWN_ROUND = "UnknownRound"
    TOKEN_MISSING = TokenFault.MISSING.value
    TOKEN_INVALID = TokenFault.INVALID.value
    TOKEN_EXPIRED = TokenFault.EXPIRED.value
    TOKEN_NOT_FOR_RECORD = "AssessmentTokenNotForRecord"
    NOT_EXPOSED = "NotExposed"
    TOKEN_REPLAYED = "AssessmentTokenReplayed"

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    Refusal.OWN_RUN: "a run cannot vouch for the record that it wrote",
    Refusal.KEY_NOT_CONFIGURED: "human evidence needs a token, and ConfidencePolicy.token_key is not set",
    Refusal.UNKNOWN_RUN: "this scope has no finalized record of the run",
    Refusal.HOST_WRITTEN_RUN: "the run's record was written by hand, or no signature shows it was finalized",
    Refusal.UNKNOWN_ROUND: "the round is not the one that closed the run",
    Refusal.TOKEN_MISSING: "human evidence needs a token from confidence.issue_token",
    Refusal.TOKEN_INVALID: "the token was not issued with this key for this scope, run, reviewer and kind",
    Refusal.TOKEN_EXPIRED: "the token has expired",
    Refusal.TOKEN_NOT_FOR_RECORD: "the token does not cover this record",
    Refusal.NOT_EXPOSED: "the run was not given this record",
    Refusal.TOKEN_REPLAYED: "other evidence has used this assessment",
}


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    """Where evidence is said to come from."""

    scope: Scope
    run_id: UUID
    kind: str
    reviewer: str | None
    """None for machine evidence, which names a round instead."""
    round_id: UUID | None
    proof: str | Assessment | None
    """A token, or the assessment itself when the library made it and so has nothing to authenticate."""


class Admitted(msgspec.Struct, frozen=True):
    admission: Admission
    assessment_id: UUID | None = None


def admit(
    policy: ConfidencePolicy, claim: Claim, id: UUID, record: Record | None, run: Record | None, now: Instant
) -> Admitted | Refusal:
    """Judge a claim about the record `id`, given it and the record under the run's ID, where they exist."""
    if record is not None and record.source_run_id == claim.run_id:
        return Refusal.OWN_RUN
    if not policy.verifies:
        return Admitted(Admission.HOST_TRUSTED)
    assessment = _assessment(policy, claim, now)
    if assessment is Refusal.KEY_NOT_CONFIGURED:
        return assessment
    if run is not None and not (run.payload.origin == "Finalized" and run.trust.claims):
        return Refusal.HOST_WRITTEN_RUN
    if run is None or run.source_run_id != claim.run_id:
        return Refusal.UNKNOWN_RUN
    if isinstance(assessment, Refusal):
        return assessment
    if assessment is None and claim.round_id != run.payload.closed_round_id:
        return Refusal.UNKNOWN_ROUND
    if assessment is not None and id not in assessment.covered:
        return Refusal.TOKEN_NOT_FOR_RECORD
    shown = [each.revision for each in run.payload.provenance.exposed_to if each.experience_id == id]
    if not shown or (record is not None and min(shown) > record.revision):
        return Refusal.NOT_EXPOSED
    return Admitted(Admission.VERIFIED, assessment.id if assessment else None)


def _assessment(policy: ConfidencePolicy, claim: Claim, now: Instant) -> Assessment | Refusal | None:
    if claim.reviewer is None:
        return None
    if isinstance(claim.proof, Assessment):
        return claim.proof
    if policy.token_key is None:
        return Refusal.KEY_NOT_CONFIGURED
    read = tokens.verify(
        policy.token_key,
        claim.proof,
        scope=claim.scope,
        run_id=claim.run_id,
        reviewer=claim.reviewer,
        kind=claim.kind,
        now=now,
    )
    return Refusal(read) if isinstance(read, TokenFault) else read
