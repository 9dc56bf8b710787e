"""Run many agents on each store under faults, and check what became of their runs."""

import argparse
import asyncio
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import testdb
from tools.soak import drive, ledger
from tools.soak.audit import FEWEST_RUNS_TO_WEIGH, Audit, holdings
from tools.soak.plan import Plan

_STORES = ("sqlite", "postgres")
_NUMBERS = {
    "runs": "how many runs to end on each store, at least",
    "agents": "how many agents run at once, in all",
    "processes": "how many workers share them",
    "tenants": "how many tenants they serve",
    "seed": "decides the faults' order and each agent's script",
    "think": "mean seconds that an agent rests before a call",
    "calm": "mean seconds between faults",
    "slack": "seconds that a call may take past its timeouts",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--store", choices=_STORES, help="default: both")
    for name, meaning in _NUMBERS.items():
        default = getattr(Plan(), name)
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"{meaning} ({default})")
    parser.add_argument("--no-kills", action="store_true", help="let workers live, to weigh their memory")
    parser.add_argument("--ledgers", type=Path, metavar="DIR", help="keep the ledgers in this folder")
    given = parser.parse_args()
    plan = Plan(kills=not given.no_kills, **{name: getattr(given, name) for name in _NUMBERS})
    if not 1 <= plan.processes <= plan.agents or plan.tenants < 1:
        parser.error("there must be a tenant, a process, and an agent for each process")
    passed = [_soak(store, plan, given.ledgers) for store in _STORES if given.store in (None, store)]
    return 0 if all(passed) else 1


def _soak(store: str, plan: Plan, ledgers: Path | None) -> bool:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="agentexperience-soak-")))
        path, began = (ledgers or folder) / f"{store}.jsonl", time.monotonic()
        path.parent.mkdir(parents=True, exist_ok=True)
        if store == "sqlite":
            url = str(folder / "lessons.db")
            asyncio.run(drive.on_sqlite(plan, Path(url), path))
        else:
            server = stack.enter_context(testdb.server(durable=True))
            database = stack.enter_context(server.database())
            url = database.app_url
            asyncio.run(drive.on_postgres(plan, server, database, path))
        seconds = time.monotonic() - began
        audit = Audit(plan, ledger.read(path), asyncio.run(holdings(url, plan)))
    _describe(store, audit, seconds)
    findings = audit.findings()
    for check, wrong in findings.items():
        print(f"  FAILED  {check}: {len(wrong):,}, such as {wrong[0]}" if wrong else f"  ok      {check}")
    return not any(findings.values())


def _describe(store: str, audit: Audit, seconds: float) -> None:
    runs = sum(name.endswith("/0") for name in audit.ended)
    print(f"{store}: {runs:,} runs in {seconds:.0f} s, {runs / seconds:.0f} a second")
    print(f"  workers' processor time: {audit.processor_seconds_a_run() * 1000:.1f} ms a run")
    print(f"  calls: {len(audit.ended):,}, of which not stored: {len(audit.missing()):,}")
    print(f"  longest wait past a timeout: {max((c.overrun for c in audit.ended.values()), default=0):.2f} s")
    for fault in sorted({each.fault for each in audit.faults}):
        times = [each.recovery for each in audit.faults if each.fault == fault]
        slowest = "never" if None in times else f"within {max(filter(None, times)):.1f} s"
        print(f"  {fault} ×{len(times)}: working again {slowest}")
    outcomes = Counter((each.operation, each.outcome) for each in audit.told)
    for operation in sorted({operation for operation, _ in outcomes}):
        counts = (f"{name} {n:,}" for (kind, name), n in outcomes.most_common() if kind == operation)
        print(f"  {operation}: {', '.join(counts)}")
    sizes = [f"{early / 2**20:.1f} → {late / 2**20:.1f} MiB" for early, late in audit.weights().values()]
    unweighed = f"not judged, as no worker lived through {FEWEST_RUNS_TO_WEIGH:,} runs"
    print(f"  process memory: {', '.join(sizes) or unweighed}")


if __name__ == "__main__":
    sys.exit(main())
