"""Grants that another library writes, with our schema and without it."""

import random
from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import Identity, Memory, Scope, Settings, Timeouts
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import EnvelopeKeyStore, LocalKek, SqliteKeys
from tools.testdb import execute

OWNER = Identity(principal="owner", scope=Scope("acme", "support", "refunds", team="a"))
READER = Identity(principal="reader", scope=replace(OWNER.scope, team="b"))
REQUEST = "the refund is stuck on a database lock"
PATIENT = Settings(timeouts=Timeouts(recall=20, vectors=10, finalize=30))
GRANTS = "agent_experience.experience_grants"
SCHEMAS = {
    "ours": "SELECT",
    "the contract's": "DROP SCHEMA agent_experience_python CASCADE",
    "no search function": "DROP SCHEMA agent_experience_python CASCADE;"
    " DROP FUNCTION agent_experience.search_experience_text",
}


@pytest.fixture(params=SCHEMAS)
async def shared(request, database):
    for statement in SCHEMAS[request.param].split(";"):
        await execute(database.superuser_url, statement)
    return database


@pytest.fixture
def events():
    return []


@pytest.fixture
async def memory(shared, events):
    async with Memory(shared.app_url, settings=PATIENT, on_event=events.append) as memory:
        yield memory


async def learned(memory, who=OWNER):
    run = memory.acting_as(who).run("triage", task=REQUEST, recall=False)
    run.record_call("unlock", {}, result="ok")
    run.verdict(True)
    return (await run.finish()).id


async def lent(memory, database):
    id = await learned(memory)
    await execute(
        database.superuser_url,
        f"""INSERT INTO {GRANTS} (
                grant_id, experience_id, tenant_id, application_id, project_id, team_id, recipient_tenant_id,
                recipient_application_id, recipient_project_id, recipient_team_id, reason,
                administrator_principal_id, issued_at, expires_at)
            VALUES ('{uuid4()}', '{id}', 'acme', 'support', 'refunds', 'a', 'acme', 'support', 'refunds', 'b',
                    'why', 'root', now() - interval '1 hour', now() + interval '1 day')""",
    )
    return id


async def named(memory):
    found = await memory.acting_as(READER).recall(REQUEST)
    assert found.outcome == "Completed", found.reason
    return [each.id for each in (*found.lessons, *found.omitted)]


@pytest.mark.parametrize(
    "ending",
    [
        f"UPDATE {GRANTS} SET revoked_at = now(), revocation_reason = 'done'",
        f"UPDATE {GRANTS} SET expires_at = now()",
        "SELECT agent_experience.purge_experience_record("
        "'{id}', 'acme', 'support', 'refunds', 'a', NULL, NULL, NULL, now())",
    ],
    ids=["revoked", "expired", "erased"],
)
async def test_another_librarys_grant_counts_until_it_ends(shared, memory, ending):
    await learned(memory)  # A copy that is not lent.
    id = await lent(memory, shared)
    assert await named(memory) == [id]
    assert (await memory.acting_as(READER).get(id)).scope == OWNER.scope

    await execute(shared.superuser_url, ending.format(id=id))

    assert (await named(memory), await memory.acting_as(READER).get(id)) == ([], None)
    if "agent_experience_python" in str(
        await execute(shared.superuser_url, "SELECT nspname FROM pg_namespace")
    ):
        readers = "SELECT number FROM agent_experience_python.scopes WHERE scope[4] = 'b'"
        for table in ("wordings", "postings"):
            left = f"SELECT FROM agent_experience_python.{table} WHERE number IN ({readers})"
            assert await execute(shared.superuser_url, left) == []


async def test_grants_that_become_unreadable_leave_the_exact_scope_and_one_report(shared, memory, events):
    id, own = await lent(memory, shared), await learned(memory, READER)
    assert set(await named(memory)) == {id, own}
    await execute(shared.superuser_url, f"REVOKE SELECT ON {GRANTS} FROM {shared.role}")
    memory.store.sessions.forget()

    assert [await named(memory), await named(memory)] == [[own], [own]]
    assert await memory.acting_as(READER).get(id) is None
    assert [each.outcome for each in events if each.failed] == ["ExactScopeOnly"]


async def test_a_grants_table_that_goes_missing_fails_no_read(shared, memory):
    id, own = await lent(memory, shared), await learned(memory, READER)
    await execute(
        shared.superuser_url, "ALTER TABLE agent_experience.experience_records DISABLE ROW LEVEL SECURITY"
    )
    await execute(shared.superuser_url, f"ALTER TABLE {GRANTS} RENAME TO elsewhere")

    assert await memory.acting_as(READER).get(id) is None
    assert await named(memory) == [own]


class Embedder:
    """Requests about money are alike. Each other one has a direction of its own."""

    model_id, dimension = "topics", 8

    async def embed(self, texts):
        chances = (random.Random("money" if "refund" in text or "repay" in text else text) for text in texts)
        return [[chance.gauss() for _ in range(8)] for chance in chances]


@pytest.mark.pgvector
async def test_a_borrowed_record_is_found_by_its_vector_under_any_schema(shared):
    async with Memory(shared.app_url, settings=PATIENT, embedder=Embedder()) as memory:
        await learned(memory)
        id = await lent(memory, shared)
        await memory.acting_as(OWNER).index.rebuild()

        found = await memory.acting_as(READER).recall("repay them")

    assert ([each.id for each in (*found.lessons, *found.omitted)], found.fallback) == ([id], None)


@pytest.mark.pgvector
async def test_a_walk_of_the_hnsw_index_finds_a_borrowed_record(database):
    async with Memory(database.app_url, settings=PATIENT, embedder=Embedder()) as memory:
        reader = memory.acting_as(READER)
        runs = [reader.run("triage", task=f"chore {number}", recall=False) for number in range(1100)]
        for run in runs:
            run.verdict(True)
        await reader.finalize_all(runs)
        await learned(memory)
        id = await lent(memory, database)
        for who in (OWNER, READER):
            await memory.acting_as(who).index.rebuild()
        async with Memory(database.owner_url) as owner:
            await owner.migrate(vectors=True, dimension=8)

        assert (await reader.recall("repay them")).lessons[0].id == id


async def test_a_sealed_record_opens_for_its_borrower(database, tmp_path):
    keys = EnvelopeKeyStore(SqliteKeys(tmp_path / "keys.db"), LocalKek("first", bytes(32)))
    store = PostgresStore(database.app_url, keys=keys)
    async with keys, Memory(store, settings=PATIENT) as memory:
        id = await lent(memory, database)

        assert await named(memory) == [id]
        assert (await memory.acting_as(READER).get(id)).payload.task_summary == REQUEST
    await store.close()
