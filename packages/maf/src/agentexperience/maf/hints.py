"""The place of each hint among the messages of an invocation's requests."""

from collections.abc import Sequence

from agent_framework import Message

from agentexperience.core import Run
from agentexperience.maf import blocks


class Hints:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._given: list[tuple[str, int, Message]] = []
        """Each hint, after the call ID that it follows and that ID's earlier uses: models reuse them."""

    async def added_to(self, messages: Sequence[Message], on_thread: bool) -> list[Message]:
        """Return the request with its hints, each after the tool results that it speaks of."""
        if on_thread:  # The service keeps what it was sent.
            self._given.clear()
        results = [
            (content.call_id or "", index)
            for index, message in enumerate(messages)
            for content in message.contents
            if content.type == "function_result"
        ]
        if not results:
            return list(messages)
        if text := await self._run.hint():
            latest = results[-1][0]
            earlier = sum(call_id == latest for call_id, _ in results) - 1
            self._given.append((latest, earlier, blocks.stamped("user", text)))
        request = list(messages)
        for followed, earlier, hint in reversed(self._given):
            # A hint goes when compaction takes its failure.
            for index in [index for call_id, index in results if call_id == followed][earlier : earlier + 1]:
                end = index + 1
                while end < len(request) and request[end].role == "tool":
                    end += 1
                request.insert(end, hint)
        return request
