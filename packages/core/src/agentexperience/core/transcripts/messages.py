"""A conversation's user turns and tool calls, from OpenAI, Anthropic or Agent Framework messages."""

from collections import deque
from typing import Any

import msgspec

from agentexperience.core.errors import FormatError
from agentexperience.core.transcripts.fields import lowered, unpacked

_ROLES = frozenset({"system", "developer", "user", "assistant", "tool", "function"})
_TEXT = frozenset({"text", "input_text", "output_text"})
_MEDIA = frozenset({"image", "image_url", "input_image", "document", "file", "input_file", "data", "uri"})
_CALLS = frozenset({"tool_use", "server_tool_use", "mcp_tool_use", "function_call", "mcp_server_tool_call"})
_RESULTS = ("tool_result", "function_result", "function_call_output")
_FORMATS = "an OpenAI, Anthropic or Agent Framework"
_ANY = object()


class LoggedCall(msgspec.Struct):
    """A tool call as the log has it."""

    tool: str
    arguments: dict[str, Any]
    answered: bool = False
    result: object = None
    error: str | None = None
    """Set when the log itself marks the call as failed."""


class Conversation(msgspec.Struct, frozen=True):
    """What a run's messages say, whichever format they were in."""

    user_turns: list[tuple[str, ...]]
    """The text parts of each user message that has any."""
    calls: list[LoggedCall]
    answer: str | None
    """The assistant's last words, unless a call came after them."""


