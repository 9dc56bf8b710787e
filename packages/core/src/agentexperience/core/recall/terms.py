"""A request as the terms that it is indexed and searched by."""

import functools
import re
import threading
import unicodedata
from collections import Counter
from itertools import filterfalse
from typing import NamedTuple

from Stemmer import Stemmer

from agentexperience.core.recall.opening import OPENING_TURNS, SEPARATOR, turns_of
from agentexperience.core.record.index import PHRASING

# The English stop words of PostgreSQL, so that our terms agree with the contract's lexemes.
STOP_WORDS = frozenset(
    """i me my myself we our ours ourselves you your yours yourself yourselves he him his himself she her
    hers herself it its itself they them their theirs themselves what which who whom this that these those
    am is are was were be been being have has had having do does did doing a an the and but if or because
    as until while of at by for with about against between into through during before after above below to
    from up down in out on off over under again further then once here there when where why how all any
    both each few more most other some such no nor not only own same so than too very s t can will just
    don should now""".split()  # noqa: SIM905
)
_BITS = {word: 1 << place for place, word in enumerate(sorted(STOP_WORDS))}  # Stored: never renumber.
LONG_REQUEST = 400
"""A request longer than this may be mostly pasted material around what was asked."""

LENGTHS = "/"
"""In a wording's last term, this comes before the lengths of the openings that it is for."""

_MAX_WORD = 40
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
)
_ASCII_WORDS = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256)).lower()
# All that keeps most English from being ASCII. In a summary, the separator has lost its line break.
_PUNCTUATION = (SEPARATOR, SEPARATOR.lstrip(), *"\u2013\u2014\u2018\u2019\u201c\u201d")
_MARK_RUN = re.compile(r"[\W\uff9e\uff9f]{64}")
_SHORT_NAME = re.compile(r"[a-z]{1,4}[0-9]{1,2}[a-z]?")  # s3, ec2, utf8, k8s
_SENTENCE_END = re.compile(r"\s(?:(?<=\n)\n*|(?<=[.?!。？！]\s)\s*)")  # Looks behind only at white space.
_MACHINE_LINE = re.compile(
    r"\s*(?:[\[{<#|]|\d[\d:/.T-]{4}|File \"|at \S+[.(]|(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b)"
)
_local = threading.local()


class Reading(NamedTuple):
    """A request, or a part of it, as recall compares it."""

    terms: tuple[str, ...]
    phrasing: int
    """One bit for each stop word in it. "Why was" and "how can" ask different things of the same terms."""
    lengths: str = ""
    """A digit for each number of turns that an opening may have to be compared with this. Empty for any."""

    def stored(self) -> tuple[str, ...]:
        if self.lengths:
            return (*self.terms, f"{PHRASING}{self.phrasing:x}{LENGTHS}{self.lengths}")
        return (*self.terms, f"{PHRASING}{self.phrasing:x}") if self.phrasing else self.terms


def reading(text: str) -> Reading:
    words = dict.fromkeys(_words(text))
    telling = filterfalse(STOP_WORDS.__contains__, words)
    found = dict.fromkeys([term for word in telling if len(word) <= _MAX_WORD and (term := _stem(word))])
    # A request made only of IDs or stop words can still be asked again.
    terms = tuple(found or dict.fromkeys(word[:_MAX_WORD] for word in words))
    return Reading(terms, sum(map(_BITS.__getitem__, STOP_WORDS.intersection(words))))


def every_term(text: str) -> list[str]:
    """Read a text for a person's search, which may be for a number or an ID."""
    words = filterfalse(STOP_WORDS.__contains__, dict.fromkeys(_words(text)))
    return list(
        dict.fromkeys([_stem(word) or word if len(word) <= _MAX_WORD else word[:_MAX_WORD] for word in words])
    )


def stored_readings(request: str) -> list[Reading]:
    """Read a request, whole first. A conversation is also read as it stood after each earlier turn."""
    turns = turns_of(request)
    if len(turns) == 1:
        return _readings(request)
    lengths: dict[Reading, str] = {}
    for count in range(OPENING_TURNS, 0, -1):
        for each in _readings(SEPARATOR.join(turns[:count])):
            lengths[each] = f"{count}{lengths.get(each, '')}"
    return [each._replace(lengths=digits) for each, digits in lengths.items()]


def _readings(request: str) -> list[Reading]:
    """Read a whole request and, if most of it was pasted in, what the person wrote."""
    readings = [reading(request)]
    if len(request) > LONG_REQUEST and (written := _written(request)):
        readings.append(reading(written))
    return [each for each in dict.fromkeys(readings) if each.terms]


def asked_readings(request: str) -> list[Reading]:
    """Return the readings to search by. A long request's last line is one, as the question often is."""
    readings, turns = _readings(request), turns_of(request)
    if len(turns[0]) > LONG_REQUEST:
        last = turns[0].rstrip().rpartition("\n")[2]
        if len(last) > LONG_REQUEST:
            last = _SENTENCE_END.split(last[-LONG_REQUEST:])[-1]
        if len((question := reading(last)).terms) > 1 and question not in readings:
            readings.append(question)
    return [each._replace(lengths=str(len(turns))) for each in readings]


def embedded_text(request: str) -> str:
    """Return what to embed. A model reads only a text's start, so pasted material must not come first."""
    return ((len(request) > LONG_REQUEST and _written(request)) or request).strip()


def _written(request: str) -> str | None:
    sentences = [(sentence, _words(sentence)) for sentence in _SENTENCE_END.split(request)]
    shapes = [tuple(filter(str.isalpha, words)) for _, words in sentences]
    repeats = Counter(shapes)
    prose = " ".join(
        sentence
        for (sentence, words), shape in zip(sentences, shapes, strict=True)
        if repeats[shape] < 3
        and not _MACHINE_LINE.match(sentence)
        and (not sentence.isascii() or 6 * sum(map(STOP_WORDS.__contains__, words)) >= len(words) > 2)
    )
    return prose if len(prose) * 2 < len(request) else None


def _words(text: str) -> list[str]:
    if not text.isascii():
        for mark in _PUNCTUATION:
            text = text.replace(mark, " ")
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()  # Several times as quick as a pattern.
    words: list[str] = []
    text = _MARK_RUN.sub(r"\g<0> ", text)  # Normalizing sorts a run of combining marks in quadratic time.
    for unspaced, word in _any_word().findall(unicodedata.normalize("NFKC", text).lower()):
        if word:
            words.append(word)
        else:  # Where a script has no spaces, overlapping pairs of characters stand in for words.
            words.extend(unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
    return words


@functools.cache
def _any_word() -> re.Pattern[str]:
    marks = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
    return re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{marks}])+)")


@functools.lru_cache(maxsize=16384)
def _stem(word: str) -> str | None:
    if word in STOP_WORDS or (len(word) == 1 and word.isascii()):
        return None
    if any(map(str.isdigit, word)):
        return word if _SHORT_NAME.fullmatch(word) else None
    if not hasattr(_local, "stemmer"):  # A stemmer must not be shared between threads.
        _local.stemmer = Stemmer("english")
    stem: str = _local.stemmer.stemWord(word)
    return stem
