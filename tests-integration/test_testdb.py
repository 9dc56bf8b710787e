"""The test database is as strict as the other tests take it to be."""

import asyncpg
import pytest

from tools.testdb import execute


async def test_neither_role_is_above_the_rules_and_passwords_are_checked(postgres, empty_database):
    for url in (empty_database.owner_url, empty_database.app_url):
        [(exempt,)] = await execute(url, "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = user")
        assert not exempt
    with pytest.raises(asyncpg.InvalidPasswordError):
        await execute(empty_database.app_url.replace(postgres.passwords[postgres.role], "wrong"), "SELECT")


async def test_the_pooler_moves_one_client_between_backends(pooler, empty_database):
    url = pooler.through(empty_database).app_url
    client, other = [await asyncpg.connect(url, statement_cache_size=0) for _ in range(2)]
    async with client.transaction(), other.transaction():
        pass

    backends = {await client.fetchval("SELECT pg_backend_pid()") for _ in range(4)}

    await client.close()
    await other.close()
    assert len(backends) > 1
