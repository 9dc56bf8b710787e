"""One invocation's dealings with its conversation's state."""

import threading
from collections.abc import Sequence
from hashlib import sha256
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.block import thread as rules
from agentexperience.core.block.eligibility import unshowable
from agentexperience.core.block.frame import Block, Overflow, frame_size, named, render
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.block.thread import Held, Holdings, Ledger, Stage
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.signing import vetted
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.record import codec
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.runs import Ending
from agentexperience.core.text import utf8_size

# Held from a load to its save and never across an await, so it serves tasks and OS threads alike.
_LOCK = threading.Lock()
_ENDINGS = {Ending.COMPLETED: rules.charged, Ending.FAILED: rules.discarded}


class Thread:
    """Every decision reads the host's dict afresh, since other invocations may share it."""

    def __init__(self, runtime: Runtime, access: Access, state: dict[str, Any]) -> None:
        self._runtime, self._access, self._state = runtime, access, state
        self._scope = sha256(msgspec.json.encode(access.scope.fields)).hexdigest()[:32]
        self._stage = new_id().hex
        self._pending = False
        self._offered: dict[UUID, Held] = {}
        self.invalid: frozenset[UUID] = frozenset()
        """The held records that were no longer valid when they were read again."""

    async def review(self) -> None:
        """Read the held records again, in one batch, or raise."""
        runtime, access = self._runtime, self._access
        with _LOCK:
            ledger = self._load()
        ids, lent = rules.watched(ledger, self._scope), rules.borrowed(ledger, self._scope)
        if not ids or not access.permitted:
            return
        current = await runtime.tasks.within(
            runtime.settings.timeouts.recall,
            borrowing.read(runtime, access, ids, borrowed=bool(lent)),
            "search",
        )
        now, policy = runtime.now(), runtime.settings.eligibility
        self.invalid = frozenset(
            id
            for id in ids
            if (noted := current.get(id)) is None
            or any(each.id == id and each.hidden_by(noted.permit) for each in lent)
            or unshowable(vetted(runtime, noted).record, policy, runtime.settings.block, now)
        )

    def holdings(self) -> Holdings:
        with _LOCK:
            return self._holdings(self._load())

    def exhausted(self) -> bool:
        """Tell whether no lesson could fit the conversation's budget any more."""
        settings = self._runtime.settings
        with _LOCK:
            deliveries, room = rules.remaining(self._load(), settings.thread)
        return not deliveries or room <= frame_size(settings.block)

    def write(self, ranked: Sequence[Ranked], policy: BlockPolicy, *, stage: bool = True) -> Block:
        """Render the notices that are owed and the lessons that are new, and stage them."""
        held = {each.record.id: self._held(each) for each in ranked}
        with _LOCK:
            ledger = self._load()
            have = self._holdings(ledger)
            repeats = [id for id, each in held.items() if have.cover(id, each.updated_at, int(each.lesson))]
            new = [each for each in ranked if each.record.id not in (*repeats, *self.invalid)]
            owed = [id for id in rules.watched(ledger, self._scope) if id in self.invalid]
            left = rules.remaining(ledger, self._runtime.settings.thread)
            block = render(new, policy, withdrawn=owed, budget=left)
            if owed and not block.withdrawn:
                raise UsageError("the block's max_bytes has no room for a withdrawal notice")
            if block.text and stage:
                self._add(ledger, block.text, [held[id] for id in block.shown], block.withdrawn)
        return replace(block, omitted=(*((id, "AlreadyDelivered") for id in repeats), *block.omitted))

    def refusal(self, ranked: Ranked) -> str | None:
        """Give the reason why a hint may not show this record, or note it for `hinted`."""
        held = self._offered[ranked.record.id] = self._held(ranked)
        with _LOCK:
            return self._refusal(self._load(), held, self._runtime.settings.hints.max_bytes)

    def hinted(self, id: UUID, text: str) -> str:
        """Stage a hint and return it as it is to be sent, or "" if another invocation came first."""
        if utf8_size(sourced := named(text, id)) <= self._runtime.settings.hints.max_bytes:
            text = sourced
        held = self._offered[id]
        try:
            with _LOCK:
                ledger = self._load()
                if self._refusal(ledger, held, utf8_size(text)):
                    return ""
                self._add(ledger, text, [held], ())
        except Exception as error:
            self._report(error)
            return ""
        return text

    def settle(self, ending: Ending) -> None:
        """Charge what was staged, or discard it. Whether a cancelled invocation sent it is unknown."""
        if not self._pending:
            return
        self._pending = False
        try:
            with _LOCK:
                self._save(_ENDINGS.get(ending, rules.doubted)(self._read(), self._stage))
        except Exception as error:
            self._report(error)

    def _report(self, error: Exception) -> None:
        self._runtime.report(Event(operation="thread", outcome="Failed", failed=True, reason=cause(error)))

    def _refusal(self, ledger: Ledger, held: Held, length: int) -> str | None:
        if self._holdings(ledger).cover(held.id, held.updated_at, int(held.lesson)):
            return "AlreadyDelivered"
        deliveries, room = rules.remaining(ledger, self._runtime.settings.thread)
        return None if deliveries and length <= room else Overflow.SESSION_BUDGET

    def _holdings(self, ledger: Ledger) -> Holdings:
        return rules.holdings(ledger, self._scope, self.invalid, fold=self._runtime.settings.selection.fold)

    def _held(self, ranked: Ranked) -> Held:
        record = ranked.record
        lesson = entry_for(record, ranked.note, (), self._runtime.settings.block).lesson
        held = Held(id=record.id, updated_at=record.updated_at, lesson=str(lesson), scope=self._scope)
        if (permit := ranked.permit) is None:
            return held
        return replace(held, lesson=str(~lesson), grant=permit.grant_id, disclosure=permit.disclosure)

    def _add(self, ledger: Ledger, text: str, shown: Sequence[Held], notices: tuple[UUID, ...]) -> None:
        stage = Stage(
            id=self._stage,
            at=self._runtime.now(),
            deliveries=len(shown),
            bytes=utf8_size(text),
            shown=tuple(shown),
            notices=notices,
        )
        self._save(rules.staged(ledger, stage))
        self._pending = True

    def _load(self) -> Ledger:
        return rules.aged(self._read(), self._runtime.now())

    def _read(self) -> Ledger:
        try:
            return codec.convert(self._state, Ledger)
        except FormatError:  # Its message may quote the host's data.
            raise UsageError(
                "the thread's state is invalid: pass a dict that began empty, unchanged"
            ) from None

    def _save(self, ledger: Ledger) -> None:
        self._state.update(codec.to_builtins(ledger))
