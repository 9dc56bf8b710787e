"""Signed records on each store, and what edits made straight in the database do to them."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Administration, KeyRing, Memory, Scope, Settings
from agentexperience.core.block.eligibility import EligibilityPolicy
from agentexperience.core.block.entries import AUTHORED, END_AUTHORED
from agentexperience.core.copier import copy_records
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.trust import Trust
from agentexperience.postgres.sealing.cipher import Column, KeyRef
from agentexperience.postgres.vault import NOTE

OLD, NEW = bytes(range(32)), bytes(range(1, 33))
RING = KeyRing({"old": OLD})
TASK = "refund the duplicate charge"
WHOLE = Trust(excerpts=False)
NUMBERS = {
    "z": 1.0,
    "big": 1e17,
    "huge": 2**70 + 1,
    "tiny": 5e-324,
    "zero": -0.0,
    "é": [1.5e300, {"b": 1, "aa": 2}],
}


@pytest.fixture
def reader(open_memory, identity, events):
    def reader(signing=RING, **options):
        return open_memory(signing=signing, on_event=events.append, **options).acting_as(identity)

    return reader


@pytest.fixture
def mine(reader):
    return reader()


@pytest.fixture
def edit(url, request):
    """Replace text in every stored payload or note, as someone with the database's keys could."""
    owner = request.getfixturevalue("database").superuser_url if "://" in url else None

    async def edit(column, old, new):
        if owner is None:
            with closing(sqlite3.connect(url)) as file, file:
                changed = f"CAST(replace(CAST({column} AS TEXT), ?, ?) AS BLOB)"
                file.execute(f"UPDATE payloads SET {column} = {changed}", (old, new))
            return
        table, kind = {
            "payload": ("agent_experience.experience_records", "jsonb"),
            "note": ("agent_experience_python.notes", "text"),
        }[column]
        connection = await asyncpg.connect(owner, server_settings={"session_replication_role": "replica"})
        change = f"UPDATE {table} SET {column} = replace({column}::text, $1, $2)::{kind}"
        try:
            await connection.execute(change, old, new)
            # Someone who also holds a record's key can edit what is under its seal.
            label = {"payload": Column.PAYLOAD, "note": NOTE}[column]
            for id, sealed, *scope in await connection.fetch(
                f"SELECT experience_id, substring({column}::text from 'aexp-sealed:[^\"]*') AS sealed,"
                " tenant_id, application_id, project_id, team_id, agent_id, user_id"
                " FROM agent_experience.experience_records JOIN agent_experience_python.notes"
                " USING (experience_id) WHERE payload_version = 2"
            ):
                [key] = await request.getfixturevalue("keys").get([KeyRef(id, Scope(*scope))])
                await connection.execute(
                    change, sealed, key.seal(key.open(sealed, label).replace(old, new), label)
                )
        finally:
            await connection.close()

    return edit


def faults(events):
    return {event.outcome for event in events if event.operation == "verify_signature" and event.failed}


def outside_the_fence(text):
    before, opened, rest = text.partition(AUTHORED)
    _, closed, after = rest.partition(END_AUTHORED)
    assert opened
    assert closed
    return before + after


async def ended(mine, arguments=NUMBERS, **options):
    async with mine.run("triage", task=TASK, **options) as run:
        run.record_call("refund", arguments, result="ok")
        run.verdict(True)
    return run


async def test_every_way_of_finalizing_signs(mine, events):
    plain = (await ended(mine)).stored.id
    async with mine.run("triage", task=TASK, key="ticket") as run:
        run.record_call("refund", NUMBERS, result="ok")
    keyed = (await mine.settle("ticket", passed=True)).id
    run = mine.run("triage", task=TASK, recall=False)
    await run.start()
    run.verdict(False)
    [bulk] = await mine.finalize_all([run])

    assert [(await mine.get(id)).trust for id in (plain, keyed, bulk.id)] == [WHOLE] * 3
    assert not faults(events)


