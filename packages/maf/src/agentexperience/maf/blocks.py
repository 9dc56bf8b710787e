"""The request that a conversation makes, and the block's place among its messages."""

from collections.abc import Iterable, Sequence
from copy import copy

from agent_framework import Content, Message, SessionContext

from agentexperience.core.block.frame import BEGIN, END, HINT_BEGIN, STAMP, without_blocks
from agentexperience.core.block.task_text import ChatMessage

SOURCE = "agentexperience"
"""The ID of our context provider, and our key in a session's state."""

_ANSWERS = ("function_approval_response", "function_result")


def stamped(role: str, text: str, context: SessionContext | None = None) -> Message:
    """Return a message of ours, attributed: history providers would save any other as the user's input."""
    holder = context or SessionContext(input_messages=[])
    holder.extend_messages(SOURCE, [Message(role, [text], additional_properties={STAMP: True})])
    return holder.context_messages[SOURCE][-1]


def is_block(message: Message) -> bool:
    """Whether this message is ours: lessons, withdrawal notices or a hint."""
    return bool(message.additional_properties.get(STAMP))


def is_hint(message: Message) -> bool:
    return is_block(message) and message.text.startswith(HINT_BEGIN)


def is_request(message: Message) -> bool:
    """Whether the user says something here, and does not merely answer a paused call."""
    return message.role == "user" and any(content.type not in _ANSWERS for content in message.contents)


def user_turns(messages: Iterable[Message], source: str | None = None) -> list[ChatMessage]:
    """Translate the user's messages for core."""
    return [
        ChatMessage(
            role="user",
            parts=tuple(part.text for part in message.contents if part.type == "text" and part.text),
            source=source,
            stamped=is_block(message),
        )
        for message in messages
        if message.role == "user"
    ]


def own_turn(messages: Sequence[Message]) -> ChatMessage:
    """Return all that the user has said since the model last spoke: a host may replay the transcript."""
    turns = user_turns(messages[last_reply(messages) + 1 :])
    return ChatMessage("user", tuple(part for turn in turns if not turn.stamped for part in turn.parts))


def last_reply(messages: Sequence[Message]) -> int:
    """Return the index of the model's last message, or -1."""
    return max((index for index, message in enumerate(messages) if message.role == "assistant"), default=-1)


def without_replayed(messages: Iterable[Message]) -> list[Message]:
    """Drop every block, stamped or pasted as text. The host's own messages are never changed in place."""
    kept = []
    for message in messages:
        if is_block(message):
            continue
        if any(map(_holds_block, message.contents)):
            message = copy(message)
            message.contents = [rest for part in message.contents if (rest := _rest(part)) is not None]
            if not message.contents:
                continue
        kept.append(message)
    return kept


def position(messages: Sequence[Message], asked: Sequence[Message]) -> int | None:
    """Return the index in `messages` of the first of the run's requests, `asked`."""
    requests = [index for index, message in enumerate(messages) if is_request(message)]
    if asked:
        for index in reversed(requests):
            if messages[index] is asked[0]:
                return index
    # Reloaded history holds copies, and a resumed run asks nothing new: count from the end.
    return requests[-(len(asked) or 1) :][0] if requests else None


def _holds_block(content: Content) -> bool:
    # Without an end there is no telling where the user's own words resume.
    text = content.text if content.type == "text" else None
    return text is not None and -1 < max(text.rfind(BEGIN), text.rfind(HINT_BEGIN)) < text.rfind(END)


def _rest(content: Content) -> Content | None:
    if not _holds_block(content):
        return content
    rest = copy(content)
    rest.text = without_blocks(content.text or "")
    return rest if rest.text.strip() else None
