"""Which runs are held out. The arm follows from the run's ID, so every worker and library agrees on it."""

import hashlib
import re
from uuid import UUID

from agentexperience.core.benefit.policy import HoldoutPolicy
from agentexperience.core.errors import UsageError
from agentexperience.core.record.trials import Arm

_PROVIDER_KEY = re.compile(r"[A-Za-z0-9._-]{1,100}")


def require_provider_key(key: object) -> str:
    if not isinstance(key, str) or not _PROVIDER_KEY.fullmatch(key):
        raise UsageError("a provider's key must be 1 to 100 characters from A-Z, a-z, 0-9 and ._-")
    return key


def fraction(run_id: UUID, salt: str) -> float:
    """Return where the run falls between 0 and 1."""
    digest = hashlib.sha256(run_id.bytes + salt.encode()).digest()
    return int.from_bytes(digest[:8]) / 2**64


def arm_of(run_id: UUID, policy: HoldoutPolicy, provider_key: str | None = None) -> Arm:
    """Return the run's arm: for our lessons or, independently, for the provider with that key."""
    salt = policy.salt if provider_key is None else f"{len(provider_key)}:{provider_key}/{policy.salt}"
    return Arm.HOLDOUT if policy.rate >= 1 or fraction(run_id, salt) < policy.rate else Arm.TREATMENT
