"""The command takes its keys from the environment."""

import asyncio
import base64
import json
from pathlib import Path
from uuid import UUID

import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.core import Scope
from agentexperience.postgres.sealing import EnvelopeKeyStore, KeyRef, LocalKek, SqliteKeys

OLD, NEW = (base64.b64encode(byte * 32).decode() for byte in (b"o", b"n"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **variables):
        variables = {"KEYS": "keys.db", "KEK": f"old:{OLD}"} | variables
        env = {f"AGENTEXPERIENCE_{name}": value for name, value in variables.items()}
        return CliRunner().invoke(main, arguments, env=env)

    return run


def test_keys_are_rotated(run):
    async def create():
        async with EnvelopeKeyStore(SqliteKeys("keys.db", create=False), LocalKek("old", b"o" * 32)) as keys:
            await keys.create([KeyRef(UUID(int=1), Scope("a", "b", "c"))])

    assert "no key file" in run("keys", "rewrap").stderr
    assert run("keys", "init").exit_code == 0
    asyncio.run(create())

    assert "no given KEK opens: 1" in run("keys", "rewrap", KEK=f"new:{NEW}").stderr
    assert run("keys", "rewrap", KEK=f"new:{NEW},old:{OLD}").stdout == "Keys moved: 1\n"


def test_the_hosts_own_kek_is_imported(run, tmp_path, monkeypatch):
    (tmp_path / "hosts_kms.py").write_text(
        "from agentexperience.postgres.sealing import LocalKek\nkek = LocalKek('kms', bytes(32))"
    )
    monkeypatch.syspath_prepend(tmp_path)

    assert run("keys", "init", KEK="", KEK_FROM="hosts_kms:kek").exit_code == 0


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"KEK": OLD}, "ID:BASE64"),
        ({"KEK": f"old:{OLD[:-4]}"}, "32 bytes"),
        ({"KEK": f"a:{OLD},a:{NEW}"}, "two KEKs"),
        ({"KEK": ""}, "exactly one"),
        ({"KEK": "", "KEK_FROM": f"old:{OLD}"}, "module:attribute"),
        ({"KEYS": ""}, "set AGENTEXPERIENCE_KEYS"),
        ({"KEYS": f"password={OLD}"}, "must be a path"),
        ({}, "only PostgreSQL seals"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_shown(run, variables, cause):
    result = run("lessons", **variables)

    assert result.exit_code != 0
    assert cause in result.stderr
    assert OLD[:20] not in result.output


def test_records_are_sealed_and_opened_with_the_environments_keys(run, database):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "refund the marmalade order"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ]
    Path("runs.json").write_text(json.dumps([{"traj": messages, "reward": 1}]))
    run("keys", "init")
    db = "--db", database.app_url

    imported = run(*db, "import", "runs.json", "--messages", "traj", "--verified", "reward")
    recall = *db, "recall", "refund the marmalade order", "--detail", "full"

    assert imported.exit_code == 0, imported.output
    assert "marmalade" in run(*recall).stdout
    assert "marmalade" not in run(*recall, KEYS="", KEK="").stdout
