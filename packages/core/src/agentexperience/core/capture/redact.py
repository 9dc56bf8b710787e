"""Removing secrets from text, including those that were only recognizable somewhere else in the run."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus

from agentexperience.core.capture.secret_text import NO_SECRETS, REDACTED, Span, secret_spans
from agentexperience.core.text import storable

_SHORTEST = 3
_WHOLE_WORD_BELOW = 6
_MOST_FROM_TEXT = 1000
_GAP = " […] "
_MOST_GAPS = 8
_CONVINCING = 256
_SEARCHES_PER_SIZE = 100


class Secrets:
    """The secret values that one run has seen, in every spelling that they may come back in."""

    __slots__ = ("_sizes", "known")

    def __init__(self) -> None:
        self.known: set[str] = set()
        self._sizes: set[int] = set()

    def add(self, value: Any) -> None:
        """Remember plain data that was given under a secret name."""
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.add(item)
            return
        text = str(value).strip()
        if len(text) < _SHORTEST or text.lower() in NO_SECRETS or text in self.known:
            return
        self._remember(text)
        scheme, _, credentials = text.partition(" ")
        if scheme.lower() in ("bearer", "basic", "token") and " " not in credentials:
            self.add(credentials)
        for start, end in secret_spans(text):  # The password inside a connection string.
            if end - start >= _SHORTEST:
                self._remember(text[start:end])

    def notice(self, text: str) -> None:
        """Remember the secrets that a text gives away."""
        for start, end in secret_spans(text):
            value = text[start:end]
            # A plain word after "token:" may be prose, and removing it everywhere would garble the run.
            distinctive = len(value) >= 16 or (len(value) >= 5 and not value.isalpha())
            if distinctive and len(self.known) < _MOST_FROM_TEXT:
                self.add(value)

    def redact(self, text: str) -> str:
        """Replace every secret, known or recognizable."""
        # All spans are found before any is replaced, or one replacement could hide half of another secret.
        spans = sorted(self.spans(text))
        pieces: list[str] = []
        done = 0
        for start, end in spans:
            if start >= done:
                bare_json = text.endswith(('": ', '":'), 0, start)
                pieces += text[done:start], f'"{REDACTED}"' if bare_json else REDACTED
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def spans(self, text: str) -> tuple[Span, ...]:
        """Return what `redact` would replace. Spans may overlap."""
        return (*secret_spans(text), *self._reappearances(text), *self._halves(text))

    def _remember(self, secret: str) -> None:
        spellings = _spellings(secret)
        self.known.update(spellings)
        self._sizes.update(map(len, spellings))

    def _reappearances(self, text: str) -> Iterator[Span]:
        for start, end in self._occurrences(text):
            if end - start >= _WHOLE_WORD_BELOW or not _inside_word(text, start, end):
                yield start, end

    def _occurrences(self, text: str) -> Iterator[Span]:
        # With very many secrets, looking up each part of the text beats searching it for each of them.
        if len(self.known) > _SEARCHES_PER_SIZE * len(self._sizes):
            for size in self._sizes:
                starts = range(len(text) - size + 1)
                yield from ((at, at + size) for at in starts if text[at : at + size] in self.known)
            return
        for secret in filter(text.__contains__, self.known):
            start = text.find(secret)
            while start >= 0:
                yield start, start + len(secret)
                start = text.find(secret, start + len(secret))

    def _halves(self, text: str) -> Iterator[Span]:
        """Find what is left of a secret in a text whose middle was cut before the secret was known."""
        for gap in islice(re.finditer(re.escape(_GAP), text), _MOST_GAPS):
            start, end = gap.span()
            before, after = text[max(start - _SHORTEST, 0) : start], text[end : end + _SHORTEST]
            for secret in self.known:
                if before in secret and (size := _overlap(text[max(start - len(secret), 0) : start], secret)):
                    yield start - size, start
                if after in secret and (size := _overlap(text[end : end + len(secret)][::-1], secret[::-1])):
                    yield end, end + size


def _overlap(text: str, secret: str) -> int:
    """Return how much of a text's end is the secret's start. A long match need not be followed to the end."""
    if (at := text.find(secret[:_CONVINCING])) >= 0:
        return len(text) - at
    sizes = range(min(len(text), _CONVINCING), _SHORTEST - 1, -1)
    return next((size for size in sizes if text.endswith(secret[:size])), 0)


def _inside_word(text: str, start: int, end: int) -> bool:
    before = text[max(start - 3, 0) : start]
    after_escape = before[-2:-1] == "\\" or before[:1] == "%"
    return (before[-1:].isalnum() and not after_escape) or text[end : end + 1].isalnum()


def _spellings(secret: str) -> set[str]:
    if secret.isascii() and secret.isalnum():
        return {secret}
    clean = storable(secret)
    escaped = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1]}
    encoded = {quote(clean), quote(clean, safe=""), quote_plus(clean)}
    return {
        secret,
        clean,
        *escaped,
        *(json.dumps(text, ensure_ascii=False)[1:-1] for text in escaped),
        *(text.replace("/", "\\/") for text in escaped),
        *encoded,
        *(re.sub("%[0-9A-F]{2}", lambda match: match[0].lower(), text) for text in encoded),
    }
