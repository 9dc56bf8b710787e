"""The pages that only read, each with its twin in the JSON API."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from agentexperience.web import render
from agentexperience.web.visit import Visit


def outage() -> HTTPException:
    message = "The store failed or did not answer. Try again; the server's log has the cause."
    return HTTPException(503, message, {"Retry-After": "5"})


async def lessons(visit: Visit) -> Response:
    return render.page(visit, "lessons.html", page=await visit.mine.lessons(limit=visit.limit()))
