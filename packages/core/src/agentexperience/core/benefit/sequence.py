"""Confidence sequences: intervals that hold at every reading together, however many there are.

For a true rate p, the likelihood of an arm's outcomes averaged over Jeffreys' prior, divided by their
likelihood at p, is a martingale that starts at 1. So is the product of two arms' ratios. By Ville's
inequality it ever reaches 1/alpha with probability at most alpha, so the rates at which it is smaller
form a region that always holds the truth. The bounds here are that region's extremes.
"""

from functools import lru_cache
from math import ceil, exp, lgamma, log, pi, sqrt

from agentexperience.core.benefit.results import Interval
from agentexperience.core.record.trials import Sums, Tally

ALPHA = 0.05
"""The chance of ever being wrong, for one comparison or for one family of them."""
FEWEST_FOR_A_MEAN = 10
# Tightest at about 800 runs. It is wide at first, when skewed counts understate their variance.
_MEAN_PRIOR = 0.01
_LOG_PI = log(pi)
type _Counts = tuple[int, int]
"""Hits and misses."""


def shared(comparisons: int) -> float:
    """Return the alpha for each member of a family that has this many members now, and may gain more.

    ALPHA / n would overspend: the first lesson was once tested at ALPHA, the second at half of it, and
    that series has no limit. This one telescopes to ALPHA.
    """
    count = max(comparisons, 1)
    return ALPHA * log(2) * (1 / log(count + 1) - 1 / log(count + 2))


def rate(arm: Tally, alpha: float) -> Interval | None:
    """Bound the share of runs that verify, however the pending ones end."""
    if not (known := arm.verified + arm.not_verified):
        return None
    return Interval(arm.verified / known, 1 - _greatest(alpha, _worst(arm)), _greatest(alpha, _best(arm)))


def difference(treatment: Tally, holdout: Tally, alpha: float) -> Interval | None:
    """Bound the treatment's rate less the holdout's, however the pending runs end."""
    given, denied = treatment.verified + treatment.not_verified, holdout.verified + holdout.not_verified
    if not given or not denied:
        return None
    return Interval(
        treatment.verified / given - holdout.verified / denied,
        1 - _greatest(alpha, _worst(treatment), _best(holdout)),
        _greatest(alpha, _best(treatment), _worst(holdout)) - 1,
    )


def _best(arm: Tally) -> _Counts:
    return arm.verified + arm.pending, arm.not_verified


def _worst(arm: Tally) -> _Counts:
    """Count failures as the hits: an upper bound on their rate is a lower one on the arm's."""
    return arm.not_verified + arm.pending, arm.verified


@lru_cache(maxsize=4096)  # Most lessons have few runs, and so the same counts as many others.
def _greatest(alpha: float, *arms: _Counts) -> float:
    """Return the greatest sum of the arms' rates that the region holds.

    The region is convex. For a Lagrange multiplier each rate has a closed form, and Newton's method
    finds the multiplier. The answer is the dual's value, so an inexact multiplier only widens it.
    """
    allowance = -log(alpha)
    for hits, misses in arms:
        allowance -= lgamma(hits + 0.5) + lgamma(misses + 0.5) - lgamma(hits + misses + 1) - _LOG_PI
    free = [arm for arm in arms if arm[1]]  # An arm with no miss may have a rate of 1.
    if not free:
        return float(len(arms))
    variance = sum((hits + 0.5) * (misses + 0.5) / (hits + misses + 1) ** 3 for hits, misses in free)
    pull = sqrt(2 * (3 * len(arms) - log(alpha)) / variance)
    bound = float(len(arms))
    for _ in range(50):
        total, slack, slope = float(len(arms)), allowance, 0.0
        for hits, misses in free:
            runs = hits + misses
            root = sqrt((pull - runs) ** 2 + 4 * pull * hits)
            missed = 2 * misses / (pull + runs + root)
            total -= missed
            slack += misses * log(missed) + (hits * log(1 - missed) if hits else 0.0)
            slope += pull * pull * missed * (1 - missed) / root if root else misses
        bound = min(bound, total + slack / pull)
        if abs(slack) < 1e-3:
            break
        pull *= exp(slack / max(slope, abs(slack) / 3))
    return bound


def mean(sums: Sums, alpha: float) -> Interval | None:
    """Bound the mean of a count, by Robbins' normal mixture with the observed variance.

    Counts have no upper limit, so this holds only asymptotically: a rare huge run can lie unseen.
    """
    runs = sums.runs
    if runs < FEWEST_FOR_A_MEAN:
        return None
    value = sums.total / runs
    # The added 4 is one run that differs by two, so that equal runs do not claim certainty.
    variance = (max(sums.squares - sums.total * value, 0.0) + 4) / (runs - 1)
    mixed = runs * _MEAN_PRIOR + 1
    half = sqrt(variance * 2 * mixed / _MEAN_PRIOR * log(sqrt(mixed) / alpha)) / runs
    return Interval(value, max(value - half, 0.0), value + half)


def runs_to_show(
    gain: float, *, base: float, share: float, alpha: float, given: int = 0, denied: int = 0
) -> int | None:
    """Return after about how many more runs a gain over the base rate is as likely shown as not.

    `share` of them are held out, beside the runs that each arm has. None if an arm gets no more.
    """
    if not 0 < share < 1:
        return None
    middle = min(base, 1 - gain) + gain / 2
    both = share * (1 - share)
    more = 1 / (both * gain * gain)
    for _ in range(4):
        # The evidence must outweigh alpha and what the mixture pays for not knowing the two rates.
        sizes = (given + (1 - share) * more + 1) * (denied + share * more + 1)
        needed = 2 * middle * (1 - middle) / (gain * gain) * log(pi / 2 * sqrt(sizes) / alpha)
        # Solve n1 n2 / (n1 + n2) = needed.
        linear = given * share + denied * (1 - share) - needed
        constant = given * denied - needed * (given + denied)
        more = max((sqrt(max(linear * linear - 4 * both * constant, 0.0)) - linear) / (2 * both), 0.0)
    return ceil(more)
