"""The contract's schema, used through bare SQL as another library would."""

# ruff: noqa: C408  (rows read best as keywords)

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import asyncpg
import pytest

NOW = datetime.now(UTC)
DAY = timedelta(days=1)
FIELDS = ("tenant", "application", "project", "team", "agent", "user")
ACME = ("acme", "support", "refunds", None, "triage", None)
SIBLING = ("acme", "support", "refunds", None, "billing", None)
RIVAL = ("rival", *ACME[1:])
SEALED = json.dumps({"sealed": "aexp-sealed:v1:AAAA"})
LOGS = {
    "lifecycle_events": "reason",
    "confidence_evidence": "detail",
    "reuse_feedback": "trial_label",
    "reuse_feedback_exposures": "ordinal",
    "experience_grant_events": "reason",
    "experience_grant_access": "principal_id",
}
Refused = asyncpg.InsufficientPrivilegeError


def columns(scope, prefix=""):
    return {f"{prefix}{field}_id": value for field, value in zip(FIELDS, scope, strict=True)}


class Client:
    def __init__(self, connection):
        self.connection = connection
        self.execute, self.value = connection.execute, connection.fetchval

    async def declare(self, scope):
        bounds = {field: f"={value}" if value else "" for field, value in zip(FIELDS, scope, strict=True)}
        await self.execute(
            "SELECT set_config('agent_experience.auth_' || key, value, false) FROM json_each_text($1)",
            json.dumps(bounds | {"set": "on"}),
        )

    async def insert(self, table, *parts, **row):
        row = {name: value for part in (*parts, row) for name, value in part.items()}
        names = ", ".join(row)
        await self.execute(
            f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_record(NULL::{table}, $1)",
            json.dumps(row, default=str),
        )

    async def call(self, function, *arguments):
        marks = ", ".join(f"${number + 1}" for number in range(len(arguments)))
        return [
            tuple(row)
            for row in await self.connection.fetch(f"SELECT * FROM {function}({marks})", *arguments)
        ]

    async def counts(self):
        tables = await self.connection.fetch(
            "SELECT tablename FROM pg_tables WHERE schemaname = 'agent_experience'"
        )
        return {table: await self.value(f"SELECT count(*) FROM {table}") for (table,) in tables}

    async def search(self, scope, text, *, grants=False):
        rows = await self.call(
            "search_experience_text", *scope, text, ["Validated"], 0.5, 51, False, grants, 3
        )
        return [(row[0], *row[18:]) for row in rows]

    async def record(self, scope, run=None, **payload):
        record = uuid4()
        await self.insert(
            "experience_records",
            columns(scope),
            dict(experience_id=record, source_run_id=run or uuid4(), task_id="unlock", status="Validated"),
            dict(reuse_confidence=0.5, supporting_validations=0, contradictions=0, revision=1),
            dict(created_at=NOW, updated_at=NOW, payload_version=1),
            payload={"taskSummary": "Release the stuck read-only lock", **payload},
        )
        return record

    async def grant(self, record, owner=ACME, recipient=SIBLING, **changes):
        grant = dict(grant_id=uuid4(), experience_id=record, reason="shared", expires_at=NOW + DAY)
        grant |= columns(owner) | columns(recipient, "recipient_") | {"administrator_principal_id": "root"}
        await self.insert("experience_grants", grant, {"issued_at": NOW - 2 * DAY}, changes)
        await self.insert(
            "experience_grant_events",
            grant,
            dict.fromkeys(("administrator_authorized_at", "occurred_at", "recorded_at"), NOW),
            dict(event_id=uuid4(), action="Issued", disclosure="LessonOnly"),
        )
        return grant["grant_id"]

    async def fill(self, scope):
        """Give a new record a row in every table."""
        await self.declare(scope)
        run, event, feedback = uuid4(), uuid4(), uuid4()
        record = await self.record(scope, run)
        scoped, of_record = columns(scope), {"experience_id": record}
        numbers = dict(prior_reuse_confidence=0.5, prior_supporting_validations=0, prior_contradictions=0)
        numbers |= dict(new_reuse_confidence=0.75, new_supporting_validations=1, new_contradictions=0)
        evidence = dict(
            evidence_id=uuid4(), kind="Supporting", source="Machine", run_id=run, rule_version="1"
        )
        evidence |= dict(verification_round_id=uuid4())
        applied = of_record | numbers | dict(event_id=event, recorded_at=NOW, applied_revision=2)
        await self.insert("confidence_evidence", applied, evidence, counted=True, applied_status="Validated")
        await self.insert(
            "lifecycle_events",
            scoped | applied | {f"confidence_{name}": value for name, value in evidence.items()},
            dict(current_status="Validated", reason="r", producer="p", occurred_at=NOW, expected_revision=1),
        )
        await self.insert(
            "reuse_feedback",
            scoped | dict(feedback_id=feedback, run_id=run, observed_at=NOW, recorded_at=NOW),
            dict.fromkeys(("run_outcome", "claimed_benefit", "benefit"), "Unknown"),
            dict(attribution_source="None", measure_kind="turns", measure_value=1),
        )
        await self.insert(
            "reuse_feedback_exposures", of_record, feedback_id=feedback, ordinal=0, attributed=False
        )
        await self.insert("experience_injections", scoped, of_record, last_injected_at=NOW, injection_count=1)
        arm = scoped | dict(run_id=run, arm="Holdout", assigned_at=NOW)
        await self.insert("experience_holdout_assignments", arm, of_record, revision=1)
        await self.insert("experience_provider_holdout_assignments", arm, provider_key="p")
        signature = dict(tool_name="t", error_class="e", fingerprint="0" * 32)
        await self.insert(
            "experience_failure_signatures",
            scoped | of_record | signature,
            dict(signature_version=1, signature_key="\x1f".join(signature.values()), resolved=True),
        )
        await self.insert(
            "experience_runs",
            scoped | dict(run_id=run, completion_event_id=event, execution_status="Completed"),
            dict(ended_at=NOW, saved_at=NOW, payload_version=1, payload={}),
        )
        if await self.value("SELECT to_regclass('experience_embeddings')"):
            await self.insert(
                "experience_embeddings",
                scoped | of_record | dict(model_id="m", dimension=2, content_hash="h", source_revision=1),
                dict(embedding="[1,0]", created_at=NOW, updated_at=NOW),
            )
        recipient = (scope[0], *SIBLING[1:])
        grant = await self.grant(record, scope, recipient)
        await self.declare(recipient)
        await self.insert(
            "experience_grant_access",
            scoped | of_record | columns(recipient, "recipient_"),
            dict(access_id=uuid4(), grant_id=grant, record_revision=1, principal_id="p"),
            dict(occurred_at=NOW, recorded_at=NOW - 40 * DAY, disclosure="LessonOnly"),
        )
        await self.declare(scope)
        return record


