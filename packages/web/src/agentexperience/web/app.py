"""The ASGI app: it learns who is calling, routes, and turns each fault into a page."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Match, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from agentexperience.core import Event, ExperienceError, Identity, Memory, UsageError
from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.flows.runtime import cause
from agentexperience.web import changes, guard, pages, render
from agentexperience.web.visit import Visit, permissions

type Identify = Callable[[Request], MaybeAwaitable[Identity | None]]
type Allow = Iterable[str] | Callable[[Request, Identity], MaybeAwaitable[Iterable[str]]]
type View = Callable[[Visit], Awaitable[Response]]

_STATIC = Path(__file__).parent / "static"
_OUTAGE = "The store failed or did not answer. Try again; the server's log has the cause."
_GET, _POST = ["GET"], ["POST"]
_VIEWS: list[tuple[str, list[str], View]] = [
    ("/", _GET, pages.lessons),
    ("/records/{id}", _GET, pages.record),
    ("/records/{id}/revoke", _GET + _POST, changes.revoke),
    ("/records/{id}/supersede", _GET + _POST, changes.supersede),
    ("/records/{id}/erase", _GET + _POST, changes.erase),
    ("/try", _GET + _POST, pages.try_request),
    ("/benefit", _GET, pages.benefit),
    ("/failures", _GET, pages.failures),
    ("/api/lessons", _GET, pages.lessons),
    ("/api/records/{id}", _GET, pages.record),
    ("/api/records/{id}/revoke", _POST, changes.revoke),
    ("/api/records/{id}/supersede", _POST, changes.supersede),
    ("/api/records/{id}/erase", _POST, changes.erase),
    ("/api/try", _POST, pages.try_request),
    ("/api/benefit", _GET, pages.benefit),
    ("/api/failures", _GET, pages.failures),
]


def console(memory: Memory, *, identify: Identify, allow: Allow = ()) -> ASGIApp:
    """Return the console as an ASGI app, to mount under any prefix.

    `identify(request)` gives the caller's `Identity`, or None for a 401. An identity reads every lesson
    of its scope. `allow` names each further `Permission`: as a collection, for every caller, or as
    `allow(request, identity)`. Both functions may be sync or async.
    """
    if not callable(identify):
        raise UsageError("identify must be a function from a request to an Identity or None")
    return _Console(memory, identify, allow if callable(allow) else permissions(allow))


class _Console:
    def __init__(self, memory: Memory, identify: Identify, allow: Allow) -> None:
        self._memory, self._identify, self._allow = memory, identify, allow
        self._routes = [(Route(path, view, methods=methods), view) for path, methods, view in _VIEWS]
        self._files = {f"/static/{file.name}": file for file in _STATIC.iterdir()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await Router()(scope, receive, send)  # It answers a lifespan, and closes a WebSocket.
            return
        request, path = Request(scope, receive), _own_path(scope)
        file = self._files.get(path)
        response = FileResponse(file) if file else await self._answer(request, path)
        response.headers.update(guard.HEADERS | ({"Cache-Control": "max-age=600"} if file else {}))
        await response(scope, receive, send)

    async def _answer(self, request: Request, path: str) -> Response:
        visit, as_json = None, path.startswith("/api/")
        try:
            visit = await self._admit(request, as_json)
            return await self._view(visit, path)
        except HTTPException as error:
            return render.problem(request, visit, error, as_json=as_json)

    async def _admit(self, request: Request, as_json: bool) -> Visit:
        identity = await call(self._identify, request)
        if identity is None:
            raise HTTPException(401, "Sign in to the application that serves this console, then reload.")
        mine = self._memory.acting_as(identity)
        if not identity.authority.permits(identity.scope):
            raise HTTPException(403, "Your identity is not authorized for its scope.")
        names = await call(self._allow, request, identity) if callable(self._allow) else self._allow
        return Visit(request, mine, permissions(names), as_json)

    async def _view(self, visit: Visit, path: str) -> Response:
        request = visit.request
        view = self._route(request, path)
        if request.method == "POST":
            guard.require_own_origin(request)
        try:
            return await view(visit)
        except UsageError as error:
            raise HTTPException(400, f"That did not work: {error}.") from None
        except ExperienceError as error:
            # The cause may name a server or a file, so it goes to the host and not to the caller.
            self._memory.report(
                Event(operation="console", outcome="Failed", failed=True, reason=cause(error))
            )
            raise HTTPException(503, _OUTAGE, {"Retry-After": "5"}) from None

    def _route(self, request: Request, path: str) -> View:
        methods: set[str] = set()
        for route, view in self._routes:
            match, found = route.matches({"type": "http", "path": path, "method": request.method})
            if match is Match.FULL:
                request.scope["path_params"] = request.path_params | found["path_params"]
                return view
            if match is Match.PARTIAL:
                methods |= route.methods or set()
        if methods:
            allowed = ", ".join(sorted(methods))
            raise HTTPException(405, f"This address takes only {allowed}.", {"Allow": allowed})
        raise HTTPException(404, "The console has no such page.")


def _own_path(scope: Scope) -> str:
    """Return the path below the mount. `path` may or may not begin with a proxy's `root_path`."""
    path: str = scope["path"]
    root = scope.get("root_path", "").rstrip("/")
    for prefix in (root, root.removeprefix(scope.get("app_root_path", root))):
        if path == prefix or path.startswith(prefix + "/"):
            return path.removeprefix(prefix) or "/"
    return path
