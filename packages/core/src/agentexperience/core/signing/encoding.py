"""The bytes that are signed: the contract's four versions for a record, and ours for its note."""

import struct
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.note import Note
from agentexperience.core.record.values import Record, Reflection, Signature, Verification
from agentexperience.core.text import ordinal

_DEEPEST = 64
_VERDICTS = {Verification.UNKNOWN: 0, Verification.VERIFIED: 1, Verification.FAILED: 2}
_ORIGINS = {"HostWritten": 0, "Finalized": 1}
_AUTHORS = {"Deterministic": 0, "Model": 1}

_int = struct.Struct(">i").pack
_tagged = struct.Struct(">Bi").pack
_exposure = struct.Struct(">16sq").pack


def message(record: Record, version: int) -> bytes:
    """Encode a record as it is read from a store, or raise `FormatError` if it has no encoding."""
    payload = record.payload
    exposures = sorted((each.experience_id.bytes, each.revision) for each in payload.provenance.exposed_to)
    try:
        return b"".join(
            (
                _text(f"aexp-prov:v{version}"),
                record.id.bytes,
                *map(_text, record.scope.fields),
                record.source_run_id.bytes,
                b"\0" if payload.closed_round_id is None else b"\1" + payload.closed_round_id.bytes,
                _int(_ORIGINS[payload.origin]),
                _int(len(exposures)),
                *(_exposure(*each) for each in exposures),
                sha256(content(record, version)).digest() if version > 1 else b"",
            )
        )
    except KeyError, UnicodeError, struct.error:
        raise FormatError("cannot sign a record: it holds a value that has no encoding") from None


def content(record: Record, version: int) -> bytes:
    """Encode what versions 2 to 4 cover besides the claims."""
    payload = record.payload
    environment, metadata = payload.environment, payload.environment.metadata
    parts = [
        _text(record.task_id),
        _text(payload.task_summary),
        _tagged(1, _VERDICTS[payload.outcome.status]),
        _int(len(payload.outcome.evidence)),
        b"\1",
        _text(environment.host_name),
        _text(environment.runtime_version),
        _text(environment.operating_system),
        _text(environment.application_version),
        _tagged(1, len(metadata)),
        *[_text(key) + _text(metadata[key]) for key in _keys(metadata)],
        _tagged(1, len(payload.attempts)),
    ]
    for attempt in payload.attempts:
        error = _text(attempt.error) if version > 2 else b"\0" if attempt.error is None else b"\1"
        parts += _tagged(1, attempt.sequence_number), error, _tagged(1, len(attempt.tool_calls))
        for call in attempt.tool_calls:
            parts += _tagged(1, call.sequence_number), _text(call.tool_name), _members(1, call.arguments, 0)
            if version > 2:
                parts.append(_text(call.error))
            if version > 3:
                parts.append(_text(call.recipe_excerpt))
    parts.append(_reflection(payload.reflection))
    return b"".join(parts)


def note_message(record: Record, signature: Signature, note: Note) -> bytes:
    """Bind a note to its record's signature, with the rest of what `brief` reads and that leaves out."""
    payload = record.payload
    return b"agentexperience-note:v1\0" + to_json(
        (
            signature.value,
            replace(note, signature=None),
            [(each.check_id, each.kind, each.result, each.producer) for each in payload.outcome.evidence],
            [call.result for attempt in payload.attempts for call in attempt.tool_calls],
        )
    )


def number(value: float) -> str:
    """Write a number's exact decimal value, which no respelling by a database changes: 1.50 is `15E-1`."""
    mantissa, _, exponent = repr(abs(value)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    if not (significant := digits.rstrip("0")):
        return "0E0"
    power = int(exponent or 0) - len(fraction) + len(digits) - len(significant)
    return f"{'-' if value < 0 else ''}{significant}E{power}"


def _text(text: str | None) -> bytes:
    if text is None:
        return b"\0"
    data = text.encode()
    return _tagged(1, len(data)) + data


def _texts(items: Sequence[str]) -> bytes:
    return _tagged(1, len(items)) + b"".join(map(_text, items))


def _keys(members: Mapping[str, Any]) -> list[str]:
    return sorted(members) if all(map(str.isascii, members)) else sorted(members, key=ordinal)


def _members(tag: int, members: Mapping[str, Any], depth: int) -> bytes:
    pairs = [_text(key) + _value(members[key], depth) for key in _keys(members)]
    return _tagged(tag, len(pairs)) + b"".join(pairs)


def _value(value: Any, depth: int) -> bytes:
    if isinstance(value, str):
        return b"\1" + _text(value)
    if value is None:
        return b"\0"
    if isinstance(value, bool):
        return b"\2" if value else b"\3"
    if isinstance(value, (int, float)):
        return b"\4" + _text(number(value))
    if depth == _DEEPEST:
        raise FormatError(f"cannot sign a record: an argument is nested more than {_DEEPEST} deep")
    if isinstance(value, dict):
        return _members(6, value, depth + 1)
    return _tagged(5, len(value)) + b"".join([_value(item, depth + 1) for item in value])


def _reflection(reflection: Reflection | None) -> bytes:
    if reflection is None:
        return b"\0"
    return b"".join(
        (
            b"\1",
            _text(reflection.lesson),
            _texts(reflection.successful_approaches),
            _texts(reflection.failed_approaches),
            _text(reflection.reuse_guidance),
            _texts(reflection.preconditions),
            _texts(reflection.warnings),
            _int(len(reflection.evidence_ids)),
            _int(_AUTHORS[reflection.authorship]),
            _text(reflection.producer),
        )
    )
