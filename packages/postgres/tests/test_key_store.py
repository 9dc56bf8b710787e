"""The envelope key store, over each repository."""

import asyncio
import random
import sqlite3
import sys
import traceback
from contextlib import AsyncExitStack, closing
from uuid import UUID

import asyncpg
import pytest

from agentexperience.core import Scope
from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres.sealing import (
    EnvelopeKeyStore,
    KekRing,
    KeyRef,
    LocalKek,
    NoKey,
    PostgresKeys,
    Rewrapped,
    SealError,
    SqliteKeys,
    Wrapped,
    sqlite_keys,
)
from agentexperience.postgres.sealing.repository import Swap

SCOPE = Scope("acme", "support", "refunds", user="zoë")
OLD, NEW = LocalKek("old", bytes(32)), LocalKek("new", bytes(range(32)))


def refs(count):
    return [KeyRef(UUID(int=number), SCOPE) for number in range(count)]


def plain(keys):
    return [key if isinstance(key, NoKey) else key.reveal() for key in keys]


class Kms:
    """A KEK that runs `meanwhile` in the middle of each wrap."""

    id, unwrap = NEW.id, NEW.unwrap

    def __init__(self, meanwhile):
        self.meanwhile = meanwhile

    async def wrap(self, key, context):
        await self.meanwhile(key)
        return await NEW.wrap(key, context)


@pytest.fixture(params=["file", pytest.param("database", marks=pytest.mark.postgres)])
def repository(request, tmp_path):
    if request.param == "file":
        return lambda **options: SqliteKeys(tmp_path / "keys.db", **options)
    url = request.getfixturevalue("empty_database").owner_url
    return lambda **options: PostgresKeys(url, **options)


@pytest.fixture
async def worker(repository):
    """Make another key store, with connections of its own, over the one repository."""
    async with AsyncExitStack() as stack:

        def make(*keks, **options):
            keys = EnvelopeKeyStore(repository(**options), KekRing(*keks or [OLD]))
            stack.push_async_exit(keys)
            return keys

        yield make


async def test_keys_are_made_once_and_come_back_in_order(worker):
    wanted = refs(40)
    made = plain(await worker().create(wanted))
    elsewhere = wanted[0]._replace(scope=Scope("acme", "support", "refunds"))

    assert len(set(made)) == 40
    assert plain(await worker().create(wanted)) == made
    assert plain(await worker().get([*wanted[::-1], elsewhere])) == [*made[::-1], NoKey.NOT_FOUND]


async def test_a_destroyed_key_is_gone_for_every_worker_and_for_good(worker):
    one, other = worker(), worker()
    held, kept, never_held = refs(3)
    made = plain(await one.create([held, kept, held]))
    assert plain(await one.get([held])) == made[:1] == made[2:]

    for _ in range(2):
        await other.destroy([held, never_held, held])

    expected = [NoKey.DESTROYED, made[1], NoKey.DESTROYED]
    assert plain(await one.get(refs(3))) == plain(await one.create(refs(3))) == expected


async def test_racing_creators_agree(worker):
    made = await asyncio.gather(*(worker().create(refs(50)[::step]) for step in (1, -1, 1, -1)))

    assert plain(made[0]) == plain(made[1])[::-1] == plain(made[2]) == plain(made[3])[::-1]


async def test_destruction_wins_a_race_with_creation_and_with_rewrapping(worker):
    maker, mover, eraser = worker(OLD, NEW), worker(NEW, OLD), worker()
    await maker.create(refs(30))

    await asyncio.gather(
        mover.rewrap(batch=3),
        *(work([ref]) for ref in refs(60) for work in (maker.create, eraser.destroy)),
    )

    assert await mover.get(refs(60)) == [NoKey.DESTROYED] * 60


async def test_a_key_destroyed_while_it_is_being_wrapped_stays_destroyed(worker):
    eraser = worker()
    await eraser.create(refs(1))

    moved = await worker(Kms(lambda _: eraser.destroy(refs(1))), OLD).rewrap()
    made = await worker(Kms(lambda _: eraser.destroy(refs(2)))).create(refs(2)[1:])

    assert moved == Rewrapped(moved=0, unreadable=())
    assert made + await eraser.get(refs(2)) == [NoKey.DESTROYED] * 3


async def test_rotation_keeps_every_key_and_reports_those_it_cannot_open(worker):
    *ours, stray = refs(21)
    made = plain(await worker(OLD).create(ours))
    await worker(LocalKek("lost", b"x" * 32)).create([stray])
    with pytest.raises(SealError, match="needs the KEK 'old'"):
        await worker(NEW).get(ours)
    with pytest.raises(SealError, match="does not open"):
        await worker(LocalKek("old", b"y" * 32)).get(ours)

    assert await worker(NEW, OLD).rewrap(batch=1) == Rewrapped(moved=20, unreadable=(stray,))
    assert plain(await worker(NEW).get(ours)) == made


