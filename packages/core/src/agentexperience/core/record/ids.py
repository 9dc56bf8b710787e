"""IDs: random ones, and those derived from a run so that finalizing it again writes nothing new."""

from collections.abc import Iterable
from hashlib import sha256
from uuid import UUID, uuid4

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Scope

_NAMESPACE = bytes.fromhex("0b6a8a3f1c2d4f5e9a703d1c9f2b8e41")
_FEEDBACK = bytes.fromhex("3f5a1d628c044b91a7e36d2f0b48c915")


def new_id() -> UUID:
    """Return a random version 4 UUID."""
    return uuid4()


def uuid8(data: bytes) -> UUID:
    """Hash `data` with SHA-256, and make a version 8 UUID of the digest's first half."""
    return UUID(bytes=sha256(data).digest()[:16], version=8)


def scope_bytes(fields: Scope | Iterable[str | None]) -> bytes:
    """Lay out fields so that no two lists share their bytes. A lone surrogate counts as U+FFFD."""
    parts = []
    for field in fields.fields if isinstance(fields, Scope) else fields:
        if field is None:
            parts.append(b"\x00")
            continue
        if not field.isascii():
            field = field.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        data = field.encode()
        parts.append(b"\x01" + len(data).to_bytes(4) + data)
    return b"".join(parts)


def experience_id(run_id: UUID, scope: Scope | Iterable[str | None]) -> UUID:
    """Derive the ID of the record that a run becomes."""
    return uuid8(_NAMESPACE + run_id.bytes + b"\x01" + scope_bytes(scope))


def initial_event_id(run_id: UUID, scope: Scope | Iterable[str | None]) -> UUID:
    """Derive the ID of that record's first lifecycle event."""
    return uuid8(_NAMESPACE + run_id.bytes + b"\x02" + scope_bytes(scope))


def reflection_id(run_id: UUID) -> UUID:
    """Derive the ID of a run's reflection."""
    return uuid8(_NAMESPACE + run_id.bytes + b"\x03")


def reuse_ids(run_id: UUID, scope: Scope, experience_id: UUID, *, supporting: bool) -> tuple[UUID, UUID]:
    """Derive the IDs of the evidence that a run gives about a record it was shown, and of its event."""
    run = _NAMESPACE + run_id.bytes
    subject = scope_bytes(scope) + experience_id.bytes + bytes([not supporting])
    return uuid8(run + b"\x04" + subject), uuid8(run + b"\x05" + subject)


def feedback_ids(feedback_id: UUID, experience_id: UUID) -> tuple[UUID, UUID]:
    """Derive the IDs of the evidence that feedback gives about a record, and of its event."""
    subject = _FEEDBACK + feedback_id.bytes + experience_id.bytes
    return uuid8(subject + b"\x01"), uuid8(subject + b"\x02")


def rating_id(run_id: UUID, scope: Scope, principal: str) -> UUID:
    """Derive the ID of one principal's rating of a run."""
    return uuid8(_FEEDBACK + run_id.bytes + b"rating" + scope_bytes((*scope.fields, principal)))


def as_id(value: UUID | str) -> UUID:
    try:
        return value if isinstance(value, UUID) else UUID(value.strip())
    except ValueError, AttributeError:
        raise UsageError(
            "an ID is a UUID, or its text such as 0b6a8a3f-1c2d-4f5e-9a70-3d1c9f2b8e41"
        ) from None
