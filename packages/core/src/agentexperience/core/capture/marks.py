"""Recognizing a secret again in another process, without keeping it.

A mark is a secret's length and 24 bits of its hash: enough to spot an echo, and too few to recover it from.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b

_MOST = 256
_SHORTEST, _LONGEST = 5, 4096
_STARTS = re.compile(r"(?<![A-Za-z0-9])\S|(?<=\\[nrt])\S|[^A-Za-z0-9\s]")
_ENDS = re.compile(r"(?<=\S)(?:(?<![^\W_])|(?![^\W_]))|\Z")


def _mark(text: str) -> int:
    return len(text) << 24 | int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=3).digest())


def marks_of(secrets: Iterable[str]) -> list[int]:
    return sorted(_mark(secret) for secret in secrets if _SHORTEST <= len(secret) <= _LONGEST)


def bounded(marks: Iterable[int]) -> tuple[int, ...]:
    """Keep the first marks and the latest: a flood of secrets pushes out neither a login nor a new token."""
    distinct = tuple(dict.fromkeys(marks))
    return distinct if len(distinct) <= _MOST else distinct[: _MOST // 2] + distinct[-_MOST // 2 :]


def longest(marks: Iterable[int]) -> int:
    return max(marks) >> 24


def echoes(text: str, marks: Collection[int]) -> Iterator[str]:
    """Yield each part of `text` that begins a word and has one of the marks."""
    starts = [match.start() for match in _STARTS.finditer(text)]
    ends = {match.start() for match in _ENDS.finditer(text)}
    for size in {mark >> 24 for mark in marks}:
        parts = {text[start : start + size] for start in starts if start + size in ends}
        yield from (part for part in parts if _mark(part) in marks)
