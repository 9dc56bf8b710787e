"""Make stored text unable to pass for the block's own markers, labels or punctuation."""

import re
from functools import cache
from unicodedata import category

from agentexperience.core.record.visible import visible
from agentexperience.core.text import WHITESPACE, collapse, is_blank, prefix

NONE_RECORDED = "(none recorded)"
REMOVED = "[delimiter removed]"

_CUT = "[...]"
_LONGEST_NAME = 96
_DASHES = "\\-\u2010-\u2015\u2212\u2e3a\u2e3b\ufe58\ufe63\uff0d"
_EQUALS = "=\u2550\ufe66\uff1d"
_MARKERS = (
    "=== BEGIN HISTORICAL REFERENCE",
    "=== END HISTORICAL REFERENCE",
    "--- RECORD",
    "--- END RECORD",
    "--- WITHDRAWN",
    "--- END WITHDRAWN",
    "is withdrawn and is no longer valid reference material",
)
_MARKER_WORDS = ("reference", "record", "withdrawn")
"""Every marker holds one of these, so most text is cleared without a pattern."""
_LABELS = (
    "Source:|Task:|Shared:|Confidence:|Applicability|Verification:|Evidence:|Lesson:|Approach:|Tried:|"
    "Worked:|Reuse guidance:|Preconditions:|Warnings:|Recorded:|Environment:|Withdrawn:|Authored:|"
    "End authored:|Matched:"
)
# Without ASCII, ignoring case would equate U+0130, U+0131, U+017F and U+212A with ASCII letters.
_ANY_CASE = re.ASCII | re.IGNORECASE

_LINE_BREAKS = dict.fromkeys(map(ord, "\r\v\f\x85\u2028\u2029"), "\n")
_QUOTES = dict.fromkeys(
    map(ord, '"\u201c\u201d\u201e\u201f\u2033\u2036\u02ba\u02dd\u02ee\u3003\u301d\u301e\u301f\uff02'), "'"
)
_PUNCTUATION = str.maketrans(",[\uff3b\u27e6\u3010]\uff3d\u27e7\u3011", ";(((())))")


@cache
def _markers() -> tuple[re.Pattern[str], ...]:
    classes = str.maketrans({"-": f"[{_DASHES}]", "=": f"[{_EQUALS}]", " ": f"[{WHITESPACE}]++"})
    return tuple(re.compile(marker.translate(classes), _ANY_CASE) for marker in _MARKERS)


@cache
def _label() -> re.Pattern[str]:
    indent = WHITESPACE.replace("\n", "")
    return re.compile(f"^([{indent}]*+)(?:{_LABELS})", _ANY_CASE | re.MULTILINE)


@cache
def _rule() -> re.Pattern[str]:
    return re.compile(f"[{_DASHES}{_EQUALS}]{{3,}}")


def _without_markers(text: str) -> str:
    lowered = text.lower()
    if any(word in lowered for word in _MARKER_WORDS):
        for marker in _markers():
            text = marker.sub(REMOVED, text)
    return text


def _unarrow(text: str) -> str:
    return text.replace("->", "- >").replace("→", "- >")


def unify_line_breaks(text: str) -> str:
    """Write every kind of line break as LF."""
    return text.replace("\r\n", "\n").translate(_LINE_BREAKS)


def clean(text: str | None) -> str:
    """Remove the block's markers, and any of its labels that starts a line. Lines are kept."""
    if text is None or is_blank(text):
        return NONE_RECORDED
    if not text.isprintable():
        text = unify_line_breaks(text)
        if not text.isascii():
            text = text.translate({ord(c): None for c in set(text) if c <= "\uffff" and category(c) == "Cf"})
    return _label().sub(lambda match: match[1] + REMOVED, _without_markers(text))


def title(text: str | None) -> str:
    """Write a task ID for a record's header: one line, with nothing that looks like the header's rule."""
    return _rule().sub("-", collapse(clean(text)))


def quoted(text: str, units: int) -> str:
    """Write a value on one line, in double quotes that it cannot close, cut to `units`."""
    text = _unarrow(collapse(visible(text).translate(_QUOTES)))
    if text:
        text = clean(text)
    kept = prefix(text, units)
    return f'"{kept}"' if kept == text else f'"{kept}"{_CUT}'


def name(text: str | None) -> str:
    """Write a tool's name so that it cannot pass for a second call, an outcome or an ending."""
    if text is None or is_blank(text):
        return NONE_RECORDED
    shown = collapse(visible(text))
    if shown != text:
        # An invisible character inside a marker would otherwise leave it split by a mere space.
        rejoined = collapse(visible(text, deleting=True))
        if _without_markers(rejoined) != rejoined:
            shown = rejoined
    shown = clean(_unarrow(shown).translate(_PUNCTUATION))
    kept = prefix(shown, _LONGEST_NAME)
    return kept if kept == shown else kept + _CUT
