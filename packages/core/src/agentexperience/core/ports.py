"""What core needs from a store and from its host.

Core validates and authorizes before it calls a store. A store matches the scope in its own
query, does each call in one transaction, and raises only `StoreError`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable
from uuid import UUID

import msgspec

from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.erasure import Purge, Selection
from agentexperience.core.record.feedback import Filing, StoredFeedback
from agentexperience.core.record.grant_results import DecideGrant, GrantQuery, GrantResult
from agentexperience.core.record.grants import Grant, GrantAccess, GrantEvent
from agentexperience.core.record.index import (
    CandidateQuery,
    ContractSearch,
    Entry,
    Found,
    History,
    Injection,
    Noted,
    Postings,
)
from agentexperience.core.record.ledger import Commit, Facts, Kin, Logged, Rules, Standing, Transition
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.open_runs import KeyedRun
from agentexperience.core.record.recurring import FailureTally, Rank
from agentexperience.core.record.runs import CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Assignment, AssignmentRow, Ended, Tallies
from agentexperience.core.record.values import Record, Reflection, Status
from agentexperience.core.record.vectors import Embedding, Indexable, Neighbours, Similar, VectorQuery, Write
from agentexperience.core.record.weighing import Applied, Proposal, Weighed
from agentexperience.core.text import is_blank


class Access(msgspec.Struct, frozen=True):
    """A scope, and the authorization under which it is reached."""

    authorization: Authorization
    scope: Scope
    transaction: Any = None
    """The host's connection, if the work belongs in the transaction that is open on it."""

    @property
    def actor(self) -> str | None:
        principal = self.authorization.principal
        return None if is_blank(principal) else principal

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

    async def reach(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        """Do as `get` does, and also read what live grants lend to the scope, each with its permit."""

    @property
    def exact_scope_only(self) -> bool:
        """Whether the store has found that it cannot read the grants."""

    async def page(
        self,
        access: Access,
        *,
        statuses: Collection[Status],
        limit: int,
        task_id: str | None = None,
        after: Position | None = None,
        only: UUID | None = None,
        search: str | None = None,
    ) -> tuple[list[Listed], bool]:
        """Return the next records, fewer than `limit` only at the end, and whether injections are tracked."""

    async def failures(self, access: Access, after: Rank, limit: int) -> list[FailureTally] | None:
        """Return the next tallies in the order of their ranks; None if this store keeps none."""


class Search(Protocol):
    """The wordings of a scope's eligible records each have a slot, and each term a bitmap of slots."""

    async def postings(self, access: Access, terms: Sequence[str]) -> Postings | None:
        """Read the terms' bitmaps and the index's state from one snapshot; None if there is no index."""

    async def candidates(self, access: Access, query: CandidateQuery) -> Found:
        """Read the best record of each wording, and the index's state, from one snapshot."""


class ContractSearcher(Protocol):
    """What a store that may have no index offers in its place."""

    async def search_text(self, access: Access, query: ContractSearch) -> list[tuple[Record, float]]:
        """Return the matching records, best first, each with its share of the terms."""


@runtime_checkable
class CopySource(Protocol):
    async def scopes(self) -> list[Scope]: ...

    async def archive(self, scope: Scope, after: Record | None, limit: int) -> tuple[list[Noted], History]:
        """Return the next records, oldest first, with the rows beside them."""


@runtime_checkable
class CopyTarget(Protocol):
    async def restore(self, access: Access, entries: Sequence[Entry], history: History) -> list[bool]:
        """Do as `insert` does, and write the history of what was new in the same transaction."""


class Injections(Protocol):
    async def record_injection(self, access: Access, injection: Injection) -> bool:
        """Count one delivery for each record; False if this store tracks none."""


class KeyedRuns(Protocol):
    async def read_run(self, access: Access, key: str) -> KeyedRun | None: ...

    async def swap_run(
        self, access: Access, run: KeyedRun, entry: Entry | None = None, ended: Ended | None = None
    ) -> bool:
        """Write the row, with the run's entry and its end, only if the stored row is the version before."""

    async def open_runs(
        self, access: Access, *, due: Instant | None, after: str, limit: int
    ) -> list[KeyedRun]:
        """List runs that are not finalized, by key; with `due`, those whose deadline is no later."""


class Ledger(Protocol):
    async def commit(self, access: Access, events: Sequence[Transition], rules: Rules) -> list[Commit]:
        """Lock the records, then read each event's facts, ask the rules, and write it if they say so.

        The text index follows in the same transaction, and a record that is withdrawn loses its vector.
        """

    async def facts(self, access: Access, id: UUID, replacement: UUID | None) -> Facts: ...

    async def history(
        self, access: Access, id: UUID, after: int, limit: int
    ) -> tuple[Standing | None, list[Logged]]:
        """Read a record's standing, and its events past the revision `after`, from one snapshot."""

    async def kin(self, access: Access, id: UUID, after: UUID, limit: int) -> list[Kin]:
        """List in ID order the eligible records of this one's lesson."""

    async def weigh(self, access: Access, proposal: Proposal, rules: Rules) -> Applied:
        """Lock the record, read the facts, ask the proposal, and write its row, with its event if any."""

    async def evidence(
        self, access: Access, id: UUID, after: UUID | None, limit: int
    ) -> tuple[Standing | None, list[Weighed]]:
        """Read a record's standing, and its evidence past the row `after`, from one snapshot."""


class FeedbackLedger(Protocol):
    async def file(self, access: Access, submission: StoredFeedback, now: Instant) -> Filing:
        """Write a submission with its exposures, unless any scope has one with its ID."""

    async def read(self, access: Access, id: UUID) -> StoredFeedback | None: ...


class Trials(Protocol):
    """The holdout's runs. Each write may be repeated. False or None means that the tables are missing."""

    async def assign(self, access: Access, assignment: Assignment) -> bool:
        """Write the contract's rows and our own. A run's first arm is kept."""

    async def end(self, access: Access, ended: Ended) -> bool:
        """Write a run's outcome and usage, whether or not its assignment has arrived."""

    async def refute(self, access: Access, run_id: UUID) -> None: ...

    async def tallies(
        self,
        access: Access,
        *,
        now: Instant,
        since: Instant | None = None,
        by_model: bool = False,
        provider: str | None = None,
    ) -> Tallies | None:
        """Sum up, from one snapshot, the runs that were assigned from `since` on."""

    async def rows(
        self,
        access: Access,
        *,
        after: AssignmentRow | None,
        limit: int,
        since: Instant | None = None,
        provider: str | None = None,
    ) -> list[AssignmentRow] | None:
        """Page the contract's rows by run and record. A provider's rows have the record ID of zeros."""

    async def read_view(self, access: Access) -> str | None:
        """Return what `write_view` last kept for the scope."""

    async def write_view(self, access: Access, text: str) -> None: ...


class Erasures(Protocol):
    async def erase(self, access: Access, id: UUID, expected: int | None, at: Instant) -> tuple[Purge, int]:
        """Leave a tombstone and nothing else of a record or its run. Return its revision too."""

    async def erase_runs(self, access: Access, selection: Selection, at: Instant) -> int:
        """Remove keyed and holdout runs. A subject's runs that began by `at` can write nothing afterwards."""

    async def due(self, access: Access, selection: Selection, limit: int) -> list[tuple[Scope, UUID]]:
        """List the selected live records; those that are selected by age, oldest first."""

    async def count(self, access: Access, selection: Selection) -> tuple[int, int]:
        """Count the selected records and runs."""

    async def scrub(self, *, now: bool = True) -> bool:
        """Say whether the store's own files are rid of erased bytes, with `now` after removing them."""


class GrantLedger(Protocol):
    """The grants on a scope's records, and the log of what they delivered."""

    async def now(self, access: Access) -> Instant:
        """Read the database's clock."""

    async def change(
        self, access: Access, grant_id: UUID, record_id: UUID | None, decide: DecideGrant
    ) -> GrantResult:
        """Lock the record and the grant, ask `decide`, and write. A taken grant is a `Conflict`."""

    async def read(self, access: Access, grant_id: UUID) -> tuple[Grant | None, tuple[GrantEvent, ...]]: ...

    async def grants(self, access: Access, query: GrantQuery) -> Sequence[Grant]: ...

    async def expired(self, access: Access, now: Instant) -> int:
        """Count the grants that have expired both by `now` and by the database's clock."""

    async def purge(self, access: Access, now: Instant, limit: int) -> tuple[int, bool]:
        """Remove such grants, and return their number and whether more remain."""

    async def log(self, access: Access, rows: Sequence[GrantAccess]) -> None:
        """Write the rows of one read, whose recipient is the caller."""

    async def accesses(self, access: Access, query: GrantQuery) -> Sequence[GrantAccess]: ...

    async def old_accesses(self, access: Access, cutoff: Instant, subtree: bool) -> int: ...

    async def purge_accesses(
        self, access: Access, cutoff: Instant, subtree: bool, limit: int
    ) -> tuple[int, bool]: ...


class Store(Records, Search, Injections, KeyedRuns, Protocol):
    @property
    def grants(self) -> GrantLedger: ...

    @property
    def trials(self) -> Trials: ...

    @property
    def retention(self) -> Erasures: ...

    @property
    def ledger(self) -> Ledger: ...

    @property
    def feedback(self) -> FeedbackLedger: ...

    async def migrate(self, **options: Any) -> list[str]:
        """Bring the schema up to date, and name the scripts that this applied."""

    async def close(self) -> None:
        """Release what the store opened itself."""


class Embedder(Protocol):
    """Turns texts into vectors. If it also has `async load()`, entering a `Memory` awaits that."""

    @property
    def model_id(self) -> str: ...

    @property
    def dimension(self) -> int: ...

    async def embed(self, texts: list[str], /) -> Iterable[Iterable[float]]: ...


class VectorIndex(Protocol):
    """A store's vectors, at most one for each record."""

    async def write(self, access: Access, embeddings: Sequence[Embedding]) -> list[Write]: ...

    async def remove(self, access: Access, ids: Sequence[UUID]) -> int: ...

    def forget(self, scopes: Collection[Scope]) -> None:
        """Drop what this process holds of these scopes' vectors."""

    async def indexable(
        self, access: Access, *, after: UUID | None, limit: int, ids: Sequence[UUID] | None = None
    ) -> list[Indexable]:
        """List in ID order the scope's records of an eligible status, or those of `ids` whatever theirs."""

    async def nearest(self, access: Access, query: VectorQuery) -> Neighbours | None:
        """Return None where the store has no text index to describe candidates with."""

    async def search(self, access: Access, query: VectorQuery, eligible: ContractSearch) -> Similar:
        """Search as the contract does, among the records that the filters of `eligible` admit."""


class Deny(msgspec.Struct, frozen=True):
    """A host's refusal. The reason is reported, so it should hold no content."""

    reason: str


type Reflector = Callable[[CapturedRun, Evaluation, Instant], MaybeAwaitable[Reflection]]
"""Writes the lesson of a verified run."""

type Sanitizer = Callable[[str], MaybeAwaitable[str]]
"""Rewrites each text of a run, after our own redaction. If it raises, nothing is stored."""

type StorageDecision = Callable[[CapturedRun, Evaluation], MaybeAwaitable[bool | Deny]]
"""Says whether a run may be stored. Only True permits."""

type RiskPolicy = Callable[..., MaybeAwaitable[bool | Deny]]
"""Says whether the record that it is given may be shown to a model. Only True permits.

A parameter named `permit` gets a borrowed record's `Permit`, and None for the scope's own.
"""
