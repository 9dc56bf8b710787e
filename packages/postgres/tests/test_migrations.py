import asyncio
import json
import sys

import asyncpg
import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.core import Memory
from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres import migrations, schema
from agentexperience.postgres.migrations import migration_sql
from agentexperience.postgres.schema import known_scripts
from tools.testdb import execute

LOCK = 0x4147455850455201
TEXT_ONLY = [name for name in known_scripts() if not name.endswith("_vectors.sql")]
CONTRACT_ACCESS = """
    SELECT relname::text, relacl::text, relrowsecurity FROM pg_class
     WHERE relnamespace = 'agent_experience'::regnamespace AND relkind = 'r'
    UNION SELECT proname, proacl::text, NULL FROM pg_proc
     WHERE pronamespace = 'agent_experience'::regnamespace
    ORDER BY 1"""


async def migrate(url, **options):
    async with Memory(url) as memory:
        return await memory.migrate(**options)


async def value(url, statement, *arguments):
    return (await execute(url, statement, *arguments))[0][0]


async def run_script(url, script):
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(script)
    finally:
        await connection.close()


async def journal(url):
    return await value(
        url, "SELECT ARRAY(SELECT name FROM agent_experience_python.migrations ORDER BY applied_at)"
    )


async def definers(url):
    rows = await execute(
        url,
        "SELECT proname FROM pg_proc WHERE pronamespace = 'agent_experience'::regnamespace"
        " AND prosecdef AND has_function_privilege(oid, 'EXECUTE')",
    )
    return {name for (name,) in rows}


def add_scripts(monkeypatch, added):
    monkeypatch.setattr(schema, "known_scripts", lambda: known_scripts() | added)


async def test_four_processes_migrating_at_once_apply_each_script_once(empty_database):
    await execute(
        empty_database.owner_url,
        f"ALTER DATABASE {empty_database.name} SET default_transaction_isolation = 'serializable'",
    )
    program = (
        "import asyncio, json, sys; from agentexperience.postgres import PostgresStore\n"
        "store = PostgresStore(sys.argv[1]); print(flush=True); sys.stdin.read()\n"
        "print(json.dumps(asyncio.run(store.migrate(role=sys.argv[2], row_level_security=True))))"
    )
    command = [sys.executable, "-c", program, empty_database.owner_url, empty_database.role]
    pipe = asyncio.subprocess.PIPE
    workers = [await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe) for _ in range(4)]
    for worker in workers:
        await worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()

    applied = [name for worker in workers for name in json.loads(await worker.stdout.read())]

    assert [await worker.wait() for worker in workers] == [0] * 4
    assert sorted(applied) == TEXT_ONLY == await journal(empty_database.app_url)


async def test_a_failing_script_reports_its_error_and_leaves_no_lock_and_no_half_step(database, monkeypatch):
    add_scripts(
        monkeypatch, {"own/9000_bad.sql": "CREATE TABLE agent_experience_python.half (); SELECT 1/0;"}
    )
    async with Memory(database.owner_url) as memory:
        with pytest.raises(StoreError, match=r"own/9000_bad\.sql failed.*division by zero \(22012\)"):
            await memory.migrate()

        assert await value(database.owner_url, "SELECT pg_try_advisory_xact_lock($1)", LOCK)
    assert await value(database.owner_url, "SELECT to_regclass('agent_experience_python.half')") is None
    assert "own/9000_bad.sql" not in await journal(database.owner_url)


async def test_the_wait_for_another_migration_is_bounded(empty_database, monkeypatch):
    monkeypatch.setattr(migrations, "LOCK_SECONDS", 0.01)
    holder = await asyncpg.connect(empty_database.owner_url)
    await holder.execute("SELECT pg_advisory_lock($1)", LOCK)

    with pytest.raises(StoreError, match="another migration"):
        await migrate(empty_database.owner_url)
    await holder.close()


async def test_migrating_works_behind_a_transaction_pooler(empty_database, pooler):
    url = pooler.through(empty_database).owner_url

    applied = await asyncio.gather(*(migrate(url, role=empty_database.role) for _ in range(3)))

    assert sorted(name for names in applied for name in names) == TEXT_ONLY
    assert await value(empty_database.superuser_url, "SELECT pg_try_advisory_xact_lock($1)", LOCK)


async def test_an_owner_who_cannot_install_pgvector_is_told_the_statement(empty_database):
    with pytest.raises(StoreError, match="an administrator must run `CREATE EXTENSION vector;`"):
        await migrate(empty_database.owner_url, vectors=True)

    assert await migrate(empty_database.owner_url) == TEXT_ONLY


