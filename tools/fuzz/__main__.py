"""Fuzz the named parsers, or all of them. Exit with 1 if one crashes, or its time outgrows its input."""

import argparse
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from random import Random

from tools.fuzz.inputs import Pump, mutated, pump
from tools.fuzz.targets import TARGETS, Target

_SIZES = [2000 * 2**step for step in range(8)]
_NOTICEABLE = 0.04
_LINEAR, _TOO_STEEP = 4.5, 9
"""Over two doublings, linear time grows by 4 and quadratic time by 16."""


def _seconds(target: Target, text: str) -> float:
    started = time.process_time()
    with suppress(*target.refusals):
        target.parse(text)
    return time.process_time() - started


def _growth(target: Target, pumped: Pump) -> str | None:
    times: list[float] = []
    for size in _SIZES:
        times.append(_seconds(target, pumped.text(size)))
        if len(times) > 2 and times[-1] < _LINEAR * times[-3]:
            return None
        if times[-1] > _NOTICEABLE:
            small, large = (
                min(_seconds(target, pumped.text(each)) for _ in range(2)) for each in (size // 2, size * 2)
            )
            steep = large > _TOO_STEEP * small
            return f"{small:.3f} s, then {large:.3f} s at {size * 2:,} characters" if steep else None
    return None


def _findings(target: Target, random: Random, seconds: float) -> Iterator[tuple[str, str]]:
    """Yield each fault's kind, and the input that shows it."""
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        given: object = None
        try:
            for _ in range(15):
                given = text = mutated(random, target.samples)
                _seconds(target, text)
            given = pumped = pump(random, target.samples)
            if growth := _growth(target, pumped):
                yield growth, ascii(Pump(pumped.before[-60:], pumped.middle[:200], pumped.after[:60]))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            yield f"{type(error).__name__} at {place.filename}:{place.lineno}", ascii(given)[:1000]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="PARSER", help=", ".join(TARGETS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=5, help="processor time for each parser")
    options = parser.parse_args()
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no such parser: {', '.join(sorted(unknown))}")
    failed = False
    for name in options.targets or TARGETS:
        found = dict(_findings(TARGETS[name], Random(f"{options.seed} {name}"), options.seconds))
        print(f"{name}: {len(found)} found", flush=True)
        for kind, given in found.items():
            print(f"  {kind}: {given}", flush=True)
        failed |= bool(found)
    return failed


sys.exit(main())
