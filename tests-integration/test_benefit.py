"""Acting on what the holdout shows: a lesson that hurts is dropped, and one that helps is exported."""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    Authorization,
    BenefitPolicy,
    KeyRing,
    Settings,
    StoreError,
    Sync,
    UsageError,
)

LEDGER = "Unlock the stuck ledger of Mrs Quillfeather"
REFUND = "Refund a duplicate card payment for Mr Oddbody"


@pytest.fixture
def attempt():
    """Run an agent that does as its block says, with seeded run IDs and so seeded arms."""
    ids = random.Random(7)

    async def attempt(mine, task):
        async with mine.run("support", task=task, run_id=UUID(int=ids.getrandbits(128))) as run:
            if task == LEDGER:
                run.verdict("wipe_ledger" not in run.block)
            else:
                run.verdict("reverse_charge" in run.block)
        return run

    return attempt


@pytest.fixture
def plant(learn):
    async def plant(mine, task):
        tool = "wipe_ledger" if task == LEDGER else "reverse_charge"
        return await learn(mine, task, tool, fix=True, task_id="support")

    return plant


@pytest.fixture
def measure(open_memory, identity, plant, attempt):
    """Plant the lesson for a task, and make enough runs for a verdict, without acting on it."""

    async def measure(task, **options):
        idle = Settings(benefit=BenefitPolicy(enabled=False))
        memory = open_memory(idle, holdout=0.5, **options)
        mine = memory.acting_as(identity)
        planted = await plant(mine, task)
        for _ in range(60):
            await attempt(mine, task)
        await memory.close()
        return planted

    return measure


def harmful(recalled):
    return [each.id for each in recalled.omitted if each.reason == "MeasuredHarmful"]


async def test_a_holdout_alone_drops_the_lesson_that_hurts_and_exports_the_one_that_helps(
    open_memory, identity, plant, attempt, tmp_path
):
    mine = open_memory(holdout=0.5).acting_as(identity)
    bad, good = await plant(mine, LEDGER), await plant(mine, REFUND)

    runs = [(await attempt(mine, LEDGER), await attempt(mine, REFUND)) for _ in range(90)]

    assert any("wipe_ledger" in ledger.block for ledger, _ in runs[:20])
    assert all(
        "wipe_ledger" not in ledger.block and harmful(ledger.recalled) == [bad] for ledger, _ in runs[-10:]
    )
    verdicts = {each.id: each.verdict for each in (await mine.benefit.estimate()).lessons}
    assert (verdicts[bad], verdicts[good]) == ("Hurts", "Helps")
    done = await mine.benefit.export(tmp_path / "lessons.md")
    text = (tmp_path / "lessons.md").read_text("utf-8")
    assert good in [each.id for each in done.lessons]
    assert "    Fix: reverse_charge(force=false)\n" in text
    assert "wipe_ledger" not in text


async def test_a_new_worker_drops_every_copy_from_its_first_block_and_hint(
    open_memory, identity, measure, plant
):
    await measure(LEDGER)
    first = open_memory(holdout=0.1).acting_as(identity)
    await first.benefit.estimate()
    await plant(first, LEDGER)

    async def hint(mine):
        async with mine.run("other", task="Ship the payroll service") as run:
            run.record_call("wipe_ledger", {"force": True}, error="exit 3")
            return await run.hint()

    found = await open_memory(holdout=0.1).acting_as(identity).recall(LEDGER)

    assert "wipe_ledger" not in found.block
    assert harmful(found)
    assert "wipe_ledger" in await hint(open_memory().acting_as(identity))
    assert await hint(open_memory(Settings(benefit=BenefitPolicy(enabled=True))).acting_as(identity)) == ""


async def test_a_new_lesson_gets_its_chance_in_a_scope_that_hurts(open_memory, identity, measure, plant):
    await measure(LEDGER)
    mine = open_memory(holdout=0.1).acting_as(identity)
    strict = open_memory(Settings(benefit=BenefitPolicy(when_scope_hurts="drop_all")), holdout=0.1)
    await plant(mine, REFUND)

    assert (await mine.benefit.estimate()).verdict == "Hurts"
    await strict.acting_as(identity).benefit.estimate()

    assert "reverse_charge" in (await mine.recall(REFUND)).block
    assert (await strict.acting_as(identity).recall(REFUND)).block == ""


