"""Issuing, revoking, listing and purging grants, and the access log."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    Administration,
    Authorization,
    GrantPolicy,
    Identity,
    Memory,
    Scope,
    Settings,
    UsageError,
)
from agentexperience.core.copier import copy_records
from tools.testdb.databases import execute

ADMIN = Administration("dana", datetime(2026, 1, 1, tzinfo=UTC))
TEAM = Scope("acme", "support", "refunds", team="billing")
READER = Identity(principal="reader", scope=TEAM)
REQUEST = "Refund the stuck order"
DAY = timedelta(days=1)
ARGUMENTS = {"disclosure": "LessonApproachAndArguments", "arguments": {"refund": ["force"]}}


def issue(mine, id, **terms):
    return mine.grants.issue(id, **{"to": TEAM, "reason": "asked", "expires": DAY, "admin": ADMIN} | terms)


def logging(mode, lost):
    return Settings(grants=GrantPolicy(access_log=mode, on_lost=lost.extend))


@pytest.fixture
async def id(mine, learn):
    return await learn(mine, REQUEST, fix=True)


@pytest.fixture
def as_owner(url, request):
    """Run a statement past row-level security: the first on SQLite, the second on PostgreSQL."""
    database = request.getfixturevalue("database") if url.startswith("postgres") else None

    async def run(sqlite, postgres):
        if database:
            await execute(database.superuser_url, postgres)
            return
        with closing(sqlite3.connect(url)) as connection, connection:
            connection.executescript(sqlite)

    return run


async def test_a_grant_is_issued_listed_and_revoked_with_its_events(mine, id):
    issued = await issue(mine, id, **ARGUMENTS, excerpts=["refund"])
    grant = issued.grant

    assert (issued.outcome, grant.recipient, grant.arguments) == ("Created", TEAM, {"refund": ("force",)})
    assert grant.expires_at.to_datetime() - grant.issued_at.to_datetime() == DAY
    assert (await mine.grants.list(id)).items == (await mine.grants.list()).items == (grant,)

    revoked = await mine.grants.revoke(grant.id, reason="done", admin=replace(ADMIN, principal="eli"))
    again = await mine.grants.revoke(grant.id, reason="twice", admin=ADMIN)

    assert (revoked.outcome, revoked.grant.revocation_reason) == ("Revoked", "done")
    assert [(e.action, e.administrator, e.reason) for e in revoked.events] == [
        ("Issued", "dana", "asked"),
        ("Revoked", "eli", "done"),
    ]
    assert again == replace(revoked, outcome="AlreadyRevoked")
    assert await mine.grants.history(grant.id) == replace(revoked, outcome="Found")


async def test_racing_issues_and_revocations_each_have_one_winner(mine, id):
    issued = await asyncio.gather(*(issue(mine, id) for _ in range(4)))
    [grant] = [each.grant for each in issued if each.grant]
    revoked = await asyncio.gather(
        *(mine.grants.revoke(grant.id, reason="no", admin=ADMIN) for _ in range(3))
    )

    assert sorted(each.outcome for each in issued) == ["Conflict"] * 3 + ["Created"]
    assert sorted(each.outcome for each in revoked) == ["AlreadyRevoked"] * 2 + ["Revoked"]
    assert (await issue(mine, id)).outcome == "Created"


async def test_another_scope_finds_no_grant_but_cannot_reuse_its_id(memory, mine, id, learn):
    grant = (await issue(mine, id)).grant
    theirs = memory.acting_as(READER)
    to = replace(TEAM, team="other")

    assert (await issue(theirs, id, to=to, grant_id=grant.id)).outcome == "NotFound"
    assert (await theirs.grants.revoke(grant.id, reason="no", admin=ADMIN)).outcome == "NotFound"
    assert (await theirs.grants.history(grant.id)).outcome == "NotFound"
    assert await theirs.grants.list(id) == await theirs.grants.list(uuid4())
    assert (await theirs.grants.list(id)).outcome == "NotFound"
    assert (await issue(theirs, await learn(theirs, REQUEST), to=to, grant_id=grant.id)).outcome == "Conflict"


async def test_a_change_needs_both_an_administrator_and_the_scope(memory, mine, identity, id):
    outsider = memory.acting_as(replace(identity, authorization=Authorization.of("svc", TEAM)))

    assert (await issue(outsider, id)).outcome == (await outsider.grants.list()).outcome == "Denied"
    for admin in (None, Administration(" ", ADMIN.authorized_at)):
        assert (await issue(mine, id, admin=admin)).outcome == "Denied"
        assert (await mine.grants.revoke(uuid4(), reason="no", admin=admin)).outcome == "Denied"
        assert (await mine.grants.purge(admin=admin)).outcome == "Denied"
    assert (await mine.grants.list(id)).items == ()


async def test_wrong_terms_are_named(mine, identity, id):
    wrong = [
        ("RecipientScope", {"to": identity.scope}),
        ("RecipientScope", {"to": replace(TEAM, project="other")}),
        ("ExpiresAt", {"expires": timedelta(days=90, microseconds=1)}),
        ("ExpiresAt", {"expires": timedelta.max}),
        ("ExpiresAt", {"expires": datetime.now(UTC)}),
        ("Reason", {"reason": "a\0"}),
        ("Reason", {"reason": "aexp-sealed:v1:x"}),
        ("GrantId", {"grant_id": UUID(int=0)}),
        ("AuthorizedAt", {"admin": Administration("dana")}),
        ("Disclosure", {"disclosure": "Everything"}),
        ("RecipeExcerpts", {"excerpts": ["refund"]}),
        ("ApproachArguments", {"arguments": {"refund": ["force"]}}),
        *(
            ("ApproachArguments", ARGUMENTS | {"arguments": each})
            for each in (
                None,
                {},
                {"t": []},
                {"t": "force"},
                {"t": ["a", "a"]},
                {"t": ["a=b"]},
                {"\n": ["a"]},
            )
        ),
    ]
    for path, terms in wrong:
        result = await issue(mine, id, **terms)
        assert (result.outcome, [each.path for each in result.errors]) == ("Invalid", [path]), terms
    assert (await issue(mine, id, expires=timedelta(days=90))).outcome == "Created"


async def test_a_wrong_clock_neither_lengthens_a_grant_nor_purges_it(open_memory, mine, identity, id):
    later = datetime.now(UTC) + 100 * DAY
    ahead = open_memory(clock=lambda: later).acting_as(identity)

    assert [each.path for each in (await issue(ahead, id, expires=later + DAY)).errors] == ["ExpiresAt"]
    assert (await issue(mine, id)).outcome == "Created"
    assert (await ahead.grants.purge(admin=ADMIN)).count == 0
    assert (await ahead.grants.purge_access_log(before=later - 90 * DAY, admin=ADMIN)).outcome == "Invalid"


async def test_a_purge_takes_expired_grants_in_batches_and_leaves_revoked_ones(mine, id):
    revoked = (await issue(mine, id)).grant
    await mine.grants.revoke(revoked.id, reason="done", admin=ADMIN)
    for team in "abc":
        await issue(mine, id, to=replace(TEAM, team=team), expires=timedelta(microseconds=1))
    first = await mine.grants.list(limit=3)
    rest = await mine.grants.list(limit=3, after=first.next)

    assert [each.recipient.team for each in first.items + rest.items] == ["billing", "a", "b", "c"]
    assert rest.next is None
    assert (await issue(mine, id, to=replace(TEAM, team="a"))).outcome == "Conflict"
    assert (await mine.grants.purge(admin=ADMIN, dry_run=True)).count == 3
    purges = [await mine.grants.purge(admin=ADMIN, limit=2) for _ in range(2)]
    assert [(each.count, each.more) for each in purges] == [(2, True), (1, False)]
    assert [each.id for each in (await mine.grants.list()).items] == [revoked.id]


async def test_no_grant_outlives_a_racing_erasure(mine, learn):
    for number in range(6):
        id = await learn(mine, f"{REQUEST} {number}")
        work = [issue(mine, id), mine.retention.erase(id)]
        await asyncio.gather(*(work if number % 2 else reversed(work)))

        assert (await issue(mine, id)).outcome == "NotFound"
    assert (await mine.grants.list()).items == ()


async def test_only_logged_readers_borrowed_reads_are_logged(memory, open_memory, mine, identity, id):
    grant = (await issue(mine, id)).grant
    logged = open_memory(logging("required", lost := []))
    await memory.acting_as(READER).get(id)
    await logged.acting_as(identity).get(id)
    await logged.acting_as(READER).get(id)
    await logged.acting_as(READER).recall(REQUEST, correlation_id="ticket-7")
    await mine.retention.erase(id)
    first = await mine.grants.access_log(id, limit=1)
    rows = first.items + (await mine.grants.access_log(after=first.next)).items

    assert [(a.grant_id, a.experience_id, a.recipient, a.principal, a.correlation_id) for a in rows] == [
        (grant.id, id, TEAM, "reader", None),
        (grant.id, id, TEAM, "reader", "ticket-7"),
    ]
    assert not lost
    assert (await logged.acting_as(READER).grants.access_log()).items == ()


@pytest.mark.parametrize(("mode", "delivered"), [("best_effort", True), ("required", False)])
async def test_a_log_that_fails_hands_over_its_rows(open_memory, mine, id, as_owner, mode, delivered):
    await issue(mine, id)
    await as_owner("DROP TABLE grant_access", "DROP TABLE agent_experience.experience_grant_access")
    logged = open_memory(logging(mode, lost := []), on_event=(events := []).append)

    assert (await logged.acting_as(READER).get(id) is not None) is delivered
    assert bool((await logged.acting_as(READER).recall(REQUEST)).block) is delivered
    await logged.close()
    assert [row.experience_id for row in lost] == [id, id]
    assert [event.failed for event in events if event.operation == "grant.access"] == [True, True]


async def test_the_log_is_purged_by_owner_and_age(memory, open_memory, mine, id, learn, as_owner):
    under = memory.acting_as(Identity(principal="svc", scope=replace(TEAM, team="sales")))
    reader = open_memory(logging("required", [])).acting_as(READER)
    for owner, record in ((mine, id), (under, await learn(under, REQUEST))):
        await issue(owner, record)
        for _ in range(3):
            await reader.get(record)
    await as_owner(
        "DROP TRIGGER grant_access_never_changes; UPDATE grant_access SET recorded_at = 0",
        "DO $$ BEGIN ALTER TABLE agent_experience.experience_grant_access DISABLE TRIGGER USER;"
        "UPDATE agent_experience.experience_grant_access SET recorded_at = 'epoch'; END $$",
    )
    await reader.get(id)

    async def purge(days=31, **options):
        result = await mine.grants.purge_access_log(
            before=datetime.now(UTC) - days * DAY, admin=ADMIN, **options
        )
        return result.outcome, result.count, result.more

    assert await purge(days=29) == ("Invalid", 0, False)
    assert await purge(dry_run=True) == ("Found", 3, False)
    assert await purge(dry_run=True, subtree=True) == ("Found", 6, False)
    assert await purge(limit=2) == ("Deleted", 2, True)
    assert await purge(subtree=True) == ("Deleted", 4, False)
    assert len((await mine.grants.access_log()).items) == 1


def test_a_policy_is_checked():
    for wrong in ({"access_log": "required"}, {"access_log": "on"}, {"max_lifetime": 3651 * DAY}):
        with pytest.raises(UsageError):
            GrantPolicy(**wrong)


@pytest.fixture
async def shared_file(tmp_path, identity, learn):
    """A file with a revoked grant that was read through once, and a live one."""
    async with Memory(tmp_path / "shared.db", settings=logging("required", [])) as memory:
        mine = memory.acting_as(identity)
        id = await learn(mine, REQUEST)
        grant = (await issue(mine, id, **ARGUMENTS, excerpts=["refund"])).grant
        await memory.acting_as(READER).get(id)
        await mine.grants.revoke(grant.id, reason="done", admin=ADMIN)
        await issue(mine, id)
    return tmp_path / "shared.db"


async def test_grants_and_their_log_are_copied(shared_file, database, identity):
    async def everything(memory):
        grants = memory.acting_as(identity).grants
        return [await grants.history(g.id) for g in (await grants.list()).items], await grants.access_log()

    async with (
        Memory(shared_file) as source,
        Memory(database.app_url) as app,
        Memory(database.owner_url) as owner,
    ):
        with pytest.raises(UsageError, match="copy as the owner"):
            await copy_records(source, app)
        for _ in range(2):
            await copy_records(source, owner)
        histories, log = await everything(source)

        assert (len(histories), len(log.items)) == (2, 1)
        assert await everything(app) == (histories, log)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE grants SET expires_at = expires_at + 1",
        "UPDATE grants SET disclosure = 'LessonAndApproach' WHERE revoked_at IS NULL",
        "UPDATE grants SET revocation_reason = 'other' WHERE revoked_at",
        "DELETE FROM grants",
        "UPDATE grant_events SET reason = 'other'",
        "DELETE FROM grant_events",
        "UPDATE grant_access SET principal_id = 'other'",
        "DELETE FROM grant_access",
    ],
)
async def test_a_file_refuses_a_mistaken_change(shared_file, statement):
    with closing(sqlite3.connect(shared_file)) as connection, pytest.raises(sqlite3.IntegrityError):
        connection.execute(statement)
