"""The text that the other libraries embed, and the hash that says what a vector was made from."""

import hashlib
import re

from agentexperience.core.text import prefix

# Controls and separators: the Unicode categories Cc, Zs, Zl and Zp.
_GAPS = re.compile("[\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+")
_MAX_UNITS = 8192


def summary(task_id: str, request: str | None, lesson: str | None) -> str:
    joined = " ".join(part for part in (task_id, request, lesson) if part)
    text = " ".join(joined.split())  # Far quicker than the pattern, which only controls still need.
    if not text.isprintable():
        text = _GAPS.sub(" ", text).strip(" ")
    return prefix(text, _MAX_UNITS).rstrip(" ")


def content_hash(model_id: str, text: str) -> str:
    return hashlib.sha256(f"{model_id}\x1f{text}".encode()).hexdigest()
