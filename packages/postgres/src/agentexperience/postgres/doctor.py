"""What is wrong with a database, and how to put it right. It reads only what any role may read."""

import asyncio
import re
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from agentexperience.core.errors import StoreError
from agentexperience.postgres.database import Connection, Database
from agentexperience.postgres.schema import NEWER, VECTORS_SCRIPT, Installed, installed
from agentexperience.postgres.statements import scripts, sql

_OLDEST_VERSION = 15
_OLDEST_PGVECTOR = (0, 8)
_MAX_NAMED = 5
_LAG_SECONDS, _LAG_LOOKS = 2.0, 20
_ANSWER_SECONDS = 15.0
_GRANT = re.compile(
    r"^GRANT\s+([^;]+?)\s+ON\s+(?:(SCHEMA|FUNCTION|TABLE|ALL TABLES IN SCHEMA)\s)?([^;]+?)\sTO @role@", re.M
)
_OPT_INS = {
    "purge_experience_record": "erasure",
    "purge_grant_access": "access-log purge",
    "seal_experience_record": "sealing",
}


class Finding(msgspec.Struct, frozen=True):
    """One topic's state. A problem always has a `fix`; a sound topic may have one as advice."""

    topic: str
    ok: bool
    text: str
    fix: str | None = None


class Diagnosis(msgspec.Struct, frozen=True):
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings)


async def diagnose(database: Database, replica: Database | None = None) -> Diagnosis:
    """Examine the database as the connected role. Failing to connect is a finding too."""
    try:
        found = await database.run(_examine)
        if replica is None:
            return found
        return Diagnosis((*found.findings, await _replica(replica, await database.run(_replication))))
    except StoreError as error:
        fix = "check the URL, and that the server is running and admits this user"
        return Diagnosis((Finding("connection", False, str(error), fix),))


async def _examine(connection: Connection) -> Diagnosis:
    facts = await connection.fetchrow(sql.server_facts)
    found = await installed(connection)
    findings = [_version(facts), _schema(found, facts)]
    unindexed = []
    if found.has_records:
        secured = dict(await connection.fetch(sql.table_security))
        wanted = _wanted_privileges(searches=secured["agent_experience.experience_records"])
        missing = await connection.fetch(sql.missing_privileges, *zip(*wanted, strict=True))
        findings += [_privileges(found, facts, missing), _security(found, facts, secured)]
        if VECTORS_SCRIPT in found.applied and not missing:
            unindexed = await connection.fetchval(sql.unindexed_widths)
    return Diagnosis((*findings, _pgvector(found, facts, unindexed)))


async def _replication(connection: Connection) -> Any:
    return await connection.fetchrow(sql.replication_facts)


async def _replica(replica: Database, primary: Any) -> Finding:
    """Lag is judged by waiting for the primary's position, since an idle replica's timestamps look old."""
    fix = "check the replica's URL, and that it is running and admits this user"
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            for _ in range(_LAG_LOOKS):
                facts = await replica.run(_replication)
                if finding := _following(facts, primary):
                    return finding
                await asyncio.sleep(_LAG_SECONDS / _LAG_LOOKS)
    except StoreError as error:
        return Finding("replica", False, str(error), fix)
    except TimeoutError:
        return Finding("replica", False, f"no answer within {_ANSWER_SECONDS:g} s", fix)
    text = f"over {_LAG_SECONDS:g} s behind, by {primary['position'] - facts['position']:,} bytes of log"
    return Finding(
        "replica", False, text, "look at pg_stat_replication on the primary, and the replica's log"
    )


def _following(facts: Any, primary: Any) -> Finding | None:
    """Return None for a replica that has yet to reach the primary's position."""
    if (facts["cluster"], facts["database"]) != (primary["cluster"], primary["database"]):
        fix = "name the same database, on a streaming replica of the primary"
        return Finding("replica", False, "it is no physical copy of this database", fix)
    if primary["standby"]:
        return Finding("replica", False, "the main URL leads to a standby", "point that URL at the primary")
    if not facts["standby"]:
        return Finding("replica", False, "it is a primary, and follows nothing", "name a streaming replica")
    if facts["paused"]:
        fix = "an administrator must run `SELECT pg_wal_replay_resume();` on the replica"
        return Finding("replica", False, "replay is paused, so new lessons are not found", fix)
    return Finding("replica", True, "caught up") if facts["position"] >= primary["position"] else None


def _migrate(*options: str) -> str:
    return f"as the database's owner, run `{shlex.join(['agentexperience', 'migrate', *options])}`"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _version(facts: Any) -> Finding:
    text = f"PostgreSQL {facts['version']}, encoding {facts['encoding']}"
    if facts["major"] < _OLDEST_VERSION:
        return Finding("version", False, text, f"upgrade to PostgreSQL {_OLDEST_VERSION} or later")
    if facts["encoding"] != "UTF8":
        return Finding("version", False, text, "use a database created with ENCODING 'UTF8'")
    return Finding("version", True, text)


