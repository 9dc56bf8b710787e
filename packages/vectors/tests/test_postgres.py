"""The pgvector index, as the restricted role under row-level security."""

from array import array
from uuid import uuid4

import asyncpg
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from agentexperience.cli import main
from agentexperience.core import Authorization, Identity, Memory, Scope, StoreError, UsageError
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.record.index import ContractSearch
from agentexperience.core.record.vectors import Embedding, Fallback, Neighbours, VectorQuery, Write
from agentexperience.postgres import PostgresStore
from agentexperience.vectors.postgres import PostgresVectors, _literal
from tools.testdb import execute

pytestmark = pytest.mark.pgvector

SCOPE, RIVAL = Scope("acme", "support", "refunds"), Scope("rival", "support", "refunds")
ANY_ELIGIBLE = ContractSearch(text="")


def access(scope=SCOPE):
    return Access(Authorization.of("svc", scope), scope)


def query(vector, **given):
    return VectorQuery(**{"model_id": "m", "vector": array("f", vector), "limit": 10} | given)


def embedding(record, vector):
    return Embedding(
        id=record.id, revision=record.revision, model_id="m", content_hash="h", vector=array("f", vector)
    )


def scattered(count, width):
    return np.random.default_rng(count).normal(size=(count, width))


def units(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def ids_of(near):
    return [candidate.id for _, candidate in near.nearest]


async def fill(store, vectors, scope=SCOPE, *, task_id=None):
    """Store a record for each vector. Without a `task_id`, each has its own wording and lesson."""
    async with Memory(":memory:") as scratch:
        mine = scratch.acting_as(Identity(principal="svc", scope=scope))
        async with mine.run("triage", task="the refund is stuck", recall=False) as run:
            run.record_call("unlock", {}, result="ok")
            run.verdict(True)
        [listed], _ = await scratch.store.page(access(scope), statuses=["Validated"], limit=1)
    records = [replace(listed.record, id=uuid4()) for _ in vectors]
    records = [replace(each, task_id=task_id or each.id.hex) for each in records]
    await store.insert(access(scope), [entry_for(each, None, (), scratch.settings.block) for each in records])
    await PostgresVectors(store).write(access(scope), list(map(embedding, records, vectors, strict=True)))
    return records


async def migrate(url, **options):
    async with Memory(url) as memory:
        await memory.migrate(**options)


async def walks(connection):
    """Count the uses of any HNSW index."""
    await connection.execute("SELECT pg_stat_force_next_flush()")
    return await connection.fetchval(
        "SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE indexrelname ~ 'hnsw'"
    )


@pytest.fixture(autouse=True)
def _needs_pgvector(postgres):
    if not postgres.has_pgvector:
        pytest.skip("the server has no pgvector")


@pytest.fixture
async def pool(database):
    async with asyncpg.create_pool(database.app_url, min_size=1, max_size=1) as pool:
        yield pool


@pytest.fixture
def store(pool):
    return PostgresStore(pool)


@pytest.fixture
def index(store):
    return PostgresVectors(store)


@pytest.mark.parametrize("vector", [[1 / 3, -2 / 7], [1e18, -1e-7], [1.0, 1e-45], [-0.0, 5]])
async def test_a_query_reaches_the_server_with_every_component_exact(store, vector):
    asked = query(vector).vector

    async def read_back(connection):
        return await connection.fetchval("SELECT $1::text::vector::real[]", _literal(asked))

    assert await store.database.run(read_back) == asked.tolist()


async def test_the_nearest_come_first_and_a_zero_vector_counts_as_unrelated(store, index):
    opposite, zero, same = (each.id for each in await fill(store, [[-1, 0], [0, 0], [3, 0]]))

    near = await index.nearest(access(), query([2, 0], limit=2, also=[uuid4(), opposite]))

    assert [(cosine, head.id) for cosine, head in near.nearest] == [(1, same), (0, zero)]
    assert (near.cosines, near.background, near.sampled) == ({opposite: -1}, 0, 3)


async def test_skipped_lessons_and_ineligible_records_take_no_place(database, store, index):
    revoked, skipped, kept = await fill(store, [[1, 0], [1, 1], [0, 1]])
    await execute(
        database.owner_url,
        "UPDATE agent_experience.experience_records SET status = 'Revoked', revision = 2"
        " WHERE experience_id = $1",
        revoked.id,
    )

    [(_, head)] = (await index.nearest(access(), query([1, 0], limit=1))).nearest
    rest = await index.nearest(access(), query([1, 0], limit=1, skip_lessons=[head.lesson]))

    assert (head.id, ids_of(rest), rest.sampled) == (skipped.id, [kept.id], 2)
    assert await index.write(access(), [embedding(revoked, [1, 0])]) == [Write("Stale", 2)]


async def test_lessons_behind_any_number_of_skipped_copies_are_found_without_passing_them(
    database, pool, store, index
):
    await migrate(database.owner_url, dimension=2)
    await fill(store, scattered(2500, 2) / 100 + [1, 0], task_id="common")
    rare = await fill(store, [[1, 1], [0, 1]])
    [(_, common)] = (await index.nearest(access(), query([1, 0], limit=1))).nearest

    rest = await index.nearest(access(), query([1, 0], skip_lessons=[common.lesson]))
    every = [common.lesson, *(head.lesson for _, head in rest.nearest)]

    assert (ids_of(rest), await walks(pool)) == ([each.id for each in rare], 1)
    assert (await index.nearest(access(), query([1, 0], skip_lessons=every))).nearest == []


@pytest.mark.parametrize("indexed", [False, True])
async def test_among_many_lessons_the_nearest_behind_the_skipped_one_come_first(
    database, store, index, indexed
):
    await migrate(database.owner_url, vectors=True, dimension=2 if indexed else None)
    await fill(store, scattered(500, 2) / 1000 + [1, 0], task_id="common")
    others = await fill(store, [[1, 0.1 + place / 100] for place in range(600)])
    [(_, common)] = (await index.nearest(access(), query([1, 0], limit=1))).nearest

    rest = await index.nearest(access(), query([1, 0], limit=3, skip_lessons=[common.lesson]))

    assert ids_of(rest) == [each.id for each in others[:3]]


async def test_the_background_is_kept_until_the_scope_has_grown(store, index):
    vectors = scattered(200, 4) + 1
    await fill(store, vectors)
    first = await index.nearest(access(), query([5, 0, 0, 0]))
    await fill(store, vectors[:19])
    second = await index.nearest(access(), query([5, 0, 0, 0]))
    await fill(store, vectors[:1])
    third = await index.nearest(access(), query([5, 0, 0, 0]))

    assert first.background == pytest.approx(units(vectors)[:, 0].mean(), abs=1e-5)
    assert [first.sampled, second.sampled, third.sampled] == [200, 200, 220]


async def test_another_model_or_width_is_reported_and_never_compared(store, index):
    await fill(store, [[1, 0]])

    assert await index.nearest(access(), query([1, 0], model_id="n")) == Neighbours(
        mismatch=Fallback.MODEL_MISMATCH
    )
    assert await index.nearest(access(), query([1, 0, 0])) == Neighbours(mismatch=Fallback.DIMENSION_MISMATCH)


async def test_records_are_listed_in_pages_with_what_their_vectors_came_from(store, index):
    ids = sorted(each.id for each in await fill(store, scattered(3, 2)))
    assert await index.remove(access(), ids[2:]) == 1

    page = await index.indexable(access(), after=ids[0], limit=5)

    assert [(each.id, each.model_id, each.dimension) for each in page] == [
        (ids[1], "m", 2),
        (ids[2], None, None),
    ]
    assert await index.indexable(access(), after=None, limit=1, ids=ids[1:]) == page[:1]


@pytest.mark.parametrize("intruder", [access(RIVAL), Access(Authorization.of("svc", RIVAL), SCOPE)])
async def test_another_tenant_reaches_no_vector(store, index, intruder):
    [record] = await fill(store, [[1, 0]])
    await index.nearest(access(), query([1, 0]))

    assert await index.nearest(intruder, query([1, 0], also=[record.id])) == Neighbours()
    assert not (await index.search(intruder, query([1, 0]), ANY_ELIGIBLE)).records
    assert await index.indexable(intruder, after=None, limit=1, ids=[record.id]) == []
    assert await index.write(intruder, [embedding(record, [0, 1])]) == [Write("Missing")]
    assert await index.remove(intruder, [record.id]) == 0


async def test_a_large_scope_is_walked_and_a_small_tenant_beside_it_gets_its_matches(
    database, pool, store, index
):
    vectors = scattered(2100, 8) + 1
    large, small = await fill(store, vectors), await fill(store, -vectors[:10], RIVAL)
    assert "--dimension 8" in (await store.diagnose()).findings[-1].fix
    await migrate(database.owner_url, dimension=8)

    found = 0
    for asked in vectors[:20] + 0.1:
        exact = {large[place].id for place in np.argsort(-units(vectors) @ asked)[:10]}
        found += len(exact.intersection(ids_of(await index.nearest(access(), query(asked)))))
    beside = await index.nearest(access(RIVAL), query(vectors[0], also=[large[0].id]))

    assert found >= 196
    assert await walks(pool) == 20
    assert (set(ids_of(beside)), beside.cosines) == ({each.id for each in small}, {})
    assert (await store.diagnose()).findings[-1].fix is None


@pytest.mark.parametrize(("width", "walked"), [(3072, 1), (4096, None)])
async def test_wide_models_work(database, pool, store, index, width, walked):
    vectors = np.pad(scattered(1001 if walked else 3, 4) * 1e6, ((0, 0), (0, width - 4)))
    await migrate(database.owner_url, dimension=width)
    records = await fill(store, vectors)

    cosine, head = (await index.nearest(access(), query(vectors[1]))).nearest[0]

    assert (cosine, head.id, await walks(pool)) == (pytest.approx(1), records[1].id, walked)


async def test_pgvector_may_be_off_the_search_path_and_behind_a_pooler(empty_database, pooler):
    await execute(empty_database.superuser_url, 'CREATE SCHEMA "Ext 1"')
    await execute(empty_database.superuser_url, 'GRANT USAGE ON SCHEMA "Ext 1" TO PUBLIC')
    await execute(empty_database.superuser_url, 'CREATE EXTENSION vector SCHEMA "Ext 1"')
    db = pooler.through(empty_database)
    await migrate(db.owner_url, role=db.role, row_level_security=True, dimension=4)
    await migrate(db.app_url, vectors=True, dimension=4)  # As an application does at every start.
    vectors = scattered(1001, 4)

    async with Memory(db.app_url) as memory:
        records, index = await fill(memory.store, vectors), PostgresVectors(memory.store)
        near = await index.nearest(access(), query(vectors[7]))
        similar = await index.search(access(), query(vectors[7]), ANY_ELIGIBLE)

    assert ids_of(near) == [record.id for record, _ in similar.records]
    assert ids_of(near)[0] == records[7].id


async def test_without_our_schema_the_contracts_search_serves(database, store, index):
    await execute(database.owner_url, "DROP SCHEMA agent_experience_python CASCADE")
    [record] = await fill(store, [[1, 0]])

    assert await index.nearest(access(), query([1, 0])) is None
    assert (await index.search(access(), query([1, 0]), ANY_ELIGIBLE)).records[0][0].id == record.id


async def test_a_missing_table_names_the_command_that_adds_it(empty_database):
    db = empty_database
    await migrate(db.owner_url, role=db.role)
    async with Memory(db.app_url) as memory:
        index = PostgresVectors(memory.store)
        with pytest.raises(StoreError, match="agentexperience migrate --vectors"):
            await index.nearest(access(), query([1, 0]))
        await execute(db.superuser_url, "CREATE EXTENSION vector")
        await migrate(db.owner_url, vectors=True)

        assert await index.nearest(access(), query([1, 0])) == Neighbours()


async def test_a_width_that_pgvector_cannot_hold_is_refused(database):
    with pytest.raises(UsageError, match="dimension"):
        await migrate(database.owner_url, dimension=0)


def test_the_printed_migration_builds_the_index_after_its_transaction(database):
    arguments = ["migrate", "--dimension", "8", "--print-sql", "--db", database.owner_url]

    printed = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout

    assert "hnsw_statements(8, 'CONCURRENTLY') \\gexec" in printed.rpartition("COMMIT;")[2]
