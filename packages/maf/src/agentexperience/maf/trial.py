"""An Agent Framework agent in a trial."""

from collections.abc import Callable
from copy import copy
from typing import Any

from agent_framework import AgentContext, BaseAgent

from agentexperience.core import Identity, Memory, Run
from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.trial import Player
from agentexperience.maf.invocation import Invocation
from agentexperience.maf.wiring import Capture, Provider, attach, wirable


def in_trial(agent: BaseAgent | Callable[[str], MaybeAwaitable[BaseAgent]]) -> Player:
    """Return what `run_trial` takes, for an agent or for a function that builds one for each run of a task.

    The trial runs a copy, without any memory that the agent is wired to.
    """
    if not callable(agent):
        _unwired(agent)
    return _Player(agent)


class _Player:
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    async def play(self, task: str, run: Run, memory: Memory, identity: Identity) -> None:
        agent = _unwired(await call(self._agent, task) if callable(self._agent) else self._agent)
        attach(agent, _CaptureOf(run, memory, identity))
        await agent.run(task, session=agent.create_session())


class _CaptureOf(Capture):
    """Feeds the trial's run, in place of opening one."""

    def __init__(self, run: Run, memory: Memory, identity: Identity) -> None:
        super().__init__(memory, {}, None, {}, "user")
        self._run, self._identity = run, identity

    async def _open(self, context: AgentContext) -> Invocation:
        return self._invocation(context, self._run, self._identity, keyed=False)


def _unwired(agent: Any) -> Any:
    twin = copy(agent)
    if isinstance(agent, BaseAgent):
        twin.middleware = [each for each in agent.middleware or () if not isinstance(each, Capture)]
        twin.context_providers = [each for each in agent.context_providers if not isinstance(each, Provider)]
    return wirable(twin)
