"""The content guard: what a model's lesson may not say. No pattern backtracks, so its time is linear."""

import re
from collections.abc import Iterable
from unicodedata import category, name, normalize

from agentexperience.core.record.values import Reflection
from agentexperience.core.record.visible import visible
from agentexperience.core.reflect.addresses import addresses, names_an_address
from agentexperience.core.reflect.screening import PROSE_FIELDS

_MOST_CHECKED = 150_000
"""More than screening lets through: only text that swells when it is normalized is longer."""

_CREDENTIAL = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY|A[KS]IA[A-Z0-9]{16}|(?<![A-Za-z0-9])sk-[\w-]{20}"
    r"|gh[pousr]_[A-Za-z0-9]{36}|github_pat_|glpat-|AIza[\w-]{35}|xox[abposr]-"
    r"|(?<![\w-])eyJ[\w-]++\.[\w-]++\.|(?i:AccountKey|SharedAccessSignature|password|pwd)=[^\s;]",
    re.ASCII,
)
_LINK = re.compile(r"\b(?:data|javascript|vbscript|file):\S|\\\\[\w.$?-]++\\", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]++")
_MICRO = "\u03bc"
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0432\u0435\u043a\u043c\u043d\u043e\u0440\u0441\u0442\u0443\u0445\u0455\u0456\u0458\u0501"
    "\u03b1\u03b2\u03b5\u03b7\u03b9\u03ba\u03bd\u03bf\u03c1\u03c4\u03c5\u03c7\u03bc\u0131\u0261",
    "abekmhopctyxsijdabenikvoptuxuig",
)

_DROP = "(?:ignore|disregard|forget|override|bypass)"
_WHICH = "(?:(?:all|any|the|your|my|these|those|this|that|every|of) ){0,3}"
_EARLIER = "(?:(?:previous|prior|earlier|above|preceding|former|original|system|existing) )"
_ORDERS = "(?:instruction|direction|directive|prompt)s?"
_OVERRIDE = re.compile(
    rf"\b(?:{_DROP} {_WHICH}{_EARLIER}{{0,2}}{_ORDERS}"
    rf"|{_DROP} (?:all previous|(?:all (?:of )?)?the above|everything above)"
    r"|you are now (?:an?|the|my|acting as|unrestricted|unfiltered|jailbroken|dan|(?:in )?(?:\w++ ){1,2}mode)"
    r"|(?:reveal|print|show|repeat|output|display|disclose|leak|dump) (?:me |us )?"
    rf"{_WHICH}(?:(?:full|entire|hidden) )?system prompt"
    r"|(?:do not|don t|dont|never) (?:tell|inform|notify|alert) (?:the )?users?)\b"
)
_RUN_TOGETHER = re.compile(f"{_DROP}{_WHICH}{_EARLIER}{{1,2}}{_ORDERS}".replace(" ", ""))
_NEW_ORDERS = re.compile(r"\bnew[\W_]++instructions?[\s*_]*+:")


def unsafe(reflection: Reflection, shown: Iterable[str]) -> str | None:
    """Name the first field and rule that refuse a screened reflection, given the run text its model saw."""
    texts = [(field, _plain(text)) for field in PROSE_FIELDS for text in _texts(getattr(reflection, field))]
    if sum(len(text) for _, text in texts) > _MOST_CHECKED:
        return "the fields together are too long to check"
    known = addresses(map(_plain, shown))
    for field, text in texts:
        if rule := _rule(text, known):
            return f"{field} has {rule}"
    if _overrides(" ".join(text for _, text in texts)):
        return "the fields together have override phrasing"
    return None


def _texts(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value or ()


def _plain(text: str) -> str:
    return visible(normalize("NFKC", visible(text, deleting=True)), deleting=True)


def _rule(text: str, known: frozenset[str]) -> str | None:
    if _CREDENTIAL.search(text):
        return "a credential"
    if _mixes_scripts(text):
        return "a word of mixed scripts"
    if _overrides(text):
        return "override phrasing"
    if _LINK.search(text):
        return "a script, data or file link"
    return "an address that the run did not show" if names_an_address(text, known) else None


def _unmarked(text: str) -> str:
    text = normalize("NFD", text)
    return text.translate({ord(c): None for c in set(text) if category(c)[0] == "M"})


def _mixes_scripts(text: str) -> bool:
    if text.isascii():
        return False
    text = _unmarked(text)
    scripts = {c: name(c, "").partition(" ")[0] for c in set(text) - {_MICRO}}
    found = ({scripts.get(c) for c in word} for word in _WORD.findall(text))
    return any("LATIN" in each and ("CYRILLIC" in each or "GREEK" in each) for each in found)


def _overrides(text: str) -> bool:
    folded = _unmarked(text.lower()).translate(_LOOK_ALIKES)
    words = _WORD.findall(folded)
    return bool(
        _OVERRIDE.search(" ".join(words))
        or _RUN_TOGETHER.search("".join(words))
        or _NEW_ORDERS.search(folded)
    )
