"""The signing keys, and the host's word for records that no key covers."""

import hmac
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Self
from uuid import UUID

from agentexperience.core.errors import UsageError
from agentexperience.core.record.ids import as_id

_KEY_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_SHORTEST_KEY = 32
_KEYS = "AGENTEXPERIENCE_SIGNING_KEYS"
_CONFIRM_V1 = "AGENTEXPERIENCE_CONFIRM_V1"


class KeyRing:
    """Secret keys by ID. The `current` one signs, and the rest only verify.

    An unsigned record in `trusted_unsigned` is confirmed and vouches for its run; one in `reviewed` is only
    confirmed. A version 1 signature covers no content, and confirms it only with `confirm_v1` or `reviewed`.
    """

    __slots__ = ("_keys", "confirm_v1", "current", "reviewed", "trusted_unsigned")

    def __init__(
        self,
        keys: Mapping[str, bytes],
        *,
        current: str | None = None,
        trusted_unsigned: Iterable[UUID | str] = (),
        reviewed: Iterable[UUID | str] = (),
        confirm_v1: bool = False,
    ) -> None:
        # No message quotes an ID, since a key may have been put in its place.
        if not isinstance(keys, Mapping) or not keys:
            raise UsageError('a key ring needs at least one key by its ID, like {"k1": key}')
        if not all(isinstance(id, str) and _KEY_ID.fullmatch(id) for id in keys):
            raise UsageError("a signing key's ID is 1 to 64 characters of A-Z, a-z, 0-9 and ._-")
        if not all(isinstance(key, bytes) and len(key) >= _SHORTEST_KEY for key in keys.values()):
            raise UsageError(f"a signing key must be bytes, at least {_SHORTEST_KEY} of them")
        if current is None and len(keys) == 1:
            [current] = keys
        if not isinstance(current, str) or current not in keys:
            raise UsageError("current must be the ID of the ring's key that signs")
        if not isinstance(confirm_v1, bool):
            raise UsageError("confirm_v1 must be True or False")
        self._keys = dict(keys)
        self.current = current
        self.trusted_unsigned = _ids("trusted_unsigned", trusted_unsigned)
        self.reviewed = _ids("reviewed", reviewed)
        self.confirm_v1 = confirm_v1

    @classmethod
    def from_environment(cls) -> Self | None:
        """Read `AGENTEXPERIENCE_SIGNING_KEYS`, as `ID:BASE64,ID:BASE64` with the current key first.

        Return None if it is not set. An empty value is an error: a lost secret must not turn signing off.
        """
        if (text := os.environ.get(_KEYS)) is None:
            return None
        pairs = [entry.strip().partition(":") for entry in text.split(",")]
        try:
            keys = {id: b64decode(key, validate=True) for id, colon, key in pairs if colon}
        except ValueError:
            keys = {}
        if len(keys) != len(pairs):
            raise UsageError(f"{_KEYS} must be ID:BASE64 pairs, each ID once, with commas between them")
        if (confirm_v1 := os.environ.get(_CONFIRM_V1, "0")) not in ("0", "1"):
            raise UsageError(f"{_CONFIRM_V1} must be 0 or 1")
        return cls(
            keys,
            current=pairs[0][0],
            trusted_unsigned=_listed("AGENTEXPERIENCE_TRUSTED_UNSIGNED"),
            reviewed=_listed("AGENTEXPERIENCE_REVIEWED"),
            confirm_v1=confirm_v1 == "1",
        )

    def knows(self, key_id: str) -> bool:
        return key_id in self._keys

    def holds(self, key: bytes) -> bool:
        return any(hmac.compare_digest(key, own) for own in self._keys.values())

    def sign(self, key_id: str, message: bytes) -> str:
        return b64encode(hmac.digest(self._keys[key_id], message, "sha256")).decode()

    def verifies(self, key_id: str, message: bytes, value: str) -> bool:
        return value.isascii() and hmac.compare_digest(self.sign(key_id, message), value)

    def __repr__(self) -> str:
        return f"<KeyRing of {len(self._keys)}, signing with {self.current!r}>"


def _ids(name: str, ids: Iterable[UUID | str]) -> frozenset[UUID]:
    if isinstance(ids, UUID | str):
        raise UsageError(f"{name} must be a list of record IDs, even for one record")
    return frozenset(map(as_id, ids))


def _listed(variable: str) -> list[UUID]:
    try:
        return [as_id(each) for each in os.environ.get(variable, "").replace(",", " ").split()]
    except UsageError:
        raise UsageError(f"{variable} must be record IDs, with commas between them") from None
