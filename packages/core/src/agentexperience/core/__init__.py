"""Evidence-backed experience memory for AI agents.

A name's module is imported when the name is first used, so a program pays only for the features it has.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentexperience.core.benefit.export import (
        Export,
        LessonSet,
        MeasuredPage,
        Sync,
    )
    from agentexperience.core.benefit.policy import BenefitPolicy, HoldoutPolicy
    from agentexperience.core.benefit.results import Effect, Estimate
    from agentexperience.core.benefit.trial_result import TrialResult
    from agentexperience.core.block.eligibility import EligibilityPolicy
    from agentexperience.core.block.listing import LessonPage, LessonView
    from agentexperience.core.block.policy import BlockPolicy
    from agentexperience.core.block.recurring import FailurePage
    from agentexperience.core.block.thread import ThreadPolicy
    from agentexperience.core.capture.catch_all import CatchAll
    from agentexperience.core.capture.classifiers import error_labels, exit_code, http_status
    from agentexperience.core.capture.schemas import from_function, from_json_schema
    from agentexperience.core.capture.turns import KeyedPolicy
    from agentexperience.core.copier import CopyReport, copy_records
    from agentexperience.core.errors import (
        ExperienceError,
        FormatError,
        MissingPackageError,
        StoreError,
        UsageError,
    )
    from agentexperience.core.events import Event
    from agentexperience.core.flows.governing.description import Description
    from agentexperience.core.flows.governing.lifecycle import Revocation
    from agentexperience.core.flows.governing.retention import EraseOutcome, Erasure, ErasureError
    from agentexperience.core.flows.recalling.explanation import Explanation
    from agentexperience.core.flows.recalling.request import Recalled, RecallOutcome
    from agentexperience.core.flows.running.keyed import OpenRun
    from agentexperience.core.flows.storing.finalize import Finalization, FinalizeOutcome
    from agentexperience.core.flows.storing.index import IndexOutcome, Rebuilt
    from agentexperience.core.governance.engine import ConfidenceEngine
    from agentexperience.core.governance.feedback import (
        ComparativeEvaluation,
        Disposition,
        FeedbackOutcome,
        FeedbackResult,
        HumanAssessment,
        Measure,
    )
    from agentexperience.core.governance.grants import Administration, GrantPolicy
    from agentexperience.core.governance.independence import ConfidencePolicy, Refusal
    from agentexperience.core.governance.lifecycle import (
        HistoryOutcome,
        HistoryPage,
        Supersession,
        SupersessionOutcome,
    )
    from agentexperience.core.governance.reuse import ReusePolicy
    from agentexperience.core.governance.tokens import IssuedToken
    from agentexperience.core.identity import Authorization, Identity, Scope
    from agentexperience.core.importer import ImportReport, import_runs
    from agentexperience.core.memory import Memory
    from agentexperience.core.ports import Deny, Embedder
    from agentexperience.core.recall.failures import HintPolicy
    from agentexperience.core.recall.ranking import Decay, RankingPolicy, Weights
    from agentexperience.core.recall.selection import SelectionPolicy
    from agentexperience.core.record.grant_results import GrantOutcome, GrantPage, GrantPurge, GrantResult
    from agentexperience.core.record.grants import Disclosure, Grant, GrantAccess
    from agentexperience.core.record.ledger import Commit, CommitOutcome, Logged
    from agentexperience.core.record.runs import Ending, FinishedRun
    from agentexperience.core.record.tools import ToolSpec
    from agentexperience.core.record.trials import Arm
    from agentexperience.core.record.values import CheckResult, Record, Reflection, Status
    from agentexperience.core.run import Run
    from agentexperience.core.scoped import ScopedMemory
    from agentexperience.core.settings import CONTRACT, Settings, Timeouts
    from agentexperience.core.signing.ring import KeyRing
    from agentexperience.core.trial import run_trial
    from agentexperience.core.verify.evaluate import RequiredCheck, Verdict
    from agentexperience.core.verify.evidence import (
        Round,
        evidence_from_tests,
        evidence_from_workflow,
        evidence_of,
        verdict_of,
    )
    from agentexperience.core.verify.verifiers import (
        Approval,
        all_of,
        any_of,
        approval,
        check,
        tool_succeeded,
    )

__all__ = [
    "CONTRACT",
    "Administration",
    "Approval",
    "Arm",
    "Authorization",
    "BenefitPolicy",
    "BlockPolicy",
    "CatchAll",
    "CheckResult",
    "Commit",
    "CommitOutcome",
    "ComparativeEvaluation",
    "ConfidenceEngine",
    "ConfidencePolicy",
    "CopyReport",
    "Decay",
    "Deny",
    "Description",
    "Disclosure",
    "Disposition",
    "Effect",
    "EligibilityPolicy",
    "Embedder",
    "Ending",
    "EraseOutcome",
    "Erasure",
    "ErasureError",
    "Estimate",
    "Event",
    "ExperienceError",
    "Explanation",
    "Export",
    "FailurePage",
    "FeedbackOutcome",
    "FeedbackResult",
    "Finalization",
    "FinalizeOutcome",
    "FinishedRun",
    "FormatError",
    "Grant",
    "GrantAccess",
    "GrantOutcome",
    "GrantPage",
    "GrantPolicy",
    "GrantPurge",
    "GrantResult",
    "HintPolicy",
    "HistoryOutcome",
    "HistoryPage",
    "HoldoutPolicy",
    "HumanAssessment",
    "Identity",
    "ImportReport",
    "IndexOutcome",
    "IssuedToken",
    "KeyRing",
    "KeyedPolicy",
    "LessonPage",
    "LessonSet",
    "LessonView",
    "Logged",
    "Measure",
    "MeasuredPage",
    "Memory",
    "MissingPackageError",
    "OpenRun",
    "RankingPolicy",
    "Rebuilt",
    "RecallOutcome",
    "Recalled",
    "Record",
    "Reflection",
    "Refusal",
    "RequiredCheck",
    "ReusePolicy",
    "Revocation",
    "Round",
    "Run",
    "Scope",
    "ScopedMemory",
    "SelectionPolicy",
    "Settings",
    "Status",
    "StoreError",
    "Supersession",
    "SupersessionOutcome",
    "Sync",
    "ThreadPolicy",
    "Timeouts",
    "ToolSpec",
    "TrialResult",
    "UsageError",
    "Verdict",
    "Weights",
    "all_of",
    "any_of",
    "approval",
    "check",
    "copy_records",
    "error_labels",
    "evidence_from_tests",
    "evidence_from_workflow",
    "evidence_of",
    "exit_code",
    "from_function",
    "from_json_schema",
    "http_status",
    "import_runs",
    "run_trial",
    "tool_succeeded",
    "verdict_of",
]

_MODULES = {
    "benefit.export": "Export LessonSet MeasuredPage Sync",
    "benefit.policy": "BenefitPolicy HoldoutPolicy",
    "benefit.results": "Effect Estimate",
    "benefit.trial_result": "TrialResult",
    "block.eligibility": "EligibilityPolicy",
    "block.listing": "LessonPage LessonView",
    "block.policy": "BlockPolicy",
    "block.recurring": "FailurePage",
    "block.thread": "ThreadPolicy",
    "capture.catch_all": "CatchAll",
    "capture.classifiers": "error_labels exit_code http_status",
    "capture.schemas": "from_function from_json_schema",
    "capture.turns": "KeyedPolicy",
    "copier": "CopyReport copy_records",
    "errors": "ExperienceError FormatError MissingPackageError StoreError UsageError",
    "events": "Event",
    "flows.governing.description": "Description",
    "flows.governing.lifecycle": "Revocation",
    "flows.governing.retention": "EraseOutcome Erasure ErasureError",
    "flows.recalling.explanation": "Explanation",
    "flows.recalling.request": "Recalled RecallOutcome",
    "flows.running.keyed": "OpenRun",
    "flows.storing.finalize": "Finalization FinalizeOutcome",
    "flows.storing.index": "IndexOutcome Rebuilt",
    "governance.engine": "ConfidenceEngine",
    "governance.feedback": (
        "ComparativeEvaluation Disposition FeedbackOutcome FeedbackResult HumanAssessment Measure"
    ),
    "governance.grants": "Administration GrantPolicy",
    "governance.independence": "ConfidencePolicy Refusal",
    "governance.lifecycle": "HistoryOutcome HistoryPage Supersession SupersessionOutcome",
    "governance.reuse": "ReusePolicy",
    "governance.tokens": "IssuedToken",
    "identity": "Authorization Identity Scope",
    "importer": "ImportReport import_runs",
    "memory": "Memory",
    "ports": "Deny Embedder",
    "recall.failures": "HintPolicy",
    "recall.ranking": "Decay RankingPolicy Weights",
    "recall.selection": "SelectionPolicy",
    "record.grant_results": "GrantOutcome GrantPage GrantPurge GrantResult",
    "record.grants": "Disclosure Grant GrantAccess",
    "record.ledger": "Commit CommitOutcome Logged",
    "record.runs": "Ending FinishedRun",
    "record.tools": "ToolSpec",
    "record.trials": "Arm",
    "record.values": "CheckResult Record Reflection Status",
    "run": "Run",
    "scoped": "ScopedMemory",
    "settings": "CONTRACT Settings Timeouts",
    "signing.ring": "KeyRing",
    "trial": "run_trial",
    "verify.evaluate": "RequiredCheck Verdict",
    "verify.evidence": "Round evidence_from_tests evidence_from_workflow evidence_of verdict_of",
    "verify.verifiers": "Approval all_of any_of approval check tool_succeeded",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
