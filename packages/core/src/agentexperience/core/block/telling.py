"""Choosing what to quote, in a `full` lesson, of a long output or a long command."""

import re

from agentexperience.core.block.neutralize import unify_line_breaks
from agentexperience.core.capture.failures import REPORTED, output_of
from agentexperience.core.record.error_class import tokens
from agentexperience.core.record.runs import Call
from agentexperience.core.text import abridge, collapse, length

_SCANNED_UNITS = 8000
_CONTEXT = 36
_GAP = "[…]"
_TROUBLE = re.compile(
    "error|exception|fail|fatal|denied|refused|invalid|cannot|not found|no such|no module|conflict",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"\W*+(?:warning|hint|note|notice|usage|deprecation)\b", re.IGNORECASE)


def error_line(call: Call, error_class: str | None) -> str:
    """Return the line that gave a failure its class, or else the one that says most about its cause."""
    said = _beyond_class(_telling(call.error or "", error_class), error_class)
    if not call.result or (_is_wordy(said) and call.error != call.result.strip()):
        return said
    # An exit code or a count says only that the call failed. Its output says why.
    shown = _beyond_class(_telling(call.result, error_class), error_class)
    return shown if _is_wordy(shown) else said


def around_change(text: str, other: str, units: int) -> str:
    """Fit `text` within `units`, keeping its first words and the part in which it differs from `other`."""
    text, other = collapse(text), collapse(other)
    if length(text) <= units or text == other:
        return text
    start = _shared(text, other)
    end = len(text) - _shared(text[start:][::-1], other[start:][::-1])
    start = max(start - _CONTEXT, 0)
    start = text.find(" ", start, start + _CONTEXT // 2) + 1 or start
    end = max(text.rfind(" ", end + _CONTEXT // 2, end + _CONTEXT), 0) or end + _CONTEXT
    if start <= _CONTEXT:
        start = 0
    opening = f"{text[: _CONTEXT - len(_GAP) - 2].rsplit(' ', 1)[0]} {_GAP} " if start else ""
    ending = f" {_GAP}" if end < len(text) else ""
    return opening + abridge(text[start:end], units - length(opening + ending)) + ending


def _shared(left: str, right: str) -> int:
    differing = (at for at, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(left), len(right)))


def _beyond_class(line: str, error_class: str | None) -> str:
    """Drop what only restates the class, which is shown beside the line."""
    if error_class:
        line = line.removeprefix(f"{REPORTED}: ").removeprefix(f"{error_class}: ")
    return "" if line == error_class else line


def _is_wordy(line: str) -> bool:
    # A banner or a bare exit code has too few words to tell anything.
    words = sum(any(map(str.isalpha, part)) for part in line.split())
    return words > 2 or line.startswith("assert ") or bool(re.match(r"[\w.]+(?:Error|Exception): .", line))


def _telling(text: str, error_class: str | None) -> str:
    text = unify_line_breaks(output_of(abridge(text, _SCANNED_UNITS)))
    lines = [line for line in text.split("\n") if line.strip()]
    opened = bool(lines) and lines[0].removeprefix(f"{REPORTED}: ").startswith(f"{error_class}: ")
    if opened and _is_wordy(_beyond_class(lines[0], error_class)) and "Traceback (" not in lines[0]:
        return collapse(lines[0])
    # pytest starts each line of an error with `E`.
    if raised := [line[1:].strip() for line in lines if line.startswith("E   ")]:
        raised = [line for line in raised if tokens(line) or line.startswith("assert ")] or raised
    elif any("Traceback (most recent call last)" in line for line in lines):
        flush = (line for line in reversed(lines) if not line[0].isspace() and "Traceback (" not in line)
        raised = [line for line in flush if re.match(r"[\w.]+(?:Error|Exception)\b", line)] or [lines[-1]]
    wordy = [line for line in lines if _is_wordy(line)]
    troubled = [line for line in wordy if _TROUBLE.search(line)]
    causes = [line for line in troubled if not _ASIDE.match(line)]
    # Every failed command has an exit code, and the line that states it is seldom the cause.
    classed = (
        [line for line in (*raised, *causes, *wordy) if error_class in tokens(line)]
        if error_class and not error_class.startswith("exit ")
        else []
    )
    candidates = classed or raised or causes or troubled or wordy or lines
    return collapse(candidates[0]) if candidates else ""
