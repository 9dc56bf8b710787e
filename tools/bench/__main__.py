"""Run the named suites, or all the quick ones, and print a Markdown table for each."""

import argparse
import asyncio
import importlib
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench.harness import Bench

QUICK = ("api", "maf", "command")
SLOW: tuple[str, ...] = ()


async def main() -> None:
    parser = argparse.ArgumentParser(prog="hatch run bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(QUICK + SLOW))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000], help="records in the store")
    parser.add_argument("--stores", nargs="+", default=["sqlite"], choices=["sqlite"])
    parser.add_argument("--repeat", type=int, default=200, help="timed calls a row")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*QUICK, *SLOW}:
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    with TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.sizes, options.stores, options.repeat)
        for suite in options.suites or QUICK:
            print(f"\n## {suite}\n")
            await importlib.import_module(f"tools.bench.{suite}").run(bench)


asyncio.run(main())
