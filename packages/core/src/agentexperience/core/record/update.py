"""What one piece of evidence does to a record's score and counters."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace


class Kind(StrEnum):
    SUPPORTING = "Supporting"
    CONTRADICTING = "Contradicting"


class Source(StrEnum):
    MACHINE = "Machine"
    HUMAN = "Human"


class Admission(StrEnum):
    VERIFIED = "Verified"
    HOST_TRUSTED = "HostTrusted"


class Update(msgspec.Struct, frozen=True, kw_only=True):
    """The fields have the names and the order of the ledger's columns."""

    evidence_id: UUID
    kind: Kind
    source: Source
    run_id: UUID
    verification_round_id: UUID | None
    reviewer_identity: str | None
    rule_version: str
    prior_reuse_confidence: float
    new_reuse_confidence: float
    prior_supporting_validations: int
    new_supporting_validations: int
    prior_contradictions: int
    new_contradictions: int
    detail: str | None
    assessment_id: UUID | None
    admission: Admission | None

    @property
    def counted(self) -> bool:
        return (
            self.new_supporting_validations != self.prior_supporting_validations
            or self.new_contradictions != self.prior_contradictions
        )

    @property
    def key(self) -> str:
        """What two submissions of one observation have in common."""
        if self.source == Source.MACHINE:
            return f"machine:{self.run_id}:{self.verification_round_id}"
        return f"human:{self.reviewer_identity}:{self.run_id}"

    def uncounted(self) -> Update:
        return replace(
            self,
            new_reuse_confidence=self.prior_reuse_confidence,
            new_supporting_validations=self.prior_supporting_validations,
            new_contradictions=self.prior_contradictions,
        )


def update_cells(update: Update | None) -> dict[str, Any]:
    """Give the columns by name and in order, with IDs as text. Without an update they are all None."""
    return dict.fromkeys(Update.__struct_fields__) | (msgspec.to_builtins(update) if update else {})


def update_from(cells: Sequence[Any]) -> Update:
    plain = (str(cell) if isinstance(cell, UUID) else cell for cell in cells)
    return msgspec.convert(dict(zip(Update.__struct_fields__, plain, strict=True)), Update)
