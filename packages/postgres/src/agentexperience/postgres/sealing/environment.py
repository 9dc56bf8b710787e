"""A key store described by environment variables, as the command reads them."""

import base64
import os
import pkgutil
import re

from agentexperience.core.errors import UsageError
from agentexperience.postgres.sealing.cipher import KEY_BYTES
from agentexperience.postgres.sealing.envelope import EnvelopeKeyStore
from agentexperience.postgres.sealing.keks import Kek, KekRing, LocalKek
from agentexperience.postgres.sealing.postgres_keys import PostgresKeys
from agentexperience.postgres.sealing.sqlite_keys import SqliteKeys

_KEYS = "AGENTEXPERIENCE_KEYS"
_KEK = "AGENTEXPERIENCE_KEK"
_KEK_FROM = "AGENTEXPERIENCE_KEK_FROM"
_URL = re.compile(r"(?i)postgres(?:ql)?(?:\+asyncpg)?://")
_MISWRITTEN_URL = re.compile(r"(?i)://|(?:^|[\s;])(?:host|dbname|password)\s*=|^\W*postgres(?:ql)?:")


def keys_from_environment(*, create: bool = False) -> EnvelopeKeyStore:
    """Build the key store without opening it. A missing repository is an error unless `create` is set."""
    where, local, imported = (os.environ.get(name, "").strip() for name in (_KEYS, _KEK, _KEK_FROM))
    if not where:
        raise UsageError(f"set {_KEYS} to the key file's path or the key database's URL")
    if bool(local) == bool(imported):
        raise UsageError(f"set exactly one of {_KEK} (ID:BASE64) and {_KEK_FROM} (module:attribute)")
    kek = KekRing(*map(_local, local.split(","))) if local else _imported(imported)
    if _URL.match(where):
        return EnvelopeKeyStore(PostgresKeys(where, create=create), kek)
    if _MISWRITTEN_URL.search(where):  # Taken as a path, it would put a password in a name.
        raise UsageError(f"{_KEYS} must be a path or postgresql://user:password@host/name")
    return EnvelopeKeyStore(SqliteKeys(where, create=create), kek)


def _local(entry: str) -> LocalKek:
    id, _, encoded = entry.strip().rpartition(":")
    try:
        key = base64.b64decode(encoded, validate=True)
    except ValueError:
        key = b""
    if not id or len(key) != KEY_BYTES:
        raise UsageError(f"{_KEK} must be ID:BASE64 of {KEY_BYTES} bytes; older KEKs follow, after commas")
    return LocalKek(id, key)


def _imported(name: str) -> Kek | KekRing:
    try:
        kek: Kek | KekRing = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:  # The text may be a KEK set by mistake.
        raise UsageError(
            f"{_KEK_FROM} must name an importable Kek or KekRing as module:attribute ({type(error).__name__})"
        ) from None
    return kek
