"""Every kind of caller against every public operation: who sees a record, and who can change it."""

import inspect
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID, uuid4

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import (
    Administration,
    Authorization,
    GrantPolicy,
    Identity,
    Memory,
    Scope,
    Settings,
    UsageError,
)
from agentexperience.core.benefit.policy import BenefitPolicy
from agentexperience.core.governance.feedback import Measure
from agentexperience.core.governance.independence import ConfidencePolicy
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.testing import ScriptedClock, ScriptedEmbedder
from tools.testdb.databases import execute

pytestmark = pytest.mark.pgvector

HOME = Scope("acme", "support", "refunds", team="owner")
OWNER = Identity(principal="svc", scope=HOME, subject="customer-17")
REQUEST = "the refund is stuck on a database lock"
THEN = datetime(2026, 1, 1, tzinfo=UTC)
ADMIN = Administration("dana", THEN)
DAY, MOMENT = timedelta(days=1), timedelta(microseconds=1)
NEW_ID = re.compile(r"(feedback|event)_id=UUID\('[-\w]{36}'\)")
SETTINGS = Settings(
    confidence=ConfidencePolicy(token_key=bytes(range(32))),
    grants=GrantPolicy(access_log="required", on_lost=print),
    benefit=BenefitPolicy(enabled=False),
)


def team(name, **fields):
    return replace(OWNER, scope=replace(HOME, team=name, **fields))


GRANTEE = team("grantee")
STRANGERS = {
    "expired": team("expired"),
    "revoked": team("revoked"),
    "sibling": team("sibling"),
    "below the grantee": team("grantee", user="ada"),
    "other tenant": team("owner", tenant="globex"),
    "grantee's name in another tenant": team("grantee", tenant="globex"),
    "not permitted": replace(OWNER, authorization=Authorization.of("svc", GRANTEE.scope)),
    "not permitted as the grantee": replace(GRANTEE, authorization=Authorization.of("svc", HOME)),
}


class Ids(NamedTuple):
    """What a caller can name. `run` was given `record`, and is stored as `other`."""

    record: UUID
    other: UUID
    run: UUID
    grant: UUID
    feedback: UUID


async def visit(mine, ids):
    async with mine.run("triage", task=REQUEST) as run:
        return run.recalled


async def finalize_all(mine, ids):
    return await mine.finalize_all([mine.run("triage", task=REQUEST, run_id=ids.run, recall=False)])


async def deferred(mine, ids):
    mine.benefit.defer_refresh()
    return await mine.benefit.recent()


async def measured(mine, ids):
    return await mine.benefit.measured(await mine.lessons())


async def issue_token(mine, ids):
    try:
        return mine.confidence.issue_token([ids.record], run_id=ids.run, kind="Supporting").expires_at
    except UsageError as error:
        return error


def submit(mine, ids, id=None):
    return mine.feedback.submit(
        feedback_id=id or uuid4(),
        run_id=ids.run,
        exposed=[ids.record],
        run_outcome="Verified",
        measure=Measure("calls", 2),
        observed_at=THEN,
    )


def lend(mine, id, to, expires=DAY):
    return mine.grants.issue(
        id, to=to, reason="asked", expires=expires, admin=ADMIN, disclosure="LessonAndApproach"
    )


