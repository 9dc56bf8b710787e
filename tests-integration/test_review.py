"""Reviewing lessons: paging through them, describing one, and what revoking one takes from agents."""

from datetime import UTC, datetime, timedelta

import pytest

from agentexperience.core import Identity, Scope, Settings, Timeouts, ToolSpec, UsageError
from agentexperience.core.testing import ScriptedEmbedder

REQUEST, PARAPHRASE = "the refund is stuck", "my money back never arrived"
TOPICS = {"refund": ["money back"], "stuck": ["never arrived"]}
PATIENT = Settings(timeouts=Timeouts(recall=60, vectors=60, hint=60, finalize=60, background=60))
TOOLS = [ToolSpec("refund", {"force": ()})]


async def paged(mine, after=None, **filters):
    page = await mine.lessons(limit=2, after=after, **filters)
    assert page.has_more == (page.next is not None)
    return [each.id for each in page.items] + (await paged(mine, page.next, **filters) if page.next else [])


async def test_pages_hold_each_record_once_under_every_filter(open_memory, identity, learn):
    start = now = datetime(2026, 1, 1, tzinfo=UTC)
    memory = open_memory(clock=lambda: now)
    mine, tasks = memory.acting_as(identity), ["t" * 70 + "a", "t" * 70 + "b"]
    narrower = Identity(principal="svc", scope=Scope("acme", "support", "refunds", user="ann"))
    hers = await learn(memory.acting_as(narrower), REQUEST)
    rows = []
    for n in range(15):
        now = start + timedelta(seconds=n // 5)
        rows.append((-(n // 5), await learn(mine, REQUEST, task_id=tasks[n % 2], passed=n % 3 > 0), n))
    rows.sort()

    assert await paged(mine) == [id for _, id, _ in rows]
    assert await paged(mine, task_id=tasks[1]) == [id for _, id, n in rows if n % 2]
    assert await paged(mine, include_ineligible=False) == [id for _, id, n in rows if n % 3]
    assert await paged(mine, task_id=tasks[0], statuses=["Quarantined"]) == [
        id for _, id, n in rows if n % 6 == 0
    ]
    assert await paged(memory.acting_as(narrower)) == [hers]
    assert await mine.describe(hers) is None


@pytest.mark.parametrize("cursor", ["", "junk", "f" * 48, 7])
async def test_a_cursor_that_no_page_gave_is_refused(mine, cursor):
    with pytest.raises(UsageError, match="cursor"):
        await mine.lessons(after=cursor)


async def test_a_description_has_the_run_counts_that_an_agent_is_told(mine, learn):
    for passed in (True, True, True, False):
        await learn(mine, REQUEST, passed=passed)
    recalled = await mine.recall(REQUEST)

    found = await mine.describe(recalled.lessons[0].id)

    assert (found.verified_runs, found.failed_runs) == (3, 1)
    assert "3 of 4" in found.lesson.block
    assert found.lesson.block == recalled.block
    assert found.lesson in (await mine.lessons()).items
    assert found.history == (await mine.lifecycle.history(found.record.id)).events


@pytest.mark.parametrize("vectors", [False, pytest.param(True, marks=pytest.mark.pgvector)])
async def test_a_revoked_lesson_and_its_copies_reach_no_agent_again(open_memory, identity, learn, vectors):
    embedder = ScriptedEmbedder(TOPICS) if vectors else None
    agent = open_memory(PATIENT, embedder=embedder).acting_as(identity)
    reviewer = open_memory().acting_as(identity)  # Shares no cache with the agent, and has no embedder.
    request, thread = PARAPHRASE if vectors else REQUEST, {}
    ids = [await learn(reviewer, f"{REQUEST} {n}", fix=True, tools=TOOLS) for n in (4411, 4412, 4413)]
    if vectors:
        assert not (await reviewer.recall(request)).lessons
        await agent.index.rebuild()

    async def block(state):
        run = agent.run("triage", task=request)
        await run.start(thread=state)
        await run.finish()
        return run.block

    async def hint():
        run = agent.run("other", task="restart payroll", tools=TOOLS)
        await run.start()
        run.record_call("refund", {"force": True}, error="exit 3")
        return await run.hint()

    first = await block(thread)
    [delivered] = [id for id in ids if str(id) in first]
    assert "force=false" in await hint()

    revoked = await reviewer.lifecycle.revoke(next(id for id in ids if id != delivered), reason="wrong")

    assert (revoked.outcome, revoked.copies) == ("Committed", 2)
    notice = await block(thread)
    assert f"Withdrawn: experience {delivered}" in notice
    assert "force=false" not in notice
    assert (await block(thread), await block({})) == ("", "")
    assert not await hint()
    if vectors:
        await agent.index.rebuild()
    assert [(await agent.recall(text)).block for text in (REQUEST, PARAPHRASE)] == ["", ""]
