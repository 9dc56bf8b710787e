"""Key-encryption keys (KEKs), under which the records' keys are stored."""

from typing import NamedTuple, Protocol

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.core.identity import require_name
from agentexperience.postgres.sealing.cipher import KEY_BYTES, DataKey, KeyRef, SealError, SecretKey, framed


class Wrapped(NamedTuple):
    """A record's key as it is stored."""

    kek_id: str
    ciphertext: bytes

    def __repr__(self) -> str:
        return f"<Wrapped under {self.kek_id!r}>"


class Kek(Protocol):
    """One key-encryption key. Implement it over a KMS, binding `context` as the associated data."""

    @property
    def id(self) -> str:
        """Stored beside each wrapped key, so it must never name another KEK."""

    async def wrap(self, key: bytes, context: bytes) -> bytes: ...

    async def unwrap(self, wrapped: bytes, context: bytes) -> bytes | None:
        """Return None if this KEK did not wrap it for `context`. Raise on an outage."""


class LocalKek:
    """A KEK of 32 bytes held in this process, for development."""

    def __init__(self, id: str, key: bytes) -> None:
        self.id = id
        self._key = SecretKey(key)

    def __repr__(self) -> str:
        return f"<LocalKek {self.id!r}>"

    async def wrap(self, key: bytes, context: bytes) -> bytes:
        return self._key.encrypt(key, context)

    async def unwrap(self, wrapped: bytes, context: bytes) -> bytes | None:
        return self._key.decrypt(wrapped, context)


class KekRing:
    """The current KEK, which wraps, and others that only unwrap."""

    def __init__(self, current: Kek, *others: Kek) -> None:
        self.current = current
        self._keks: dict[str, Kek] = {}
        for kek in (current, *others):
            if not all(hasattr(kek, member) for member in ("id", "wrap", "unwrap")):
                raise UsageError("a KEK needs `id`, `wrap` and `unwrap`, as LocalKek(id, key) has")
            require_name("a KEK's ID", kek.id)
            if kek.id in self._keks:
                raise UsageError(f"two KEKs have the ID {kek.id!r}")
            self._keks[kek.id] = kek

    async def wrap(self, key: DataKey) -> Wrapped:
        kek = self.current
        try:
            ciphertext = await kek.wrap(key.reveal(), _context(kek.id, key.ref))
        except Exception as error:
            raise _failed(kek, error) from None
        if not isinstance(ciphertext, bytes) or not ciphertext or key.reveal() in ciphertext:
            raise UsageError(f"the KEK {kek.id!r} must return the key encrypted, as bytes")
        return Wrapped(kek.id, ciphertext)

    async def unwrap(self, ref: KeyRef, wrapped: Wrapped) -> DataKey:
        kek = self._keks.get(wrapped.kek_id)
        if kek is None:
            raise SealError(
                f"the key of record {ref.id} needs the KEK {wrapped.kek_id!r}: add it to the ring"
            )
        try:
            material = await kek.unwrap(wrapped.ciphertext, _context(kek.id, ref))
        except Exception as error:
            raise _failed(kek, error) from None
        if not isinstance(material, bytes) or len(material) != KEY_BYTES:
            raise SealError(
                f"the KEK {kek.id!r} does not open the key of record {ref.id}: "
                "it is not the KEK that had this ID, or the stored key was altered"
            )
        return DataKey(ref, material)


def _context(kek_id: str, ref: KeyRef) -> bytes:
    return framed("AgentExperience.NET/wrapped-data-key/v1", kek_id, str(ref.id), *ref.scope.fields)


def _failed(kek: Kek, error: Exception) -> StoreError:
    # A KMS client's own message may quote its request, which holds the key.
    return StoreError(f"the KEK {kek.id!r} failed with {type(error).__name__}")
