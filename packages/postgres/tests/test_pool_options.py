"""The options that a store hands to asyncpg."""

import asyncpg

from agentexperience.postgres import PostgresStore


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
