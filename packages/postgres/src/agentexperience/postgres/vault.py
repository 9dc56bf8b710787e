"""The store's dealings with its key store, and the sealed form of a record."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.errors import StoreError
from agentexperience.core.identity import Scope
from agentexperience.core.record.ids import experience_id, uuid8
from agentexperience.postgres.sealing.cipher import NIL, Column, DataKey, KeyRef, SealError, is_sealed
from agentexperience.postgres.sealing.keystore import KeyStore, NoKey

PLACEHOLDER = "(sealed)"
NOTE = "agent_experience_python.notes.note"


class _Plaintext(msgspec.Struct, rename="camel"):
    task_id: str
    payload: msgspec.Raw


_PLAINTEXT = msgspec.json.Decoder(_Plaintext)


class Vault:
    """Each method makes one call to the key store, or none. A destroyed key is left out of the answer."""

    def __init__(self, keys: KeyStore | None) -> None:
        self._keys = keys

    @property
    def seals(self) -> bool:
        return self._keys is not None

    async def get(self, refs: Iterable[KeyRef], *, sealed: bool = True) -> dict[KeyRef, DataKey]:
        """Return sealed rows' keys. Where the rows may not be `sealed`, a missing key is no fault."""
        wanted = list(dict.fromkeys(refs))
        if not wanted:
            return {}
        answers = await _asked(self._store(wanted[0]).get, wanted)
        if sealed and NoKey.NOT_FOUND in answers:
            raise SealError(
                f"{wanted[answers.index(NoKey.NOT_FOUND)].id} is sealed, and the key store never held "
                "its key: give this store the key store that belongs to this database"
            )
        return {ref: key for ref, key in zip(wanted, answers, strict=True) if isinstance(key, DataKey)}

    async def key(self, id: UUID, scope: Scope) -> DataKey | None:
        """Return one sealed record's key."""
        ref = KeyRef(id, scope)
        return (await self.get([ref])).get(ref)

    async def create(self, ids: Iterable[UUID], scope: Scope) -> dict[UUID, DataKey]:
        wanted = [KeyRef(id, scope) for id in dict.fromkeys(ids)]
        answers = await _asked(self._store(wanted[0]).create, wanted) if wanted else []
        return {ref.id: key for ref, key in zip(wanted, answers, strict=True) if isinstance(key, DataKey)}

    async def destroy(self, refs: Iterable[KeyRef]) -> None:
        if wanted := list(refs):
            await _asked(self._store(wanted[0]).destroy, wanted)

    async def opened(self, rows: Sequence[Any], owner: Callable[[Any], Scope]) -> Sequence[Any]:
        """Give rows that begin with @record_columns@, and perhaps a note, as if none were sealed."""
        refs = [KeyRef(row[0], owner(row)) if row[2] is None else None for row in rows]
        if not any(refs):
            return rows
        keys = await self.get(filter(None, refs))
        return [
            _opened(row, keys[ref]) if ref else row
            for row, ref in zip(rows, refs, strict=True)
            if ref is None or ref in keys
        ]

    def _store(self, ref: KeyRef) -> KeyStore:
        if self._keys is None:
            raise SealError(
                f"{ref.id} is sealed, and this store has no key store: use PostgresStore(url, keys=...)"
            )
        return self._keys


def run_key_id(run_id: UUID, scope: Scope) -> UUID:
    return run_key_of(experience_id(run_id, scope))


def run_key_of(record_id: UUID) -> UUID:
    """Name the key of the open run that became this record, so that erasing the record reaches it too."""
    return uuid8(b"agent_experience_python.keyed_runs" + record_id.bytes)


def sealed_payload(key: DataKey, task_id: str, payload: bytes) -> str:
    return key.seal(msgspec.json.encode(_Plaintext(task_id, msgspec.Raw(payload))).decode(), Column.PAYLOAD)


def opened_payload(key: DataKey, sealed: str) -> tuple[str, bytes]:
    try:
        plain = _PLAINTEXT.decode(key.open(sealed, Column.PAYLOAD))
    except msgspec.MsgspecError:
        raise SealError(f"the seal of record {key.ref.id} holds no task ID and payload") from None
    return plain.task_id, bytes(plain.payload)


def sealed_text[Text: (str, str | None)](
    key: DataKey | None, text: Text, column: str, row: UUID = NIL
) -> Text:
    """Seal a record's text, if the record has a key."""
    return text if key is None or text is None else key.seal(text, column, row)


def opened_text(key: DataKey, text: str, column: str, row: UUID = NIL) -> str:
    """What was written before its record was sealed reads as it is."""
    return key.open(text, column, row) if is_sealed(text) else text


def _opened(row: Any, key: DataKey) -> list[Any]:
    cells = list(row)
    cells[2], cells[10] = opened_payload(key, row[10])
    if len(cells) > 11 and isinstance(cells[11], str):
        cells[11] = opened_text(key, cells[11], NOTE)
    return cells


async def _asked[T](method: Callable[[Sequence[KeyRef]], Awaitable[T]], refs: Sequence[KeyRef]) -> T:
    try:
        return await method(refs)
    except StoreError:
        raise
    # Name the key store as the cause, without its message, which may hold a secret.
    except Exception as error:
        raise StoreError(f"the key store failed with {type(error).__name__}") from error