@pytest.mark.parametrize("detail", ["safe", "full"])
async def test_a_signed_lesson_reads_as_it_does_without_a_ring(mine, reader, learn, detail):
    await learn(mine, TASK, fix=True)

    block = (await reader(detail=detail).recall(TASK)).block

    assert "Fix: refund" in block
    assert block == (await reader(None, detail=detail).recall(TASK)).block


@pytest.mark.parametrize("layout", ["brief", "compact", "verbose"])
async def test_an_edited_lesson_is_never_shown_as_confirmed(mine, reader, learn, edit, events, layout):
    id = await learn(mine, TASK, "pay_back", fix=True)
    await edit("payload", "pay_back", "wire_money")
    await edit("note", "pay_back", "wire_money")
    safe, full = reader(layout=layout), reader(layout=layout, detail="full")
    strict = reader(
        detail="full", settings=Settings(eligibility=EligibilityPolicy(exclude_model_authored=True))
    )

    for each in (safe, strict):
        found, [listed] = await each.recall(TASK), (await each.lessons()).items
        assert (found.block, [(o.id, o.reason) for o in found.omitted]) == ("", [(id, "UnconfirmedContent")])
        assert listed.ineligibility == "ContentUnconfirmed"
    assert "wire_money" not in (await safe.describe(id)).lesson.block
    for block in ((await full.recall(TASK)).block, (await full.describe(id)).lesson.block):
        assert "wire_money" in block
        assert not re.search("wire_money|triage|checked by", outside_the_fence(block))
    assert faults(events) == {"InvalidSignature"}


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [
        ("note", "pay_back", "planted"),
        ("note", '"signature"', '"planted"'),
        ("payload", '"ok"', '"planted"'),
        ("payload", '"host"', '"planted"'),
    ],
    ids=["altered", "unsigned", "result", "check"],
)
async def test_a_note_that_is_not_as_signed_is_absent(mine, reader, learn, edit, events, column, old, new):
    await learn(mine, TASK, "pay_back", fix=True)
    await edit(column, old, new)

    for each in (mine, reader(detail="full")):
        block = (await each.recall(TASK)).block
        assert "Fix: pay_back(force=false)" in block
        assert "planted" not in block
    assert faults(events) == {"InvalidNote"}


async def test_a_swapped_or_damaged_note_is_absent(memory, mine, learn, edit):
    ids = [await learn(mine, TASK, "pay_back"), await learn(mine, "reset the password", "reset_it")]
    stored = await memory.store.get(mine._access, ids)
    ours, theirs = (to_json(stored[id].note).decode() for id in ids)

    await edit("note", ours, theirs)
    assert "Steps: pay_back" in (await mine.recall(TASK)).block
    await edit("note", theirs, "{")
    assert "Steps: pay_back" in (await mine.recall(TASK)).block


async def test_unconfirmed_records_do_not_crowd_out_a_signed_one(mine, reader, learn):
    id = await learn(mine, TASK)
    unsigned = reader(None)
    for number in range(8):
        await learn(unsigned, TASK, f"tool_{number}", fix=True)
        await learn(unsigned, TASK)

    assert [lesson.id for lesson in (await mine.recall(TASK)).lessons] == [id]


async def test_rotation_keeps_old_records_confirmed_until_their_key_is_dropped(mine, reader, learn, events):
    rotated = reader(KeyRing({"old": OLD, "new": NEW}, current="new"))
    ids = [await learn(mine, TASK), await learn(rotated, TASK)]
    dropped = reader(KeyRing({"new": NEW}, trusted_unsigned=ids))

    assert [(await rotated.get(id)).trust for id in ids] == [WHOLE] * 2
    assert [(await dropped.get(id)).trust.content for id in ids] == [False, True]
    assert faults(events) == {"UnknownKey"}


