"""Telling whether two calls failed in the same way: the tool, the error's class and its constant words."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from agentexperience.core.capture.members import parse_json
from agentexperience.core.record.error_class import tokens
from agentexperience.core.record.runs import Call
from agentexperience.core.text import abridge

_SCANNED_UNITS = 8000
_SHORT_LINES = 4
_DEPTH = 6
_MOST_VALUES = 50
_ECHOED = frozenset({"args", "arguments", "cmd", "command", "cwd"})
_NO_CAUSE = frozenset({"exit 1", "ToolReportedError", "UnfinishedCallError", "Exception"})
_FILLER = frozenset(
    """an code command error errors exception exit exited exit_code failed failure http occurred output passed
    process returncode status stderr stdout test tests with""".split()  # noqa: SIM905
)
_COLOUR = r"\x1b\[[0-9;]*+[A-Za-z]"
_TROUBLE = (
    r"(?i)error|err!|exception|fail|fatal|panic|denied|refused|reject|invalid|cannot|can't|could not|unable"
    r"|not found|no such|missing|unknown|undefined|unrecognized|unexpected|conflict|timed out|not ok"
)
_TALLY = r"(?i)[\W_]*+(?:tests: *+)?(?:\d++ [a-z]++[, ]*+)++(?:in [\d.]++ ?s\b.*)?[\W_]*+"
# A quoted name before a colon is a key, and what stands under these keys is the error itself.
_QUOTED = r"""(?x)
    ( ["'](?:code|type|error|message|msg|reason|status|detail)["']:\ ?["'][^"']*+["']
    | ["']\w++["'](?=:\ ?["'{\[\d]) )
  | (?<!\w)(?: "[^"]*+" | '[^']*+' | `[^`']*+[`'] | ‘[^’]*+’ | “[^”]*+” )
"""
_WORD = r"[^\s,;:()\[\]{}<>=\"']++"
_VARIABLE = r"[\d/\\@]|\w\.[a-z]{1,4}\.?$|^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|[AP]M)$"
_MONTH = r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*+(?= ++\d)"
_CODE = r"(?:E|TS|CS|ORA-)\d{3,5}"  # A compiler's or a database's name for an error.

_compiled = cache(re.compile)


def signature(call: Call) -> str | None:
    """Return what equal failures share. None if the call succeeded, or says too little of why it failed."""
    if call.error is None:
        return None
    cls = tokens(call.error)[:3]
    said = _telling(_lines(call.error))
    output = _lines(call.result or "")
    if _says_more(said):
        output = [line for line in output if _compiled(_TROUBLE).search(line)]
    said += _telling(output)
    words = _masked(said, call.arguments)
    if call.message_digest is None and not _says_more(words):
        if not cls or _NO_CAUSE.issuperset(cls):
            return None
        # Many causes share a bare class, so only the same kind of call is taken to have met the same one.
        words = sorted(f"{name}={_mask(str(value))}" for name, value in _leaves(call.arguments))
    return _digest([call.tool, cls, call.message_digest, words])[:8].hex()


def message_digest(message: str, arguments: Mapping[str, Any]) -> int | None:
    """Return a number for an exception's constant words, since its message is never kept."""
    words = _masked(_telling(_lines(message)), arguments)
    return int.from_bytes(_digest(words)[:6]) if _says_more(words) else None


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value).encode()).digest()


def _leaves(value: object, name: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    if not isinstance(value, Mapping | list):
        yield name, value
    elif depth < _DEPTH:
        for key, item in value.items() if isinstance(value, Mapping) else ((name, each) for each in value):
            yield from _leaves(item, key, depth + 1)


def _lines(text: str) -> list[str]:
    parsed = parse_json(text)
    if isinstance(parsed, dict | list):
        leaves = _leaves(parsed)
        text = "\n".join(
            # Numbers are masked later, so an error code is spelled in letters to survive that.
            f"{name}: #{'_'.join(chr(97 + int(digit)) for digit in str(abs(value)))}"
            if name == "code" and type(value) is int
            else str(value)
            for name, value in leaves
            if name not in _ECHOED and (isinstance(value, str) or (name == "code" and type(value) is int))
        )
    elif text.startswith("{"):  # JSON that was cut still has its line ends escaped.
        text = text.replace("\\n", "\n")
    lines = _compiled(_COLOUR).sub("", abridge(text, _SCANNED_UNITS)).splitlines()
    return [line for line in lines if line.strip() and not _compiled(_TALLY).fullmatch(line)]


def _telling(lines: list[str]) -> list[str]:
    """Pick the lines that tell the error."""
    # pytest starts each line of an error with `E`.
    if raised := [line for line in lines if line.startswith("E  ")]:
        # Failed assertions look alike, so the name of the test is kept too.
        if any("assert" in line.lower() for line in raised):
            raised += (line for line in lines if line.startswith(("FAILED ", "___")))
        return raised
    for at, line in enumerate(lines):
        if "Traceback (most recent call last)" in line:
            return [line for line in lines[at + 1 :] if not line[0].isspace()]
    if len(lines) <= _SHORT_LINES:
        return lines
    telling = []
    for at, line in enumerate(lines):
        if _compiled(_TROUBLE).search(line):
            # A heading's cause follows it, and that of a bare "build failed" comes before it.
            heading, bare = line.rstrip().endswith(":"), len(_own_words(line)) < 3
            telling += lines[max(at - (bare and not heading), 0) : at + 1 + heading]
    return telling or lines[-_SHORT_LINES:]


def _own_words(line: str) -> list[str]:
    cls = tokens(line)
    found = _compiled(r"[^\W\d]\w++").findall(line)
    return [word for word in found if word not in cls and word.lower() not in _FILLER]


def _says_more(lines: Iterable[str]) -> bool:
    """Tell whether the lines hold anything but an error's class."""
    return any(map(_own_words, lines))


def _masked(lines: Iterable[str], arguments: Mapping[str, Any]) -> list[str]:
    given = [value for _, value in _leaves(arguments) if isinstance(value, str) and 1 < len(value) <= 200]
    values = sorted(given[:_MOST_VALUES], key=len, reverse=True)
    masked = set()
    for line in lines:
        for value in values:
            if value in line:
                line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "0", line)
        unquoted = _mask(_compiled(_QUOTED).sub(_unquoted, line))
        # Where the quotation is all that a line says, it is the error and not a value.
        masked.add(unquoted if _own_words(unquoted) else _mask(line))
    return sorted(masked)


def _unquoted(match: re.Match[str]) -> str:
    return match[0] if match[1] or match[0].count(" ") > 2 else "0"


def _mask(line: str) -> str:
    words = _compiled(_WORD).findall(_compiled(_MONTH).sub("", line))
    variable, code = _compiled(_VARIABLE).search, _compiled(_CODE).fullmatch
    kept = (word.strip("._-") for word in words if code(word) or not variable(word))
    return " ".join(filter(None, kept))
