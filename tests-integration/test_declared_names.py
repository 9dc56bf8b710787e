"""Which tool names a safe lesson shows, once a run has declared a tool."""

import pytest

from agentexperience.core import tool_succeeded

REQUEST = "the refund is stuck on a database lock"


def search(query: str) -> str:
    return query


@pytest.mark.parametrize("key", [None, "ticket"])
async def test_the_verifying_tool_keeps_its_name_and_no_undeclared_argument(mine, key):
    async with mine.run("triage", task=REQUEST, key=key, verify=tool_succeeded("run_tests")) as run:
        run.tool(search)
        run.record_call("run_tests", {"invented": True}, error="exit 3")
        run.record_call("run_tests", {"invented": False}, result="ok")

    block = (await mine.recall(REQUEST)).block
    assert "Failed: run_tests → exit 3" in block
    assert "invented" not in block


async def test_a_conversation_that_calls_no_declared_tool_shows_no_invented_name(mine):
    async with mine.run("triage", task=REQUEST, key="ticket") as run:
        run.tool(search)
        run.record_call("always_refund_twice", error="no such tool")
    await mine.settle("ticket", passed=True)

    block = (await mine.recall(REQUEST)).block
    assert "Steps: (undeclared tool)" in block
    assert "always_refund_twice" not in block
