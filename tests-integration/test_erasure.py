"""Erasure leaves nothing, on every store, whatever is being written meanwhile."""

import asyncio
import sqlite3
import subprocess
from array import array
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import (
    Administration,
    Authorization,
    Erasure,
    ErasureError,
    Measure,
    Memory,
    Settings,
    StoreError,
    Timeouts,
    UsageError,
)
from agentexperience.core.copier import copy_records
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Injection
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Arm, Assignment, Ended, Entrant, RunOutcome, Usage
from agentexperience.core.record.vectors import Embedding
from agentexperience.core.testing import ScriptedClock, ScriptedEmbedder
from agentexperience.vectors.postgres import PostgresVectors
from agentexperience.vectors.sqlite import SqliteVectors
from tools.testdb import execute
from tools.testdb.discovery import binaries

WORD = "zqxplantqz"  # It is its own stem.
REQUEST = f"the refund of {WORD} is stuck on a database lock"
DAY = timedelta(days=1)

# Every table is in one of these. The first are filled by `fill`, and are empty once its data is erased.
EMPTIED = {
    *("lifecycle_events", "confidence_evidence", "reuse_feedback", "reuse_feedback_exposures"),
    *("injections", "holdout_assignments", "provider_assignments", "provider_holdout_assignments"),
    *("grants", "grant_events", "payloads", "notes", "lessons", "wordings", "copies", "postings"),
    *("vectors", "embeddings", "keyed_runs", "trial_runs", "trial_lessons", "benefit_views"),
    *("failures", "occurrences"),
}
WRITTEN_BY_OTHERS = {"failure_signatures", "runs", "backlog"}  # Filled in the test of the contract's purge.
FILED_IN_BATCHES = {"words"}  # SQLite fills it at each 128th record, as in the test of that.
KEPT = {
    "records": "tombstones",
    "grant_access": "who was shown which ID",
    "erased_subjects": "digests",
    "scopes": "scope names",
    "vector_changes": "row numbers",
    "scrubbing": "two counts",
    "migrations": "script names",
    "schema_versions": "script names",
}


class Inside:
    """The database as its administrator sees it."""

    def __init__(self, url, request):
        self.path = None if "://" in url else Path(url)
        self.url = None if self.path else request.getfixturevalue("database").superuser_url

    async def rows(self, statement):
        if self.url:
            return await execute(self.url, statement)
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(statement).fetchall()

    async def counts(self):
        catalog = "SELECT name FROM sqlite_schema WHERE type = 'table'"
        if self.url:
            catalog = "SELECT schemaname || '.' || relname FROM pg_stat_user_tables"
        return {
            name.rpartition(".")[2].removeprefix("experience_"): (
                await self.rows(f"SELECT count(*) FROM {name}")
            )[0][0]
            for (name,) in await self.rows(catalog)
        }

    async def left(self):
        return {name: count for name, count in (await self.counts()).items() if count and name not in KEPT}

    def holds(self, word):
        if self.url:
            command = [binaries() / "pg_dump", self.url]
        else:  # Closing the file in this process would drop the locks of its connections.
            command = ["cat", *self.path.parent.glob(f"{self.path.name}*")]
        data = subprocess.run(command, capture_output=True, check=True).stdout
        return word.encode() in data or word.encode().hex().encode() in data


@pytest.fixture
def inside(url, request):
    return Inside(url, request)


def acting(memory, identity, subject=WORD, **narrower):
    return memory.acting_as(replace(identity, subject=subject, scope=replace(identity.scope, **narrower)))


async def work(mine, passed=True, **options):
    async with mine.run("triage", task=REQUEST, metadata={"for": WORD}, **options) as run:
        run.provider_arm("search")
        run.record_call("refund", {"name": WORD, "force": True}, error=f"{WORD} is locked")
        run.record_call("refund", {"name": WORD, "force": False}, result=f"paid {WORD}")
        if passed is not None:
            run.verdict(passed)
    return run


