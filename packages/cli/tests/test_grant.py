import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from agentexperience.cli import main

REQUEST = "Release the stuck lock"
BY = ("--reason", "asked", "--admin", "dana")


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **settings):
        where = ("--db", str(tmp_path / "lessons.db"), "--scope", "acme/support/refunds")
        return CliRunner().invoke(main, (*where, *arguments), catch_exceptions=False, **settings)

    return run


@pytest.fixture
def id(run):
    call = {"id": "1", "function": {"name": "unlock", "arguments": '{"queue": "fast"}'}}
    messages = [
        {"role": "user", "content": REQUEST},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ]
    run("import", "-", input=json.dumps({"messages": messages, "verified": True}))
    return json.loads(run("lessons", "--json").stdout)["items"][0]["id"]


def test_a_team_recalls_a_lesson_while_it_is_shared(run, id):
    level = ("--level", "LessonApproachAndArguments", "--argument", "unlock", "queue")
    grant = json.loads(run("grant", "issue", id, "--to-team", "billing", *level, *BY, "--json").stdout)[
        "grant"
    ]
    recall = ("recall", REQUEST, "--team", "billing", "--detail", "full")

    assert 'Steps: unlock(queue="fast")' in run(*recall).stdout
    assert "team billing  LessonApproachAndArguments  live" in run("grant", "list").stdout
    assert run("grant", "revoke", grant["id"], *BY).stdout == f"Grant {grant['id']} is now revoked.\n"
    assert "Revoked  dana  asked" in run("grant", "history", grant["id"]).stdout
    assert run(*recall).stdout == ""
    assert json.loads(run("grant", "access-log", "--json").stdout)["items"] == []


def test_a_refusal_names_the_option(run, id):
    refusals = {
        "--to-team": run("grant", "issue", id, *BY),
        "at most 90 days": run("grant", "issue", id, "--to-user", "u", "--days", "91", *BY),
        "no grant": run("grant", "history", id),
        "--older-than": run("grant", "purge-access-log", "--older-than", "29", "--admin", "dana"),
    }
    for words, result in refusals.items():
        assert result.exit_code and words in result.stderr


def test_a_purge_counts_and_asks_first(run, id, tmp_path):
    run("grant", "issue", id, "--to-team", "billing", *BY)
    with closing(sqlite3.connect(tmp_path / "lessons.db")) as connection, connection:
        connection.execute("UPDATE grants SET expires_at = issued_at + 10")
    purge = ("grant", "purge", "--admin", "dana")

    assert "pass --yes" in run(*purge).stderr
    assert run(*purge, "--dry-run").stdout.startswith("Would purge 1 expired grant in")
    assert run(*purge, "--yes").stdout.startswith("Purged 1 expired grant in")
    assert "No grants" in run("grant", "list").stderr
