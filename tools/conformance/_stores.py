"""Running a case on each store, with one PostgreSQL server for the whole run."""

import functools
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tools import testdb
from tools.conformance.cases import Case, case_folders

BOTH = ("sqlite", "postgres")

_server: ContextVar[Callable[[], testdb.Server]] = ContextVar("server")


class Site(NamedTuple):
    """An empty database. On PostgreSQL `url` is the restricted role's, under row-level security."""

    url: str
    postgres: testdb.Db | None = None


@contextmanager
def sharing(find_server: Callable[[], AbstractContextManager[testdb.Server]]) -> Generator[None]:
    """Start a server when the first case needs it, and stop it afterwards."""
    with ExitStack() as stack:
        _server.set(functools.cache(lambda: stack.enter_context(find_server())))
        yield


def on_stores(name: str, check: Callable[[Site], Awaitable[None]], stores: Sequence[str] = BOTH) -> Case:
    """Make one case that passes only if `check` does on each store. Without a server it is skipped."""

    async def check_each() -> None:
        for store in stores:
            with _site(store) as site:
                try:
                    await check(site)
                except Exception as error:
                    raise AssertionError(f"on {store}: {type(error).__name__}: {error}") from error

    return Case(name, check_each)


def each_on_stores(
    folder: Path, check: Callable[[Path, Site], Awaitable[None]], stores: Sequence[str] = BOTH
) -> Iterator[Case]:
    """Make a case of each folder in `folder`."""
    for case in case_folders(folder):
        yield on_stores(case.name, functools.partial(check, case), stores)


@contextmanager
def _site(store: str) -> Generator[Site]:
    if store == "sqlite":
        with TemporaryDirectory() as scratch:
            yield Site(str(Path(scratch, "case.db")))
    else:
        with _server.get()().database() as database:
            yield Site(database.app_url, database)
