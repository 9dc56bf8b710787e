"""Crypto-shredding: a key for each record, held outside the database."""

from agentexperience.postgres.sealing.cipher import DataKey, KeyRef, SealError
from agentexperience.postgres.sealing.keystore import KeyStore, NoKey

__all__ = ["DataKey", "KeyRef", "KeyStore", "NoKey", "SealError"]
