"""A short soak on each store, and proof that each of its checks can fail."""

from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import Timeouts
from tools.soak import drive, ledger
from tools.soak.audit import Audit, Held, holdings
from tools.soak.ledger import Began, Ended, Faulted, Killed, Told, Weighed
from tools.soak.plan import Plan

# A busy machine gets ample slack. A stall still shows, as each fault lasts until its calls have ended.
SHORT = Plan(
    runs=100,
    agents=8,
    processes=2,
    tenants=3,
    think=0.05,
    calm=0.05,
    slack=20,
    timeouts=Timeouts(finalize=0.4, embed=0.3),
)


async def wrong_after(url, path):
    audit = Audit(SHORT, ledger.read(path), await holdings(url, SHORT))
    assert len({each.fault for each in audit.faults}) == 5, audit.faults
    return {check: wrong[:5] for check, wrong in audit.findings().items() if wrong}


async def test_agents_on_sqlite_come_through_every_fault(tmp_path):
    await drive.on_sqlite(SHORT, tmp_path / "lessons.db", tmp_path / "ledger")

    assert await wrong_after(str(tmp_path / "lessons.db"), tmp_path / "ledger") == {}


@pytest.mark.pgvector
async def test_agents_on_postgres_come_through_every_fault(postgres, database, tmp_path):
    await drive.on_postgres(SHORT, postgres, database, tmp_path / "ledger")

    assert await wrong_after(database.app_url, tmp_path / "ledger") == {}


RECORD = Held(uuid4(), 0, ("a/0/0",), frozenset({"tenant0x"}))
SOUND = [
    Began(1, "a/0", 0, 1, True),
    Told(1, "a/0", "finalize", "Validated", ids=(RECORD.id,)),
    Ended(1, "a/0", accounts=("tenant0x",)),
    *(Told(1, "a/0", "other", name) for name in ("Open", "Injected", "Withheld", "Hinted", "Indexed")),
    *(Weighed(1, runs, 100) for runs in range(0, 8000, 1000)),
]
B = Began(1, "b/0", 1, 1, True)
REPORTED = [B, Told(1, "b/0", "finalize", "OutcomeUnknown", failed=True)]


@pytest.mark.parametrize(
    ("entries", "held", "failing"),
    [
        ([], [RECORD], []),
        ([B, Killed(1)], [RECORD], []),
        ([*REPORTED, Ended(1, "b/0")], [RECORD], []),
        ([B], [RECORD], ["no call failed"]),
        ([*REPORTED, Ended(1, "b/0", error="StoreError()")], [RECORD], ["no call failed"]),
        ([*REPORTED, Ended(1, "b/0", overrun=21)], [RECORD], ["no call stalled"]),
        ([], [], ["nothing acknowledged was lost", "every lost write was reported"]),
        ([], [replace(RECORD, id=uuid4())], ["nothing acknowledged was lost"]),
        ([], [RECORD, replace(RECORD, id=uuid4())], ["nothing was doubled"]),
        ([], [replace(RECORD, tenant=1)], ["nothing crossed a scope"]),
        ([*REPORTED, Ended(1, "b/0", accounts=("tenant0x",))], [RECORD], ["nothing crossed a scope"]),
        (
            [*REPORTED, Told(1, "b/0", "inject", "Injected", ids=(RECORD.id,)), Ended(1, "b/0")],
            [RECORD],
            ["nothing crossed a scope"],
        ),
        ([B, Ended(1, "b/0")], [RECORD], ["every lost write was reported"]),
        ([Faulted(0, "stall", True, None)], [RECORD], ["memory worked again after each fault"]),
        ([Faulted(0, "stall", False, 1)], [RECORD], ["every fault and feature took part"]),
        ([Weighed(1, 9000, 120)] * 2, [RECORD], ["process memory was flat"]),
    ],
)
def test_each_check_fails_on_its_own_fault(entries, held, failing):
    findings = Audit(SHORT, [*SOUND, *entries], held).findings()

    assert [check for check, wrong in findings.items() if wrong] == failing
