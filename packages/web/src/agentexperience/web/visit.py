"""One request from a known caller: what they may do, and what they asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote, urlencode
from uuid import UUID

from starlette.exceptions import HTTPException
from starlette.requests import Request

from agentexperience.core import Description, ScopedMemory, UsageError


class Permission(StrEnum):
    """What a host can allow a caller, beyond reading the scope's lessons."""

    CONTENT = "content"
    """Reading stored requests, arguments, results and errors, which `detail="safe"` keeps from others."""
    REVOKE = "revoke"
    SUPERSEDE = "supersede"
    ERASE = "erase"


def permissions(names: Iterable[str]) -> frozenset[Permission]:
    given = set(names) if isinstance(names, Iterable) and not isinstance(names, str) else None
    if given is None or not given.issubset(Permission):
        raise UsageError(f"allow must give a collection of these names: {', '.join(Permission)}")
    return frozenset(map(Permission, given))


def link(request: Request, path: str, **query: object) -> str:
    """Return a page's URL under whatever prefix the console is mounted at."""
    prefix = quote(request.scope.get("root_path", "").strip("/"))
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{'/' if prefix else ''}{prefix}{path}{'?' if given else ''}{given}"


def no_record() -> HTTPException:
    # The same words for a record of another scope, so that a guessed ID reveals nothing.
    return HTTPException(404, "This scope has no record with that ID. Only its owner opens a borrowed one.")


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    mine: ScopedMemory
    allowed: frozenset[Permission]
    as_json: bool

    @property
    def sees_content(self) -> bool:
        return Permission.CONTENT in self.allowed or self.mine.settings.block.detail == "full"

    @property
    def record_id(self) -> UUID:
        try:
            return UUID(self.request.path_params["id"])
        except ValueError:
            raise no_record() from None

    async def described(self) -> Description:
        found = await self.mine.describe(self.record_id)
        if found is None:
            raise no_record()
        return found

    def text(self, name: str) -> str | None:
        """Return a query parameter, or None if it is missing or blank."""
        value = self.request.query_params.get(name, "")
        return value if value.strip() else None

    def flag(self, name: str) -> bool:
        value = self.text(name)
        if value not in (None, "true", "false"):
            raise UsageError(f"{name} must be true or false")
        return value == "true"

    def limit(self) -> int:
        try:
            return int(self.text("limit") or 25)
        except ValueError:
            raise UsageError("limit must be a whole number") from None
