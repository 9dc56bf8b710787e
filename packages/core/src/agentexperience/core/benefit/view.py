"""From an estimate to the verdicts that selection acts on."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from uuid import UUID

import msgspec

from agentexperience.core.benefit import contract
from agentexperience.core.benefit.policy import BenefitPolicy
from agentexperience.core.benefit.results import Effect, Estimate, LessonEffect, Verdict
from agentexperience.core.recall.steering import Steering
from agentexperience.core.record.trials import UNKNOWN_MODEL


class View(msgspec.Struct, frozen=True, kw_only=True):
    """What one estimate means for injection. It holds no content."""

    pooled: Steering = Steering()
    by_model: dict[str, Steering] = {}
    runs: int = 0
    """How many runs it rests on."""

    def of(self, model: str | None) -> Steering:
        return self.by_model.get(model or "", self.pooled)


class _Standing(NamedTuple):
    verdict: Verdict
    behind: bool


class _Findings(NamedTuple):
    scope: Verdict
    lessons: Mapping[int | UUID, _Standing]


def view_of(estimate: Estimate, policy: BenefitPolicy) -> View:
    def findings(effect: Effect, lessons: Iterable[LessonEffect]) -> _Findings:
        return _Findings(
            effect.verdict,
            {
                each.lesson: _Standing(
                    each.verdict, each.difference is not None and each.difference.value < 0
                )
                for each in lessons
            },
        )

    models = {each.model: findings(each, each.lessons) for each in estimate.models}
    runs = estimate.treatment.runs + estimate.holdout.runs
    return _view(findings(estimate, estimate.lessons), models, runs, policy)


def contract_view_of(estimate: contract.ContractEstimate, policy: BenefitPolicy) -> View:
    def standing(compared: contract.Comparison) -> _Standing:
        return _Standing(compared.verdict, (compared.difference or 0) < 0)

    def under(model: str, lesson: contract.LessonComparison) -> _Standing:
        pairs = [pair.comparison for pair in lesson.by_model_pair or () if pair.run_model == model]
        treatment, holdout = (
            contract.rate_of(sum(arm.runs for arm in arms), sum(arm.successes for arm in arms))
            for arms in ([each.treatment for each in pairs], [each.holdout for each in pairs])
        )
        return standing(contract.compare(treatment, holdout, estimate.minimum_runs_per_arm))

    overall, lessons = estimate.overall, estimate.lessons
    models = {
        group.model: _Findings(
            group.comparison.verdict, {each.experience_id: under(group.model, each) for each in lessons}
        )
        for group in estimate.by_consuming_model or ()
    }
    pooled = _Findings(overall.verdict, {each.experience_id: standing(each.comparison) for each in lessons})
    return _view(pooled, models, overall.treatment.runs + overall.holdout.runs, policy)


def _view(pooled: _Findings, models: Mapping[str, _Findings], runs: int, policy: BenefitPolicy) -> View:
    by_model = {
        model: _steering(_over(pooled, own), policy)
        for model, own in models.items()
        if policy.per_model and model != UNKNOWN_MODEL
    }
    return View(pooled=_steering(pooled, policy), by_model=by_model, runs=runs)


def _over(pooled: _Findings, own: _Findings) -> _Findings:
    """Let a model's own verdicts overrule the pooled ones, wherever it has evidence."""
    decided = own.scope is not Verdict.NO_EVIDENCE
    lessons = dict(pooled.lessons)
    for name, standing in own.lessons.items():
        if standing.verdict is not Verdict.NO_EVIDENCE:
            lessons[name] = standing
        elif decided and name in lessons:
            lessons[name] = lessons[name]._replace(behind=standing.behind)
    return _Findings(own.scope if decided else pooled.scope, lessons)


def _steering(findings: _Findings, policy: BenefitPolicy) -> Steering:
    def named(verdict: Verdict) -> frozenset[int | UUID]:
        return frozenset(name for name, each in findings.lessons.items() if each.verdict is verdict)

    hurts = findings.scope is Verdict.HURTS
    if hurts and policy.when_scope_hurts == "drop_all":
        return Steering(silenced=True)
    return Steering(
        harmful=named(Verdict.HURTS),
        suspect=frozenset(
            each for each in named(Verdict.NO_EVIDENCE) if hurts and findings.lessons[each].behind
        ),
        helpful=named(Verdict.HELPS) if policy.prefer_helpful else frozenset(),
    )
