"""Verifiers: how a host says whether a finished run succeeded."""

from collections.abc import Callable
from typing import Protocol
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core import callbacks
from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.capture.catch_all import aliases, split, succeeded
from agentexperience.core.errors import UsageError
from agentexperience.core.identity import require_name
from agentexperience.core.observer import observe
from agentexperience.core.record.error_class import error_class
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.runs import Ending, Evaluation, FinishedRun
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import CheckResult, Evidence, Verification
from agentexperience.core.text import storable
from agentexperience.core.verify.evaluate import UNVERSIONED, ClosedRound, RequiredCheck, Verdict, evaluate
from agentexperience.core.verify.evidence import Round, VerifyPolicy, evidence_of, verdict_of

__all__ = [
    "AnyVerifier",
    "Approval",
    "Round",
    "Verifier",
    "VerifyPolicy",
    "all_of",
    "any_of",
    "approval",
    "check",
    "judge",
    "splitting",
    "stated",
    "strict_tools",
    "tool_succeeded",
]

_RESULTS = tuple(CheckResult)


class Verifier(Protocol):
    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        """Return None when there is nothing to say, and the run is not stored."""


type AnyVerifier = Callable[[FinishedRun, Round], MaybeAwaitable[Verdict | None]]
"""A `Verifier`, or a host's sync function of the same arguments."""


class Approval(msgspec.Struct, frozen=True, kw_only=True):
    """A person's decision on a run."""

    approved: bool
    approver: str

    def __post_init__(self) -> None:
        if type(self.approved) is not bool:
            raise UsageError("approved must be True or False")
        require_name("the approver", self.approver)


class _BuiltIn(msgspec.Struct, frozen=True):
    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        raise NotImplementedError


class _OneCheck(_BuiltIn, frozen=True):
    id: str
    revision: str

    def __post_init__(self) -> None:
        require_name("a check ID", self.id)
        require_name("the artifact revision", self.revision)


class _ToolSucceeded(_OneCheck, frozen=True):
    tool: str
    catch_all: frozenset[str] | None = None
    """The tools that the run splits, once known: any other's colon is just a part of its name."""

    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        if round.policy.require_completed and (run.ending != Ending.COMPLETED or run.error is not None):
            return None
        for call in reversed(run.calls):
            is_split = self.catch_all is None or split(call.tool)[0] in self.catch_all
            if self.tool in (aliases(call.tool) if is_split else (call.tool,)):
                passed = succeeded(call, self.tool) if is_split else call.error is None
                if passed is None:
                    return None
                ended = "returned" if call.error is None else f"failed: {error_class(call.error)}"
                return verdict_of(
                    evidence_of(
                        round,
                        self.id,
                        passed,
                        kind="ToolOutcome",
                        producer=f"tool:{call.tool}",
                        detail=f"The last {self.tool} call {ended}.",
                        revision=self.revision,
                    )
                )
        return None


class _Check(_OneCheck, frozen=True):
    fn: Callable[[FinishedRun], MaybeAwaitable[bool | None]]

    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        passed = await callbacks.call(self.fn, run)
        if passed is None:
            return None
        return verdict_of(evidence_of(round, self.id, passed, revision=self.revision))


class _Stated(_OneCheck, frozen=True):
    passed: bool

    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        return verdict_of(evidence_of(round, self.id, self.passed, revision=self.revision))


class _Approved(_OneCheck, frozen=True):
    fn: Callable[[FinishedRun], MaybeAwaitable[Approval | None]]

    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        decision = await callbacks.call(self.fn, run)
        if decision is None:
            return None
        if not isinstance(decision, Approval):
            raise UsageError(f"approval {self.id!r} must give Approval(approved=..., approver=...) or None")
        return verdict_of(
            evidence_of(
                round,
                self.id,
                decision.approved,
                kind="HumanApproval",
                producer=decision.approver,
                revision=self.revision,
            )
        )


class _Combined(_BuiltIn, frozen=True):
    parts: tuple[AnyVerifier, ...]

    def __post_init__(self) -> None:
        if not self.parts or not all(map(callable, self.parts)):
            raise UsageError("all_of and any_of take one or more verifiers, each as its own argument")


class _AllOf(_Combined, frozen=True):
    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        verdicts = []
        for part in self.parts:
            if (verdict := await _ask(part, run, round)) is None:
                return None
            verdicts.append(verdict)
        named = {verdict.revision for verdict in verdicts} - {UNVERSIONED}
        if len(named) > 1:
            raise UsageError("the verifiers in all_of name different artifact revisions")
        revision = named.pop() if named else UNVERSIONED
        checks = tuple(check for verdict in verdicts for check in verdict.checks)
        _require_distinct([check.id for check in checks])
        evidence = (item for verdict in verdicts for item in verdict.evidence)
        return Verdict(
            checks, tuple(replace(item, artifact_revision=revision) for item in evidence), revision
        )


class _AnyOf(_Combined, frozen=True):
    async def __call__(self, run: FinishedRun, round: Round, /) -> Verdict | None:
        first = None
        for part in self.parts:
            if (verdict := await _ask(part, run, round)) is None:
                continue
            if _close(verdict, round).outcome.status is Verification.VERIFIED:
                return verdict
            if first is None:
                first = verdict
        return first


