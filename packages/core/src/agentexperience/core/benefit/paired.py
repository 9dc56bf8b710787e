"""95% intervals for tasks that were each run twice, with lessons and without."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from agentexperience.core.benefit.results import Interval

_TAIL = 0.025
_STAKES = (0.05, 0.2, 0.5, 0.8, 0.99)
_DRAWS = 1999


def success_difference(differences: Sequence[int]) -> Interval:
    """Bound the mean of differences that are -1, 0 or 1. It covers at any size and any success rate."""
    return Interval(fmean(differences), _least_mean(differences), -_least_mean([-d for d in differences]))


def shift(differences: Sequence[float]) -> Interval | None:
    """Invert the sign-flip test, or return None if the pairs are too few to bound anything.

    It is exact when the differences are symmetric about their mean, as they are if lessons change nothing.
    """
    draw, means = random.Random(0), []
    for _ in range(_DRAWS):
        if flipped := [each for each in differences if draw.getrandbits(1)]:
            means.append(fmean(flipped))
    # A draw that flips nothing ties with the data under every shift, so it counts in both tails.
    rank = round(_TAIL * (_DRAWS + 1)) - (_DRAWS - len(means))
    if rank < 1:
        return None
    means.sort()
    return Interval(fmean(differences), means[rank - 1], means[-rank])


def _least_mean(differences: Sequence[int]) -> float:
    """Rule out each mean against which a fair bet multiplies its money by 40 (Markov's inequality)."""
    counts = Counter(differences).items()
    enough = math.log(len(_STAKES) / _TAIL)
    low, high = -1.0, 1.0
    for _ in range(40):
        mean = (low + high) / 2
        logs = [sum(n * math.log1p(stake * (d - mean) / (1 + mean)) for d, n in counts) for stake in _STAKES]
        most = max(logs)
        if most + math.log(sum(math.exp(each - most) for each in logs)) >= enough:
            low = mean
        else:
            high = mean
    return low
