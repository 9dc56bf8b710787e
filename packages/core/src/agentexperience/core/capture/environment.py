"""Where a run took place."""

import functools
import platform
from collections.abc import Mapping

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import require_name
from agentexperience.core.record.values import MODEL_KEY, Environment
from agentexperience.core.text import is_storable, prefix, storable, trim

_LONGEST_MODEL = 256


def attributes(given: Mapping[str, str] | None) -> dict[str, str]:
    """Copy a host's environment attributes, refusing any that could not be stored."""
    for key, value in (given or {}).items():
        require_name("an environment attribute's name", key)
        if not isinstance(value, str) or not is_storable(value):
            raise UsageError(
                f"the environment attribute {key!r} must be text without NUL or a lone surrogate"
            )
    return dict(given or {})


def environment(
    application_version: str | None, metadata: Mapping[str, str], model: str | None
) -> Environment:
    """Describe this process. A model that the host named itself wins over the one that was reported."""
    host, runtime, system = _machine()
    named = trim(prefix(trim(storable(model or "")), _LONGEST_MODEL))
    return Environment(
        host_name=host,
        runtime_version=runtime,
        operating_system=system,
        application_version=application_version,
        metadata={MODEL_KEY: named, **metadata} if named else dict(metadata),
    )


@functools.cache
def _machine() -> tuple[str, str, str]:
    system = platform.system() or "unknown"
    return storable(platform.node()) or "unknown", f"Python {platform.python_version()}", system