EVENT = {"event_id": UUID(int=1), "reason": "why", "producer": "test", "occurred_at": THEN}
BORROWS = {
    "get": lambda m, i: m.get(i.record),
    "recall": lambda m, i: m.recall(REQUEST),
    "explain": lambda m, i: m.explain(REQUEST),
    "run": visit,
}
READS = {
    "describe": lambda m, i: m.describe(i.record),
    "lessons": lambda m, i: m.lessons(),
    "lessons by search": lambda m, i: m.lessons(search="refund"),
    "failures": lambda m, i: m.failures(),
    "benefit.defer_refresh": deferred,
    "benefit.recent": lambda m, i: m.benefit.recent(),
    "open_runs": lambda m, i: m.open_runs(),
    "finalize": lambda m, i: m.finalize(i.run),
    "benefit.estimate": lambda m, i: m.benefit.estimate(),
    "benefit.contract_estimate": lambda m, i: m.benefit.contract_estimate(),
    "benefit.measured": measured,
    "benefit.export": lambda m, i: m.benefit.export(lambda lessons: None),
    "feedback.get": lambda m, i: m.feedback.get(i.feedback),
    "grants.list": lambda m, i: m.grants.list(i.record),
    "grants.history": lambda m, i: m.grants.history(i.grant),
    "grants.access_log": lambda m, i: m.grants.access_log(i.record),
    "index.add": lambda m, i: m.index.add(i.record),
    "index.rebuild": lambda m, i: m.index.rebuild(),
    "lifecycle.history": lambda m, i: m.lifecycle.history(i.record),
    "lifecycle.check_supersession": lambda m, i: m.lifecycle.check_supersession(i.record, i.other),
    "confidence.report": lambda m, i: m.confidence.report(i.record),
    "confidence.evidence": lambda m, i: m.confidence.evidence(i.record),
}
CHANGES = {
    "feedback.rate": lambda m, i: m.feedback.rate(i.run, helpful=True),
    "confidence.apply": lambda m, i: m.confidence.apply(
        i.record, evidence_id=UUID(int=2), kind="Contradicting", source="Human", run_id=i.run, **EVENT
    ),
    "settle": lambda m, i: m.settle("ticket-7", passed=True),
    "sweep": lambda m, i: m.sweep(),
    "grants.issue": lambda m, i: lend(m, i.record, replace(m.identity.scope, team="further")),
    "grants.revoke": lambda m, i: m.grants.revoke(i.grant, reason="why", admin=ADMIN),
    "grants.purge": lambda m, i: m.grants.purge(admin=ADMIN),
    "grants.purge_access_log": lambda m, i: m.grants.purge_access_log(before=THEN, admin=ADMIN, subtree=True),
    "lifecycle.commit": lambda m, i: m.lifecycle.commit(
        i.record, prior_status="Validated", current_status="Stale", expected_revision=0, **EVENT
    ),
    "lifecycle.reinforce": lambda m, i: m.lifecycle.reinforce(i.record, reason="why"),
    "lifecycle.supersede": lambda m, i: m.lifecycle.supersede(i.record, i.other, reason="why"),
    "lifecycle.contest": lambda m, i: m.lifecycle.contest(i.record, reason="why"),
    "lifecycle.mark_stale": lambda m, i: m.lifecycle.mark_stale(i.record, reason="why"),
    "lifecycle.revoke": lambda m, i: m.lifecycle.revoke(i.record, reason="why", same_steps=True),
    "retention.erase": lambda m, i: m.retention.erase(i.record, expected_revision=999),
    "retention.erase for good": lambda m, i: m.retention.erase(i.record),
    "retention.sweep": lambda m, i: m.retention.sweep(MOMENT, subtree=True, limit=1),
}
MARKS = {"retention.erase by subject": lambda m, i: m.retention.erase(subject=OWNER.subject, subtree=True)}
"""This leaves a row in the caller's own scope even if it finds nothing."""
UNCHECKED = {
    "confidence.issue_token": issue_token,
    "feedback.submit": submit,
    "finalize_all": finalize_all,
}
"""These take IDs on the caller's word, so even the owner's answer does not say whether they exist."""


def public_operations():
    memory = Memory(":memory:", embedder=ScriptedEmbedder())
    mine = memory.acting_as(Identity(principal="svc", scope=Scope("acme", "support", "refunds")))
    for name, member in inspect.getmembers(ScopedMemory):
        if isinstance(member, property) and name != "settings":
            group = type(getattr(mine, name))
            yield from (f"{name}.{each}" for each in dir(group) if not each.startswith("_"))
        elif callable(member) and not name.startswith("_"):
            yield name


def test_every_public_operation_has_a_row():
    assert {row.split()[0] for row in BORROWS | READS | CHANGES | UNCHECKED} == set(public_operations())


class World:
    """The owner's scope with something of every kind in it, and a grant in each state."""

    def __init__(self, memory, clock, ids):
        self.memory, self.clock, self.ids = memory, clock, ids

    async def answer(self, operation, who, ids=None):
        """Return the whole answer as text, with a name in place of each ID that the caller gave."""
        ids = ids or self.ids
        text = repr(await operation(self.memory.acting_as(who), ids))
        await self.memory._runtime.tasks.drain()
        for name, id in ids._asdict().items():
            text = text.replace(str(id), name)
        return text

    async def absence(self, operation, who):
        """Return the answer to the same caller in a tenant that has nothing, for IDs that never existed."""
        tenant = uuid4().hex
        twin = replace(
            who,
            scope=replace(who.scope, tenant=tenant),
            authorization=who.authorization and replace(who.authorization, tenant=tenant),
        )
        text = await self.answer(operation, twin, Ids(*(uuid4() for _ in Ids._fields)))
        return text.replace(tenant, who.scope.tenant)

    async def differing(self, rows, who):
        """Return the rows whose answer to this caller is not that of absence."""
        found = {}
        for name, operation in rows.items():
            pair = await self.answer(operation, who), await self.absence(operation, who)
            # The ID of a new event or rating is random, or comes from the caller's own arguments.
            if len({NEW_ID.sub("", each) for each in pair}) > 1:
                found[name] = pair
        return found


@pytest.fixture
def tables(url, request):
    """Read every row of every table, past row-level security."""
    superuser = request.getfixturevalue("database").superuser_url if "://" in url else None

    async def tables():
        if superuser is None:
            with closing(sqlite3.connect(url)) as file:
                names = file.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
                return {name: set(file.execute(f'SELECT * FROM "{name}"')) for (name,) in names}
        connection = await asyncpg.connect(superuser)
        try:
            names = await connection.fetch(
                "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname LIKE 'agent%'"
            )
            return {name: set(await connection.fetch(f"SELECT t::text FROM {name} t")) for (name,) in names}
        finally:
            await connection.close()

    return tables