def _schema(found: Installed, facts: Any) -> Finding:
    if found.newer:
        text, _, fix = NEWER.partition(": ")
        return Finding("schema", False, text, fix)
    if not found.has_records:
        return Finding("schema", False, "the database is not migrated", _migrate())
    if found.foreign and not facts["has_search"]:
        text = "another library keeps the schema, at a version without the search function"
        return Finding("schema", False, text, "upgrade that library and run its migrations")
    if found.foreign and not found.has_journal:
        text = "another library keeps the schema; recall uses its search function"
        return Finding("schema", True, text, f"for our own index, {_migrate('--role', facts['role_name'])}")
    if found.journal_hidden:
        text = "this role cannot read which migrations are applied"
        return Finding("schema", False, text, _migrate("--role", facts["role_name"]))
    if pending := found.pending():
        return Finding("schema", False, f"not yet applied: {_some(pending)}", _migrate())
    beside = ", beside the schema that another library keeps" if found.foreign else ""
    return Finding("schema", True, f"up to date{beside}")


def _wanted_privileges(*, searches: bool) -> Iterator[tuple[str, str, str, str]]:
    """Yield the kind, object, privilege and column of all that `migrate` grants without an opt-in."""
    for name, script in scripts("access").items():
        if not name.startswith(("contract", "own")) or (name == "contract_search.sql" and not searches):
            continue
        for privileges, kind, targets in _GRANT.findall(script):
            for target in re.findall(r"[\w.]+", re.sub(r"\([^)]*\)", "", targets)):
                for privilege, columns in re.findall(r"(\w+)\s*(?:\(([^)]*)\))?", privileges):
                    for column in columns.split(","):
                        yield kind or "TABLE", target, privilege, column.strip()


def _privileges(found: Installed, facts: Any, missing: list[Any]) -> Finding:
    role = facts["role"]
    if missing:
        lacks = _some([f"{privilege} on {target}" for privilege, target in missing])
        fix = f"{_migrate('--role', facts['role_name'])}, with the --allow options that it needs"
        if found.foreign and not all(row["target"].startswith("agent_experience_python") for row in missing):
            fix = f"grant {role} its privileges with the library that keeps the schema; then, {fix}"
        return Finding("privileges", False, f"{role} lacks {lacks}", fix)
    if found.acts_as_owner:
        advice = f"give the application a restricted role: {_migrate('--role', 'NAME')}"
        return Finding("privileges", True, f"{role} can act as the tables' owner", advice)
    allowed = ", ".join(text for function, text in _OPT_INS.items() if function in facts["executable"])
    return Finding("privileges", True, f"{role} has what it needs; opt-ins: {allowed or 'none'}")


def _security(found: Installed, facts: Any, secured: dict[str, bool]) -> Finding:
    topic = "row-level security"
    switch_on = _migrate("--row-level-security")
    if found.foreign:
        switch_on = "switch it on with the library that keeps the schema"
    unsecured = [name for name, on in secured.items() if not on]
    if ours := [name for name in unsecured if name.startswith("agent_experience_python.")]:
        statements = " ".join(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY;" for name in ours)
        return Finding(topic, False, f"off for {_some(ours)}", f"as the tables' owner, run `{statements}`")
    if not any(on for name, on in secured.items() if name.startswith("agent_experience.")):
        return Finding(topic, True, "off; each statement still matches its scope", switch_on)
    if unsecured:
        return Finding(topic, False, f"off for {_some(unsecured)}", switch_on)
    if found.acts_as_owner:
        return Finding(topic, True, f"on, though it does not bind {facts['role']}, who can act as the owner")
    if facts["bypasses_security"]:
        fix = f"an administrator must run `ALTER ROLE {facts['role']} NOBYPASSRLS;`"
        return Finding(topic, False, f"on, but {facts['role']} bypasses it", fix)
    return Finding(topic, True, "on")


def _pgvector(found: Installed, facts: Any, unindexed: list[int]) -> Finding:
    if found.pgvector is None:
        package = "" if facts["pgvector_available"] else "install pgvector on the server and "
        fix = f"an administrator must {package}run `CREATE EXTENSION vector;`; then, {_migrate()}"
        return Finding("pgvector", True, "not installed; only recall by meaning needs it", fix)
    text = f"{found.pgvector}, in the schema {facts['vector_schema']}"
    if not facts["uses_vector_schema"]:
        grant = f"GRANT USAGE ON SCHEMA {facts['vector_schema']} TO {facts['role']};"
        return Finding("pgvector", False, f"{text}, which this role may not use", f"run `{grant}`")
    if tuple(map(int, found.pgvector.split(".")[:2])) < _OLDEST_PGVECTOR:
        oldest = ".".join(map(str, _OLDEST_PGVECTOR))
        fix = f"an administrator must install {oldest} or later and run `ALTER EXTENSION vector UPDATE;`"
        return Finding("pgvector", False, f"{text}; recall by meaning needs {oldest}", fix)
    if found.foreign and not found.has_embeddings:
        fix = "for recall by meaning, run the vector migrations of the library that keeps the schema"
        return Finding("pgvector", True, f"{text}; there is no table of embeddings", fix)
    if unindexed:
        text += f"; a large scope's vectors of width {_some(list(map(str, unindexed)))} have no index"
        return Finding(
            "pgvector", True, text, f"for faster recall, {_migrate('--dimension', str(unindexed[0]))}"
        )
    return Finding("pgvector", True, text)
