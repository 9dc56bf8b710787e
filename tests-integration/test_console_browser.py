"""The console in a real, headless Chromium."""

import json
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount

from agentexperience.core import BenefitPolicy, Memory, Scope, Settings, Timeouts
from agentexperience.web import Permission, console
from tools.browser import NO_CHROMIUM, browsing, chromium, serving

TASK = "refund the duplicate charge on the invoice"
PATIENT = Settings(timeouts=Timeouts(recall=20, finalize=30), benefit=BenefitPolicy(enabled=False))


@pytest.fixture
async def open_memory(tmp_path):
    """SQLite alone: test_console.py reads the same pages from every store."""
    async with AsyncExitStack() as stack:

        def open_one(**options):
            memory = Memory(tmp_path / "lessons.db", settings=PATIENT, **options)
            stack.push_async_callback(memory.close)
            return memory

        yield open_one


@pytest.fixture
async def page():
    """A tab that fails the test on any script error, refused content or missing file."""
    async with browsing(chromium() or pytest.skip(NO_CHROMIUM)) as page:
        page.complaints = []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(error))
        yield page
        assert page.complaints == []


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:

        async def serve(memory, who):
            app = console(memory, identify=lambda _: who, allow=set(Permission))
            return await stack.enter_async_context(serving(Starlette(routes=[Mount("/ops", app)]))) + "/ops/"

        yield serve


async def click(page, name, role="link"):
    async with page.expect_navigation() as navigation:
        await page.get_by_role(role, name=name, exact=True).first.click()
    assert (await navigation.value).status == 200


async def walk(page, home, request):
    """Open every page by its links, and revoke the best lesson for `request`. Pause on each page."""
    await page.goto(home)
    yield "lessons"
    await click(page, "Failures")
    await expect(page.locator("tbody tr").first).to_be_visible()
    yield "failures"
    await click(page, "Benefit")
    await expect(page.locator(".verdict")).to_be_visible()
    yield "benefit"
    await click(page, "Try a request")
    await page.get_by_label("Request").fill(request)
    await click(page, "Find lessons", "button")
    await expect(page.locator("pre")).to_contain_text("--- RECORD 1")
    yield "try"
    await page.locator("h3 a").first.click()
    await expect(page.locator(".timeline li").first).to_be_visible()
    yield "record"
    for change in ("Erase", "Supersede"):
        await click(page, change)
        yield change
        await click(page, "Cancel")
    await click(page, "Revoke")
    await page.get_by_label("Reason").fill(request[:200])
    yield "revoke"
    await click(page, "Revoke", "button")
    await expect(page.locator("h1")).to_have_text("Record revoked")
    yield "revoked"
    await click(page, "Back to the record")
    await expect(page.locator("main")).to_contain_text("Revoked is never retrieved")
    yield "history"


async def walk_on_a_phone(page, home, request, mine):
    await page.set_viewport_size({"width": 360, "height": 740})
    best = (await mine.recall(request)).lessons[0].id

    async for name in walk(page, home, request):
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, name

    assert (await mine.get(best)).status == "Revoked"
    assert best not in [lesson.id for lesson in (await mine.recall(request)).lessons]


async def measure(open_memory, identity, request, task_id="triage"):
    for rate in (1.0, 1e-12):
        worker = open_memory(holdout=rate)
        async with worker.acting_as(identity).run(task_id, task=request) as run:
            run.verdict(False)
        await worker.close()


async def test_every_page_on_the_airline_runs(fixtures, serve, page, tmp_path, memory, mine, identity):
    path = fixtures / "data" / "tau-airline-runs.json"
    command = ["import", path, "--messages", "traj", "--verified", "reward", "--db", tmp_path / "lessons.db"]
    subprocess.run(  # noqa: ASYNC221
        [sys.executable, "-m", "agentexperience.cli", *command, "--scope", "acme/support/refunds"], check=True
    )
    request = next(run for run in json.loads(path.read_bytes()) if run["reward"])["traj"][1]["content"]
    home = await serve(memory, identity)

    await page.goto(home)
    seen = []
    for number in range(4):
        if number:
            await click(page, "Next page")
        seen += await page.locator("tbody th a").evaluate_all("links => links.map(link => link.href)")

    assert len(set(seen)) == len(seen) == 100
    await walk_on_a_phone(page, home, request, mine)