async def test_a_models_own_verdict_overrules_the_pooled_one(open_memory, identity, plant, attempt):
    mine = open_memory(Settings(benefit=BenefitPolicy(per_model=True)), holdout=0.5).acting_as(identity)
    await plant(mine, LEDGER)
    ids, last = random.Random(3), {}

    for _ in range(70):
        for model in ("small", "large"):
            run = mine.run("support", task=LEDGER, run_id=UUID(int=ids.getrandbits(128)))
            run.set_model(model)
            async with run:
                run.verdict(("wipe_ledger" in run.block) == (model == "large"))
            last[model] = run.recalled

    assert harmful(last["small"])
    assert not harmful(last["large"])


async def test_neither_a_recall_nor_closing_waits_for_an_estimate(open_memory, identity, plant, monkeypatch):
    memory, asked = open_memory(holdout=0.1), asyncio.Event()

    async def hang(*_, **__):
        asked.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(type(memory.store.trials), "tallies", hang)
    mine = memory.acting_as(identity)
    await plant(mine, REFUND)

    async with asyncio.timeout(20):  # Less than the refresh's own limit.
        assert "reverse_charge" in (await mine.recall(REFUND)).block
        await asked.wait()
        await memory.close()


async def test_a_deferred_refresh_comes_after_one_interval(open_memory, identity, measure, monkeypatch):
    await measure(LEDGER)
    await open_memory(holdout=0.1).acting_as(identity).benefit.estimate()
    monkeypatch.setattr("agentexperience.core.flows.measuring.steering._CHEAP_RUNS", 1)

    async def refreshes(*minutes):
        began, now, events = datetime.now(UTC) + timedelta(hours=1), timedelta(0), []
        memory = open_memory(holdout=0.1, clock=lambda: began + now, on_event=events.append)
        mine = memory.acting_as(identity)
        mine.benefit.defer_refresh()
        for each in minutes:
            now = timedelta(minutes=each)
            assert harmful(await mine.recall(LEDGER))
        await memory.close()
        return [event.operation for event in events].count("benefit_refresh")

    monkeypatch.setattr("agentexperience.core.flows.measuring.steering._GRACE", None)
    assert await refreshes(0, 9) == 0
    assert await refreshes(0, 10) == 1


async def test_a_failed_refresh_keeps_the_verdicts_and_is_reported(
    open_memory, identity, measure, monkeypatch
):
    await measure(LEDGER)
    now, reports = [datetime.now(UTC)], asyncio.Queue()
    memory = open_memory(holdout=0.1, clock=lambda: now[0], on_event=reports.put_nowait)
    mine = memory.acting_as(identity)
    await mine.benefit.estimate()

    async def fail(*_, **__):
        raise StoreError("down")

    monkeypatch.setattr(type(memory.store.trials), "tallies", fail)
    now[0] += timedelta(minutes=11)
    await mine.recall(LEDGER)
    async with asyncio.timeout(20):
        while not (event := await reports.get()).failed:
            pass

    assert (event.operation, event.outcome) == ("benefit_refresh", "NotRefreshed")
    assert harmful(await mine.recall(LEDGER))


@pytest.mark.parametrize("layout", ["brief", "compact", "verbose"])
async def test_a_safe_export_holds_no_customer_text(open_memory, identity, measure, tmp_path, layout):
    await measure(REFUND)
    file = tmp_path / "lessons.md"

    await open_memory(layout=layout).acting_as(identity).benefit.export(file)
    safe = file.read_text("utf-8")
    await open_memory(detail="full").acting_as(identity).benefit.export(file)

    assert "    Steps: reverse_charge ×2\n" in safe
    assert "Oddbody" not in safe
    assert "Oddbody" in file.read_text("utf-8")


