"""An agent that borrows another team's signed lesson."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from agent_framework import Agent

from agentexperience.core import (
    Administration,
    GrantPolicy,
    Identity,
    KeyRing,
    Memory,
    Scope,
    Settings,
    tool_succeeded,
)
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, block_in, call

OWNER = Identity(principal="owner", scope=Scope("acme", "support", "refunds", team="platform"))
READER = Identity(principal="reader", scope=Scope("acme", "support", "refunds", team="billing"))
REQUEST = "A refund is stuck behind a database lock"


def release_lock(strategy: Literal["force", "drain"], holder: str) -> str:
    return "released" if strategy == "drain" else "exit=3"


async def test_the_model_gets_the_granted_closed_value_until_the_grant_is_revoked():
    admin, lost = Administration("dana", datetime.now(UTC)), []
    settings = Settings(grants=GrantPolicy(access_log="required", on_lost=lost.extend))
    async with Memory(":memory:", signing=KeyRing({"k1": bytes(range(32))}), settings=settings) as memory:

        async def ask(identity, *calls):
            client = ScriptedClient([*calls, "Done."])
            agent = Agent(client, name="triage", tools=[release_lock])
            use_experience(agent, memory, identity=identity, verify=tool_succeeded("release_lock"))
            await agent.run(REQUEST)
            return block_in(client.requests[0])

        await ask(OWNER, *(call("release_lock", strategy=each, holder="Ada") for each in ("force", "drain")))
        owner = memory.acting_as(OWNER)
        [lesson] = (await owner.lessons()).items
        issued = await owner.grants.issue(
            lesson.id,
            to=READER.scope,
            reason="asked",
            expires=timedelta(days=1),
            admin=admin,
            disclosure="LessonApproachAndArguments",
            arguments={"release_lock": ["strategy", "holder"]},
        )

        assert 'sharing grant.\nSteps: release_lock(strategy="drain")\n--- END' in await ask(READER)
        await owner.grants.revoke(issued.grant.id, reason="done", admin=admin)
        assert not await ask(READER)
        assert [row.principal for row in (await owner.grants.access_log()).items] == ["reader"]
        assert not lost
