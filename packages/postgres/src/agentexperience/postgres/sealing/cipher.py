"""The contract's cryptography: sealed values, what they are bound to, and the keyed embedding hash."""

import base64
import hmac
import os
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, NoReturn
from uuid import UUID

from agentexperience.core.errors import MissingPackageError, StoreError, UsageError
from agentexperience.core.governance.lifecycle import SEALED_PREFIX
from agentexperience.core.identity import Scope

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
NIL = UUID(int=0)

_NONCE_BYTES = 12
_TAG_BYTES = 16
_NULL = b"\xff\xff\xff\xff"


class SealError(StoreError):
    """A sealed value or a wrapped key cannot be opened."""


class Column(StrEnum):
    """The contract's labels for what is sealed. Our own tables use labels of their own."""

    PAYLOAD = "experience_records.payload"
    EVENT_REASON = "lifecycle_events.reason"
    EVENT_DETAIL = "lifecycle_events.confidence_detail"
    EVIDENCE_DETAIL = "confidence_evidence.detail"
    GRANT_REASON = "experience_grants.reason"
    REVOCATION_REASON = "experience_grants.revocation_reason"
    GRANT_EVENT_REASON = "experience_grant_events.reason"
    RATIONALE = "reuse_feedback_exposures.rationale"


class KeyRef(NamedTuple):
    """Whose key: a record, and the scope that owns it."""

    id: UUID
    scope: Scope


def framed(*parts: str | None) -> bytes:
    """Join texts with their lengths, so that no two lists give the same bytes."""
    out: list[bytes] = []
    for part in parts:
        data = b"" if part is None else part.encode()
        out += (_NULL if part is None else len(data).to_bytes(4), data)
    return b"".join(out)


@cache
def require_cryptography() -> tuple[type[AESGCM], type[Exception]]:
    """Load the cipher and its error, or name the install command. A store without sealing never asks."""
    try:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    except ModuleNotFoundError as error:
        raise MissingPackageError("Sealing", "sealing") from error
    return AESGCM, InvalidTag


class SecretKey:
    """An AES-256-GCM key, which shows in no `repr` and is never pickled."""

    __slots__ = ("_cipher", "_invalid", "_material")

    def __init__(self, material: bytes) -> None:
        if not isinstance(material, bytes) or len(material) != KEY_BYTES:
            raise UsageError(f"a key must be {KEY_BYTES} bytes, such as os.urandom({KEY_BYTES})")
        cipher, self._invalid = require_cryptography()
        self._material = material
        self._cipher = cipher(material)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a key cannot be pickled or copied")

    def reveal(self) -> bytes:
        return self._material

    def encrypt(self, data: bytes, associated: bytes) -> bytes:
        """Return a fresh nonce, the ciphertext and the tag."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, associated)

    def decrypt(self, data: bytes, associated: bytes) -> bytes | None:
        """Return None unless this key encrypted `data`, as it is, for `associated`."""
        if len(data) < _NONCE_BYTES + _TAG_BYTES:
            return None
        try:
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], associated)
        except self._invalid:
            return None


class DataKey(SecretKey):
    """One record's key. What it seals opens only in the same column and row of that record."""

    __slots__ = ("_id", "_scope", "ref")

    def __init__(self, ref: KeyRef, material: bytes) -> None:
        super().__init__(material)
        self.ref = ref
        self._id = str(ref.id)
        self._scope = framed(*ref.scope.fields)

    def seal(self, text: str, column: str, row: UUID = NIL) -> str:
        try:
            data = text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"text for {column} cannot be sealed: it holds a lone surrogate") from None
        return SEALED_PREFIX + base64.b64encode(self.encrypt(data, self._associated(column, row))).decode()

    def open(self, sealed: str, column: str, row: UUID = NIL) -> str:
        """Return the text that was sealed, or raise `SealError`."""
        try:
            data = base64.b64decode(sealed[len(SEALED_PREFIX) :], validate=True) if is_sealed(sealed) else b""
            if (text := self.decrypt(data, self._associated(column, row))) is not None:
                return text.decode()
        except ValueError:
            cause = "it is malformed"
        else:
            cause = "it was altered, moved from another row, or sealed with another key"
        raise SealError(f"{column} of record {self._id} cannot be opened: {cause}")

    def keyed_hash(self, content_hash: str) -> str:
        """Hide an embedding's content hash, with which a guessed summary could be confirmed."""
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        subkey = HKDF(SHA256(), KEY_BYTES, None, b"aexp:embedding-content-hash:v1").derive(self._material)
        return "keyed:" + base64.b64encode(hmac.digest(subkey, content_hash.encode(), "sha256")).decode()

    def _associated(self, column: str, row: UUID) -> bytes:
        return framed("AgentExperience.NET/sealed-field/v1", column, self._id, str(row)) + self._scope


def is_sealed(value: str) -> bool:
    return value.startswith(SEALED_PREFIX)
