"""Recognizing a failure that a tool returned instead of raising."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from agentexperience.core.capture.members import members_of_repr, parse_json
from agentexperience.core.capture.values import text_of

REPORTED = "ToolReportedError"
EXIT_MEMBERS = frozenset({"exitcode", "exit_code", "returncode", "return_code"})

NUMBER = r"(-?[0-9]++(?:\.[0-9]++)?)\b"
SEPARATOR = r"\s*+(?:[:=]\s*+)?"

_LISTED_FAILURES = ("errors", "failures", "failed")
_FAILED_STATES = (
    *("error", "errored", "failed", "failure", "fail"),
    *("timeout", "timed_out", "timed out", "crashed", "killed"),
)
_NOTHING = frozenset({"", "none", "null", "nil", "false", "0", "no", "n/a", "ok", "no error", "no errors"})
_OK_IS_ZERO = r"""ok[\\"' ]*+[:=][\\"'\s]*+0"""
_OPENS_WITH_ERROR = r"""(?x)\s*+(?:
    \[?(?i:error)\b(?![-'./]\w|=)
      (?!(?i:\s*+(?:code\s*+)?[]:=]?\s*+
          (?:none|null|nil|false|0|n/a|no\ errors?|""|''|\[]|\{})[ \t.]*+(?:$|[,;\r\n])
        | \ (?:count|rate|budget|free)\b))
    | Traceback\ \(most\ recent\ call\ last\)
    | [A-Z]\w{0,60}(?:Error|Exception)(?::\ |\(['"]|\(\)|$)
)"""
# "Exit 12 is closed" is about a road.
_OPENS_WITH_EXIT = (
    r"\s*+(?:(?i:(?:(?:process|command) )?(?:exit(?:ed)?(?: with)?[ _]?(?:code|status)|return[ _]?code))"
    rf"{SEPARATOR}|(?i:exit) *[:=] *|exit (?=-?[0-9]++(?! [a-z]))){NUMBER}"
)
_STRICT_EXIT = (
    r"(?i)\b(?:exit(?:ed)?(?: with)?(?:[ _]?(?:code|status))?|return[ _]?code)"
    rf"""["']?[ \t]*+(?:[:=]\s*+["']?)?{NUMBER}"""
)
# Alternatives that capture nothing use up a harmless count, so its number is not read with the next word.
_STRICT_COUNT = r"""(?xim)
    [:=]\ *+[0-9]++\ ++(?=(?:failed|failures|errors)\ *+[:=]\ *+[0-9])
  | \b(?:0++|no|zero)\ (?:\w++\ )?(?:failed|failures?|errors)\b
  | \b0++(?:\ of\ |\ out\ of\ |/)[0-9]++\ (?:\w++\ )?failed\b
  | \bexpected\ failures\ *+[:=]\ *+[0-9]++
  | (?<![\w.])( [1-9][0-9]*+\ (?:(?:tests?|checks?|specs?|examples?)\ )?(?:failed|failing|failures?)\b
                (?!\ *+[:=]\ *+0\b) )
  | (?:^|[,=(:]\ ?|found\ |with\ )( [1-9][0-9]*+\ errors? )(?=\ in\ |\ and\ |\ generated|\ *+(?:[,.;)"=\r]|$))
  | \b( (?:failed|failures|errors)["']?\ *+[:=]\ *+"?[1-9][0-9]*+ )
  | \b( (?:build|tests?)\ (?:failed|failure) )\b(?!["']?\ *+[:=]\ *+[0-9])
  | (?:^|---\ )((?-i:FAIL(?:ED)?))\b(?!\ *+[:=]?\ *+0\b)
"""
# How a command says that it never got as far as a result. A run that passed may have logged the same.
_STRICT_BROKEN = r"""(?xm)
    (?:^|")\ *+( Traceback\ \(most\ recent\ call\ last\) | (?i:fatal(?:\ error)?|panic): | npm\ (?:ERR!|error)
               | not\ ok\ [0-9](?!.{0,200}\#\ (?i:todo|skip))
               | (?i:error)(?:\[\w++\])?:(?!\ *+(?i:0|none|null)\b) )
  | \A\s*+( (?i:failed(?:\ to\b|:(?!\ *+(?:0|none)\b))|timed\ out\b|permission\ denied) )
  | ( \*\*\*\ \[[^]\n]{1,200}+\]\ Error\ [1-9][0-9]*+ | command\ not\ found
    | Segmentation\ fault | \b(?i:no\ tests\ (?:ran|found))\b | \bRan\ 0\ tests )
"""
_STRICT_PASSED = (
    r"(?m)\b[1-9][0-9]*+ (?:tests? )?(?:passed|passing)\b|\bRan [1-9].{0,40}\s++OK\b|^ok\s++[a-z]"
)

_FAILED_TALLY = r"(?m)^[= ]*+([1-9][0-9]*+ (?:failed|errors?))\b.{0,120} in [0-9.]++ ?s\b"
_ECHOED = frozenset({"args", "cmd", "command", "cwd"})
_MEMBER = r'(?s)"(\w++)":\s*+"((?:[^"\\]++|\\.)*+)"?'

_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def exit_class(code: str) -> str | None:
    """Name an exit code as it was written: zero in any spelling is no failure."""
    mantissa = code.lower().partition("e")[0]
    if not mantissa.strip("-0."):
        return None
    digits = code.lstrip("-").lstrip("0")
    return f"exit {'-' * code.startswith('-')}{digits}" if digits.isdigit() and len(digits) <= 6 else REPORTED


def as_number(value: object) -> str | None:
    """Return the text of a number, or of a string that is one."""
    text = str(value).strip() if type(value) in (int, float, str) else ""
    return text if _compiled(r"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?").fullmatch(text) else None


def failure(text: str, *, strict: bool = False) -> str | None:
    """Return the error that a result's text reports, or None. `strict` also looks inside the output."""
    lower = text.lower()
    if not (
        strict
        or "error" in lower
        or "exit" in lower
        or "false" in lower
        or "code" in lower
        or "exception" in lower
        or "traceback" in lower
        or "success" in lower
        or ("ok" in lower and _compiled(_OK_IS_ZERO).search(lower))
    ):
        return None
    return _read(text, strict, 0) or (_anywhere(text, lower) if strict else None)


def failed_tally(text: str) -> str | None:
    """Return the failures in a test runner's closing line, which outlives an exit code lost in a pipe."""
    tally = _compiled(_FAILED_TALLY).search(_plain(text).replace('"', "\n"))
    return tally[1] if tally else None


def shows_pass(text: str) -> bool:
    """Tell whether an output itself counts tests that passed, and none that failed."""
    text = _plain(text)
    failures = (match.lastindex for match in _compiled(_STRICT_COUNT).finditer(text))
    return bool(_compiled(_STRICT_PASSED).search(text)) and not any(failures)


def output_of(text: str) -> str:
    """Return what a command printed, from a result that may be serialized, and may have lost its middle."""
    members = _compiled(_MEMBER).findall(text) if text.startswith('{"') else ()
    printed = (
        _compiled(r"\\(?:u[0-9a-f]{4}|.)").sub(_unescaped, value)
        for name, value in members
        if name not in _ECHOED
    )
    return _compiled(r"\x1b\[[0-9;]*+[A-Za-z]").sub("", "\n".join(printed) if members else text)


def _unescaped(escape: re.Match[str]) -> str:
    try:
        return str(json.loads(f'"{escape[0]}"'))
    except ValueError:
        return escape[0]


def _read(value: Any, strict: bool, depth: int) -> str | None:
    if depth > 6 or value is None:
        return None
    if strict and (value is False or value in ("false", "False")):
        return REPORTED
    if isinstance(value, str):
        if _compiled(_OPENS_WITH_ERROR).match(value):
            return value.strip()
        if opening := _compiled(_OPENS_WITH_EXIT).match(value):
            return exit_class(opening[1])
        parsed = parse_json(value)
        value = dict(members_of_repr(value)) if parsed is None else parsed
        if isinstance(value, str):
            return _read(value, strict, depth + 1)
    if isinstance(value, dict):
        members = {name.lower(): item for name, item in value.items()}
        return _read_members(members, strict, depth) if members else None
    return next(filter(None, (_read(text, strict, depth + 1) for text in _text_blocks(value))), None)


def _text_blocks(content: Any) -> Iterator[str]:
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str):
            yield block["text"]