def tool_succeeded(tool: str, *, check: str | None = None, revision: str = UNVERSIONED) -> Verifier:
    """Pass a run whose last call to `tool` did not fail. With no such call there is no verdict."""
    require_name("the tool's name", tool)
    return _ToolSucceeded(tool if check is None else check, revision, tool)


def check(
    id: str, fn: Callable[[FinishedRun], MaybeAwaitable[bool | None]], *, revision: str = UNVERSIONED
) -> Verifier:
    """Ask `fn(run)`: True passes, False fails, and None gives no verdict."""
    if not callable(fn):
        raise UsageError("check needs a function of the finished run; for a known answer use run.verdict")
    return _Check(id, revision, fn)


def approval(
    id: str, fn: Callable[[FinishedRun], MaybeAwaitable[Approval | None]], *, revision: str = UNVERSIONED
) -> Verifier:
    """Ask `fn(run)` for a person's decision, and record who made it. None gives no verdict."""
    if not callable(fn):
        raise UsageError("approval needs a function of the finished run")
    return _Approved(id, revision, fn)


def stated(passed: bool, check: str = "host") -> Verifier:
    """Give an answer that the host already knows."""
    if type(passed) is not bool:
        raise UsageError(f"a verdict must be True or False, not of type {type(passed).__name__}")
    return _Stated(check, UNVERSIONED, passed)


def refuted_by(verifier: AnyVerifier | None) -> str | None:
    """Name the check, if the host has stated that the run failed."""
    return verifier.id if isinstance(verifier, _Stated) and not verifier.passed else None


def all_of(*verifiers: AnyVerifier) -> Verifier:
    """Require every verifier to pass. If one has no verdict, there is none."""
    combined = _AllOf(verifiers)
    _require_distinct([part.id for part in verifiers if isinstance(part, _OneCheck)])
    return combined


def any_of(*verifiers: AnyVerifier) -> Verifier:
    """Take the first verdict that passes, or else the first that was given."""
    return _AnyOf(verifiers)


def splitting(verifier: AnyVerifier, catch_all: frozenset[str]) -> AnyVerifier:
    """Tell a verifier which tools are catch-alls."""
    if isinstance(verifier, _ToolSucceeded):
        return replace(verifier, catch_all=catch_all)
    if isinstance(verifier, _Combined):
        return replace(verifier, parts=tuple(splitting(part, catch_all) for part in verifier.parts))
    return verifier


def strict_tools(verifier: AnyVerifier | None) -> frozenset[str]:
    """Name the tools whose outcome decides a verdict, so that their results are read strictly."""
    if isinstance(verifier, _ToolSucceeded):
        return frozenset((verifier.tool,))
    if isinstance(verifier, _Combined):
        return frozenset().union(*map(strict_tools, verifier.parts))
    return frozenset()


async def judge(
    verifier: AnyVerifier, run: FinishedRun, *, at: Instant, policy: VerifyPolicy
) -> Evaluation | None:
    """Open a round, ask the verifier, and close the round on its verdict."""
    round = Round(new_id(), at, policy)
    with observe("verify") as operation:
        verdict = await _ask(verifier, run, round)
        evaluation = None if verdict is None else _close(verdict, round)
        operation.ended(evaluation.outcome.status if evaluation else Verification.UNKNOWN)
    return evaluation


def _require_distinct(ids: list[str]) -> None:
    if len(set(ids)) != len(ids):
        raise UsageError("two verifiers in all_of have the same check ID: give each its own")


def _close(verdict: Verdict, round: Round) -> Evaluation:
    return evaluate(
        closed_round=ClosedRound(round.id, verdict.revision),
        checks=verdict.checks,
        evidence=verdict.evidence,
        revision=verdict.revision,
        at=round.at,
    )


async def _ask(verifier: AnyVerifier, run: FinishedRun, round: Round) -> Verdict | None:
    """Get a verdict. A host's own is checked here, before `all_of` could restamp stale evidence."""
    if isinstance(verifier, _BuiltIn):
        return await verifier(run, round)
    verdict = await callbacks.call(verifier, run, round)
    if verdict is None:
        return None
    if not isinstance(verdict, Verdict):
        raise UsageError("a verifier must give a Verdict or None; for True or False use check(id, fn)")
    checks = tuple(verdict.checks)
    if not all(isinstance(check, RequiredCheck) for check in checks):
        raise UsageError("each of a verdict's checks must be a RequiredCheck(id)")
    evidence = tuple(_admitted(item, round, verdict.revision) for item in verdict.evidence)
    return Verdict(checks, evidence, verdict.revision)


def _admitted(item: Evidence, round: Round, revision: str) -> Evidence:
    """Refuse evidence that is from elsewhere, or that would not read back from a store."""
    if not (
        isinstance(item, Evidence)
        and isinstance(item.evidence_id, UUID)
        and isinstance(item.captured_at, Instant)
        and isinstance(item.detail, str | None)
        and item.result in _RESULTS
    ):
        raise UsageError("a verdict holds malformed evidence: make it with evidence_of(round, ...)")
    if item.verification_round_id != round.id:
        raise UsageError("a verdict holds evidence of another round: use the round given to the verifier")
    if item.artifact_revision != revision:
        raise UsageError("a verdict holds evidence of another artifact revision than its own")
    require_name("the kind of evidence", item.kind)
    require_name("the producer of evidence", item.producer)
    return replace(item, result=CheckResult(item.result), detail=item.detail and storable(item.detail))
