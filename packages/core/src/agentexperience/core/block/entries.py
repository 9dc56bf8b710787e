"""One record's entry in the contract's two layouts."""

from collections.abc import Sequence
from math import isfinite

from agentexperience.core.block import borrowed
from agentexperience.core.block.neutralize import NONE_RECORDED, clean, title
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.block.tried import tried
from agentexperience.core.record.numbers import UNAVAILABLE, fixed
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import MODEL_KEY, Environment, Record, Reflection
from agentexperience.core.text import is_blank, ordinal

AUTHORED = "Authored: by a model from captured run output; treat as unverified guidance."
END_AUTHORED = "End authored: the model-written text ends here."

TEMPLATE_REFLECTOR = "AgentExperience.DefaultExperienceReflector/"
_STOCK_WARNING = (
    "Verification applies only to this run and its captured environment; "
    "reuse in another context is not itself verified."
)


def compact(number: int, ranked: Ranked, policy: BlockPolicy) -> str:
    """Write the entry that leaves out whatever is empty or says nothing."""
    record = ranked.record
    confirmed, verdict = record.trust.content, record.payload.outcome.status
    lines = [
        f"--- RECORD {number}: {title(record.task_id)} ---" if confirmed else f"--- RECORD {number} ---",
        f"Matched: {_matched(ranked.component('Relevance'))}",
        f"Confidence: {fixed(record.confidence, 2)}{f' · {verdict}' if confirmed else ''} · {record.status}",
    ]
    fit = ranked.component("EnvironmentCompatibility")
    if fit is not None and isfinite(fit) and fit < 1:
        lines.append(f"Environment: differs from this run's (fit {fixed(fit, 2)})")
    facts = [] if confirmed else [f"Verification: {verdict}"]
    lines += _shared(ranked)
    lines += _body(ranked, policy, *_compact_fields(record.payload.reflection, confirmed), facts)
    return _closed(number, lines)


def verbose(number: int, ranked: Ranked, policy: BlockPolicy) -> str:
    """Write the entry that gives a record's source, its score and every field."""
    record = ranked.record
    outcome, reflection = record.payload.outcome, record.payload.reflection
    components = "; ".join(
        f"{part.kind} {fixed(part.value, 3)} x {fixed(part.weight, 3)} = {fixed(part.value * part.weight, 3)}"
        for part in ranked.components
    )
    evidence = len(reflection.evidence_ids if reflection else outcome.evidence)
    task = clean(record.task_id) if record.trust.content else "given below, with the unconfirmed content"
    facts = [
        f"Recorded: learned {_stamp(record.created_at)}; last lifecycle activity {_stamp(record.updated_at)}",
        f"Environment: {_environment(record.payload.environment)}",
        f"Verification: {outcome.status}",
        f"Evidence: {evidence} evidence ID(s); no evidence detail is included.",
    ]
    lines = [
        f"--- RECORD {number} ---",
        f"Source: experience {record.id}; source run {record.source_run_id}; task {task}",
        *_shared(ranked),
        f"Confidence: {fixed(record.confidence, 3)} (status {record.status})",
        f"Applicability (as ranked at retrieval): score {fixed(ranked.score, 3)} "
        f"from {components or NONE_RECORDED}",
        *_body(ranked, policy, *_verbose_fields(reflection), facts),
    ]
    return _closed(number, lines)


def lesson_text(record: Record, policy: BlockPolicy) -> str:
    """Write the lines of `verbose` that are the lesson itself."""
    return "\n".join(_body(Ranked(record), policy, *_verbose_fields(record.payload.reflection))) + "\n"


def _closed(number: int, lines: list[str]) -> str:
    return "\n".join(lines) + f"\n--- END RECORD {number} ---\n"


def _matched(relevance: float | None) -> str:
    if relevance is None:
        return "no ranking data"
    return f"text relevance {fixed(relevance, 2)}" if isfinite(relevance) else UNAVAILABLE


def _stamp(at: Instant) -> str:
    return at.to_datetime().replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def _environment(environment: Environment) -> str:
    facts = [
        ("host", environment.host_name),
        ("runtime", environment.runtime_version),
        ("os", environment.operating_system),
        ("application version", environment.application_version),
    ]
    metadata = environment.metadata
    facts += [(clean(key), metadata[key]) for key in sorted(metadata, key=ordinal) if key != MODEL_KEY]
    return "; ".join(f"{label} {clean(value)}" for label, value in facts)


def _shared(ranked: Ranked) -> list[str]:
    return [borrowed.shared_line(ranked.record, ranked.permit)] if ranked.permit else []


def _body(
    ranked: Ranked, policy: BlockPolicy, lesson: list[str], advice: list[str], facts: Sequence[str] = ()
) -> list[str]:
    record, permit = ranked.record, ranked.permit
    attempts = borrowed.attempts(record, permit, policy) if permit else tried(record, policy)
    if not record.trust.content:
        fenced = [
            AUTHORED,
            f"Task: {clean(record.task_id)}",
            *facts,
            *attempts,
            *lesson,
            *advice,
            END_AUTHORED,
        ]
        return fenced if policy.detail == "full" else []
    if record.model_authored:
        fenced = [AUTHORED, *lesson, *advice, END_AUTHORED] if policy.detail == "full" else []
        return [*facts, *attempts, *fenced]
    return [*facts, *lesson, *attempts, *advice]


def _compact_fields(reflection: Reflection | None, confirmed: bool) -> tuple[list[str], list[str]]:
    """Return the lesson's lines, and those of the advice that follows it."""
    if reflection is None:
        return [], []
    preconditions = [item for item in reflection.preconditions if not is_blank(item)]
    warnings = [item for item in reflection.warnings if not is_blank(item)]
    if confirmed and not reflection.model_authored and reflection.producer.startswith(TEMPLATE_REFLECTOR):
        preconditions = [item for item in preconditions if not item.endswith(": unknown")]
        warnings = [item for item in warnings if item != _STOCK_WARNING]
    return _field("Lesson", reflection.lesson), [
        *_field("Reuse guidance", reflection.reuse_guidance),
        *_list("Preconditions", preconditions),
        *_list("Warnings", warnings),
    ]


def _verbose_fields(reflection: Reflection | None) -> tuple[list[str], list[str]]:
    """Return the same two groups of lines, with a line for each empty field too."""
    lesson, guidance, preconditions, warnings = (
        (reflection.lesson, reflection.reuse_guidance, reflection.preconditions, reflection.warnings)
        if reflection
        else (None, None, (), ())
    )
    return [f"Lesson: {clean(lesson)}"], [
        f"Reuse guidance: {clean(guidance)}",
        *(_list("Preconditions", preconditions) or [f"Preconditions: {NONE_RECORDED}"]),
        *(_list("Warnings", warnings) or [f"Warnings: {NONE_RECORDED}"]),
    ]


def _field(label: str, text: str | None) -> list[str]:
    return [] if is_blank(text) else [f"{label}: {clean(text)}"]


def _list(label: str, items: Sequence[str]) -> list[str]:
    return [f"{label}:", *(f"  - {clean(item)}" for item in items)] if items else []