def _object(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FormatError(f"{what} is not an object")
    return lowered(value)


def _first(holder: dict[str, Any], *names: str) -> Any:
    for name in names:
        if (value := holder.get(name)) is not None:
            return value
    return None


def _label(value: object) -> str | None:
    return None if value is None or value == "" else str(value)


def _arguments(value: object) -> dict[str, Any]:
    if value is None or value == "":
        return {}
    arguments = unpacked(value)
    # A model can write arguments that are not JSON, and the call was still made.
    return arguments if isinstance(arguments, dict) else {"input": value}


def _output(value: object) -> object:
    """Reduce content parts to their text. Any other value is the tool's own."""
    if not isinstance(value, list) or not value or not all(isinstance(part, dict) for part in value):
        return value
    parts = [lowered(part) for part in value]
    kinds = [str(part.get("type")).lower() for part in parts]
    if not all(kind in _TEXT or kind in _MEDIA for kind in kinds):
        return value
    return "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


def _is_marked_failed(holder: dict[str, Any]) -> bool:
    flag = _first(holder, "is_error", "iserror")
    return (
        (flag is not None and str(flag).lower() not in ("false", "0", "0.0", ""))
        or str(holder.get("status")).lower() in ("error", "failed", "incomplete")
        or holder.get("exception") is not None
        or bool(holder.get("error"))
    )


class _Reader:
    """Reads messages in order. The formats' shapes do not collide, so it never has to pick one."""

    def __init__(self) -> None:
        self.user_turns: list[tuple[str, ...]] = []
        self.calls: list[LoggedCall] = []
        self.answer: str | None = None
        self._turn = 0
        self._waiting: dict[tuple[object, object], list[tuple[int, deque[LoggedCall]]]] = {}
        self._proposed: dict[str | None, dict[str, Any]] = {}

    def message(self, message: dict[str, Any]) -> None:
        self._turn += 1
        role = message.get("role")
        if role is None:
            # OpenAI's Responses API lists calls, results and reasoning between the messages.
            if str(message.get("type")).lower() not in ("function_call", "function_call_output", "reasoning"):
                raise FormatError(f"it has no role, so it is not {_FORMATS} message")
            self._part(message, [])
            return
        if isinstance(role, dict):
            role = lowered(role).get("value")
        role = str(role).strip().lower()
        if role not in _ROLES:
            raise FormatError(f"its role is not one of {', '.join(sorted(_ROLES))}")
        if role in ("tool", "function") and "contents" not in message and not _holds_results(message):
            self._result(message, _first(message, "tool_call_id", "call_id"))
            return
        calls_before = len(self.calls)
        texts = self._content(_first(message, "content", "contents"))
        if role == "user" and texts:
            self.user_turns.append(texts)
        elif role == "assistant":
            self._openai_calls(message)
            if texts and len(self.calls) == calls_before:
                self.answer = "\n".join(texts)

    def _content(self, content: object) -> tuple[str, ...]:
        if isinstance(content, str):
            return (content,) if content else ()
        texts: list[str] = []
        for part in content if isinstance(content, list) else (content,):
            if isinstance(part, str):
                texts.append(part)
            elif part is not None:
                self._part(_object(part, "a part of its content"), texts)
        return tuple(filter(None, texts))

    def _part(self, part: dict[str, Any], texts: list[str]) -> None:
        kind = part.get("type")
        # Skipping another format's calls would store the run as if it had made none.
        if not isinstance(kind, str) or "toolcallid" in part:
            raise FormatError(f"a part of its content is not {_FORMATS} part")
        kind = kind.strip().lower()
        if kind in _TEXT:
            if isinstance(text := part.get("text"), str):
                texts.append(text)
        elif kind in _CALLS:
            self._call(part, _first(part, "call_id", "id"))
        elif kind.endswith(_RESULTS):
            self._result(part, _first(part, "tool_use_id", "call_id"))
        elif kind == "function_approval_request" and isinstance(part.get("function_call"), dict):
            call = lowered(part["function_call"])
            self._proposed[_label(call.get("call_id"))] = call

    def _openai_calls(self, message: dict[str, Any]) -> None:
        calls = unpacked(message.get("tool_calls")) or []
        for item in calls if isinstance(calls, list) else (calls,):
            call = _object(item, "a tool call")
            self._call(_object(_first(call, "function", "custom") or call, "a tool call"), call.get("id"))
        if not calls and message.get("function_call"):
            self._call(_object(message["function_call"], "its function call"), None)

    def _call(self, source: dict[str, Any], call_id: object) -> None:
        tool = _first(source, "name", "tool_name")
        if not isinstance(tool, str) or not tool.strip():
            raise FormatError("a tool call has no name")
        call = LoggedCall(tool, _arguments(_first(source, "arguments", "input", "args")))
        self.calls.append(call)
        self.answer = None
        label = _label(call_id)
        for key in ((label, tool), (label, _ANY), (_ANY, tool), (_ANY, _ANY)):
            turns = self._waiting.setdefault(key, [])
            if not turns or turns[-1][0] != self._turn:
                turns.append((self._turn, deque()))
            turns[-1][1].append(call)

    def _nearest(self, label: str | None, tool: str | None) -> LoggedCall | None:
        """Logs reuse IDs or have none: take the first open call of the latest turn that has one."""
        keys = ((label, tool), (label, _ANY), (None, tool or _ANY)) if label else ((_ANY, tool or _ANY),)
        for key in keys:
            turns = self._waiting.get(key)
            while turns:
                calls = turns[-1][1]
                while calls:
                    if not (call := calls.popleft()).answered:
                        return call
                turns.pop()
        return None

    def _result(self, source: dict[str, Any], call_id: object) -> None:
        label, tool = _label(call_id), _label(source.get("name"))
        proposed = self._proposed.pop(label, None)
        call = self._nearest(label, tool)
        if call is None and proposed is not None:
            # A call that needed approval may be logged only inside the request for it.
            self._call(proposed, label)
            call = self.calls[-1]
        if call is None:
            return  # Its call was trimmed from the start of the log.
        call.answered = True
        output = _output(_first(source, "content", "result", "output", "items"))
        if _is_marked_failed(source):
            cause = output or _first(source, "error", "exception") or "the log marks this call as failed"
            call.error = cause if isinstance(cause, str) else str(cause)
        else:
            call.result = output


def _holds_results(message: dict[str, Any]) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(part, dict) and str(lowered(part).get("type")).lower().endswith(_RESULTS)
        for part in content
    )


def read_messages(messages: list[Any]) -> Conversation:
    """Pair each result with the nearest unanswered call. An unreadable message raises `FormatError`."""
    reader = _Reader()
    for number, message in enumerate(messages, 1):
        try:
            reader.message(_object(message, "it"))
        except FormatError as error:
            raise FormatError(f"message {number}: {error}") from None
    return Conversation(reader.user_turns, reader.calls, reader.answer)