def submit(mine, run_id, *exposed, **options):
    return mine.feedback.submit(
        feedback_id=uuid4(),
        run_id=run_id,
        exposed=exposed,
        run_outcome="Verified",
        measure=Measure(WORD, 7),
        observed_at=datetime.now(UTC),
        trial_label=WORD,
        **options,
    )


async def fill(open_memory, identity, *, unrecorded):
    """Use every feature, with the word in every text. Return the memory and the records."""
    memory = open_memory(embedder=ScriptedEmbedder(), holdout=1e-9)
    mine = acting(memory, identity)
    first, second = await work(mine), await work(mine, key=f"{WORD}-closed")
    failed = await work(mine, passed=False)
    if unrecorded:
        await work(mine, passed=None)
        await work(mine, passed=None, key=f"{WORD}-open")
    id = first.stored.id
    await mine.index.rebuild()
    await mine.feedback.rate(second.id, helpful=True)
    await submit(mine, second.id, id, second.stored.id)
    await mine.lifecycle.reinforce(id, reason=f"{WORD} said so")
    admin, team = Administration("root", datetime.now(UTC)), replace(identity.scope, team="night")
    await mine.grants.issue(id, to=team, reason=f"for {WORD}", expires=DAY, admin=admin)
    assert (await acting(memory, identity, team="night").recall(REQUEST)).lessons
    await mine.lifecycle.revoke(second.stored.id, reason=f"{WORD} objected", copies=False)
    await mine.benefit.estimate()
    await memory.close()
    return memory, [run.stored.id for run in (first, second, failed)]


@pytest.mark.parametrize("way", ["subject", "id", "age"])
@pytest.mark.pgvector
async def test_a_planted_word_is_nowhere_and_every_table_is_accounted_for(open_memory, identity, inside, way):
    memory, ids = await fill(open_memory, identity, unrecorded=way == "subject")
    operator = memory.acting_as(identity)
    assert (await operator.recall(REQUEST)).lessons
    before = await inside.counts()
    assert set(before) - EMPTIED - WRITTEN_BY_OTHERS - FILED_IN_BATCHES - set(KEPT) == set()
    assert [name for name in EMPTIED if before.get(name) == 0] == []
    assert inside.holds(WORD)

    if way == "subject":
        counted = await operator.retention.erase(subject=WORD, dry_run=True)
        assert (counted, await inside.counts()) == (Erasure("WouldDelete", 3, 5), before)
        assert await operator.retention.erase(subject=WORD) == Erasure("Deleted", 3, 5)
    elif way == "id":
        assert [(await operator.retention.erase(id)).records for id in ids] == [1, 1, 1]
    else:
        assert (await operator.retention.sweep(timedelta(microseconds=1))).records == 3

    assert await inside.left() == {}
    assert not inside.holds(WORD)
    assert not (await operator.recall(REQUEST)).lessons
    assert not (await acting(memory, identity, team="night").recall(REQUEST)).lessons


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_words_that_were_filed_in_a_batch_are_erased(memory, identity, inside):
    mine = acting(memory, identity)
    runs = [mine.run("triage", task=REQUEST, recall=False) for _ in range(130)]
    for run in runs:
        run.verdict(True)
    await mine.finalize_all(runs)
    assert (await inside.counts())["words"]

    assert (await mine.retention.erase(subject=WORD)).records == 130

    assert await inside.left() == {}
    assert not inside.holds(WORD)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.pgvector
async def test_the_contracts_own_purge_reaches_our_tables(open_memory, identity, inside, database):
    _, ids = await fill(open_memory, identity, unrecorded=False)
    scope = "tenant_id, application_id, project_id, team_id, agent_id, user_id"
    for table, values in {
        "agent_experience.experience_runs": (
            f"source_run_id, {scope}, experience_id, 'Completed', now(), now(), NULL, 1, payload"
        ),
        "agent_experience.experience_failure_signatures": (
            f"experience_id, {scope}, 1, 't', 'e', md5(''), concat_ws(chr(31), 't', 'e', md5('')), true"
        ),
        "agent_experience_python.backlog": f"ARRAY[{scope}], experience_id, false",
    }.items():
        await inside.rows(f"INSERT INTO {table} SELECT {values} FROM agent_experience.experience_records")
    for id in ids:
        purge = "SELECT agent_experience.purge_experience_record($1, $2, $3, $4, $5, $6, $7, NULL, now())"
        await execute(database.owner_url, purge, id, *identity.scope.fields)

    assert await inside.left() == {}
    assert not inside.holds(WORD)


