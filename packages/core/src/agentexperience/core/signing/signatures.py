"""Signing a record with its note, and deciding how far one that was read is to be trusted."""

from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.record.codec import decode_payload, encode_payload
from agentexperience.core.record.note import Note
from agentexperience.core.record.trust import Trust
from agentexperience.core.record.values import Record, Signature
from agentexperience.core.signing.encoding import message, note_message
from agentexperience.core.signing.ring import KeyRing

ALGORITHMS = {1: "HMAC-SHA256"} | {version: f"HMAC-SHA256.aexp-prov.v{version}" for version in (2, 3, 4)}

_VERSIONS = {algorithm: version for version, algorithm in ALGORITHMS.items()}


class Fault(StrEnum):
    """A sign that a record was altered, or that a key was dropped too early."""

    UNKNOWN_KEY = "UnknownKey"
    INVALID = "InvalidSignature"
    INVALID_NOTE = "InvalidNote"


class Finding(NamedTuple):
    trust: Trust
    note: Note | None = None
    """The note, if its signature holds."""
    fault: Fault | None = None


def signature_of(ring: KeyRing, record: Record, version: int) -> Signature:
    value = ring.sign(ring.current, message(record, version))
    return Signature(key_id=ring.current, algorithm=ALGORITHMS[version], value=value)


def signed(ring: KeyRing, record: Record, note: Note) -> tuple[Record, Note]:
    """Sign with the current key, or raise `FormatError`."""
    # Readers verify what they decode, where an integer past 64 bits has become a double.
    payload = decode_payload(encode_payload(record.payload))
    read = replace(record, payload=payload)
    excerpts = (call.recipe_excerpt for attempt in payload.attempts for call in attempt.tool_calls)
    signature = signature_of(ring, read, 4 if any(excerpts) else 3)
    return (
        replace(record, payload=replace(record.payload, provenance_signature=signature)),
        replace(note, signature=ring.sign(ring.current, note_message(read, signature, note))),
    )


def examine(ring: KeyRing, record: Record, note: Note | None) -> Finding:
    """Verify a record that was read from a store. No list of the host's rescues a bad signature."""
    signature = record.payload.provenance_signature
    if signature is None:
        trusted = record.id in ring.trusted_unsigned
        return Finding(_hosts_word(claims=trusted, content=trusted or record.id in ring.reviewed))
    version = _VERSIONS.get(signature.algorithm)
    if not ring.knows(signature.key_id):
        return Finding(_hosts_word(claims=False, content=False), fault=Fault.UNKNOWN_KEY)
    if version is None or not _valid(ring, record, signature, version):
        return Finding(_hosts_word(claims=False, content=False), fault=Fault.INVALID)
    if version == 1:
        return Finding(_hosts_word(claims=True, content=ring.confirm_v1 or record.id in ring.reviewed))
    noted = note is not None and ring.verifies(
        signature.key_id, note_message(record, signature, note), note.signature or ""
    )
    trust = Trust(errors=version > 2, excerpts=version > 3, results=noted)
    return Finding(trust, note) if noted or note is None else Finding(trust, fault=Fault.INVALID_NOTE)


def _hosts_word(*, claims: bool, content: bool) -> Trust:
    """Where no signature covers the content, all of it is confirmed or all of it is fenced."""
    return Trust(claims=claims, content=content, errors=content, results=content, excerpts=False)


def _valid(ring: KeyRing, record: Record, signature: Signature, version: int) -> bool:
    try:
        return ring.verifies(signature.key_id, message(record, version), signature.value)
    except FormatError:
        return False
