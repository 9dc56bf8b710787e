"""Deciding under which wordings and which lesson a record is filed."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import msgspec

from agentexperience.core.block.note import note_of
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.recurring import occurrences
from agentexperience.core.identity import Scope
from agentexperience.core.recall.terms import Reading, stored_readings
from agentexperience.core.record.erasure import subject_digest
from agentexperience.core.record.index import Candidate, Entry, Wording
from agentexperience.core.record.note import Note
from agentexperience.core.record.values import MODEL_KEY, LifecycleEvent, Record

FAILURE = "!"
"""Opens a term that is the signature of a fixed failure. No request has such a term.

Alone, it marks a wording that holds only those, and so is no part of the requests' statistics.
"""


def entry_for(
    record: Record,
    note: Note | None,
    events: tuple[LifecycleEvent, ...],
    policy: BlockPolicy,
    fold: bool = True,
) -> Entry:
    """Gather what a store writes for a new record. With `fold`, its copies may stand in for it."""
    steps = note or note_of(record, policy)
    # Records that a filter could tell apart must not stand in for each other.
    metadata = sorted(item for item in record.payload.environment.metadata.items() if item[0] != MODEL_KEY)
    kind = msgspec.json.encode([steps.fingerprint, metadata, record.model_authored, fold or record.id])
    if (signature := record.payload.provenance_signature) is not None:
        kind += msgspec.json.encode(signature.key_id)
    readings = stored_readings(record.payload.task_summary or "") or stored_readings(record.task_id)
    wordings = list(map(Reading.stored, readings))
    if steps.fixed:
        wordings.append((*dict.fromkeys(FAILURE + key for _, key in steps.fixed), FAILURE))
    return Entry(
        record=record,
        note=note,
        events=events,
        lesson=lesson_number(record, steps, policy),
        has_fix=steps.has_fix,
        failures=occurrences(record, steps),
        subject=subject_digest(record.scope, steps.subject),
        wordings=tuple(
            Wording(_digest(kind + " ".join(sorted(terms)).encode()), terms) for terms in wordings
        ),
    )


def lesson_number(record: Record, note: Note | None, policy: BlockPolicy) -> int:
    """Return the number that a record shares with its copies."""
    return int.from_bytes(_digest((note or note_of(record, policy)).fingerprint.encode())[:8], signed=True)


def candidates_of(
    records: Sequence[Record], policy: BlockPolicy, reader: Scope | None = None
) -> list[Candidate]:
    """Describe whole records as the reader's index would, counting a lesson's runs among these alone."""
    entries = [entry_for(record, None, (), policy) for record in records]
    lent = {record.id for record in records if reader not in (None, record.scope)}
    runs = Counter(entry.lesson for entry in entries if entry.record.id not in lent)
    return [
        Candidate(
            slot=0,
            id=record.id,
            terms=" ".join(wording.terms),
            lesson=~entry.lesson if record.id in lent else entry.lesson,
            has_fix=entry.has_fix,
            status=record.status,
            confidence=record.confidence,
            created_at=record.created_at,
            updated_at=record.updated_at,
            model_authored=record.model_authored,
            metadata_json=msgspec.json.encode(record.payload.environment.metadata).decode(),
            verified_runs=1 if record.id in lent else runs[entry.lesson],
            failed_runs=0,
            borrowed=record.id in lent,
        )
        for record, entry in zip(records, entries, strict=True)
        for wording in entry.wordings
        if not wording.terms[0].startswith(FAILURE)
    ]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
