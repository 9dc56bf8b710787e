"""An Agent Framework chat client as the writer of lessons."""

from collections.abc import Mapping
from typing import Any

from agent_framework import Message, SupportsChatGetResponse

from agentexperience.core.errors import UsageError
from agentexperience.core.reflect.model import ModelReflector, Reply


class ChatReflector(ModelReflector):
    """Pass one as `Memory(reflector=...)`.

    `options` are sent with every request, over temperature 0 and 2048 output tokens. None leaves one out.
    """

    def __init__(
        self, client: SupportsChatGetResponse[Any], *, options: Mapping[str, Any] | None = None
    ) -> None:
        if not callable(getattr(client, "get_response", None)):
            raise UsageError("ChatReflector needs a chat client: one with get_response")
        given = {"temperature": 0, "max_tokens": 2048, **(options or {})}
        self._client = client
        self._options = {name: value for name, value in given.items() if value is not None}
        if "tools" in self._options:
            raise UsageError("a reflector reads untrusted text, so its options cannot give it tools")

    async def ask(self, instructions: str, message: str) -> Reply:
        messages = [Message("system", [instructions]), Message("user", [message])]
        response = await self._client.get_response(messages, options=dict(self._options))
        contents = [content for each in response.messages for content in each.contents]
        models = response.model, self._options.get("model"), getattr(self._client, "model", None)
        return Reply(
            text="".join(content.text or "" for content in contents if content.type == "text"),
            models=tuple(model for model in models if isinstance(model, str)),
            called_tool=any(content.type.endswith("_call") for content in contents),
        )