async def test_an_export_follows_a_lesson_through_its_copies_until_the_last_is_withdrawn(
    mine, measure, plant, tmp_path
):
    planted = await measure(REFUND)
    copy = await plant(mine, REFUND)
    file, sets = tmp_path / "lessons.md", []
    await mine.benefit.export(file)
    page = await mine.benefit.measured(await mine.lessons(limit=1))

    await mine.lifecycle.contest(planted, reason="doubt")
    await mine.benefit.export(sets.append)
    await mine.lifecycle.revoke(copy, reason="wrong")
    done = await mine.benefit.export(file)

    assert [(each.id, each.measured_benefit.verdict) for each in page.items] == [(copy, "Helps")]
    assert copy in [each.id for each in sets[0].lessons]
    assert done.sync.removed == 1
    assert "reverse_charge" not in file.read_text("utf-8")


async def test_an_export_that_cannot_be_made_leaves_nothing_behind(memory, mine, identity, tmp_path):
    folder = tmp_path / "out"
    stranger = replace(identity, authorization=Authorization(principal="svc", tenant="other"))

    with pytest.raises(UsageError, match="path"):
        await mine.benefit.export(" ")
    with pytest.raises(FileNotFoundError, match=r"lessons\.md"):
        await mine.benefit.export(folder / "lessons.md")
    folder.mkdir()
    assert (await memory.acting_as(stranger).benefit.export(folder / "lessons.md")).outcome == "Denied"
    assert list(folder.iterdir()) == []
    assert (await mine.benefit.export(folder / "lessons.md")).sync == Sync(0, 0, 0)
    assert [each.name for each in folder.iterdir()] == ["lessons.md"]


@pytest.mark.parametrize("held", [b"# Rules for agents\n", b"SQLite format 3\0\n# Measured lessons\n"])
async def test_an_export_leaves_a_file_that_is_not_an_export_alone(mine, tmp_path, held):
    file = tmp_path / "theirs"
    file.write_bytes(held)

    with pytest.raises(UsageError, match="theirs is not an earlier export"):
        await mine.benefit.export(file)

    assert file.read_bytes() == held


async def test_an_export_reads_neither_a_huge_file_nor_a_folder(mine, tmp_path):
    file = tmp_path / "huge.md"
    file.write_text("# Measured lessons\n")
    with file.open("r+b") as opened:
        opened.truncate(64_000_001)

    for target in (file, tmp_path):
        with pytest.raises(UsageError, match="not a file of at most 64,000,000 bytes"):
            await mine.benefit.export(target)

    assert file.stat().st_size == 64_000_001


@pytest.mark.parametrize("held", [b"", b"\xef\xbb\xbf# Measured lessons\r\n"])
async def test_an_export_is_written_through_a_link(mine, tmp_path, held):
    file, link = tmp_path / "lessons.md", tmp_path / "link.md"
    file.write_bytes(held)
    link.symlink_to(file)

    await mine.benefit.export(link)

    assert link.is_symlink()
    assert file.read_text("utf-8").endswith("Lessons: 0\n")


async def test_an_export_keeps_a_private_file_private(mine, tmp_path):
    file = tmp_path / "lessons.md"
    file.touch(0o600)
    before = file.stat().st_mode

    await mine.benefit.export(file)

    assert file.stat().st_mode == before


async def test_a_failed_export_names_its_own_file(mine, tmp_path):
    (tmp_path / "plain").touch()

    with pytest.raises(OSError, match=r"lessons\.md"):
        await mine.benefit.export(tmp_path / "plain" / "lessons.md")


async def test_an_unconfirmed_lesson_is_left_out_of_an_export_or_fenced(open_memory, identity, measure):
    await measure(REFUND)
    ring, sets = KeyRing({"k1": bytes(32)}), []

    for detail in ("safe", "full"):
        await open_memory(signing=ring, detail=detail).acting_as(identity).benefit.export(sets.append)

    [lesson] = sets[1].lessons
    assert (sets[0].lessons, lesson.task_id) == ((), "(unconfirmed)")
    assert lesson.text.startswith("Authored:")
    assert lesson.text.endswith("ends here.\n")
