"""What keeps another site from acting through a caller's browser."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a browser sends our own forms as `Origin: null`.
    "X-Content-Type-Options": "nosniff",
}


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


def require_own_origin(request: Request) -> None:
    """Refuse a POST that another site could have caused.

    A page cannot set these headers, so there is no token, and no secret for workers to share.
    """
    headers = request.headers
    if (site := headers.get("sec-fetch-site")) is not None:
        own = site == "same-origin"
    elif (origin := headers.get("origin")) is not None:
        # Behind a proxy that ends TLS, the request looks like plain HTTP.
        own = origin in {f"{scheme}://{headers.get('host')}" for scheme in ("https", request.scope["scheme"])}
    else:
        own = is_json(request)  # No browser sends this across sites without naming its origin.
    if not own:
        raise HTTPException(
            403, "A POST must come from the console's own pages, or from a program as application/json."
        )
