"""Checking what a store returned against the key ring, before any of it is believed."""

from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.record.index import Noted
from agentexperience.core.record.listed import Listed
from agentexperience.core.signing.signatures import Fault, examine

_REASONS = {
    Fault.UNKNOWN_KEY: "record {} is signed with a key that the ring does not hold",
    Fault.INVALID: "record {} does not match its signature",
    Fault.INVALID_NOTE: "the note of record {} does not match its signature, and is ignored",
}


def vetted[Row: (Noted, Listed)](runtime: Runtime, row: Row) -> Row:
    """Set the record's `trust`, and drop a note that no signature confirms."""
    if runtime.signing is None:
        return row
    record = row.record
    trust, note, fault = examine(runtime.signing, record, row.note)
    if fault is not None:
        runtime.report(
            Event(
                operation="verify_signature",
                outcome=fault,
                failed=True,
                reason=_REASONS[fault].format(record.id),
                experience_ids=(record.id,),
            )
        )
    return replace(row, record=replace(record, trust=trust), note=note)


def vetted_by_id(runtime: Runtime, found: dict[UUID, Noted]) -> dict[UUID, Noted]:
    return found if runtime.signing is None else {id: vetted(runtime, each) for id, each in found.items()}
