"""Living beside the host's own work, and beside the other libraries."""

import asyncio
import json
import random
from contextlib import asynccontextmanager

import asyncpg
import pytest

from agentexperience.core import Identity, Memory, Scope, StoreError, UsageError, copy_records
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import EnvelopeKeyStore, LocalKek, SqliteKeys
from agentexperience.postgres.statements import scripts

IDENTITY = Identity(principal="svc", scope=Scope("acme", "support", "refunds"))
RIVAL = Identity(principal="svc", scope=Scope("rival", "support", "refunds"))
REQUEST = "the refund is stuck on a database lock"


@asynccontextmanager
async def connected(url):
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


def fixed(mine, task=REQUEST):
    run = mine.run("triage", task=task, recall=False)
    run.record_call("unlock", {"force": True}, error="exit 3")
    run.record_call("unlock", {"force": False}, result="ok")
    run.verdict(True)
    return run


async def recalled(mine, task=REQUEST):
    found = await mine.recall(task)
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


@pytest.fixture
async def memory(database):
    async with Memory(database.app_url) as memory:
        yield memory


@pytest.fixture
def mine(memory):
    return memory.acting_as(IDENTITY)


@pytest.fixture
async def dotnet(empty_database):
    """The contract's schema and the .NET journal, with nothing of ours."""
    async with connected(empty_database.owner_url) as owner:
        for name, script in scripts("migrations/contract").items():
            if not name.endswith("_vectors.sql"):
                await owner.execute(script)
        await owner.execute("CREATE TABLE agent_experience.schema_versions (scriptname varchar(255))")
        await owner.execute(
            f"""GRANT USAGE ON SCHEMA agent_experience TO {empty_database.role};
            GRANT SELECT, INSERT ON agent_experience.experience_records, agent_experience.lifecycle_events
               TO {empty_database.role}"""
        )
    return empty_database


@pytest.mark.parametrize("commit", [True, False])
async def test_a_record_in_the_hosts_transaction_shares_its_fate(database, mine, commit):
    async with connected(database.app_url) as host:
        await host.execute("BEGIN")
        async with fixed(mine) as run:
            written = await mine.finalize(run, transaction=host)
        assert (written.outcome, run.stored, await recalled(mine)) == ("AwaitingCommit", None, [])
        # The open transaction holds up no other writer of the scope.
        assert (await fixed(mine, "rotate the certificate").finish()).outcome == "Validated"
        await host.execute("COMMIT" if commit else "ROLLBACK")

    assert await recalled(mine) == [written.id] * commit
    assert (await mine.finalize(run.id)).outcome == ("AlreadyFinalized" if commit else "RunNotFound")


async def test_our_failure_leaves_the_hosts_transaction_usable(database, mine):
    async with connected(database.app_url) as host:
        with pytest.raises(UsageError, match="in a transaction"):
            await mine.finalize(fixed(mine), transaction=host)
        async with host.transaction(readonly=True):
            with pytest.raises(StoreError, match="read-only"):
                await mine.finalize(fixed(mine), transaction=host)
            assert await host.fetchval("SELECT 1") == 1


async def test_a_repeatable_read_host_commits_though_another_wrote_meanwhile(database, mine):
    await fixed(mine, "first").finish()
    async with connected(database.app_url) as host, host.transaction(isolation="repeatable_read"):
        written = await mine.finalize(fixed(mine), transaction=host)
        await fixed(mine, "second").finish()
    await fixed(mine, "third").finish()

    assert await recalled(mine) == [written.id]


async def test_no_table_of_ours_shows_another_tenants_row(database, memory):
    await fixed(memory.acting_as(RIVAL)).finish()
    listing = "SELECT tablename, rowsecurity FROM pg_tables WHERE schemaname = 'agent_experience_python'"
    async with connected(database.app_url) as app:
        tables = {name: secured for name, secured in await app.fetch(listing) if name != "migrations"}

        async def rows_seen_as(tenant):
            for bound in ("application", "project", "team", "agent", "user"):
                await app.execute(f"SET agent_experience.auth_{bound} = ''")
            await app.execute(
                f"SET agent_experience.auth_set = 'on'; SET agent_experience.auth_tenant = '={tenant}'"
            )
            seen = {name for name in tables if await app.fetch(f"SELECT FROM agent_experience_python.{name}")}
            call = "SELECT agent_experience_python.read_candidates($1, '{0}', '{}', 0, 9)"
            return seen, await app.fetchval(call, RIVAL.scope.fields) is not None

        assert all(tables.values())
        assert await rows_seen_as("acme") == (set(), False)
        seen, found = await rows_seen_as("rival")
        assert found and seen >= {"notes", "scopes", "lessons", "wordings", "copies", "postings"}


