"""The settings of the holdout, and of acting on what it shows."""

from datetime import timedelta
from typing import Literal

import msgspec

from agentexperience.core.errors import UsageError


class HoldoutPolicy(msgspec.Struct, frozen=True, kw_only=True):
    rate: float = 0.0
    """The share of runs that are denied their lessons."""
    salt: str = "agentexperience-holdout-v1"

    def __post_init__(self) -> None:
        if isinstance(self.rate, bool) or not isinstance(self.rate, int | float) or not 0 <= self.rate <= 1:
            raise UsageError("holdout must be a number from 0 to 1")
        if not isinstance(self.salt, str) or not self.salt:
            raise UsageError("the holdout's salt must be text, and not empty")


class BenefitPolicy(msgspec.Struct, frozen=True, kw_only=True):
    enabled: bool | None = None
    """Whether measured verdicts change what is injected. None means whenever there is a holdout."""
    estimate: Literal["sequence", "contract"] = "sequence"
    """Whose verdicts are acted on and exported. The contract's are valid for one look at one lesson."""
    when_scope_hurts: Literal["drop_behind", "drop_all"] = "drop_behind"
    """Which lessons go when they hurt together: those whose own runs did worse, or new ones too."""
    prefer_helpful: bool = True
    per_model: bool = False
    window: timedelta | None = None
    """How far back runs count. A window that slides gives chance a new try each time it has passed."""
    minimum_runs_per_arm: int = 20
    """For the contract's estimate. A confidence sequence needs no minimum."""
    refresh_interval: timedelta = timedelta(minutes=10)
    refresh_timeout: timedelta = timedelta(seconds=30)
    export_over_any_file: bool = False
    """Whether an export may replace a file that is neither empty nor an earlier export."""

    def __post_init__(self) -> None:
        if self.estimate not in ("sequence", "contract"):
            raise UsageError('estimate must be "sequence" or "contract"')
        if self.when_scope_hurts not in ("drop_behind", "drop_all"):
            raise UsageError('when_scope_hurts must be "drop_behind" or "drop_all"')
        if self.minimum_runs_per_arm < 1:
            raise UsageError("minimum_runs_per_arm must be at least 1")
        spans = (self.window, self.refresh_interval, self.refresh_timeout)
        if any(span is not None and span <= timedelta(0) for span in spans):
            raise UsageError("window, refresh_interval and refresh_timeout must be positive")
        if self.refresh_timeout > timedelta(days=1):
            raise UsageError("refresh_timeout must be at most a day")
