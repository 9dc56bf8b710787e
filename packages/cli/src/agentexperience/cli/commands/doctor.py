"""`agentexperience doctor`."""

import asyncio
import sqlite3
from typing import Any

import click
import msgspec

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.session import open_memory
from agentexperience.cli.terminal import echo, echo_json, table
from agentexperience.core.errors import StoreError
from agentexperience.core.memory import Memory


async def _examine_file(memory: Memory) -> list[dict[str, Any]]:
    schema = {"topic": "schema", "ok": True, "text": "up to date", "fix": None}
    try:
        await memory.migrate()  # Any use of a SQLite file does this.
    except StoreError as error:
        fix = "check --db; `agentexperience migrate` creates a missing file"
        schema |= {"ok": False, "text": str(error), "fix": fix}
    return [{"topic": "version", "ok": True, "text": f"SQLite {sqlite3.sqlite_version}", "fix": None}, schema]


async def _examine() -> list[dict[str, Any]]:
    async with open_memory() as memory:
        if not hasattr(memory.store, "diagnose"):
            return await _examine_file(memory)
        return [msgspec.structs.asdict(finding) for finding in (await memory.store.diagnose()).findings]


@click.command("doctor")
@json_option
@shared_options
def command(as_json: bool) -> None:
    """Check the database as the user in its URL, and give each problem's fix. Exits 1 on a problem."""
    findings = asyncio.run(_examine())
    sound = all(finding["ok"] for finding in findings)
    if as_json:
        echo_json({"ok": sound, "findings": findings})
    else:
        rows = []
        for finding in findings:
            rows.append(("ok" if finding["ok"] else "PROBLEM", finding["topic"], finding["text"]))
            if finding["fix"]:
                rows.append(("", "", f"{'Optional' if finding['ok'] else 'Fix'}: {finding['fix']}"))
        echo(table(rows))
    if not sound:
        click.get_current_context().exit(1)