async def test_every_page_on_a_few_runs(serve, page, memory, open_memory, mine, identity, learn):
    await learn(mine, TASK, fix=True)
    await learn(mine, "book a flight", "book", fix=True, task_id="travel")
    await learn(mine, TASK, fix=True, passed=False)
    await learn(mine, TASK, fix=True)
    await measure(open_memory, identity, TASK)
    home = await serve(memory, identity)

    await page.goto(home)
    await page.keyboard.press("Tab")
    await expect(page.locator(":focus")).to_have_text("Skip to content")
    await page.get_by_label("Search").fill("flights")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody th a")).to_have_text(["travel"])
    await click(page, "travel")
    await expect(page.locator(".timeline .badge")).to_have_text(["Failed", "Fix"])
    await click(page, "Benefit")
    await expect(page.get_by_role("img", name="Runs that verified").first.locator("circle")).to_have_count(2)
    await walk_on_a_phone(page, home, TASK, mine)


@pytest.mark.parametrize("detail", ["safe", "full"])
async def test_planted_markup_stays_text(serve, page, open_memory, identity, detail):
    def planted(field):
        return f"\"'></pre></title><img data-planted src=x onerror=alert(1)>{{{{7*7}}}}\u202e\x1b {field}"

    scope = Scope(*map(planted, ("tenant", "application", "project", "team", "agent", "user")))
    who = replace(identity, principal=planted("principal"), scope=scope, subject=planted("subject"))
    memory = open_memory(detail=detail, application_version=planted("version"))
    mine, request, task = memory.acting_as(who), planted(f"request {TASK}"), planted("task")
    for _ in range(2):
        options = {"metadata": {planted("key"): planted("metadata")}, "correlation_id": planted("id")}
        async with mine.run(task, task=request, source=planted("source"), **options) as run:
            run.record_call(planted("tool"), {planted("name"): planted("value")}, error=planted("error"))
            run.record_call(planted("tool"), {planted("name"): planted("fix")}, result=planted("result"))
            run.verdict(True, check=planted("check"))
    assert (await mine.feedback.rate(run.id, helpful=True)).counted == 1
    await measure(open_memory, who, request, task)

    shown = ""
    async for name in walk(page, await serve(memory, who), request):
        assert await page.locator("[data-planted], script, style, [style]").count() == 0, name
        text = await page.locator("body").text_content()
        assert not {"\u202e", "\x1b"} & set(text + await page.title()), name
        shown += text

    for field in ("tenant", "user", "principal", "task", "request", "tool", "error", "result", "check"):
        assert f"<img data-planted src=x onerror=alert(1)>{{{{7*7}}}}⟨U+202E⟩⟨U+001B⟩ {field}" in shown, field


async def test_another_tenant_cannot_open_a_records_url(serve, page, memory, mine, identity, learn):
    id = await learn(mine, TASK)
    home = await serve(memory, replace(identity, scope=Scope("globex", "support", "refunds")))

    assert (await page.goto(f"{home}records/{id}")).status == 404
    await expect(page.locator("main")).to_contain_text("no record with that ID")
    page.complaints.clear()


async def test_a_form_on_another_origin_changes_nothing(serve, page, memory, mine, identity, learn):
    id = await learn(mine, TASK)
    action = f"{await serve(memory, identity)}records/{id}/revoke"
    form = HTMLResponse(f'<form method=post action="{action}"><button name=reason value=x>Go</button></form>')

    async with serving(form) as elsewhere:
        await page.goto(elsewhere)
        await page.get_by_role("button").click()
        await expect(page.locator("h1")).to_have_text("Forbidden")

    assert (await mine.get(id)).status == "Validated"
    page.complaints.clear()