async def test_a_tombstone_answers_every_later_call(memory, mine, identity, learn, inside):
    run_id = uuid4()
    id, twin = await learn(mine, REQUEST, run_id=run_id), await learn(mine, REQUEST)
    sibling = acting(memory, identity, team="night")
    bounded = Authorization(principal="svc", tenant="globex")

    assert await sibling.retention.erase(id) == Erasure("NotFound")
    assert await memory.acting_as(replace(identity, authorization=bounded)).retention.erase(id) == Erasure(
        "Denied"
    )
    assert await mine.retention.erase(id, expected_revision=7) == Erasure("StaleRevision", revision=1)
    assert await mine.retention.erase(id, dry_run=True) == Erasure("WouldDelete", 1, revision=2)
    assert await mine.retention.erase(id, expected_revision=1) == Erasure("Deleted", 1, revision=2)
    assert await mine.retention.erase(id, expected_revision=1) == Erasure("Deleted", 0, revision=2)

    admin = Administration("root", datetime.now(UTC))
    answers = [
        await mine.lifecycle.history(id),
        await mine.lifecycle.revoke(id, reason="wrong"),
        await mine.confidence.evidence(id),
        await submit(mine, uuid4(), id),
        await mine.grants.issue(id, to=sibling.identity.scope, reason="why", expires=DAY, admin=admin),
        await sibling.lifecycle.history(id),
    ]
    assert [each.outcome for each in answers] == [*["Deleted"] * 3, "Invalid", *["NotFound"] * 2]
    assert (await mine.get(id), await mine.describe(id)) == (None, None)
    assert (await work(mine, run_id=run_id)).finalization.outcome == "Failed"
    assert [each.id for each in (await mine.lessons()).items] == [twin]
    assert [each.id for each in (await mine.recall(REQUEST)).lessons] == [twin]
    assert (await mine.describe(twin)).verified_runs == 1
    table = "agent_experience.experience_records" if inside.url else "records"
    [row] = await inside.rows(
        "SELECT task_id, CAST(source_run_id AS text), reuse_confidence, supporting_validations,"
        f" created_at = updated_at FROM {table} WHERE status = 'Deleted'"
    )
    assert tuple(row) == ("(deleted)", "00000000-0000-0000-0000-000000000000", 0, 0, True)


async def test_a_subject_is_erased_in_one_scope_or_its_subtree_and_nowhere_else(memory, identity, learn):
    places = [{}, {"user": "u"}, {"team": "t", "user": "u"}, {"team": "t"}, {"project": "other"}]
    handles = [acting(memory, identity, **each) for each in places] + [acting(memory, identity, "bob")]
    ids = [await learn(each, REQUEST) for each in handles]

    async def live():
        return [int(await each.get(id) is not None) for each, id in zip(handles, ids, strict=True)]

    await handles[0].retention.erase(subject=WORD, subtree=False)
    assert await live() == [0, 1, 1, 1, 1, 1]
    await handles[1].retention.erase(subject=WORD)
    assert await live() == [0, 0, 0, 1, 1, 1]
    await handles[0].retention.erase(subject=WORD)
    assert await live() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("key", [None, "open"])
async def test_an_erasure_that_spares_narrower_scopes_says_that_the_subject_remains(memory, identity, key):
    erase = memory.acting_as(identity).retention.erase
    await work(acting(memory, identity, user="u"), passed=None if key else True, key=key)

    assert await erase(subject=WORD, subtree=False, dry_run=True) == Erasure("WouldDelete", more=True)
    assert await erase(subject=WORD, subtree=False) == Erasure("Deleted", more=True)
    assert await erase(subject=WORD) == Erasure("Deleted", records=0 if key else 1, runs=1 if key else 0)
    assert await erase(subject=WORD, subtree=False) == Erasure("Deleted")


