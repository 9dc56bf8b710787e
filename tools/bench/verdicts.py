"""Seeded simulations of the holdout: how often a verdict is false, and how soon a true one comes."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from agentexperience.core.benefit import contract, sequence
from agentexperience.core.benefit.estimate import estimate, verdict_of
from agentexperience.core.benefit.results import Verdict
from agentexperience.core.record.trials import Arms, Measured, Sums, Tallies, Tally
from tools.bench.harness import Bench, header, row

LOOK_EVERY = 20
LESSONS_IN_A_BLOCK = 3


class Judge(NamedTuple):
    verdict: Callable[[int, int, int, int], Verdict]
    """From the verified and failed runs of the treatment, then those of the holdout."""
    floor: float
    """It gives no verdict at a z score below this, so those looks need not be put to it."""


def _ours(alpha: float, *counts: int) -> Verdict:
    given = Tally(verified=counts[0], not_verified=counts[1])
    denied = Tally(verified=counts[2], not_verified=counts[3])
    return verdict_of(sequence.difference(given, denied, alpha))


def _contract(*counts: int) -> Verdict:
    given = contract.rate_of(counts[0] + counts[1], counts[0])
    denied = contract.rate_of(counts[2] + counts[3], counts[2])
    return contract.compare(given, denied, 20).verdict


CONTRACT = Judge(_contract, floor=1.0)


def ours(lessons: int = 0) -> Judge:
    """Judge a whole scope, or each of that many lessons."""
    return Judge(partial(_ours, sequence.shared(lessons) if lessons else sequence.ALPHA), floor=2.0)


def striking(counts: NDArray[np.int64], floor: float) -> NDArray[np.bool_]:
    """Mark the counts, along the last axis, whose pooled z score is above the floor."""
    a, b, c, d = np.moveaxis(counts.astype(float), -1, 0)
    found: NDArray[np.bool_] = (a + b + c + d) * (a * d - b * c) ** 2 > (
        floor**2 * (a + b) * (c + d) * (a + c) * (b + d)
    )
    return found


def first_verdicts(
    judge: Judge,
    *,
    runs: int,
    gain: float = 0.0,
    base: float = 0.5,
    holdout: float = 0.5,
    lessons: int = 0,
    trials: int = 1_000,
) -> Iterator[tuple[int, Verdict]]:
    """Yield the first verdict of each trial that gets one, after the runs that it took."""
    rng = np.random.default_rng(0)
    looks, width = runs // LOOK_EVERY, lessons or 1
    look = np.arange(looks * LOOK_EVERY) // LOOK_EVERY
    for _ in range(trials):
        denied = rng.random(look.size) < holdout
        failed = rng.random(look.size) >= np.where(denied, base, base + gain)
        # A block holds neighbouring lessons, so that lessons share runs as real ones do.
        block = np.arange(LESSONS_IN_A_BLOCK if lessons else 1)[:, None]
        named = (rng.integers(width, size=look.size) + block) % width
        cells = ((look * width + named) * 4 + denied * 2 + failed).ravel()
        counts = np.bincount(cells, minlength=looks * width * 4).reshape(looks, width, 4).cumsum(axis=0)
        marked = striking(counts, judge.floor)
        for at, each in zip(np.nonzero(marked)[0], counts[marked].tolist(), strict=True):
            if (verdict := judge.verdict(*each)) is not Verdict.NO_EVIDENCE:
                yield (int(at) + 1) * LOOK_EVERY, verdict
                break


def means_missed(draw: Callable[[random.Random], float], truth: float, trials: int = 1_000) -> int:
    """Count the trials of 500 runs in which the interval of a mean ever misses it, looking every 10."""
    rng, missed = random.Random(0), 0
    for _ in range(trials):
        total = squares = 0.0
        for runs in range(1, 501):
            value = draw(rng)
            total, squares = total + value, squares + value * value
            found = None if runs % 10 else sequence.mean(Sums(runs, total, squares), sequence.ALPHA)
            if found and not found.lower <= truth <= found.upper:
                missed += 1
                break
    return missed


def _means() -> None:
    geometric = means_missed(lambda rng: int(rng.expovariate(math.log(2))), 1.0)
    lognormal = means_missed(lambda rng: 1_000 * rng.lognormvariate(0, 1), 1_000 * math.exp(0.5))
    print(f"\nA mean was ever missed in {geometric / 1_000:.1%} of trials for geometric counts,")
    print(f"and in {lognormal / 1_000:.1%} for log-normal ones.")


def _share(found: Iterator[tuple[int, Verdict]], only: Verdict | None = None) -> str:
    return f"{sum(only in (None, verdict) for _, verdict in found) / 1_000:.1%}"


def _rates() -> None:
    header("1,000 trials", "ours", "the contract's")
    for name, lessons, runs, holdout in (
        ("a useless memory, 4,000 runs", 0, 4_000, 0.5),
        ("the same at a 10% holdout", 0, 4_000, 0.1),
        ("any of 50 useless lessons, 2,000 runs", 50, 2_000, 0.5),
    ):
        simulate = partial(first_verdicts, runs=runs, holdout=holdout, lessons=lessons)
        row(name, _share(simulate(ours(lessons))), _share(simulate(CONTRACT)))
    found = (first_verdicts(judge, runs=400, gain=0.4, base=0.3) for judge in (ours(), CONTRACT))
    row("a 40-point gain found within 400 runs", *(_share(each, Verdict.HELPS) for each in found))


def _runs_needed(gain: float, holdout: float, trials: int = 200) -> str:
    base = 0.5 - gain / 2
    planned = sequence.runs_to_show(gain, base=base, share=holdout, alpha=sequence.ALPHA)
    assert planned
    found = first_verdicts(ours(), runs=planned * 4, gain=gain, base=base, holdout=holdout, trials=trials)
    took = sorted(runs for runs, verdict in found if verdict is Verdict.HELPS)
    return f"{took[trials // 2 - 1]:,} / {took[trials * 9 // 10 - 1]:,} ({planned:,})"


def _speed(lessons: int = 5_000) -> None:
    rng = random.Random(0)

    def tally() -> Tally:
        verified, failed = rng.randrange(500), rng.randrange(500)
        sums = Sums(runs := verified + failed, 3.0 * runs, 12.0 * runs)
        return Tally(verified=verified, not_verified=failed, failed_calls=sums, tool_calls=sums, tokens=sums)

    times = []
    for _ in range(3):
        measured = (
            Measured(lesson=number, id=UUID(int=number), task_id="task", arms=Arms(tally(), tally()))
            for number in range(lessons)
        )
        tallies = Tallies(lessons=tuple(measured))
        started = time.perf_counter()
        estimate(tallies, 0.1)
        times.append(time.perf_counter() - started)
    print(f"\nJudging the tallies of {lessons:,} lessons took {statistics.median(times) * 1000:.0f} ms.")


async def run(bench: Bench) -> None:
    _rates()
    _means()
    print("\nRuns until half / nine tenths of 200 trials have found the gain (and as predicted):\n")
    holdouts = (0.05, 0.1, 0.2, 0.5)
    header("gain", *(f"{each:.0%} holdout" for each in holdouts))
    for gain in (0.05, 0.1, 0.2, 0.4):
        row(f"{gain * 100:.0f} points", *(_runs_needed(gain, each) for each in holdouts))
    _speed()