@pytest.fixture
async def connect():
    opened = []

    async def connect(url):
        opened.append(await asyncpg.connect(url, server_settings={"search_path": "agent_experience"}))
        return Client(opened[-1])

    yield connect
    for connection in opened:
        await connection.close()


@pytest.fixture
async def app(database, connect):
    client = await connect(database.app_url)
    await client.declare(ACME)
    return client


@pytest.fixture
async def owner(database, connect):
    return await connect(database.owner_url)


async def test_with_no_scope_predicate_no_table_shows_another_tenants_row(app, owner, database, connect):
    await app.fill(RIVAL)
    await app.fill(ACME)

    assert set((await owner.counts()).values()) == {2}
    assert set((await app.counts()).values()) == {1}
    assert set((await (await connect(database.app_url)).counts()).values()) == {0}
    with pytest.raises(Refused):
        await app.record(RIVAL)
    await app.execute("SET agent_experience.auth_tenant = ''")
    assert set((await app.counts()).values()) == {0}


async def test_a_live_grant_lends_a_record_for_reading_only(app, owner):
    record = await app.fill(ACME)
    await app.record(ACME)
    grant = await app.value("SELECT grant_id FROM experience_grants")
    await app.declare(SIBLING)

    assert await app.value("SELECT array_agg(experience_id) FROM experience_records") == [record]
    assert await app.value("SELECT count(*) FROM confidence_evidence") == 0
    assert await app.execute("UPDATE experience_records SET revision = 9") == "UPDATE 0"
    assert await app.search(SIBLING, "stuck lock") == []
    assert await app.search(SIBLING, "stuck lock", grants=True) == [(record, 1, True, grant, "LessonOnly")]
    await owner.execute("UPDATE experience_grants SET revoked_at = now(), revocation_reason = 'over'")
    assert await app.value("SELECT count(*) FROM experience_records") == 0
    assert await app.search(SIBLING, "stuck lock", grants=True) == []


