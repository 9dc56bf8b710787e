import asyncio
import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.core import Identity, Memory, Scope


@pytest.fixture
def options(tmp_path):
    return ["--db", str(tmp_path / "lessons.db"), "--scope", "acme/support/refunds"]


@pytest.fixture
def ids(options):
    async def fill():
        async with Memory(options[1], clock=lambda: datetime(2020, 1, 1, tzinfo=UTC)) as memory:
            for user in (None, "ann"):
                scope = Scope("acme", "support", "refunds", user=user)
                mine = memory.acting_as(Identity(principal="svc", scope=scope, subject="ann"))
                async with mine.run("triage", task="refund the order") as run:
                    run.verdict(True)
                yield run.stored.id

    async def collect():
        return [str(id) async for id in fill()]

    return asyncio.run(collect())


@pytest.fixture
def run(options, ids):
    return lambda *arguments: CliRunner().invoke(main, [*options, *arguments], catch_exceptions=False)


def test_a_subject_is_erased_in_narrower_scopes_too_or_the_rest_is_named(run):
    spared = run("erase", "--subject", "ann", "--no-subtree", "--yes")
    assert spared.stderr == "Narrower scopes still hold data of this subject.\n"

    rest = run("erase", "--subject", "ann", "--yes")
    assert (rest.stdout, rest.stderr) == ("Erased 1 record in scope acme/support/refunds and below.\n", "")


@pytest.mark.parametrize("command", [("erase", "--subject", "ann"), ("sweep", "--older-than", "30")])
def test_nothing_is_erased_by_a_dry_run_or_without_a_terminal(run, command):
    here = ["--no-subtree"] if command[0] == "erase" else []
    assert run(*command, *here, "--dry-run").stdout == "Would erase 1 record in scope acme/support/refunds.\n"
    refused = run(*command, "--subtree")
    assert refused.exit_code == 2
    assert "Erase 2 records in scope acme/support/refunds and below? There is no terminal" in refused.stderr

    assert json.loads(run(*command, "--subtree", "--yes", "--json").stdout)["records"] == 2
    assert run(*command, "--subtree", "--yes").stdout.startswith("Erased 0 records")


def test_a_missing_record_and_a_missing_choice_are_failures(run):
    assert "no record" in run("erase", str(uuid4())).stderr
    assert "either a record's ID or a subject" in run("erase").stderr
    assert "go with --older-than" in run("sweep", "--dry-run").stderr


@pytest.mark.parametrize(("answer", "left"), [(b"n\n", 1), (b"y\n", 0)])
def test_a_terminal_is_asked_first(run, options, ids, answer, left):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    command = [sys.executable, "-m", "agentexperience.cli", *options, "erase", ids[0]]
    asked = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=False)
    os.close(keyboard)
    os.close(terminal)

    assert "Erase 1 record in scope acme/support/refunds? This cannot be undone." in asked.stderr
    assert len(json.loads(run("lessons", "--json").stdout)["items"]) == left
