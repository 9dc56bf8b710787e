"""The IDs of the evidence that a run gives about a record it was shown."""

from uuid import UUID

from agentexperience.core.identity import Scope
from agentexperience.core.record.ids import _NAMESPACE, scope_bytes, uuid8


def reuse_ids(run_id: UUID, scope: Scope, experience_id: UUID, *, supporting: bool) -> tuple[UUID, UUID]:
    """Derive the evidence's ID and its event's, so that submitting it again writes nothing new."""
    run = _NAMESPACE + run_id.bytes
    subject = scope_bytes(scope) + experience_id.bytes + bytes([not supporting])
    return uuid8(run + b"\x04" + subject), uuid8(run + b"\x05" + subject)
