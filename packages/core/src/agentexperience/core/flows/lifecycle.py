"""Changing a record's status."""

from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access


class Lifecycle:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