def _read_members(members: dict[str, Any], strict: bool, depth: int) -> str | None:
    for name, value in members.items():
        if name in EXIT_MEMBERS and (code := as_number(value)) and (cls := exit_class(code)):
            return cls
    error = members.get("error")
    # A fraction under this name is a measurement.
    if error and not isinstance(error, float) and text_of(error).strip().lower() not in _NOTHING:
        return text_of(error) if isinstance(error, str | dict | list) else _explanation(members)

    wrapped = [members.get("structuredcontent") or members.get("structured_content")]
    if isinstance(members.get("content"), list):
        wrapped.append(members["content"])
    if members.keys() <= {"result", "iserror", "is_error", "error"}:
        wrapped.append(members.get("result"))
    for inner in wrapped:
        if found := _read(inner, strict, depth + 1):
            return found

    status = members.get("status")
    status = status.lower() if isinstance(status, str) else None
    failed = (
        any(_is_false(members.get(name)) for name in ("ok", "success"))
        or True in (members.get("iserror"), members.get("is_error"))
        # Without a message, a status is more likely that of the thing which was looked up.
        or (status == "error" and "message" in members)
    )
    if strict and not failed:
        for name in ("status_code", "statuscode"):
            if _compiled("[45][0-9][0-9]").fullmatch(code := as_number(members.get(name)) or ""):
                return f"HTTP {code}"
        failed = (
            any(
                isinstance(state := members.get(name), str) and state.lower() in _FAILED_STATES
                for name in ("status", "result", "outcome", "conclusion")
            )
            or members.get("timed_out") == 1
            or _is_false(members.get("passed"))
            or members.get("failed") is True
            or any(isinstance(members.get(name), list) and members[name] for name in _LISTED_FAILURES)
        )
    return _explanation(members) if failed else None


