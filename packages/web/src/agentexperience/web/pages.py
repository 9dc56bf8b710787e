"""The pages that only read, each with its twin in the JSON API."""

from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from starlette.responses import Response

from agentexperience.core import Description, UsageError
from agentexperience.core.benefit import words
from agentexperience.core.record.codec import record_to_json
from agentexperience.core.record.update import Update
from agentexperience.web import forms, render
from agentexperience.web.visit import Visit


class _Tried(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""


async def lessons(visit: Visit) -> Response:
    filters = {name: visit.text(name) for name in ("q", "status", "task", "eligible", "limit")}
    page = await visit.mine.lessons(
        search=filters["q"],
        statuses=[filters["status"]] if filters["status"] else None,
        task_id=filters["task"],
        include_ineligible=not visit.flag("eligible"),
        limit=visit.limit(),
        after=visit.text("after"),
    )
    if visit.as_json:
        return render.data(page)
    return render.page(visit, "lessons.html", page=page, filters=filters, after=visit.text("after"))


async def record(visit: Visit) -> Response:
    found = await visit.described()
    shown = asdict(found) if visit.sees_content else _without_content(found)
    if visit.as_json:
        return render.data(shown | {"record": shown["record"] and record_to_json(found.record)})
    return render.page(visit, "record.html", **shown)


def _without_content(found: Description) -> dict[str, Any]:
    """Leave out what a customer or a tool wrote, before a page or the API can show it."""

    def bare(update: Update) -> Update:
        return replace(update, detail=None)

    return asdict(found) | {
        "record": None,
        "timeline": [
            replace(call, tool=call.safe_tool or "", arguments={}, result=None, error=None)
            for call in found.timeline
        ],
        "evidence": [replace(row, update=bare(row.update)) for row in found.evidence],
        "history": [
            replace(event, confidence=event.confidence and bare(event.confidence)) for event in found.history
        ],
    }


async def try_request(visit: Visit) -> Response:
    """Recall for a request. It comes by POST, since a URL would put it in access logs."""
    if visit.request.method != "POST":
        return render.page(visit, "try.html", text="", found=None)
    text = (await forms.read(visit.request, _Tried)).text
    if not text.strip():
        raise UsageError("text is blank: give the request to find lessons for")
    found = await visit.mine.explain(text)
    found.outcome.require_completed(found.reason)
    return render.data(found) if visit.as_json else render.page(visit, "try.html", text=text, found=found)


async def benefit(visit: Visit) -> Response:
    if (limit := visit.limit()) < 1:
        raise UsageError("limit must be at least 1")
    if visit.as_json:
        return render.data(await visit.mine.benefit.estimate())
    recent = await visit.mine.benefit.recent(lessons=limit)
    estimate = recent.estimate
    effects = {str(effect.id): effect for effect in estimate.lessons}
    rows = [(effects[row[0]], row) for row in words.lessons(estimate.lessons)[1 : limit + 1]]
    return render.page(visit, "benefit.html", estimate=estimate, recent=recent, lessons=rows)


async def failures(visit: Visit) -> Response:
    after = visit.text("after")
    page = await visit.mine.failures(limit=visit.limit(), after=after)
    return render.data(page) if visit.as_json else render.page(visit, "failures.html", page=page, after=after)
