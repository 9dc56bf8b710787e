import json
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.core import Memory
from agentexperience.postgres.schema import known_scripts
from tools.testdb import execute


async def problems(url):
    async with Memory(url) as memory:
        diagnosis = await memory.store.diagnose()
    return {finding.topic: finding for finding in diagnosis.findings if not finding.ok}


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_sound_database_passes_as_the_restricted_role_and_as_the_owner(database):
    for url in (database.app_url, database.owner_url):
        result = run("doctor", "--json", "--db", url)

        topics = [finding["topic"] for finding in json.loads(result.stdout)["findings"]]
        assert topics == ["version", "schema", "privileges", "row-level security", "pgvector"]
        assert result.exit_code == 0


def test_following_the_fixes_takes_an_empty_database_to_a_sound_one(empty_database):
    for _ in ("migrate", "grant the role"):
        result = run("doctor", "--db", empty_database.app_url)
        assert result.exit_code == 1
        fix = re.search(r"Fix: .*?`agentexperience (.*?)`", result.stdout)[1]
        run(*shlex.split(fix), "--db", empty_database.owner_url)

    assert run("doctor", "--db", empty_database.app_url).exit_code == 0


@pytest.mark.parametrize(
    ("damage", "topic", "named"),
    [
        ("REVOKE INSERT ON agent_experience.lifecycle_events FROM {role}", "privileges", "lifecycle_events"),
        ("REVOKE UPDATE (status) ON agent_experience.experience_records FROM {role}", "privileges", "UPDATE"),
        (
            "REVOKE ALL ON FUNCTION agent_experience.search_experience_text FROM {role}",
            "privileges",
            "search",
        ),
        ("REVOKE SELECT ON agent_experience_python.notes FROM {role}", "privileges", "notes"),
        ("REVOKE USAGE ON SCHEMA agent_experience FROM {role}", "privileges", "USAGE"),
        (
            "ALTER TABLE agent_experience.reuse_feedback DISABLE ROW LEVEL SECURITY",
            "row-level security",
            "reuse",
        ),
    ],
)
async def test_damage_is_named_and_migrating_repairs_it(database, damage, topic, named):
    await execute(database.owner_url, damage.format(role=database.role))

    found = await problems(database.app_url)
    assert list(found) == [topic]
    assert named in found[topic].text
    assert "agentexperience migrate" in found[topic].fix
    async with Memory(database.owner_url) as memory:
        await memory.migrate(role=database.role)
    assert await problems(database.app_url) == {}


async def test_an_older_and_a_newer_schema_are_told_apart(database):
    last = list(known_scripts())[-1]
    await execute(
        database.owner_url, "DELETE FROM agent_experience_python.migrations WHERE name LIKE 'own/%'"
    )
    assert "not yet applied: own/" in (await problems(database.app_url))["schema"].text

    await execute(
        database.owner_url, "INSERT INTO agent_experience_python.migrations VALUES ($1)", last + "2"
    )
    assert "upgrade" in (await problems(database.app_url))["schema"].fix


async def test_a_database_that_dotnet_keeps_needs_nothing_of_ours(database):
    await execute(database.owner_url, "DROP SCHEMA agent_experience_python CASCADE")
    await execute(database.owner_url, "CREATE TABLE agent_experience.schema_versions (scriptname text)")

    assert await problems(database.app_url) == {}


def test_a_refused_password_is_a_finding_that_does_not_show_it(empty_database):
    url = re.sub(r":\w+@", ":hunter2@", empty_database.app_url)
    for arguments in (["doctor"], ["doctor", "--json"], ["migrate"]):
        result = run(*arguments, "--db", url)

        assert result.exit_code == 1
        assert "refused this user or password" in result.output
        assert "hunter2" not in result.output


def test_both_commands_serve_a_sqlite_file_without_the_postgres_package(tmp_path):
    path = str(tmp_path / "lessons.db")
    assert "there is no database" in run("doctor", "--db", path).stdout
    assert "only a PostgreSQL database" in run("migrate", "--db", path, "--role", "app").stderr
    assert "is for PostgreSQL" in run("migrate", "--db", path, "--print-sql").stderr

    program = "import sys; sys.modules['agentexperience.postgres'] = None\n"
    program += "from agentexperience.cli import main; main()"
    for command in ("migrate", "doctor"):
        assert subprocess.run([sys.executable, "-c", program, command, "--db", path]).returncode == 0


@pytest.mark.pgvector
async def test_an_old_pgvector_is_a_problem(database, postgres):
    if not postgres.has_pgvector:
        pytest.skip("the server has no pgvector")
    await execute(
        database.superuser_url, "UPDATE pg_extension SET extversion = '0.6.0' WHERE extname = 'vector'"
    )

    assert "ALTER EXTENSION vector UPDATE" in (await problems(database.app_url))["pgvector"].fix
