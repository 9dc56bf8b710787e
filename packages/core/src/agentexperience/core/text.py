"""The contract's text rules, which are .NET's: lengths in UTF-16 units, and its own white space."""

import re

WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
"""Unlike `str.isspace`, this leaves out U+001C to U+001F."""

_SPACES = re.compile(f"[{WHITESPACE}]+")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def length(text: str) -> int:
    """Count UTF-16 code units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def utf8_size(text: str) -> int:
    """Count UTF-8 bytes, which is what a block's `max_bytes` limits."""
    return len(text.encode("utf-8", "surrogatepass"))


def prefix(text: str, units: int) -> str:
    """Return the longest start of `text` within `units` that splits no surrogate pair."""
    kept = text[: max(units, 0)]
    while kept and (excess := length(kept) - units) > 0:
        kept = kept[: -((excess + 1) // 2)]
    return kept


def clip(text: str, units: int) -> str:
    """Fit `text` within `units`, ending in an ellipsis if it was cut."""
    if length(text) <= units:
        return text
    return prefix(text, units - 1) + "…" if units > 0 else ""


def abridge(text: str, units: int) -> str:
    """Fit `text` within `units` by leaving out its middle."""
    if length(text) <= units:
        return text
    gap = " […] "
    if units <= len(gap):
        return prefix(text, units)
    start = prefix(text, (units - len(gap)) // 2)
    end = prefix(text[-units:][::-1], units - len(gap) - length(start))[::-1]
    return start + gap + end


def is_blank(text: str | None) -> bool:
    return not text or not text.strip(WHITESPACE)


def trim(text: str) -> str:
    return text.strip(WHITESPACE)


def collapse(text: str) -> str:
    """Make each run of white space one space, and trim both ends."""
    return _SPACES.sub(" ", text).strip(" ")


def ordinal(text: str) -> bytes:
    """Return the key that sorts text by UTF-16 code unit."""
    return text.encode("utf-16-be", "surrogatepass")


def is_storable(text: str) -> bool:
    """Tell whether a database accepts `text`: it refuses NUL and lone surrogates."""
    return "\x00" not in text if text.isascii() else _UNSTORABLE.search(text) is None


def storable(text: str) -> str:
    """Replace each character that a database refuses with U+FFFD."""
    return text if is_storable(text) else _UNSTORABLE.sub("\ufffd", text)