def _is_false(flag: object) -> bool:
    return flag.lower() in ("false", "0") if isinstance(flag, str) else flag == 0


def _explanation(members: dict[str, Any]) -> str:
    said = (members.get(name) for name in ("message", "reason", "detail", "content"))
    texts = (*said, *_text_blocks(members.get("content")))
    return next((text for text in texts if isinstance(text, str) and text.strip()), REPORTED)


def _plain(text: str) -> str:
    # Output that was serialized has its line ends and colours escaped.
    return _compiled(r"(?:\x1b|\\++(?:u001b|x1b))\[[0-9;]*+m|(\\++[nrt]?)").sub(
        lambda match: "\n" if match[1] and match[1][-1] != "\\" else "", text
    )


def _anywhere(text: str, lower: str) -> str | None:
    text = _plain(text)
    exited = False
    if "exit" in lower or "code" in lower:
        for match in _compiled(_STRICT_EXIT).finditer(text):
            if cls := exit_class(match[1]):
                return cls
            exited = True
    if "fail" in lower or "error" in lower:
        for match in _compiled(_STRICT_COUNT).finditer(text):
            if match.lastindex:
                return str(match[match.lastindex]).replace('"', "").replace("'", "")
    broken = None if exited else _compiled(_STRICT_BROKEN).search(text)
    if broken is None or _compiled(_STRICT_PASSED).search(text):
        return None
    output: str = text[broken.start(broken.lastindex or 0) :]
    return output.strip()
