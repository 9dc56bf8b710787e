"""Run the named suites, or all the quick ones, and print a Markdown table for each."""

import argparse
import asyncio
import importlib
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import testdb
from tools.bench.harness import Bench

QUICK = ("api", "conversations", "governing", "maf", "command")
SLOW = (
    "relevance",
    "embedded",
    "importing",
    "replay",
    "peers",
    "scale",
    "cost",
    "benefit",
    "verdicts",
    "protection",
    "web",
    "telemetry",
    "startup",
)
STORES = ("sqlite", "postgres")


async def main() -> None:
    parser = argparse.ArgumentParser(prog="hatch run bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(QUICK + SLOW))
    parser.add_argument("--sizes", type=int, nargs="+", default=[], help="records in the store")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="reuse the SQLite files that are filled here"
    )
    parser.add_argument("--stores", nargs="+", choices=STORES, help="default: those that are available")
    parser.add_argument("--repeat", type=int, default=200, help="timed calls a row")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*QUICK, *SLOW}:
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        bench = Bench(
            Path(scratch),
            options.sizes,
            list(options.stores or STORES),
            options.repeat,
            stack,
            keep=options.keep,
        )
        if "postgres" in bench.stores:
            try:
                bench.server = stack.enter_context(testdb.server(durable=True))
            except testdb.UnavailableError as error:
                if options.stores:
                    parser.error(str(error))
                print(f"PostgreSQL is left out: {error}", file=sys.stderr)
                bench.stores.remove("postgres")
        for suite in options.suites or QUICK:
            print(f"\n## {suite}\n")
            await importlib.import_module(f"tools.bench.{suite}").run(bench)
            bench.summarize()


asyncio.run(main())
