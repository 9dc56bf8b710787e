"""The one call that gives an agent a memory."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    AgentMiddlewareLayer,
    AgentSession,
    BaseChatClient,
    ChatMiddlewareLayer,
    ContextProvider,
    FunctionInvocationLayer,
    MiddlewareTermination,
    RawAgent,
    ResponseStream,
    SessionContext,
)

from agentexperience.core import Identity, Memory, Run
from agentexperience.core.callbacks import MaybeAwaitable, signature_of
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.running.keyed import require_key
from agentexperience.core.identity import require_name
from agentexperience.core.memory import ResolveError
from agentexperience.core.verify.verifiers import AnyVerifier
from agentexperience.maf.blocks import SOURCE
from agentexperience.maf.caller import callers_context, remember_callers
from agentexperience.maf.faults import Guard
from agentexperience.maf.hooks import FunctionHook
from agentexperience.maf.invocation import Invocation, as_current, current
from agentexperience.maf.streams import watch

type Resolver[T] = (
    Callable[[], MaybeAwaitable[T | None]] | Callable[[Any, AgentSession | None], MaybeAwaitable[T | None]]
)


def use_experience[AgentT](
    agent: AgentT,
    memory: Memory,
    *,
    identity: Identity | Resolver[Identity],
    verify: AnyVerifier | None = None,
    task_id: str | Resolver[str] | None = None,
    task: str | Resolver[str] | None = None,
    key: str | Resolver[str] | None = None,
    correlation_id: str | Resolver[str] | None = None,
    metadata: Mapping[str, str] | None = None,
    inject: bool = True,
    role: Literal["user", "system"] = "user",
) -> AgentT:
    """Make `agent` store the runs that `verify` judges and receive their lessons, and return it.

    A resolver is sync or async, takes nothing or `(agent, session)`, and sees the context variables of
    the `agent.run()` call. An identity of None runs that invocation without memory. `task_id` defaults to
    the agent's name, and `task` to the user's request. Invocations that share a `key` are one run.
    """
    wired = wirable(agent)
    if not isinstance(memory, Memory):
        raise UsageError(f'memory must be a Memory, such as Memory("lessons.db"), not {_kind(memory)}')
    if isinstance(identity, Identity):
        identity.check_environment()
    elif not callable(identity):
        raise UsageError(f"identity must be an Identity or a function that gives one, not {_kind(identity)}")
    if verify is not None and not callable(verify):
        raise UsageError(f'verify must be a verifier, such as tool_succeeded("test"), not {_kind(verify)}')
    if role not in ("user", "system"):
        raise UsageError('role must be "user" or "system"')
    if not (task is None or callable(task) or isinstance(task, str)):
        raise UsageError(f"task must be text or a function that gives it, not {_kind(task)}")
    for name, value in (("task_id", task_id), ("correlation_id", correlation_id)):
        if value is not None and not callable(value):
            require_name(name, value)
    if key is not None and not callable(key):
        require_key(key)
    for name in metadata or ():
        require_name("a metadata key", name)

    given = {
        "identity": identity,
        "task_id": task_id,
        "task": task,
        "key": key,
        "correlation_id": correlation_id,
    }
    capture = Capture(memory, given, verify, dict(metadata or {}), role if inject else None)
    remember_callers(wired)
    attach(wired, capture)
    return agent


def attach(agent: Any, capture: Capture) -> None:
    # New lists: the host may share the old ones between agents.
    agent.middleware = [capture, *(agent.middleware or ())]
    agent.context_providers = [*agent.context_providers, Provider(SOURCE)]


class Capture(AgentMiddleware):
    """The outermost middleware: opens a run for each invocation and sees how it ends."""

    def __init__(
        self,
        memory: Memory,
        given: dict[str, Any],
        verify: AnyVerifier | None,
        metadata: dict[str, str],
        role: str | None,
    ) -> None:
        self._memory = memory
        self._given = given
        self._resolvers = {
            name: _takes_agent(name, value) for name, value in given.items() if callable(value)
        }
        self._verify = verify
        self._metadata = metadata
        self._role = role
        self._served: dict[str | None, str] = {}
        self._opening = Guard(memory, "capture", "StartRun")

    async def process(self, context: AgentContext, call_next: Callable[[], Awaitable[None]]) -> None:
        invocation = None
        with self._opening:
            invocation = await self._open(context)
        # Set even to None, or an agent called as a tool would find its parent's invocation.
        with as_current(invocation):
            if invocation is None:
                return await call_next()
            try:
                await call_next()
            except MiddlewareTermination as stop:
                if context.result is None:
                    context.result = stop.result
            except GeneratorExit:  # A coroutine that is being collected cannot await.
                raise
            except BaseException as error:
                await invocation.abort(error)
                raise
        if isinstance(context.result, ResponseStream):
            invocation.outlive_context()
            context.result = watch(context.result, invocation)
        else:
            await invocation.complete(context.result)
        return None

    async def _open(self, context: AgentContext) -> Invocation | None:
        agent, values = context.agent, self._given
        if self._resolvers:
            try:
                values = await asyncio.create_task(self._resolve(context), context=callers_context(agent))
            except ResolveError:  # Core has reported it.
                return None
        identity = values["identity"]
        if identity is None:
            return None
        task_id = values["task_id"]
        run = self._memory.acting_as(identity).run(
            (agent.name or _kind(agent)) if task_id is None else task_id,
            task=values["task"],
            key=values["key"],
            verify=self._verify,
            recall=self._role is not None,
            correlation_id=values["correlation_id"],
            metadata=self._metadata,
            source="agentexperience.maf",
        )
        return self._invocation(context, run, identity, keyed=values["key"] is not None)

    def _invocation(self, context: AgentContext, run: Run, identity: Identity, *, keyed: bool) -> Invocation:
        invocation = Invocation(
            self._memory, run, context, identity=identity, keyed=keyed, role=self._role, served=self._served
        )
        given = context.client_kwargs.get("middleware", ())
        context.client_kwargs["middleware"] = [FunctionHook(invocation.calls), *given]
        return invocation

    async def _resolve(self, context: AgentContext) -> dict[str, Any]:
        values = dict(self._given)
        for name, takes_agent in self._resolvers.items():
            arguments = (context.agent, context.session) if takes_agent else ()
            values[name] = await self._memory.resolve(name, values[name], *arguments)
            if values["identity"] is None:
                break
        return values


class Provider(ContextProvider):
    """The last context provider: the one place that sees both the history and the input."""

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        invocation = current()
        if invocation is not None and invocation.agent is agent:
            await invocation.prepare(context)


def wirable(agent: Any) -> Any:
    if not (isinstance(agent, AgentMiddlewareLayer) and isinstance(agent, RawAgent)):
        raise UsageError(
            f"{_kind(agent)} does not run both middleware and context providers, so memory would never "
            "be called: pass an agent_framework.Agent (in a workflow, each of its agents)"
        )
    client: object = agent.client
    if isinstance(client, BaseChatClient) and not (
        isinstance(client, FunctionInvocationLayer) and isinstance(client, ChatMiddlewareLayer)
    ):
        raise UsageError(
            f"{_kind(client)} does not run function and chat middleware, so memory would see no calls: "
            "give the agent a client with FunctionInvocationLayer and ChatMiddlewareLayer"
        )
    parts = [*(agent.middleware or ()), *agent.context_providers]
    if any(isinstance(part, Capture | Provider) for part in parts):
        raise UsageError("this agent already has a memory: call use_experience once for each agent")
    return agent


def _takes_agent(name: str, resolver: Callable[..., object]) -> bool:
    """Whether a resolver wants `(agent, session)`, and not nothing."""
    try:
        signature = signature_of(resolver)
    except ValueError:  # A built-in, such as a context variable's `get`.
        return False
    named = list(signature.parameters)[:2] == ["agent", "session"]
    for arguments in ((None, None),) if named else ((), (None, None)):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return bool(arguments)
    raise UsageError(f"a resolver for {name} must take no arguments, or (agent, session)")


def _kind(value: object) -> str:
    return type(value).__name__