@pytest.fixture
def age_the_log(url, request):
    async def age():
        if "://" not in url:
            with closing(sqlite3.connect(url)) as file, file:
                file.executescript(
                    "DROP TRIGGER grant_access_never_changes; UPDATE grant_access SET recorded_at = 0"
                )
            return
        await execute(
            request.getfixturevalue("database").superuser_url,
            "DO $$ BEGIN ALTER TABLE agent_experience.experience_grant_access DISABLE TRIGGER USER;"
            "UPDATE agent_experience.experience_grant_access SET recorded_at = 'epoch'; END $$",
        )

    return age


async def measured_runs(mine, count=60):
    """Make runs that verify only when they are given a lesson."""
    for _ in range(count):
        async with mine.run("triage", task=REQUEST) as run:
            run.record_call("refund" if run.block else "guess", {}, result="ok")
            run.verdict(bool(run.block))


@pytest.fixture
async def world(open_memory, learn, age_the_log):
    clock = ScriptedClock(datetime.now(UTC) - 8 * DAY)
    memory = open_memory(SETTINGS, clock=clock, embedder=ScriptedEmbedder())
    owner = memory.acting_as(OWNER)
    async with owner.run("chat", task="an overdue conversation", key="ticket-6"):
        pass
    clock.advance(8 * DAY)
    async with owner.run("chat", task="an open conversation", key="ticket-7"):
        pass
    record = await learn(owner, REQUEST, fix=True)
    async with owner.run("triage", task=REQUEST) as run:
        run.record_call("escalate", {}, result="ok")
        run.verdict(True)
    async with open_memory(SETTINGS, holdout=0.5, may_store=lambda *_: False) as trial:
        await measured_runs(trial.acting_as(OWNER))
    grant = (await lend(owner, record, GRANTEE.scope)).grant
    assert (await lend(owner, record, STRANGERS["expired"].scope, MOMENT)).outcome == "Created"
    ended = (await lend(owner, record, STRANGERS["revoked"].scope)).grant
    assert (await memory.acting_as(STRANGERS["revoked"]).recall(REQUEST)).lessons
    await owner.grants.revoke(ended.id, reason="done", admin=ADMIN)
    await age_the_log()
    ids = Ids(record, run.stored.id, run.id, grant.id, uuid4())
    assert (await submit(owner, ids, ids.feedback)).outcome == "Recorded"
    await memory._runtime.tasks.drain()
    clock.now = datetime.now(UTC)
    return World(memory, clock, ids)


async def test_the_owner_finds_something_in_every_row(world):
    rows = BORROWS | READS | CHANGES | MARKS

    assert (await world.differing(rows, OWNER)).keys() == rows.keys()


async def test_to_a_stranger_everything_is_absent_and_stays_as_it_was(world, tables):
    before = await tables()

    for name, who in STRANGERS.items():
        assert await world.differing(BORROWS | READS | CHANGES, who) == {}, name
        assert await tables() == before, name


async def test_a_grantee_reads_one_record_and_leaves_only_log_rows(world, tables):
    before, grantee = await tables(), world.memory.acting_as(GRANTEE)

    assert await world.differing(READS | CHANGES, GRANTEE) == {}
    assert await tables() == before

    assert await world.answer(BORROWS["get"], GRANTEE) == await world.answer(BORROWS["get"], OWNER)
    assert await grantee.get(world.ids.other) is None
    for found in (await grantee.recall(REQUEST), await visit(grantee, world.ids)):
        assert ([each.id for each in found.lessons], found.omitted) == ([world.ids.record], ())
    await world.memory._runtime.tasks.drain()
    [changed] = [name for name, rows in (await tables()).items() if rows != before[name]]
    assert changed.endswith("grant_access")


async def test_naming_the_owners_ids_tells_nothing_and_changes_nothing_of_the_owners(world, tables):
    before, seen = await tables(), await world.answer(READS["describe"], OWNER)

    for name, who in (STRANGERS | {"grantee": GRANTEE}).items():
        assert await world.differing(UNCHECKED | MARKS, who) == {}, name

    after = await tables()
    assert [name for name, rows in before.items() if not rows <= after[name]] == []
    assert await world.answer(READS["describe"], OWNER) == seen


async def test_a_borrowed_lesson_that_helps_is_neither_measured_nor_exported(world, open_memory, tables):
    async def owners():
        return [await world.answer(READS[row], OWNER) for row in READS if row.startswith(("benefit", "desc"))]

    def naming_it(rows):
        id = world.ids.record
        return {name: {row for row in rows[name] if id.bytes in row or str(id) in str(row)} for name in rows}

    seen, before = await owners(), naming_it(await tables())
    async with open_memory(holdout=0.5, may_store=lambda *_: False) as trial:
        await measured_runs(trial.acting_as(GRANTEE))
    benefit = world.memory.acting_as(GRANTEE).benefit
    estimate = await benefit.estimate()

    assert (estimate.verdict, estimate.lessons) == ("Helps", ())
    assert (await benefit.contract_estimate()).lessons == ()
    assert (await benefit.export(lambda lessons: None)).lessons == ()
    page = await benefit.measured(await world.memory.acting_as(OWNER).lessons())
    assert {each.measured_benefit for each in page.items} == {None}
    assert await owners() == seen
    assert naming_it(await tables()) == before