async def test_a_sweep_takes_the_oldest_first_and_spares_open_runs(open_memory, identity, learn):
    clock = ScriptedClock(datetime(2026, 1, 1, tzinfo=UTC))
    memory = open_memory(clock=clock)
    mine, below = memory.acting_as(identity), acting(memory, identity, user="u")
    await work(mine, passed=None, key="open")
    ids = []
    for each in (mine, below, mine, mine):
        ids.append(await learn(each, REQUEST))
        clock.advance(10 * DAY)
    await mine.lifecycle.reinforce(ids[0], reason="an update does not make it young")

    assert await mine.retention.sweep(10 * DAY, subtree=True, dry_run=True) == Erasure("WouldDelete", 3)
    first = await mine.retention.sweep(10 * DAY, limit=1)
    assert (first.records, first.more, await mine.get(ids[0])) == (1, True, None)
    assert await mine.retention.sweep(10 * DAY, limit=1) == Erasure("Deleted", 1)
    assert await below.get(ids[1])
    assert await mine.retention.sweep(10 * DAY, subtree=True) == Erasure("Deleted", 1)
    assert await mine.retention.sweep(timedelta.max) == Erasure("Deleted", 0)
    assert [each.id for each in (await mine.lessons()).items] == ids[3:]
    assert len(await mine.open_runs()) == 1


@pytest.mark.parametrize(("key", "joined"), [(None, False), (WORD, False), (WORD, True)])
async def test_a_run_in_flight_stores_nothing_after_its_subjects_erasure(
    open_memory, identity, inside, key, joined
):
    memory = open_memory(holdout=0.5)
    theirs = acting(memory, identity, user="u")
    run = theirs.run("triage", task=REQUEST, key=key)
    if joined:
        assert await run.join()
    await memory.acting_as(identity).retention.erase(subject=WORD, subtree=True)
    async with run:
        run.provider_arm("search")
        run.verdict(True)
    await memory.close()

    assert (run.stored, "erased" in run.finalization.reason) == (None, True)
    assert await inside.left() == {}
    assert (await work(theirs, key=key)).stored


async def test_a_run_that_waits_for_its_reflector_stores_nothing(open_memory, identity, inside):
    async def reflector(run, evaluation, at):
        await mine.retention.erase(subject=WORD)
        raise RuntimeError

    mine = acting(open_memory(reflector=reflector), identity)

    assert (await work(mine)).stored is None
    assert (await work(mine, key=WORD)).stored is None
    assert await inside.left() == {}