@pytest.mark.parametrize("may_call_the_search", [True, False])
async def test_learning_and_recall_need_nothing_of_ours_in_the_database(dotnet, may_call_the_search):
    if may_call_the_search:
        async with connected(dotnet.owner_url) as owner:
            await owner.execute(
                f"GRANT EXECUTE ON FUNCTION agent_experience.search_experience_text TO {dotnet.role}"
            )
    async with Memory(dotnet.app_url) as memory:
        mine = memory.acting_as(IDENTITY)
        id = (await fixed(mine).finish()).id
        await fixed(memory.acting_as(RIVAL)).finish()

        assert await recalled(mine, "refunds stuck; the database's lock \\ & 'again") == [id]
        assert "Fix: unlock(force=false)" in (await mine.recall(REQUEST)).block
        assert await recalled(mine, "which database should I learn for a job in sales?") == []
        assert not (await mine.lessons()).injections_tracked


async def test_records_from_before_our_schema_are_found_and_folded_after_it(dotnet):
    async with Memory(dotnet.app_url) as memory:
        ids = [(await fixed(memory.acting_as(IDENTITY), f"{REQUEST} {n}").finish()).id for n in range(3)]
    async with Memory(dotnet.owner_url) as owner:
        await owner.migrate(role=dotnet.role)

    async with Memory(dotnet.app_url) as memory:
        [lesson] = (await memory.acting_as(IDENTITY).recall(REQUEST)).lessons

    assert (lesson.id, lesson.total_runs, lesson.components[0].value) == (ids[-1], 3, pytest.approx(1))


async def test_search_needs_nothing_of_ours_and_failures_are_counted_from_the_migration_on(dotnet):
    async with Memory(dotnet.app_url) as memory:
        mine = memory.acting_as(IDENTITY)
        wanted, _ = await mine.finalize_all([fixed(mine), fixed(mine, "a parcel is lost")])
        assert [each.id for each in (await mine.lessons(search="locks")).items] == [wanted.id]
        assert not (await mine.failures()).tracked
    async with Memory(dotnet.owner_url) as owner:
        await owner.migrate()
        [failure] = (await owner.acting_as(IDENTITY).failures()).items
    assert (failure.tool, failure.error_class, failure.runs, failure.fixed_runs) == ("unlock", None, 2, 2)
    assert failure.fix == failure.example


async def test_another_librarys_erasure_takes_our_rows_too(database, mine):
    older, newer = [(await fixed(mine).finish()).id for _ in range(2)]
    purge = "SELECT agent_experience.purge_experience_record($1, $2, $3, $4, $5, $6, $7, NULL, now())"
    async with connected(database.owner_url) as owner:
        assert await recalled(mine) == [newer]
        await owner.execute(purge, newer, *IDENTITY.scope.fields)
        assert await recalled(mine) == [older]
        await owner.execute(purge, older, *IDENTITY.scope.fields)

        assert await recalled(mine) == []
        for table in ("notes", "lessons", "wordings", "copies", "postings"):
            assert not await owner.fetch(f"SELECT FROM agent_experience_python.{table}"), table


async def test_a_database_that_is_unmigrated_or_newer_says_what_to_do(empty_database, database):
    async with connected(database.owner_url) as owner:
        await owner.execute(
            "INSERT INTO agent_experience_python.migrations VALUES ('own/9999_future.sql', now())"
        )

    for url, advice in ((empty_database.app_url, "agentexperience migrate"), (database.app_url, "upgrade")):
        async with Memory(url) as memory:
            with pytest.raises(StoreError, match=advice):
                await memory.acting_as(IDENTITY).lessons()