async def test_a_failing_kms_stores_nothing_and_its_message_is_not_passed_on(worker):
    seen = []

    async def fail(key):
        seen.append(key.hex())
        raise RuntimeError(key.hex())

    with pytest.raises(StoreError, match="failed with RuntimeError") as raised:
        await worker(Kms(fail)).create(refs(1))

    assert seen[0] not in "".join(traceback.format_exception(raised.value))
    assert await worker().get(refs(1)) == [NoKey.NOT_FOUND]


async def test_a_kms_is_asked_sixteen_at_a_time(worker):
    running, peaks = set(), []

    async def count(key):
        running.add(key)
        await asyncio.sleep(0)
        peaks.append(len(running))
        running.remove(key)

    await worker(Kms(count)).create(refs(40))

    assert max(peaks) == 16


async def test_a_missing_repository_is_made_only_if_allowed(worker):
    with pytest.raises(StoreError, match=r"no key (file|table)"):
        await worker(create=False).destroy(refs(1))


async def test_the_records_database_is_refused(database):
    async with EnvelopeKeyStore(PostgresKeys(database.owner_url), OLD) as keys:
        with pytest.raises(StoreError, match="a database of their own"):
            await keys.create(refs(1))


async def test_the_key_database_refuses_to_drop_a_marker(empty_database):
    async with EnvelopeKeyStore(PostgresKeys(empty_database.owner_url), OLD) as keys:
        await keys.destroy(refs(1))
    connection = await asyncpg.connect(empty_database.owner_url)

    for statement in ("DELETE FROM {}", "TRUNCATE {}", "UPDATE {} SET kek_id = 'old'"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await connection.execute(statement.format("agent_experience_keys.keys"))
    await connection.close()


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def test_no_byte_of_a_destroyed_or_replaced_key_stays_in_the_file_or_its_journal(tmp_path):
    dice, keys = random.Random(8), SqliteKeys(tmp_path / "keys.db")
    live, gone = {}, []

    def wrapped():
        return Wrapped("k" * dice.randint(1, 40), dice.randbytes(dice.choice([60, 60, 60, 184, 512, 5000])))

    for start in range(0, 2000, 200):
        added = {ref: wrapped() for ref in refs(start + 200)[start:]}
        await keys.add(list(added.items()))
        live |= added
        swaps = [Swap(ref, live[ref], wrapped()) for ref in dice.sample(list(live), 50)]
        assert await keys.replace(swaps) == 50
        live |= {swap.ref: swap.new for swap in swaps}
        doomed = dice.sample(list(live), 100)
        await keys.destroy(doomed)
        gone += [swap.old for swap in swaps] + [live.pop(ref) for ref in doomed]

    data = on_disk(tmp_path)
    pieces = {data[start : start + 8] for start in range(0, len(data), 8)}

    def found(key):
        return any(key.ciphertext[start : start + 8] in pieces for start in range(len(key.ciphertext) - 7))

    assert not any(map(found, gone))
    assert all(map(found, live.values()))
    assert await keys.get(list(live)) == list(live.values())
    await keys.close()


async def test_destruction_says_so_while_a_reader_keeps_the_old_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_keys, "_BUSY_SECONDS", 0.1)
    keys = SqliteKeys(tmp_path / "keys.db")
    await keys.add([(refs(1)[0], Wrapped("old", b"planted-bytes"))])

    with closing(sqlite3.connect(tmp_path / "keys.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM slots").fetchall()
        with pytest.raises(StoreError, match="a long reader"):
            await keys.destroy(refs(1))
    await keys.destroy(refs(1))

    assert b"planted-bytes" not in on_disk(tmp_path)
    await keys.close()


async def test_processes_share_a_new_file(tmp_path):
    program = """
import asyncio, sys, uuid
from agentexperience.core import Scope
from agentexperience.postgres.sealing import *
async def main():
    async with EnvelopeKeyStore(SqliteKeys(sys.argv[1]), LocalKek("old", bytes(32))) as keys:
        for n in range(20):
            kept, doomed = (KeyRef(uuid.UUID(int=n), Scope("a", "b", name)) for name in "cd")
            print((await keys.create([kept, doomed]))[0].keyed_hash(""))
            await keys.destroy([doomed])
asyncio.run(main())
"""
    command = sys.executable, "-c", program, tmp_path / "keys.db"
    running = [await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE) for _ in "abc"]
    outputs = {(await process.communicate())[0] for process in running}

    assert [process.returncode for process in running] == [0, 0, 0]
    assert [len(set(output.split())) for output in outputs] == [20]
    assert (tmp_path / "keys.db").stat().st_mode & 0o777 == 0o600


async def test_another_database_is_not_taken_for_a_key_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")

    async with EnvelopeKeyStore(SqliteKeys(tmp_path / "other.db"), OLD) as keys:
        with pytest.raises(StoreError, match="not a key file"):
            await keys.create(refs(1))
    with pytest.raises(UsageError, match="lost with their keys"):
        SqliteKeys(":memory:")