async def test_every_log_refuses_every_edit_by_anyone_in_replica_mode_too(app, owner, database, connect):
    await app.fill(ACME)
    replica = await connect(database.superuser_url)
    await replica.execute("SET session_replication_role = replica")
    edits = [f"UPDATE {log} SET {column} = {column}" for log, column in LOGS.items()]
    for table in (*LOGS, "experience_records", "experience_grants"):
        edits += [f"DELETE FROM {table}", f"TRUNCATE {table} CASCADE"]

    for client in (app, owner, replica):
        for edit in edits:
            with pytest.raises(Refused):
                await client.execute(edit)


async def test_a_record_changes_only_as_its_log_allows(app, owner):
    await app.fill(ACME)
    evidenced = "reuse_confidence = 0.75, supporting_validations = 1"
    for change in (
        "experience_id = gen_random_uuid()",
        "revision = 0",
        "status = 'Revoked'",
        "deleted_at = now(), revision = 2",
        evidenced,
        f"{evidenced}, revision = 3",
        f"{evidenced}, contradictions = 1, revision = 2",
    ):
        with pytest.raises(Refused):
            await owner.execute(f"UPDATE experience_records SET {change}")
    with pytest.raises(Refused):
        await app.execute("UPDATE experience_records SET payload = '{}'")

    assert await app.execute(f"UPDATE experience_records SET {evidenced}, revision = 2") == "UPDATE 1"


async def test_a_grant_that_breaks_a_rule_names_it(app, owner):
    record = await app.record(ACME)
    await app.grant(record)
    third = {"disclosure": "LessonApproachAndArguments"}
    for name, changes in [
        ("ux_experience_grants_active_recipient", {}),
        ("experience_grants_same_boundary", {"recipient_project_id": "other"}),
        ("experience_grants_recipient_differs", {"recipient_agent_id": "triage"}),
        ("experience_grants_lifetime_bounded", {"expires_at": NOW + 4000 * DAY}),
        ("experience_grants_expires_after_issue", {"expires_at": NOW - 3 * DAY}),
        ("experience_grants_issued_not_future", {"issued_at": NOW + DAY / 2}),
        *[
            ("experience_grants_approach_arguments", third | {"approach_arguments": bad})
            for bad in (None, {}, [], {"t": []}, {"t": "k"}, {"t": ["k", 1]}, {"t": [["k"]]})
        ],
    ]:
        with pytest.raises(asyncpg.IntegrityConstraintViolationError) as refusal:
            await app.grant(record, **changes)
        assert refusal.value.constraint_name == name
    await app.grant(uuid4(), **third, approach_arguments={"t": ["k"]}, recipe_excerpts=["t"])

    await app.execute("UPDATE experience_grants SET revoked_at = now(), revocation_reason = 'over'")
    for change in ("expires_at = expires_at + '1 day'", "reason = 'new'", "revocation_reason = 'again'"):
        with pytest.raises(Refused):
            await owner.execute(f"UPDATE experience_grants SET {change}")


