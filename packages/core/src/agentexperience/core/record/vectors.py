"""What a vector index is given, and what it gives back."""

from array import array
from collections.abc import Callable, Sequence
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.record.index import Candidate
from agentexperience.core.record.values import Record

type Vector = array[float]
"""32-bit floats. They need not be normalized, and may all be zero."""

BACKGROUND_SAMPLE = 1024


class Fallback(StrEnum):
    """Why a recall was answered from text alone."""

    NOT_CONFIGURED = "NotConfigured"
    PROVIDER_UNAVAILABLE = "ProviderUnavailable"
    MODEL_MISMATCH = "ModelMismatch"
    DIMENSION_MISMATCH = "DimensionMismatch"
    SEARCH_FAILED = "VectorSearchFailed"


class Embedding(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    revision: int
    """It is written only while the record is at this revision."""
    model_id: str
    content_hash: str
    vector: Vector


class Write(msgspec.Struct, frozen=True):
    outcome: str
    """`Written`, `Stale` or `Missing`."""
    revision: int = 0
    """The record's current one."""


class Indexable(msgspec.Struct, frozen=True, kw_only=True):
    """A record's text and standing, and what its stored vector was made from."""

    id: UUID
    revision: int
    eligible: bool
    """Whether its status lets it be recalled."""
    confidence: float
    task_id: str
    request: str | None
    lesson: str | None
    model_id: str | None = None
    dimension: int | None = None
    content_hash: str | None = None
    stored_as: Callable[[str], str] = str
    """Gives a content hash as this record's row holds it: keyed, if the record is sealed."""


class VectorQuery(msgspec.Struct, frozen=True, kw_only=True):
    model_id: str
    vector: Vector
    limit: int
    also: Sequence[UUID] = ()
    """Records whose cosine is wanted, however far they are."""
    skip_lessons: Sequence[int] = ()


class Neighbours(msgspec.Struct, frozen=True, kw_only=True):
    """A zero vector's cosine counts as 0."""

    nearest: Sequence[tuple[float, Candidate]] = ()
    """For each of the nearest eligible records, its cosine and the head of its wording."""
    cosines: dict[UUID, float] = {}
    """Those of `also` that have a vector of this model and width."""
    background: float = 0.0
    """The mean cosine to the scope's newest `BACKGROUND_SAMPLE` vectors."""
    sampled: int = 0
    mismatch: Fallback | None = None
    """Set if the scope has vectors, and none is of this model and width."""


class Similar(msgspec.Struct, frozen=True):
    """The answer of the contract's vector search: whole records, each with its cosine distance."""

    records: Sequence[tuple[Record, float]] = ()
    mismatch: Fallback | None = None
