"""The key store that keeps each record's key only wrapped by a KEK."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

import msgspec

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres.sealing.cipher import (
    KEY_BYTES,
    DataKey,
    KeyRef,
    SealError,
    require_cryptography,
)
from agentexperience.postgres.sealing.keks import Kek, KekRing, Wrapped
from agentexperience.postgres.sealing.keystore import NoKey
from agentexperience.postgres.sealing.repository import KeyRepository, Swap

_AT_ONCE = 16
_LARGEST_BATCH = 500


class Rewrapped(msgspec.Struct, frozen=True, kw_only=True):
    moved: int
    unreadable: tuple[KeyRef, ...]
    """Keys that no KEK of the ring opens. They are left as they were."""


class EnvelopeKeyStore:
    """Keeps keys in `repository`, wrapped by `kek`. Nothing is cached, so a destruction counts at once."""

    def __init__(self, repository: KeyRepository, kek: Kek | KekRing) -> None:
        require_cryptography()
        if not hasattr(repository, "not_under"):
            raise UsageError("the repository must be SqliteKeys(path), PostgresKeys(url) or a KeyRepository")
        self._repository = repository
        self._ring = kek if isinstance(kek, KekRing) else KekRing(kek)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._repository.close()

    async def check(self) -> None:
        """Raise unless the repository opens, which creates it if it may."""
        await self._repository.get([])

    async def create(self, refs: Sequence[KeyRef]) -> list[DataKey | NoKey]:
        if not refs:
            return []
        fresh = [DataKey(ref, os.urandom(KEY_BYTES)) for ref in refs]
        offered = await _each(self._ring.wrap, fresh)
        stored = await self._repository.add(list(zip(refs, offered, strict=True)))

        async def winner(index: int) -> DataKey | NoKey:
            if stored[index] == offered[index]:
                return fresh[index]
            return await self._unwrap((refs[index], stored[index]))

        return await _each(winner, range(len(refs)))

    async def get(self, refs: Sequence[KeyRef]) -> list[DataKey | NoKey]:
        if not refs:
            return []
        return await _each(self._unwrap, list(zip(refs, await self._repository.get(refs), strict=True)))

    async def destroy(self, refs: Sequence[KeyRef]) -> None:
        if refs:
            await self._repository.destroy(refs)

    async def rewrap(self, *, batch: int = 100) -> Rewrapped:
        """Move every key to the current KEK. Each batch commits by itself, so it can be stopped and rerun."""
        if not isinstance(batch, int) or not 1 <= batch <= _LARGEST_BATCH:
            raise UsageError(f"the batch must be from 1 to {_LARGEST_BATCH}")
        moved, after = 0, None
        unreadable: list[KeyRef] = []
        while page := await self._repository.not_under(self._ring.current.id, after, batch):
            swaps = await _each(self._swap, page)
            moved += await self._repository.replace([swap for swap in swaps if swap])
            unreadable += (ref for (ref, _), swap in zip(page, swaps, strict=True) if swap is None)
            after = page[-1][0]
        return Rewrapped(moved=moved, unreadable=tuple(unreadable))

    async def _unwrap(self, row: tuple[KeyRef, Wrapped | NoKey]) -> DataKey | NoKey:
        ref, stored = row
        return stored if isinstance(stored, NoKey) else await self._ring.unwrap(ref, stored)

    async def _swap(self, row: tuple[KeyRef, Wrapped]) -> Swap | None:
        ref, old = row
        try:
            key = await self._ring.unwrap(ref, old)
        except SealError:
            return None
        new = await self._ring.wrap(key)
        # The old copy is about to go, so a KEK that cannot undo its own work must not be trusted with it.
        if (await self._ring.unwrap(ref, new)).reveal() != key.reveal():
            raise StoreError(f"the KEK {new.kek_id!r} does not give back the key that it wrapped")
        return Swap(ref, old, new)


async def _each[A, T](work: Callable[[A], Awaitable[T]], items: Sequence[A]) -> list[T]:
    """Do `work` on each item in order, a few at a time, since a KEK may be a network call away."""
    if len(items) == 1:
        return [await work(items[0])]
    done: list[T] = []
    for start in range(0, len(items), _AT_ONCE):
        for result in await asyncio.gather(
            *map(work, items[start : start + _AT_ONCE]), return_exceptions=True
        ):
            if isinstance(result, BaseException):
                raise result
            done.append(result)
    return done
