"""A trial of memory on the host's own agent: learn on some tasks, then run the rest with it and without."""

import random
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, runtime_checkable
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.benefit.trial_result import TrialResult, TrialRun, summed_up
from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.runtime import cause
from agentexperience.core.identity import Identity, Scope, require_name
from agentexperience.core.memory import Memory
from agentexperience.core.ports import Deny, StorageDecision
from agentexperience.core.record.runs import CapturedRun, Ending, Evaluation
from agentexperience.core.record.values import Verification
from agentexperience.core.run import Run
from agentexperience.core.settings import Settings
from agentexperience.core.text import is_blank
from agentexperience.core.verify.verifiers import AnyVerifier

_LEARNED = Identity(principal="trial", scope=Scope("trial", "trial", "learned"))
_EMPTY = Identity(principal="trial", scope=Scope("trial", "trial", "empty"))
_VERIFIER_SECONDS = 600.0


@runtime_checkable
class Player(Protocol):
    """A framework's agent, as its adapter hands it to a trial."""

    async def play(self, task: str, run: Run, memory: Memory, identity: Identity) -> None:
        """Start `run`, work on the task and finish it. A run left unfinished counts as cancelled."""


type TrialAgent = Player | Callable[[str, Run], MaybeAwaitable[object]]


async def run_trial(
    tasks: Iterable[str],
    agent: TrialAgent,
    *,
    verify: AnyVerifier,
    learn: float = 0.5,
    seed: int = 0,
    task_id: str = "trial",
    **options: Any,
) -> TrialResult:
    """Learn on the share `learn` of `tasks`, and run each of the others with memory and without.

    `agent(task, run)` gets a started run, and returns its answer. `options` are those of `Memory`, whose
    database here is a temporary file. Runs are made one at a time.
    """
    requests = _requests(tasks)
    require_name("task_id", task_id)
    if not (isinstance(agent, Player) or callable(agent)):
        raise UsageError("agent must be a function of (task, run), or agentexperience.maf.in_trial(agent)")
    if not callable(verify):
        raise UsageError('verify must be a verifier, such as tool_succeeded("test")')
    if taken := sorted(options.keys() & {"database", "holdout", "create"}):
        raise UsageError(f"a trial has its own database and arms, so it takes no {taken[0]}")
    learning, held_out = split(len(requests), learn, seed)

    settings: Settings = options.pop("settings", None) or Settings()
    # No user is waiting, and a verifier that was cut short would count as a failure.
    timeouts = replace(settings.timeouts, finalize=max(settings.timeouts.finalize, _VERIFIER_SECONDS))
    runner = _Runner(requests, agent, verify, task_id, options.pop("may_store", None))
    options |= {"settings": replace(settings, timeouts=timeouts), "holdout": 0, "may_store": runner.may_store}
    arms: dict[bool, list[TrialRun]] = {True: [], False: []}
    with TemporaryDirectory(prefix="agentexperience-trial-") as folder:
        database = Path(folder, "trial.db")
        async with Memory(database, **options) as memory:  # Closing awaits embeddings and reflections.
            learned = [await runner.run(memory, task, recall=True) for task in learning]
        runner.learning = False
        async with Memory(database, **options) as memory:
            for place, task in enumerate(held_out):
                for recall in (True, False) if (place + seed) % 2 else (False, True):
                    arms[recall].append(await runner.run(memory, task, recall=recall))
    return summed_up(learned, arms[True], arms[False])


def split(count: int, learn: float, seed: int) -> tuple[list[int], list[int]]:
    """Shuffle the tasks' indexes into those to learn on and those to hold out, at least one of each."""
    if not isinstance(learn, int | float) or not 0 < learn < 1:
        raise UsageError("learn is the share of tasks to learn on: more than 0 and less than 1")
    if not isinstance(seed, int):
        raise UsageError("seed must be a whole number")
    order = random.Random(seed).sample(range(count), count)
    cut = min(max(round(count * learn), 1), count - 1)
    return order[:cut], order[cut:]


def _requests(tasks: Iterable[str]) -> list[str]:
    requests = [] if isinstance(tasks, str) else list(tasks)
    if len(requests) < 2:
        raise UsageError("a trial needs a list of at least two tasks")
    for index, request in enumerate(requests):
        if not isinstance(request, str) or is_blank(request):
            raise UsageError(f"task {index} must be a request: text that is not blank")
    return requests


class _Runner:
    def __init__(
        self,
        requests: list[str],
        agent: TrialAgent,
        verify: AnyVerifier,
        task_id: str,
        may_store: StorageDecision | None,
    ) -> None:
        self._requests, self._agent, self._verify = requests, agent, verify
        self._task_id, self._hosts_decision = task_id, may_store
        self._verified: set[UUID] = set()
        self.learning = True

    async def may_store(self, run: CapturedRun, evaluation: Evaluation, /) -> bool | Deny:
        """Note the verdict. Held-out runs are never stored, so none can learn from another."""
        if evaluation.outcome.status is Verification.VERIFIED:
            if run.ending is not Ending.COMPLETED:
                return Deny("the agent did not finish")
            self._verified.add(run.id)
        if not self.learning:
            return Deny("the task is held out")
        return self._hosts_decision is None or await call(self._hosts_decision, run, evaluation)

    async def run(self, memory: Memory, task: int, *, recall: bool) -> TrialRun:
        request, identity = self._requests[task], _LEARNED if recall else _EMPTY
        run = memory.acting_as(identity).run(self._task_id, task=request, verify=self._verify, recall=recall)
        error = None
        try:
            if isinstance(self._agent, Player):
                await self._agent.play(request, run, memory, identity)
            else:
                async with run:
                    await run.finish(result=await call(self._agent, request, run))
        except Exception as raised:
            error = f"the agent raised {cause(raised)}"
        ended = await run.finish(Ending.CANCELLED)  # Only a run's first ending counts.
        verified = error is None and run.id in self._verified
        if error is None and ended.failed:
            error = f"finalizing failed at {ended.stage}: {ended.reason}"
        calls = run.calls
        return TrialRun(
            task=task,
            verified=verified,
            failed_calls=sum(each.error is not None for each in calls),
            tool_calls=len(calls),
            tokens=run.tokens,
            got_lesson=bool(run.shown),
            error=error,
        )
