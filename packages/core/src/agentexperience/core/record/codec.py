"""The one way in and out of JSON: exact when writing, and tolerant of what a database respells."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import Payload, Record, Status

PAYLOAD_VERSION: Literal[1] = 1

_READ_FAULTS = (msgspec.DecodeError, ValueError, OverflowError, RecursionError)
_WRITE_FAULTS = (msgspec.EncodeError, TypeError, ValueError, OverflowError, RecursionError)


class Columns(msgspec.Struct, frozen=True, kw_only=True):
    """A record's columns, in the table's order."""

    experience_id: UUID
    source_run_id: UUID
    tenant_id: str
    application_id: str
    project_id: str
    team_id: str | None
    agent_id: str | None
    user_id: str | None
    task_id: str
    status: Status
    reuse_confidence: float
    supporting_validations: int
    contradictions: int
    revision: int
    created_at: Instant
    updated_at: Instant
    payload_version: Literal[1]


class Row(msgspec.Struct, frozen=True):
    """A stored record as one JSON document."""

    columns: Columns
    payload: Payload


def _write_custom(value: object) -> str:
    if isinstance(value, (Instant, Duration)):
        return value.__str__()
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _read_custom(kind: Any, value: object) -> object:
    if type(value) is str:
        return kind.parse(value)
    if type(value) is kind:
        return value
    raise TypeError(f"Expected `str`, got `{type(value).__name__}`")


_ENCODER = msgspec.json.Encoder(enc_hook=_write_custom)
_ID_DECODER = msgspec.json.Decoder(UUID)
_PAYLOAD_DECODER = msgspec.json.Decoder(Payload, dec_hook=_read_custom)


def _fault(action: str, error: Exception) -> FormatError:
    """Say what is wrong and where, leaving out any value that the error quotes."""
    if isinstance(error, UnicodeError):
        cause = "the text is not valid Unicode"
    elif isinstance(error, RecursionError):
        cause = "the data is nested too deeply"
    else:
        cause = re.sub(
            r"(?s)^(Invalid (?:enum )?value|Object contains unknown field) .*?( - at `\$[\w.\[\]]*`)?\Z",
            r"\1\2",
            str(error),
        )
    return FormatError(f"cannot {action}: {cause}")


def to_json(value: object) -> bytes:
    """Write any struct, with its instants and durations in the contract's form."""
    try:
        return _ENCODER.encode(value)
    except _WRITE_FAULTS as error:
        raise _fault("write JSON", error) from None


def from_json[T](data: bytes | str, kind: type[T]) -> T:
    """Read what `to_json` wrote."""
    try:
        return msgspec.json.decode(data, type=kind, dec_hook=_read_custom)
    except _READ_FAULTS as error:
        raise _fault("read JSON", error) from None


def to_builtins(value: object) -> Any:
    """Turn any struct into the dicts, lists and scalars that its JSON would read as."""
    return msgspec.json.decode(to_json(value))


def convert[T](builtins: object, kind: type[T]) -> T:
    """Read what `to_builtins` returned. Arguments are taken as they are."""
    try:
        return msgspec.convert(builtins, kind, dec_hook=_read_custom)
    except _READ_FAULTS as error:
        raise _fault("read JSON", error) from None


def _score(value: float) -> float:
    """Make a whole score an integer, which is written `1` where a float is written `1.0`."""
    if not 0 <= value <= 1:
        raise FormatError("cannot write a record: a score or confidence must lie between 0 and 1")
    return int(value) if value in (0, 1) else value


def _as_written(payload: Payload) -> Payload:
    reflection = payload.reflection
    if reflection is not None:
        reflection = replace(reflection, completion_score=_score(reflection.completion_score))
    return replace(payload, completion_score=_score(payload.completion_score), reflection=reflection)


def _argument(value: Any) -> Any:
    """Read numbers as every library does: an integer within 64 bits, or else a double, and no minus zero."""
    kind = type(value)
    if kind is int:
        return value if -(2**63) <= value < 2**63 else float(value)
    if kind is float:
        return value or 0.0
    if kind is dict:
        return {name: item if type(item) is str else _argument(item) for name, item in value.items()}
    if kind is list:
        return [item if type(item) is str else _argument(item) for item in value]
    return value


def _as_read(payload: Payload) -> Payload:
    """Settle the argument numbers of a payload that was just built, in place."""
    for attempt in payload.attempts:
        for call in attempt.tool_calls:
            arguments = call.arguments
            for name, value in arguments.items():
                if type(value) is not str:
                    arguments[name] = _argument(value)
    return payload


def encode_payload(payload: Payload) -> bytes:
    """Write the `payload` column. Arguments are written as capture left them."""
    return to_json(_as_written(payload))


def decode_payload(data: bytes | str) -> Payload:
    """Read the `payload` column, ignoring unknown members and enforcing no size limit."""
    try:
        return _as_read(_PAYLOAD_DECODER.decode(data))
    except _READ_FAULTS as error:
        raise _fault("read a record", error) from None


def record_to_json(record: Record) -> dict[str, Any]:
    """Return a record's `{"columns": ..., "payload": ...}` form."""
    scope = record.scope
    columns = Columns(
        experience_id=record.id,
        source_run_id=record.source_run_id,
        tenant_id=scope.tenant,
        application_id=scope.application,
        project_id=scope.project,
        team_id=scope.team,
        agent_id=scope.agent,
        user_id=scope.user,
        task_id=record.task_id,
        status=record.status,
        reuse_confidence=_score(record.confidence),
        supporting_validations=record.supporting,
        contradictions=record.contradictions,
        revision=record.revision,
        created_at=record.created_at.truncated(),
        updated_at=record.updated_at.truncated(),
        payload_version=PAYLOAD_VERSION,
    )
    document: dict[str, Any] = to_builtins(Row(columns, _as_written(record.payload)))
    return document


def record_from_json(document: object) -> Record:
    """Read a record's `{"columns": ..., "payload": ...}` form."""
    try:
        row = msgspec.convert(document, Row, dec_hook=_read_custom)
        columns = row.columns
        return Record(
            id=columns.experience_id,
            source_run_id=columns.source_run_id,
            scope=Scope(
                columns.tenant_id,
                columns.application_id,
                columns.project_id,
                columns.team_id,
                columns.agent_id,
                columns.user_id,
            ),
            task_id=columns.task_id,
            status=columns.status,
            confidence=columns.reuse_confidence,
            supporting=columns.supporting_validations,
            contradictions=columns.contradictions,
            revision=columns.revision,
            created_at=columns.created_at,
            updated_at=columns.updated_at,
            payload=_as_read(row.payload),
        )
    except _READ_FAULTS as error:
        raise _fault("read a record", error) from None


def _id(column: UUID | str) -> UUID:
    return _ID_DECODER.decode(f'"{column}"')  # Several times as quick as the constructor.


@cache
def _status(column: str) -> Status:
    return convert(column, Status)


def record_from_row(row: Sequence[Any], scope: Scope) -> Record:
    """Read the eleven columns that a store's statements begin with. Instants come as ticks."""
    return Record(
        id=_id(row[0]),
        source_run_id=_id(row[1]),
        scope=scope,
        task_id=row[2],
        status=_status(row[3]),
        confidence=row[4],
        supporting=row[5],
        contradictions=row[6],
        revision=row[7],
        created_at=Instant(row[8]),
        updated_at=Instant(row[9]),
        payload=decode_payload(row[10]),
    )
