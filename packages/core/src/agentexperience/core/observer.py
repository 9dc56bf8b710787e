"""The one hook through which an operation's start and end are seen. Unobserved, it does nothing."""

import asyncio
import logging
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, Token
from enum import StrEnum
from typing import Any, Protocol, Self

from agentexperience.core.errors import StoreError
from agentexperience.core.events import Event

DEADLINE = "a time limit of memory's passed"
"""The message with which memory cancels its own work."""


class FaultClass(StrEnum):
    CANCELLED = "Cancelled"
    TIMEOUT = "Timeout"
    INFRASTRUCTURE = "Infrastructure"
    UNEXPECTED = "Unexpected"


class Observer(Protocol):
    """A place is the observer's own note of where in a trace something happens."""

    def begin(self, operation: Operation) -> Any:
        """Return the place of the operation's inner steps."""

    def end(self, operation: Operation, place: Any) -> None: ...

    def here(self) -> Any:
        """Return the current place."""

    def enter(self, place: Any) -> Any:
        """Make `place` the current one, and return a token for `leave`."""

    def leave(self, token: Any) -> None: ...


class Operation:
    """One piece of work. Its outcome is that of the `Event` reported in its name, or is given to `ended`.

    This class is the operation that nobody observes.
    """

    name = ""
    outcome: str | None = None
    event: Event | None = None
    caller: Operation | None = None
    fault: tuple[type[BaseException], FaultClass] | None = None
    raised = False
    began = 0.0
    """By `time.perf_counter`."""
    facts: dict[str, object]
    """IDs, counts and words from closed sets. Never content."""

    def note(self, **facts: object) -> None:
        """Add facts. One that is None is left out."""

    def ended(self, outcome: str, **facts: object) -> None:
        """State the outcome of an operation that reports no event of its own."""

    def survived(self, error: BaseException) -> None:
        """Note a fault that was caught, and so will not be raised."""

    def resumed(self) -> AbstractContextManager[object]:
        """Be the current operation for a block, without ending with it."""
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        return None


_UNOBSERVED = Operation()
_current: ContextVar[Operation | None] = ContextVar("agentexperience.operation", default=None)
_observer: Observer | None = None
_warned: set[type[Exception]] = set()


def install(observer: Observer | None) -> None:
    """Set this process's observer. An operation under way ends with the one it began with."""
    global _observer
    _observer = observer
    _warned.clear()


def installed() -> Observer | None:
    return _observer


def observe(name: str, *, skip: bool = False, **facts: object) -> Operation:
    """Begin an operation, which ends with its `with` block. No generator may yield inside that."""
    return _UNOBSERVED if _observer is None or skip else _Observed(_observer, name, facts)


@contextmanager
def observe_each(name: str, facts: Iterable[dict[str, Any]]) -> Generator[list[Operation]]:
    """Begin operations that are done as one batch. None is current until it is `resumed`."""
    operations = [observe(name, **each) for each in facts]
    with ExitStack() as stack:
        for operation in reversed(operations):
            stack.push(operation)
        yield operations


def current(name: str) -> Operation:
    """Return the innermost operation, if it has this name."""
    operation = _current.get()
    return operation if operation is not None and operation.name == name else _UNOBSERVED


def hear(event: Event) -> None:
    """Give an event's outcome to the operation that it is about."""
    if (operation := current(event.operation)) is not _UNOBSERVED:
        operation.event, operation.outcome = event, event.outcome


def bookmark() -> Callable[[], AbstractContextManager[object]]:
    """Return a way back to this place in the trace, for work that belongs here and is done later."""
    observer, operation = _observer, _current.get()
    if observer is None:
        return nullcontext
    place = _safely(observer.here)
    return lambda: _Visit(observer, place, operation)


class _Visit:
    """A stay at one place, with one operation as the current one."""

    __slots__ = ("_observer", "_operation", "_own", "_place", "_token")
    _own: Token[Operation | None]

    def __init__(self, observer: Observer, place: object, operation: Operation | None) -> None:
        self._observer, self._place, self._operation = observer, place, operation

    def __enter__(self) -> None:
        self._own = _current.set(self._operation)
        self._token = None if self._place is None else _safely(self._observer.enter, self._place)

    def __exit__(self, *_: object) -> None:
        try:
            _current.reset(self._own)
        except ValueError:  # A collected coroutine is closed in another context, which has nothing to undo.
            return
        if self._token is not None:
            _safely(self._observer.leave, self._token)


class _Observed(Operation):
    _visit: _Visit | None = None

    def __init__(self, observer: Observer, name: str, facts: dict[str, object]) -> None:
        self._observer, self.name, self.facts, self.caller = observer, name, facts, _current.get()
        self.began = time.perf_counter()
        self._place = _safely(observer.begin, self)

    def note(self, **facts: object) -> None:
        self.facts.update(facts)

    def ended(self, outcome: str, **facts: object) -> None:
        self.outcome = outcome
        self.facts.update(facts)

    def survived(self, error: BaseException) -> None:
        self.fault = type(error), _class_of(error)

    def resumed(self) -> _Visit:
        return _Visit(self._observer, self._place, self)

    def __enter__(self) -> Self:
        self._visit = self.resumed()
        self._visit.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._visit is not None:
            self._visit.__exit__()
            self._visit = None
        if error is not None:
            self.raised, self.fault = True, (type(error), _class_of(error))
        _safely(self._observer.end, self, self._place)


def _class_of(error: BaseException) -> FaultClass:
    if isinstance(error, TimeoutError):
        return FaultClass.TIMEOUT
    if isinstance(error, asyncio.CancelledError):
        if error.args == (DEADLINE,):
            return FaultClass.TIMEOUT
        task = asyncio.current_task()
        return FaultClass.CANCELLED if task and task.cancelling() else FaultClass.INFRASTRUCTURE
    if isinstance(error, StoreError):
        return FaultClass.INFRASTRUCTURE
    return FaultClass.UNEXPECTED if isinstance(error, Exception) else FaultClass.CANCELLED


def _safely(step: Callable[..., object], *args: object) -> object:
    try:
        return step(*args)
    except Exception as error:
        if type(error) not in _warned:
            _warned.add(type(error))
            logging.getLogger("agentexperience").warning(
                "telemetry raised %s, so some of it is lost; memory is not affected", type(error).__name__
            )
        return None