async def test_a_copy_from_sqlite_keeps_records_lessons_and_history(database, memory, tmp_path):
    async with Memory(tmp_path / "lessons.db") as source:
        mine = source.acting_as(IDENTITY)
        await mine.finalize_all([fixed(mine, f"{REQUEST} {n}") for n in range(205)])
        await fixed(source.acting_as(RIVAL)).finish()
        async with mine.run("triage", task=REQUEST) as run:
            pass

        first, again = await copy_records(source, memory), await copy_records(source, memory)

        assert (first.scopes, first.copied, again.copied, again.already_there) == (2, 206, 0, 206)
        copy = memory.acting_as(IDENTITY)
        assert (await copy.lessons(limit=500)).items == (await mine.lessons(limit=500)).items
        assert (await copy.recall(REQUEST)).block == run.block != ""
    async with connected(database.owner_url) as owner:
        actors = await owner.fetch("SELECT actor, count(*) FROM agent_experience.lifecycle_events GROUP BY 1")
    assert list(map(tuple, actors)) == [("svc", 206)]


PURGE = """SELECT agent_experience.purge_experience_record(
    $1, 'acme', 'support', 'refunds', NULL, NULL, NULL, NULL, now())"""


async def foreign(owner, payload, *, user=None, at="now"):
    """Insert as another library does, with no note."""
    return await owner.fetchval(
        """INSERT INTO agent_experience.experience_records (
               experience_id, source_run_id, tenant_id, application_id, project_id, user_id, task_id, status,
               reuse_confidence, supporting_validations, contradictions, revision, created_at, updated_at,
               payload_version, payload)
           VALUES (gen_random_uuid(), gen_random_uuid(), 'acme', 'support', 'refunds', $2, 'triage',
                   'Validated', 0.6, 1, 0, 1, $3::text::timestamptz, $3::text::timestamptz, 1, $1)
           RETURNING experience_id""",
        json.dumps(payload),
        user,
        at,
    )


async def test_odd_foreign_rows_fail_neither_their_writer_nor_the_scopes_readers(database, mine, caplog):
    good = (await fixed(mine).finish()).id
    asked = {"taskSummary": REQUEST}
    odd = [
        None,
        7,
        "text",
        [[]],
        {"taskSummary": "x" * 9000},
        {"taskSummary": {}, "attempts": 1, "outcome": []},
    ]
    odd += [asked | {"attempts": [{"toolCalls": [1, None, [], {"arguments": 2}]}]}]
    odd += [asked | {"environment": {"metadata": each}} for each in ({"region": 1}, [], [{"a": None}])]
    async with connected(database.owner_url) as owner:
        ids = [await foreign(owner, each) for each in odd] + [await foreign(owner, asked, at="infinity")]

        found = await mine.recall(REQUEST, prefer={"region": "eu"}, limit=8)
        assert [lesson.id for lesson in found.lessons] == [good], found.reason
        assert [item.id for item in (await mine.lessons()).items] == [good]
        assert str(ids[0]) in caplog.text and REQUEST not in caplog.text
        for id in ids:
            await owner.execute(PURGE, id)


async def test_a_very_long_scope_field_does_not_fail_another_librarys_write(dotnet):
    async with Memory(dotnet.owner_url) as memory, connected(dotnet.owner_url) as owner:
        await owner.execute("DROP INDEX IF EXISTS agent_experience.ix_py_records_scope")  # .NET has none.
        await memory.migrate()
        for _ in range(2):
            await foreign(owner, {"taskSummary": REQUEST}, user=random.Random(1).randbytes(5000).hex())
        assert await owner.fetchval("SELECT array_agg(wordings) FROM agent_experience_python.scopes") == [1]


async def test_sealing_leaves_only_the_contracts_lexemes_in_our_tables(database, mine):
    id = (await fixed(mine).finish()).id
    async with connected(database.owner_url) as owner:
        seal = "SELECT agent_experience.seal_experience_record($1, $2, $3, $4, $5, $6, $7, 1, $8)"
        assert (
            await owner.fetchval(seal, id, *IDENTITY.scope.fields, '{"sealed": "aexp-sealed:v1:AA"}')
            == "Sealed"
        )
        for table in ("notes", "wordings", "postings"):
            kept = str(await owner.fetch(f"SELECT t::text FROM agent_experience_python.{table} t"))
            assert "unlock" not in kept and "~" not in kept
        lexemes = await owner.fetchval(
            "SELECT tsvector_to_array(search_vector_sealed) FROM agent_experience.experience_records"
        )
        posted = await owner.fetchval(
            "SELECT array_agg(term) FROM agent_experience_python.postings WHERE term !~ '^[#!]'"
        )
        assert "stuck" in posted and set(posted) <= set(lexemes)


