"""Recognizing a secret again in another process, without keeping it.

A mark is a secret's length and 24 bits of its hash: enough to spot an echo, and too few to recover it from.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b

MOST_MARKS = 64

_SHORTEST, _LONGEST = 5, 4096
_STARTS = re.compile(r"(?<![A-Za-z0-9])\S|(?<=\\[nrt])\S|[^A-Za-z0-9\s]")


def _mark(text: str) -> int:
    return len(text) << 24 | int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=3).digest())


def marks_of(secrets: Iterable[str]) -> list[int]:
    return sorted(_mark(secret) for secret in secrets if _SHORTEST <= len(secret) <= _LONGEST)


def echoes(text: str, marks: Collection[int]) -> Iterator[str]:
    """Yield each part of `text` that begins a word and has one of the marks."""
    lengths = {mark >> 24 for mark in marks}
    for match in _STARTS.finditer(text):
        start = match.start()
        for size in lengths:
            end = start + size
            whole = end <= len(text) and not text[end - 1].isspace() and not text[end - 1 : end + 1].isalnum()
            if (whole or end == len(text)) and _mark(text[start:end]) in marks:
                yield text[start:end]
