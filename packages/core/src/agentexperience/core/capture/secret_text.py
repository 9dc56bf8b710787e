"""Where a text holds a secret: after a secret name, or in a well-known shape. Every scan is linear."""

import re
from collections.abc import Iterator
from functools import cache

from agentexperience.core.capture.secret_names import HINTS, LABEL_MEMBERS, VALUE_MEMBERS, is_secret

REDACTED = "[redacted]"

COMMANDS = ("curl", "mysql", "mysqldump", "mysqladmin", "sshpass", "redis-cli")
"""Programs that take a password after a short option."""

type Span = tuple[int, int]

NO_SECRETS = frozenset(
    {"", REDACTED, "null", "none", "true", "false", "undefined", "[]", "{}", "[…]", "bearer", "basic"}
)
_STATES = frozenset({"expired", "invalid", "required", "missing", "incorrect", "revoked", "denied", "not"})

# Plain "pass" would send every text about passengers or passed tests down the slow path.
_NAME_HINTS = (
    *("pass" + after for after in ("w", "ph", "c", *"=:\"'\\ ")),
    *(hint for hint in HINTS if hint != "pass"),
)

_COMMONEST_FIRST = "etaoinsrh/=ldcumfpgwybvkxjqz"

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
# Each pattern runs only on a text that holds its literal. Its group, if it has one, is the secret.
_SHAPES = {
    "sk-": _START + r"sk-(?=[\w-]{0,80}[0-9A-Z])[\w-]{16,}",
    "k_live_": r"[sr]k_live_\w{10,}",
    "k_test_": r"[sr]k_test_\w{10,}",
    "whsec_": r"whsec_\w{20,}",
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), _START + r"gh[pousr]_[A-Za-z0-9]{20,}"),
    "github_pat_": r"github_pat_\w{20,}",
    "glpat-": r"glpat-[\w-]{16,}",
    "xox": r"xox[a-z]-[\w-]{10,}",
    **dict.fromkeys(("AKIA", "ASIA"), _START + r"A[KS]IA[A-Z0-9]{16}\b"),
    "AIza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w-]{20,}",
    "hf_": _START + r"hf_[A-Za-z0-9]{30,}",
    "npm_": _START + r"npm_[A-Za-z0-9]{30,}",
    "gsk_": _START + r"gsk_[A-Za-z0-9]{30,}",
    "pypi-": r"pypi-Ag[\w-]{30,}",
    "SG.": r"SG\.[\w-]{16,40}+\.[\w-]{16,}",
    "eyJ": r"(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*",
    "hooks.slack": r"hooks\.slack\.com/services/([\w/]{20,})",
    "PRIVATE KEY": r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    "://": r"://[^\s/:\"']*+:([^\s/\"]+)@",
    "curl ": r" (?:-u|--user)[ =]?[\"']?[^\s:\"']{0,100}+:([^\s\"']+)",
    "mysql": r"\bmysql\w{0,10} (?:[^\s|;&]{1,100}+ ){0,12}?-p\\*+[\"']?([^\s\"'\\]+)",
    "sshpass": r"\bsshpass -p ?\\*+[\"']?([^\s\"'\\]+)",
    "redis-cli": r"\bredis-cli (?:[^\s|;&]{1,100}+ ){0,12}?-a \\*+[\"']?([^\s\"'\\]+)",
    "machine ": r"\blogin \S{1,100}+(?:\s|\\n){1,20}+password ([^\s\"\\]+)",
    ":/": r"https?://([\w-]{20,}+)@",  # "@" would send every e-mail address down the slow path.
    **dict.fromkeys(
        ("key=", "sig=", "ignature="),
        r"[?&](?:key|sig|(?:X-\w{1,10}-)?[Ss]ignature)=(?=[A-Za-z_%+/-]{0,40}[0-9])([\w%+/=-]{16,})",
    ),
}

_BEARER = r"(?i)\bbearer +(?=[a-z]{0,20}[0-9._~+/=-][\w=]|[a-z]{20})([\w.~+/=-]{4,})"
_NAMED = r"""(?x)
    (?<![\w.-]) (?P<name> (?i:(?:api|access|secret|private)\ (?=key))? [\w.-]++ ) (?P<quote> \\*+["'] )? \]?
    (?: \ {0,20}+ (?P<sign> =>|:=|=(?!=)|:(?!:) ) (?(quote)\s*+|[ \t]*+)
      | (?P<prose> \ is:?\ +) | (?P<tag> > ) | (?P<gap> ,\s*+(?=\\*+["']) | [ \t]++(?!-) ) )
"""
_LABELLED = rf"""(?xi)
    (?:\b|(?<=\\n)) (?:{"|".join(LABEL_MEMBERS)}) \\*+["']? \ ?[:=]\ ?
    \\*+["']? (?P<name>[\w.-]++) (?:\\*+["'])?
    (?:[\s,]|\\++n)++ (?:\\*+"Type\\*+":\ ?\\*+"\w++\\*+",\s*+)?
    \\*+["']? (?:{"|".join(VALUE_MEMBERS)}) \\*+["']? \ ?[:=]\ ?
"""
_PAIR_START = r"""(?:\[|[])],)\s*+[\[(]b?\\*+["']$"""
_OPENING = r"""b?(\\*+)(["'])"""
_WORD = r"""(?:[^\s"'&;,)}\]\\]|\\++(?!["'n])|[&;,)}\]]++(?![\s"'\\]|$|[\w ]{1,30}=))++"""
_LINE = r"""(?:[^\r\n"'\\]|\\++(?!["'nr]))++"""

