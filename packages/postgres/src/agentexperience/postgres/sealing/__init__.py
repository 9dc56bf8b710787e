"""Crypto-shredding: a key for each record, held outside the database."""

from agentexperience.postgres.sealing.cipher import DataKey, KeyRef, SealError
from agentexperience.postgres.sealing.envelope import EnvelopeKeyStore, Rewrapped
from agentexperience.postgres.sealing.environment import keys_from_environment
from agentexperience.postgres.sealing.keks import Kek, KekRing, LocalKek, Wrapped
from agentexperience.postgres.sealing.keystore import KeyStore, NoKey
from agentexperience.postgres.sealing.postgres_keys import PostgresKeys
from agentexperience.postgres.sealing.repository import KeyRepository
from agentexperience.postgres.sealing.sqlite_keys import SqliteKeys

__all__ = [
    "DataKey",
    "EnvelopeKeyStore",
    "Kek",
    "KekRing",
    "KeyRef",
    "KeyRepository",
    "KeyStore",
    "LocalKek",
    "NoKey",
    "PostgresKeys",
    "Rewrapped",
    "SealError",
    "SqliteKeys",
    "Wrapped",
    "keys_from_environment",
]