@pytest.mark.pgvector
async def test_pgvector_installed_later_and_elsewhere_gets_its_table_owner_policy_and_grants(
    postgres, empty_database
):
    if not postgres.has_pgvector:
        pytest.skip("the server has no pgvector")
    db = empty_database
    await migrate(db.owner_url, role=db.role, row_level_security=True)
    await run_script(
        db.superuser_url,
        'CREATE SCHEMA "Ext s"; GRANT USAGE ON SCHEMA "Ext s" TO PUBLIC;'
        'CREATE EXTENSION vector SCHEMA "Ext s"',
    )

    assert "contract/0012_vectors.sql" in await migrate(db.superuser_url)
    (table,) = await execute(
        db.app_url,
        "SELECT relowner::regrole::text, relrowsecurity, has_table_privilege(oid, 'DELETE')"
        " FROM pg_class WHERE relname = 'experience_embeddings'",
    )
    assert tuple(table) == (postgres.owner, True, True)


async def test_an_upgrade_grants_new_tables_to_earlier_roles_and_keeps_their_opt_ins(database, monkeypatch):
    before = await definers(database.app_url)
    add_scripts(monkeypatch, {"own/9000_new.sql": "CREATE TABLE agent_experience_python.fresh ();"})
    await execute(database.owner_url, "GRANT SELECT ON agent_experience_python.migrations TO pg_monitor")

    assert await migrate(database.owner_url) == ["own/9000_new.sql"]
    assert await execute(database.app_url, "SELECT FROM agent_experience_python.fresh") == []
    assert await definers(database.app_url) == before
    assert not await value(
        database.owner_url, "SELECT has_schema_privilege('pg_monitor', 'agent_experience', 'USAGE')"
    )


async def test_a_named_role_gets_exactly_its_opt_ins_and_the_search_once_security_is_on(empty_database):
    db = empty_database
    await migrate(db.owner_url, role=db.role, allow_erasure=True)
    assert await definers(db.app_url) == {"purge_experience_record", "purge_expired_grants"}

    await migrate(db.owner_url, role=db.role, allow_sealing=True)
    await migrate(db.owner_url, row_level_security=True)
    assert await definers(db.app_url) == {"seal_experience_record", "search_experience_text"}


async def test_the_application_may_migrate_only_when_there_is_nothing_to_do(database, monkeypatch):
    assert await migrate(database.app_url) == []

    add_scripts(monkeypatch, {"own/9000_new.sql": "SELECT 1;"})
    with pytest.raises(StoreError, match="migrate as that role"):
        await migrate(database.app_url)


async def test_a_newer_database_is_refused(database):
    await execute(
        database.owner_url, "INSERT INTO agent_experience_python.migrations VALUES ('own/9999.sql')"
    )

    with pytest.raises(StoreError, match="newer version"):
        await migrate(database.owner_url)
    with pytest.raises(asyncpg.RaiseError, match="newer version"):
        await run_script(database.owner_url, await migration_sql(None))


async def test_an_unusable_role_is_refused_before_anything_changes(postgres, empty_database):
    url = empty_database.owner_url
    with pytest.raises(StoreError) as refusal:
        await migrate(url, role="O'Neil \\ $$ @name@")
    assert 'CREATE ROLE "O\'Neil \\ $$ @name@" LOGIN' in str(refusal.value)
    with pytest.raises(StoreError, match="nothing would restrict it"):
        await migrate(url, role=postgres.owner)
    for options in ({"role": " "}, {"role": "a\0"}, {"role": "x" * 64}, {"allow_erasure": True}):
        with pytest.raises(UsageError):
            await migrate(url, **options)

    assert await value(url, "SELECT to_regnamespace('agent_experience_python')") is None


async def test_the_printed_sql_journals_and_is_safe_to_run_twice(empty_database):
    script = await migration_sql(None, role=empty_database.role, row_level_security=True)
    await run_script(empty_database.owner_url, script)
    await run_script(empty_database.owner_url, script)

    assert await journal(empty_database.app_url) == TEXT_ONLY
    assert await definers(empty_database.app_url) == {"search_experience_text"}
    async with Memory(empty_database.owner_url) as memory:
        assert "CREATE TABLE agent_experience." not in await memory.store.migration_sql()


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("printed", [True, False])
async def test_a_database_that_another_library_keeps_gets_only_our_schema(
    empty_database, has_journal, printed, caplog
):
    url = empty_database.owner_url
    await run_script(
        url, "".join(known_scripts()[name] for name in TEXT_ONLY if name.startswith("contract/"))
    )
    if has_journal:
        await execute(url, "CREATE TABLE agent_experience.schema_versions (scriptname varchar(255))")
    before = await execute(url, CONTRACT_ACCESS)
    options = {"role": empty_database.role, "row_level_security": True, "allow_erasure": True}

    if printed:
        await run_script(url, await migration_sql(None, **options))
    else:
        await migrate(url, **options)
        assert "set them with that library" in caplog.text

    assert await journal(empty_database.app_url) == [name for name in TEXT_ONLY if name.startswith("own/")]
    assert await execute(url, CONTRACT_ACCESS) == before


def test_the_command_prints_sql_or_applies_it(empty_database):
    command = ["migrate", "--db", empty_database.owner_url, "--role", empty_database.role]

    assert CliRunner().invoke(main, [*command, "--print-sql"]).stdout.rstrip().endswith("COMMIT;")
    assert CliRunner().invoke(main, command).stdout.split() == TEXT_ONLY
    assert "up to date" in CliRunner().invoke(main, command).stderr
