"""What core needs from a store and from its host.

Core validates and authorizes before it calls a store. A store matches the scope in its own
query, does each call in one transaction, and raises only `StoreError`.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol, TypeAlias
from uuid import UUID

import msgspec

from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.index import CandidateQuery, Entry, Found, Injection, Noted, Postings
from agentexperience.core.record.listed import Listed
from agentexperience.core.record.runs import CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record, Reflection, Status


class Access(msgspec.Struct, frozen=True):
    """A scope, and the authorization under which it is reached."""

    authorization: Authorization
    scope: Scope

    @property
    def permitted(self) -> bool:
        return self.authorization.permits(self.scope)


class Records(Protocol):
    async def insert(self, access: Access, entries: Sequence[Entry]) -> list[bool]:
        """Write each entry whose record ID is free, and say which were written."""

    async def promote(self, access: Access, entry: Entry) -> bool:
        """Take a record left as a `Candidate` to the entry's status, by its event; False if it moved on."""

    async def get(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        """Leave out a record that is missing or in another scope."""

    async def page(
        self, access: Access, *, statuses: Collection[Status], limit: int, only: UUID | None = None
    ) -> tuple[list[Listed], bool]:
        """Return the newest records, and whether injections are tracked."""


class Search(Protocol):
    """The wordings of a scope's eligible records each have a slot, and each term a bitmap of slots."""

    async def postings(self, access: Access, terms: Sequence[str]) -> Postings:
        """Read the terms' bitmaps and the index's state from one snapshot."""

    async def candidates(self, access: Access, query: CandidateQuery) -> Found:
        """Read the best record of each wording, and the index's state, from one snapshot."""


class Injections(Protocol):
    async def record_injection(self, access: Access, injection: Injection) -> bool:
        """Count one delivery for each record; False if this store tracks none."""


class Store(Records, Search, Injections, Protocol):
    async def migrate(self) -> None:
        """Bring the schema up to date."""

    async def close(self) -> None:
        """Release what the store opened itself."""


class Deny(msgspec.Struct, frozen=True):
    """A host's refusal. The reason is reported, so it should hold no content."""

    reason: str


Reflector: TypeAlias = Callable[[CapturedRun, Evaluation, Instant], MaybeAwaitable[Reflection]]
"""Writes the lesson of a verified run."""

Sanitizer: TypeAlias = Callable[[str], MaybeAwaitable[str]]
"""Rewrites each text of a run, after our own redaction. If it raises, nothing is stored."""

StorageDecision: TypeAlias = Callable[[CapturedRun, Evaluation], MaybeAwaitable[bool | Deny]]
"""Says whether a run may be stored. Only True permits."""

RiskPolicy: TypeAlias = Callable[[Record], MaybeAwaitable[bool | Deny]]
"""Says whether a record may be shown to a model. Only True permits."""
