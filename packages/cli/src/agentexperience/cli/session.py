"""Opening memory as the shared options describe it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from agentexperience.cli.keys import with_keys
from agentexperience.cli.options import shared
from agentexperience.cli.scope import identity
from agentexperience.cli.terminal import notice
from agentexperience.core.capture.classifiers import Classifier
from agentexperience.core.errors import MissingPackageError
from agentexperience.core.events import Event
from agentexperience.core.memory import Memory
from agentexperience.core.ports import Embedder
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.settings import Settings
from agentexperience.core.signing.ring import KeyRing

_RECALL_SECONDS = 30.0  # No agent is waiting, and each command starts with a cold database.
_EMBED_SECONDS = 120.0


def warn(event: Event) -> None:
    """Print a failure that the command would not otherwise show."""
    # A failed look-up or a run that was not stored is also a result, which the command words itself.
    returned = event.operation == "retrieve" or (event.operation == "finalize" and not event.experience_ids)
    if event.failed and not returned:
        notice(f"Warning: {event.operation}: {event.reason or event.outcome}")


def embedder() -> Embedder | None:
    """Build the embedder that `--embedder` names, without loading it."""
    if shared("embedder") is None:
        return None
    try:
        from agentexperience.vectors import LocalEmbedder
    except ModuleNotFoundError as error:
        raise MissingPackageError("The local embedder", "local") from error
    return LocalEmbedder()


def open_memory(
    *,
    create: bool = False,
    embed: bool = False,
    keys: bool = True,
    classifiers: Iterable[Classifier] = (),
    on_event: Callable[[Event], None] = warn,
) -> Memory:
    """Build the command's `Memory`. Only a command that adds records may create a database."""
    settings = Settings()
    timeouts = replace(
        settings.timeouts, recall=_RECALL_SECONDS, vectors=_RECALL_SECONDS, embed=_EMBED_SECONDS
    )
    return Memory(
        with_keys(shared("db"), replica=shared("replica")) if keys else shared("db"),
        embedder=embedder() if embed else None,
        detail=shared("detail"),
        ignore_tools=shared("ignore_tool"),
        classifiers=classifiers,
        settings=replace(settings, timeouts=timeouts, benefit=replace(settings.benefit, enabled=True)),
        on_event=on_event,
        signing=KeyRing.from_environment(),
        create=create,
    )


def with_memory[T](work: Callable[[ScopedMemory], Awaitable[T]], memory: Memory | None = None) -> T:
    """Run `work` in the command's scope, and close the database."""
    acting = identity()

    async def run() -> T:
        async with memory or open_memory() as opened:
            return await work(opened.acting_as(acting))

    return asyncio.run(run())
