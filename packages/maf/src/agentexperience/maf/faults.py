"""The boundary that keeps memory's faults out of the agent."""

from types import TracebackType
from uuid import UUID

from agentexperience.core import Memory
from agentexperience.core.events import Event


class Guard:
    """A reusable `with` block that reports an exception by its type instead of raising it."""

    __slots__ = ("_memory", "_operation", "_outcome", "_run_id", "_stage")

    def __init__(
        self, memory: Memory, operation: str, stage: str, run_id: UUID | None = None, outcome: str = "Failed"
    ) -> None:
        self._memory = memory
        self._operation = operation
        self._outcome = outcome
        self._stage = stage
        self._run_id = run_id

    def report(self, reason: str) -> None:
        self._memory.report(
            Event(
                operation=self._operation,
                outcome=self._outcome,
                failed=True,
                stage=self._stage,
                reason=reason,
                run_id=self._run_id,
            )
        )

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        self.report(type(error).__name__)
        return True