_compiled = cache(re.compile)


def may_hold_secret(text: str) -> bool:
    """Rule out most texts in one quick pass."""
    return len(text) >= 6 and _any_hint().search(text.lower()) is not None


@cache
def _any_hint() -> re.Pattern[str]:
    """Match each hint from its rarest character, so that the search skips most of a text."""
    endings: dict[str, list[str]] = {}
    for hint in dict.fromkeys(map(str.lower, (*_NAME_HINTS, *_SHAPES))):
        _, rarest, rest = hint.partition(max(hint, key=_COMMONEST_FIRST.find))
        endings.setdefault(rarest, []).append(f"{re.escape(rest)}(?<={re.escape(hint)})")
    return re.compile("|".join(f"{re.escape(first)}(?:{'|'.join(each)})" for first, each in endings.items()))


def secret_spans(text: str) -> Iterator[Span]:
    """Yield the start and end of each secret. Spans may overlap, and come in no order."""
    for pattern in {pattern for literal, pattern in _SHAPES.items() if literal in text}:
        for match in _compiled(pattern).finditer(text):
            yield match.span(match.lastindex or 0)
    lower = text.lower()
    if "bearer " in lower:
        for match in _compiled(_BEARER).finditer(text):
            yield match.span(1)
    if any(map(lower.__contains__, _NAME_HINTS)):
        if any(map(lower.__contains__, VALUE_MEMBERS)):
            done = 0
            for match in _compiled(_LABELLED).finditer(text):
                fresh = match.start() >= done and is_secret(match["name"])
                if fresh and (span := _plain_value(text, match.end())):
                    done = span[1]
                    yield span
        position = 0
        search = _compiled(_NAMED).search
        while named := search(text, position):
            position = named.end()
            if is_secret(named["name"]) and (span := _value_after(named, text)):
                position = max(position, span[1])
                if text[span[0] : span[1]].lower() not in NO_SECRETS:
                    yield span


def _plain_value(text: str, start: int) -> Span | None:
    if opening := _compiled(_OPENING).match(text, start):
        span = opening.end(), _closing_quote(text, opening)
    else:
        word = _compiled(_WORD).match(text, start)
        span = word.span() if word else (start, start)
    return None if text[span[0] : span[1]].lower() in NO_SECRETS else span


def _value_after(named: re.Match[str], text: str) -> Span | None:
    name, start = named["name"], named.end()
    if named["gap"] and not name.startswith("--"):
        lead = text[max(named.start() - 40, 0) : named.start()]
        paired = named["gap"][0] == "," and _compiled(_PAIR_START).search(lead)
        return _plain_value(text, start) if paired or lead.endswith("configure set ") else None
    if named["tag"]:
        opened = text[named.start() - 1 : named.start()] == "<"
        content = _compiled(r"[^<\n]+").match(text, start) if opened else None
        return content.span() if content else None
    if opening := _compiled(_OPENING).match(text, start):
        # In `ask("Password: ")` the quote closes the prompt, and opens no value.
        if not named["quote"] and _compiled(r"[,)}\]]*+(?:\s|$)").match(text, opening.end()):
            return None
        return opening.end(), _closing_quote(text, opening)
    if text.startswith(("{", "["), start):
        return start, _closing_bracket(text, start)
    word = _compiled(_WORD).match(text, start)
    if word is None or word[0].lower() in _STATES:
        return None
    if named["prose"]:
        # "My password is hunter2" gives one away, and "the password is wrong" does not.
        value = word[0].rstrip(".!?:")
        return None if value.replace("-", "").isalpha() and len(value) < 16 else (start, start + len(value))
    before = text[max(named.start() - 40, 0) : named.start()].rstrip(" \t")
    own_line = named["sign"] == ":" and (not before or before[-1] == "\n")
    header = name.lower().endswith(("authorization", "cookie")) or word[0].lower() in ("bearer", "basic")
    if not named["quote"] and (own_line or header) and (line := _compiled(_LINE).match(text, start)):
        return line.span()
    return word.span()


def _closing_quote(text: str, opening: re.Match[str]) -> int:
    """Find where a string ends, however many times its text has been escaped."""
    escapes = len(opening[1])
    for match in _compiled(rf"(?<!\\)(\\*+){opening[2]}").finditer(text, opening.end()):
        if len(match[1]) % (2 * escapes + 2) == escapes:
            return match.end() - 1 - escapes
    return len(text)


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for match in _compiled(r"""\\.|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[][{}]""").finditer(text, start):
        depth += (match[0] in "[{") - (match[0] in "]}")
        if depth == 0:
            return match.end()
    return len(text)
