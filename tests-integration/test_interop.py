"""The .NET library's published Python port, run as a black box on our schema."""

import asyncio
import json
import subprocess

import pytest

from agentexperience.core import Memory

REQUEST = "the refund is stuck on a database lock"
UNRELATED = "rotate the signing keys before they expire"


@pytest.fixture
def port(fixtures, database):
    """Give the port's verb one request for each text, and return its answers."""

    async def port(verb, *texts, scope="acme/support/refunds"):
        # Its import name is ours too, so uv gives it an environment of its own.
        command = ["uv", "run", "--quiet", "--script", fixtures / "tools/port_peer.py"]
        done = await asyncio.to_thread(
            subprocess.run,
            [*command, verb, database.app_url, scope],
            input="\n".join(texts),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return port


@pytest.fixture
async def mine(database, identity):
    async with Memory(database.app_url) as memory:
        yield memory.acting_as(identity)


async def test_the_port_recalls_what_we_learned(mine, learn, port):
    id = await learn(mine, REQUEST, tool="release_lock", fix=True)
    await learn(mine, REQUEST, tool="give_up", passed=False)

    found, nothing = await port("recall", REQUEST, UNRELATED)

    assert (found["ids"], nothing["ids"]) == ([str(id)], [])
    assert "release_lock" in found["block"]


async def test_we_at_once_recall_what_the_port_learned(mine, learn, port):
    await learn(mine, UNRELATED)
    assert not (await mine.recall(REQUEST)).lessons  # Whatever this cached must not hide the port's record.

    [learned] = await port("learn", REQUEST)
    found = await mine.recall(REQUEST)

    assert [str(lesson.id) for lesson in found.lessons] == [learned["id"]]
    assert "tool_1" in found.block
    assert (await mine.get(learned["id"])).payload.task_summary == REQUEST
