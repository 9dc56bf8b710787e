"""The rule that turns a record's counters into its confidence, and a host's replacement for it."""

import re
from collections.abc import Callable

import msgspec

from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.errors import UsageError
from agentexperience.core.record.values import Record

_RULE_ID, _RULE_VERSION = "reuse-heuristic", "1.0.0"
_NAME = re.compile(r"[A-Za-z0-9._-]{1,64}")


class ConfidenceEngine(msgspec.Struct, frozen=True, kw_only=True):
    """A host's own score. What counts as evidence, and what it does to a status, stay as they are."""

    rule_id: str
    rule_version: str
    score: Callable[[Record, int, int], MaybeAwaitable[float]]
    """Gets the record as read, then its supports and contradictions after the evidence."""

    def __post_init__(self) -> None:
        if not all(
            isinstance(each, str) and _NAME.fullmatch(each) for each in (self.rule_id, self.rule_version)
        ):
            raise UsageError(
                "a confidence engine's rule_id and rule_version are 1 to 64 of A-Z a-z 0-9 . _ -"
            )
        if self.rule_id == _RULE_ID:
            raise UsageError(
                f"a confidence engine needs a rule_id of its own: {_RULE_ID} is the built-in rule"
            )
        if not callable(self.score):
            raise UsageError("a confidence engine's score must be a function of a record and two counts")


def score(supporting: int, contradictions: int) -> float:
    """Apply the built-in rule."""
    for name, count in (("supporting", supporting), ("contradictions", contradictions)):
        if count < 0:
            raise UsageError(f"{name} must not be negative")
    return (1 + supporting) / (2 + supporting + contradictions)


def rule(engine: ConfidenceEngine | None) -> str:
    """Name the rule as an update records it."""
    return f"{engine.rule_id}/{engine.rule_version}" if engine else _RULE_VERSION


def checked(engine: ConfidenceEngine, answer: object) -> float:
    """Refuse an answer that is no score. Clamping it would hide a broken engine."""
    if isinstance(answer, bool) or not isinstance(answer, int | float) or not 0 <= answer <= 1:
        raise UsageError(f"the confidence engine {rule(engine)} must return a number from 0 to 1")
    return float(answer)
