"""A conversation's request, which is its opening."""

from collections.abc import Sequence

from agentexperience.core.text import abridge, length

OPENING_TURNS = 3
SEPARATOR = "\n→ "


def turns_of(request: str) -> list[str]:
    """Split a request into the turns that it was joined from."""
    return request.split(SEPARATOR, OPENING_TURNS - 1)


def opening(turns: Sequence[str], units: int | None) -> str | None:
    """Join the first turns within `units`. Each is redacted already, so a cut can split no secret."""
    first = list(turns[:OPENING_TURNS])
    if units is not None and length(SEPARATOR.join(first)) > units:
        room = units - len(SEPARATOR) * (len(first) - 1)
        for left, at in enumerate(sorted(range(len(first)), key=lambda at: len(first[at])), -len(first)):
            first[at] = abridge(first[at], max(room // -left, 1))
            room -= length(first[at])
    return SEPARATOR.join(first) or None
