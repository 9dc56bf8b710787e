"""What a conversation's model has been shown, where earlier blocks stay in its context."""

from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Annotated, Literal
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import UsageError
from agentexperience.core.record.grants import Disclosure, Permit
from agentexperience.core.record.time import Duration, Instant

_STAGES = 8
_STAGE_AGE = Duration.of(timedelta(minutes=5))
_MOST_DELIVERIES = 200

type _Count = Annotated[int, msgspec.Meta(ge=0)]


class ThreadPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """How much one conversation may be sent in all."""

    max_deliveries: int = 32
    """Each lesson in a block is one delivery, and so is each hint."""
    max_bytes: int = 65536

    def __post_init__(self) -> None:
        if type(self.max_deliveries) is not int or not 1 <= self.max_deliveries <= _MOST_DELIVERIES:
            raise UsageError(f"a thread's max_deliveries must be a whole number from 1 to {_MOST_DELIVERIES}")
        if type(self.max_bytes) is not int or self.max_bytes < 1:
            raise UsageError("a thread's max_bytes must be a whole number, at least 1")


class _State(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Held(_State, frozen=True, kw_only=True):
    """A record that the model was shown."""

    id: UUID
    updated_at: Instant
    """Stands for its revision, which a search's candidates do not carry."""
    lesson: str
    """Equal for records with the same steps. It is text because not all JSON readers keep 64 bits."""
    scope: str
    """A digest of the scope in which it was read. In any other it is neither read again nor named."""
    unsure: str | None = None
    """The stage that carried it, while it is not known to have arrived."""
    grant: UUID | None = None
    disclosure: Disclosure | None = None
    """The level at which a borrowed record was shown."""

    def hidden_by(self, permit: Permit | None) -> bool:
        """Tell whether the grant through which it is read now hides what was shown."""
        if permit is None:
            return False
        if self.disclosure is Disclosure.APPROACH:
            return permit.disclosure is Disclosure.LESSON_ONLY
        return self.disclosure is Disclosure.ARGUMENTS and permit.grant_id != self.grant


class Stage(_State, frozen=True, kw_only=True):
    """What one invocation was handed, until it is known how that invocation ended."""

    id: str
    at: Instant
    deliveries: _Count = 0
    bytes: _Count = 0
    shown: tuple[Held, ...] = ()
    notices: tuple[UUID, ...] = ()


class Ledger(_State, frozen=True, kw_only=True):
    """One conversation's state. It holds counters, IDs and digests, and no content."""

    version: Literal[1] = 1
    deliveries: _Count = 0
    bytes: _Count = 0
    held: Annotated[tuple[Held, ...], msgspec.Meta(max_length=_MOST_DELIVERIES)] = ()
    stages: Annotated[tuple[Stage, ...], msgspec.Meta(max_length=_STAGES)] = ()


class Holdings(msgspec.Struct, frozen=True):
    """The lessons that must not be sent again."""

    updated_at: dict[UUID, int] = {}
    lessons: frozenset[str] = frozenset()

    def cover(self, id: UUID, updated_at: int, lesson: int) -> bool:
        return str(lesson) in self.lessons or self.updated_at.get(id, -1) >= updated_at


def watched(ledger: Ledger, scope: str) -> list[UUID]:
    """Return the scope's records that the model may hold, and that no notice is on its way for."""
    return list(dict.fromkeys(each.id for each in _standing(ledger, scope)))


def borrowed(ledger: Ledger, scope: str) -> list[Held]:
    return [each for each in _standing(ledger, scope) if each.grant]


def holdings(ledger: Ledger, scope: str, invalid: Collection[UUID], *, fold: bool) -> Holdings:
    """With `fold`, a held record stands for its copies and its later revisions: their steps are the same."""
    sure = [each for each in _standing(ledger, scope) if each.unsure is None and each.id not in invalid]
    return Holdings(
        {each.id: each.updated_at for each in sure},
        frozenset(each.lesson for each in sure if fold),
    )


def remaining(ledger: Ledger, policy: ThreadPolicy) -> tuple[int, int]:
    """Return the deliveries and the bytes that are left, counting what is staged as spent."""
    spent: tuple[Ledger | Stage, ...] = (ledger, *ledger.stages)
    return (
        max(policy.max_deliveries - sum(each.deliveries for each in spent), 0),
        max(policy.max_bytes - sum(each.bytes for each in spent), 0),
    )


def staged(ledger: Ledger, stage: Stage) -> Ledger:
    """Add what an invocation is being handed to whatever it was handed before."""
    earlier, ledger = _take(ledger, stage.id)
    if earlier is not None:
        stage = replace(
            stage,
            deliveries=earlier.deliveries + stage.deliveries,
            bytes=earlier.bytes + stage.bytes,
            shown=earlier.shown + stage.shown,
            notices=earlier.notices + stage.notices,
        )
    if len(ledger.stages) == _STAGES:
        ledger = doubted(ledger, ledger.stages[0].id)
    return replace(ledger, stages=(*ledger.stages, stage))


def charged(ledger: Ledger, stage_id: str) -> Ledger:
    """The stage arrived, even if it had been given up on: its lessons are held and its notices are given."""
    stage, ledger = _take(ledger, stage_id)
    held = tuple(replace(each, unsure=None) if each.unsure == stage_id else each for each in ledger.held)
    if stage is None:
        return replace(ledger, held=held)

    def valid(records: tuple[Held, ...]) -> tuple[Held, ...]:
        return tuple(each for each in records if each.id not in stage.notices)

    stages = tuple(replace(other, shown=valid(other.shown)) for other in ledger.stages)
    return _spend(replace(ledger, held=valid(held), stages=stages), stage, stage.shown)


def discarded(ledger: Ledger, stage_id: str) -> Ledger:
    """The stage never arrived, so it costs nothing and its notices are still owed."""
    return _take(ledger, stage_id)[1]


def doubted(ledger: Ledger, stage_id: str) -> Ledger:
    """The stage may have arrived: it is charged and watched, but all of it may be sent again."""
    stage, ledger = _take(ledger, stage_id)
    if stage is None:
        return ledger
    return _spend(ledger, stage, tuple(replace(each, unsure=stage_id) for each in stage.shown))


def aged(ledger: Ledger, now: Instant) -> Ledger:
    """Give up on the invocations that should have ended by now."""
    for stage in ledger.stages:
        if now - stage.at > _STAGE_AGE:
            ledger = doubted(ledger, stage.id)
    return ledger


def _standing(ledger: Ledger, scope: str) -> Iterator[Held]:
    noticed = {id for stage in ledger.stages for id in stage.notices}
    for each in (*ledger.held, *(each for stage in ledger.stages for each in stage.shown)):
        if each.scope == scope and each.id not in noticed:
            yield each


def _take(ledger: Ledger, stage_id: str) -> tuple[Stage | None, Ledger]:
    stage = next((stage for stage in ledger.stages if stage.id == stage_id), None)
    return stage, replace(ledger, stages=tuple(other for other in ledger.stages if other is not stage))


def _spend(ledger: Ledger, stage: Stage, shown: tuple[Held, ...]) -> Ledger:
    return replace(
        ledger,
        deliveries=ledger.deliveries + stage.deliveries,
        bytes=ledger.bytes + stage.bytes,
        held=tuple({(each.scope, each.id): each for each in (*ledger.held, *shown)}.values()),
    )
