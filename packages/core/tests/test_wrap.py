"""A wrapped function behaves as it did, and its calls are recorded."""

import pytest

from agentexperience.core import Identity, Memory, Scope


async def test_a_built_in_without_a_signature_can_be_a_tool():
    async with Memory(":memory:") as memory:
        run = memory.acting_as(Identity(principal="svc", scope=Scope("a", "b", "c"))).run("pick")
        largest = run.tool(max)

        assert largest([], default=3) == 3
        with pytest.raises(ValueError, match="empty"):
            largest([])

    assert [(call.tool, call.arguments, call.error) for call in run.calls] == [
        ("max", {"args": [[]], "default": 3}, None),
        ("max", {"args": [[]]}, "ValueError"),
    ]
