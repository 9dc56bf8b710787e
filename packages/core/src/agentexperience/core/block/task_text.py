"""Find, in a conversation, the request that recall searches with and a record keeps."""

import re
import sys
from collections.abc import Iterator, Reversible
from unicodedata import category

import msgspec

from agentexperience.core.block.frame import without_blocks
from agentexperience.core.errors import UsageError
from agentexperience.core.text import abridge, length, prefix

EXTERNAL = "External"
HISTORY = "ChatHistory"

_LONGEST = 4096
_SEPARATOR = " — "
_JOINERS = "\u200c\u200d"
_JOINER_RUN = re.compile(f"[{_JOINERS}]+")
_FLAG = re.compile("(\U0001f3f4[\U000e0020-\U000e007e]{1,8}\U000e007f)")
_FLAG_END = "\U000e007f"
_DANGLING = " " + _JOINERS + "".join(map(chr, range(0xE0020, 0xE007F)))


class ChatMessage(msgspec.Struct, frozen=True):
    """A message of any framework, reduced to what choosing the request needs."""

    role: str
    parts: tuple[str, ...]
    """Its text parts."""
    source: str | None = None
    """None or `External` for new input, `ChatHistory` for replayed history. Any other is ignored."""
    stamped: bool = False
    """Whether it is marked as carrying a block."""


class TaskTextPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """How the request is cut. The contract keeps 512 units, with both switches off."""

    max_length: int | None = None
    """None leaves the cut to the run, which makes it last: half a secret is no longer recognized."""
    follow_up_threshold: int = 64
    """A shorter request is joined to the message before it. 0 never joins."""
    keep_end: bool = True
    """Cut the middle of a long request rather than its end, where the question often is."""
    keep_around_block: bool = True
    """Keep the rest of a message that a block was pasted into, rather than skip the message."""

    def __post_init__(self) -> None:
        units = self.max_length
        if units is not None and (type(units) is not int or not 1 <= units <= _LONGEST):
            raise UsageError(f"max_length must be None, or a whole number from 1 to {_LONGEST}")
        if type(self.follow_up_threshold) is not int or self.follow_up_threshold < 0:
            raise UsageError("follow_up_threshold must be a whole number, at least 0")


def task_text(messages: Reversible[ChatMessage], policy: TaskTextPolicy) -> str | None:
    """Return the latest new request, after the one before it if it is only a short follow-up.

    Messages are read from the end, and no further back than needed.
    """
    backwards = reversed(messages)
    latest = _next_text(backwards, policy, history=False)
    if latest is None:
        return None
    units, limit = length(latest), policy.max_length or sys.maxsize
    room = limit - units - len(_SEPARATOR)
    if units >= policy.follow_up_threshold or room <= 0:
        return _cut(latest, limit, policy) or None
    previous = _next_text(backwards, policy, history=True)
    context = previous and _cut(previous, room, policy)
    return context + _SEPARATOR + latest if context else latest


def _next_text(backwards: Iterator[ChatMessage], policy: TaskTextPolicy, *, history: bool) -> str | None:
    """Return the next usable text. Without `history`, the search ends where replayed history does."""
    for message in backwards:
        if message.source == HISTORY and not history:
            break
        if message.role != "user" or message.stamped or message.source not in (None, EXTERNAL, HISTORY):
            continue
        text = _scrub(" ".join(message.parts))
        if (rest := without_blocks(text)) != text:
            text = _scrub(rest) if policy.keep_around_block else ""
        if text:
            return text
    return None


def _cut(text: str, units: int, policy: TaskTextPolicy) -> str:
    kept = abridge(text, units) if policy.keep_end else prefix(text, units)
    return kept.rstrip(_DANGLING)


def _scrub(text: str) -> str:
    """Collapse white space and delete invisible characters, except those that spell a word or an emoji."""
    # `split` is far quicker than a pattern, but would take these four controls for white space.
    for separator in "\x1c\x1d\x1e\x1f":
        text = text.replace(separator, "\0")
    text = " ".join(text.split())
    if text.isprintable():
        return text
    unseen = {ord(c): None for c in set(text) if category(c) in ("Cc", "Cf", "Cs") and c not in _JOINERS}
    pieces = _FLAG.split(text)
    pieces[::2] = [between.translate(unseen) for between in pieces[::2]]
    return " ".join(_JOINER_RUN.sub(_joiner, "".join(pieces)).split())


def _joiner(run: re.Match[str]) -> str:
    neighbours = run.string[run.start() - 1 : run.start()] + run.string[run.end() : run.end() + 1]
    joins = len(neighbours) == 2 and all(c == _FLAG_END or category(c)[0] in "LMS" for c in neighbours)
    return run[0][0] if joins else ""
