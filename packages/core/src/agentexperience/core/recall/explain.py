"""A recall's decisions, in words. The result is plain text: whoever shows it escapes it."""

from collections.abc import Sequence

from agentexperience.core.recall.selection import Omission
from agentexperience.core.recall.steering import HARMFUL
from agentexperience.core.record.vectors import Fallback

_TERMS_SHOWN = 12
_OMISSIONS = {
    "MostlyFailed": "its steps failed more often than they were verified",
    "SameLesson": "a lesson that was chosen has the same steps",
    "OverRecordLimit": "the block was full of lessons that ranked higher",
    "OverByteBudget": "the block had no room left for its text",
    "Status": "its status is neither Validated nor Reinforced",
    "IneligibleStatus": "its status is neither Validated nor Reinforced",
    "BelowConfidenceFloor": "its confidence is below the minimum",
    "ModelAuthored": "a model wrote its lesson, and the policy excludes those",
    "UnconfirmedContent": "no signature confirms its content",
    "Expired": "it is older than the maximum age",
    "EnvironmentMismatch": "it lacks a required environment attribute",
    "Unreadable": "it was gone from this scope when it was read again",
    "AlreadyDelivered": "this conversation has been given that lesson already",
    "OverSessionBudget": "this conversation's budget had no room left for it",
    "ToolUnavailable": "it needs a tool that this agent lacks",
    "HostDenied": "the host's risk policy refused it",
}
_FALLBACKS = {
    Fallback.NOT_CONFIGURED: "no embedder is set",
    Fallback.PROVIDER_UNAVAILABLE: "the embedder failed, was too slow or gave an unusable vector",
    Fallback.MODEL_MISMATCH: "the stored vectors are another model's, until they are reindexed",
    Fallback.DIMENSION_MISMATCH: "the stored vectors have another width, until they are reindexed",
    Fallback.SEARCH_FAILED: "the vector search failed or was too slow",
}


def why_chosen(relevance: float, bar: float, shared_terms: Sequence[str], cosine: float | None) -> str:
    terms = ", ".join(shared_terms[:_TERMS_SHOWN]) or "no term"
    if len(shared_terms) > _TERMS_SHOWN:
        terms += f" and {len(shared_terms) - _TERMS_SHOWN} more"
    meaning = "" if cosine is None else f"; the cosine of their vectors is {cosine:.3f}"
    return (
        f"its relevance of {relevance:.3f} reaches the bar of {bar:.3f}; the requests share {terms}{meaning}"
    )


def why_omitted(omission: Omission, bar: float, min_relevance: float) -> str:
    if omission.reason == "WeakMatch":
        if (omission.relevance or 0) < min_relevance:
            return f"it is below {min_relevance:.3f}, the least relevance that any lesson needs"
        return f"it is too far below the best match, which raised the bar to {bar:.3f}"
    if omission.reason == "Ineligible":
        return f"when it was read again, {_OMISSIONS.get(omission.detail or '', 'it was not eligible')}"
    if omission.detail and omission.reason == HARMFUL:
        return omission.detail[0].lower() + omission.detail[1:].removesuffix(".")
    words = _OMISSIONS.get(omission.reason, omission.reason)
    return f"{words}: {omission.detail}" if omission.detail else words


def why_text_alone(fallback: Fallback) -> str:
    return _FALLBACKS[fallback]


def why_nothing(fallback: Fallback | None) -> str:
    meaning = "" if fallback else ", or is near it in meaning"
    return f"No eligible record shares a search term with this request{meaning}."
