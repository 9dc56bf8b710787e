"""What we keep beside a record: its steps and fixes, in words that the host wrote."""

from typing import Literal

import msgspec

from agentexperience.core.record.tools import Scalar

NOTE_VERSION = 1

CANCELLED = "CancelledError"
"""The class of a call that its caller stopped. That says nothing of its arguments, so no lesson tells it."""

type Change = Literal["changed", "another", "added", "removed"]
"""`another` is a change to a value from the same tool as the one that failed."""

type Kind = Literal["text", "a number", "a boolean", "null", "a list", "an object"]


class _Part(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Argument(_Part, frozen=True):
    """What may be said of one argument of a call."""

    name: str | None = None
    """A dotted path without array levels; None stands for every argument whose name may not be shown."""
    values: tuple[Scalar, ...] = ()
    """Empty when the value may not be shown."""
    is_list: bool = False
    change: Change | None = None
    became: Kind | None = None
    """The value's new type, when that changed."""
    sources: tuple[int, ...] = ()
    """The earlier calls whose result held the value, one for each tool, latest first."""
    origin: Literal["error", "request"] | None = None
    """Where else the value stood."""


class Step(_Part, frozen=True):
    """A call. Its position in the note is its position among the record's calls."""

    tool: str | None = None
    """None when the name may not be shown."""
    arguments: tuple[Argument, ...] = ()
    failed: bool = False
    error_class: str | None = None


class Mention(_Part, frozen=True):
    """A call as part of a failure or a fix, with the arguments that matter there."""

    position: int
    arguments: tuple[Argument, ...] = ()


class Fix(_Part, frozen=True):
    """One tool's failures, and what changed before it next succeeded."""

    failures: tuple[tuple[Mention, ...], ...]
    """Each failed call, after the earlier calls that the fix made again differently."""
    calls: tuple[Mention, ...] = ()
    """The calls made since, ending in the success; empty if there was none."""
    redacted: bool = False
    """The success holds a redacted value, so a change to it cannot be seen."""


class Note(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a `safe` lesson says of a run's calls."""

    version: int = NOTE_VERSION
    fingerprint: str
    """Equal for runs of one task whose `safe` lessons read the same, whatever their verdicts."""
    has_fix: bool = False
    subject: str | None = None
    """Whose data the run holds. It is for erasure, and is never shown."""
    steps: tuple[Step, ...] = ()
    fixes: tuple[Fix, ...] = ()
    fixed: tuple[tuple[int, str], ...] = ()
    """The position and the signature of each failure that was fixed. It is for hints, and is never shown."""
    signature: str | None = None
    """Under the key that signed its record, if one did."""
