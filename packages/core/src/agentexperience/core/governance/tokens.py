"""Assessment tokens: a host's signed word that one reviewer judged some records in one run."""

import hmac
import re
import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.ids import scope_bytes
from agentexperience.core.record.time import TICKS_PER_SECOND, Instant
from agentexperience.core.record.update import Kind
from agentexperience.core.text import trim

LONGEST_LIFETIME = 30 * 86_400
"""In seconds."""

_PREFIX = "aexat1."
_TEXT = re.compile(rf"{re.escape(_PREFIX)}([A-Za-z0-9_-]{{1,{4096 - len(_PREFIX)}}})")
_DOMAIN = b"AgentExperience.AssessmentToken/v1\0"
_HEAD = struct.Struct(">B16sqqBB")  # Version, assessment, issued, expiry, kind, record count.
_KINDS = (Kind.SUPPORTING, Kind.CONTRADICTING)
_VERSION, _MAC_SIZE, _MOST_RECORDS = 1, 32, 64
_TICKS_PER_MS = TICKS_PER_SECOND // 1000
_CLOCK_SKEW_MS = 5 * 60_000


class TokenFault(StrEnum):
    MISSING = "AssessmentTokenMissing"
    INVALID = "AssessmentTokenInvalid"
    EXPIRED = "AssessmentTokenExpired"


class Assessment(msgspec.Struct, frozen=True):
    """What a genuine token says."""

    id: UUID
    covered: tuple[UUID, ...]


@dataclass(frozen=True, slots=True)
class IssuedToken:
    assessment_id: UUID
    token: str = field(repr=False)
    issued_at: Instant
    expires_at: Instant


def names_reviewer(principal: str) -> bool:
    """Tell whether a principal can stand in an independence key, where it is never trimmed."""
    return bool(principal) and trim(principal) == principal


def issue(
    key: bytes,
    *,
    assessment_id: UUID,
    reviewer: Authorization,
    scope: Scope,
    run_id: UUID,
    kind: str,
    ids: Sequence[UUID],
    now: Instant,
    lifetime: float,
) -> IssuedToken:
    if not names_reviewer(reviewer.principal):
        raise UsageError("the reviewer, who is the principal, must not be blank or have space around it")
    if not reviewer.permits(scope):
        raise UsageError("the authorization does not permit this scope")
    if not run_id.int:
        raise UsageError("run_id must not be the nil UUID")
    if kind not in _KINDS:
        raise UsageError(f"kind must be one of {', '.join(_KINDS)}")
    if not 1 <= len(ids) <= _MOST_RECORDS or len({id for id in ids if id.int}) < len(ids):
        raise UsageError(f"ids must name from 1 to {_MOST_RECORDS} different records, none by the nil UUID")
    issued = now // _TICKS_PER_MS
    expiry = issued + round(lifetime * TICKS_PER_SECOND) // _TICKS_PER_MS
    body = _HEAD.pack(_VERSION, assessment_id.bytes, issued, expiry, _KINDS.index(Kind(kind)), len(ids))
    body += b"".join(id.bytes for id in ids)
    token = _PREFIX + _encoded(body + _mac(key, body, scope, run_id, reviewer.principal))
    return IssuedToken(assessment_id, token, Instant(issued * _TICKS_PER_MS), Instant(expiry * _TICKS_PER_MS))


def verify(
    key: bytes, token: str | None, *, scope: Scope, run_id: UUID, reviewer: str, kind: str, now: Instant
) -> Assessment | TokenFault:
    """Read a token, if it was issued for exactly this scope, run, reviewer and kind."""
    if token is None or token == "":
        return TokenFault.MISSING
    data = _decoded(token)
    body, mac = data[:-_MAC_SIZE], data[-_MAC_SIZE:]
    if len(body) < _HEAD.size or not hmac.compare_digest(mac, _mac(key, body, scope, run_id, reviewer)):
        return TokenFault.INVALID
    version, id, issued, expiry, signed_kind, count = _HEAD.unpack_from(body)
    records, moment = body[_HEAD.size :], now // _TICKS_PER_MS
    if not (
        version == _VERSION
        and 1 <= count <= _MOST_RECORDS
        and len(records) == 16 * count
        and _KINDS[signed_kind : signed_kind + 1] == (kind,)
        and 0 <= issued <= moment + _CLOCK_SKEW_MS
        and 0 < expiry - issued <= LONGEST_LIFETIME * 1000
    ):
        return TokenFault.INVALID
    if moment >= expiry:
        return TokenFault.EXPIRED
    covered = tuple(UUID(bytes=records[at : at + 16]) for at in range(0, len(records), 16))
    return Assessment(UUID(bytes=id), covered)


def _mac(key: bytes, body: bytes, scope: Scope, run_id: UUID, reviewer: str) -> bytes:
    sized_reviewer = scope_bytes([reviewer])[1:]  # Laid out as a scope's field, less its presence byte.
    return hmac.digest(key, _DOMAIN + body + scope_bytes(scope) + run_id.bytes + sized_reviewer, "sha256")


def _encoded(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def _decoded(token: object) -> bytes:
    """Return no bytes for anything but the one spelling that issuing gives them."""
    match = _TEXT.fullmatch(token) if isinstance(token, str) else None
    if match is None or len(text := match[1]) % 4 == 1:
        return b""
    data = urlsafe_b64decode(text + "=" * (-len(text) % 4))
    return data if _encoded(data) == text else b""
