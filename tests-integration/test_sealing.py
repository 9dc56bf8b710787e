"""Sealed records on PostgreSQL: what a dump holds, and what a destroyed or missing key means."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Administration, Memory, Settings, StoreError, Timeouts
from agentexperience.core.copier import copy_records
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import EnvelopeKeyStore, KeyRef, LocalKek, NoKey, SealError, SqliteKeys
from agentexperience.postgres.vault import run_key_id
from tools.testdb import execute
from tools.testdb.discovery import binaries

WORD = "zanzibarquux"
REQUEST = "the refund for a duplicate charge failed"
ADMIN = Administration("root", datetime(2020, 1, 1, tzinfo=UTC))
PATIENT = Settings(timeouts=Timeouts(recall=20, vectors=10, finalize=30, background=30))


class Watched:
    """A key store whose calls can be counted, failed and held up."""

    def __init__(self, keys):
        self.keys, self.before = keys, None

    def __getattr__(self, name):
        async def call(refs):
            if self.before:
                await self.before(name, refs)
            return await getattr(self.keys, name)(refs)

        return call


@pytest.fixture
async def acting(database, identity):
    opened = []

    def act(keys, *, url=database.app_url, who=identity, pool=10, **options):
        opened.append(Memory(PostgresStore(url, keys=keys, max_size=pool), settings=PATIENT, **options))
        return opened[-1], opened[-1].acting_as(who)

    yield act
    for memory in opened:
        await memory.close()


def dump(database):
    return subprocess.run(
        [binaries() / "pg_dump", database.superuser_url], capture_output=True, check=True
    ).stdout


def restore(backup, database):
    command = [binaries() / "psql", "-q", "-v", "ON_ERROR_STOP=1", database.superuser_url]
    subprocess.run(command, input=backup, capture_output=True, check=True)


async def plant(mine, *, key=None):
    """Put the word wherever a run has text that is not searched."""
    options = {"task": f"{REQUEST} <a {WORD}>", "metadata": {"region": WORD}, "recall": False, "key": key}
    async with mine.run("triage", **options) as run:
        run.record_call(WORD, {"note": WORD, WORD: True}, error=f"no {WORD}")
        run.record_call(WORD, {"note": WORD, WORD: False}, result=WORD)
        if key is None:
            run.verdict(True)
    return run.stored.id if key is None else run.id


async def plant_history(mine):
    id = await plant(mine)
    await plant(mine, key="ticket")
    async with mine.run("triage", task=REQUEST) as run:
        run.record_call("refund", {}, result="ok")
        run.verdict(True)
    assert (await mine.feedback.rate(run.id, helpful=True)).counted
    assert (await mine.lifecycle.reinforce(id, reason=WORD)).outcome == "Committed"
    to = replace(mine.identity.scope, team="night")
    issued = await mine.grants.issue(id, to=to, reason=WORD, expires=timedelta(days=1), admin=ADMIN)
    await mine.grants.revoke(issued.grant.id, reason=f"{WORD}!", admin=ADMIN)
    return id, issued.grant.id


async def check_history(mine, id, grant):
    assert (await mine.get(id)).payload.environment.metadata["region"] == WORD
    assert WORD in repr(await mine.lifecycle.history(id))
    assert "rated helpful" in repr(await mine.confidence.evidence(id))
    assert [event.reason for event in (await mine.grants.history(grant)).events] == [WORD, f"{WORD}!"]
    assert [(each.reason, each.revocation_reason) for each in (await mine.grants.list(id)).items] == [
        (WORD, f"{WORD}!")
    ]
    assert (await mine.settle("ticket", passed=True, check="closed")).status == "Validated"


async def test_a_dump_holds_no_word_outside_the_lexemes(acting, keys, database):
    _, mine = acting(keys)
    planted = await plant_history(mine)

    backup = dump(database)

    assert b"'refund':" in backup
    assert WORD.encode() not in backup
    assert b"rated helpful" not in backup
    await check_history(mine, *planted)


async def test_a_copy_is_sealed_with_its_history(acting, keys, database, identity, tmp_path):
    target, mine = acting(keys)
    async with Memory(tmp_path / "lessons.db", settings=PATIENT) as source:
        planted = await plant_history(source.acting_as(identity))
        assert (await copy_records(source, target)).copied == 2

    backup = dump(database)

    assert WORD.encode() not in backup
    assert b"rated helpful" not in backup
    await check_history(mine, *planted)


@pytest.mark.pgvector
async def test_a_restored_dump_cannot_open_what_was_erased_since(
    acting, keys, learn, database, empty_database, identity
):
    _, mine = acting(keys, who=replace(identity, subject="ann"))
    erased = await plant(mine)
    await plant(mine, key="ticket")
    kept = await learn(acting(keys)[1], "reset the password")
    backup = dump(database)
    await mine.retention.erase(subject="ann")

    restore(backup, empty_database)
    _, restored = acting(keys, url=empty_database.app_url)

    rows = await execute(
        empty_database.superuser_url,
        "SELECT FROM agent_experience.experience_records WHERE payload_version = 2",
    )
    assert len(rows) == 2
    assert await restored.get(erased) is None
    assert (await restored.recall(REQUEST)).block == ""
    assert [each.id for each in (await restored.lessons()).items] == [kept]
    assert (await restored.lifecycle.history(erased)).outcome == "Deleted"
    assert (await restored.lifecycle.revoke(erased, reason="wrong")).outcome == "Deleted"
    assert (await restored.settle("ticket", passed=True, check="closed")).id is None
    assert (await restored.retention.erase(erased)).records == 1


async def test_sealed_lexemes_equal_a_plain_twins(acting, keys, learn, database):
    request = "Re-send bob@acme.com's invoice, 退款失败 — twice"
    await learn(acting(None)[1], request, fix=True)
    _, mine = acting(keys)
    sealed = await learn(mine, request, "send", fix=True)

    plain, twin = await execute(
        database.superuser_url,
        "SELECT coalesce(search_vector_sealed, search_vector)::text, reflection_model_authored"
        " FROM agent_experience.experience_records ORDER BY payload_version",
    )

    assert tuple(plain) == tuple(twin)
    assert sealed in [each.id for each in (await mine.recall("bob acme invoice 退款失败")).lessons]


async def test_a_missing_key_store_or_key_is_an_error(acting, keys, tmp_path):
    id = await plant(acting(keys)[1])
    async with EnvelopeKeyStore(SqliteKeys(tmp_path / "other.db"), LocalKek("test", bytes(32))) as other:
        for wrong, cause in ((None, "has no key store"), (other, "never held")):
            _, mine = acting(wrong)
            for call in (mine.get(id), mine.lessons(), mine.lifecycle.history(id)):
                with pytest.raises(SealError, match=cause):
                    await call
            with pytest.raises(StoreError, match="key store"):
                await mine.retention.erase(id)
            found = await mine.recall(REQUEST)
            assert (found.outcome, cause in found.reason) == ("Failed", True)
    assert await acting(keys)[1].get(id)


async def test_a_sealed_open_run_is_not_erased_without_its_key(acting, keys, identity):
    await plant(acting(keys, who=replace(identity, subject="ann"))[1], key="ticket")

    with pytest.raises(StoreError, match="has no key store"):
        await acting(None)[1].retention.erase(subject="ann")


async def test_an_open_runs_key_goes_when_it_is_finalized(acting, keys, identity):
    _, mine = acting(keys)
    ref = KeyRef(run_key_id(await plant(mine, key="ticket"), identity.scope), identity.scope)
    assert not isinstance((await keys.get([ref]))[0], NoKey)

    settled = await mine.settle("ticket", passed=True, check="closed")

    assert await keys.get([ref]) == [NoKey.DESTROYED]
    assert (await mine.get(settled.id)).task_id == "triage"


async def test_a_refusal_destroys_nothing_and_a_failed_destruction_erases_nothing(acting, keys):
    _, mine = acting(watched := Watched(keys))
    id = await plant(mine)
    assert (await mine.retention.erase(id, expected_revision=9)).outcome == "StaleRevision"

    async def fail(name, refs):
        if name == "destroy":
            raise OSError(WORD)

    watched.before = fail
    with pytest.raises(StoreError, match=r"^the key store failed with OSError$"):
        await mine.retention.erase(id)
    assert await mine.get(id)


async def test_a_cancelled_erasure_commits_once_it_has_reached_the_key(acting, keys, database):
    _, mine = acting(watched := Watched(keys))
    id = await plant(mine)

    async def cancel(name, refs):
        if name == "destroy":
            erasure.cancel()

    watched.before = cancel
    erasure = asyncio.create_task(mine.retention.erase(id))
    with pytest.raises(asyncio.CancelledError):
        await erasure

    [(status,)] = await execute(
        database.superuser_url, "SELECT status FROM agent_experience.experience_records"
    )
    assert status == "Deleted"


async def test_a_cancelled_erasure_logs_nothing_that_its_key_store_says(acting, keys, caplog):
    _, mine = acting(watched := Watched(keys))
    id = await plant(mine)

    async def cancel_and_fail(name, refs):
        if name == "destroy":
            erasure.cancel()
            raise OSError(WORD)

    watched.before = cancel_and_fail
    erasure = asyncio.create_task(mine.retention.erase(id))
    with pytest.raises(asyncio.CancelledError):
        await erasure

    assert WORD not in caplog.text


async def test_a_recall_asks_for_its_keys_once_and_holds_no_connection(acting, keys, learn):
    _, mine = acting(watched := Watched(keys), pool=1)
    for tool in ("refund", "credit"):
        await learn(mine, REQUEST, tool)
    calls = []

    async def use_the_only_connection(name, refs):
        calls.append((name, len(refs)))
        await mine.get(uuid4())

    watched.before = use_the_only_connection

    assert len((await mine.recall(REQUEST)).lessons) == 2
    assert calls == [("get", 2)]


async def test_a_sealed_record_is_written_in_the_hosts_transaction(acting, keys, database):
    _, mine = acting(keys)
    connection = await asyncpg.connect(database.app_url)
    async with mine.run("triage", task=REQUEST) as run, connection.transaction():
        run.record_call("refund", result="ok")
        run.verdict(True)
        id = (await mine.finalize(run, transaction=connection)).id
        assert await mine.get(id) is None
    await connection.close()

    assert [each.id for each in (await mine.recall(REQUEST)).lessons] == [id]


@pytest.mark.pgvector
async def test_existing_records_are_sealed_in_batches_and_read_the_same(
    acting, keys, learn, database, identity
):
    memory, plain = acting(None, embedder=ScriptedEmbedder())
    id = await plant(plain)
    await plant(plain, key="ticket")
    await learn(acting(None, who=replace(identity, scope=replace(identity.scope, team="night")))[1], REQUEST)
    await plain.index.rebuild()
    before = await plain.get(id), (await plain.recall(REQUEST, require={"region": WORD})).block
    assert WORD in before[1]
    memory, mine = acting(keys, embedder=ScriptedEmbedder())

    counted = await memory.store.seal(identity, subtree=True, dry_run=True)
    first = await memory.store.seal(identity, subtree=True, limit=1)
    rest = await memory.store.seal(identity, subtree=True)

    assert [(each.records, each.runs, each.more) for each in (counted, first, rest)] == [
        (2, 1, False),
        (1, 1, True),
        (1, 0, False),
    ]
    assert (await mine.get(id), (await mine.recall(REQUEST, require={"region": WORD})).block) == before
    assert (await mine.index.rebuild()).skipped == 1
    backup = dump(database)
    assert b"\tkeyed:" in backup
    assert WORD.encode() not in backup


async def test_a_record_that_another_library_sealed_is_found_and_listed(acting, keys, learn, database):
    _, mine = acting(keys)
    id = await learn(mine, REQUEST, fix=True)
    await learn(mine, "reset the password", task_id="triaging")
    # Such a record comes without a note, so it is filed from its lexemes alone.
    for table in ("notes", "copies", "wordings", "postings", "lessons"):
        await execute(database.superuser_url, f"DELETE FROM agent_experience_python.{table}")
    await execute(
        database.superuser_url,
        "SELECT set_config('search_path', 'agent_experience_python', true),"
        " agent_experience_python.file_in_scope($1, $2, true)",
        mine.identity.scope.fields,
        id,
    )

    [(terms,)] = await execute(database.superuser_url, "SELECT terms FROM agent_experience_python.wordings")

    assert terms == "charg duplic fail refund triag"
    assert [each.id for each in (await mine.recall(REQUEST)).lessons] == [id]
    assert [each.id for each in (await mine.lessons(task_id="triage", limit=1)).items] == [id]


async def test_the_command_counts_and_asks_before_it_seals(acting, keys, database, keys_in_environment):
    id = await plant(acting(None)[1])
    await keys.check()

    def seal(*options):
        command = [sys.executable, "-m", "agentexperience.cli", "seal", "--db", database.app_url, *options]
        done = subprocess.run(
            [*command, "--scope", "acme/support/refunds"],
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        return done.stdout + done.stderr

    assert "Seal 1 record in scope acme/support/refunds? There is no terminal" in seal()
    assert seal("--dry-run") == "Would seal 1 record in scope acme/support/refunds.\n"
    assert seal("--yes") == "Sealed 1 record in scope acme/support/refunds.\n"
    assert WORD.encode() not in dump(database)
    assert await acting(keys)[1].get(id)
