"""Who is calling. Put your own authentication here: the rest needs only an `Identity`."""

import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from fastapi import HTTPException, Request
from fastapi.security import HTTPBasic
from pydantic import ConfigDict, Field, TypeAdapter

from agentexperience.core import Identity, Scope

Role = Literal["chat", "webhook", "console"]
Keys = dict[str, dict[Role, Annotated[str, Field(min_length=16)]]]

basic = HTTPBasic()


def configured_keys() -> Keys:
    """Read each tenant's key for each role. There is no default."""
    keys = TypeAdapter(Keys, config=ConfigDict(title="BACKEND_KEYS", hide_input_in_errors=True))
    return keys.validate_json(os.environ["BACKEND_KEYS"])


def authenticate(keys: Keys, role: Role) -> Callable[[Request], Awaitable[Identity]]:
    """Return a dependency that takes a tenant's name and its key for `role`, by HTTP Basic."""

    async def identify(request: Request) -> Identity:
        given = await basic(request)
        key = given and keys.get(given.username, {}).get(role)
        if not (given and key and secrets.compare_digest(given.password.encode(), key.encode())):
            raise HTTPException(401, "Wrong tenant or key", headers={"WWW-Authenticate": "Basic"})
        return Identity(principal=role, scope=Scope(given.username, "support", "refunds"))

    return identify