async def test_sealed_records_work_without_our_schema(dotnet, tmp_path):
    async with (
        EnvelopeKeyStore(SqliteKeys(tmp_path / "keys.db"), LocalKek("test", bytes(32))) as keys,
        Memory(PostgresStore(dotnet.owner_url, keys=keys)) as memory,
    ):
        mine = memory.acting_as(IDENTITY)
        ids = [(await fixed(mine).finish()).id for _ in range(2)]

        assert (await mine.recall(REQUEST)).lessons[0].id in ids
        assert (await mine.recall("sealed")).lessons == ()
        assert len((await mine.lessons(task_id=(await mine.get(ids[0])).task_id)).items) == 2
        assert not (await mine.lessons(task_id="(sealed)")).items
        await mine.lifecycle.revoke(ids[0], reason="wrong")
        assert (await mine.get(ids[1])).status == "Revoked"
        assert (await mine.retention.erase(ids[0])).records == 1


async def test_transactions_that_take_two_scopes_in_opposite_orders_both_commit(database):
    async with connected(database.owner_url) as one, connected(database.owner_url) as two:
        for connection, user in ((one, "a"), (two, "b")):
            await connection.execute("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")
            await foreign(connection, {"taskSummary": REQUEST}, user=user)

        async def finish(connection, user):
            await foreign(connection, {"taskSummary": REQUEST}, user=user)
            await connection.execute("COMMIT")

        await asyncio.gather(finish(one, "b"), finish(two, "a"))
        for user in "ab":
            await foreign(one, {"taskSummary": REQUEST}, user=user)
        assert await one.fetchval("SELECT array_agg(records) FROM agent_experience_python.lessons") == [3, 3]


async def test_racing_writers_and_erasers_leave_the_tally_and_bits_right(database, mine):
    async def churn():
        async with connected(database.owner_url) as owner:
            for _ in range(4):
                await owner.execute(PURGE, (await fixed(mine).finish()).id)
                async with owner.transaction():
                    await owner.execute(PURGE, await foreign(owner, {"taskSummary": REQUEST}))
                await recalled(mine)
        await fixed(mine).finish()

    await asyncio.gather(*(churn() for _ in range(4)))

    assert [lesson.total_runs for lesson in (await mine.recall(REQUEST)).lessons] == [4]


@pytest.mark.parametrize("analyzed", [False, True])
async def test_plans_made_for_a_tiny_scope_read_few_rows_of_a_large_one(database, analyzed):
    def task(n):
        return " ".join("".join(random.Random(n * 3 + k).choices("bcdfghklmnp", k=7)) for k in range(3))

    async def use(n):
        assert await recalled(mine, task(0)) and (await fixed(mine, task(n)).finish()).id
        if (
            not analyzed
        ):  # Else an injection's foreign key and policy keep their plans until the next ANALYZE.
            async with mine.run("triage", task=task(0)) as run:
                run.verdict(True)

    async def rows_read():
        await pool.execute("SELECT pg_stat_force_next_flush()")
        counts = "SELECT relname, seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_user_tables"
        return dict(await pool.fetch(counts))

    async with (
        asyncpg.create_pool(database.app_url, min_size=1, max_size=1) as pool,
        Memory(PostgresStore(pool)) as memory,
        connected(database.owner_url) as owner,
    ):
        mine = memory.acting_as(IDENTITY)
        await fixed(mine, task(0)).finish()
        if analyzed:
            await owner.execute("ANALYZE")
        for n in range(1, 9):
            await use(n)
        await mine.finalize_all([fixed(mine, task(n)) for n in range(10, 410)])
        async with pool.acquire() as connection:
            await connection.reload_schema_state()  # The driver's statements expire; functions' plans do not.
        await use(500)
        before = await rows_read()
        await use(501)
        read = {name: count - before[name] for name, count in (await rows_read()).items()}

    assert read["experience_records"] and {name: n for name, n in read.items() if n > 200} == {}
