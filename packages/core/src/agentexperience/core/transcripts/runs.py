"""One entry of a log, read as a run."""

import json
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.block.task_text import ChatMessage, task_text
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.identity import require_name
from agentexperience.core.recall.opening import OPENING_TURNS
from agentexperience.core.record.ids import uuid8
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.settings import Settings
from agentexperience.core.transcripts.entries import is_message
from agentexperience.core.transcripts.fields import find, unpacked, verdict
from agentexperience.core.transcripts.messages import LoggedCall, read_messages
from agentexperience.core.transcripts.tools import own_tools

DEFAULT_TASK_ID = "imported"


class Fields(msgspec.Struct, frozen=True, kw_only=True):
    """Where an entry keeps each part of a run, as dotted paths."""

    messages: str = "messages"
    verified: str = "verified"
    task_id: str | None = None

    def __post_init__(self) -> None:
        require_name("the name of the messages field", self.messages)
        require_name("the name of the verdict field", self.verified)
        if self.task_id is not None:
            require_name("the name of the task ID field", self.task_id)


class LoggedRun(msgspec.Struct, frozen=True, kw_only=True):
    """A run that a log holds, with its verdict."""

    id: UUID
    """Derived from the messages, the verdict and the task ID, however the file spells them."""
    task_id: str
    turns: tuple[str, ...]
    """The user's first turns, not yet redacted."""
    calls: list[LoggedCall]
    answer: str | None
    passed: bool
    tools: tuple[ToolSpec, ...]


def _no_messages(entry: dict[str, Any], field: str) -> FormatError:
    if is_message(entry):
        return FormatError("it is a single message: an entry must hold all the messages of a run")
    for name, value in entry.items():
        if isinstance(value, list) and value and is_message(value[0]):
            return FormatError(f"it has no field {field!r}: name {name[:60]!r} as the messages field")
    return FormatError(f"it has no field {field!r}: name the messages field")


def _messages(entry: object, field: str) -> list[Any]:
    if isinstance(entry, list):
        messages: object = entry
    elif not isinstance(entry, dict):
        raise FormatError("it is neither an object nor a list of messages")
    elif (messages := unpacked(find(entry, field))) is None:
        raise _no_messages(entry, field)
    if not isinstance(messages, list):
        raise FormatError(f"the field {field!r} is not a list of messages")
    return messages


def _task_id(entry: object, field: str | None) -> str:
    if field is None:
        return DEFAULT_TASK_ID
    value = find(entry, field)
    if value is None:
        raise FormatError(f"it has no task ID field {field!r}")
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    try:
        require_name(f"the task ID field {field!r}", value)
    except UsageError as error:
        raise FormatError(str(error)) from None
    return str(value).strip()


def _canonical(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted")
    except UnicodeEncodeError:  # Only the slower encoder can spell a lone surrogate.
        return json.dumps(value, sort_keys=True).encode()


def read_run(entry: object, fields: Fields, settings: Settings) -> LoggedRun | None:
    """Return None for a run that has no verdict. A bad entry raises `FormatError`, with the cause."""
    try:
        return _read_run(entry, fields, settings)
    except RecursionError:  # JSON stored as text escapes the reader's own limit.
        raise FormatError("it is nested too deeply") from None


def _read_run(entry: object, fields: Fields, settings: Settings) -> LoggedRun | None:
    messages = _messages(entry, fields.messages)
    conversation = read_messages(messages)
    turns = (ChatMessage("user", parts) for parts in conversation.user_turns)
    requests = (task_text([turn], settings.task_text) for turn in turns)
    opening = tuple(islice(filter(None, requests), OPENING_TURNS))
    if not opening:
        raise FormatError("it has no user message with text, so no request could ever recall it")
    passed = verdict(find(entry, fields.verified), fields.verified)
    if passed is None:
        return None
    task_id = _task_id(entry, fields.task_id)
    return LoggedRun(
        id=uuid8(_canonical(["transcript", task_id, passed, messages])),
        task_id=task_id,
        turns=opening,
        calls=conversation.calls,
        answer=conversation.answer,
        passed=passed,
        tools=own_tools(entry),
    )
