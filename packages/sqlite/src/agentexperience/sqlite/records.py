"""Writing and reading records."""

from collections.abc import Collection, Iterable, Sequence
from sqlite3 import Connection
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.recall.finding import words_of
from agentexperience.core.recall.terms import every_term
from agentexperience.core.record.codec import encode_payload, to_json
from agentexperience.core.record.index import Entry, Injection
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import ELIGIBLE, Status, Verification
from agentexperience.sqlite import postings
from agentexperience.sqlite.retention import subject_erased
from agentexperience.sqlite.rows import fields, json, listed, scope_number
from agentexperience.sqlite.statements import sql

_SAMPLE = 500
_BULK_ENTRIES, _BULK_CACHE_KIB = 50, 16_000


def insert(connection: Connection, access: Access, entries: Sequence[Entry]) -> list[bool]:
    if len(entries) >= _BULK_ENTRIES:  # The default cache would spill, and write many pages twice.
        connection.execute(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
    scope = scope_number(connection, access.scope)
    numbers = [_insert(connection, access, scope, entry) for entry in entries]
    # A new record has no grant yet, so there is nothing to lend.
    _post(connection, scope, zip(numbers, entries, strict=True))
    return [number is not None for number in numbers]


def promote(connection: Connection, access: Access, entry: Entry) -> bool:
    scope, record = scope_number(connection, access.scope), entry.record
    number = sql.promotable(connection, experience_id=str(record.id), scope=scope, revision=record.revision)
    if number is None:
        return False
    _log(connection, access, number, entry)  # A trigger refuses a change of status that has no event yet.
    now = Instant.now().truncated()
    sql.promote(connection, record=number, status=record.status, revision=record.revision, now=now)
    _post(connection, scope, [(number, entry)])
    postings.lend(connection, number)
    return True


def get(connection: Connection, scope: Scope, ids: Sequence[UUID | str]) -> list[Listed]:
    """Read records in the order of `ids`."""
    return [listed(row, scope) for row in sql.get_records(connection, ids=json(ids), fields=fields(scope))]


def tallied(connection: Connection, scope: Scope, ids: Sequence[UUID | str]) -> list[Listed]:
    counts = {id: runs for id, *runs in sql.listing_run_counts(connection, ids=json(ids))}
    rows = ((row, counts.get(str(row.record.id), (0, 0))) for row in get(connection, scope, ids))
    return [replace(row, verified_runs=verified, failed_runs=failed) for row, (verified, failed) in rows]


def newest(
    connection: Connection,
    scope: Scope,
    statuses: Collection[Status],
    limit: int,
    task_id: str | None,
    after: Position | None,
    search: str | None,
) -> list[Listed]:
    at, id = (after.created_at, str(after.id)) if after else (2**63 - 1, "")
    if search is None:
        rows = _filtered(connection, scope, statuses, limit, task_id, at, id)
    else:
        rows = sorted(_found(connection, scope, statuses, limit, task_id, at, id, every_term(search)))
    return tallied(connection, scope, [id for _, id in rows[:limit]])


def _filtered(
    connection: Connection,
    scope: Scope,
    statuses: Collection[Status],
    limit: int,
    task_id: str | None,
    at: int,
    id: str,
) -> list[tuple[int, str]]:
    read = sql.listing_ids if task_id is None else sql.listing_ids_of_task
    bounds = {"fields": fields(scope), "task_id": task_id, "at": at, "id": id, "most": limit}
    return sorted(row for status in statuses for row in read(connection, status=status, **bounds))


def _found(
    connection: Connection,
    scope: Scope,
    statuses: Collection[Status],
    limit: int,
    task_id: str | None,
    at: int,
    id: str,
    words: list[str],
) -> list[tuple[int, str]]:
    known = sql.find_scope(connection, fields=fields(scope))
    if known is None or not words:
        return []
    if task_id is not None or Status.VALIDATED not in statuses:
        few = _filtered(connection, scope, statuses, _SAMPLE, task_id, at, id)
        if len(few) < _SAMPLE:
            return list(sql.found_among(connection, ids=json([id for _, id in few]), words=json(words)))

    def frequency(word: str) -> tuple[bool, int]:
        reach = sql.word_reach(connection, scope=known[0], word=word, at=at, nth=_SAMPLE)
        if reach is None:
            return False, sql.word_count(connection, scope=known[0], word=word, at=at)
        return True, reach

    asked = {
        "scope": known[0],
        "words": json(words),
        "statuses": json(statuses),
        "task_id": task_id,
        "at": at,
        "id": id,
    }
    return [
        *sql.found_unfiled(connection, **asked),
        *sql.found_by_word(connection, word=min(words, key=frequency), most=limit, **asked),
    ]


def count_injection(connection: Connection, scope: Scope, injection: Injection) -> None:
    at = min(injection.at, Instant.now().truncated())
    sql.count_injection(connection, ids=json(set(injection.ids)), fields=fields(scope), at=at)


def _insert(connection: Connection, access: Access, scope: int, entry: Entry) -> int | None:
    record = entry.record
    if subject_erased(connection, access.scope, entry.subject, entry.began):
        return None
    number: int | None = sql.add_record(
        connection,
        experience_id=str(record.id),
        scope=scope,
        source_run_id=str(record.source_run_id),
        task_id=record.task_id,
        status=record.status,
        confidence=record.confidence,
        supporting=record.supporting,
        contradictions=record.contradictions,
        revision=record.revision,
        created_at=record.created_at,
        updated_at=record.updated_at,
        lesson=entry.lesson,
        has_fix=entry.has_fix,
        subject=entry.subject,
        model_authored=record.model_authored,
        metadata=json(record.payload.environment.metadata),
    )
    if number is None:
        return None
    note = entry.note and to_json(entry.note)
    words = json(words_of(record))
    sql.add_payload(connection, record=number, words=words, note=note, payload=encode_payload(record.payload))
    for each in entry.failures:
        sql.add_occurrence(connection, record=number, key=each.key, calls=each.calls, fixed=each.fixed)
    verdict = record.payload.outcome.status
    sql.count_run(
        connection,
        scope=scope,
        lesson=entry.lesson,
        verified=verdict is Verification.VERIFIED and record.status is not Status.REVOKED,
        failed=verdict is Verification.FAILED,
    )
    _log(connection, access, number, entry)
    return number


def _log(connection: Connection, access: Access, number: int, entry: Entry) -> None:
    for event in entry.events:
        sql.add_event(
            connection,
            event_id=str(event.event_id),
            record=number,
            prior_status=event.prior_status,
            current_status=event.current_status,
            reason=event.reason,
            producer=event.producer,
            occurred_at=event.occurred_at,
            recorded_at=Instant.now().truncated(),
            applied_revision=event.expected_revision + 1,
            actor=access.actor,
        )


def _post(connection: Connection, scope: int, written: Iterable[tuple[int | None, Entry]]) -> None:
    eligible = {
        number: entry for number, entry in written if number is not None and entry.record.status in ELIGIBLE
    }
    postings.post(connection, scope, eligible)
