"""The options that a store hands to asyncpg."""

import asyncio

import asyncpg
import pytest

from agentexperience.postgres import PostgresStore
from tools import testdb


async def test_options_of_the_pool_and_of_its_connections_both_apply(database):
    prepared = []

    async def init(connection):
        prepared.append(await connection.fetchval("SHOW application_name"))

    store = PostgresStore(
        database.app_url,
        min_size=2,
        max_inactive_connection_lifetime=60,
        init=init,
        server_settings={"application_name": "lessons"},
    )
    assert (await store.diagnose()).ok
    await store.close()

    assert prepared == ["lessons"] * 2


async def test_every_connection_is_made_by_the_hosts_function(database):
    async def connect(_, **options):
        return await asyncpg.connect(database.app_url, **options)

    store = PostgresStore(database.app_url.replace(database.name, "absent"), connect=connect)
    assert (await store.diagnose()).ok
    await store.close()


async def backend(connection):
    return await connection.fetchval("SELECT pg_backend_pid()")


@pytest.mark.parametrize("hook", ["setup", "reset"])
async def test_the_hosts_hook_runs_at_every_use(database, hook):
    calls = []

    async def count(_):
        calls.append(hook)

    store = PostgresStore(database.app_url, **{hook: count})
    for _ in range(3):
        await store.database.run(backend)
    await store.close()

    assert len(calls) == 3


async def test_a_busy_caller_does_not_keep_the_only_connection_from_another(database):
    store, order = PostgresStore(database.app_url, max_size=1), []
    await store.database.run(backend)

    async def ask(name):
        for _ in range(5):
            await store.database.run(backend)
            order.append(name)

    await asyncio.gather(ask("first"), ask("second"))
    await store.close()

    assert "second" in order[: len(order) - order[::-1].index("first")]


async def test_a_transaction_that_was_left_open_does_not_reach_the_next_caller(database):
    store = PostgresStore(database.app_url, max_size=1)

    async def in_transaction(connection):
        return connection.is_in_transaction()

    await store.database.run(lambda connection: connection.execute("BEGIN"))
    assert not await store.database.run(in_transaction)
    await store.close()


async def test_a_connection_that_died_just_after_its_use_is_replaced(database):
    store = PostgresStore(database.app_url, max_size=1)
    first = await store.database.run(backend)
    await testdb.execute(database.superuser_url, "SELECT pg_terminate_backend($1, 5000)", first)

    assert await store.database.run(backend) != first
    await store.close()
