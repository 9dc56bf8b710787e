"""Responses. Stored text came from models, tools and users, so none of it may become markup or hide."""

import re
from http import HTTPStatus
from typing import Any
from unicodedata import category

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from agentexperience.core import Status
from agentexperience.core.benefit import words
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.time import Instant
from agentexperience.core.text import abridge
from agentexperience.web.visit import Visit, link

# Joiners are ordinary in emoji and in several scripts.
_UNUSUAL = re.compile("[^\t\n -~\u200c\u200d]")
_UNSEEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def _spelled(found: re.Match[str]) -> str:
    return f"⟨U+{ord(found[0]):04X}⟩" if category(found[0]) in _UNSEEN else found[0]


def legible(value: object) -> object:
    """Spell out each control, direction and invisible character, for a reviewer to see."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return _UNUSUAL.sub(_spelled, value.replace("\r\n", "\n"))


def _moment(instant: Instant) -> str:
    return f"{instant.to_datetime():%Y-%m-%d %H:%M} UTC"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("agentexperience.web"),
    autoescape=True,
    finalize=legible,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    moment=_moment, abridge=abridge, json=lambda value: to_json(value).decode(), count="{:,}".format
)
_TEMPLATES.globals.update(
    link=jinja2.pass_context(lambda context, path, **query: link(context["request"], path, **query)),
    statuses=tuple(Status),
    words=words,
)


def page(visit: Visit, template: str, status: int = 200, /, **values: Any) -> Response:
    text = _TEMPLATES.get_template(template).render(values, visit=visit, request=visit.request)
    return HTMLResponse(text, status)


def data(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def problem(request: Request, visit: Visit | None, error: HTTPException, *, as_json: bool) -> Response:
    """Say what went wrong, to a program or to a person."""
    status = HTTPStatus(error.status_code)
    if as_json:
        response = data({"error": legible(error.detail)}, status)
    else:
        template = _TEMPLATES.get_template("problem.html")
        text = template.render(request=request, visit=visit, status=status, message=error.detail)
        response = HTMLResponse(text, status)
    response.headers.update(error.headers or {})
    return response