@pytest.mark.parametrize("rival", ["embedding", "feedback", "injection", "holdout", "settle", "run"])
@pytest.mark.pgvector
async def test_an_erasure_that_races_a_write_leaves_nothing(open_memory, identity, inside, rival):
    eraser, memory = open_memory().acting_as(identity), open_memory()
    mine, store = acting(memory, identity), memory.store
    access = Access(Authorization.of("svc", identity.scope), identity.scope)
    vectors = (PostgresVectors if inside.url else SqliteVectors)(store)

    async def holdout(run, id):
        entrant = Entrant(run_id=run.id, subject=WORD, deadline=Instant.now(), model=None, began=began)
        given = Assignment(run=entrant, arm=Arm.TREATMENT, at=Instant.now(), records={id: 1}, entry=True)
        await store.trials.assign(access, given)
        await store.trials.end(access, Ended(entrant, RunOutcome.VERIFIED, Usage()))

    def embedding(run, id):
        made = Embedding(id=id, revision=1, model_id="m", content_hash="0" * 64, vector=array("f", [1, 0]))
        return vectors.write(access, [made])

    write = {
        "embedding": embedding,
        "feedback": lambda run, id: submit(mine, uuid4(), id),
        "injection": lambda run, id: store.record_injection(access, Injection((id,), Instant.now())),
        "holdout": holdout,
        "settle": lambda run, id: mine.settle(WORD, passed=True),
        "run": lambda run, id: run.finish(),
    }[rival]

    async def after(seconds, start):
        await asyncio.sleep(max(seconds, 0))
        return await start()

    for lead in (-0.2, -0.004, -0.002, -0.001, 0, 0, 0.001, 0.002, 0.004, 0.05):
        began, id = Instant.now(), None
        if rival == "run":
            run = mine.run("triage", task=REQUEST)
            run.verdict(True)
        elif rival == "settle":
            run = await work(mine, passed=None, key=WORD, recall=False)
        else:
            run = await work(mine, recall=False)
            id = run.stored.id
        await asyncio.gather(
            after(-lead, lambda run=run, id=id: write(run, id)),
            after(lead, lambda id=id: eraser.retention.erase(id, subject=None if id else WORD)),
        )
        assert await inside.left() == {}


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_a_subjects_erasure_waits_for_a_write_that_has_yet_to_commit(
    memory, identity, inside, database
):
    mine = acting(memory, identity)
    run = mine.run("triage", task=REQUEST)
    run.verdict(True)
    host = await asyncpg.connect(database.app_url)
    async with host.transaction():
        await mine.finalize(run, transaction=host)
        erasing = asyncio.create_task(mine.retention.erase(subject=WORD))
        while not erasing.done() and not await inside.rows("SELECT FROM pg_locks WHERE NOT granted"):
            await asyncio.wait([erasing], timeout=0.01)
    await host.close()

    assert (await erasing).records == 1
    assert await inside.left() == {}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_reader_that_keeps_the_log_is_reported_and_a_repeat_finishes(
    url, mine, learn, inside, events
):
    id = await learn(mine, REQUEST)
    with closing(sqlite3.connect(url, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM records")
        erasing = asyncio.create_task(mine.retention.erase(id))
        await asyncio.sleep(0.3)
        await learn(mine, "an agent goes on meanwhile")
        assert not erasing.done()
        assert await erasing == Erasure("Deleted", 1, revision=2, scrubbed=False)
        assert (events[-1].operation, events[-1].failed, inside.holds(WORD)) == ("delete", True, True)

    assert await mine.retention.erase(id) == Erasure("Deleted", 0, revision=2)
    assert not inside.holds(WORD)


async def test_a_role_without_the_privilege_is_told_the_fix(database, identity, learn):
    async with Memory(database.owner_url) as owner:
        await owner.migrate(role=database.role)
    async with Memory(database.app_url) as memory:
        mine = acting(memory, identity)
        id = await learn(mine, REQUEST, key="ticket")
        with pytest.raises(StoreError, match="--allow-erasure"):
            await mine.retention.erase(id)
        with pytest.raises(ErasureError, match="--allow-erasure") as refusal:
            await mine.retention.erase(subject=WORD)

        assert refusal.value.erased == 0
        assert (await mine.settle("ticket", passed=True)).id == id


async def test_a_copy_keeps_subjects_erasable(tmp_path, database, identity, learn):
    async with Memory(str(tmp_path / "a.db")) as source, Memory(database.app_url) as target:
        late = acting(target, identity, "bob").run("triage", task=REQUEST)
        for subject in (WORD, "bob"):
            await learn(acting(source, identity, subject), REQUEST)
        await source.acting_as(identity).retention.erase(subject="bob")

        assert (await copy_records(source, target)).copied == 1
        late.verdict(True)
        assert (await late.finish()).id is None
        assert (await target.acting_as(identity).retention.erase(subject=WORD)).records == 1


@pytest.mark.parametrize("url", ["postgres", "sealed"], indirect=True)
async def test_a_run_that_was_erased_before_a_copy_stays_erased(tmp_path, memory, identity, learn, inside):
    run_id = uuid4()
    async with Memory(str(tmp_path / "a.db")) as source:
        old, new = source.acting_as(identity), memory.acting_as(identity)
        id, other = await learn(old, REQUEST, run_id=run_id), await learn(old, "a parcel is late")
        await old.retention.erase(id)
        reports = [await copy_records(source, memory) for _ in range(2)]
        await old.retention.erase(other)
        reports.append(await copy_records(source, memory))

    counts = [(each.copied, each.already_there, each.differing) for each in reports]
    assert counts == [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
    assert (await work(new, run_id=run_id)).finalization.outcome == "Failed"
    assert await new.retention.erase(id) == Erasure("Deleted", 0, revision=2)
    assert [each.id for each in (await new.lessons()).items] == [other]
    assert not inside.holds(WORD)


async def test_rating_anothers_lesson_keeps_no_word_of_the_subject(open_memory, identity, learn, inside):
    memory = open_memory()
    bob, theirs = acting(memory, identity, "bob"), acting(memory, identity)
    id = await learn(bob, "the refund is stuck on a database lock", fix=True)
    run = await work(theirs)
    assert (await theirs.feedback.rate(run.id, helpful=True)).counted == 1
    await memory.close()
    before = await bob.get(id), await bob.lifecycle.history(id)

    assert (await bob.retention.erase(subject=WORD)).records == 1

    assert not inside.holds(WORD)
    assert (await bob.get(id), await bob.lifecycle.history(id)) == before


async def test_submitted_text_stays_until_the_lesson_that_it_names_is_erased(memory, identity, learn, inside):
    bob, theirs = acting(memory, identity, "bob"), acting(memory, identity)
    id = await learn(bob, "the refund is stuck on a database lock")
    await submit(theirs, (await work(theirs)).id, id)

    await bob.retention.erase(subject=WORD)
    assert inside.holds(WORD)
    await bob.retention.erase(id)
    assert not inside.holds(WORD)


@pytest.mark.parametrize("key", [None, "ticket"])
@pytest.mark.parametrize("clock", [None, ScriptedClock()], ids=["real", "frozen"])
async def test_each_erasure_divides_earlier_runs_from_later_ones(open_memory, identity, key, clock):
    mine = acting(open_memory(clock=clock), identity)
    for records in (0, 1, 1):
        earlier = mine.run("triage", task=REQUEST)
        earlier.verdict(True)
        assert (await mine.retention.erase(subject=WORD)).records == records
        assert (await earlier.finish()).id is None
        assert (await work(mine, key=key)).stored


@pytest.mark.parametrize("when", [1, 3])
async def test_a_repeat_finishes_a_cancelled_erasure(memory, identity, inside, events, monkeypatch, when):
    mine, erase, begun = acting(memory, identity), memory.store.retention.erase, []
    for _ in range(3):
        await work(mine, recall=False)

    async def interrupted(*arguments):
        begun.append(arguments)
        if len(begun) == when:
            asyncio.get_running_loop().call_soon(erasing.cancel)
        return await erase(*arguments)

    monkeypatch.setattr(memory.store.retention, "erase", interrupted)
    erasing = asyncio.create_task(mine.retention.erase(subject=WORD))
    with pytest.raises(asyncio.CancelledError):
        await erasing
    assert (events[-1].operation, events[-1].outcome) == ("delete", "Faulted")

    assert (await mine.retention.erase(subject=WORD)).scrubbed
    assert (await inside.left(), inside.holds(WORD)) == ({}, False)


@pytest.mark.pgvector
async def test_no_warm_cache_of_an_owner_or_a_borrower_finds_an_erased_record(open_memory, identity, learn):
    memories = [open_memory(embedder=ScriptedEmbedder({"refund": ["money back"]})) for _ in range(2)]
    mine = acting(memories[0], identity)
    id = await learn(mine, "refund")
    await mine.index.rebuild()
    admin, team = Administration("root", datetime.now(UTC)), replace(identity.scope, team="night")
    await mine.grants.issue(id, to=team, reason="why", expires=DAY, admin=admin)
    readers = [acting(each, identity, team=team) for each in memories for team in (None, "night")]

    async def found():
        recalls = [await each.recall(text) for each in readers for text in ("refund", "money back")]
        assert {(each.outcome, each.fallback) for each in recalls} == {("Completed", None)}
        return [[each.id for each in (*recall.lessons, *recall.omitted)] for recall in recalls]

    assert await found() == [[id]] * 8
    await mine.retention.erase(subject=WORD)
    assert await found() == [[]] * 8
    later = await learn(mine, "a parcel is late")  # It may take the erased record's place in the index.
    await mine.index.rebuild()
    assert {each for ids in await found() for each in ids} <= {later}
    assert [each.id for each in (await readers[2].recall("a parcel is late")).lessons] == [later]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("keyed", [False, True])
async def test_no_run_is_lost_to_a_rewrite_that_outlasts_its_timeout(
    url, open_memory, identity, learn, keyed
):
    hasty = open_memory(Settings(timeouts=Timeouts(recall=20, join=20, finalize=0.3, reflect=0.1)))
    mine = open_memory().acting_as(identity)
    id = await learn(mine, REQUEST)
    bob = acting(hasty, identity, "bob")
    runs = [bob.run("triage", task=REQUEST, key=f"t{n}" if keyed else None) for n in range(4)]
    for run in runs:
        await run.join()
        run.verdict(True)
    with closing(sqlite3.connect(url, isolation_level=None)) as slow:
        slow.execute("BEGIN IMMEDIATE")  # The lock that a long rewrite holds.
        erasing = asyncio.create_task(mine.retention.erase(id))
        at_first = await asyncio.gather(*(run.finish() for run in runs))
    await erasing
    await hasty.close()

    assert [each.outcome for each in at_first] == ["OutcomeUnknown"] * 4
    assert [(await mine.get(run.stored.id)).payload.task_summary for run in runs] == [REQUEST] * 4
    assert len((await mine.lessons()).items) == 4


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_a_keyed_run_that_a_rewrite_kept_from_opening_is_stored_by_a_repeat(
    url, open_memory, identity, monkeypatch
):
    hasty = open_memory(Settings(timeouts=Timeouts(recall=20, join=0.1, finalize=1, reflect=0.5)))
    mine = hasty.acting_as(identity)
    await mine.recall(REQUEST)
    with closing(sqlite3.connect(url, isolation_level=None)) as slow:
        slow.execute("BEGIN IMMEDIATE")
        run = await work(mine, key="ticket")
        assert run.finalization.outcome == "OutcomeUnknown"
    # Only the wait for the lock is meant to run out.
    monkeypatch.setattr(hasty._runtime, "settings", open_memory().settings)

    assert (await run.finish()).status == "Validated"
    assert not await mine.open_runs()


async def test_without_our_schema_records_go_by_id_or_age_and_a_subject_is_refused(database, identity, learn):
    await execute(database.superuser_url, "DROP SCHEMA agent_experience_python CASCADE")
    async with Memory(database.app_url) as memory:
        mine = acting(memory, identity)
        ids = [await learn(mine, REQUEST) for _ in range(2)]
        for dry_run in (True, False):
            with pytest.raises(StoreError, match="erase by ID"):
                await mine.retention.erase(subject=WORD, dry_run=dry_run)
        moment = timedelta(microseconds=1)

        assert await mine.retention.sweep(moment, dry_run=True) == Erasure("WouldDelete", 2)
        assert await mine.retention.erase(ids[0]) == Erasure("Deleted", 1, revision=2)
        assert await mine.retention.sweep(moment) == Erasure("Deleted", 1)
        assert not (await mine.recall(REQUEST)).lessons


async def test_a_call_that_is_unclear_about_what_to_erase_is_refused(mine):
    for call in (
        mine.retention.erase(),
        mine.retention.erase(uuid4(), subject="ann"),
        mine.retention.erase(subject=" "),
        mine.retention.erase(uuid4(), subtree=True),
        mine.retention.sweep(timedelta(0)),
        mine.retention.sweep(DAY, limit=501),
    ):
        with pytest.raises(UsageError):
            await call
