"""Seeded inputs, made from a parser's valid samples."""

import re
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

_AWKWARD = (
    *"\"'`\\/[]{}()<>:=,;|&$#@%.-_ \t\r\n\x00\x1baA01é\u0301\u200b\u2028\ufeff\ufdfa\ud800😀²",
    *("null", "true", "NaN", "1e999", "-1", "[]", "{}", '""', "\\n", '\\"', "\\ud800", " […] ", "9" * 5000),
)
_TOKEN = re.compile(r"\w+|\W")
_VALUE = re.compile(r'(?<=:) ?(?:"(?:[^"\\]|\\.)*+"|[\w.-]+)')


class Pump(NamedTuple):
    """A text whose middle can be repeated to any size. A `\\f` in the middle stands for a counter."""

    before: str
    middle: str
    after: str

    def text(self, size: int) -> str:
        repeated = (self.middle.replace("\f", str(n)) for n in range(size // len(self.middle) + 1))
        return self.before + "".join(repeated) + self.after


def mutated(random: Random, samples: Sequence[str]) -> str:
    text = random.choice(samples)
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(text))
        end = start + random.choice((0, 1, 1, 8, 60))
        # Swapping a whole value keeps JSON valid, and so gets past its parser.
        if random.random() < 0.5 and (values := list(_VALUE.finditer(text))):
            start, end = random.choice(values).span()
        pieces = ("", random.choice(_AWKWARD), random.choice(_AWKWARD), _piece(random, samples))
        text = text[:start] + random.choice((*pieces, text[start:end] * 2)) + text[end:]
    return text


def pump(random: Random, samples: Sequence[str]) -> Pump:
    tokens = _TOKEN.findall(random.choice(samples))
    start = random.choice((0, random.randrange(len(tokens)), random.randrange(len(tokens))))
    end = start + random.choice((1, 1, 2, 3, 5, 9, len(tokens)))
    middle = tokens[start:end]
    if random.random() < 0.25:
        middle = [random.choice(_AWKWARD[:-1])]
    if random.random() < 0.4:
        middle.insert(random.randint(0, len(middle)), random.choice(("\f", "\f", " ", "\n")))
    # Backtracking shows when what follows the repeats does not match.
    after = random.choice(("".join(tokens[end:]), "", random.choice(_AWKWARD[:-1])))
    return Pump("".join(tokens[:start]), "".join(middle), after)


def _piece(random: Random, samples: Sequence[str]) -> str:
    sample = random.choice(samples)
    start = random.randrange(len(sample))
    return sample[start : start + random.randint(1, 30)]
