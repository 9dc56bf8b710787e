"""The handle that a program keeps for its whole life."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, Self

from msgspec.structs import replace

from agentexperience.core.block.policy import Detail, Layout
from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.capture.catch_all import CatchAll, checked
from agentexperience.core.capture.classifiers import Classifier
from agentexperience.core.capture.environment import attributes
from agentexperience.core.errors import ExperienceError, UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.embedding import Vectors
from agentexperience.core.flows.measuring.steering import stop_refreshing
from agentexperience.core.flows.runtime import Runtime, cause, logger
from agentexperience.core.identity import Identity, require_name
from agentexperience.core.ports import Embedder, Reflector, RiskPolicy, Sanitizer, StorageDecision, Store
from agentexperience.core.record.time import Instant
from agentexperience.core.reflect.model import ModelReflector
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.settings import Settings
from agentexperience.core.signing.ring import KeyRing
from agentexperience.core.stores import store_for, vector_index_for


class ResolveError(ExperienceError):
    """A host's resolver failed. This has been reported already."""


class Memory:
    """Experience memory on one database. Making one does no I/O; closing it awaits its background work.

    `database` is a SQLite file's path, ":memory:", a URL, or a store. `detail`, `layout`,
    `keep_arguments` and `ignore_tools` override those of `settings.block`. `holdout` is the share of
    runs that are denied their lessons, so that the benefit can be measured.
    """

    def __init__(
        self,
        database: str | os.PathLike[str] | Store,
        *,
        embedder: Embedder | None = None,
        detail: Detail | None = None,
        holdout: float | None = None,
        layout: Layout | None = None,
        keep_arguments: Mapping[str, Iterable[str]] | None = None,
        ignore_tools: Iterable[str] | None = None,
        classifiers: Iterable[Classifier] = (),
        catch_all: Iterable[CatchAll] = (),
        on_event: Callable[[Event], MaybeAwaitable[object]] | None = None,
        may_store: StorageDecision | None = None,
        may_show: RiskPolicy | None = None,
        reflector: Reflector | None = None,
        sanitizer: Sanitizer | None = None,
        signing: KeyRing | None = None,
        application_version: str | None = None,
        metadata: Mapping[str, str] | None = None,
        clock: Callable[[], datetime | Instant] | None = None,
        settings: Settings | None = None,
        create: bool = True,
    ) -> None:
        if isinstance(database, str | os.PathLike):
            store = store_for(database, create=create)
        elif hasattr(database, "candidates"):
            store = database
        else:
            raise UsageError('the database must be a file path, ":memory:", a URL or a store')
        if application_version is not None:
            require_name("application_version", application_version)
        settings = settings or Settings()
        if not isinstance(signing, KeyRing | None):
            raise UsageError('signing must be a KeyRing, such as KeyRing({"k1": key})')
        if signing is not None and signing.holds(settings.confidence.token_key or b""):
            raise UsageError("a signing key must not also be ConfidencePolicy.token_key")
        if holdout is not None:
            settings = replace(settings, holdout=replace(settings.holdout, rate=holdout))
        overrides = {
            "detail": detail,
            "layout": layout,
            "keep_arguments": keep_arguments,
            "ignore_tools": ignore_tools,
        }
        block = replace(
            settings.block, **{name: each for name, each in overrides.items() if each is not None}
        )
        block = replace(
            block,
            keep_arguments={tool: tuple(names) for tool, names in block.keep_arguments.items()},
            ignore_tools=frozenset(block.ignore_tools),
        )
        if isinstance(reflector, ModelReflector) and block.detail == "safe":
            logger.warning(
                'a model writes the lessons, but detail="safe" never shows its text: pass detail="full"'
            )
        self._runtime = Runtime(
            store=store,
            settings=replace(settings, block=block),
            vectors=None if embedder is None else Vectors(embedder, vector_index_for(store)),
            clock=clock,
            on_event=on_event,
            reflector=reflector,
            sanitizer=sanitizer,
            may_store=may_store,
            may_show=may_show,
            signing=signing,
            classifiers=tuple(classifiers),
            catch_all=checked(catch_all),
            application_version=application_version,
            metadata=attributes(metadata),
        )
        if report_to := getattr(store, "report_to", None):  # For faults that the store itself gets past.
            report_to(self._runtime.report)
        self._closers: list[Callable[[], Awaitable[object]]] = []

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    @property
    def store(self) -> Store:
        return self._runtime.store

    async def __aenter__(self) -> Self:
        runtime = self._runtime
        if runtime.vectors is not None and (load := getattr(runtime.vectors.embedder, "load", None)):
            try:
                await runtime.tasks.within(runtime.settings.timeouts.load, call(load))
            except Exception as error:
                runtime.report(
                    Event(operation="load_embedder", outcome="Failed", failed=True, reason=cause(error))
                )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def acting_as(self, identity: Identity) -> ScopedMemory:
        """Return this memory as `identity` sees it. It is cheap: make one for each web request."""
        if not isinstance(identity, Identity):
            raise UsageError("acting_as needs an Identity")
        identity.check_environment()
        return ScopedMemory(self._runtime, identity)

    async def migrate(self, **options: Any) -> list[str]:
        """Bring the schema up to date, as a SQLite file does by itself, and name the scripts applied.

        PostgreSQL takes `role`, `row_level_security`, `vectors`, `allow_erasure`, `allow_access_log_purge`
        and `allow_sealing`.
        """
        if (vectors := self._runtime.vectors) is not None:
            options = {"vectors": True, "dimension": vectors.embedder.dimension} | options
        return await self.store.migrate(**options)

    async def close(self) -> None:
        """Finish what is under way, then release the store's own connections."""
        try:
            for closer in self._closers:
                await closer()
            await stop_refreshing(self._runtime)
            await self._runtime.late.close(self.settings.timeouts.background)
            await self._runtime.tasks.drain()
        finally:
            await self.store.close()

    # The rest is for framework adapters.

    def report(self, event: Event) -> None:
        """Send an event to `on_event`, or without one log it if it is a failure."""
        self._runtime.report(event)

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that closing will await."""
        return self._runtime.tasks.spawn(work)

    def on_close(self, closer: Callable[[], Awaitable[object]]) -> None:
        """Await `closer` first when closing."""
        self._closers.append(closer)

    async def resolve(self, what: str, given: Any, *args: object) -> Any:
        """Return a fixed value, or what a resolver gives within its time limit."""
        runtime = self._runtime
        try:
            if callable(given):
                given = await runtime.tasks.within(runtime.settings.timeouts.resolve, call(given, *args))
            if isinstance(given, Identity):
                given.check_environment()
        except Exception as error:
            stage = "Resolve" + what.title().replace("_", "").replace(" ", "")
            runtime.report(
                Event(operation="resolve", outcome="Failed", failed=True, stage=stage, reason=cause(error))
            )
            raise ResolveError(f"the {what} resolver failed") from None
        return given
