"""Where wrapped keys are kept: the protocol, and the row format that both repositories use."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from agentexperience.postgres.sealing.cipher import KeyRef, framed
from agentexperience.postgres.sealing.keks import Wrapped
from agentexperience.postgres.sealing.keystore import NoKey


class Swap(NamedTuple):
    ref: KeyRef
    old: Wrapped
    new: Wrapped


class KeyRepository(Protocol):
    """Durable storage for wrapped keys. Each write is atomic for its key, and returns once it is durable."""

    async def get(self, refs: Sequence[KeyRef]) -> list[Wrapped | NoKey]:
        """Return what is stored for each, in order."""

    async def add(self, keys: Sequence[tuple[KeyRef, Wrapped]]) -> list[Wrapped | NoKey]:
        """Add each if absent, and return what is stored: an earlier key or a destruction wins."""

    async def replace(self, swaps: Sequence[Swap]) -> int:
        """Replace each key that still is `old`, and count those."""

    async def destroy(self, refs: Sequence[KeyRef]) -> None:
        """Leave a permanent marker in place of each key, whether or not there was one."""

    async def not_under(self, kek_id: str, after: KeyRef | None, limit: int) -> list[tuple[KeyRef, Wrapped]]:
        """Page through the keys that another KEK wraps, in a fixed order."""

    async def close(self) -> None: ...


def digest(ref: KeyRef) -> bytes:
    """A row's primary key. It is all that a marker keeps, so a marker names no user."""
    return hashlib.sha256(framed(str(ref.id), *ref.scope.fields)).digest()


def owner(ref: KeyRef) -> str:
    return msgspec.json.encode(ref).decode()


def in_order(digests: Iterable[bytes], rows: Iterable[Any]) -> list[Wrapped | NoKey]:
    """Read rows of (digest, KEK ID, ciphertext)."""
    found: dict[bytes, Wrapped | NoKey] = {
        key: NoKey.DESTROYED if kek_id is None else Wrapped(kek_id, data) for key, kek_id, data in rows
    }
    return [found.get(key, NoKey.NOT_FOUND) for key in digests]


def listed(rows: Iterable[Any]) -> list[tuple[KeyRef, Wrapped]]:
    """Read rows of (owner, KEK ID, ciphertext)."""
    return [(msgspec.json.decode(ref, type=KeyRef), Wrapped(kek_id, data)) for ref, kek_id, data in rows]