async def test_a_hint_is_withheld_or_fenced_and_a_thread_is_told(mine, reader, edit):
    async def failing(mine, task, **options):
        run = mine.run("triage", task=task)
        await run.start(**options)
        run.record_call("unlock", {"force": True}, error="LockError: the ledger lock is held")
        return run

    first = await failing(mine, TASK)
    first.record_call("unlock", {"force": False, "then": "rest"}, result="ok")
    first.verdict(True)
    await first.finish()
    thread = {}
    await (await failing(mine, TASK, thread=thread)).finish()
    assert "Fix: unlock" in await (await failing(mine, "other work")).hint()

    await edit("payload", '"rest"', '"planted"')

    assert await (await failing(mine, "other work")).hint() == ""
    hint = await (await failing(reader(detail="full"), "other work")).hint()
    assert "planted" in hint
    assert "unlock" not in outside_the_fence(hint)
    assert (await failing(mine, TASK, thread=thread)).recalled.withdrawn == (first.stored.id,)


async def test_only_a_signed_or_listed_record_vouches_for_its_run(mine, reader, learn, edit):
    lesson = await learn(mine, TASK)

    async def weighed(judge, run):
        record = await judge.get(run.stored.id)
        applied = await judge.confidence.apply(
            lesson,
            event_id=uuid4(),
            evidence_id=uuid4(),
            kind="Supporting",
            source="Machine",
            run_id=record.source_run_id,
            round_id=record.payload.closed_round_id,
            reason="held",
            producer="test",
            occurred_at=record.created_at,
        )
        return applied.refusal or applied.outcome

    altered = await ended(mine, {"then": "rest"})
    await edit("payload", '"rest"', '"planted"')
    await mine.lifecycle.revoke(altered.stored.id, reason="altered", copies=False)
    unsigned, genuine = await ended(reader(None)), await ended(mine)
    listing = reader(KeyRing({"old": OLD}, trusted_unsigned=[unsigned.stored.id, altered.stored.id]))

    assert [await weighed(mine, run) for run in (unsigned, genuine)] == ["HostWrittenRun", "Applied"]
    assert [await weighed(listing, run) for run in (altered, unsigned)] == ["HostWrittenRun", "Applied"]


async def test_a_retry_fails_on_a_record_that_does_not_vouch_which_can_still_be_settled(mine, reader):
    genuine, planted = uuid4(), uuid4()
    await ended(mine, run_id=genuine)
    await ended(reader(None), run_id=planted)
    await ended(reader(None), key="ticket")

    retried = (await ended(mine, run_id=planted)).finalization

    assert (await mine.finalize(genuine)).outcome == "AlreadyFinalized"
    assert (retried.outcome, retried.stage) == ("Failed", "CreateRecord")
    assert (await mine.settle("ticket", passed=False)).outcome == "Revoked"


async def test_signatures_survive_a_copy(database, identity, tmp_path):
    async with (
        Memory(tmp_path / "a.db", signing=RING) as source,
        Memory(database.app_url, signing=RING) as target,
    ):
        run = await ended(source.acting_as(identity))
        await copy_records(source, target)

        assert (await target.acting_as(identity).get(run.stored.id)).trust == WHOLE


async def test_a_borrowed_lesson_is_verified_too(mine, open_memory, identity, learn, edit, events):
    lender = replace(identity, scope=replace(identity.scope, team="lender"), subject="customer-17")
    owner = open_memory(signing=RING).acting_as(lender)
    await owner.grants.issue(
        await learn(owner, TASK, "pay_back"),
        to=identity.scope,
        reason="useful",
        expires=timedelta(days=1),
        admin=Administration("admin", datetime.now(UTC)),
        disclosure="LessonAndApproach",
    )

    assert "pay_back" in (await mine.recall(TASK)).block
    assert not faults(events)
    await edit("payload", "pay_back", "wire_money")
    assert (await mine.recall(TASK)).block == ""
