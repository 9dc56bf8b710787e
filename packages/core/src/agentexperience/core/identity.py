"""Whose lessons these are, and who may reach them."""

import os
import re
from typing import Self

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.text import is_blank, is_storable

_ENVIRONMENT_VARIABLES = ("AGENTEXPERIENCE_ENVIRONMENT", "DOTNET_ENVIRONMENT", "ASPNETCORE_ENVIRONMENT")
_MOST_SCOPE_BYTES = 2000  # They share one row of a PostgreSQL index, which holds about 2,700.
_DEVELOPMENT_ENVIRONMENTS = ("development", "test", "testing")


def require_name(what: str, value: object) -> None:
    """Refuse an identifier that is blank, or that a database could not hold."""
    if not isinstance(value, str) or is_blank(value):
        raise UsageError(f"{what} must be text that is not blank")
    if not is_storable(value):
        raise UsageError(f"{what} must not hold NUL or a lone surrogate")


class Scope(msgspec.Struct, frozen=True, cache_hash=True):
    """Where a lesson lives. All six fields match exactly: an unset field matches only an unset one."""

    tenant: str
    application: str
    project: str
    team: str | None = None
    agent: str | None = None
    user: str | None = None

    def __post_init__(self) -> None:
        for position, value in enumerate(self.fields):
            if position < 3 or value is not None:
                require_name(f"the scope's {self.__struct_fields__[position]}", value)
        if len("".join(filter(None, self.fields)).encode()) > _MOST_SCOPE_BYTES:
            raise UsageError(f"a scope's fields must together be at most {_MOST_SCOPE_BYTES:,} bytes")

    @property
    def fields(self) -> tuple[str | None, ...]:
        """The six fields in column order."""
        return msgspec.structs.astuple(self)


class Authorization(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True):
    """What the host lets a principal reach: one tenant, and within it each bound that is set."""

    principal: str
    tenant: str
    application: str | None = None
    project: str | None = None
    team: str | None = None
    agent: str | None = None
    user: str | None = None
    roles: tuple[str, ...] = ()

    @classmethod
    def of(cls, principal: str, scope: Scope) -> Self:
        """Bound a principal to the fields that `scope` sets."""
        return cls(principal=principal, **msgspec.structs.asdict(scope))

    @property
    def bounds(self) -> tuple[str | None, ...]:
        """The six bounds in column order; None is unrestricted."""
        return self.tenant, self.application, self.project, self.team, self.agent, self.user

    def permits(self, scope: Scope) -> bool:
        return self.tenant == scope.tenant and all(
            bound is None or bound == field for bound, field in zip(self.bounds, scope.fields, strict=True)
        )


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    """Who is acting, and in which scope. It comes from the host, never from a model's output."""

    principal: str
    scope: Scope
    subject: str | None = None
    """Whose data a run holds, so that it can be erased on their request."""
    authorization: Authorization | None = None
    """What the principal may reach. By default, `scope`."""
    development: bool = False
    environment: str | None = None
    """The environment name that a development identity was given."""

    def __post_init__(self) -> None:
        require_name("the principal", self.principal)
        if not isinstance(self.scope, Scope):
            raise UsageError("the scope must be a Scope(tenant, application, project)")
        if self.subject is not None:
            require_name("the subject", self.subject)

    @classmethod
    def for_development(
        cls, application: str, *, tenant: str = "local", environment: str | None = None
    ) -> Self:
        """Return the one identity of a developer's machine. It is refused in any other environment."""
        name = re.sub(r"[^a-z0-9._]+", "-", application.lower()).strip("-")[:100].rstrip("-") or "app"
        identity = cls(
            principal="local-developer",
            scope=Scope(tenant, name, name),
            development=True,
            environment=environment,
        )
        identity.check_environment()
        return identity

    @property
    def authority(self) -> Authorization:
        """`authorization`, or its default."""
        return self.authorization or Authorization.of(self.principal, self.scope)

    def check_environment(self) -> None:
        """Raise if this is a development identity outside development, where all users would share it."""
        if not self.development:
            return
        name = self.environment or next(filter(None, map(os.environ.get, _ENVIRONMENT_VARIABLES)), None)
        if name is not None and name.lower() not in _DEVELOPMENT_ENVIRONMENTS:
            raise UsageError(
                f"a development identity is refused in the environment {name!r}: "
                "pass Identity(principal=..., scope=Scope(...)) for the real caller"
            )
