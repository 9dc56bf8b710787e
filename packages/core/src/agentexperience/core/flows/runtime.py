"""What every flow works with: the store, the settings, the host's hooks and a way to report."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from agentexperience.core.benefit.cache import ViewCache
from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.capture.catch_all import CatchAll
from agentexperience.core.capture.classifiers import Classifier
from agentexperience.core.errors import ExperienceError
from agentexperience.core.events import Event
from agentexperience.core.flows.embedding import Vectors
from agentexperience.core.flows.late import LateWrites
from agentexperience.core.flows.tasks import Tasks
from agentexperience.core.observer import hear
from agentexperience.core.ports import Deny, Reflector, RiskPolicy, Sanitizer, StorageDecision, Store
from agentexperience.core.recall.cache import BitmapCache
from agentexperience.core.record.time import Duration, Instant, as_instant
from agentexperience.core.settings import Settings
from agentexperience.core.signing.ring import KeyRing

logger = logging.getLogger("agentexperience")


@dataclass(kw_only=True, slots=True)
class Runtime:
    store: Store
    settings: Settings
    clock: Callable[[], datetime | Instant] | None = None
    on_event: Callable[[Event], MaybeAwaitable[object]] | None = None
    reflector: Reflector | None = None
    sanitizer: Sanitizer | None = None
    may_store: StorageDecision | None = None
    may_show: RiskPolicy | None = None
    signing: KeyRing | None = None
    classifiers: tuple[Classifier, ...] = ()
    catch_all: tuple[CatchAll, ...] = ()
    application_version: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    tasks: Tasks = field(default_factory=Tasks)
    late: LateWrites = field(default_factory=LateWrites)
    vectors: Vectors | None = None
    bitmaps: BitmapCache = field(default_factory=BitmapCache)
    views: ViewCache = field(default_factory=ViewCache)
    told_of_lost_grants: bool = False
    _spent: tuple[Instant, Instant] | None = None
    """The clock's readings from the first up to the second are read as the second."""

    def now(self) -> Instant:
        now = as_instant(self.clock()) if self.clock else Instant.now()
        return self._spent[1] if self._spent and self._spent[0] <= now < self._spent[1] else now

    def divide_time(self) -> Instant:
        """Return a storable instant that later readings exceed, even on a coarse or frozen clock."""
        at = self.now().truncated()
        first = self._spent[0] if self._spent and self._spent[1] == at else at
        self._spent = first, Instant(at + Duration.of(timedelta(microseconds=1)))
        return at

    def report(self, event: Event) -> None:
        """Tell the host of an outcome. This never raises."""
        hear(event)
        if self.on_event is None:
            if event.failed:
                _warn(event)
            return
        try:
            handled = self.on_event(event)
            if inspect.isawaitable(handled):
                self.tasks.spawn(self._await_handler(handled, event))
        except Exception as error:
            _warn_of_handler(error, event)

    async def _await_handler(self, handled: Awaitable[object], event: Event) -> None:
        async def wait() -> None:
            await handled

        try:
            await self.tasks.within(self.settings.timeouts.background, wait())
        except Exception as error:
            _warn_of_handler(error, event)


def cause(error: BaseException) -> str:
    """Describe a fault without content: only our own messages are known to hold none."""
    name = type(error).__name__
    return f"{name}: {error}" if isinstance(error, ExperienceError) else name


async def refusal(decide: Callable[..., MaybeAwaitable[bool | Deny]], *args: object) -> str | None:
    """Ask the host, and return its reason unless it said exactly True."""
    answer = await call(decide, *args)
    if answer is True:
        return None
    return answer.reason if isinstance(answer, Deny) else "the host did not permit it"


def _warn(event: Event) -> None:
    stage = f" at {event.stage}" if event.stage else ""
    logger.warning("%s: %s%s: %s", event.operation, event.outcome, stage, event.reason or "no reason given")


def _warn_of_handler(error: Exception, event: Event) -> None:
    logger.warning("on_event raised %s for %s: %s", type(error).__name__, event.operation, event.outcome)
    if event.failed:
        _warn(event)
