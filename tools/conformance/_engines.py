"""The confidence engines that cases describe."""

from typing import Any

from agentexperience.core import ConfidenceEngine, Record


class EngineError(Exception):
    """What an engine that `throws` raises."""


def engine_of(given: Any) -> ConfidenceEngine | None:
    if given in (None, "default"):
        return None

    async def score(record: Record, supporting: int, contradictions: int) -> float:
        match given["score"]:
            case "bayes":
                return (2 + supporting) / (4 + supporting + contradictions)
            case "stored":
                return record.confidence
            case "throws":
                raise EngineError
            case constant:
                return float(constant)

    return ConfidenceEngine(rule_id=given["ruleId"], rule_version=given["ruleVersion"], score=score)