async def test_erasure_leaves_a_tombstone_and_the_access_log(app, owner):
    await app.fill(RIVAL)
    record = await app.fill(ACME)

    async def purge(scope, revision):
        return (await app.call("purge_experience_record", record, *scope, revision, NOW))[0]

    with pytest.raises(Refused):
        await purge(RIVAL, None)
    assert await purge((*ACME[:5], "someone"), None) == ("NotFound", 0)
    assert await purge(ACME, 7) == ("StaleRevision", 1)
    async with app.connection.transaction():
        assert await purge(ACME, 1) == ("Deleted", 2)
        assert await app.value("SHOW agent_experience.purge_authorized") == ""
    assert await purge(ACME, 1) == ("AlreadyDeleted", 2)

    left = {table for table, count in (await app.counts()).items() if count}
    assert left == {"experience_records", "experience_grant_access"}
    assert {table for table, count in (await owner.counts()).items() if count != 1} == left
    with pytest.raises(Refused):
        await app.execute("UPDATE experience_records SET revision = 3")


async def test_only_an_administrator_may_purge_without_declaring_bounds(app, owner, database, connect):
    arguments = (await app.record(ACME), *ACME, None, NOW)

    with pytest.raises(Refused):
        await (await connect(database.app_url)).call("purge_experience_record", *arguments)
    assert await owner.call("purge_experience_record", *arguments) == [("Deleted", 2)]


async def test_the_purges_take_only_expired_grants_and_old_access_rows(app):
    await app.fill(ACME)
    await app.grant(await app.record(ACME), expires_at=NOW - DAY)

    assert await app.call("purge_expired_grants", *ACME, NOW + 9 * DAY, None) == [(1,)]
    assert await app.value("SELECT count(*) FROM experience_grant_events") == 1
    project = (*ACME[:3], None, None, None)
    await app.declare(project)
    for subtree, days, outcome in [
        (True, 29, ("CutoffTooRecent", 0, False)),
        (False, 31, ("Purged", 0, False)),
        (True, 41, ("Purged", 0, False)),
        (True, 31, ("Purged", 1, False)),
    ]:
        assert await app.call("purge_grant_access", *project, subtree, NOW - days * DAY, 0) == [outcome]


async def test_a_sealed_record_is_still_found_and_is_erased_only_with_its_key(app):
    record = await app.record(ACME, reflection=None)

    async def seal(revision=1, payload=SEALED, which=record):
        return (await app.call("seal_experience_record", which, *ACME, revision, payload))[0][0]

    outcomes = [await seal(payload='{"sealed": "x"}'), await seal(which=uuid4()), await seal(2)]
    outcomes += [await seal(), await seal()]
    assert outcomes == ["Invalid", "NotFound", "StaleRevision", "Sealed", "AlreadySealed"]
    assert await app.value("SELECT reflection_model_authored FROM experience_records") is False
    assert [row[0] for row in await app.search(ACME, "stuck lock")] == [record]
    assert await app.search(ACME, "sealed") == []
    with pytest.raises(Refused):
        await app.call("purge_experience_record", record, *ACME, None, NOW)
    await app.execute("SET agent_experience.erasure_destroys_key = 'on'")
    await app.call("purge_experience_record", record, *ACME, None, NOW)
    assert await seal() == "Deleted"


async def test_search_counts_terms_and_takes_no_text_as_an_operator(app):
    record = await app.record(ACME)

    found = await app.search(ACME, "the read-only & !stuck | locks' \\ :* x.io/a'b\\c " + "z" * 3000)

    assert [row[0] for row in found] == [record]
    assert await app.search(ACME, "read-only stuck lock ticket") == [(record, 0.75, False, None, None)]
    assert await app.search(ACME, "stuck lock ticket") == await app.search(ACME, "the of") == []
    await app.declare(RIVAL)
    assert await app.search(ACME, "stuck lock") == []


async def test_a_reflection_counts_as_a_models_unless_it_is_plainly_not(app):
    for payload, flag in [
        ({}, True),
        ({"reflection": None}, False),
        ({"reflection": []}, True),
        ({"reflection": {"producer": "rules"}}, False),
        ({"reflection": {"producer": "rules", "authorship": "deTERministic"}}, False),
        ({"reflection": {"producer": "rules", "authorship": 0}}, True),
        ({"reflection": {"producer": "AgentExperience.ChatClientExperienceReflector/1"}}, True),
    ]:
        record = await app.record(ACME, **payload)
        query = "SELECT reflection_model_authored FROM experience_records WHERE experience_id = $1"
        assert await app.value(query, record) is flag
