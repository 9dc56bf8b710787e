"""Every policy in one value, and the preset that behaves as the other libraries do."""

from datetime import timedelta

import msgspec

from agentexperience.core.benefit.policy import BenefitPolicy, HoldoutPolicy
from agentexperience.core.block.eligibility import EligibilityPolicy
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.task_text import TaskTextPolicy
from agentexperience.core.block.thread import ThreadPolicy
from agentexperience.core.capture.exact import CaptureLimits
from agentexperience.core.capture.prepare import PreparePolicy
from agentexperience.core.capture.sanitize import SanitizationPolicy
from agentexperience.core.capture.turns import KeyedPolicy
from agentexperience.core.errors import UsageError
from agentexperience.core.governance.grants import GrantPolicy
from agentexperience.core.governance.independence import ConfidencePolicy
from agentexperience.core.governance.reuse import ReusePolicy
from agentexperience.core.recall.failures import HintPolicy
from agentexperience.core.recall.ranking import RankingPolicy
from agentexperience.core.recall.selection import SelectionPolicy
from agentexperience.core.verify.evidence import VerifyPolicy

_DAY = 86_400


class Timeouts(msgspec.Struct, frozen=True, kw_only=True):
    """How long an agent may be kept waiting, in seconds."""

    recall: float = 0.5
    """From the request to the finished block, the host's risk policy included."""
    vectors: float = 0.5
    """For a recall's embedding and vector search, which also get at most 70% of `recall`."""
    embed: float = 10.0
    """For embedding a batch of stored records, in the background."""
    load: float = 120.0
    """For an embedder to load its model when a memory is entered."""
    join: float = 0.5
    """For reading a keyed run when an invocation starts, before its recall."""
    hint: float = 0.3
    """For looking up an earlier fix after a call has failed."""
    finalize: float = 5.0
    """From the run's end to its commit, the host's verifier included."""
    late: float = 30.0
    """For a write that has outlasted `finalize` to commit after all, in the background."""
    reflect: float = 4.0
    """For a host's reflector. Keep it below `finalize`, so that a slow one costs only its lesson."""
    model_reflect: float = 30.0
    """For a model to write a lesson, in the background."""
    reuse: float = 10.0
    """For applying a stored run's verdict to the lessons that it was given, in the background."""
    resolve: float = 5.0
    background: float = 5.0

    def __post_init__(self) -> None:
        if not all(
            isinstance(each, int | float) and 0 < each <= _DAY for each in msgspec.structs.astuple(self)
        ):
            raise UsageError("a timeout is a positive number of seconds, at most a day")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    prepare: PreparePolicy = PreparePolicy()
    kept_calls: int | None = 50
    """A longer run keeps its failures, their fixes and its last calls. None leaves the cut to `limits`."""
    sanitization: SanitizationPolicy = SanitizationPolicy()
    limits: CaptureLimits = CaptureLimits()
    verify: VerifyPolicy = VerifyPolicy()
    task_text: TaskTextPolicy = TaskTextPolicy()
    eligibility: EligibilityPolicy = EligibilityPolicy()
    ranking: RankingPolicy = RankingPolicy()
    selection: SelectionPolicy = SelectionPolicy()
    block: BlockPolicy = BlockPolicy()
    hints: HintPolicy = HintPolicy()
    thread: ThreadPolicy = ThreadPolicy()
    keyed: KeyedPolicy = KeyedPolicy()
    confidence: ConfidencePolicy = ConfidencePolicy()
    reuse: ReusePolicy = ReusePolicy()
    holdout: HoldoutPolicy = HoldoutPolicy()
    benefit: BenefitPolicy = BenefitPolicy()
    grants: GrantPolicy = GrantPolicy()
    timeouts: Timeouts = Timeouts()


CONTRACT = Settings(
    prepare=PreparePolicy(
        redact=False, detect_failures=False, repair=False, text_units=None, request_units=None
    ),
    kept_calls=None,
    sanitization=SanitizationPolicy(allowed=frozenset()),
    verify=VerifyPolicy(require_completed=False),
    task_text=TaskTextPolicy(max_length=512, keep_end=False, keep_around_block=False),
    selection=SelectionPolicy(
        min_relevance=0,
        share_of_best=0,
        near_equal=0,
        fold=False,
        prefer_fixes=False,
        drop_mostly_failed=False,
        merge="higher",
        candidates=50,
    ),
    hints=HintPolicy(per_run=0),
    benefit=BenefitPolicy(
        export_over_any_file=True,
        enabled=False,
        estimate="contract",
        when_scope_hurts="drop_all",
        prefer_helpful=False,
        window=timedelta(days=30),
    ),
    block=BlockPolicy(layout="compact", detail="full", max_records=8),
)
"""The defaults of AgentExperience.NET. It stores secrets and shows weak matches, as they do."""
