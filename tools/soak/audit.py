"""Comparing the ledger with what the store holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from uuid import UUID

import msgspec

from agentexperience.core import Memory
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import from_json
from agentexperience.core.record.listed import Position
from agentexperience.core.record.open_runs import Turns
from agentexperience.core.record.runs import Call
from agentexperience.core.record.values import Status, ToolCall
from tools.soak.ledger import Began, Ended, Entry, Faulted, Killed, Told, Weighed, ticket_of
from tools.soak.plan import Plan, account, identity

FEWEST_RUNS_TO_WEIGH = 5000
_MOST_GROWTH = 0.05
_PAGE = 500
_ACKNOWLEDGED = ("Validated", "Open")


class Held(msgspec.Struct, frozen=True):
    """A record, or an open run, as the store has it."""

    id: UUID | None
    tenant: int
    steps: tuple[str, ...]
    accounts: frozenset[str]


async def holdings(url: str, plan: Plan) -> list[Held]:
    found = []
    async with Memory(url) as memory:
        for tenant in range(plan.tenants):
            access = Access(identity(tenant).authority, identity(tenant).scope)
            after, key = None, ""
            while rows := (await memory.store.page(access, statuses=tuple(Status), limit=_PAGE, after=after))[
                0
            ]:
                for record in (row.record for row in rows):
                    calls = [call for attempt in record.payload.attempts for call in attempt.tool_calls]
                    found.append(_held(record.id, tenant, calls))
                after = Position(record.created_at, record.id)
            while runs := await memory.store.open_runs(access, due=None, after=key, limit=_PAGE):
                found += (_held(None, tenant, from_json(run.state or "", Turns).calls) for run in runs)
                key = runs[-1].key
    return found


def _held(id: UUID | None, tenant: int, calls: Sequence[Call | ToolCall]) -> Held:
    steps = tuple(call.arguments["step"] for call in calls)
    return Held(id, tenant, steps, frozenset(call.arguments["account"] for call in calls))


class Audit:
    """Each check yields what it finds wrong."""

    def __init__(self, plan: Plan, entries: Iterable[Entry], held: Sequence[Held]) -> None:
        self._plan, self._held = plan, held
        self.began: dict[str, Began] = {}
        self.ended: dict[str, Ended] = {}
        self.told: list[Told] = []
        self.faults: list[Faulted] = []
        self._killed: set[int] = set()
        self._weights: dict[int, list[Weighed]] = defaultdict(list)
        for entry in entries:
            match entry:
                case Began():
                    self.began[entry.call] = entry
                case Ended():
                    self.ended[entry.call] = entry
                case Told():
                    self.told.append(entry)
                case Faulted():
                    self.faults.append(entry)
                case Killed():
                    self._killed.add(entry.pid)
                case Weighed():
                    self._weights[entry.pid].append(entry)
        self._steps = Counter(step for each in held for step in each.steps)
        self._owners = {each.id: each.tenant for each in held if each.id}
        self._recorded = {ticket_of(step) for each in held if each.id for step in each.steps}
        self._writes = [each for each in self.told if each.operation in ("finalize", "settle")]

    def findings(self) -> dict[str, list[str]]:
        checks = {
            "no call failed": self._failed,
            "no call stalled": self._stalled,
            "nothing acknowledged was lost": self._lost,
            "nothing was doubled": self._doubled,
            "nothing crossed a scope": self._crossed,
            "every lost write was reported": self._unreported,
            "memory worked again after each fault": self._unrecovered,
            "every fault and feature took part": self._idle,
        }
        if self.weights():
            checks["process memory was flat"] = self._grown
        return {name: list(check()) for name, check in checks.items()}

    def missing(self) -> list[str]:
        """Return the calls that ended, and whose steps or verdict the store lacks."""
        return [
            name
            for name, call in self.began.items()
            if name in self.ended
            and (not self._has_steps(call) or (call.decides and ticket_of(name) not in self._recorded))
        ]

    def weights(self) -> dict[int, tuple[float, float]]:
        """Return each long-lived worker's median bytes in the second and in the last quarter of its runs."""
        weights = {}
        for pid, samples in self._weights.items():
            if samples[-1].runs >= FEWEST_RUNS_TO_WEIGH:
                sizes, quarter = [each.resident for each in samples], len(samples) // 4
                weights[pid] = median(sizes[quarter : 2 * quarter]), median(sizes[-quarter:])
        return weights

    def processor_seconds_a_run(self) -> float:
        last = [samples[-1] for samples in self._weights.values()]
        return sum(each.processor for each in last) / max(sum(each.runs for each in last), 1)

    def _has_steps(self, call: Began) -> bool:
        return all(f"{call.call}/{number}" in self._steps for number in range(call.steps))

    def _failed(self) -> Iterator[str]:
        for name, call in self.began.items():
            if name not in self.ended and call.pid not in self._killed:
                yield f"{name} never ended"
        yield from (f"{name}: {call.error}" for name, call in self.ended.items() if call.error)

    def _stalled(self) -> Iterator[str]:
        for name, call in self.ended.items():
            if call.overrun > self._plan.slack:
                yield f"{name} waited {call.overrun:.1f} s past its timeouts"

    def _lost(self) -> Iterator[str]:
        for told in self._writes:
            if not self._owners.keys() >= set(told.ids):
                yield f"the record of {told.call} is not stored"
            elif told.outcome in _ACKNOWLEDGED and not self._has_steps(self.began[told.call or ""]):
                yield f"the steps of {told.call} are not stored"

    def _doubled(self) -> Iterator[str]:
        yield from (f"{step} is stored {times} times" for step, times in self._steps.items() if times > 1)
        homes = Counter(ticket for each in self._held for ticket in set(map(ticket_of, each.steps)))
        yield from (f"{ticket} is stored as {times} runs" for ticket, times in homes.items() if times > 1)

    def _crossed(self) -> Iterator[str]:
        for each in self._held:
            if each.accounts - {account(each.tenant)}:
                yield f"{each.steps[0]} is stored for {account(each.tenant)}"
        for name, call in self.ended.items():
            if others := set(call.accounts) - {account(self.began[name].tenant)}:
                yield f"the model of {name} was sent text of {', '.join(others)}"
        for told in self.told:
            if told.operation in ("inject", "recall"):
                tenant = self.began[told.call or ""].tenant
                yield from (
                    f"{told.call} was given {id}" for id in told.ids if self._owners.get(id) != tenant
                )

    def _unreported(self) -> Iterator[str]:
        reported = {told.call for told in self._writes if told.failed or told.outcome == "RunNotFound"}
        for name in self.missing():
            # A run that was settled without its only turn has a record, but no step to know it by.
            settled_empty = not self.began[name].steps and f"{ticket_of(name)}/0" in reported
            if name not in reported and not settled_empty:
                yield f"{name} was lost in silence"

    def _unrecovered(self) -> Iterator[str]:
        yield from (each.fault for each in self.faults if each.recovery is None)

    def _idle(self) -> Iterator[str]:
        yield from (
            f"{each.fault}: not felt, or a call outlasted it" for each in self.faults if not each.felt
        )
        seen = {each.outcome for each in self.told}
        for outcome in ("Validated", "Open", "Injected", "Withheld", "Hinted", "Indexed"):
            if outcome not in seen:
                yield f"no outcome was {outcome}"
        if not any(call.accounts for call in self.ended.values()):
            yield "no model was sent a tenant's text"

    def _grown(self) -> Iterator[str]:
        for pid, (early, late) in self.weights().items():
            if late > early * (1 + _MOST_GROWTH):
                yield f"worker {pid} grew from {early / 2**20:.0f} to {late / 2**20:.0f} MiB"
